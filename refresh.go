package databucket

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

// refreshBatch is the most owners that one refresh query reads.
const refreshBatch = 100

// refreshes is one store's record, for Stats.
type refreshes struct {
	lastGood atomic.Pointer[time.Time]
	failures atomic.Uint64
}

// refreshForever refreshes all the stores of a pool together. A zone has few
// clients, and a hundred small queries cost the database far more than six
// large ones for the same rows.
func (p *pool) refreshForever() {
	// Processes that boot together must not refresh together. The jitter only
	// shortens a pause, so the interval stays an upper bound.
	ticker := time.NewTicker(p.refreshInterval - rand.N(p.refreshInterval/2+1))
	defer ticker.Stop()
	for {
		select {
		case <-p.life.Done():
			return
		case <-ticker.C:
		}
		ticker.Reset(p.refreshInterval - rand.N(p.refreshInterval/50+1))
		p.mu.Lock()
		stores := slices.Collect(maps.Keys(p.stores))
		p.mu.Unlock()
		_ = p.refresh(p.life, stores) // which logs and counts its failures
	}
}

// A holding is an owner that a store has loaded.
type holding struct {
	store *Store
	scope Scope
}

func (s *Store) holdings(loaded []Scope) []holding {
	held := make([]holding, len(loaded))
	for i, scope := range loaded {
		held[i] = holding{s, scope}
	}
	return held
}

func (p *pool) refresh(ctx context.Context, stores []*Store) error {
	began := p.clock()
	var held []holding
	var waiting []*Store
	for _, s := range stores {
		if loaded := s.cache.dropUnloaded(); len(loaded) > 0 {
			held, waiting = append(held, s.holdings(loaded)...), append(waiting, s)
		} else if !s.closed.Load() {
			s.refreshes.lastGood.Store(&began)
		}
	}
	err := reread(ctx, held)
	waiting = slices.DeleteFunc(waiting, func(s *Store) bool { return s.closed.Load() })
	for _, s := range waiting {
		if err != nil {
			s.refreshes.failures.Add(1)
		} else {
			s.refreshes.lastGood.Store(&began)
		}
	}
	if err != nil && len(waiting) > 0 {
		p.log.WarnContext(ctx, "databucket: refresh failed; loaded owners keep their last values", "error", err)
	}
	return err
}

// reread reads again those owners that are still loaded.
func reread(ctx context.Context, held []holding) error {
	slices.SortFunc(held, func(a, b holding) int { return compareScopes(a.scope, b.scope) })
	for batch := range slices.Chunk(held, refreshBatch) {
		var flights []flight
		for _, h := range batch {
			if f, loaded := h.store.cache.beginRefresh(h.scope); loaded {
				flights = append(flights, f)
			}
		}
		if err := batch[0].store.fill(ctx, flights, false); err != nil {
			return err
		}
	}
	return nil
}
