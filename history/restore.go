package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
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

// A Restore has been previewed, and can be applied. Close it.
type Restore struct {
	history  *History
	search   search
	steps    *spool[restoreStep]
	owner    databucket.Scope // of the last step
	repeated int64
}

// A restoreStep is one Change, in a few bytes.
type restoreStep struct {
	Record  int64  // the first since the time, whose old state is the one wanted
	Preview string // the fingerprint of the bucket, or of the path, as it was shown
	Nested  bool
	Renewed bool // the path's row had an expiry, and has lived on
	First   bool // of its owner's
}

const restoreGrant = "SELECT, INSERT, UPDATE, DELETE, TRIGGER ON data_buckets, and GRANT SELECT ON " + table

var errBackwardWindow = errors.New("the window ends before it begins")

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
// Unless until is zero, only buckets that changed by then count. If history has
// a gap between f.Since and now, it is [ErrNotCovered]. A restore returns to a
// time, so f cannot have Who, Operation or Until: see [History.PlanUndo].
func (h *History) Preview(ctx context.Context, f Filter, until time.Time, show func(Change) error) (_ *Restore, err error) {
	if f.Who != "" || f.Operation != 0 || !f.Until.IsZero() {
		return nil, failed("restore", errors.New("it takes back every change since a time, so its filter cannot have Who, Operation or Until"), "")
	}
	r := &Restore{history: h}
	if err := h.checkCovers(ctx, f.Since, until); err != nil {
		return nil, failed("restore", err, restoreGrant)
	}
	if r.steps, err = newSpool[restoreStep](); err != nil {
		return nil, failed("restore", err, "")
	}
	// A prune may have begun meanwhile, and it shrinks the coverage before it deletes.
	if err = r.plan(ctx, f, until, show); err == nil {
		err = h.checkCovers(ctx, f.Since, until)
	}
	if err != nil {
		return nil, errors.Join(failed("restore", err, restoreGrant), r.Close())
	}
	return r, nil
}

func (h *History) checkCovers(ctx context.Context, at, until time.Time) error {
	now, err := h.Now(ctx)
	if err != nil {
		return err
	}
	switch s, err := h.inspect(ctx); {
	case err != nil:
		return err
	case len(s.Problems) > 0:
		return fmt.Errorf("%w: %s", ErrNotCovered, strings.Join(s.Problems, "; "))
	case s.Since.IsZero():
		return fmt.Errorf("%w: it is not enabled", ErrNotCovered)
	case at.Before(s.Since):
		return fmt.Errorf("%w: it was enabled or pruned later, and has no gaps only since %s", ErrNotCovered, s.Since.Format(time.RFC3339Nano))
	case at.After(now):
		return fmt.Errorf("%w: by the database's clock it is in the future", ErrNotCovered)
	case !until.IsZero() && !until.After(at):
		return errBackwardWindow
	}
	return nil
}

