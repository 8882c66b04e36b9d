// Package writequeue takes writes without waiting, and commits each exactly once.
// It knows no SQL and no cache: it has a [core.Backend] and a [Host].
//
// A write's way is this. [Share.Add] puts it into its owner's open bundle, where it may
// merge with others (backlog.go, write.go). When the delay is over or a call waits
// (flush.go), the owner gets in line at the [Sender], of which a store and its forks
// have one (sender.go). A worker takes owners from the line and commits
// their bundles as one batch (worker.go, batch.go). What cannot commit is reported
// (drops.go).
//
// Queue.mu comes before Sender.mu. Neither is held across SQL, or a call of Dropped.
package writequeue

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/databucket/databucket/internal/core"
)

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

// A Queue has all the waiting writes of one store, so that they keep their order
// whichever [Share] has accepted them. It is safe for concurrent use.
type Queue struct {
	sender  *Sender
	host    Host
	backend core.Backend
	closing sync.Once

	mu      sync.Mutex
	backlog backlog
	shares  []*Share // those that may have writes
	closed  bool
	calls   int    // accepted, and neither committed nor dropped
	dropped uint64 // calls
}

// Of returns the queue of a *databucket.Store, a type that this package cannot name. With
// it, scripts' reads wait for queued writes as the store's own writes do.
var Of func(store any) *Queue

// NewQueue returns a queue whose batches s sends.
func (s *Sender) NewQueue(host Host, backend core.Backend) *Queue {
	return &Queue{sender: s, host: host, backend: backend, backlog: backlog{
		match: s.Match, now: s.Now, cached: host.Cached, owners: map[core.ScopeID]*owner{}, bots: map[core.ScopeID]map[*owner]int{},
	}}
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
func (s *Share) Add(call core.Call, checked core.Write, delta int64, origin Origin, at time.Time) error {
	origin.share = s
	w := write{Write: checked, Origin: origin, op: opOf(call), now: at.Unix(), calls: 1, increments: oneIncrement(delta)}
	if err := w.checkFits(); err != nil {
		return err
	}
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case w.Visit != nil && w.Visit.Life.Err() != nil:
		return context.Cause(w.Visit.Life)
	case s.closed.Load():
		return ErrClosed
	case len(s.unreported) >= max(s.config.Limit, DefaultLimit):
		return fmt.Errorf("%w: Dropped has not yet heard of %d owners' writes", core.ErrQueueFull, len(s.unreported))
	}
	if err := q.sender.refusal(q.backend); err != nil {
		return err
	}
	w.place = q.sender.place.Add(1)
	if err := q.backlog.add(q, &w, at); err != nil {
		return err
	}
	q.calls++
	if w.Visit != nil {
		w.Visit.last = w.place
	}
	if !s.delayed {
		s.delayed = true
		q.sender.afterDelay(s)
	}
	return nil
}

// Figures returns how many calls are waiting, how old the oldest is, and how many were dropped.
func (q *Queue) Figures(now time.Time) (waiting int, age time.Duration, dropped uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, o := range q.backlog.owners {
		for _, b := range o.bundles() {
			if len(b.uses) > 0 {
				age = max(age, now.Sub(b.since))
			}
		}
	}
	return q.calls, age, q.dropped
}

// makeDueLocked puts an owner in line, now or after its sealed bundle. Somebody must
// then call the sender's dispatch.
func (q *Queue) makeDueLocked(o *owner) {
	if o.open == nil {
		return
	}
	o.open.due = true
	if !o.scheduled {
		o.scheduled, o.size = true, len(o.open.rows)+o.open.extraSize/1000
		q.sender.enqueue(o)
	}
}

// take seals an owner's bundle for a batch.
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
	b := o.sealed
	if len(dropped.list) > 0 {
		o.forgetSeen()
	}
	q.backlog.retire(o)
	for _, u := range b.uses {
		q.endUseLocked(u, dropped)
	}
	o.scheduled = false
	if o.open != nil && o.open.due {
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
					if !w.void() {
						calls += w.calls
					}
				}
			}
			extraSize += bundle.extraSize
		}
	}
	if got, want := fmt.Sprint(q.calls, b.extraSize, b.rows.Len(), b.waiting.Load()), fmt.Sprint(calls, extraSize, len(rows), len(b.owners)); got != want {
		return fmt.Errorf("the backlog counts %s calls, bytes, rows and owners, and has %s", got, want)
	}
	return nil
}
