package databucket

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A poller reads the watched rows of a store and its forks. Its polls never
// overlap, which is why a watch never goes back.
type poller struct {
	start func() // starts pollUntil, if the first watch has not done so

	mu      sync.Mutex // never held across SQL
	watches map[*Store]map[*Watch]struct{}
}

func (p *poller) add(w *Watch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.store.closed.Load() {
		return errStoreClosed
	}
	if p.watches == nil {
		p.watches = map[*Store]map[*Watch]struct{}{}
	}
	if p.watches[w.store] == nil {
		p.watches[w.store] = map[*Watch]struct{}{}
	}
	p.watches[w.store][w] = struct{}{}
	p.start()
	return nil
}

// endAll ends the watches of a store that is closing.
func (p *poller) endAll(s *Store) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for w := range p.watches[s] {
		p.endLocked(w, errStoreClosed)
	}
}

func (p *poller) hasLocked(w *Watch) bool {
	_, ok := p.watches[w.store][w]
	return ok
}

func (p *poller) endLocked(w *Watch, why error) {
	if !p.hasLocked(w) {
		return
	}
	delete(p.watches[w.store], w)
	if len(p.watches[w.store]) == 0 {
		delete(p.watches, w.store)
	}
	last := *w.state.Load()
	last.err = why
	w.state.Store(&last)
	close(w.changed)
}

func (p *poller) pollUntil(ctx context.Context, set *settings) {
	// Processes that boot together must not poll together, so the first pause is random.
	ticker := time.NewTicker(set.watchInterval - rand.N(set.watchInterval))
	defer ticker.Stop()
	for first, failing := true, false; ; first = false {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if first {
			ticker.Reset(set.watchInterval)
		}
		err := p.poll(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			set.log.WarnContext(ctx, "databucket: a poll failed; watches keep their last values", "error", err)
		}
		failing = err != nil
	}
}

// poll reads every watched row, and returns one of the failures, if there was one.
func (p *poller) poll(ctx context.Context) error {
	var all []*Watch
	p.mu.Lock()
	for _, own := range p.watches {
		all = slices.AppendSeq(all, maps.Keys(own))
	}
	p.mu.Unlock()
	return p.pollSome(ctx, all)
}

// pollSome halves a query that the table refuses for one of its keys, until that
// key stands alone. A key that the first read passed is refused only after the
// table's character set has changed.
func (p *poller) pollSome(ctx context.Context, watches []*Watch) error {
	b := p.begin(watches)
	if len(b.keys) == 0 {
		return nil
	}
	// The query is counted for one store, and does not depend on its staying open.
	reader := watches[0].store
	now := reader.now() // before the query: by its reply, a row that was renewed meanwhile might seem to have expired
	rows, err := reader.repo.getWatched(ctx, b.keys)
	b.tellCaches(rows, err)
	if errors.Is(err, ErrInvalidKey) && len(b.keys) > 1 {
		half := len(watches) / 2
		return errors.Join(p.pollSome(ctx, watches[:half]), p.pollSome(ctx, watches[half:]))
	}
	if err != nil {
		now = reader.now()
	}
	drafts := make([]draft, len(rows)) // so that a row is parsed once for all its paths
	for i, r := range rows {
		drafts[i] = draft{base: r, now: now}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, w := range watches {
		switch {
		case !p.hasLocked(w):
		case err != nil:
			w.showLocked(w.state.Load().afterFailure(err, now))
		default:
			w.showLocked(w.stateOf(&drafts[b.placeOf[i]]))
		}
	}
	return err
}

// A pollBatch is one query of a poll.
type pollBatch struct {
	keys    []rowKey // each row once
	placeOf []int    // for each watch, its row's place in keys
	reads   map[*Store]*cacheRead
}

// A cacheRead is the part of a batch that one store's cache will hear of.
type cacheRead struct {
	keys    []rowKey
	places  []int
	request *request
}

// begin passes over the watches that have ended, so that a closed store's cache stays empty.
func (p *poller) begin(watches []*Watch) pollBatch {
	b := pollBatch{placeOf: make([]int, len(watches)), reads: map[*Store]*cacheRead{}}
	places := make(map[rowKey]int, len(watches))
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, w := range watches {
		if !p.hasLocked(w) {
			continue
		}
		k := w.store.table.match.canonical(w.target.rowKey)
		if _, seen := places[k]; !seen {
			places[k], b.keys = len(b.keys), append(b.keys, k)
		}
		b.placeOf[i] = places[k]
		if !k.scope.CanCache() {
			continue
		}
		read := b.reads[w.store]
		if read == nil {
			read = new(cacheRead)
			b.reads[w.store] = read
		}
		read.keys, read.places = append(read.keys, w.target.rowKey), append(read.places, places[k])
	}
	for s, read := range b.reads {
		read.request = s.cache.beginRead(read.keys...)
	}
	return b
}

func (b pollBatch) tellCaches(rows []row, err error) {
	for s, read := range b.reads {
		var own []row
		if err == nil {
			for _, place := range read.places {
				own = append(own, rows[place])
			}
		}
		s.cache.finish(read.request, own, err)
	}
}
