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
	key := dropKey{w.Target, w.op, w.Client, w.Visit, kindOfLoss(cause)}
	if d.byKey[key] == nil {
		if d.byKey == nil {
			d.byKey = map[dropKey]*drop{}
		}
		d.byKey[key] = &drop{dropKey: key, cause: cause}
		d.list = append(d.list, d.byKey[key])
	}
	d.byKey[key].calls += calls
}

// settleLocked ends an owner's sealed bundle.
func (q *Queue) settleLocked(o *owner, dropped drops) {
	b := o.sealed
	q.backlog.retire(o)
	if b.drops = dropped; len(dropped.list) == 0 {
		b.reported.fire()
		return
	}
	for _, d := range dropped.list {
		q.config.Count.Add(uint64(d.calls))
	}
	if q.unreported = append(q.unreported, b); len(q.unreported) == 1 {
		go q.report(b)
	}
}

// report tells Dropped of each bundle's drops, and only then the flushes. It has a
// goroutine of its own, so that a slow Dropped holds up no batch.
func (q *Queue) report(b *bundle) {
	for b != nil {
		for _, d := range b.drops.list {
			q.tell(d)
		}
		b = q.markReported(b)
	}
}

func (q *Queue) tell(d *drop) {
	key, err := d.Key+d.Path, d.err()
	if q.config.Dropped != nil {
		for range d.calls {
			q.config.Dropped(d.Scope, key, err)
			q.reports.Add(1)
		}
		return
	}
	// The text of these two quotes the stored value, and values are never logged.
	for _, kind := range []error{core.ErrNotInteger, core.ErrInvalidValue} {
		if errors.Is(err, kind) {
			err = kind
		}
	}
	q.sender.Log.Error("databucket: queued writes were dropped", "scope", d.Scope.String(), "key", key, "writes", d.calls, "error", err)
	q.reports.Add(1)
}

// markReported returns the next bundle to report, or nil.
func (q *Queue) markReported(b *bundle) *bundle {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, d := range b.drops.list {
		if d.visit != nil {
			d.visit.lost.addDrop(d)
		} else if b.flushes == 0 {
			q.losses.add(d)
		}
	}
	b.reported.fire()
	q.unreported[0], q.unreported = nil, q.unreported[1:]
	if len(q.unreported) == 0 {
		return nil
	}
	return q.unreported[0]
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
