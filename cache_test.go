package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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
			z.AwaitRereads()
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
	z.AwaitRereads()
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
	z.AwaitRereads()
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

// awaitCached reads as a tick does, until the cache answers.
func (z zone) awaitCached(scope databucket.Scope, key, want string) {
	z.t.Helper()
	testkit.Await(z.t, "the cache's answer", func() bool {
		return !errors.Is(errOf2(z.Get(z.t.Context(), scope, key, databucket.CachedOnly())), databucket.ErrNotCached)
	})
	z.want(scope, key, want, databucket.CachedOnly())
}

func TestWritesThatCrossLeaveNoGap(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	incr := func() error { return errOf(z.Incr(ctx, alice, "n", 1)) }
	inTx := func() error {
		return z.Transact(ctx, func(tx *databucket.Tx) error { return errOf(tx.Incr(alice, "n", 1)) })
	}
	refresh := func() error { return z.Refresh(ctx) }
	for name, c := range map[string]struct {
		cross func() (finish func() error)
		want  string
	}{
		"two increments": {func() func() error {
			defer func() { must(t, incr()) }()
			return held(t, z.tap.HoldReply("UPDATE"), incr)
		}, "2"},
		"two transactions": {func() func() error {
			defer func() { must(t, inTx()) }()
			return held(t, z.tap.HoldReply("COMMIT"), inTx)
		}, "2"},
		"a refresh within a write": {func() func() error {
			defer z.refresh()
			return held(t, z.tap.HoldRequest("UPDATE"), incr)
		}, "1"},
		"a refresh that ends last": {func() func() error {
			finishWrite := held(t, z.tap.HoldRequest("UPDATE"), incr)
			defer func() { must(t, finishWrite()) }()
			return held(t, z.tap.HoldReply("SELECT"), refresh)
		}, "1"},
	} {
		t.Log(name)
		z.set(alice, "n", "0")
		z.load(alice)
		must(t, c.cross()())
		z.wantAt(0, alice, "n", c.want, databucket.CachedOnly())
	}
}

func TestReadsThatCrossAreReadAgainUnasked(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	first := held(t, z.tap.HoldRequest("SELECT"), func() error { return fills["read"](z) })
	second := held(t, z.tap.HoldReply("SELECT"), func() error { return fills["read"](z) })
	z.outside(alice, "k", "2")
	must(t, first())
	again := z.tap.HoldReply("SELECT")
	must(t, second())
	caught(t, again)
	again.Release()
	z.awaitCached(alice, "k", "2")
}

func TestATickGetsAnAnswerWhileACommitsReplyIsAway(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	finish := held(t, z.tap.HoldReply("COMMIT"), func() error { return z.SetMany(t.Context(), alice, map[string]string{"a": "1", "z": "1"}) })
	z.want(alice, "a", "1", databucket.Fresh())
	z.awaitCached(alice, "z", "1")
	z.wantAt(0, alice, "a", "1", databucket.CachedOnly())
	must(t, finish())
}

// Each Incr takes its turn, so each costs one statement and none leaves a gap. A
// turn that stalls on a busy machine may cost a few more.
func TestAHotKeyStaysCached(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "n", "0")
	z.load(alice)
	var gaps atomic.Int32
	calls := make([]func() error, 400)
	for i := range calls {
		calls[i] = func() error {
			sum, err := z.Incr(t.Context(), alice, "n", 1)
			value, _, readErr := z.Get(t.Context(), alice, "n", databucket.CachedOnly())
			if n, _ := strconv.ParseInt(value, 10, 64); readErr != nil {
				gaps.Add(1)
			} else if n < sum {
				return fmt.Errorf("read %d after writing %d", n, sum)
			}
			return err
		}
	}
	for workers := range slices.Chunk(calls, 4) {
		must(t, errors.Join(atOnce(workers)...))
	}
	z.awaitCached(alice, "n", "400")
	testkit.Equal(t, "most reads had an answer", gaps.Load() < 40, true)
}

