package databucket_test

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

const takeHold = "INSERT INTO databucket_holds"

func (z zone) wantHeld(scope databucket.Scope, want bool) {
	z.t.Helper()
	testkit.Equal(z.t, "Held "+scope.String(), z.Held(scope), want)
}

func TestStrictHoldsRefuseEveryWriteWithoutAHold(t *testing.T) {
	t.Parallel()
	z, pet := newZone(t, databucket.WithStrictHolds()), databucket.Bot(7)
	for _, scope := range []databucket.Scope{alice, pet} {
		z.sql.Do("DELETE FROM data_buckets")
		z.acquire(alice)
		must(t, z.LoadBots(t.Context(), 42, 7))
		z.wantHeld(scope, true)
		z.seed(scope)
		for _, leave := range []func(){func() { z.Unload(alice) }, func() { z.load(scope) }} {
			leave()
			z.wantHeld(scope, false)
			for _, write := range everyHeldWrite(t.Context(), z.Store, scope) {
				is(t, write(), databucket.ErrNotOwner, "has not acquired "+scope.String())
				testkit.Equal(t, "table", z.table(), seeded)
			}
			z.want(scope, "k", "1")
		}
	}
	testkit.Equal(t, "lost holds", z.Stats().LostHolds, 0)
	for _, scope := range []databucket.Scope{global, databucket.NPC(1), databucket.Account(1), databucket.Zone(1, 0)} {
		z.set(scope, "k", "v")
		z.wantHeld(scope, false)
	}
}

func TestUnheldNeitherNeedsNorChecksAHold(t *testing.T) {
	t.Parallel()
	z, ctx, mail := newZone(t, databucket.WithStrictHolds()), t.Context(), databucket.Unheld()
	z.acquire(alice)
	z.fork().acquire(alice)
	for _, scope := range []databucket.Scope{bob, alice, alice} { // never held, lost, and known to be lost
		z.set(scope, "n", "1", mail)
		z.incr(scope, "n", 1, 2, mail)
		z.swap(scope, "n", "2", "3", true, mail)
		z.claim(scope, "row.x", "1", true, mail)
		z.del(scope, "row", true, mail)
		ran, err := z.Once(ctx, scope, "receipt", func(tx *databucket.Tx) error {
			return errors.Join(errOf2(tx.Get(scope, "n", mail)), errOf(tx.Incr(scope, "n", 1, mail)),
				tx.Set(scope, "x", "1", mail), errOf(tx.Delete(scope, "x", mail)))
		}, mail)
		must(t, err)
		testkit.Equal(t, "ran", ran, true)
		must(t, errOf2(z.Take(ctx, scope, "receipt", mail)))
		z.want(scope, "n", "4", mail)

		// It covers one call, and not the others of a transaction.
		is(t, z.Transact(ctx, func(tx *databucket.Tx) error {
			return errors.Join(tx.Set(scope, "n", "5", mail), tx.Set(scope, "x", "1"))
		}), databucket.ErrNotOwner)
		z.want(scope, "n", "4")
	}
}

func grantSword(tx *databucket.Tx) error {
	return errOf(tx.Exec("INSERT INTO inventory VALUES (1, 'sword')"))
}

func TestATransactionDependsOnWhatItReads(t *testing.T) {
	t.Parallel()
	z, pet := newZone(t).withInventory(), databucket.Bot(7)
	next := z.fork()
	for name, depend := range map[string]func(*databucket.Tx) error{
		"a flag":        func(tx *databucket.Tx) error { return errOf2(tx.Get(alice, "flag")) },
		"a bot's flag":  func(tx *databucket.Tx) error { return errOf2(tx.Get(pet, "flag")) },
		"the hold":      func(tx *databucket.Tx) error { return tx.RequireHold(alice) },
		"a bot's cover": func(tx *databucket.Tx) error { return tx.RequireHold(pet) },
	} {
		for _, commit := range []func(*databucket.Tx) error{grantSword, func(tx *databucket.Tx) error { return tx.Set(global, "k", "v") }} {
			both := func(tx *databucket.Tx) error { return errors.Join(depend(tx), commit(tx)) }
			z.acquire(alice)
			must(t, z.LoadBots(t.Context(), 42, 7))
			must(t, z.Transact(t.Context(), both))
			z.sql.Do("DELETE FROM inventory")
			z.sql.Do("DELETE FROM data_buckets")
			next.acquire(alice)
			for range 2 { // before and after the store knows
				is(t, z.Transact(t.Context(), both), databucket.ErrNotOwner)
				testkit.Equal(t, name, z.inventory()+z.table(), "")
			}
		}
	}
	// One that commits nothing depends on nothing.
	must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error { return errOf2(tx.Get(alice, "flag")) }))
}

