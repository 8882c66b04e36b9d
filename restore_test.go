package databucket_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestReplace(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(t *testing.T, z zone) {
		must(t, z.SetMany(t.Context(), alice, map[string]string{"stays": "1", "changes": "1", "goes": "1"}))
		z.set(bob, "goes", "bob's")
		z.load(alice)
		const ids = "SELECT id FROM data_buckets WHERE `key` IN ('stays', 'changes') ORDER BY id"
		before := z.sql.Text(ids)
		is(t, z.Replace(t.Context(), alice, []databucket.Bucket{{Scope: bob, Key: "k"}}), databucket.ErrInvalidScope)
		is(t, z.Replace(t.Context(), alice, []databucket.Bucket{{Key: "k", Value: "1"}, {Key: "K", Value: "2"}}), databucket.ErrInvalidKey)
		must(t, z.Replace(t.Context(), alice, []databucket.Bucket{
			{Scope: alice, Key: "stays", Value: "1"}, {Key: "CHANGES", Value: "2", Expires: time.Unix(testkit.Epoch+5, 0)}, {Key: "a.b", Value: "new"},
		}))
		testkit.Equal(t, "table", z.table(), "a.b|new\nchanges|2\ngoes|bob's\nstays|1")
		testkit.Equal(t, "ids", z.sql.Text(ids), before)
		z.wantAt(0, alice, "goes", none)
		z.expires(alice, "changes", 5)

		// Of those that run at once, one is last, and only its bucket is left.
		for range 2 {
			must(t, z.Replace(t.Context(), alice, nil))
			z.together(6, func(i int, s *databucket.Store) error {
				return s.Replace(t.Context(), alice, []databucket.Bucket{{Key: fmt.Sprint("k", i)}})
			})
			testkit.Equal(t, "rows", z.sql.Text("SELECT COUNT(*) FROM data_buckets WHERE character_id = 42 AND "+noPlaceholder), "1")
		}
	})
}

// The rival runs before each of Replace's statements in turn. If it must wait for
// a lock there, it runs after.
func TestReplaceIsSerializable(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	other, ctx := openZone(t, z.sql.DSN), t.Context()
	for name, rival := range map[string]struct {
		write         func() error
		before, after string // the table if it comes before Replace, and after
	}{
		"SetMany": {func() error { return other.SetMany(ctx, alice, map[string]string{"y": "rival", "z": "rival"}) }, "y|mine", "y|rival\nz|rival"},
		"Set, then Replace": {func() error {
			return errors.Join(other.Set(ctx, alice, "x", "rival"), other.Replace(ctx, alice, []databucket.Bucket{{Key: "z", Value: "rival"}}))
		}, "y|mine", "z|rival"},
	} {
		for _, stored := range []map[string]string{nil, {"a": "old"}} {
			for step := 0; ; step++ {
				z.sql.Do("DELETE FROM data_buckets")
				must(t, z.SetMany(ctx, alice, stored))
				for range step {
					z.tap.HoldRequest("").Release()
				}
				trap, mine, theirs := z.tap.HoldRequest(""), make(chan error, 1), make(chan error, 1)
				go func() { mine <- z.Replace(ctx, alice, []databucket.Bucket{{Key: "y", Value: "mine"}}) }()
				select {
				case <-trap.Caught():
					go func() { theirs <- rival.write() }()
					for seen := 0; len(theirs) == 0 && seen < 20; {
						seen += z.statements("")
					}
					trap.Release()
					must(t, errors.Join(<-mine, <-theirs))
					if got := z.table(); got != rival.before && got != rival.after {
						t.Fatalf("%s before statement %d left %q", name, step, got)
					}
					continue
				case err := <-mine:
					must(t, err)
				}
				trap.Release()
				testkit.Equal(t, "statements tried", step > 4, true)
				z.want(global, "springs the trap", none)
				break
			}
		}
	}
}

func TestReplaceClearsWhatTheTableHadLostAlready(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for _, loaded := range []bool{false, true} {
		z.set(alice, "gone", "1")
		if loaded {
			z.load(alice)
		}
		z.want(alice, "gone", "1")
		z.fork().del(alice, "gone", true)
		must(t, z.Replace(t.Context(), alice, []databucket.Bucket{{Key: "y", Value: "1"}}))
		z.want(alice, "gone", none)
	}
	z.wantAt(0, alice, "gone", none)
	z.wantAt(0, alice, "other", none)
}
