package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// Apply takes back the records that the plan would, as the operation op, in one
// transaction for each owner. After each it calls done, unless that is nil, on
// the owner's steps. The totals count only those steps, also after an error.
//
// Players may have changed a bucket since the plan. Apply still makes the same
// change if it can: the same paths are put back, or the same difference is
// subtracted. Otherwise it leaves the record. No record is undone twice, so it
// is safe to apply again, or to plan again, after any error.
//
// What it leaves, and what the plan left, can be had again from [History.Left].
func (u *Undo) Apply(ctx context.Context, op Operation, done func(UndoStep)) (totals UndoTotals, err error) {
	w, err := u.history.newWriter(ctx)
	if err == nil {
		err = u.storeLeftByPlan(ctx, op)
	}
	if err != nil {
		return totals, failed("undo", err, undoGrant)
	}
	err = u.steps.EachRun(func(_ []undoStep, next undoStep) bool { return next.First }, func(steps []undoStep) error {
		var results []UndoStep
		err := u.history.transact(ctx, op, func(tx *sqlconn.Tx) (err error) {
			results, err = u.applyOwner(ctx, tx, w, op, steps)
			return err
		})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(results, func(s UndoStep) bool { return s.Outcome.Writes() }) {
			totals.Owners++
		}
		for _, step := range results {
			totals.add(step.Outcome)
			if done != nil {
				err = cmp.Or(err, u.history.toShown(ctx, step.texts()...))
				done(step)
			}
		}
		return err
	})
	return totals, failed("undo", err, undoGrant)
}

func (u *Undo) storeLeftByPlan(ctx context.Context, op Operation) error {
	if op.ID == 0 || u.leftStoredFor.Swap(op.ID) == op.ID {
		return nil
	}
	err := u.left.EachRun(func(run []remainder, _ remainder) bool { return len(run) == batchSize }, func(left []remainder) error {
		return u.history.transact(ctx, op, func(tx *sqlconn.Tx) error { return storeRemainders(ctx, tx, op, left) })
	})
	if err != nil {
		u.leftStoredFor.Store(0)
	}
	return err
}

func (u *Undo) applyOwner(ctx context.Context, tx *sqlconn.Tx, w rowWriter, op Operation, steps []undoStep) (results []UndoStep, err error) {
	var left []remainder
	trail := newTrail()
	err = eachStep(ctx, tx, steps, func(s undoStep, chosen, last Record) (err error) {
		step := UndoStep{Outcome: Gone}
		if chosen.ID != 0 && last.ID != 0 {
			step, err = u.applyStep(ctx, tx, w, trail, s, last)
			step.Record = chosen
		}
		step.Record.ID, step.Record.Undone = s.Record, step.Outcome.Writes() || step.Outcome == AlreadyUndone
		if results = append(results, step); step.Outcome.Left() {
			left = append(left, remainderOf(step))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return results, storeRemainders(ctx, tx, op, left)
}

const newestID = "SELECT COALESCE(MAX(id), 0) FROM " + table

// applyStep takes back one record, and links it to the record that this makes.
func (u *Undo) applyStep(ctx context.Context, tx *sqlconn.Tx, w rowWriter, trail trail, s undoStep, r Record) (UndoStep, error) {
	row, err := u.search.lockRow(ctx, tx, r)
	if err != nil {
		return UndoStep{}, err
	}
	before, err := one[struct {
		Newest, Clock int64
		Linked        bool
	}](ctx, tx, "SELECT ("+newestID+") AS newest, UNIX_TIMESTAMP() AS clock, EXISTS (SELECT 1 FROM "+table+" WHERE id = ?) AS linked", linkID(r.ID))
	clock := time.Unix(before.Clock, 0)
	now := row.state().asOf(clock)
	for _, id := range s.Idle {
		trail.settled[id] = true
	}
	if err != nil || before.Linked {
		return UndoStep{Now: now, Then: now, Outcome: AlreadyUndone}, err
	}
	step, err := u.takeBack(ctx, tx, trail, s, r, now, clock)
	if err != nil {
		return step, err
	}
	if s.Deletion != 0 {
		chains, err := chainsOf(ctx, tx, []int64{s.Deletion})
		if err != nil {
			return step, err
		}
		if !chains[s.Deletion].undone {
			step.keepRenamed()
		}
	}
	if trail.settled[r.ID] = !step.Outcome.Left(); !step.Outcome.Writes() {
		return step, nil
	}
	if err := w.write(ctx, tx, row.ID, r, step.Then, !now.Exists); err != nil {
		return step, err
	}
	// We hold the row, so its newest record is ours.
	made, err := one[int64](ctx, tx, newestID+" FORCE INDEX (PRIMARY) WHERE id > ? AND "+isRecord+" AND "+owners.Selection{Scope: r.Scope}.Where()+
		" AND "+u.search.asTable("`key`")+" = "+u.search.asTable(utf8Text), before.Newest, []byte(r.Key))
	if err != nil || made == 0 {
		return step, cmp.Or(err, errNotRecording)
	}
	trail.made[made] = true
	_, err = tx.Exec(ctx, "INSERT INTO "+table+" (id, at, new_value) VALUES (?, UTC_TIMESTAMP(6), ?)", linkID(r.ID), made)
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		tx.Restart() // another undo has just taken it back
	}
	return step, err
}