func TestARefusedHoldCannotBeSwallowed(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithStrictHolds()).withInventory()
	for _, c := range []struct {
		depend func(*databucket.Tx) error
		want   error
	}{
		{func(tx *databucket.Tx) error { return errOf2(tx.Get(alice, "flag")) }, databucket.ErrNotOwner},
		{func(tx *databucket.Tx) error { return tx.RequireHold(alice) }, databucket.ErrNotOwner},
		{func(tx *databucket.Tx) error { return tx.RequireHold(databucket.Zone(1, 0)) }, databucket.ErrNotOwner},
		{func(tx *databucket.Tx) error { return tx.RequireHold(global) }, databucket.ErrInvalidScope},
		{func(tx *databucket.Tx) error { return tx.RequireHold(databucket.Client(0)) }, databucket.ErrInvalidScope},
	} {
		is(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
			must(t, grantSword(tx))
			is(t, c.depend(tx), c.want)
			return nil
		}), c.want)
		testkit.Equal(t, "inventory", z.inventory(), "")
	}
}

func TestTheRefreshFindsALostHold(t *testing.T) {
	t.Parallel()
	z, pet := newZone(t), databucket.Bot(7)
	fork, next := z.fork(), openZone(t, z.sql.DSN)
	z.acquire(alice, bob)
	fork.acquire(databucket.Client(44))
	must(t, z.LoadBots(t.Context(), 42, 7))
	next.acquire(alice, databucket.Client(44))
	z.wantHeld(alice, true)

	sent := len(z.tap.Sent())
	must(t, z.RefreshFamily(t.Context()))
	testkit.Equal(t, "queries, for clients, bots and holds", len(z.tap.Sent())-sent, 3)
	for _, scope := range []databucket.Scope{alice, pet} {
		z.wantHeld(scope, false)
		is(t, errOf2(z.Get(t.Context(), scope, "k", databucket.CachedOnly())), databucket.ErrNotCached)
		z.costs(0, func() { is(t, z.Set(t.Context(), scope, "k", "v"), databucket.ErrNotOwner) })
	}
	z.wantHeld(bob, true)
	fork.wantHeld(databucket.Client(44), false)
	testkit.Equal(t, "lost holds", z.Stats().LostHolds+fork.Stats().LostHolds, 2)
}

func TestAStoreNeverShutsItselfOut(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithStrictHolds())
	other := openZone(t, z.sql.DSN)
	for _, step := range []string{"FROM databucket_holds", takeHold, "FROM data_buckets"} {
		for _, trap := range []func(string) *wiretap.Trap{z.tap.HoldRequest, z.tap.HoldReply} {
			for variant := range 8 {
				heldBefore, otherBetween, firstFails := variant&1 != 0, variant&2 != 0, variant&4 != 0
				z.Unload(alice)
				other.acquire(alice)
				if heldBefore {
					z.acquire(alice)
				}
				ctx, cancel := context.WithCancel(t.Context())
				finishFirst := held(t, trap(step), func() error { return z.Acquire(ctx, alice) })
				if otherBetween {
					other.acquire(alice)
				}
				z.acquire(alice)
				if firstFails {
					cancel()
				}
				if err := finishFirst(); !firstFails {
					must(t, err)
				}
				cancel()
				z.awaitIdle()
				z.set(alice, "k", step)
				z.awaitCached(alice, "k", step)
				must(t, z.CheckInvariants())
			}
		}
	}
	testkit.Equal(t, "lost holds", z.Stats().LostHolds, 0)
}

func TestOwnArrivalsKeepWritesUnderWay(t *testing.T) {
	t.Parallel()
	z, pet := newZone(t, databucket.WithStrictHolds()), databucket.Bot(7)
	for _, arrive := range []func(){
		func() { z.acquire(alice) },
		func() { z.load(alice) },
		func() { z.Unload(alice); z.acquire(alice) },
	} {
		z.acquire(alice)
		finish := held(t, z.tap.HoldRequest("'late'"), func() error { return z.Set(t.Context(), alice, "k", "late") })
		must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
			err := tx.Set(alice, "n", "1")
			arrive()
			return err
		}))
		must(t, finish())
	}

	// Loading a client does not end its bot's own hold.
	z.Unload(alice)
	z.acquire(pet)
	must(t, z.LoadBots(t.Context(), 42, 7))
	z.load(alice)
	z.set(pet, "k", "v")
}

func TestAFailedAcquireGivesNoHold(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.acquire(alice)
	z.fork().acquire(alice)
	z.tap.LoseReply("FROM data_buckets", 0)
	testkit.Fails(t, z.Acquire(t.Context(), alice, bob))
	z.wantHeld(bob, false)
	is(t, z.Set(t.Context(), alice, "sword", "an old save"), databucket.ErrNotOwner)
}

