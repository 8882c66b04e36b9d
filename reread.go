package databucket

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A gap is an ASCII key of a loaded owner for which the cache has no answer, as
// after two replies that crossed. A tick cannot ask the database, so the store
// fills each gap by itself. A write fills its own before it returns. The others
// are filled in the background.

// fillGaps reads keys again, or whole owners. If that fails the cache is still
// right: reads of a gap ask the database.
func (s *Store) fillGaps(ctx context.Context, gaps []rowKey) {
	if len(gaps) > 0 && s.tryFillGaps(ctx, gaps) != nil && ctx.Err() != nil {
		for _, k := range gaps {
			s.fillGapLater(k) // the caller has gone, but the database may be there
		}
	}
}

func (s *Store) tryFillGaps(ctx context.Context, gaps []rowKey) error {
	residents := map[Scope][]*Store{}
	for _, k := range gaps {
		if k == wholeOwner(k.scope) {
			residents[k.scope] = []*Store{s}
		}
	}
	failures, away := s.family.reread(ctx, backend.loadAgain, residents, s.patience())
	keys := slices.DeleteFunc(slices.Clone(gaps), func(k rowKey) bool { return !s.cache.isGap(k) })
	// One owner's trouble must not keep the others' keys from being read.
	if len(keys) == 0 || away || failures[s] != nil && !s.repo.reachable(ctx, failures[s], s.patience()) {
		return failures[s]
	}
	keys = s.cache.withWholeCommits(keys)
	return errors.Join(failures[s], s.readAgain(ctx, keys, s.cache.beginFill(keys...)))
}

// readAgain reads keys for the cache alone.
func (s *Store) readAgain(ctx context.Context, keys []rowKey, request *request) error {
	rows, err := s.backend.getAgain(ctx, keys)
	s.cache.finish(request, rows, err)
	return err
}

// patience is how much longer than the timeout an outage may keep a caller waiting.
func (s *Store) patience() time.Duration { return s.repo.db.pool.Timeout() / 12 }

// openGaps are the gaps that wait for a store's one background reader.
type openGaps struct {
	mu      sync.Mutex
	keys    map[rowKey]struct{}
	reading bool
}

// pauseAfterFailure keeps ticks from hammering a database that is away.
const pauseAfterFailure = 100 * time.Millisecond

// fillGapLater never waits.
func (s *Store) fillGapLater(k rowKey) {
	g := &s.gaps
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.keys == nil {
		g.keys = map[rowKey]struct{}{}
	}
	if len(g.keys) < maxEvictable { // one that is left out comes back with its next read
		g.keys[k] = struct{}{}
	}
	if !g.reading {
		g.reading = true
		go s.fillOpenGaps()
	}
}

func (s *Store) fillOpenGaps() {
	for gaps := s.gaps.take(); len(gaps) > 0; gaps = s.gaps.take() {
		if s.call(func() error { return s.tryFillGaps(s.life, gaps) }) != nil {
			_ = sqlconn.Sleep(s.life, pauseAfterFailure) // or until Close
		}
	}
}

// take empties the list. If it is empty already, the reader must stop.
func (g *openGaps) take() []rowKey {
	g.mu.Lock()
	defer g.mu.Unlock()
	keys := slices.Collect(maps.Keys(g.keys))
	g.keys, g.reading = nil, len(keys) > 0
	return keys
}

// notCached is the answer to a read with CachedOnly that the cache cannot serve.
func (s *Store) notCached(keys ...rowKey) error {
	for _, k := range keys {
		if s.cache.isGap(k) {
			s.fillGapLater(k)
		}
	}
	return ErrNotCached
}
