package databucket

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const defaultWatchInterval = time.Second

var errWatchStopped = fmt.Errorf("the watch is %w", ErrClosed)

// WithWatchInterval sets the time from one poll of the watched keys to the
// next. The default is 1 second. See [Store.Watch].
func WithWatchInterval(d time.Duration) Option {
	return func(s *settings) error {
		if d <= 0 {
			return errors.New("the watch interval is not positive")
		}
		s.watchInterval = d
		return nil
	}
}

// A Watch follows one bucket by polling. It is safe for concurrent use.
// Make one with [Store.Watch].
type Watch struct {
	store   *Store
	target  target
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
	err := s.call(func() (err error) {
		o := forRead(opts)
		if w.target, err = s.table.text.checkKey(scope, key, o); err != nil {
			return err
		}
		if o.cachedOnly {
			return fmt.Errorf("%w: a watch asks the database, so it cannot take CachedOnly", ErrNotCached)
		}
		now := s.now()
		rows, err := s.fetchRows(ctx, []rowKey{w.target.rowKey})
		if err != nil {
			return err
		}
		w.state.Store(new(w.stateOf(&draft{base: rows[0], now: now})))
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
	return keyError("watch", w.target.scope, w.target.key+w.target.path, w.state.Load().err)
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
func (w *Watch) stateOf(d *draft) watchState {
	if e, _, _ := w.store.cache.get(w.target.scope, w.target.key, true); e != nil && e.row() != d.base {
		d = &draft{base: e.row(), now: d.now}
	}
	value, ok := d.get(w.target.path)
	return watchState{value: value, ok: ok, expires: d.base.expires}
}

// afterFailure keeps the value, unless it has expired.
func (state watchState) afterFailure(err error, now int64) watchState {
	if !(row{expires: state.expires, state: present}).live(now) {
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