func (r *Restore) plan(ctx context.Context, f Filter, until time.Time, show func(Change) error) (err error) {
	if r.search, err = r.history.search(ctx, f); err != nil {
		return err
	}
	add := func(c Change, step restoreStep) error {
		if c.Key == "" || c.Scope == (databucket.Scope{}) {
			return nil
		}
		if !c.Left {
			step.First, r.owner = c.Scope != r.owner, c.Scope
			if c.Times > 1 {
				r.repeated++
			}
			if err := r.steps.add(step); err != nil {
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
	return errors.Join(err, r.steps.finish())
}

// planRows compares each bucket's first record with its row, in one snapshot. One
// row's records are in the order of their ids, since each is made under its lock.
func (r *Restore) planRows(ctx context.Context, s search, until time.Time, add func(Change, restoreStep) error) error {
	inWindow := "at <= '" + sqlEnd(until) + "'"
	from, args := s.from("")
	return r.history.db.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		var o owners.Row
		var c Change
		var next restoreStep
		var then, last string
		var replayed bool
		var thenValue, nowValue sql.NullString
		var thenExpires, nowExpires sql.NullInt64
		err := rows.Scan(&o.Account, &o.Character, &o.NPC, &o.Bot, &o.Zone, &o.Instance, &next.Record, &c.Left, &c.Times, &replayed, &c.Key,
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
		// A row that differs from its last record has changed unseen, and so later.
		c.Left = c.Left || !until.IsZero() && last != next.Preview
		return true, add(c, next)
	}, "SELECT "+owners.Of("g")+", g.first_id, g.later, g.times, g.replayed, f.`key`, f.old_value, f.old_expires, "+fingerprint("f.`key`", "f.old_value", "f.old_expires")+
		", b.value, "+rowExpires+", "+rowFingerprint+", "+fingerprint("l.`key`", "l.new_value", "l.new_expires")+
		" FROM (SELECT "+owners.Columns+", MIN(id) AS first_id, MAX(id) AS last_id, NOT MIN("+inWindow+") AS later, SUM("+inWindow+") AS times, MAX("+isReplayed+") AS replayed"+
		from+" GROUP BY "+owners.Columns+", "+s.asTable("`key`")+" HAVING times > 0 OR replayed) AS g"+
		" STRAIGHT_JOIN "+table+" AS f ON f.id = g.first_id STRAIGHT_JOIN "+table+" AS l ON l.id = g.last_id"+
		" LEFT JOIN data_buckets AS b FORCE INDEX (`keys`) ON b.`key` = "+s.asTable("f.`key`")+" AND ("+owners.Of("b")+") = ("+owners.Of("g")+")"+
		" ORDER BY "+owners.Of("g")+", g.first_id", args...)
}

// Repeated counts the buckets to be restored that changed more than once in the
// window. Each may lose an innocent change, which [History.PlanUndo] would keep.
func (r *Restore) Repeated() int64 { return r.repeated }

// Apply makes the changes, in one transaction for each owner, and history
// records them like any other. After each it calls done on the owner's buckets,
// with restored false for one that it left because it has changed since the preview.
func (r *Restore) Apply(ctx context.Context, done func(scope databucket.Scope, key string, restored bool)) error {
	return r.ApplyAs(ctx, Operation{}, done)
}

// ApplyAs is [Restore.Apply] as the operation op, which can then be undone.
func (r *Restore) ApplyAs(ctx context.Context, op Operation, done func(scope databucket.Scope, key string, restored bool)) error {
	err := r.steps.eachRun(func(_ []restoreStep, next restoreStep) bool { return next.First }, func(steps []restoreStep) error {
		return r.applyOwner(ctx, op, steps, done)
	})
	return failed("restore", err, restoreGrant)
}

func (r *Restore) applyOwner(ctx context.Context, op Operation, steps []restoreStep, done func(databucket.Scope, string, bool)) error {
	var scope databucket.Scope
	keys, restored := make([]string, len(steps)), make([]bool, len(steps))
	err := r.history.transact(ctx, op, func(tx *sqlconn.Tx) error {
		for i, s := range steps {
			records, err := r.search.format.readExactly(ctx, tx, []int64{s.Record})
			if err != nil {
				return err
			}
			first, apply := records[s.Record], r.applyRow
			if s.Nested {
				apply = r.applyPath
			}
			scope, keys[i] = first.Scope, first.Key
			if restored[i], err = apply(ctx, tx, first, s); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i := range keys {
		err = cmp.Or(err, r.history.toShown(ctx, &keys[i]))
		done(scope, keys[i], restored[i])
	}
	return err
}

func (r *Restore) applyRow(ctx context.Context, tx *sqlconn.Tx, first Record, s restoreStep) (restored bool, err error) {
	row, err := one[struct {
		ID          uint64
		Fingerprint string
	}](ctx, tx, "SELECT b.id, "+rowFingerprint+" AS fingerprint"+r.search.rowForUpdate(first.Scope), []byte(first.Key))
	if err != nil || row.Fingerprint != s.Preview {
		return false, err
	}
	clock, err := clockOf(ctx, tx)
	if err != nil {
		return false, err
	}
	return true, writeRow(ctx, tx, row.ID, first, first.Old.asOf(clock), true)
}

// Close frees the preview.
func (r *Restore) Close() error { return r.steps.close() }
