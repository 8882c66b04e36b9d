package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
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
	// One that commits nothing does not ask about the hold.
	z.acquire(alice)
	next.acquire(alice)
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
			caught(t, late)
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
			caught(t, trap)
			other.acquire(alice)
			caught := trap
			trap = z.tap.HoldRequest(next)
			caught.Release()
		}
		caught(t, trap)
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
	const lockingRead, insert = "(SELECT -1 AS n", "INSERT INTO data_buckets"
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
		z.fork().seed(alice)
		z.acquire(alice)
		var queued <-chan error
		is(t, z.Transact(ctx, func(tx *databucket.Tx) error {
			must(t, errors.Join(errOf2(tx.Get(alice, c.key)), tx.Set(alice, c.key, "paused")))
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
	z.t.Helper()
	testkit.Await(z.t, "idle connections", func() bool { return z.BusyConnections() == 0 })
}

func TestARefreshThatFindsTheTableAwayAsksForNoHolds(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.acquire(alice, databucket.Zone(1, 0))
	z.sql.Do("RENAME TABLE data_buckets TO elsewhere")
	// The first batch, and then the query that looks for a sign of life.
	z.costs(2, func() { is(t, z.Refresh(t.Context()), databucket.ErrSchema) })
}

func (z zone) acquire(scopes ...databucket.Scope) {
	z.t.Helper()
	must(z.t, z.Acquire(z.t.Context(), scopes...))
}

// everyHeldWrite adds the writes that create a row, or that find nothing to change.
func everyHeldWrite(ctx context.Context, s *databucket.Store, scope databucket.Scope) []func() error {
	return append(everyWrite(ctx, s, scope),
		func() error { return s.Set(ctx, scope, "new", "1") },
		func() error { return s.Set(ctx, scope, "k", "1", databucket.KeepExpiry()) },
		func() error { return errOf(s.SetIfAbsent(ctx, scope, "new", "1")) },
		func() error { return errOf(s.SetIfAbsent(ctx, scope, "k", "1")) },
		func() error { return errOf(s.Delete(ctx, scope, "absent")) },
		func() error { return errOf(s.DeletePrefix(ctx, scope, "absent")) },
		func() error { return errOf(s.Restore(ctx, []databucket.Bucket{{Scope: scope, Key: "new"}}, true)) },
		func() error { return errOf(s.Once(ctx, scope, "receipt", func(*databucket.Tx) error { return nil })) },
		func() error {
			return s.Transact(ctx, func(tx *databucket.Tx) error {
				_, _ = tx.Set(global, "other", "1"), tx.Set(scope, "k", "2") // swallowed
				return nil
			})
		})
}

func TestNoWriteOfAnOldHolderCommits(t *testing.T) {
	t.Parallel()
	pet, instance := databucket.Bot(7), databucket.Zone(1, 5)
	onBothTables(t, func(t *testing.T, z zone) {
		next := z.fork()
		for scope, owner := range map[databucket.Scope]databucket.Scope{alice: alice, pet: alice, instance: instance} {
			z.sql.Do("DELETE FROM data_buckets")
			z.fork().seed(scope)
			writes := everyHeldWrite(t.Context(), z.Store, scope)
			if scope == instance {
				writes = append(writes, func() error { return errOf(z.DeleteInstance(t.Context(), 5)) })
			}
			for i, write := range writes {
				z.acquire(owner)
				must(t, z.LoadBots(t.Context(), 42, 7))
				next.acquire(owner)
				lost := z.Stats().LostHolds
				if err := write(); !errors.Is(err, databucket.ErrNotOwner) || z.table() != seeded {
					t.Fatalf("write %d to %s: %v, and the table has %q", i, scope, err, z.table())
				}
				is(t, errOf2(z.Get(t.Context(), scope, "k", databucket.CachedOnly())), databucket.ErrNotCached)
				z.costs(0, func() { is(t, z.Set(t.Context(), scope, "k", "2"), databucket.ErrNotOwner) })
				testkit.Equal(t, "lost holds", z.Stats().LostHolds, lost+1)
			}
			z.acquire(owner)
			must(t, z.LoadBots(t.Context(), 42, 7))
			for _, write := range writes {
				must(t, write())
			}
		}
	})
}

func TestALateWriteStaysBoundToItsHold(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.seed(alice)
	for _, first := range []string{"UPDATE", "INSERT", "START"} {
		z.acquire(alice)
		finish := held(t, z.tap.HoldRequest(first), map[string]func() error{
			"UPDATE": func() error { return z.Set(t.Context(), alice, "k", "late") },
			"INSERT": func() error { return z.Set(t.Context(), alice, "new", "late") },
			"START":  func() error { return z.SetMany(t.Context(), alice, map[string]string{"k": "late"}) },
		}[first])
		z.Unload(alice)
		z.fork().acquire(alice)
		z.acquire(alice) // the player has come back
		is(t, finish(), databucket.ErrNotOwner)
		testkit.Equal(t, "table", z.table(), seeded)
		z.costs(1, func() { z.set(alice, "k", "1") })
	}
}

func TestAcquireSeesACommitThatWasUnderWay(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	next := z.fork()
	z.acquire(alice)
	finish := held(t, z.tap.HoldRequest("COMMIT"), func() error { return z.SetMany(t.Context(), alice, map[string]string{"k": "1"}) })
	acquired := z.startBlocked(takeHold, func() error { return next.Acquire(t.Context(), alice) })
	must(t, errors.Join(finish(), <-acquired))
	next.wantAt(0, alice, "k", "1")
}

func TestAStoreThatAcquiresWritesOnlyToWhatItHolds(t *testing.T) {
	t.Parallel()
	z, ctx, instance := newZone(t), t.Context(), databucket.Zone(1, 5)
	tool, next := z.fork(), z.fork()
	z.costs(3, func() { z.acquire(alice, bob) })
	tool.set(alice, "gift", "hat") // it has never acquired
	z.load(alice)                  // which keeps the hold
	z.wantAt(0, alice, "gift", "hat")
	next.acquire(alice)
	is(t, z.Set(ctx, alice, "k", "v"), databucket.ErrNotOwner, "client:42")
	z.set(bob, "k", "v")

	// A save that comes after Unload is refused, whether or not another zone has come.
	z.Unload(alice, bob)
	for _, scope := range []databucket.Scope{alice, bob, databucket.Bot(1)} {
		is(t, z.Set(ctx, scope, "sword", "1"), databucket.ErrNotOwner, "Unheld")
		z.want(scope, "sword", none)
		z.set(scope, "mail", "1", databucket.Unheld())
	}

	// Zones have the same rule, from the first that is acquired.
	z.set(instance, "k", "1")
	z.acquire(databucket.Zone(2, 0))
	is(t, z.Set(ctx, instance, "k", "2"), databucket.ErrNotOwner)
	is(t, z.Acquire(ctx, global), databucket.ErrInvalidScope)
}

func TestDeleteInstanceEndsEveryHoldOnIt(t *testing.T) {
	t.Parallel()
	z, ctx, raid, other := newZone(t), t.Context(), databucket.Zone(1, 5), databucket.Zone(1, 6)
	for _, deleter := range []zone{z, z.fork(), openZone(t, z.sql.DSN)} {
		z.acquire(raid, other)
		z.set(raid, "boss", "dead")
		q := z.newQueue()
		q.incr(raid, "kills", 1)
		must(t, errOf(deleter.DeleteInstance(ctx, 5)))
		is(t, z.Set(ctx, raid, "boss", "late"), databucket.ErrNotOwner)
		_ = q.tryFlush() // the write came before its own store's call, and after any other's
		testkit.Equal(t, "table", z.table(), "")
		z.set(other, "k", "1")
		z.del(other, "k", true)
	}
}

// A backup brings back the token of an earlier visit.
func TestAcquireAfterTheDatabaseIsRestored(t *testing.T) {
	t.Parallel()
	for _, noticed := range []bool{false, true} {
		z := newZone(t)
		z.acquire(alice)
		old := z.sql.Text("SELECT token FROM databucket_holds")
		z.fork().acquire(alice)
		z.acquire(alice)
		z.sql.Do("UPDATE databucket_holds SET token = " + old)
		if noticed {
			is(t, z.Set(t.Context(), alice, "k", "0"), databucket.ErrNotOwner)
		}
		z.acquire(alice)
		z.wantHeld(alice, true)
		z.set(alice, "k", "1")
	}
}

// TestHoldModel drives three strict stores, whose statements it delays and whose
// calls it cancels. Triggers note each change of a token and each write, so the
// database itself says under whose hold a write committed. It checks that
//
//   - a write commits only under its own store's token, and not under a later one;
//   - a write that returned nil committed, and one that definitely failed did not;
//   - a store that is left alone never shuts itself out;
//   - an Acquire that failed never takes the owner from a later one;
//   - after a refresh, Held is true of the holder alone.
func TestHoldModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newHoldModel(t, seed)
			for round := range 12 {
				m.round(round%3 == 2)
			}
			m.checkLog()
		})
	}
}

