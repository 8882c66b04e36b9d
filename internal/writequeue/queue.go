// Package writequeue takes writes without waiting, and commits each exactly once.
// It knows no SQL and no cache: it has a [core.Backend] and a [Host].
//
// A write's way is this. [Queue.Add] puts it into its owner's open bundle, where it may
// merge with others (backlog.go, write.go). When the delay is over or a call waits
// (flush.go), the owner gets in line at the [Sender], which all the queues of a store
// and its forks share (sender.go). A worker takes owners from the line and commits
// their bundles as one batch (worker.go, batch.go). What cannot commit is reported
// (drops.go).
//
// Queue.mu comes before Sender.mu. Neither is held across SQL, or a call of Dropped.
package writequeue

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// The defaults of a [Config].
const (
	DefaultDelay = 100 * time.Millisecond
	DefaultLimit = 10_000
)

// ErrClosed is core.ErrClosed from a queue.
var ErrClosed = fmt.Errorf("the queue is %w", core.ErrClosed)

// A Host is the store whose writes a queue has.
type Host interface {
	core.Cache
	// Cached returns what the cache has, which may be unknown. It never waits.
	Cached(core.RowKey) core.Row
	// Listen takes canonical keys.
	Listen([]core.RowKey) Listener
	// Lose says that the database has another token than this hold's.
	Lose(*core.Hold)
}

// A Listener tells whether the cache has had an answer about a row since it began.
type Listener interface {
	MayHaveHeard(core.RowKey) bool
	Stop()
}

// A Config is databucket.QueueConfig.
type Config struct {
	Delay   time.Duration
	Limit   int
	Dropped func(scope core.ScopeID, key string, err error)
	// Count gets the number of calls that are dropped.
	Count *atomic.Uint64
}

// A Queue has the writes of one store that wait. It is safe for concurrent use.
type Queue struct {
	sender  *Sender
	host    Host
	backend core.Backend
	config  Config

	closed   atomic.Bool
	finished chan struct{} // closed when Close has accounted for every write
	reports  atomic.Uint64 // how often Dropped has returned

	mu        sync.Mutex
	backlog   backlog
	delayed   bool // the sender will make its open bundles due
	abandoned bool // Close has given up, so no batch may commit its writes any more

	unreported []*bundle // they have drops, of which Dropped is being told in this order
	losses     lossLog   // what no Flush has reported yet
}

// NewQueue returns a queue whose batches s sends.
func (s *Sender) NewQueue(host Host, backend core.Backend, config Config) *Queue {
	config.Delay, config.Limit = cmp.Or(config.Delay, DefaultDelay), cmp.Or(config.Limit, DefaultLimit)
	q := &Queue{sender: s, host: host, backend: backend, config: config, finished: make(chan struct{})}
	q.backlog = backlog{
		match: s.Match, now: s.Now, cached: host.Cached, limit: config.Limit,
		owners: map[core.ScopeID]*owner{}, bots: map[core.ScopeID]map[*owner]int{},
	}
	return q
}

// A Visit is the writes of one session. Their drops are reported to it alone.
type Visit struct {
	// Life must have ended before the visit's last Flush. The queue then refuses its writes.
	Life context.Context

	// Queue.mu guards these.
	last uint64 // the place of its last write
	lost losses
}

// Add accepts a Set, Incr or Delete that was called at a time, or refuses it and changes nothing.
func (q *Queue) Add(call core.Call, checked core.Write, delta int64, origin Origin, at time.Time) error {
	w := write{Write: checked, Origin: origin, op: opOf(call), now: at.Unix(), calls: 1, increments: oneIncrement(delta)}
	if err := w.checkFits(); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case w.Visit != nil && w.Visit.Life.Err() != nil:
		return context.Cause(w.Visit.Life)
	case q.closed.Load():
		return ErrClosed
	case len(q.unreported) >= max(q.config.Limit, DefaultLimit):
		return fmt.Errorf("%w: Dropped has not yet heard of %d owners' writes", core.ErrQueueFull, len(q.unreported))
	}
	if err := q.sender.refusal(q.backend); err != nil {
		return err
	}
	w.place = q.sender.place.Add(1)
	if err := q.backlog.add(q, &w, at); err != nil {
		return err
	}
	if w.Visit != nil {
		w.Visit.last = w.place
	}
	if !q.delayed {
		q.delayed = true
		q.sender.afterDelay(q)
	}
	return nil
}

// Closed reports whether Close has begun.
func (q *Queue) Closed() bool { return q.closed.Load() }

// Waiting returns how many calls have not committed yet, and how old the oldest is.
func (q *Queue) Waiting(now time.Time) (calls int, age time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, o := range q.backlog.owners {
		age = max(age, now.Sub(o.bundles()[0].since))
	}
	return q.backlog.calls, age
}

// delayIsOver puts every owner in line.
func (q *Queue) delayIsOver() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.delayed = false
	q.makeAllDueLocked()
}

func (q *Queue) makeAllDueLocked() {
	for _, o := range q.backlog.owners {
		q.makeDueLocked(o)
	}
}

// makeDueLocked puts an owner in line, now or after its sealed bundle. Somebody must
// then call the sender's dispatch.
func (q *Queue) makeDueLocked(o *owner) {
	if o.open == nil {
		return
	}
	if o.open.due = true; !o.scheduled {
		o.scheduled, o.size = true, len(o.open.rows)+o.open.extraSize/1000
		q.sender.enqueue(o)
	}
}

// take seals an owner's bundle for a batch. It returns nil if Close has given up.
func (q *Queue) take(o *owner) *bundle {
	q.mu.Lock()
	defer q.mu.Unlock()
	o.seal()
	return o.sealed
}

// end takes a bundle out of the backlog. All its writes have committed, but for those dropped.
func (q *Queue) end(o *owner, dropped drops) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.abandoned {
		return
	}
	q.settleLocked(o, dropped)
	if o.scheduled = false; o.open != nil && o.open.due {
		q.makeDueLocked(o)
	}
}

// CheckInvariants is for tests. It counts again what the backlog keeps counts of.
func (q *Queue) CheckInvariants() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, rows := &q.backlog, map[*waitingRow]bool{}
	var calls, extraSize int
	for _, o := range b.owners {
		if o.sealed == nil && o.open == nil || !o.scheduled && (o.sealed != nil || o.open.due) {
			return fmt.Errorf("%s has no writes, or some that no batch will take", o.scope)
		}
		for _, bundle := range o.bundles() {
			for _, list := range bundle.rows {
				rows[list.row] = true
				for w := range list.all {
					calls += w.calls
				}
			}
			extraSize += bundle.extraSize
		}
	}
	if got, want := fmt.Sprint(b.calls, b.extraSize, b.rows.Len(), b.waiting.Load()), fmt.Sprint(calls, extraSize, len(rows), len(b.owners)); got != want {
		return fmt.Errorf("the backlog counts %s calls, bytes, rows and owners, and has %s", got, want)
	}
	return nil
}
