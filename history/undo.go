package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/scratch"
	"github.com/databucket/databucket/internal/sqlconn"
)

// UndoOptions say how to plan an undo.
type UndoOptions struct {
	// Subtract takes a record's difference off an integer that has changed again,
	// also at a JSON path. That is right for a balance, and wrong for a quest's stage.
	Subtract bool
	// Except are the ids of records to keep.
	Except []int64
	// Show, unless it is nil, gets each step of the plan, owner by owner. An error ends the planning.
	Show func(UndoStep) error
}

// An Undo has been planned, and can be applied. It keeps no connection. Close it.
type Undo struct {
	history  *History
	search   search
	subtract bool
	totals   UndoTotals
	steps    scratch.Spool[undoStep] // those that write
	owner    databucket.Scope        // of the last of them
	// undoers are the records that a span must not take, in order.
	undoers       []int64
	left          scratch.Spool[remainder] // the steps that write nothing, and are left
	leftStoredFor atomic.Int64             // an operation
}

// An undoStep is an UndoStep in a few bytes.
//
// If a record was undone, and that was undone too, then the last of its chain
// is what is in effect. That is the one to take back and to link from. So a
// chain never forks, and its length says for each of its records whether it is undone.
type undoStep struct {
	Record, Last int64
	Other        int64   // the other half, if Last is half of a rename
	Tied         bool    // the next step undoes that half
	First        bool    // a transaction may begin with it
	Trips        int     // about how many round trips it adds to those that its transaction has anyway
	Oldest       int64   // of its bucket's chosen records, which also names the bucket
	Owner        int64   // a number for its owner
	Idle         []int64 // records of its bucket that came before it in the plan, and had no effect

	bucket                int // in its batch
	undone, skips, ofUndo bool
}

const undoGrant = writeGrant + ", and GRANT SELECT, INSERT ON " + table

// PlanUndo works out how to take back the records that [History.Log] yields for
// f, newest first, while all other changes stay. It changes nothing.
//
// f must have an Operation or a Since. An operation that has no records is
// [ErrNotFound]. History must be on, and without an operation it must have no gap
// since f.Since, or it is [ErrNotCovered]. A span never takes what an undo wrote,
// so to run an undo again never brings the damage back.
func (h *History) PlanUndo(ctx context.Context, f Filter, o UndoOptions) (*Undo, error) {
	u := &Undo{history: h, subtract: o.Subtract}
	if err := u.planFilter(ctx, f, o); err != nil {
		return nil, failed("undo", errors.Join(err, u.Close()), undoGrant)
	}
	return u, nil
}

func (u *Undo) planFilter(ctx context.Context, f Filter, o UndoOptions) (err error) {
	h := u.history
	u.search, err = h.undoSearch(ctx, f)
	switch {
	case err != nil:
	case !f.Until.IsZero() && !f.Until.After(f.Since):
		err = errBackwardWindow
	case f.Operation != 0:
		_, err = h.operation(ctx, f.Operation)
	case f.Since.IsZero():
		err = invalid("it needs an operation, or a time to start from")
	default:
		err = h.checkCovers(ctx, f.Since, f.Until)
	}
	if err != nil {
		return err
	}
	isSpan := f.Operation == 0
	if err := u.plan(ctx, func(int64) bool { return true }, isSpan, o); err != nil || !isSpan {
		return err
	}
	// A prune may have begun meanwhile, and it shrinks the coverage before it deletes.
	return h.checkCovers(ctx, f.Since, f.Until)
}

// PlanUndoRecords is [History.PlanUndo] for some records. An id that history
// does not have is left, as [Gone].
func (h *History) PlanUndoRecords(ctx context.Context, ids []int64, o UndoOptions) (*Undo, error) {
	u := &Undo{history: h, subtract: o.Subtract}
	if err := u.planRecords(ctx, sortedSet(ids), o); err != nil {
		return nil, failed("undo", errors.Join(err, u.Close()), undoGrant)
	}
	return u, nil
}

func (u *Undo) planRecords(ctx context.Context, ids []int64, o UndoOptions) error {
	s, err := u.history.undoSearch(ctx, Filter{})
	if err != nil {
		return err
	}
	switch s = s.using("PRIMARY"); {
	case len(ids) == 0:
		s = s.and("FALSE")
	case len(ids) <= 10_000:
		s = s.and(idIn(ids))
	default: // a list might not fit in a statement
		s = s.and("id BETWEEN ? AND ?", ids[0], ids[len(ids)-1])
	}
	u.search = s
	found := make([]bool, len(ids))
	err = u.plan(ctx, func(id int64) bool {
		i, chosen := slices.BinarySearch(ids, id)
		if chosen {
			found[i] = true
		}
		return chosen
	}, false, o)
	except := sortedSet(o.Except)
	for i, id := range ids {
		if err == nil && !found[i] && !inSet(except, id) {
			err = u.report(ctx, UndoStep{Record: Record{ID: id}, Outcome: Gone}, o.Show)
		}
	}
	return err
}