func TestKeysThatMayEqualAnAccentedOneAreReadForTheTick(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.outside(alice, "met_José", "1")
	z.load(alice)
	z.wantAt(0, alice, "gold", none, databucket.CachedOnly())
	z.awaitCached(alice, "met_Jose", "1")

	for i := range 32 {
		z.outside(alice, fmt.Sprint("é", i), "1")
	}
	z.load(alice)
	z.wantAt(1, alice, "gold", none)
	z.wantAt(0, alice, "gold", none)
	z.awaitCached(alice, "silver", none)

	z.costs(0, func() {
		for scope, key := range map[databucket.Scope]string{alice: "met_José", bob: "not loaded", global: "k"} {
			is(t, errOf2(z.Get(t.Context(), scope, key, databucket.CachedOnly())), databucket.ErrNotCached)
		}
	})
}

func TestATickReadsOnAfterALostReply(t *testing.T) {
	t.Parallel()
	z, ctx, tick := newZone(t), t.Context(), databucket.CachedOnly()
	lose := func(key string) {
		z.tap.LoseReply("UPDATE", 0)
		is(t, z.Set(ctx, alice, key, "2"), databucket.ErrUnknownOutcome)
		z.AwaitRereads()
	}
	must(t, z.SetMany(ctx, alice, map[string]string{"a": "1", "b": "1", "é": "1"}))
	z.load(alice)
	lose("a")
	z.wantAt(0, alice, "a", "2", tick) // nobody has asked for it
	z.wantAt(1, alice, "a", "2")
	z.outside(alice, "a", "3")
	z.refresh()
	for trips, opts := range [][]databucket.ReadOption{{tick}, nil} {
		z.costs(trips, func() {
			values, err := z.GetMany(ctx, alice, []string{"a", "b"}, opts...)
			must(t, err)
			testkit.Equal(t, "values", values["a"]+values["b"], "31")
		})
	}

	// A later loss does not lengthen the doubt about an earlier one.
	z.clock.Advance(40 * time.Minute)
	lose("b")
	z.clock.Advance(40 * time.Minute)
	z.refresh()
	z.wantAt(0, alice, "a", "3")
	z.wantAt(1, alice, "b", "2")

	// The server alone knows which keys this one equals.
	lose("é")
	z.wantAt(1, alice, "a", "3")
	z.wantAt(0, alice, "a", "3", tick)
}

func TestACommitInDoubtReachesATickWhole(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	z.tap.LoseReply("COMMIT", 0)
	reread := z.tap.HoldRequest("character_id IN")
	is(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "z": "1"}), databucket.ErrUnknownOutcome)
	caught(t, reread)
	z.wantAt(0, alice, "z", none, databucket.CachedOnly())
	z.want(alice, "a", "1")
	if value, _, err := z.Get(t.Context(), alice, "z", databucket.CachedOnly()); !errors.Is(err, databucket.ErrNotCached) {
		testkit.Equal(t, "the commit's other key", value, "1")
	}
	reread.Release()
	z.awaitCached(alice, "z", "1")
}

func TestAStoredKeyBeyondTheLimitIsNoOtherKey(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.sql.Do("ALTER TABLE data_buckets MODIFY `key` varchar(300)")
	for _, length := range []int{101, 256, 260, 300} {
		long := strings.Repeat("k", length)
		for _, loaded := range []bool{true, false} {
			z.Unload(alice)
			z.outside(alice, long, "1")
			if loaded {
				z.load(alice)
			}
			// This locks the long key's row, and then fails.
			is(t, z.Replace(t.Context(), alice, []databucket.Bucket{{Key: "a", Value: "1"}, {Key: "A", Value: "2"}}), databucket.ErrInvalidKey)
			must(t, z.CheckInvariants())
			z.want(alice, "kkkk", none)
			must(t, z.Replace(t.Context(), alice, nil))
			z.want(alice, "kkkk", none)
			testkit.Equal(t, "table", z.table(), "")
		}
	}
}

func TestAnOwnerThatCannotBeReadLeavesNoOtherInAGap(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(bob, "met_José", "1")
	z.load(alice, bob)
	z.set(alice, "quest_é", "1")
	tick := func() {
		for range 5 { // more than a read is tried
			z.tap.LoseReply("character_id IN (42)", 0)
		}
		z.cannotList(alice, "quest_", databucket.ErrNotCached)
	}
	testkit.Await(t, "a failed read", func() bool { tick(); return z.Stats().Errors > 0 })
	testkit.Await(t, "an answer", func() bool {
		tick()
		return errOf2(z.Get(t.Context(), bob, "met_Josh", databucket.CachedOnly())) == nil
	})
}

