package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// Apply takes back the records that the plan would, as the operation op, in short
// transactions. One has all of an owner's steps, and of the global ones all of a
// bucket's or a rename's. After each it calls done, unless that is nil, on its
// steps. The totals count only those steps, also after an error.
//
// Players may have changed a bucket since the plan. Apply still makes the same
// change if it can: the same paths are put back, or the same difference is
// subtracted. Otherwise it leaves the record. No record is undone twice, so it
// is safe to apply again, or to plan again, after any error.
//
// What it leaves, and what the plan left, can be had again from [History.Left].
func (u *Undo) Apply(ctx context.Context, op Operation, done func(UndoStep)) (totals UndoTotals, err error) {
	w, err := u.history.newWriter(ctx, u.search)
	if err == nil {
		err = u.storeLeftByPlan(ctx, op)
	}
	if err != nil {
		return totals, failed("undo", err, undoGrant)
	}
	var owner databucket.Scope // the last that was written
	err = u.steps.EachRun(fillsATransaction(), func(steps []undoStep) error {
		var results []UndoStep
		err := u.history.transact(ctx, op, func(tx *sqlconn.Tx) (err error) {
			results, err = u.applySteps(ctx, tx, w, op, steps)
			return err
		})
		if err != nil {
			return err
		}
		for _, step := range results {
			if totals.add(step.Outcome); step.Outcome.Writes() && step.Record.Scope != owner {
				totals.Owners, owner = totals.Owners+1, step.Record.Scope
			}
			if done != nil {
				err = cmp.Or(err, u.history.toShown(ctx, step.texts()...))
				done(step)
			}
		}
		return err
	})
	return totals, failed("undo", err, undoGrant)
}

// mostTrips bounds the round trips for which a transaction keeps players waiting,
// unless one owner needs more.
const mostTrips = 20

// fillsATransaction returns a function that is given each run as it grows.
func fillsATransaction() func(run []undoStep, next undoStep) bool {
	var trips, rounds int
	var s schedule
	return func(run []undoStep, next undoStep) bool {
		if len(run) == 1 {
			trips, rounds, s = 0, 0, newSchedule()
		}
		last := run[len(run)-1]
		trips, rounds = trips+last.Trips, max(rounds, s.add(last))
		return next.First && (len(run) >= batchSize || trips+rounds >= mostTrips)
	}
}

// A schedule puts writes into rounds, each of which is a few statements. A bucket is
// written once in a round. Half of a rename has a round to itself among its owner's
// writes, so that its record is next to that of the other half.
type schedule struct {
	ofBucket, newest, ofRename map[int64]int // the last two by owner
}

func newSchedule() schedule { return schedule{map[int64]int{}, map[int64]int{}, map[int64]int{}} }

// add returns a step's round, from 1.
func (s schedule) add(step undoStep) int {
	round := max(s.ofBucket[step.Oldest], s.ofRename[step.Owner]) + 1
	if step.Other != 0 {
		round = s.newest[step.Owner] + 1
		s.ofRename[step.Owner] = round
	}
	s.ofBucket[step.Oldest], s.newest[step.Owner] = round, max(s.newest[step.Owner], round)
	return round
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

const newestID = "SELECT COALESCE(MAX(id), 0) FROM " + table

// applySteps locks the rows, works out every step, and only then writes. So it needs
// few round trips, and never meets its own records.
func (u *Undo) applySteps(ctx context.Context, tx *sqlconn.Tx, w rowWriter, op Operation, steps []undoStep) (results []UndoStep, err error) {
	rows, err := u.lockBuckets(ctx, tx, steps)
	if err != nil {
		return nil, err
	}
	before, err := one[struct{ Newest, Clock int64 }](ctx, tx, "SELECT ("+newestID+") AS newest, UNIX_TIMESTAMP() AS clock")
	if err != nil {
		return nil, err
	}
	r := u.newReplay(tx, time.Unix(before.Clock, 0))
	r.applying = true
	for oldest, row := range rows {
		r.now[oldest] = row.state().asOf(r.clock)
	}
	var left []remainder
	var rounds [][]rowWrite
	schedule := newSchedule()
	err = r.run(ctx, steps, func(s undoStep, last Record, step UndoStep) error {
		step.Record.Undone = step.Outcome.Writes() || step.Outcome == AlreadyUndone
		if results = append(results, step); step.Outcome.Left() {
			left = append(left, remainderOf(step))
		}
		if step.Outcome.Writes() {
			round := schedule.add(s)
			if round > len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[round-1] = append(rounds[round-1], rowWrite{row: rows[s.Oldest], record: last, to: step.Then, respell: !step.Now.Exists})
		}
		return nil
	})
	for _, round := range rounds {
		if err == nil {
			err = w.write(ctx, tx, round)
		}
	}
	if err == nil {
		err = link(ctx, tx, before.Newest, slices.Concat(rounds...))
	}
	if err != nil {
		return nil, err
	}
	return results, storeRemainders(ctx, tx, op, left)
}

// lockBuckets locks the rows of some steps, and returns them by Oldest.
func (u *Undo) lockBuckets(ctx context.Context, tx *sqlconn.Tx, steps []undoStep) (map[int64]*lockedRow, error) {
	rows, oldest := map[int64]*lockedRow{}, map[int64]int64{}
	for _, s := range steps {
		oldest[s.Last] = s.Oldest
	}
	var wanted []*lockedRow
	for part := range slices.Chunk(slices.Sorted(maps.Keys(oldest)), pageSize) {
		names, err := readNames(ctx, tx, idIn(part))
		if err != nil {
			return nil, err
		}
		for _, n := range names {
			if rows[oldest[n.ID]] == nil {
				rows[oldest[n.ID]] = &lockedRow{rowName: n.name()}
				wanted = append(wanted, rows[oldest[n.ID]])
			}
		}
	}
	return rows, u.search.lockRows(ctx, tx, wanted)
}

// link ties the record that each write took back to the record that it made.
func link(ctx context.Context, tx *sqlconn.Tx, after int64, writes []rowWrite) error {
	if len(writes) == 0 {
		return nil
	}
	names, err := readNames(ctx, tx, "id > "+itoa(after))
	if err != nil {
		return err
	}
	made := map[rowName][]int64{}
	for _, n := range names {
		made[n.name()] = append(made[n.name()], n.ID)
	}
	// We hold the rows, so their newest records are ours.
	var links []string
	for _, w := range slices.Backward(writes) {
		ids := made[w.stored]
		if len(ids) == 0 {
			return errNotRecording
		}
		links, made[w.stored] = append(links, "("+itoa(linkID(w.record.ID))+", UTC_TIMESTAMP(6), "+itoa(ids[len(ids)-1])+")"), ids[:len(ids)-1]
	}
	for part := range slices.Chunk(links, pageSize) {
		_, err = tx.Exec(ctx, "INSERT INTO "+table+" (id, at, new_value) VALUES "+strings.Join(part, ", ")) // tx keeps the first failure
	}
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		tx.Restart() // another undo has just taken one back
	}
	return err
}

// A namedRecord is a record's id, and the row that it is about.
type namedRecord struct {
	owners.Row
	ID  int64
	Key string
}

func (n namedRecord) name() rowName { return rowName{n.Scope(), n.Key} }

func readNames(ctx context.Context, tx *sqlconn.Tx, condition string) ([]namedRecord, error) {
	return sqlconn.Select[namedRecord](ctx, tx, "SELECT id, "+owners.Columns+", "+utf8Column("key")+" FROM "+table+" FORCE INDEX (PRIMARY) WHERE "+condition+" AND "+isRecord+" ORDER BY id")
}
