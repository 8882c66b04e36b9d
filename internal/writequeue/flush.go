package writequeue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// A wait is a call's wait for some bundles.
type wait struct {
	queue   *Queue
	bundles []*bundle
	until   func(*bundle) *event
	stuck   <-chan struct{} // closed if a batch meets what waiting does not cure
}

func settled(b *bundle) *event  { return &b.settled }
func reported(b *bundle) *event { return &b.reported }

// hurryLocked sends the writes of some owners now, and returns a wait for them.
func (q *Queue) hurryLocked(owners []*owner, until func(*bundle) *event) *wait {
	w := &wait{queue: q, until: until, stuck: q.sender.whenStuck()}
	for _, o := range owners {
		w.bundles = append(w.bundles, o.bundles()...)
		q.makeDueLocked(o)
	}
	q.sender.dispatch()
	return w
}

// run returns nil once every bundle's event has happened, and otherwise why it gave up.
func (w *wait) run(ctx context.Context) error {
	q := w.queue
	for _, b := range w.bundles {
		var done <-chan struct{}
		q.mu.Lock()
		if e := w.until(b); !e.happened {
			done = e.await()
		}
		q.mu.Unlock()
		if done == nil {
			continue
		}
		select {
		case <-done:
		case <-w.stuck:
			return q.sender.whyStuck()
		case <-ctx.Done():
			return q.sender.withLastFailure(ctx.Err())
		}
	}
	return nil
}

func (w *wait) callsLeftLocked() (calls int) {
	for _, b := range w.bundles {
		if !w.until(b).happened {
			calls += b.calls
		}
	}
	return calls
}

// Mark returns a number that is at least the place of each write accepted so far.
func (s *Sender) Mark() uint64 { return s.place.Load() }

// Has reports whether an owner has a write waiting that was accepted up to a mark.
func (q *Queue) Has(scope core.ScopeID, mark uint64) bool {
	if q.backlog.waiting.Load() == 0 {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	o := q.backlog.owners[scope]
	return o != nil && o.bundles()[0].first <= mark
}

// Hurry sends all that is waiting, and does not wait for it.
func (q *Queue) Hurry() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.makeAllDueLocked()
	q.sender.dispatch()
}

// Owners returns those that have writes waiting.
func (q *Queue) Owners() []core.ScopeID {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.backlog.owners))
}

// Await lets a direct call come after the queue's writes. It sends those of some owners
// and their bots that were accepted up to a mark, and waits until each has committed or
// been dropped. It leaves it to Flush to report the drops.
func (q *Queue) Await(ctx context.Context, scopes []core.ScopeID, withBots bool, mark uint64) error {
	if q.backlog.waiting.Load() == 0 || len(scopes) == 0 {
		return nil
	}
	q.mu.Lock()
	owners := q.ownersUpToLocked(scopes, withBots, mark)
	if len(owners) == 0 {
		q.mu.Unlock()
		return nil
	}
	w := q.hurryLocked(owners, settled)
	w.bundles = slices.DeleteFunc(w.bundles, func(b *bundle) bool { return b.first > mark })
	q.mu.Unlock()
	if err := w.run(ctx); err != nil {
		return fmt.Errorf("the owner's queued writes must commit first, and have not: %w", err)
	}
	return nil
}

func (q *Queue) ownersUpToLocked(scopes []core.ScopeID, withBots bool, mark uint64) []*owner {
	return slices.DeleteFunc(q.ownersLocked(scopes, withBots), func(o *owner) bool { return o.bundles()[0].first > mark })
}

// ownersLocked returns those of some scopes that have writes waiting, or with none, all.
func (q *Queue) ownersLocked(scopes []core.ScopeID, withBots bool) []*owner {
	if len(scopes) == 0 {
		return slices.Collect(maps.Values(q.backlog.owners))
	}
	var owners []*owner
	seen := map[*owner]bool{nil: true}
	add := func(o *owner) {
		if !seen[o] {
			seen[o], owners = true, append(owners, o)
		}
	}
	for _, scope := range scopes {
		add(q.backlog.owners[scope])
		if withBots {
			for bot := range q.backlog.bots[scope] {
				add(bot)
			}
		}
	}
	return owners
}

// A flush is a wait that reports what was dropped.
type flush struct {
	*wait
	lost losses
}

