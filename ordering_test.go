package databucket_test

import (
	"context"
	"errors"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// fills are the three ways in which the cache reads Alice's key k.
var fills = map[string]func(z zone) error{
	"read":    func(z zone) error { return errOf2(z.Get(z.t.Context(), alice, "k", databucket.Fresh())) },
	"load":    func(z zone) error { return z.Load(z.t.Context(), alice) },
	"refresh": func(z zone) error { return z.Refresh(z.t.Context()) },
}

// eachFill runs f for each fill, with Alice loaded and k holding "1".
func eachFill(t *testing.T, f func(t *testing.T, z zone, fill func() error)) {
	t.Helper()
	z := newZone(t)
	for name, fill := range fills {
		t.Run(name, func(t *testing.T) {
			z := z
			z.t = t
			z.sql.Do("DELETE FROM data_buckets")
			z.outside(alice, "k", "1")
			z.load(alice)
			f(t, z, func() error { return fill(z) })
		})
	}
}

func TestLateFillKeepsALaterWrite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		write func(z zone)
		want  string
		trips int
	}{
		"set":      {func(z zone) { z.set(alice, "K", "2") }, "2", 0},
		"incr":     {func(z zone) { z.incr(alice, "k", 1, 2) }, "2", 0},
		"odd key":  {func(z zone) { z.set(alice, "k ", "2") }, "2", 0},
		"set many": {func(z zone) { must(z.t, z.SetMany(z.t.Context(), alice, map[string]string{"k": "2"})) }, "2", 0},
		"delete":   {func(z zone) { z.del(alice, "k", true) }, none, 0},
		"take":     {func(z zone) { must(z.t, errOf2(z.Take(z.t.Context(), alice, "k"))) }, none, 0},
		"prefix":   {func(z zone) { must(z.t, errOf(z.DeletePrefix(z.t.Context(), alice, "k"))) }, none, 0},
	} {
		t.Run(name, func(t *testing.T) {
			eachFill(t, func(t *testing.T, z zone, fill func() error) {
				finish := held(t, z.tap.HoldReply("SELECT"), fill)
				c.write(z)
				must(t, finish())
				z.wantAt(c.trips, alice, "k", c.want)
			})
		})
	}
}

func TestLateFillKeepsANewKey(t *testing.T) {
	t.Parallel()
	eachFill(t, func(t *testing.T, z zone, fill func() error) {
		finish := held(t, z.tap.HoldReply("SELECT"), fill)
		z.set(alice, "new", "2")
		z.incr(alice, "counter", 1, 1)
		z.incr(alice, "counter", 1, 2)
		must(t, finish())
		z.wantAt(0, alice, "new", "2")
		z.wantAt(0, alice, "counter", "2")
		z.wantAt(0, alice, "k", "1")
	})
}

func TestLateFillDoesNotBringAnOwnerBack(t *testing.T) {
	t.Parallel()
	eachFill(t, func(t *testing.T, z zone, fill func() error) {
		finish := held(t, z.tap.HoldReply("SELECT"), fill)
		z.Unload(alice)
		must(t, finish())
		testkit.Equal(t, "entries and owners", z.Stats().Entries+z.Stats().LoadedOwners, 0)
	})
}

func TestLateFillKeepsALaterFill(t *testing.T) {
	t.Parallel()
	for name, later := range fills {
		t.Run("later "+name, func(t *testing.T) {
			eachFill(t, func(t *testing.T, z zone, fill func() error) {
				finish := held(t, z.tap.HoldReply("SELECT"), fill)
				z.outside(alice, "k", "2")
				must(t, later(z))
				must(t, finish())
				z.wantAt(0, alice, "k", "2")
			})
		})
	}
}

func TestFillThatStartedFirstButReadLast(t *testing.T) {
	t.Parallel()
	eachFill(t, func(t *testing.T, z zone, fill func() error) {
		first := held(t, z.tap.HoldRequest("SELECT"), fill)
		second := held(t, z.tap.HoldReply("SELECT"), func() error { return fills["read"](z) })
		z.outside(alice, "k", "2")
		must(t, first())
		must(t, second())
		z.want(alice, "k", "2")
	})
}

