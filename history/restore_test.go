package history_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

func (w world) preview(f history.Filter, until time.Time) (*history.Restore, string) {
	w.t.Helper()
	var lines []string
	r, err := w.Preview(w.t.Context(), f, until, func(c history.Change) error {
		lines = append(lines, fmt.Sprintf("%s %s %s: %d times, left %t", c.Scope, c.Key, c.Path, c.Times, c.Left))
		return nil
	})
	must(w.t, err)
	w.t.Cleanup(func() { must(w.t, r.Close()) })
	return r, strings.Join(lines, "\n")
}

func TestRestoreOfOnePath(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	put := func(id int, value string) {
		w.Do("INSERT INTO data_buckets (`key`, value, character_id) VALUES ('pop', ?, ?) ON DUPLICATE KEY UPDATE value = ?", value, id, value)
	}
	for id := 1; id <= 7; id++ {
		put(id, `{"flags":{"air":"1"},"n":0}`)
	}
	f := w.during(func() {
		put(1, `{"flags":{"air":"2"},"n":0}`)
		for id := 1; id <= 3; id++ {
			put(id, `{"flags":{},"n":1}`)
		}
		put(4, `{"flags":{"air":"1"},"n":1}`)
		put(5, `{"flags":"text"}`)
		w.Do("DELETE FROM data_buckets WHERE character_id = 6")
		put(8, `{"flags":{"air":"1"}}`)
		w.Do("INSERT INTO data_buckets (`key`, value, character_id) VALUES ('pop.flags.air', 'literal', 9)")
	})
	put(1, `{"flags":{"fire":"1"},"n":2}`)
	put(2, `{"flags":{"air":"3"}}`)
	put(7, `{}`)
	testkit.Equal(t, "log", w.keys(history.Filter{Scope: databucket.Client(1), Key: "POP.flags.air", Since: f.Since}), "pop pop")

	r, shown := w.preview(history.Filter{Key: "pop.flags.air", Since: f.Since}, f.Until)
	testkit.Equal(t, "preview", shown, `client:9 pop.flags.air : 1 times, left false
client:1 pop flags.air: 2 times, left false
client:2 pop flags.air: 1 times, left true
client:3 pop flags.air: 1 times, left false
client:5 pop flags.air: 1 times, left true
client:6 pop flags.air: 1 times, left false
client:8 pop flags.air: 1 times, left false`)
	testkit.Equal(t, "repeated", r.Repeated(), 1)
	put(1, `{"flags":{"fire":"1"},"n":3}`)
	put(3, `{"flags":{"air":"4"}}`)
	var left string
	must(t, r.ApplyAs(t.Context(), history.Operation{}, func(scope databucket.Scope, _ string, restored bool) {
		if !restored {
			left += scope.String()
		}
	}))
	testkit.Equal(t, "left", left, "client:3")
	testkit.Equal(t, "rows", w.Text("SELECT character_id, value FROM data_buckets ORDER BY 1"), `1|{"flags":{"air":"1","fire":"1"},"n":3}
2|{"flags":{"air":"3"}}
3|{"flags":{"air":"4"}}
4|{"flags":{"air":"1"},"n":1}
5|{"flags":"text"}
6|{"flags":{"air":"1"}}
7|{}`)
}

func TestRestoreOfAPlayerIsAnOperation(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.set(databucket.Global(), "42-god_vxed", "1")
	since := w.now()
	w.Do("DELETE FROM data_buckets")
	w.set(alice, "tokens", "1")
	w.set(alice, "tokens", "2")
	w.set(bob, "tokens", "1")
	r, shown := w.preview(history.Filter{Player: &soandso, Since: since}, time.Time{})
	testkit.Equal(t, "preview", shown, "global 42-god_vxed : 1 times, left false\nclient:42 tokens : 2 times, left false")
	testkit.Equal(t, "repeated", r.Repeated(), 1)
	op := w.begin("gm")
	must(t, r.ApplyAs(t.Context(), op, func(databucket.Scope, string, bool) {}))
	testkit.Equal(t, "restored", w.values(), "42-god_vxed=1 tokens=1")
	w.set(bob, "tokens", "5")
	w.undo(history.Filter{Operation: op.ID}, plain)
	testkit.Equal(t, "undone", w.values(), "tokens=2 tokens=5")

	_, err := w.restore(history.Filter{Since: since, Who: "gm"}, time.Time{}, func() {})
	testkit.Fails(t, err, "cannot have Who")
}