// modelPet is the bot that LoadBots ties to Alice.
var modelPet = databucket.Bot(7)

type holdModel struct {
	t      *testing.T
	random *rand.Rand
	zones  [3]zone
	holder int // at the end of the last round
	writes []*modelWrite

	calls   sync.WaitGroup
	cancels []context.CancelFunc
	traps   []*wiretap.Trap
	// lateHolds are the traps on Acquire's write, which outlast the round.
	lateHolds []*wiretap.Trap
}

type modelWrite struct {
	zone   int
	newest atomic.Uint64 // the store's newest token, at a moment after the write began
	err    error
	alone  bool
}

func newHoldModel(t *testing.T, seed uint64) *holdModel {
	m, dsn := &holdModel{t: t, random: rand.New(rand.NewPCG(seed, 0))}, newZone(t).sql.DSN
	for i := range m.zones {
		m.zones[i] = openZone(t, dsn, databucket.WithStrictHolds(), databucket.WithMaxConns(16))
	}
	db := m.zones[0].sql
	db.Do("CREATE TABLE log (id int AUTO_INCREMENT PRIMARY KEY, what varchar(40)) ENGINE = InnoDB")
	for _, event := range []string{"INSERT", "UPDATE"} {
		db.Do("CREATE TRIGGER hold_" + event + " AFTER " + event + " ON databucket_holds FOR EACH ROW INSERT INTO log (what) VALUES (CONCAT('token ', NEW.token))")
		db.Do("CREATE TRIGGER write_" + event + " AFTER " + event + " ON data_buckets FOR EACH ROW INSERT INTO log (what) VALUES (NEW.value)")
	}
	return m
}

