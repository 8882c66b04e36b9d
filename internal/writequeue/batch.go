package writequeue

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/core"
)

// A batch is one transaction's share of the backlogs.
type batch struct {
	parts   []*part
	backend core.Backend // any of its queues' will do
	rows    []batchRow   // in the order in which all zones lock rows
	holds   map[*core.Hold]*Queue
	lost    map[*core.Hold]bool // as known when the batch was made
	live    map[*Share]bool     // those whose writes were not void then
	began   bool                // it got as far as its rows, so the database is there

	listeners map[*Queue]Listener // while its commit is under way
}

// A batchRow is a row that has writes which may still commit.
type batchRow struct {
	*rowWrites
	part *part
}

func (r batchRow) refuse(cause error) {
	if r.part.refused == nil {
		r.part.refused = map[*rowWrites]error{}
	}
	r.part.refused[r.rowWrites] = cause
}

// newBatch leaves out the writes that are void or whose holds are known to be lost, and
// the rows that the server has refused.
func newBatch(parts []*part) *batch {
	b := &batch{parts: parts, backend: parts[0].queue.backend, holds: map[*core.Hold]*Queue{}, lost: map[*core.Hold]bool{}, live: map[*Share]bool{}}
	for _, p := range parts {
		p.failed = drops{}
		p.queue.mu.Lock()
		for _, u := range p.bundle.uses {
			b.live[u.share] = true
		}
		p.queue.mu.Unlock()
		for _, h := range p.bundle.holds {
			if b.holds[h] == nil && h.Lost() { // two parts must agree about a hold
				b.lost[h] = true
			} else {
				b.holds[h] = p.queue
			}
		}
		for _, list := range p.bundle.rows {
			for w := range list.all {
				if b.doom(p, list, w) == nil {
					b.rows = append(b.rows, batchRow{list, p})
					break
				}
			}
		}
	}
	slices.SortFunc(b.rows, func(a, b batchRow) int {
		return cmp.Or(a.row.Scope.Compare(b.row.Scope), strings.Compare(a.row.Key, b.row.Key))
	})
	return b
}

// doom says why the batch leaves a write out, or returns nil.
func (b *batch) doom(p *part, list *rowWrites, w *write) error {
	if !b.live[w.share] {
		return errAbandoned
	}
	for _, h := range w.Holds {
		if b.lost[h] {
			return core.LostHoldError{Hold: h}
		}
	}
	return p.refused[list]
}

// with returns a batch of some of the rows, for a rehearsal.
func (b *batch) with(rows []batchRow) *batch {
	some := *b
	some.rows = rows
	return &some
}

func (b *batch) keys() []core.RowKey {
	keys := make([]core.RowKey, len(b.rows))
	for i, r := range b.rows {
		keys[i] = r.writes[0].RowKey
	}
	return keys
}

func (b *batch) cacheOf(place int) core.Cache { return b.rows[place].part.queue.host }

func (b *batch) holdList() []*core.Hold {
	return slices.SortedFunc(maps.Keys(b.holds), func(a, b *core.Hold) int { return a.Scope.Compare(b.Scope) })
}

// findLostHolds reports whether a batch has failed for a lost hold. Where a zone has
// lost many owners, asking about all saves a transaction for each.
func (b *batch) findLostHolds(ctx context.Context, err error) bool {
	first, ok := errors.AsType[core.LostHoldError](err)
	if !ok {
		return false
	}
	var others []*core.Hold
	if len(b.holds) > 1 {
		others, _ = b.backend.FindLost(ctx, b.holdList()) // if this fails, the next batches find them
	}
	for _, h := range append(others, first.Hold) {
		b.holds[h].host.Lose(h)
	}
	return true
}

// additions returns the batch as that, if it is one shared scope's increments of flat
// keys and may wait. Otherwise it returns nil.
func (b *batch) additions(wait bool) (all []core.Addition) {
	if !wait || b.parts[0].scope.CanCache() {
		return nil
	}
	for _, r := range b.rows {
		a := core.Addition{RowKey: r.row.RowKey}
		for w := range r.all {
			if b.doom(r.part, r.rowWrites, w) != nil || w.op != opIncr || w.Nested() || !r.row.ascii || !sumFits(a.Sum, w.low) || !sumFits(a.Sum, w.high) {
				return nil
			}
			a.Sum, a.Low, a.High, a.LiveAt = a.Sum+w.sum, min(a.Low, a.Sum+w.low), max(a.High, a.Sum+w.high), max(a.LiveAt, w.now)
		}
		all = append(all, a)
	}
	return all
}

// apply makes the batch's changes to its locked rows.
func (b *batch) apply(locked []*core.LockedRow, now func() int64) {
	for _, p := range b.parts {
		p.failed = drops{}
	}
	// Two spellings, or two forks, may turn out to have one row.
	sharers := make(map[*core.LockedRow][]batchRow, len(locked))
	for i, r := range locked {
		sharers[r] = append(sharers[r], b.rows[i])
	}
	for _, r := range locked {
		purged := slices.ContainsFunc(sharers[r], func(each batchRow) bool { return each.restorePurged(&r.Draft, now) })
		for from, w := range inOrder(sharers[r]) {
			if b.doom(from.part, from.rowWrites, w) != nil {
				continue
			}
			if r.ID == 0 && r.Draft.State() == core.Absent {
				r.Key = w.RowKey // a new row is spelled as the call that creates it
			}
			if failed, err := w.applyTo(&r.Draft); err != nil {
				from.part.failed.add(w, failed, err)
			}
		}
		if purged && r.Draft.Row().Expired(now()) {
			r.Draft.Replace(core.NoRow)
		}
		delete(sharers, r)
	}
}

// inOrder yields the writes of some lists as they were called.
func inOrder(lists []batchRow) iter.Seq2[batchRow, *write] {
	return func(yield func(batchRow, *write) bool) {
		type placed struct {
			write
			from batchRow
		}
		var all []placed
		for _, list := range lists {
			for w := range list.all {
				if len(lists) > 1 {
					all = append(all, placed{*w, list})
				} else if !yield(list, w) {
					return
				}
			}
		}
		slices.SortFunc(all, func(a, b placed) int { return cmp.Compare(a.place, b.place) })
		for i := range all {
			if !yield(all[i].from, &all[i].write) {
				return
			}
		}
	}
}

// end retires each bundle, after a commit or one whose outcome will never be known.
func (b *batch) end(outcome error) {
	for _, p := range b.parts {
		if outcome != nil {
			p.failed = drops{}
		}
		if outcome != nil || len(b.lost) > 0 || p.refused != nil {
			for _, list := range p.bundle.rows {
				for w := range list.all {
					if cause := cmp.Or(b.doom(p, list, w), outcome); cause != nil {
						p.failed.add(w, w.calls, cause)
					}
				}
			}
		}
		p.queue.end(p.owner, p.failed)
	}
	b.stopListening()
}
