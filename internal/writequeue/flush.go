package writequeue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/databucket/databucket/internal/core"
)

// A wait is a call's wait for some events.
type wait struct {
	queue  *Queue
	events []*event
	stuck  <-chan struct{} // closed if a batch meets what waiting does not cure
}

// hurryLocked sends the writes of some owners now, and returns a wait for nothing yet.
func (q *Queue) hurryLocked(owners []*owner) *wait {
	w := &wait{queue: q, stuck: q.sender.whenStuck()}
	for _, o := range owners {
		q.makeDueLocked(o)
	}
	q.sender.dispatch()
	return w
}

// run returns nil once every event has happened, and otherwise why it gave up.
func (w *wait) run(ctx context.Context) error {
	q := w.queue
	for _, e := range w.events {
		var done <-chan struct{}
		q.mu.Lock()
		if !e.happened {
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
	q.hurryLocked(q.ownersLocked(nil, false))
}

// Owners returns those that have writes waiting, and that match.
func (q *Queue) Owners(match func(core.ScopeID) bool) (scopes []core.ScopeID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for scope := range q.backlog.owners {
		if match(scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// Await lets a direct call come after the queue's writes. It sends those of some owners
// that were accepted up to a mark. It waits until each has committed or been dropped, but
// for one timeout at most. It leaves it to Flush to report the drops.
func (q *Queue) Await(ctx context.Context, scopes []core.ScopeID, mark uint64) error {
	if !slices.ContainsFunc(scopes, func(scope core.ScopeID) bool { return q.Has(scope, mark) }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, q.sender.Timeout)
	defer cancel()
	return q.await(ctx, scopes, false, mark)
}

// Drain is Await for all that some owners and their bots have waiting, for as long as ctx lasts.
func (q *Queue) Drain(ctx context.Context, scopes []core.ScopeID) error {
	if len(scopes) == 0 {
		return nil
	}
	return q.await(ctx, scopes, true, q.sender.Mark())
}

func (q *Queue) await(ctx context.Context, scopes []core.ScopeID, withBots bool, mark uint64) error {
	q.mu.Lock()
	owners := slices.DeleteFunc(q.ownersLocked(scopes, withBots), func(o *owner) bool { return o.bundles()[0].first > mark })
	w := q.hurryLocked(owners)
	for _, o := range owners {
		for _, b := range o.bundles() {
			if b.first <= mark {
				w.events = append(w.events, &b.retired)
			}
		}
	}
	q.mu.Unlock()
	if err := w.run(ctx); err != nil {
		return fmt.Errorf("the owner's queued writes must commit first, and have not: %w", err)
	}
	return nil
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

// A flush is a wait for one share's writes, and for the report of their drops.
type flush struct {
	*wait
	uses []*use
	lost losses
}

// flushLocked sends the share's writes to some owners and their bots, or with none to all.
// It takes in the uses that began up to a mark.
func (s *Share) flushLocked(scopes []core.ScopeID, mark uint64) *flush {
	var owners []*owner
	var uses []*use
	for _, o := range s.queue.ownersLocked(scopes, true) {
		for _, b := range o.bundles() {
			if u := b.useBy(s); u != nil && u.first <= mark {
				owners, uses = append(owners, o), append(uses, u)
			}
		}
	}
	covers := func(scope core.ScopeID) bool { return len(scopes) == 0 || slices.Contains(scopes, scope) }
	for _, u := range s.unreported {
		if u.first <= mark && (covers(u.scope) || slices.ContainsFunc(u.clients, covers)) {
			uses = append(uses, u)
		}
	}
	f := &flush{wait: s.queue.hurryLocked(owners), uses: uses}
	for _, u := range uses {
		f.events = append(f.events, &u.reported)
	}
	return f
}

func (f *flush) callsLeftLocked() (calls int) {
	for _, u := range f.uses {
		if !u.reported.happened {
			calls += u.calls
		}
	}
	return calls
}

// beginFlushLocked returns a flush that will report the drops itself. The caller must end it.
func (s *Share) beginFlushLocked(scopes []core.ScopeID) *flush {
	f := s.flushLocked(scopes, s.queue.sender.Mark())
	f.lost = s.losses.take(scopes)
	for _, u := range f.uses {
		u.flushes++
	}
	return f
}

// end returns how many calls have not been accounted for.
func (f *flush) end() (left int) {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	for _, u := range f.uses {
		u.flushes--
		if u.reported.happened {
			for _, d := range u.drops {
				f.lost.addDrop(d)
			}
		}
	}
	return f.callsLeftLocked()
}

// Flush is databucket.Queue.Flush.
func (s *Share) Flush(ctx context.Context, scopes []core.ScopeID) error {
	q := s.queue
	q.mu.Lock()
	if s.closed.Load() {
		q.mu.Unlock()
		return ErrClosed
	}
	f := s.beginFlushLocked(scopes)
	q.mu.Unlock()
	why := f.run(ctx)
	left := f.end()
	return flushError(left, why, f.lost)
}

// FlushVisit is Flush for the writes of one visit. It works on a share that is closed
// too, so that the visit hears of its drops.
func (s *Share) FlushVisit(ctx context.Context, scope core.ScopeID, v *Visit) error {
	q := s.queue
	q.mu.Lock()
	f := s.flushLocked([]core.ScopeID{scope}, v.last)
	q.mu.Unlock()
	why := f.run(ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	lost := v.lost
	v.lost = losses{}
	return flushError(f.callsLeftLocked(), why, lost)
}

func flushError(left int, why error, lost losses) error {
	if left == 0 {
		return lost.err()
	}
	return errors.Join(fmt.Errorf("%s still waiting: %w", countWrites(left), why), lost.err())
}
