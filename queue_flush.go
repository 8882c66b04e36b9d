package databucket

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Flush sends the waiting writes of some owners now, or with no scopes those of
// all. A client takes along the bots that its hold covers. Nil means that every
// write that was accepted for them before the call has committed.
//
// If any were dropped since the last Flush that covered them, the error says so
// and wraps the causes. Flush waits through an outage until ctx ends; then the
// error says how many writes are left, and they stay in the queue.
func (q *Queue) Flush(ctx context.Context, scopes ...Scope) error {
	for _, scope := range scopes {
		if err := scope.check(); err != nil {
			return opError("flush "+scope.String(), err)
		}
	}
	q.mu.Lock()
	if q.closed.Load() {
		q.mu.Unlock()
		return opError("flush", errQueueClosed)
	}
	f := q.beginFlushLocked(scopes)
	q.mu.Unlock()
	select {
	case <-f.ended:
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.flushes, f)
	var left error
	if calls := f.callsLeft(); calls > 0 {
		left = fmt.Errorf("%s still waiting: %w", countWrites(calls), q.whyLeftLocked(ctx, f))
	}
	return opError("flush", errors.Join(left, f.lost.err()))
}

// Close refuses new writes, flushes those that are waiting, and stops the queue.
// If ctx ends first, the writes that are left go to Dropped, and the error says
// how many. Theirs is [ErrClosed], or [ErrUnknownOutcome] if their commit was
// sent and may have happened. Close waits for those calls of Dropped, unless one
// takes over a second or all take over the store's timeout. Closing again does nothing.
func (q *Queue) Close(ctx context.Context) error {
	q.mu.Lock()
	if q.closed.Swap(true) {
		q.mu.Unlock()
		return opError("close the queue", q.awaitFinished(ctx))
	}
	f := q.beginFlushLocked(nil)
	q.mu.Unlock()
	select {
	case <-f.ended:
	case <-ctx.Done():
	case <-q.life.Done(): // the store is closing, and has waited long enough
	}
	q.mu.Lock()
	why := q.whyLeftLocked(ctx, f)
	complete := f.callsLeft() == 0
	q.stop()
	for _, timer := range []*time.Timer{q.schedule.delay, q.schedule.pause} {
		if timer != nil {
			timer.Stop()
		}
	}
	q.mu.Unlock()
	go func() {
		q.workers.Wait()
		q.dropAll(fmt.Errorf("%w: %w", errQueueClosed, why))
		q.store.queues.remove(q)
		close(q.finished)
	}()
	q.awaitDropped(ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	err := f.lost.err()
	if calls := f.callsLeft(); calls > 0 {
		err = errors.Join(fmt.Errorf("%s left, and Dropped has not returned: %w", countWrites(calls), errQueueClosed), err)
	}
	if err != nil && !complete && !errors.Is(err, why) {
		err = fmt.Errorf("%w: %w", why, err)
	}
	return opError("close the queue", err)
}

// stuckAfter is how long one call of Dropped may keep Close waiting past its context.
const stuckAfter = time.Second

// awaitDropped goes on waiting after ctx has ended, since that is when Dropped
// hears of what is left. But Dropped may be waiting for the caller of Close.
func (q *Queue) awaitDropped(ctx context.Context) {
	if q.awaitFinished(ctx) == nil {
		return
	}
	for giveUp := time.Now().Add(q.timeout()); ; {
		reported := q.reported.Load()
		select {
		case <-q.finished:
			return
		case <-time.After(stuckAfter):
		}
		if q.reporting.TryLock() {
			q.reporting.Unlock() // it is not Dropped that is slow
		} else if q.reported.Load() == reported || time.Now().After(giveUp) {
			return
		}
	}
}

func (q *Queue) awaitFinished(ctx context.Context) error {
	select {
	case <-q.finished:
	case <-ctx.Done():
	}
	select {
	case <-q.finished:
		return nil
	default:
		return ctx.Err()
	}
}

// A flush waits for some bundles. Queue.mu guards it.
type flush struct {
	scopes  map[Scope]bool // empty for all
	waiting map[*bundle]struct{}
	lost    losses
	ended   chan struct{}
	failure error // why it ended with bundles still waiting
}

func (f *flush) covers(scope Scope) bool { return len(f.scopes) == 0 || f.scopes[scope] }

func (f *flush) coversClientOf(b *bundle) bool {
	return b != nil && slices.ContainsFunc(b.clients, f.covers)
}

func (f *flush) callsLeft() (calls int) {
	for b := range f.waiting {
		calls += b.calls
	}
	return calls
}

func (f *flush) endLocked(failure error) {
	select {
	case <-f.ended:
	default:
		f.failure = failure
		close(f.ended)
	}
}

func (q *Queue) beginFlushLocked(scopes []Scope) *flush {
	f := &flush{scopes: map[Scope]bool{}, waiting: map[*bundle]struct{}{}, ended: make(chan struct{})}
	for _, scope := range scopes {
		f.scopes[scope] = true
	}
	q.flushes[f] = struct{}{}
	q.losses.moveTo(f)
	for _, o := range q.backlog.owners {
		bundles := []*bundle{o.reporting, o.sealed, o.open}
		if !f.covers(o.scope) && !slices.ContainsFunc(bundles, f.coversClientOf) {
			continue
		}
		for _, b := range bundles {
			if b != nil {
				f.waiting[b] = struct{}{}
			}
		}
		q.makeDueLocked(o)
	}
	if len(f.waiting) == 0 {
		f.endLocked(nil)
	}
	q.dispatchLocked()
	return f
}

// whyLeftLocked says why a flush has stopped waiting.
func (q *Queue) whyLeftLocked(ctx context.Context, f *flush) error {
	if f.failure != nil {
		return f.failure
	}
	why := ctx.Err()
	if why == nil {
		why = context.DeadlineExceeded // the store's own
	}
	if last := q.schedule.lastFailure; last != nil {
		// It is not wrapped, since it is no outcome of these writes.
		return fmt.Errorf("%w; the last failure was: %s", why, last.Error())
	}
	return why
}
