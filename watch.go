package databucket

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/databucket/databucket/internal/core"
)

var errWatchStopped = fmt.Errorf("the watch is %w", ErrClosed)

// A Watch follows one bucket by polling. It is safe for concurrent use.
// Make one with [Store.Watch].
type Watch struct {
	store   *Store
	target  core.Target
	changed chan struct{}
	state   atomic.Pointer[watchState] // changed only under poller.mu
}

type watchState struct {
	value   string
	ok      bool
	expires uint32
	err     error
}

// Watch reads a bucket of any scope from the database, and then reads it again
// in each interval, until [Watch.Stop] or [Store.Close]. The context bounds the
// first read only. All the watches of a store and its forks share one query.
//
// It sees an expiry and every writer, and this store's own writes no sooner than
// others. It may skip a value that came and went, but never the last one, and
// never goes back to an older one. Each answer also reaches the store's cache,
// before the watch shows it.
func (s *Store) Watch(ctx context.Context, scope Scope, key string, opts ...ReadOption) (*Watch, error) {
	w := &Watch{store: s, changed: make(chan struct{}, 1)}
	err := s.call(ctx, func() (err error) {
		o := forRead(opts)
		if w.target, err = s.checkKey(scope, key, o); err != nil {
			return err
		}
		if o.cachedOnly {
			return fmt.Errorf("%w: a watch asks the database, so it cannot take CachedOnly", ErrNotCached)
		}
		now := s.now()
		rows, err := s.readRows(ctx, s.backend, core.ToRead, []core.RowKey{w.target.RowKey})
		if err != nil {
			return err
		}
		w.state.Store(new(w.stateOf(new(core.NewDraft(rows[0], now)))))
		// Only polls that begin from here on include w, so none is older than its first read.
		return s.family.poller.add(w)
	})
	if err != nil {
		return nil, keyError("watch", scope, key, err)
	}
	return w, nil
}

// Value returns the last answer, and never waits. An absent or expired bucket is
// ok == false. In an outage the value stays until it expires; see [Watch.Err].
func (w *Watch) Value() (value string, ok bool) {
	state := w.state.Load()
	return state.value, state.ok
}

// Changed returns a channel that has one signal waiting if [Watch.Value] has
// changed since the last was received. It is always the same channel, so it
// suits one receiver. It is closed when the watch ends.
func (w *Watch) Changed() <-chan struct{} { return w.changed }

// Err returns the failure of the last poll, or nil. Once the watch has ended, it
// is [ErrClosed].
func (w *Watch) Err() error {
	return core.KeyError("watch", w.target.Scope, w.target.Key+w.target.Path, w.state.Load().err)
}

// Stop ends the watch, which keeps its last value. Stopping again does nothing.
func (w *Watch) Stop() {
	p := &w.store.family.poller
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endLocked(w, errWatchStopped)
}

// stateOf takes an answer that the cache has been told of. If the cache has kept
// another, that was asked for later. It is then new enough, and the watch shows
// it, so that a caller who goes on to read the cache never finds an older value.
func (w *Watch) stateOf(d *core.Draft) watchState {
	if cached := w.store.cache.Row(w.target.RowKey); cached.State != core.Unknown && cached != d.Row() {
		d = new(core.NewDraft(cached, d.Now))
	}
	value, ok := d.Get(w.target.Path)
	return watchState{value: value, ok: ok, expires: d.Expires()}
}

// afterFailure keeps the value, unless it has expired.
func (state watchState) afterFailure(err error, now int64) watchState {
	if !core.Stored("", state.expires).Live(now) {
		state.value, state.ok = "", false
	}
	state.err = err
	return state
}

func (w *Watch) showLocked(next watchState) {
	if last := w.state.Swap(&next); last.value == next.value && last.ok == next.ok {
		return
	}
	select {
	case w.changed <- struct{}{}:
	default: // one is waiting already
	}
}

// A poller reads the watched rows of a store and its forks. Its polls never
// overlap, which is why a watch never goes back.
type poller struct {
	start   func() // starts the polls, if the first watch has not done so
	polling sync.Mutex

	mu      sync.Mutex // never held across SQL
	watches map[*Store]map[*Watch]struct{}
}

func (p *poller) add(w *Watch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.store.closed.Load() {
		return core.ErrStoreClosed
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
		p.endLocked(w, core.ErrStoreClosed)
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

// poll reads every watched row, and returns one of the failures, if there was one.
func (p *poller) poll(ctx context.Context) error {
	p.polling.Lock()
	defer p.polling.Unlock()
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
	watches, b := p.begin(watches)
	if len(b.keys) == 0 {
		return nil
	}
	// The query is counted for one store, and does not depend on its staying open.
	reader := watches[0].store
	now := reader.now() // before the query: by its reply, a row that was renewed meanwhile might seem to have expired
	rows, err := reader.background.GetMany(ctx, b.keys)
	if err == nil {
		b.trip.Finish(core.Pick(rows, b.placeOf), nil)
	} else {
		b.trip.Finish(nil, err)
	}
	if errors.Is(err, ErrInvalidKey) && len(b.keys) > 1 {
		half := len(watches) / 2
		return errors.Join(p.pollSome(ctx, watches[:half]), p.pollSome(ctx, watches[half:]))
	}
	if err != nil {
		now = reader.now()
	}
	drafts := make([]core.Draft, len(rows)) // so that a row is parsed once for all its paths
	for i, r := range rows {
		drafts[i] = core.NewDraft(r, now)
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
	keys    []core.RowKey // each row once
	placeOf []int         // for each watch, its row's place in keys
	trip    core.Trip
}

// begin leaves out the watches that have ended, so that a closed store's cache stays empty.
func (p *poller) begin(watches []*Watch) ([]*Watch, pollBatch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	watches = slices.DeleteFunc(slices.Clone(watches), func(w *Watch) bool { return !p.hasLocked(w) })
	b := pollBatch{placeOf: make([]int, len(watches))}
	places, asked := make(map[core.RowKey]int, len(watches)), make([]core.RowKey, len(watches))
	for i, w := range watches {
		k := w.store.family.match().Canonical(w.target.RowKey)
		if _, seen := places[k]; !seen {
			places[k], b.keys = len(b.keys), append(b.keys, k)
		}
		b.placeOf[i], asked[i] = places[k], w.target.RowKey
	}
	b.trip = core.BeginTrip(core.ToRead, asked, func(i int) core.Cache { return storeCache{watches[i].store} })
	return watches, b
}
