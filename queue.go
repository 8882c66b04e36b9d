package databucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	defaultQueueDelay = 100 * time.Millisecond
	defaultQueueLimit = 10_000
)

var errQueueClosed = fmt.Errorf("the queue is %w", ErrClosed)

// QueueConfig configures a [Queue]. The zero value is ready to use.
type QueueConfig struct {
	// Delay is how long a write may wait for others to join its batch. 0 means 100 ms.
	Delay time.Duration
	// Limit is the most buckets that may have writes waiting. 0 means 10,000.
	Limit int
	// Dropped is called once for each accepted write that will never commit; nil
	// logs them. The calls come from the queue's goroutines, one at a time. It may
	// queue other writes, but must not wait for Flush or Close.
	Dropped func(scope Scope, key string, err error)
}

// A Queue takes writes without waiting for the database, and commits them in
// batches. It is for what changes in every tick: kills, quest progress, timers.
// It is safe for concurrent use.
//
// It promises less than a [Store]: nil means checked and accepted, not
// committed. An accepted write commits exactly once, across lost replies and
// outages, or else goes to [QueueConfig].Dropped. A crash loses the writes that
// are still waiting: each owner keeps all its writes up to some moment, and none
// after it. So use [Store.Once] or [Store.Transact] for things of value.
//
// Calls on the Store do not see waiting writes. Flush an owner before a trade,
// and before another zone acquires it.
type Queue struct {
	store   *Store
	config  QueueConfig
	invalid error // why this queue can take no write

	closed     atomic.Bool
	noReceipts atomic.Pointer[error] // why writes are refused until the database is migrated

	life      context.Context // ends when Close stops waiting
	stop      context.CancelFunc
	workers   sync.WaitGroup
	finished  chan struct{} // closed when Close has accounted for every write
	reporting sync.Mutex    // held while Dropped runs
	reported  atomic.Uint64 // how often it has returned

	mu       sync.Mutex // never held across SQL or Dropped
	backlog  backlog
	schedule schedule
	flushes  map[*flush]struct{} // those under way
	losses   lossLog             // what no Flush has reported yet
}

// NewQueue returns a queue that writes through this store. Closing the store
// flushes and closes it. With a negative Delay or Limit, each write is an error.
//
// A queue needs a table that `databucket migrate` makes: without that its writes
// are [ErrSchema]. Unless [Open] has seen the table, NewQueue looks for it, which
// costs one query.
func (s *Store) NewQueue(config QueueConfig) *Queue {
	config.Delay, config.Limit = cmp.Or(config.Delay, defaultQueueDelay), cmp.Or(config.Limit, defaultQueueLimit)
	q := &Queue{store: s, config: config, finished: make(chan struct{}), flushes: map[*flush]struct{}{}}
	switch {
	case config.Delay < 0 || config.Limit < 0:
		q.invalid = errors.New("the queue's Delay or Limit is negative")
	case s.settings.mock != nil:
		q.invalid = errors.New("a queue cannot run on buckettest.Mock; test it on a store from buckettest.New")
	}
	q.backlog.match, q.backlog.limit, q.backlog.owners = s.table.match, config.Limit, map[Scope]*queuedOwner{}
	q.life, q.stop = context.WithCancel(context.Background())
	switch {
	case !s.queues.add(q):
		q.closed.Store(true)
		q.stop()
		close(q.finished)
	case q.invalid == nil && !s.table.hasReceipts:
		q.lookForReceipts()
	}
	return q
}

// Set queues a [Store.Set]. A [TTL] counts from this call. The write depends on
// the holds that the store has now, also after [Store.Unload].
//
// It fails, and queues nothing, for a bad key, value or expiry, with
// [ErrNotOwner] if the store knows that it may not write to the owner, and with
// [ErrQueueFull].
func (q *Queue) Set(scope Scope, key, value string, opts ...WriteOption) error {
	return keyError("queue set", scope, key, q.accept(scope, key, value, forWrite(opts), queuedSet, 0))
}

// Incr queues a [Store.Incr], and fails as [Queue.Set] does. It reaches the
// database as an increment, so that another zone's is never lost. If the bucket
// then holds no integer, or would overflow, the write is dropped.
func (q *Queue) Incr(scope Scope, key string, delta int64, opts ...WriteOption) error {
	return keyError("queue incr", scope, key, q.accept(scope, key, "", forWrite(opts), queuedIncr, delta))
}

// Delete queues a [Store.Delete], and fails as [Queue.Set] does.
func (q *Queue) Delete(scope Scope, key string, opts ...DeleteOption) error {
	return keyError("queue delete", scope, key, q.accept(scope, key, "", deletionAsWrite(forDelete(opts)), queuedDelete, 0))
}

// accept checks a write, and adds it to the backlog.
func (q *Queue) accept(scope Scope, key, value string, o writeOptions, kind queuedKind, delta int64) error {
	if q.invalid != nil {
		return q.invalid
	}
	at := q.store.settings.clock()
	w := queuedWrite{kind: kind, now: at.Unix(), calls: 1, increments: oneIncrement(delta)}
	var err error
	if w.write, err = q.store.table.text.checkWrite(scope, key, value, o, w.now); err != nil {
		return err
	}
	if err := w.checkFits(); err != nil {
		return err
	}
	if w.holds, err = q.store.holdsForWrite(scope, o.unheld); err != nil {
		return err
	}
	w.client = q.clientOf(scope)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed.Load() {
		return errQueueClosed
	}
	if missing := q.noReceipts.Load(); missing != nil {
		q.lookAgainLocked()
		return *missing
	}
	if err := q.backlog.add(&w, at); err != nil {
		return err
	}
	q.startDelayLocked()
	return nil
}

// Get returns what the cache has for a bucket, with this queue's waiting writes
// applied, each exactly once. It never asks the database: what cannot be known
// without asking is [ErrNotCached], as with [CachedOnly].
func (q *Queue) Get(scope Scope, key string, opts ...ReadOption) (value string, ok bool, err error) {
	o := forRead(opts)
	o.cachedOnly = true
	if q.closed.Load() {
		return "", false, keyError("queue get", scope, key, errQueueClosed)
	}
	if q.backlog.mayAffect(scope, key, o.literal) {
		return q.getWaiting(scope, key, o)
	}
	value, _, ok, err = q.store.read(q.life, scope, key, o)
	return value, ok, err
}

// getWaiting is Get for a bucket that may have writes waiting.
func (q *Queue) getWaiting(scope Scope, key string, o readOptions) (value string, ok bool, err error) {
	t, err := q.store.table.text.checkKey(scope, key, o)
	if err != nil {
		return "", false, keyError("queue get", scope, key, err)
	}
	now := q.store.now()
	// A batch cannot begin its commit, or leave the backlog, while we hold the lock.
	q.mu.Lock()
	defer q.mu.Unlock()
	d := q.backlog.preview(t.rowKey, q.cachedRow(t.rowKey))
	if d.base.state == unknown || o.fresh {
		return "", false, keyError("queue get", scope, key, q.store.notCached(t.rowKey))
	}
	d.now = now
	value, ok = d.get(t.path)
	return value, ok, nil
}