func TestFillDuringAWrite(t *testing.T) {
	t.Parallel()
	t.Run("before its commit", func(t *testing.T) {
		eachFill(t, func(t *testing.T, z zone, fill func() error) {
			finish := held(t, z.tap.HoldRequest("UPDATE"), func() error { return z.Set(t.Context(), alice, "k", "2") })
			must(t, fill())
			z.wantAt(0, alice, "k", "1")
			must(t, finish())
			z.want(alice, "k", "2")
		})
	})
	t.Run("before its commit, landing after it", func(t *testing.T) {
		eachFill(t, func(t *testing.T, z zone, fill func() error) {
			finishWrite := held(t, z.tap.HoldRequest("UPDATE"), func() error { return z.Set(t.Context(), alice, "k", "2") })
			finishFill := held(t, z.tap.HoldReply("SELECT"), fill)
			must(t, finishWrite())
			must(t, finishFill())
			z.want(alice, "k", "2")
		})
	})
	t.Run("after its commit and an outside edit", func(t *testing.T) {
		eachFill(t, func(t *testing.T, z zone, fill func() error) {
			finish := held(t, z.tap.HoldReply("UPDATE"), func() error { return z.Set(t.Context(), alice, "k", "2") })
			z.outside(alice, "k", "3")
			must(t, fill())
			must(t, finish())
			z.want(alice, "k", "3")
		})
	})
}

func TestWriteAcrossLeavingAndReturning(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	finish := held(t, z.tap.HoldRequest("INSERT"), func() error { return z.Set(t.Context(), alice, "k", "1") })
	z.Unload(alice)
	z.load(alice)
	must(t, finish())
	z.want(alice, "k", "1")

	finish = held(t, z.tap.HoldReply("UPDATE"), func() error { return z.Set(t.Context(), alice, "k", "2") })
	z.Unload(alice)
	must(t, finish())
	testkit.Equal(t, "Entries", z.Stats().Entries, 0)
}

func TestRepliesOutOfCommitOrder(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	finish := held(t, z.tap.HoldReply("INSERT"), func() error { return z.Set(t.Context(), alice, "k", "first") })
	z.set(alice, "k", "second")
	must(t, finish())
	z.wantAt(0, alice, "k", "second")

	finish = held(t, z.tap.HoldRequest("UPDATE"), func() error { return z.Set(t.Context(), alice, "k", "sent first") })
	z.set(alice, "k", "committed first")
	must(t, finish())
	z.wantAt(0, alice, "k", "sent first")
}

func TestReadsNeverGoBackwards(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	var seen string
	finishRead := held(t, z.tap.HoldRequest("SELECT"), func() (err error) {
		seen, _, err = z.Get(t.Context(), alice, "k", databucket.Fresh())
		return err
	})
	z.set(alice, "k", "1")
	finishWrite := held(t, z.tap.HoldReply("UPDATE"), func() error { return z.Set(t.Context(), alice, "k", "2") })
	must(t, finishRead())
	testkit.Equal(t, "the fresh read", seen, "2")
	z.want(alice, "k", "2")
	must(t, finishWrite())
}

func TestGlanceInFlightDoesNotOutliveARefresh(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	finish := held(t, z.tap.HoldReply("SELECT"), func() error { return errOf2(z.Get(t.Context(), alice, "k")) })
	z.outside(alice, "k", "1")
	z.refresh()
	must(t, finish())
	z.wantAt(1, alice, "k", "1")
}

func TestCachedReadsNeverWait(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(2))
	z.set(alice, "k", "1")
	z.load(alice)
	finishWrite := held(t, z.tap.HoldRequest("UPDATE"), func() error { return z.Set(t.Context(), alice, "k", "2") })
	finishRefresh := held(t, z.tap.HoldReply("SELECT"), func() error { return z.Refresh(t.Context()) })
	z.wantAt(0, alice, "k", "1")
	z.wantAt(0, alice, "other", none)
	must(t, errors.Join(finishWrite(), finishRefresh()))
}

