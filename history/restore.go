package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/scratch"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Change is what a restore would do to one bucket.
type Change struct {
	Scope     databucket.Scope
	Key       string
	Now, Then State // a bucket that has expired by now does not exist
	// Left says that it has changed again since the end of the window, and so will
	// not be touched. So is a path for which the bucket has no place any more.
	Left bool
	// Path, such as "flags.air", says that only this is restored. Key, Now and Then are the whole row's.
	Path string
	// Times is how often it changed in the window. A restore takes back every one of those changes.
	Times int
}

// Why says in plain words why it is left, or is empty.
func (c Change) Why() string {
	switch {
	case !c.Left:
		return ""
	case c.Path != "":
		return "the path has changed again, or the bucket has no place for it"
	}
	return ChangedSince.String()
}

// A Restore has been previewed, and can be applied. Close it.
type Restore struct {
	history           *History
	search            search
	steps             scratch.Spool[restoreStep]
	owner             databucket.Scope // of the last step
	repeated, renewed int64
}

// A restoreStep is one Change, in a few bytes.
type restoreStep struct {
	Record  int64  // the first since the time, whose old state is the one wanted
	Preview string // the fingerprint of the bucket, or of the path, as it was shown
	Nested  bool
	Renewed bool // the bucket has lived on, and keeps the expiry that it has now
	First   bool // a transaction may begin with it
}

const restoreGrant = writeGrant + ", and GRANT SELECT ON " + table

// fingerprint is an expression that is equal for equal states, byte for byte,
// and empty for a bucket that is absent or has expired.
func fingerprint(key, value, expires string) string {
	return fmt.Sprintf("IF(%[3]s = 0 OR %[3]s >= UNIX_TIMESTAMP(), SHA2(CONCAT(%[3]s, ' ', SHA2(CONVERT(%[1]s USING utf8mb4), 256), "+
		"SHA2(CONVERT(%[2]s USING utf8mb4), 256)), 256), '')", key, value, expires)
}

var rowFingerprint = fingerprint("b.`key`", "COALESCE(b.value, '')", rowExpires)

// Preview works out how to put the buckets that f chooses back as they were at
// f.Since, and calls show on each that differs, owner by owner. It changes nothing.
// For a nested key, only that path is restored.
//
// A bucket whose expiry has been extended since keeps that expiry, and gets its old
// value. If it has expired since and begun afresh, it is not touched.
//
// Unless until is zero, only buckets that changed by then count. If history has
// a gap between f.Since and now, it is [ErrNotCovered]. A restore returns to a
// time, so f cannot have Who, Operation or Until: see [History.PlanUndo].
func (h *History) Preview(ctx context.Context, f Filter, until time.Time, show func(Change) error) (_ *Restore, err error) {
	if f.Who != "" || f.Operation != 0 || !f.Until.IsZero() {
		return nil, failed("restore", invalid("it takes back every change since a time, so its filter cannot have Who, Operation or Until"), "")
	}
	r := &Restore{history: h}
	if err := h.checkCovers(ctx, f.Since, until); err != nil {
		return nil, failed("restore", err, restoreGrant)
	}
	// A prune may have begun meanwhile, and it shrinks the coverage before it deletes.
	if err = r.plan(ctx, f, until, show); err == nil {
		err = h.checkCovers(ctx, f.Since, until)
	}
	if err != nil {
		return nil, failed("restore", errors.Join(err, r.Close()), restoreGrant)
	}
	return r, nil
}

func (r *Restore) plan(ctx context.Context, f Filter, until time.Time, show func(Change) error) (err error) {
	if r.search, err = r.history.search(ctx, f); err != nil {
		return err
	}
	if r.search.paths != nil {
		return invalid("it restores one path, so the path cannot have {n} or {id}")
	}
	add := func(c Change, step restoreStep) error {
		if c.Key == "" || c.Scope == (databucket.Scope{}) {
			return nil
		}
		if !c.Left {
			step.First, r.owner = c.Scope != r.owner || c.Scope == databucket.Global(), c.Scope
			if c.Times > 1 {
				r.repeated++
			}
			if err := r.steps.Add(step); err != nil {
				return err
			}
		}
		return show(c)
	}
	if r.search.path == "" {
		err = r.planRows(ctx, r.search, until, add)
	} else if err = r.planRows(ctx, r.search.and("LOCATE('.', `key`)"), until, add); err == nil {
		err = r.planPaths(ctx, r.search.and("NOT LOCATE('.', `key`)"), until, add)
	}
	return err
}