func (q *Queue) beginFlushLocked(scopes []core.ScopeID) *flush {
	f := &flush{q.hurryLocked(q.ownersLocked(scopes, true), reported), q.losses.take(scopes)}
	covers := func(scope core.ScopeID) bool { return len(scopes) == 0 || slices.Contains(scopes, scope) }
	for _, b := range q.unreported {
		if covers(b.scope) || slices.ContainsFunc(b.clients, covers) {
			f.bundles = append(f.bundles, b)
		}
	}
	for _, b := range f.bundles {
		b.flushes++
	}
	return f
}

// end returns how many calls have not been accounted for.
func (f *flush) end() (left int) {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	for _, b := range f.bundles {
		if b.flushes--; b.reported.happened {
			for _, d := range b.drops.list {
				f.lost.addDrop(d)
			}
		}
	}
	return f.callsLeftLocked()
}

// Flush is databucket.Queue.Flush.
func (q *Queue) Flush(ctx context.Context, scopes []core.ScopeID) error {
	q.mu.Lock()
	if q.closed.Load() {
		q.mu.Unlock()
		return ErrClosed
	}
	f := q.beginFlushLocked(scopes)
	q.mu.Unlock()
	why := f.run(ctx)
	left := f.end()
	return flushError(left, why, f.lost)
}

// FlushVisit is Flush for the writes of one visit alone. It works on a queue that is
// closed too, so that the visit hears of its drops.
func (q *Queue) FlushVisit(ctx context.Context, scope core.ScopeID, v *Visit) error {
	q.mu.Lock()
	w := q.hurryLocked(q.ownersUpToLocked([]core.ScopeID{scope}, false, v.last), reported)
	w.bundles = slices.DeleteFunc(append(w.bundles, q.unreported...), func(b *bundle) bool { return b.scope != scope || b.first > v.last })
	q.mu.Unlock()
	why := w.run(ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	lost := v.lost
	v.lost = losses{}
	return flushError(w.callsLeftLocked(), why, lost)
}

func flushError(left int, why error, lost losses) error {
	if left == 0 {
		return lost.err()
	}
	return errors.Join(fmt.Errorf("%s still waiting: %w", countWrites(left), why), lost.err())
}

// Close is databucket.Queue.Close.
func (q *Queue) Close(ctx context.Context) error {
	q.mu.Lock()
	if q.closed.Swap(true) {
		q.mu.Unlock()
		return q.awaitFinished(ctx)
	}
	f := q.beginFlushLocked(nil)
	q.mu.Unlock()
	why := f.run(ctx)
	q.Abandon(why)
	f.stuck = nil
	if why == nil {
		close(q.finished)
	} else {
		go func() {
			_ = f.run(context.WithoutCancel(ctx)) // which cannot give up
			close(q.finished)
		}()
		q.awaitDropped(ctx)
	}
	left := f.end()
	err := f.lost.err()
	if left > 0 {
		err = errors.Join(fmt.Errorf("%s left, and Dropped has not returned: %w", countWrites(left), ErrClosed), err)
	}
	if err != nil && why != nil && !errors.Is(err, why) {
		err = fmt.Errorf("%w: %w", why, err)
	}
	return err
}

// Abandon drops what a closed queue has left. The batches under way go on for the other
// queues that share them, and leave out these writes unless their commit has been sent.
func (q *Queue) Abandon(why error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.abandoned = true
	for _, o := range q.backlog.owners {
		for o.seal(); o.sealed != nil; o.seal() {
			cause := fmt.Errorf("%w: %w", ErrClosed, why)
			if o.sealed.committing != nil {
				cause = fmt.Errorf("%w; then %w", core.ErrUnknownOutcome, cause)
			}
			var dropped drops
			for _, list := range o.sealed.rows {
				for w := range list.all {
					dropped.add(w, w.calls, cause)
				}
			}
			q.settleLocked(o, dropped)
		}
	}
}

// stuckAfter is how long one call of Dropped may keep Close waiting past its context.
const stuckAfter = time.Second

// awaitDropped goes on waiting after ctx has ended, since that is when Dropped
// hears of what is left. But Dropped may be waiting for the caller of Close.
func (q *Queue) awaitDropped(ctx context.Context) {
	if q.awaitFinished(ctx) == nil {
		return
	}
	for giveUp := time.Now().Add(q.sender.Timeout); ; {
		reports := q.reports.Load()
		select {
		case <-q.finished:
			return
		case <-time.After(stuckAfter):
		}
		if q.reports.Load() == reports || time.Now().After(giveUp) {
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
