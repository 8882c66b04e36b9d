package writequeue

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/databucket/databucket/internal/core"
)

// A drop is some calls on one bucket that will never commit, for one kind of cause.
type drop struct {
	dropKey
	calls int
	cause error
}

type dropKey struct {
	core.Target
	op     op
	client core.ScopeID
	visit  *Visit
	share  *Share
	kind   int // of the cause
}

func (d *drop) err() error {
	name := [...]string{opSet: "set", opIncr: "incr", opDelete: "delete"}[d.op]
	return core.KeyError("queued "+name, d.Scope, d.Key+d.Path, d.cause)
}

// drops are those of one bundle, in order.
type drops struct {
	list  []*drop
	byKey map[dropKey]*drop
}

func (d *drops) add(w *write, calls int, cause error) {
	key := dropKey{w.Target, w.op, w.Client, w.Visit, w.share, kindOfLoss(cause)}
	if d.byKey[key] == nil {
		if d.byKey == nil {
			d.byKey = map[dropKey]*drop{}
		}
		d.byKey[key] = &drop{dropKey: key, cause: cause}
		d.list = append(d.list, d.byKey[key])
	}
	d.byKey[key].calls += calls
}

// endUseLocked takes the drops of the use's whole bundle. Its other writes have committed.
func (q *Queue) endUseLocked(u *use, dropped drops) {
	q.calls -= u.calls
	for _, d := range dropped.list {
		if d.share == u.share {
			u.drops = append(u.drops, d)
			q.dropped += uint64(d.calls)
		}
	}
	if len(u.drops) == 0 {
		u.reported.fire()
		return
	}
	s := u.share
	s.unreported = append(s.unreported, u)
	if len(s.unreported) == 1 {
		go s.report(u)
	}
}

// report tells Dropped of each use's drops, and only then the flushes. It has a
// goroutine of its own, so that a slow Dropped holds up no batch.
func (s *Share) report(u *use) {
	for u != nil {
		for _, d := range u.drops {
			s.tell(d)
		}
		u = s.markReported(u)
	}
}

func (s *Share) tell(d *drop) {
	key, err := d.Key+d.Path, d.err()
	if s.config.Dropped != nil {
		for range d.calls {
			s.config.Dropped(d.Scope, key, err)
			s.reports.Add(1)
		}
		return
	}
	// The text of these two quotes the stored value, and values are never logged.
	for _, kind := range []error{core.ErrNotInteger, core.ErrInvalidValue} {
		if errors.Is(err, kind) {
			err = kind
		}
	}
	s.queue.sender.Log.Error("databucket: queued writes were dropped", "scope", d.Scope.String(), "key", key, "writes", d.calls, "error", err)
	s.reports.Add(1)
}

// markReported returns the next use to report, or nil.
func (s *Share) markReported(u *use) *use {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	for _, d := range u.drops {
		if d.visit != nil {
			d.visit.lost.addDrop(d)
		} else if u.flushes == 0 {
			s.losses.add(d)
		}
	}
	u.reported.fire()
	s.unreported[0], s.unreported = nil, s.unreported[1:]
	if len(s.unreported) == 0 {
		return nil
	}
	return s.unreported[0]
}

// losses counts dropped calls, and keeps the first error of each kind.
type losses struct {
	calls   int
	samples []error
}

var kindsOfLoss = []error{
	core.ErrUnknownOutcome, core.ErrClosed, core.ErrNotOwner, core.ErrNotInteger, core.ErrPathConflict, core.ErrInvalidValue, core.ErrInvalidKey,
}

func kindOfLoss(err error) int {
	return slices.IndexFunc(kindsOfLoss, func(kind error) bool { return errors.Is(err, kind) })
}

func (l *losses) addDrop(d *drop) { l.add(losses{d.calls, []error{d.err()}}) }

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
	// A bot's losses are under its own scope and its client's. Taking them empties them.
	byScope map[core.ScopeID]map[lossOwner]*losses
	older   losses // of owners that byScope had no room for; a Flush of all reports them
}

type lossOwner struct{ scope, client core.ScopeID }

func (l *lossLog) add(d *drop) {
	if l.byScope[d.Scope] == nil && len(l.byScope) >= maxOwnersWithLosses {
		l.older = l.take(nil)
	}
	if l.byScope == nil {
		l.byScope = map[core.ScopeID]map[lossOwner]*losses{}
	}
	owner := lossOwner{d.Scope, d.client}
	sum := cmp.Or(l.byScope[d.Scope][owner], l.byScope[d.client][owner], new(losses))
	sum.addDrop(d)
	for _, scope := range []core.ScopeID{d.Scope, cmp.Or(d.client, d.Scope)} {
		if l.byScope[scope] == nil {
			l.byScope[scope] = map[lossOwner]*losses{}
		}
		l.byScope[scope][owner] = sum
	}
}

// take removes and returns the losses of some scopes, or with none those of all.
func (l *lossLog) take(scopes []core.ScopeID) (lost losses) {
	if len(scopes) == 0 {
		lost, l.older, scopes = l.older, losses{}, slices.Collect(maps.Keys(l.byScope))
	}
	for _, scope := range scopes {
		for _, sum := range l.byScope[scope] {
			lost.add(*sum)
			*sum = losses{}
		}
		delete(l.byScope, scope)
	}
	return lost
}