// round makes some calls. If alone, only the last holder makes them, and never unloads.
func (m *holdModel) round(alone bool) {
	for range 25 {
		i := m.random.IntN(len(m.zones))
		if alone {
			i = m.holder
		}
		m.step(i, alone)
		if n := m.random.IntN(3 * (len(m.traps) + 1) / 2); n < len(m.traps) {
			m.traps[n].Release()
			m.traps = append(m.traps[:n], m.traps[n+1:]...)
		}
		must(m.t, m.zones[i].CheckInvariants())
	}
	for _, cancel := range m.cancels {
		cancel()
	}
	releaseAll(m.traps)
	m.calls.Wait()
	m.lateHolds = slices.DeleteFunc(m.lateHolds, func(trap *wiretap.Trap) bool {
		empty := !isClosed(trap.Caught())
		if empty { // or it would catch the next Acquire
			trap.Release()
		}
		return empty
	})

	m.holder = m.random.IntN(len(m.zones))
	holder := m.zones[m.holder]
	holder.acquire(alice)
	must(m.t, holder.LoadBots(m.t.Context(), 42, 7))
	releaseAll(m.lateHolds)
	m.cancels, m.traps, m.lateHolds = nil, nil, nil
	for _, z := range m.zones {
		z.awaitIdle()
	}
	for i, z := range m.zones {
		z.refresh()
		z.wantHeld(alice, i == m.holder)
		z.wantHeld(modelPet, i == m.holder)
	}
}

func releaseAll(traps []*wiretap.Trap) {
	for _, trap := range traps {
		trap.Release()
	}
}

func (m *holdModel) step(i int, alone bool) {
	z := m.zones[i]
	switch choice := m.random.IntN(10); {
	case choice < 3:
		statement := []string{"FROM databucket_holds", takeHold, takeHold, "FROM data_buckets"}[m.random.IntN(4)]
		m.start(z, statement, func(ctx context.Context) { _ = z.Acquire(ctx, alice) })
	case choice == 3:
		m.start(z, "FROM data_buckets", func(ctx context.Context) { _ = z.Load(ctx, alice) })
	case choice == 4:
		m.start(z, "FROM data_buckets", func(ctx context.Context) { _ = z.LoadBots(ctx, 42, 7) })
	case choice == 5 && !alone:
		z.Unload(alice)
	default:
		m.write(i, alone)
	}
}

