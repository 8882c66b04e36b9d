package databucket_test

import (
	"context"
	"errors"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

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
			next.Unload(owner)
			next.seed(scope)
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

func TestHoldsAreOptIn(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	mail := z.fork()
	z.costs(3, func() { z.acquire(alice, bob) })
	mail.set(alice, "gift", "hat")
	z.load(alice) // which keeps the hold
	z.wantAt(0, alice, "gift", "hat")
	mail.acquire(alice)
	is(t, z.Set(t.Context(), alice, "k", "v"), databucket.ErrNotOwner, "client:42")
	z.set(bob, "k", "v")
	z.Unload(alice)
	z.set(alice, "k", "v")
	is(t, z.Acquire(t.Context(), global), databucket.ErrInvalidScope)
}
