package databucket

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/writequeue"
)

// QueueConfig configures a [Queue]. The zero value is ready to use.
type QueueConfig struct {
	// Delay is how long a write may wait for others to join its batch. 0 means 100 ms.
	Delay time.Duration
	// Limit is the most buckets that may have writes waiting. 0 means 10,000.
	Limit int
	// Dropped is called once for each accepted write that will never commit; nil
	// logs them. The calls come from the queue's goroutines, one at a time. It may
	// queue other writes, but must not wait for Flush, Leave or Close.
	Dropped func(scope Scope, key string, err error)
}

func (c QueueConfig) check() error {
	if c.Delay < 0 || c.Limit < 0 {
		return errors.New("the queue's Delay or Limit is negative")
	}
	return nil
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
// A store's writes to one owner keep their order, whether they go through any of its
// queues or sessions, or are direct. Its direct reads do not see waiting writes. Flush
// an owner before another zone acquires it, or use a [Session], which does that.
type Queue struct {
	store   *Store
	share   *writequeue.Share
	invalid error // why this queue can take no write
}

// NewQueue returns a queue that writes through this store. Closing the store
// flushes and closes it. With a negative Delay or Limit, each write is an error.
//
// A queue needs a table that `databucket migrate` makes: without that its writes
// are [ErrSchema]. Unless [Open] has seen the table, NewQueue looks for it, which
// costs one query.
func (s *Store) NewQueue(config QueueConfig) *Queue {
	engine := writequeue.Config{Delay: config.Delay, Limit: config.Limit}
	if config.Dropped != nil {
		engine.Dropped = func(scope core.ScopeID, key string, err error) { config.Dropped(Scope{scope}, key, err) }
	}
	q := &Queue{store: s, share: s.queue.NewShare(engine), invalid: config.check()}
	if !q.share.Closed() && !s.table().HasReceipts {
		s.family.sender.Check(s.background)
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
	return keyError("queue set", scope, key, q.accept(scope, key, value, forWrite(opts), core.Set, 0, nil))
}

// Incr queues a [Store.Incr], and fails as [Queue.Set] does. It reaches the
// database as an increment, so that another zone's is never lost. If the bucket
// is then no integer, or would overflow, the write is dropped.
func (q *Queue) Incr(scope Scope, key string, delta int64, opts ...WriteOption) error {
	return keyError("queue incr", scope, key, q.accept(scope, key, "", forWrite(opts), core.Incr, delta, nil))
}

// Delete queues a [Store.Delete], and fails as [Queue.Set] does.
func (q *Queue) Delete(scope Scope, key string, opts ...DeleteOption) error {
	return keyError("queue delete", scope, key, q.accept(scope, key, "", forDelete(opts), core.Delete, 0, nil))
}

// accept checks a write, and hands it to internal/writequeue. session may be nil.
func (q *Queue) accept(scope Scope, key, value string, o writeOptions, call core.Call, delta int64, session *Session) error {
	if q.invalid != nil {
		return q.invalid
	}
	s := q.store
	at := s.settings.clock()
	w, err := s.checkWrite(scope, key, value, o, at.Unix())
	if err != nil {
		return err
	}
	origin := writequeue.Origin{Client: s.cache.ClientOf(w.Scope)}
	if session != nil {
		w.Unheld, origin.Visit = false, &session.visit
	}
	if origin.Holds, err = s.holdsForWrite(w.Target); err != nil && !q.share.Closed() { // if it is, Add says that
		if session != nil {
			return cmp.Or(session.Err(), err)
		}
		return err
	}
	return q.share.Add(call, w, delta, origin, at)
}

// Get returns what the cache has for a bucket, with the store's waiting writes
// applied, each exactly once. It never asks the database: what cannot be known
// without asking is [ErrNotCached], as with [CachedOnly].
func (q *Queue) Get(scope Scope, key string, opts ...ReadOption) (value string, ok bool, err error) {
	s, o := q.store, forRead(opts)
	o.cachedOnly = true
	if q.share.Closed() {
		return "", false, keyError("queue get", scope, key, writequeue.ErrClosed)
	}
	if !s.queue.MayAffect(scope.of, key, o.literal) {
		value, _, ok, err = s.read(s.life, scope, key, o)
		return value, ok, err
	}
	t, err := s.checkKey(scope, key, o)
	if err != nil {
		return "", false, keyError("queue get", scope, key, err)
	}
	value, ok, known := s.queue.Get(t, s.now())
	if !known || o.fresh {
		return "", false, keyError("queue get", scope, key, s.notCached(t.RowKey))
	}
	return value, ok, nil
}

// Flush sends the waiting writes of some owners now, or with no scopes those of
// all. That includes the bots which [Store.LoadBots] has tied to a client. Nil means
// that every write that was accepted for them before the call has committed.
//
// If any were dropped since the last Flush that covered them, the error says so
// and wraps the causes. Flush waits through an outage until ctx ends; then the
// error says how many writes are left, and they stay in the queue.
func (q *Queue) Flush(ctx context.Context, scopes ...Scope) error {
	for _, scope := range scopes {
		if err := scope.of.Check(); err != nil {
			return opError("flush "+scope.String(), err)
		}
	}
	return opError("flush", q.share.Flush(ctx, q.store.cache.WithBots(idsOf(scopes))))
}

// Close refuses new writes, flushes those that are waiting, and stops the queue.
// If ctx ends first, the writes that are left go to Dropped, and the error says
// how many. Theirs is [ErrClosed], or [ErrUnknownOutcome] if their commit was
// sent and may have happened. Close waits for those calls of Dropped, unless one
// takes over a second or all take over the store's timeout. Closing again does nothing.
func (q *Queue) Close(ctx context.Context) error {
	return opError("close the queue", q.share.Close(ctx))
}

// afterQueue makes a direct write come after what the store has queued for some owners.
func (s *Store) afterQueue(ctx context.Context, scopes ...core.ScopeID) error {
	return s.queue.Await(ctx, scopes, s.family.sender.Mark())
}

func init() {
	writequeue.Of = func(store any) *writequeue.Queue { return store.(*Store).queue }
}
