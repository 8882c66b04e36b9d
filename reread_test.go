package databucket_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// awaitCached reads as a tick does, until the cache answers.
func (z zone) awaitCached(scope databucket.Scope, key, want string) {
	z.t.Helper()
	for errors.Is(errOf2(z.Get(z.t.Context(), scope, key, databucket.CachedOnly())), databucket.ErrNotCached) {
		runtime.Gosched()
	}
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
	<-again.Caught()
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
	}
	must(t, z.SetMany(ctx, alice, map[string]string{"a": "1", "b": "1", "é": "1"}))
	z.load(alice)
	lose("a")
	z.wantAt(0, alice, "a", "1", tick)
	z.wantAt(1, alice, "a", "2")
	z.wantAt(0, alice, "a", "2", tick)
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
	is(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "z": "1"}), databucket.ErrUnknownOutcome)
	z.wantAt(0, alice, "z", none, databucket.CachedOnly())
	z.want(alice, "a", "1")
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
	awaitTrue(t, "a failed read", func() bool { tick(); return z.Stats().Errors > 0 })
	awaitTrue(t, "an answer", func() bool {
		tick()
		return errOf2(z.Get(t.Context(), bob, "met_Josh", databucket.CachedOnly())) == nil
	})
}
