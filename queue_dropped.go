package databucket

import (
	"errors"
	"fmt"
	"slices"
)

// A droppedWrite is some or all of the calls in a queuedWrite.
type droppedWrite struct {
	*queuedWrite
	count int
	cause error
}

func (d droppedWrite) err() error {
	op := [...]string{queuedSet: "set", queuedIncr: "incr", queuedDelete: "delete"}[d.kind]
	return keyError("queued "+op, d.scope, d.key+d.path, d.cause)
}

func (d droppedWrite) losses() losses { return losses{d.count, []error{d.err()}} }

// An endedBundle has left the backlog, and no Flush knows that yet.
type endedBundle struct {
	*bundle
	owner   *queuedOwner
	dropped []droppedWrite
}

func (q *Queue) retireLocked(o *queuedOwner, dropped []droppedWrite) endedBundle {
	o.reporting = o.sealed
	q.backlog.retire(o)
	for _, d := range dropped {
		q.store.queues.dropped.Add(uint64(d.count))
	}
	return endedBundle{o.reporting, o, dropped}
}

// report tells Dropped of a bundle's writes, and only then the flushes.
func (q *Queue) report(ended endedBundle) {
	q.reporting.Lock()
	for _, d := range ended.dropped {
		key, err := d.key+d.path, d.err()
		if q.config.Dropped == nil {
			// The text of these two quotes the stored value, and values are never logged.
			for _, kind := range []error{ErrNotInteger, ErrInvalidValue} {
				if errors.Is(err, kind) {
					err = kind
				}
			}
			q.store.settings.log.Error("databucket: queued writes were dropped", "scope", d.scope.String(), "key", key, "writes", d.count, "error", err)
			q.reported.Add(1)
			continue
		}
		for range d.count {
			q.config.Dropped(d.scope, key, err)
			q.reported.Add(1)
		}
	}
	q.reporting.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.accountLocked(ended)
	q.dispatchLocked()
}

// accountLocked tells the flushes that a bundle has ended, and lets its owner go on.
func (q *Queue) accountLocked(ended endedBundle) {
	var lost losses
	for _, d := range ended.dropped {
		lost.add(d.losses())
	}
	told := false
	for f := range q.flushes {
		if _, waits := f.waiting[ended.bundle]; waits {
			told = true
			f.lost.add(lost)
			if delete(f.waiting, ended.bundle); len(f.waiting) == 0 {
				f.endLocked(nil)
			}
		}
	}
	o := ended.owner
	if !told {
		for _, d := range ended.dropped {
			q.losses.add(d)
		}
	}
	o.reporting = nil
	q.releaseLocked(o)
}

// dropAll empties the backlog of a queue whose workers have stopped.
func (q *Queue) dropAll(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, o := range q.backlog.owners {
		for o.sealed != nil || o.open != nil {
			o.seal()
			var dropped []droppedWrite
			for _, list := range o.sealed.rows {
				for i := range list.writes {
					dropped = append(dropped, droppedWrite{&list.writes[i], list.writes[i].calls, cause})
				}
			}
			ended := q.retireLocked(o, dropped)
			q.mu.Unlock()
			q.report(ended)
			q.mu.Lock()
		}
	}
}

// losses counts dropped calls, and keeps the first error of each kind.
type losses struct {
	calls   int
	samples []error
}

func kindOfLoss(err error) int {
	kinds := []error{ErrUnknownOutcome, ErrClosed, ErrNotOwner, ErrNotInteger, ErrPathConflict, ErrInvalidValue, ErrInvalidKey}
	return slices.IndexFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

func (l *losses) add(more losses) {
	l.calls += more.calls
	for _, err := range more.samples {
		if !slices.ContainsFunc(l.samples, func(kept error) bool { return kindOfLoss(kept) == kindOfLoss(err) }) {
			l.samples = append(l.samples, err)
		}
	}
}

func (l *losses) err() error {
	if l.calls == 0 {
		return nil
	}
	return fmt.Errorf("%s dropped: %w", countWrites(l.calls), errors.Join(l.samples...))
}

func countWrites(n int) string {
	if n == 1 {
		return "1 write"
	}
	return fmt.Sprintf("%d writes", n)
}

// maxOwnersWithLosses bounds the memory of a queue that drops writes and is never flushed.
const maxOwnersWithLosses = 10_000

// A lossLog keeps dropped writes for the next Flush that covers their owner.
type lossLog struct {
	byOwner map[lossOwner]losses
	older   losses // of owners that byOwner had no room for; a Flush of all reports them
}

type lossOwner struct{ scope, client Scope }

func (l *lossLog) add(d droppedWrite) {
	owner := lossOwner{d.scope, d.client}
	sum, known := l.byOwner[owner]
	if l.byOwner == nil || !known && len(l.byOwner) >= maxOwnersWithLosses {
		for _, old := range l.byOwner {
			l.older.add(old)
		}
		l.byOwner = map[lossOwner]losses{}
	}
	sum.add(d.losses())
	l.byOwner[owner] = sum
}

func (l *lossLog) moveTo(f *flush) {
	for owner, lost := range l.byOwner {
		if f.covers(owner.scope) || f.covers(owner.client) {
			f.lost.add(lost)
			delete(l.byOwner, owner)
		}
	}
	if len(f.scopes) == 0 {
		f.lost.add(l.older)
		l.older = losses{}
	}
}