const hour = 3600

// at returns a world whose database clock stands at a Unix time.
func (w world) at(unix int64) world {
	return connect(w.t, testkit.WithParams(w.DSN, fmt.Sprint("timestamp=", unix)))
}

func TestRestoreKeepsARenewal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	start := w.now().Unix()
	later := w.at(start + 3*hour)
	const far, farther = "@4000000000", "@4000000001"
	soon := fmt.Sprint("@", start+hour)
	for i, c := range []struct {
		then, now  string
		afterHours int
		want       string
		renewed    int64
	}{
		{"gold" + soon, "gold" + far, 0, "gold" + far, 1},
		{"gold" + soon, "junk" + far, 0, "gold" + far, 1},
		{"gold" + soon, "silver" + far, 2, "silver" + far, 1}, // bought again after it ran out
		{"gold" + far, "junk" + farther, 0, "gold" + farther, 1},
		{"gold" + farther, "gold" + far, 0, "gold" + farther, 0}, // cut short
		{"lockout" + far, "lockout", 0, "lockout" + far, 0},
		{"gold", "gold" + far, 0, "gold", 0},
		{"gold@5", "gold" + far, 0, "-", 0}, // there was none at that time
	} {
		key := fmt.Sprint("k", i)
		w.put(key, c.then)
		since := w.now()
		w.put(key, c.now)
		w.Do("UPDATE databucket_history SET at = at + INTERVAL ? HOUR ORDER BY id DESC LIMIT 1", c.afterHours)
		r, _ := later.preview(history.Filter{Key: key, Since: since}, time.Time{})
		must(t, r.ApplyAs(t.Context(), history.Operation{}, func(databucket.Scope, string, bool) {}))
		testkit.Equal(t, fmt.Sprint(c), fmt.Sprint(w.state(key), r.Renewed()), fmt.Sprint(c.want, c.renewed))
	}
}

func TestRestoreOfAPathInABucketThatWasRenewed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	start := w.now().Unix()
	later := w.at(start + 3*hour)
	for key, c := range map[string]struct {
		now        string
		afterHours int
		want       string
	}{
		"changed": {`{"air":7,"n":2}`, 0, `{"air":1,"n":2}`},
		"lost":    {`{"n":2}`, 0, `{"air":1,"n":2}`},
		"afresh":  {`{"air":7,"n":2}`, 2, `{"air":7,"n":2}`},
	} {
		w.put(key, fmt.Sprint(`{"air":1,"n":1}@`, start+hour))
		since := w.now()
		w.put(key, c.now+"@4000000000")
		w.Do("UPDATE databucket_history SET at = at + INTERVAL ? HOUR ORDER BY id DESC LIMIT 1", c.afterHours)
		r, _ := later.preview(history.Filter{Key: key + ".air", Since: since}, time.Time{})
		must(t, r.ApplyAs(t.Context(), history.Operation{}, func(databucket.Scope, string, bool) {}))
		testkit.Equal(t, key, w.Text("SELECT value, expires FROM data_buckets WHERE `key` = ?", key), c.want+"|4000000000")
	}
}

func TestAPurgeIsNoLaterChangeToARestore(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"pop", "pop.air"} {
		w := newWorld(t, buckettest.DSN(t))
		w.put("pop", `{"air":1}`)
		f := w.during(func() { w.put("pop", `{"air":2}@5`) })
		_, err := w.store.Purge(t.Context())
		must(t, err)
		r, err := w.Preview(t.Context(), history.Filter{Key: key, Since: f.Since}, time.Time{}, func(history.Change) error { return nil })
		must(t, err)
		testkit.Equal(t, key+": changed more than once", r.Repeated(), 0)
		must(t, r.Close())
		left, err := w.restore(history.Filter{Key: key, Since: f.Since}, f.Until, func() {})
		must(t, err)
		testkit.Equal(t, key+": left, and restored", fmt.Sprint(left, w.values()), `[]pop={"air":1}`)
	}
}
