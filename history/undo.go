package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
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

// An UndoStep is what an undo does about one record.
type UndoStep struct {
	Record    Record
	Now, Then State // the bucket before and after this step; one that has expired does not exist
	Outcome   Outcome
	LeftPaths []string // the record's JSON paths that have changed again
}

// UndoTotals count the records of an undo. One that is [Partly] undone is in both Undone and Left.
type UndoTotals struct {
	Undone, Left int64
	Skipped      int64 // [AlreadyUndone] and [NoEffect]
	Owners       int64 // whose buckets are written
}

func (t *UndoTotals) add(o Outcome) {
	if o.Writes() {
		t.Undone++
	}
	if o.Left() {
		t.Left++
	}
	if !o.Writes() && !o.Left() {
		t.Skipped++
	}
}

// An Undo has been planned, and can be applied. It holds no connection. Close it.
type Undo struct {
	history  *History
	search   search
	subtract bool
	totals   UndoTotals
	steps    *spool[undoStep] // those that write
	owner    databucket.Scope // of the last of them
}

// An undoStep is an UndoStep in a few bytes.
//
// If a record was undone, and that was undone too, then the last of its chain
// is what is in effect. That is the one to take back and to link from. So a
// chain never forks, and its length says for each of its records whether it is undone.
type undoStep struct {
	Record, Last int64
	Deletion     int64 // the other half, if Last is the creation of a rename
	First        bool  // of its owner's

	bucket        int // in its batch
	undone, skips bool
}

const undoGrant = "SELECT, INSERT, UPDATE, DELETE ON data_buckets, and GRANT SELECT, INSERT ON " + table

// PlanUndo works out how to take back the records that [History.Log] yields for
// f, newest first, while all other changes stay. It changes nothing.
//
// f must have an Operation or a Since. An operation that has no records is
// [ErrNotFound]. History must be on, or it is [ErrNotCovered].
func (h *History) PlanUndo(ctx context.Context, f Filter, o UndoOptions) (*Undo, error) {
	s, err := h.undoSearch(ctx, f)
	switch {
	case err != nil:
	case f.Operation != 0:
		_, err = h.operation(ctx, f.Operation)
	case f.Since.IsZero():
		err = errors.New("it needs an operation, or a time to start from")
	}
	if err == nil && !f.Until.IsZero() && !f.Until.After(f.Since) {
		err = errBackwardWindow
	}
	if err != nil {
		return nil, failed("undo", err, undoGrant)
	}
	return h.planUndo(ctx, s, func(int64) bool { return true }, o)
}

// PlanUndoRecords is [History.PlanUndo] for some records. An id that history
// does not have is [ErrNotFound].
func (h *History) PlanUndoRecords(ctx context.Context, ids []int64, o UndoOptions) (*Undo, error) {
	ids = sortedSet(ids)
	s, err := h.undoSearch(ctx, Filter{})
	if err == nil {
		err = h.checkRecords(ctx, ids)
	}
	if err != nil {
		return nil, failed("undo", err, undoGrant)
	}
	switch s = s.using("PRIMARY"); {
	case len(ids) == 0:
		s = s.and("FALSE")
	case len(ids) <= 10_000:
		s = s.and(idIn(ids))
	default: // a list might not fit in a statement
		s = s.and("id BETWEEN ? AND ?", ids[0], ids[len(ids)-1])
	}
	return h.planUndo(ctx, s, func(id int64) bool { return inSet(ids, id) }, o)
}

func inSet(sorted []int64, id int64) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

func (h *History) checkRecords(ctx context.Context, ids []int64) error {
	for part := range slices.Chunk(ids, pageSize) {
		found, err := sqlconn.Select[int64](ctx, h.db, "SELECT id"+withIDs(part))
		if err != nil {
			return err
		}
		for _, id := range part {
			if !inSet(found, id) {
				return fmt.Errorf("record %d: %w", id, ErrNotFound)
			}
		}
	}
	return nil
}

var errNotRecording = fmt.Errorf("%w: it is not recording, so an undo could not be undone; enable it first", ErrNotCovered)

func (h *History) undoSearch(ctx context.Context, f Filter) (search, error) {
	on, err := one[bool](ctx, h.db, "SELECT TRUE FROM "+table+" WHERE id = "+markID)
	if err = unlessNoTable(err); err != nil || !on {
		return search{}, cmp.Or(err, errNotRecording)
	}
	return h.search(ctx, f)
}

func (h *History) planUndo(ctx context.Context, s search, chosen func(id int64) bool, o UndoOptions) (_ *Undo, err error) {
	u := &Undo{history: h, search: s, subtract: o.Subtract}
	if u.steps, err = newSpool[undoStep](); err != nil {
		return nil, failed("undo", err, "")
	}
	except := sortedSet(o.Except)
	err = h.toUTF8(ctx, &u.search.path)
	if err == nil {
		err = h.eachBucket(ctx, s, func(id int64) bool { return chosen(id) && !inSet(except, id) }, func(batch []bucket, now time.Time) error {
			return u.planBatch(ctx, batch, now, o.Show)
		})
	}
	if err = errors.Join(err, u.steps.finish()); err != nil {
		return nil, errors.Join(failed("undo", err, undoGrant), u.Close())
	}
	return u, nil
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
	// Of a chain's chosen records, the oldest decides. So a window that holds both
	// a record and its undo leaves it undone, and running an undo again does nothing.
	steps, decided := make([]undoStep, 0, len(ids)), map[int64]bool{}
	for i, b := range batch {
		for _, id := range slices.Backward(b.records) {
			c := chains[id]
			steps = append(steps, undoStep{Record: id, Last: c.last, bucket: i, undone: c.undone, skips: c.undone || decided[c.last]})
			decided[c.last] = true
		}
	}
	slices.SortFunc(steps, func(a, b undoStep) int {
		return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(b.Last, a.Last), cmp.Compare(b.Record, a.Record))
	})
	return steps, nil
}