func TestALateAcquireEvictsNobody(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithStrictHolds())
	other := openZone(t, z.sql.DSN, databucket.WithStrictHolds())
	for _, before := range []func(){func() {}, func() { z.acquire(alice) }, func() { other.acquire(alice) }} {
		for _, later := range []zone{z, other} {
			z.Unload(alice)
			z.sql.Do("DELETE FROM databucket_holds")
			before()
			ctx, cancel := context.WithCancel(t.Context())
			late, done := z.tap.HoldRequest(takeHold), make(chan error)
			go func() { done <- z.Acquire(ctx, alice) }()
			<-late.Caught()
			cancel()
			is(t, <-done, context.Canceled)
			later.acquire(alice)
			late.Release()
			z.awaitIdle()
			later.set(alice, "k", "v")
		}
	}
}

func TestAnAcquireThatKeepsLosingLocksTheHold(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithStrictHolds())
	other := openZone(t, z.sql.DSN, databucket.WithStrictHolds())
	// acquireLast lets the other zone win three races, and stops at the COMMIT that follows.
	acquireLast := func(ctx context.Context) (commit *wiretap.Trap, done chan error) {
		trap, done := z.tap.HoldRequest(takeHold), make(chan error)
		go func() { done <- z.Acquire(ctx, alice, bob) }()
		for _, next := range []string{takeHold, takeHold, "COMMIT"} {
			<-trap.Caught()
			other.acquire(alice)
			caught := trap
			trap = z.tap.HoldRequest(next)
			caught.Release()
		}
		<-trap.Caught()
		return trap, done
	}

	commit, done := acquireLast(t.Context())
	commit.Release()
	must(t, <-done)
	z.set(alice, "k", "v")
	z.set(bob, "k", "v")
	is(t, other.Set(t.Context(), alice, "k", "late"), databucket.ErrNotOwner)

	// Its COMMIT arrives after it has given up, and after the next Acquire has begun.
	ctx, cancel := context.WithCancel(t.Context())
	commit, done = acquireLast(ctx)
	cancel()
	is(t, <-done, context.Canceled)
	acquired := z.startBlocked(takeHold, func() error { return other.Acquire(t.Context(), alice) })
	commit.Release()
	must(t, <-acquired)
	z.awaitIdle()
	other.set(alice, "k", "v")
}

// The old zone is paused with a row locked, and a write of its own waits for that
// row. If Acquire waited for either, this test would not end.
func TestAcquireDoesNotWaitForAWriteThatIsWaiting(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	next := openZone(t, z.sql.DSN)
	// Acquire sends a SELECT and an INSERT too, so these two need more than their first word.
	const lockingRead, insert = "SELECT 0 AS n", "INSERT INTO data_buckets"
	for name, c := range map[string]struct {
		key, statement string
		write          func() error
	}{
		"Set":          {"k", "UPDATE", func() error { return z.Set(ctx, alice, "k", "2") }},
		"Incr":         {"k", "UPDATE", func() error { return errOf(z.Incr(ctx, alice, "k", 1)) }},
		"a nested Set": {"row", "UPDATE", func() error { return z.Set(ctx, alice, "row.x", "2") }},
		"Delete":       {"k", "DELETE", func() error { return errOf(z.Delete(ctx, alice, "k")) }},
		"Take":         {"k", "DELETE", func() error { return errOf2(z.Take(ctx, alice, "k")) }},
		"DeletePrefix": {"row", "DELETE", func() error { return errOf(z.DeletePrefix(ctx, alice, "")) }},
		"a new key":    {"new", insert, func() error { return z.Set(ctx, alice, "new", "2") }},
		"SetIfAbsent":  {"new", insert, func() error { return errOf(z.SetIfAbsent(ctx, alice, "new", "2")) }},
		"SetMany":      {"k", lockingRead, func() error { return z.SetMany(ctx, alice, map[string]string{"k": "2"}) }},
	} {
		z.sql.Do("DELETE FROM data_buckets")
		next.Unload(alice)
		next.seed(alice)
		z.acquire(alice)
		var queued <-chan error
		is(t, z.Transact(ctx, func(tx *databucket.Tx) error {
			must(t, tx.Set(alice, c.key, "paused"))
			queued = z.startBlocked(c.statement, c.write)
			next.acquire(alice)
			testkit.Equal(t, name+": writes still waiting", z.statements(c.statement), 1)
			return nil
		}), databucket.ErrNotOwner)
		is(t, <-queued, databucket.ErrNotOwner)
		testkit.Equal(t, "table", z.table(), seeded)
	}
}

// awaitIdle returns once the statements whose callers have gone have ended.
func (z zone) awaitIdle() {
	for z.BusyConnections() > 0 {
		runtime.Gosched()
	}
}

func TestARefreshThatFindsTheTableAwayAsksForNoHolds(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.acquire(alice, databucket.Zone(1, 0))
	z.sql.Do("RENAME TABLE data_buckets TO elsewhere")
	// The first batch, and then the query that looks for a sign of life.
	z.costs(2, func() { is(t, z.Refresh(t.Context()), databucket.ErrSchema) })
}