// planRows compares each bucket's first record with its row, in one snapshot. One
// row's records are in the order of their ids, since each is made under its lock.
func (r *Restore) planRows(ctx context.Context, s search, until time.Time, add func(Change, restoreStep) error) error {
	change, inWindow := "NOT ("+isPurge+")", "at <= '"+sqlEnd(until)+"'"
	from, args := s.from("")
	return r.history.db.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		var o owners.Row
		var c Change
		var next restoreStep
		var then, last string
		var replayed, lapsed bool
		var thenValue, nowValue sql.NullString
		var thenExpires, nowExpires sql.NullInt64
		err := rows.Scan(&o.Account, &o.Character, &o.NPC, &o.Bot, &o.Zone, &o.Instance, &next.Record, &c.Left, &c.Times, &replayed, &lapsed, &c.Key,
			&thenValue, &thenExpires, &then, &nowValue, &nowExpires, &next.Preview, &last)
		if replayed {
			return false, errReplayed
		}
		if err != nil || then == next.Preview {
			return true, err
		}
		c.Scope = o.Scope()
		if then != "" {
			c.Then = stateOf(thenValue, thenExpires)
		}
		if next.Preview != "" {
			c.Now = stateOf(nowValue, nowExpires)
		}
		if old := stateOf(thenValue, thenExpires).asOf(s.since); !old.Expires.IsZero() && c.Now.Expires.After(old.Expires) {
			r.renewed++
			if afresh := lapsed && then == ""; afresh || old.Value == c.Now.Value {
				return true, nil
			}
			c.Then, next.Renewed = State{Exists: true, Value: old.Value, Expires: c.Now.Expires}, true
		}
		// A row that differs from its last record has changed unseen, and so later.
		c.Left = c.Left || !until.IsZero() && last != next.Preview
		return true, add(c, next)
	}, "SELECT "+owners.Of("g")+", g.first_id, g.later, g.times, g.replayed, g.lapsed, f.`key`, f.old_value, f.old_expires, "+fingerprint("f.`key`", "f.old_value", "f.old_expires")+
		", b.value, "+rowExpires+", "+rowFingerprint+", "+fingerprint("l.`key`", "l.new_value", "l.new_expires")+
		" FROM (SELECT "+owners.Columns+", MIN(id) AS first_id, MAX(id) AS last_id, MAX("+change+" AND NOT ("+inWindow+")) AS later, SUM("+change+" AND "+inWindow+") AS times,"+
		" MAX("+isReplayed+") AS replayed, MAX("+foundNoBucket+") AS lapsed"+
		from+" GROUP BY "+owners.Columns+", "+s.asTable("`key`")+" HAVING times > 0 OR replayed) AS g"+
		" STRAIGHT_JOIN "+table+" AS f ON f.id = g.first_id STRAIGHT_JOIN "+table+" AS l ON l.id = g.last_id"+
		" LEFT JOIN data_buckets AS b FORCE INDEX (`keys`) ON b.`key` = "+s.asTable("f.`key`")+" AND ("+owners.Of("b")+") = ("+owners.Of("g")+")"+
		" ORDER BY "+owners.Of("g")+", g.first_id", args...)
}

// Repeated counts the buckets to be restored that changed more than once in the
// window. Each may lose an innocent change, which [History.PlanUndo] would keep.
func (r *Restore) Repeated() int64 { return r.repeated }

// Renewed counts the buckets whose expiry has been extended since the time. Each keeps that expiry.
func (r *Restore) Renewed() int64 { return r.renewed }

// isRestore is true of the records that a restore made. Their command says so.
const isRestore = "LOWER(LEFT(command, 7)) = 'restore'"

// ApplyAs makes the changes as the operation op, in short transactions. One has all of
// an owner's buckets, unless they are global. After each it calls done on its buckets, with
// restored false for one that it left because it has changed since the preview.
//
// The operation's command is made to begin with "restore", by which an undo knows it.
func (r *Restore) ApplyAs(ctx context.Context, op Operation, done func(scope databucket.Scope, key string, restored bool)) error {
	if !strings.HasPrefix(strings.ToLower(op.Command), "restore") {
		op.Command = strings.TrimSuffix("restore: "+op.Command, ": ")
	}
	w, err := r.history.newWriter(ctx, r.search)
	if err != nil {
		return failed("restore", err, restoreGrant)
	}
	err = r.steps.EachRun(func(run []restoreStep, next restoreStep) bool { return next.First && len(run) >= batchSize }, func(steps []restoreStep) error {
		var results []restored
		err := r.history.transact(ctx, op, func(tx *sqlconn.Tx) error {
			results = nil
			for part := range slices.Chunk(steps, batchSize) {
				more, err := r.applySteps(ctx, tx, w, part)
				if results = append(results, more...); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, result := range results {
			err = cmp.Or(err, r.history.toShown(ctx, &result.key))
			done(result.scope, result.key, result.written)
		}
		return err
	})
	return failed("restore", err, restoreGrant)
}

// restored is what became of a step.
type restored struct {
	rowName
	written bool
}

func (r *Restore) applySteps(ctx context.Context, tx *sqlconn.Tx, w rowWriter, steps []restoreStep) (results []restored, err error) {
	ids, rows := make([]int64, len(steps)), make([]*lockedRow, len(steps))
	for i, s := range steps {
		ids[i] = s.Record
	}
	records, err := readExactly(ctx, tx, ids)
	if err != nil {
		return nil, err
	}
	for i, id := range ids {
		rows[i] = &lockedRow{rowName: rowName{records[id].Scope, records[id].Key}}
	}
	if err := r.search.lockRows(ctx, tx, rows); err != nil {
		return nil, err
	}
	clock, err := clockOf(ctx, tx)
	if err != nil {
		return nil, err
	}
	var writes []rowWrite
	for i, s := range steps {
		first, change := records[s.Record], restoreRow
		if s.Nested {
			change = r.restorePath
		}
		write, fits := change(rows[i], first, s, clock)
		if results = append(results, restored{rowName{first.Scope, first.Key}, fits}); fits {
			writes = append(writes, write)
		}
	}
	return results, w.write(ctx, tx, writes)
}

// restoreRow returns the write that restores a row, or false if it has changed since the preview.
func restoreRow(row *lockedRow, first Record, s restoreStep, clock time.Time) (rowWrite, bool) {
	if s.Renewed {
		first.Old.Expires = row.state().Expires
	}
	return rowWrite{row: row, record: first, to: first.Old.asOf(clock), respell: true}, row.fingerprint == s.Preview
}

// Close frees the preview.
func (r *Restore) Close() error { return r.steps.Close() }
