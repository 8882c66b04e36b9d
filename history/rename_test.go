package history_test

import (
	"strings"
	"testing"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

func (w world) rename(from, to string) {
	w.t.Helper()
	w.Do("UPDATE data_buckets SET `key` = ? WHERE `key` = ?", to, from)
}

func TestUndoNeverLosesOrDoublesARenamedBucket(t *testing.T) {
	t.Parallel()
	const left = " half of a rename, whose other half is not undone"
	const kept = " 100>100" + left
	const taken = " 5>5 changed again, and subtracting was not asked for, "
	for _, keys := range [][2]string{{"a", "z"}, {"z", "a"}} {
		w, old, new := newWorld(t, buckettest.DSN(t)), keys[0], keys[1]
		w.put(old, "100")
		f := w.during(func() { w.rename(old, new) })
		half := f
		half.Key = new
		testkit.Equal(t, "one half", w.undo(half, plain), new+kept)

		early := w.plan(f, plain)
		w.put(old, "5") // the game still uses the old key
		testkit.Equal(t, "the key is taken", w.undo(f, plain), old+taken+new+kept)
		testkit.Equal(t, "taken after the preview", w.apply(early, w.begin("gm")), old+taken+new+kept)

		w.put(old, "-")
		w.put(new, "5")
		testkit.Equal(t, "the new key has changed", w.undo(f, plain), old+" ->-"+left+", "+new+strings.TrimSuffix(taken, ", "))
		testkit.Equal(t, "changed after the preview", w.apply(early, w.begin("gm")), old+" ->-"+left+", "+new+strings.TrimSuffix(taken, ", "))

		w.put(new, "100")
		op := w.begin("gm")
		w.undoAs(op, f, plain)
		testkit.Equal(t, "undone", w.values(), old+"=100")
		w.put(new, "5")
		testkit.Equal(t, "undoing the undo", w.undo(history.Filter{Operation: op.ID}, plain), new+taken+old+kept)

		w.Do("DELETE FROM data_buckets")
		w.put(old, "100")
		f = w.during(func() { w.rename(old, new) })
		w.put(old, "5")
		w.put(new, "102")
		w.undo(f, subtract)
		testkit.Equal(t, "a counter that grew under both keys", w.Text("SELECT GROUP_CONCAT(value ORDER BY `key` = ?) FROM data_buckets", new), "105,2")
	}
}

func TestRenamesAreUndoneInAnyOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.put("a", "1")
	w.put("b", "2")
	for _, steps := range []string{"ac ca", "ac cd", "at ba tb", "aA Ac"} {
		f := w.during(func() {
			for i := 0; i < len(steps); i += 3 {
				w.rename(steps[i:i+1], steps[i+1:i+2])
			}
		})
		renamed, op := w.values(), w.begin("gm")
		w.undoAs(op, f, plain)
		testkit.Equal(t, steps+" undone", w.values(), "a=1 b=2")
		w.undo(history.Filter{Operation: op.ID}, plain)
		testkit.Equal(t, steps+" redone", w.values(), renamed)
		w.undo(f, plain)
		testkit.Equal(t, steps+" undone again", w.values(), "a=1 b=2")
	}

	// One half after the other, where no operation says that they are a rename, and a bucket that was only made again.
	f := w.during(func() { w.rename("a", "c") })
	for _, f.Key = range []string{"a", "c"} {
		w.undo(f, plain)
	}
	w.put("b", "-")
	w.undo(w.during(func() { w.put("b", "2") }), plain)
	testkit.Equal(t, "values", w.values(), "a=1")
}

// All have one value, and the two halves of each are more than a batch apart.
func TestManyRenamesOfOneOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT CONCAT('old', n), '1', 42 FROM " + testkit.Numbers(3) + " WHERE n < 260")
	f := w.during(func() { w.Do("UPDATE data_buckets SET `key` = REPLACE(`key`, 'old', 'new')") })
	w.put("old7", "5")
	w.undo(f, plain)
	testkit.Equal(t, "buckets", w.Text("SELECT COUNT(*), GROUP_CONCAT(IF(`key` LIKE 'new%', `key`, NULL)) FROM data_buckets"), "261|new7")
}

func TestUndoOfARenameWithinARowIsWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	for _, c := range []struct {
		now     string
		options history.UndoOptions
		then    string
	}{
		{`{"b":6}`, plain, `{"b":6}`},
		{`{"a":1,"b":5}`, plain, `{"a":1,"b":5}`},
		{`{"b":3}`, subtract, `{"b":3}`},
		{`{"a":1,"b":7}`, subtract, `{"a":6,"b":2}`},
		{`{"b":5,"c":1}`, plain, `{"a":5,"c":1}`},
	} {
		w.put("pop", `{"a":5}`)
		f := w.during(func() { w.put("pop", `{"b":5}`) })
		w.put("pop", c.now)
		w.undo(f, c.options)
		testkit.Equal(t, c.now, w.state("pop"), c.then)
	}
}