func (m *holdModel) write(i int, alone bool) {
	z, w := m.zones[i], &modelWrite{zone: i, alone: alone}
	value := fmt.Sprintf("write %d;", len(m.writes))
	m.writes = append(m.writes, w)
	begun := func() { w.newest.CompareAndSwap(0, z.NewestToken()) }
	scope, key := []databucket.Scope{alice, modelPet}[m.random.IntN(2)], fmt.Sprint("k", m.random.IntN(len(m.writes)))
	inTx := func(fn func(*databucket.Tx) error) func(context.Context) error {
		return func(ctx context.Context) error {
			return z.Transact(ctx, func(tx *databucket.Tx) error { begun(); return fn(tx) })
		}
	}
	note := func(tx *databucket.Tx) error { return errOf(tx.Exec("INSERT INTO log (what) VALUES (?)", value)) }
	way := m.random.IntN(6)
	call := []func(context.Context) error{
		func(ctx context.Context) error { return z.Set(ctx, scope, key, value) },
		func(ctx context.Context) error { return z.Set(ctx, scope, key, value, databucket.KeepExpiry()) },
		func(ctx context.Context) error { return z.SetMany(ctx, scope, map[string]string{key: value}) },
		inTx(func(tx *databucket.Tx) error { return tx.Set(scope, key, value) }),
		inTx(func(tx *databucket.Tx) error { return errors.Join(errOf2(tx.Get(scope, key)), note(tx)) }),
		inTx(func(tx *databucket.Tx) error { return errors.Join(tx.RequireHold(scope), note(tx)) }),
	}[way]
	statement := value
	if way > 1 && m.random.IntN(2) == 0 {
		statement = "COMMIT"
	}
	if m.start(z, statement, func(ctx context.Context) { w.err = call(ctx); begun() }) && statement == value {
		begun()
	}
}

// start makes a call, and may hold one of its statements and cancel it. It reports whether
// the statement is held by now. Only the seed decides what is done, so a seed replays.
func (m *holdModel) start(z zone, statement string, call func(context.Context)) (caught bool) {
	ctx, cancel := context.WithCancel(m.t.Context())
	m.cancels = append(m.cancels, cancel)
	delay, cancelled := m.random.IntN(4), m.random.IntN(2) == 0
	var sprung <-chan struct{}
	if delay < 2 {
		trap := []func(string) *wiretap.Trap{z.tap.HoldRequest, z.tap.HoldReply}[delay](statement)
		if sprung = trap.Caught(); statement == takeHold && delay == 0 && cancelled {
			m.lateHolds = append(m.lateHolds, trap)
		} else {
			m.traps = append(m.traps, trap)
		}
	}
	done := make(chan struct{})
	m.calls.Go(func() {
		defer close(done)
		call(ctx)
	})
	// The call may be stuck behind another, so it gets only the time of some round trips.
	for trips := 0; trips < 50 && !isClosed(sprung) && !isClosed(done); trips++ {
		z.sql.Do("DO 0")
	}
	caught = isClosed(sprung)
	if delay < 2 && cancelled {
		cancel()
	}
	return caught
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (m *holdModel) checkLog() {
	var token uint64
	committed := map[int]bool{}
	for line := range strings.Lines(m.zones[0].sql.Text("SELECT what FROM log WHERE what IS NOT NULL ORDER BY id")) {
		what, text, _ := strings.Cut(strings.TrimRight(line, ";\n"), " ")
		n, err := strconv.ParseUint(text, 10, 64)
		must(m.t, err)
		if what == "token" {
			token = n
			continue
		}
		w := m.writes[n]
		committed[int(n)] = true
		if !m.zones[w.zone].OwnsToken(token) || token > w.newest.Load() {
			m.t.Errorf("write %d of store %d committed under another hold", n, w.zone)
		}
	}
	refused := 0
	for n, w := range m.writes {
		if !errors.Is(w.err, databucket.ErrUnknownOutcome) && committed[n] != (w.err == nil) {
			m.t.Errorf("write %d returned %v, and committed is %v", n, w.err, committed[n])
		}
		if errors.Is(w.err, databucket.ErrNotOwner) {
			refused++
			if w.alone {
				m.t.Errorf("store %d shut itself out of write %d: %v", w.zone, n, w.err)
			}
		}
	}
	testkit.Equal(m.t, "some writes committed and some were refused", len(committed) > 0 && refused > 0, true)
}