func inSet(sorted []int64, id int64) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

var errNotRecording = fmt.Errorf("%w: it is not recording, so an undo could not be undone; enable it first", ErrNotCovered)

func (h *History) undoSearch(ctx context.Context, f Filter) (search, error) {
	on, err := one[bool](ctx, h.db, "SELECT TRUE FROM "+table+" WHERE id = "+markID)
	if err = unlessNoTable(err); err != nil || !on {
		return search{}, cmp.Or(err, errNotRecording)
	}
	return h.search(ctx, f)
}

func (u *Undo) plan(ctx context.Context, chosen func(id int64) bool, isSpan bool, o UndoOptions) error {
	h, s, except := u.history, u.search, sortedSet(o.Except)
	if err := h.toUTF8(ctx, &u.search.path); err != nil {
		return err
	}
	// The links are read after the records, so that each record of an undo has its link by then.
	findUndoers := sync.OnceValue(func() (err error) {
		if isSpan {
			u.undoers, err = sqlconn.Select[int64](ctx, h.db, "SELECT new_value FROM "+table+" WHERE "+isLink+" AND at > ?", sqlTime(s.since))
			slices.Sort(u.undoers)
		}
		return err
	})
	return h.eachBucket(ctx, s, func(id int64) bool { return chosen(id) && !inSet(except, id) }, func(batch []bucket, now time.Time) error {
		if err := findUndoers(); err != nil {
			return err
		}
		return u.planBatch(ctx, batch, now, o.Show)
	})
}

// stepsOf orders each bucket's records, newest first by when they last took effect.
func (u *Undo) stepsOf(ctx context.Context, batch []bucket) ([]undoStep, error) {
	var ids []int64
	for _, b := range batch {
		ids = append(ids, b.records...)
	}
	chains, err := chainsOf(ctx, u.history.db, ids)
	if err != nil {
		return nil, err
	}
	// Of a chain's chosen records, the oldest decides. So a file that has both a
	// record and its undo leaves it undone.
	steps, decided := make([]undoStep, 0, len(ids)), map[int64]bool{}
	for i, b := range batch {
		for _, id := range slices.Backward(b.records) {
			c, ofUndo := chains[id], inSet(u.undoers, id)
			steps = append(steps, undoStep{Record: id, Last: c.last, Oldest: b.records[len(b.records)-1], Owner: b.owner, bucket: i,
				undone: c.undone, ofUndo: ofUndo, skips: c.undone || ofUndo || decided[c.last]})
			decided[c.last] = decided[c.last] || !ofUndo
		}
	}
	slices.SortFunc(steps, func(a, b undoStep) int {
		return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(b.Last, a.Last), cmp.Compare(b.Record, a.Record))
	})
	return steps, nil
}

func (u *Undo) planBatch(ctx context.Context, batch []bucket, clock time.Time, show func(UndoStep) error) error {
	steps, err := u.stepsOf(ctx, batch)
	if err == nil {
		err = u.tieRenames(ctx, steps)
	}
	if err != nil {
		return err
	}
	markFirsts(steps)
	r := u.newReplay(u.history.db, clock)
	for _, s := range steps {
		r.now[s.Oldest] = batch[s.bucket].now
	}
	idle := map[int64][]int64{} // by bucket
	var first bool
	return r.run(ctx, steps, func(s undoStep, _ Record, step UndoStep) error {
		scope := step.Record.Scope
		first = first || s.First
		if step.Outcome == NoEffect {
			idle[s.Oldest] = append(idle[s.Oldest], s.Last)
		}
		if step.Outcome.Writes() {
			if scope != u.owner {
				u.totals.Owners++
			}
			s.Idle, idle[s.Oldest] = idle[s.Oldest], nil
			s.First, first, u.owner = first && (scope != u.owner || scope == databucket.Global()), false, scope
			if err := u.steps.Add(s); err != nil {
				return err
			}
		}
		return u.report(ctx, step, show)
	})
}

// markFirsts marks the steps before which no bucket, and no rename, is half done.
func markFirsts(steps []undoStep) {
	ends := map[int]int{}
	for i, s := range steps {
		ends[s.bucket] = i
	}
	open := -1
	for i, s := range steps {
		steps[i].First, open = i > open, max(open, ends[s.bucket])
		if s.Tied {
			open = max(open, i+1)
		}
	}
}

// report counts a step of the plan, and shows it.
func (u *Undo) report(ctx context.Context, step UndoStep, show func(UndoStep) error) error {
	u.totals.add(step.Outcome)
	if step.Outcome.Left() && !step.Outcome.Writes() {
		if err := u.left.Add(remainderOf(step)); err != nil {
			return err
		}
	}
	if show == nil {
		return nil
	}
	if err := u.history.toShown(ctx, step.texts()...); err != nil {
		return err
	}
	return show(step)
}

// Totals counts the steps of the plan.
func (u *Undo) Totals() UndoTotals { return u.totals }

// Close frees the plan.
func (u *Undo) Close() error { return errors.Join(u.steps.Close(), u.left.Close()) }
