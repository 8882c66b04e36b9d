package databucket

import (
	"errors"
	"math/rand/v2"
	"time"
)

const (
	// maxBatchRows bounds how long a batch keeps rows locked. One owner's bundle
	// is never cut, and so may be larger.
	maxBatchRows = 500
	// maxBatches is how many batches of one queue run at once, without those of
	// owners in trouble.
	maxBatches = 2

	firstRetryPause = 10 * time.Millisecond
	lastRetryPause  = 500 * time.Millisecond
	// contendedFor is how long a scope that zones share is sent alone, after its row was busy.
	contendedFor = 10 * time.Second
)

// A schedule decides when a queue's owners are sent, and with whom. Queue.mu guards it.
//
// Owners go together, in batches that wait for no lock. A batch that fails is
// halved until the owner at fault is alone. That owner then tries again by
// itself, so that it holds up no other.
type schedule struct {
	delay *time.Timer // nil while no open bundle is waiting for its delay to end

	ready   []*queuedOwner // in line for a batch
	batches int
	alone   []*queuedOwner // in trouble, and in line for another try
	trying  bool           // one of those is being tried without waiting for locks

	pause       *time.Timer // nil unless the database has just failed
	failures    int         // in a row
	lastFailure error

	receipts  []*receipt // those that no batch is using
	contended map[Scope]time.Time
	looking   bool // for the table of receipts
	lookedAt  time.Time
}

// A trouble is an owner's failures since it last committed.
type trouble struct {
	failures int
	busy     bool      // the last one was a locked row
	waitAt   time.Time // from when it may use a connection to wait for that lock
}

func retryPause(failures int) time.Duration {
	pause := min(firstRetryPause<<min(failures, 10), lastRetryPause)
	return pause/2 + rand.N(pause/2)
}

// afterLocked runs step under the lock after some time, and then starts what it can.
func (q *Queue) afterLocked(d time.Duration, step func()) *time.Timer {
	return time.AfterFunc(d, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		step()
		q.dispatchLocked()
	})
}

// startDelayLocked makes sure that the open bundles are sent within the delay.
func (q *Queue) startDelayLocked() {
	if q.schedule.delay != nil {
		return
	}
	q.schedule.delay = q.afterLocked(q.config.Delay, func() {
		q.schedule.delay = nil
		for _, o := range q.backlog.owners {
			q.makeDueLocked(o)
		}
	})
}

func (q *Queue) makeDueLocked(o *queuedOwner) {
	if o.open == nil {
		return
	}
	o.open.due = true
	if o.scheduled {
		return
	}
	o.scheduled = true
	s := &q.schedule
	if since, ok := s.contended[o.scope]; ok && time.Since(since) < contendedFor {
		o.trouble = trouble{busy: true, waitAt: q.firstWaitAt()}
		s.alone = append(s.alone, o)
	} else {
		s.ready = append(s.ready, o)
	}
}

// dispatchLocked starts the batches that can start.
func (q *Queue) dispatchLocked() {
	s := &q.schedule
	if q.life.Err() != nil || s.pause != nil {
		return
	}
	for len(s.ready) > 0 && s.batches < maxBatches {
		n := 0
		for rows := 0; n < len(s.ready) && rows < maxBatchRows; n++ {
			s.ready[n].seal()
			rows += len(s.ready[n].sealed.rows)
		}
		s.batches++
		q.startLocked(s.ready[:n:n], false, func() { s.batches-- })
		s.ready = s.ready[n:]
	}
	for len(s.alone) > 0 {
		o := s.alone[0]
		switch {
		// A row that zones take turns at is never free, and must be waited for.
		case o.trouble.busy && !time.Now().Before(o.trouble.waitAt) && q.takeWaitingSlot():
			q.startLocked([]*queuedOwner{o}, true, q.freeWaitingSlot)
		case !s.trying:
			s.trying = true
			q.startLocked([]*queuedOwner{o}, false, func() { s.trying = false })
		default:
			return
		}
		s.alone = s.alone[1:]
	}
}

// startLocked sends owners in a new goroutine, which then calls release under the lock.
func (q *Queue) startLocked(owners []*queuedOwner, wait bool, release func()) {
	s := &q.schedule
	sender := &sender{queue: q, wait: wait, receipt: newReceipt()}
	if n := len(s.receipts); n > 0 {
		sender.receipt, s.receipts = s.receipts[n-1], s.receipts[:n-1]
	}
	for _, o := range owners {
		o.seal()
	}
	q.workers.Go(func() {
		sender.send(owners)
		q.mu.Lock()
		s.receipts = append(s.receipts, sender.receipt)
		release()
		q.dispatchLocked()
		q.mu.Unlock()
		// Dropped may be slow, so it runs once others can use the connection.
		for _, ended := range sender.toReport {
			q.report(ended)
		}
	})
}

// releaseLocked follows the end of an owner's bundle.
func (q *Queue) releaseLocked(o *queuedOwner) {
	o.scheduled, o.trouble = false, trouble{}
	switch {
	case o.open == nil:
		delete(q.backlog.owners, o.scope)
	case o.open.due:
		q.makeDueLocked(o)
	}
}

// retryAll puts owners back in line after a failure that is none of theirs, and pauses the queue.
func (q *Queue) retryAll(owners []*queuedOwner, cause error) {
	q.mu.Lock()
	s := &q.schedule
	for _, o := range owners {
		if o.trouble == (trouble{}) {
			s.ready = append(s.ready, o)
		} else {
			s.alone = append(s.alone, o)
		}
	}
	first := s.failures == 0
	s.lastFailure = cause
	if s.pause == nil {
		s.pause = q.afterLocked(retryPause(s.failures), func() { s.pause = nil })
		s.failures++
	}
	if errors.Is(cause, ErrSchema) {
		for f := range q.flushes {
			f.endLocked(cause) // waiting does not migrate a database
		}
	}
	q.mu.Unlock()
	if first && q.life.Err() == nil {
		q.store.settings.log.Warn("databucket: queued writes cannot commit, and will be sent again", "error", cause)
	}
}

// retryAlone sets an owner aside after a failure of its own.
func (q *Queue) retryAlone(o *queuedOwner, cause error, waited bool) {
	q.mu.Lock()
	s, t := &q.schedule, &o.trouble
	s.lastFailure, t.busy = cause, rowIsBusy(cause)
	switch {
	case waited: // in vain, so the row is stuck and not merely popular
		t.waitAt = time.Now().Add(q.timeout())
	case t.waitAt.IsZero():
		t.waitAt = q.firstWaitAt()
	}
	if t.busy && !o.scope.CanCache() {
		if len(s.contended) >= maxBatchRows || s.contended == nil {
			s.contended = map[Scope]time.Time{}
		}
		s.contended[o.scope] = time.Now()
	}
	q.afterLocked(retryPause(t.failures), func() { s.alone = append(s.alone, o) })
	t.failures++
	lasting := t.failures == 10
	q.mu.Unlock()
	if lasting {
		q.store.settings.log.Warn("databucket: an owner's queued writes cannot commit, and will be sent again", "scope", o.scope.String(), "error", cause)
	}
}

// firstWaitAt keeps a pool's only connection from waiting, until nothing else has helped.
func (q *Queue) firstWaitAt() time.Time {
	if q.store.settings.maxConns == 1 {
		return time.Now().Add(q.timeout())
	}
	return time.Now()
}