func TestLostReply(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	ctx := t.Context()
	for _, c := range []struct {
		statement string
		write     func() error
		want      string
	}{
		{"UPDATE", func() error { return z.Set(ctx, alice, "k", "2") }, "2"},
		{"UPDATE", func() error { return errOf(z.Incr(ctx, alice, "k", 1)) }, "2"},
		{"UPDATE", func() error { return z.Set(ctx, alice, "k ", "2") }, "2"},
		{"COMMIT", func() error { return z.SetMany(ctx, alice, map[string]string{"k": "2"}) }, "2"},
		{"UPDATE", func() error { return errOf(z.CompareAndSwap(ctx, alice, "k", "1", "2")) }, "2"},
		{"DELETE", func() error { return errOf(z.Delete(ctx, alice, "k")) }, none},
		{"DELETE", func() error { return errOf(z.DeletePrefix(ctx, alice, "k")) }, none},
		{"DELETE", func() error { return errOf2(z.Take(ctx, alice, "k")) }, none},
		{"COMMIT", func() error {
			return z.Transact(ctx, func(tx *databucket.Tx) error { return errOf(tx.Incr(alice, "k", 1)) })
		}, "2"},
	} {
		for _, loaded := range []bool{true, false} {
			z.Unload(alice)
			z.set(alice, "k", "1")
			if loaded {
				z.load(alice)
			}
			z.tap.LoseReply(c.statement, 0)
			is(t, c.write(), databucket.ErrUnknownOutcome)
			z.wantAt(1, alice, "k", c.want)
			z.refresh()
			z.wantAt(1, alice, "k", c.want)
			z.set(alice, "k", "3")
			z.wantAt(1, alice, "k", "3")
			z.load(alice)
			z.wantAt(0, alice, "k", "3")
		}
	}
}

func TestUnknownOutcomeIsForOneKey(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	z.tap.LoseReply("INSERT", 0)
	is(t, z.Set(t.Context(), alice, "k", "1"), databucket.ErrUnknownOutcome)
	z.refresh()
	z.wantAt(0, alice, "other", none)
}

func TestCancelledWriteMayCommitLater(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "k", "1")
	z.load(alice)
	ctx, cancel := context.WithCancel(t.Context())
	unlock := z.lockRows()
	done := z.startBlocked("UPDATE data_buckets", func() error { return z.Set(ctx, alice, "k", "2") })
	cancel()
	err := <-done
	is(t, err, databucket.ErrUnknownOutcome)
	is(t, err, context.Canceled)
	z.refresh()
	z.wantAt(1, alice, "k", "1")
	unlock()
	z.awaitStatements("UPDATE data_buckets", 0)
	z.wantAt(1, alice, "k", "2")

	// A context that ended before anything was sent leaves no doubt.
	z.load(alice)
	err = z.Set(ctx, alice, "k", "3")
	is(t, err, context.Canceled)
	testkit.Equal(t, "unknown outcome", errors.Is(err, databucket.ErrUnknownOutcome), false)
	z.wantAt(0, alice, "k", "2")
}

func TestACommitIsWholeBeforeItsReply(t *testing.T) {
	t.Parallel()
	pet := databucket.Bot(1)
	for name, reveal := range map[string]func(z zone){
		"a fresh read":    func(z zone) { z.want(alice, "a", "2", databucket.Fresh()) },
		"a load":          func(z zone) { z.load(alice) },
		"a lost claim":    func(z zone) { z.claim(alice, "a", "x", false) },
		"a write upon it": func(z zone) { z.swap(alice, "a", "2", "2", true) },
		"a locked read": func(z zone) {
			must(z.t, z.Transact(z.t.Context(), func(tx *databucket.Tx) error { return errOf2(tx.Get(alice, "a")) }))
		},
		"a refresh of all": func(z zone) { z.refresh() },
	} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t)
			z.load(alice, pet)
			both := func(value string) error {
				return z.Transact(t.Context(), func(tx *databucket.Tx) error { return errors.Join(tx.Set(alice, "a", value), tx.Set(pet, "z", value)) })
			}
			must(t, both("1"))
			finish := held(t, z.tap.HoldReply("COMMIT"), func() error { return both("2") })
			z.wantAt(0, alice, "a", "1")
			z.wantAt(0, pet, "z", "1")
			reveal(z)
			z.want(alice, "a", "2")
			z.want(pet, "z", "2")
			must(t, finish())
			z.want(pet, "z", "2")
		})
	}
}

func TestFailedLoadLeavesItsOwnerNotLoaded(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(z zone){
		"a refresh":              func(z zone) { z.refresh() },
		"a write of another key": func(z zone) { z.set(alice, "é", "1") },
		"a sweep":                func(z zone) { must(z.t, errOf(z.DeletePrefix(z.t.Context(), alice, ""))) },
	} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t)
			ctx, cancel := context.WithCancel(t.Context())
			finish := held(t, z.tap.HoldReply("SELECT"), func() error { return z.Load(ctx, alice, databucket.Bot(1)) })
			meanwhile(z)
			cancel()
			is(t, finish(), context.Canceled)
			testkit.Equal(t, "entries and owners", z.Stats().Entries+z.Stats().LoadedOwners, 0)
		})
	}
}
