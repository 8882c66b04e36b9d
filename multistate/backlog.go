package multistate

import (
	"context"
	"math"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/writequeue"
)

// A backlog is what the engine's store has queued. The store's writes and transactions come
// after that by themselves, but its reads do not. So a read asks here first.
type backlog struct{ queue *writequeue.Queue }

// everyWrite is a mark that no queued write is after.
const everyWrite = math.MaxUint64

// mayAffect is true of any key that only the table can compare with others.
func (b backlog) mayAffect(owner core.ScopeID, key string) bool {
	row, _ := core.SplitKey(key, false)
	return !core.Folded.IsASCII(row) || b.queue.MayAffect(owner, key, false)
}

// has reports whether a queued write may be to a key's row.
func (b backlog) has(scope databucket.Scope, key string) bool {
	return b.mayAffect(owners.ID(scope), key) && b.queue.Has(owners.ID(scope), everyWrite)
}

// ownersOf returns the owners of a kind for which has is true.
func (b backlog) ownersOf(kind databucket.Kind, key string) []core.ScopeID {
	return b.queue.Owners(func(owner core.ScopeID) bool { return owner.Kind == core.Kind(kind) && b.mayAffect(owner, key) })
}

// await returns once all that is queued for some owners has committed or been dropped.
// It waits through an outage, for up to the store's timeout.
func (b backlog) await(ctx context.Context, ids ...core.ScopeID) error {
	return b.queue.Await(ctx, ids, everyWrite)
}

// awaitKey waits only if a key's own row is concerned.
func (b backlog) awaitKey(ctx context.Context, scope databucket.Scope, key string) error {
	if !b.has(scope, key) {
		return nil
	}
	return b.await(ctx, owners.ID(scope))
}
