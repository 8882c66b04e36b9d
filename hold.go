package databucket

import (
	"slices"
	"sync/atomic"

	"github.com/databucket/databucket/internal/core"
)

// holding is what a store knows of its holds, beside what its cache has for each owner.
type holding struct {
	tokens *core.Tokens
	// These say that the store writes only to the clients and bots, or the zones, that it holds.
	clients, zones atomic.Bool
}

// rule takes a scope that can be held.
func (h *holding) rule(scope core.ScopeID) *atomic.Bool {
	if scope.Kind == core.Zone {
		return &h.zones
	}
	return &h.clients
}

func (s *Store) needsHold(scope core.ScopeID) bool {
	return scope.CanCache() && s.holding.rule(scope).Load()
}

// chooseToken keeps a token of the store's own, so that its writes under way stay good.
// But one that is older than the store's hold comes from a backup, and is of a visit
// that has ended.
func (s *Store) chooseToken(scope core.ScopeID, found uint64) uint64 {
	stale := slices.ContainsFunc(s.cache.HoldsOn(scope), func(h *core.Hold) bool {
		return h.Scope == scope && (found < h.Token || found == h.Token && h.Lost())
	})
	if s.holding.tokens.IsOwn(found) && !stale {
		return found
	}
	return s.holding.tokens.Next()
}

// Held reports whether this store holds an owner, or a bot through its client.
// It never waits, and so says only what the store knows: it learns of a loss from
// its next write to that owner, or the next refresh.
func (s *Store) Held(scope Scope) bool {
	holds := s.cache.HoldsOn(scope.of)
	return len(holds) > 0 && core.KnownLost(holds) == nil && !s.closed.Load()
}

// holdsForWrite returns the holds that a write is bound to from now on, or
// ErrNotOwner. It never waits.
func (s *Store) holdsForWrite(t core.Target) ([]*core.Hold, error) {
	if t.Unheld {
		return nil, nil
	}
	holds := s.cache.HoldsOn(t.Scope)
	return holds, s.checkHolds(t.Scope, holds)
}

// checkHolds refuses a write that the database would refuse, or that lacks a hold.
func (s *Store) checkHolds(scope core.ScopeID, holds []*core.Hold) error {
	if len(holds) == 0 && s.needsHold(scope) {
		return core.NotOwner("this zone has not acquired " + scope.String() + "; acquire it, or use Unheld for an owner that may be in another zone")
	}
	return core.KnownLost(holds)
}