// listsAsList checks ListCached against List, and returns the keys.
func (z zone) listsAsList(scope databucket.Scope, prefix string) string {
	z.t.Helper()
	var got, want []databucket.Bucket
	for b, err := range z.List(z.t.Context(), scope, prefix) {
		must(z.t, err)
		want = append(want, b)
	}
	z.costs(0, func() {
		var err error
		got, err = z.ListCached(scope, prefix)
		must(z.t, err)
	})
	keysOf := func(buckets []databucket.Bucket) string {
		var keys []string
		for _, b := range buckets {
			keys = append(keys, b.Key)
		}
		return strings.Join(keys, " ")
	}
	if !slices.Equal(got, want) {
		z.t.Fatalf("ListCached %q differs from List:\n%s\n%s", prefix, keysOf(got), keysOf(want))
	}
	return keysOf(got)
}

func (z zone) cannotList(scope databucket.Scope, prefix string, want error) {
	z.t.Helper()
	buckets, err := z.ListCached(scope, prefix)
	is(z.t, err, want, "list cached")
	testkit.Equal(z.t, "buckets beside an error", len(buckets), 0)
}

func TestListCachedAgreesWithListInEveryCollation(t *testing.T) {
	t.Parallel()
	for _, collation := range []string{
		"utf8mb4_general_ci", "utf8mb3_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci",
		"utf8mb4_0900_ai_ci", "latin1_swedish_ci", "utf8mb4_bin",
	} {
		t.Run(collation, func(t *testing.T) {
			z := openZone(t, collated(t, collation))
			values := []string{"('q', 42)", "('Quest', 42)", "('quest 1', 42)", "('quest_1', 42)", "('quest_1', 43)"}
			for c := ' '; c <= '~'; c++ {
				values = append(values, "(CONCAT('q', CHAR("+strconv.Itoa(int(c))+"), 'x'), 42)")
			}
			z.sql.Do("INSERT IGNORE INTO data_buckets (`key`, character_id) VALUES " + strings.Join(values, ", "))
			z.load(alice)
			for _, prefix := range []string{"", "q", "QUEST", "quest ", "quest_", "q_", "q%", `q\`, "q!", "q.", "q ", "none"} {
				z.listsAsList(alice, prefix)
			}
		})
	}
}

func TestListCachedFollowsWritesAndExpiries(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	testkit.Equal(t, "keys", z.listsAsList(alice, ""), "")
	z.set(alice, "quest_b", "")
	z.set(alice, "quest_a.step", "1")
	z.set(alice, "quest_c", "1", databucket.TTL(time.Minute))
	z.set(alice, "quest_d", "1")
	z.del(alice, "quest_d", true)
	z.set(alice, "gold", "1")
	testkit.Equal(t, "keys", z.listsAsList(alice, "quest_"), "quest_a quest_b quest_c")
	z.clock.Advance(time.Minute + time.Second)
	testkit.Equal(t, "keys", z.listsAsList(alice, "quest_"), "quest_a quest_b")
	must(t, errOf(z.DeletePrefix(t.Context(), alice, "quest_")))
	testkit.Equal(t, "keys", z.listsAsList(alice, ""), "gold")
}

func TestListCachedNeverGivesAPart(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "quest_a", "1")
	z.outside(bob, "quést_b", "1")
	z.cannotList(alice, "", databucket.ErrNotCached)
	z.cannotList(global, "", databucket.ErrNotCached)
	z.load(alice, bob)
	z.cannotList(bob, "quest_", databucket.ErrNotCached)
	z.cannotList(bob, "QU", databucket.ErrNotCached)
	z.cannotList(bob, "", databucket.ErrNotCached)
	z.cannotList(alice, "qué", databucket.ErrNotCached)
	z.cannotList(databucket.Client(0), "", databucket.ErrInvalidScope)
	z.cannotList(alice, "\xff", databucket.ErrInvalidKey)
	must(t, z.Close())
	z.cannotList(alice, "", databucket.ErrClosed)
}

func TestListCachedIsOfOneMoment(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	var writer sync.WaitGroup
	defer writer.Wait()
	done := make(chan struct{})
	writer.Go(func() {
		defer close(done)
		for round := range 20 {
			values := map[string]string{}
			for i := range 100 {
				values["k"+strconv.Itoa(i)] = strconv.Itoa(round)
			}
			if err := z.SetMany(t.Context(), alice, values); err != nil {
				t.Error(err)
			}
		}
	})
	for {
		select {
		case <-done:
			return
		default:
		}
		buckets, err := z.ListCached(alice, "k")
		must(t, err)
		if len(buckets)%100 != 0 || slices.ContainsFunc(buckets, func(b databucket.Bucket) bool { return b.Value != buckets[0].Value }) {
			t.Fatalf("a part of a commit: %v", buckets)
		}
	}
}

func TestListCachedBesideKeysThatAreNotCached(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.sql.Do("ALTER TABLE data_buckets MODIFY `key` varchar(300)")
	z.outside(alice, "met_José", "1")
	z.outside(alice, "long_"+strings.Repeat("k", 255), "1")
	z.outside(alice, "quest_a", "1")
	z.load(alice)
	z.set(alice, "killed_Zoë", "1")
	testkit.Equal(t, "keys", z.listsAsList(alice, "quest_"), "quest_a")
	testkit.Equal(t, "keys", z.listsAsList(alice, "met_k"), "")
	for _, prefix := range []string{"met_", "MET_JOSE", "long_", "killed_"} {
		z.cannotList(alice, prefix, databucket.ErrNotCached)
	}
}

func TestListCachedSpellsKeysAsStored(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.outside(alice, "Quest_A", "1")
	z.load(alice)
	z.set(alice, "QUEST_a", "2")
	z.set(alice, "Quest_B", "1")
	must(t, z.SetMany(t.Context(), alice, map[string]string{"quest_b": "2", "Quest_C": "1"}))
	testkit.Equal(t, "keys", z.listsAsList(alice, ""), "Quest_A Quest_B Quest_C")

	// A read of one key does not learn how another writer spelled it. The refresh does.
	z.outside(alice, "Quest_D", "1")
	z.want(alice, "quest_d", "1", databucket.Fresh())
	z.refresh()
	testkit.Equal(t, "keys", z.listsAsList(alice, ""), "Quest_A Quest_B Quest_C Quest_D")
}

func TestListCachedRecoversWithoutARefresh(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key    string
		remove func(zone)
	}{
		"a sweep, and then an outage": {"quest_b", func(z zone) {
			finish := held(z.t, z.tap.HoldReply("DELETE"), func() error { return errOf(z.DeletePrefix(z.t.Context(), alice, "quest_b")) })
			z.tap.SetDown(true)
			must(z.t, finish())
			z.cannotList(alice, "quest_", databucket.ErrNotCached)
			z.tap.SetDown(false)
		}},
		"the last key that is not ASCII": {"quest_é", func(z zone) { z.del(alice, "quest_é", true) }},
	} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t)
			z.set(alice, "quest_a", "1")
			z.set(alice, c.key, "1")
			z.load(alice)
			c.remove(z)
			var quests []databucket.Bucket
			testkit.Await(t, "a list", func() bool {
				quests, _ = z.ListCached(alice, "quest_")
				return len(quests) > 0
			})
			testkit.Equal(t, "quests", len(quests), 1)
		})
	}
}

// Each read would cross the one before it, and so be discarded, if the store did not go first.
func TestOverlappingReadsLeaveATickAnAnswer(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	z.set(alice, "k", "0")
	z.load(alice)
	read := func() error { return errOf2(z.Get(ctx, alice, "k", databucket.Fresh())) }
	first := held(t, z.tap.HoldReply("'k'"), read)
	z.outside(alice, "k", "1")
	second := held(t, z.tap.HoldReply("'k'"), read)
	must(t, first())
	for range 5 { // there is always a read under way
		next := held(t, z.tap.HoldReply("SELECT value, expires"), read)
		must(t, second())
		second = next
		z.awaitCached(alice, "k", "1")
	}
	must(t, second())
}

func TestAnExpiredKeyOutsideASCIIDoesNotBlockListCached(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "quest_a", "1")
	z.set(alice, "quest_é", "1", databucket.TTL(time.Minute))
	z.load(alice)
	is(t, errOf(z.ListCached(alice, "quest_")), databucket.ErrNotCached)
	z.clock.Advance(time.Hour)
	for range 2 {
		buckets, err := z.ListCached(alice, "quest_")
		must(t, err)
		testkit.Equal(t, "buckets", len(buckets), 1)
		z.refresh()
	}
}