// eachStep visits steps with their records, of which it reads a few at once.
func (u *Undo) eachStep(ctx context.Context, db sqlconn.Source, steps []undoStep, visit func(s undoStep, chosen, last Record) error) error {
	for part := range slices.Chunk(steps, batchSize) {
		var ids []int64
		for _, s := range part {
			ids = append(ids, s.Record, s.Last)
		}
		records, err := u.search.format.readExactly(ctx, db, sortedSet(ids))
		if err != nil {
			return err
		}
		for _, s := range part {
			if err := visit(s, records[s.Record], records[s.Last]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *Undo) planBatch(ctx context.Context, batch []bucket, clock time.Time, show func(UndoStep) error) error {
	steps, err := u.stepsOf(ctx, batch)
	if err != nil {
		return err
	}
	deletions, err := u.orderRenames(ctx, batch, steps)
	if err != nil {
		return err
	}
	takenBack, settled := map[int64]bool{}, map[int64]bool{} // by Last
	return u.eachStep(ctx, u.history.db, steps, func(s undoStep, chosen, last Record) error {
		if !u.search.has(chosen) {
			return nil
		}
		b := &batch[s.bucket]
		step := UndoStep{Now: b.now, Then: b.now, Outcome: AlreadyUndone}
		if !s.skips {
			if step, err = u.takeBack(ctx, u.history.db, last, b.now, clock); err != nil {
				return err
			}
			if hidden, err := u.search.hiddenByExpiry(ctx, u.history.db, b, last, step, settled); err != nil {
				return err
			} else if hidden {
				step = UndoStep{Now: b.now, Then: b.now, Outcome: ChangedSince}
			}
			if d := deletions[s.Deletion]; s.Deletion != 0 && d.undone == takenBack[d.last] {
				step.keepRenamed()
			}
			takenBack[s.Last], settled[s.Last] = step.Outcome.Writes(), !step.Outcome.Left()
		}
		b.now, step.Record, step.Record.Undone = step.Then, chosen, s.undone
		u.totals.add(step.Outcome)
		if step.Outcome.Writes() {
			if s.First, u.owner = chosen.Scope != u.owner, chosen.Scope; s.First {
				u.totals.Owners++
			}
			if err := u.steps.add(s); err != nil {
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
	})
}

func (s *UndoStep) texts() []*string {
	texts := []*string{&s.Record.Key, &s.Record.Old.Value, &s.Record.New.Value, &s.Now.Value, &s.Then.Value}
	for i := range s.LeftPaths {
		texts = append(texts, &s.LeftPaths[i])
	}
	return texts
}

// Totals counts the steps of the plan.
func (u *Undo) Totals() UndoTotals { return u.totals }

// Apply takes back the records that the plan would, as the operation op, in one
// transaction for each owner. After each it calls done, unless that is nil, on
// the owner's steps. The totals count only those steps, also after an error.
//
// Players may have changed a bucket since the plan. Apply still makes the same
// change if it can: the same paths are put back, or the same difference is
// subtracted. Otherwise it leaves the record. No record is undone twice, so it
// is safe to apply again, or to plan again, after any error.
func (u *Undo) Apply(ctx context.Context, op Operation, done func(UndoStep)) (totals UndoTotals, err error) {
	err = u.steps.eachRun(func(_ []undoStep, next undoStep) bool { return next.First }, func(steps []undoStep) error {
		var results []UndoStep
		err := u.history.transact(ctx, op, func(tx *sqlconn.Tx) error {
			results = results[:0]
			return u.eachStep(ctx, tx, steps, func(s undoStep, chosen, last Record) error {
				step, err := u.applyStep(ctx, tx, last, s.Deletion)
				step.Record, step.Record.Undone = chosen, step.Outcome.Writes() || step.Outcome == AlreadyUndone
				results = append(results, step)
				return err
			})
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

const newestID = "SELECT COALESCE(MAX(id), 0) FROM " + table

// applyStep takes back one record, and links it to the record that this makes.
func (u *Undo) applyStep(ctx context.Context, tx *sqlconn.Tx, r Record, deletion int64) (UndoStep, error) {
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
	if err != nil || before.Linked {
		return UndoStep{Now: now, Then: now, Outcome: AlreadyUndone}, err
	}
	step, err := u.takeBack(ctx, tx, r, now, clock)
	if err != nil {
		return step, err
	}
	if deletion != 0 {
		chains, err := chainsOf(ctx, tx, []int64{deletion})
		if err != nil {
			return step, err
		}
		if !chains[deletion].undone {
			step.keepRenamed()
		}
	}
	if !step.Outcome.Writes() {
		return step, nil
	}
	if err := writeRow(ctx, tx, row.ID, r, step.Then, !now.Exists); err != nil {
		return step, err
	}
	// We hold the row, so its newest record is ours.
	made, err := one[int64](ctx, tx, newestID+" FORCE INDEX (PRIMARY) WHERE id > ? AND "+owners.Selection{Scope: r.Scope}.Where()+
		" AND "+u.search.asTable("`key`")+" = "+u.search.asTable(utf8Text), before.Newest, []byte(r.Key))
	if err != nil || made == 0 {
		return step, cmp.Or(err, errNotRecording)
	}
	_, err = tx.Exec(ctx, "INSERT INTO "+table+" (id, at, new_value) VALUES (?, UTC_TIMESTAMP(6), ?)", linkID(r.ID), made)
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		tx.Restart() // another undo has just taken it back
	}
	return step, err
}

// Close frees the plan.
func (u *Undo) Close() error { return u.steps.close() }
