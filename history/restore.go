package history

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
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
	// Left says that it has changed again since the end of the window, and so will not be touched.
	Left bool
}

// A Restore has been previewed, and can be applied. Close it.
type Restore struct {
	history *History
	asTable func(string) string
	steps   *os.File // so that memory does not grow with their number
}

// A step is one Change, in a few bytes.
type step struct {
	Record  int64  // the first since the time, whose old state is the one wanted
	Preview string // the fingerprint of the bucket as it was shown
	First   bool   // of its owner's
}

const restoreGrant = "SELECT, INSERT, UPDATE, DELETE, TRIGGER ON data_buckets, and GRANT SELECT ON " + table

// fingerprint is an expression that is equal for equal states, byte for byte,
// and empty for a bucket that is absent or has expired.
func fingerprint(key, value, expires string) string {
	return fmt.Sprintf("IF(%[3]s = 0 OR %[3]s >= UNIX_TIMESTAMP(), SHA2(CONCAT(%[3]s, ' ', SHA2(CONVERT(%[1]s USING utf8mb4), 256), "+
		"SHA2(CONVERT(%[2]s USING utf8mb4), 256)), 256), '')", key, value, expires)
}

const rowExpires = "IF(b.id IS NULL, NULL, COALESCE(b.expires, 0))"

var rowFingerprint = fingerprint("b.`key`", "COALESCE(b.value, '')", rowExpires)

// Preview works out how to put the buckets that f chooses back as they were at
// f.Since, and calls show on each that differs, owner by owner. It changes nothing.
//
// Unless until is zero, only buckets that changed by then count. If history is
// not whole from f.Since to now, it is [ErrNotCovered].
func (h *History) Preview(ctx context.Context, f Filter, until time.Time, show func(Change) error) (_ *Restore, err error) {
	r := &Restore{history: h}
	if err := h.checkCovers(ctx, f.Since, until); err != nil {
		return nil, failed("restore", err, restoreGrant)
	}
	if r.steps, err = os.CreateTemp("", "databucket-restore-"); err != nil {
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
	switch s, err := h.status(ctx); {
	case err != nil:
		return err
	case len(s.Problems) > 0:
		return fmt.Errorf("%w: %s", ErrNotCovered, strings.Join(s.Problems, "; "))
	case s.Since.IsZero():
		return fmt.Errorf("%w: it is not enabled", ErrNotCovered)
	case at.Before(s.Since):
		return fmt.Errorf("%w: it was enabled or pruned later, and is whole only since %s", ErrNotCovered, s.Since.Format(time.RFC3339Nano))
	case at.After(now):
		return fmt.Errorf("%w: by the database's clock it is in the future", ErrNotCovered)
	case !until.IsZero() && !until.After(at):
		return errors.New("the window ends before it begins")
	}
	return nil
}

// plan compares each bucket's first record with its row, in one snapshot. One
// row's records are in the order of their ids, since each is made under its lock.
func (r *Restore) plan(ctx context.Context, f Filter, until time.Time, show func(Change) error) error {
	s, err := r.history.search(ctx, f)
	if err != nil {
		return err
	}
	r.asTable = s.asTable
	end := "9999-01-01"
	if !until.IsZero() {
		end = sqlTime(until)
	}
	out := bufio.NewWriter(r.steps)
	steps := gob.NewEncoder(out)
	var owner databucket.Scope
	err = r.history.db.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		var o owners.Row
		var c Change
		var next step
		var then, last string
		var thenValue, nowValue sql.NullString
		var thenExpires, nowExpires sql.NullInt64
		err := rows.Scan(&o.Account, &o.Character, &o.NPC, &o.Bot, &o.Zone, &o.Instance, &next.Record, &c.Left, &c.Key,
			&thenValue, &thenExpires, &then, &nowValue, &nowExpires, &next.Preview, &last)
		c.Scope = o.Scope()
		if err != nil || then == next.Preview || c.Key == "" || c.Scope == (databucket.Scope{}) {
			return true, err
		}
		if then != "" {
			c.Then = stateOf(thenValue, thenExpires)
		}
		if next.Preview != "" {
			c.Now = stateOf(nowValue, nowExpires)
		}
		// A row that differs from its last record has changed unseen, and so later.
		c.Left = c.Left || !until.IsZero() && last != next.Preview
		if !c.Left {
			next.First, owner = c.Scope != owner, c.Scope
			err = steps.Encode(next)
		}
		return true, errors.Join(err, show(c))
	}, "SELECT "+owners.Of("g")+", g.first_id, g.later, f.`key`, f.old_value, f.old_expires, "+fingerprint("f.`key`", "f.old_value", "f.old_expires")+
		", b.value, "+rowExpires+", "+rowFingerprint+", "+fingerprint("l.`key`", "l.new_value", "l.new_expires")+
		" FROM (SELECT "+owners.Columns+", MIN(id) AS first_id, MAX(id) AS last_id, MAX(at) > '"+end+"' AS later FROM "+s.from+" WHERE "+s.where+
		" GROUP BY "+owners.Columns+", "+s.asTable("`key`")+" HAVING MIN(at) <= '"+end+"') AS g"+
		" STRAIGHT_JOIN "+table+" AS f ON f.id = g.first_id STRAIGHT_JOIN "+table+" AS l ON l.id = g.last_id"+
		" LEFT JOIN data_buckets AS b FORCE INDEX (`keys`) ON b.`key` = "+s.asTable("f.`key`")+" AND ("+owners.Of("b")+") = ("+owners.Of("g")+")"+
		" ORDER BY "+owners.Of("g")+", g.first_id", s.args...)
	return errors.Join(err, out.Flush())
}

// Apply makes the changes, in one transaction for each owner, and history
// records them like any other. After each it calls done on the owner's buckets,
// with restored false for one that it left because it has changed since the preview.
func (r *Restore) Apply(ctx context.Context, done func(scope databucket.Scope, key string, restored bool)) error {
	steps := gob.NewDecoder(bufio.NewReader(io.NewSectionReader(r.steps, 0, 1<<62)))
	var owned []step
	for {
		var next step
		err := steps.Decode(&next)
		if end := errors.Is(err, io.EOF); end || next.First {
			if err = r.applyOwner(ctx, owned, done); end && err == nil {
				return nil
			}
			owned = owned[:0]
		}
		if err != nil {
			return failed("restore", err, restoreGrant)
		}
		owned = append(owned, next)
	}
}

// A target is a record's old state, in bytes that no connection's character set changes.
type target struct {
	owners.Row
	Name       string
	Key, Value []byte
	Expires    sql.NullInt64
	Live       bool

	restored bool
}

func (r *Restore) applyOwner(ctx context.Context, steps []step, done func(databucket.Scope, string, bool)) error {
	if len(steps) == 0 {
		return nil
	}
	targets := make([]target, len(steps))
	err := r.history.db.Transact(ctx, func(tx *sqlconn.Tx) (err error) {
		for i, s := range steps {
			if targets[i], err = r.applyStep(ctx, tx, s); err != nil {
				return err
			}
		}
		return tx.Commit(ctx)
	})
	if err != nil {
		return err
	}
	for _, t := range targets {
		done(t.Scope(), t.Name, t.restored)
	}
	return nil
}

func (r *Restore) applyStep(ctx context.Context, tx *sqlconn.Tx, s step) (target, error) {
	const text = "CONVERT(? USING utf8mb4)"
	t, err := one[target](ctx, tx, "SELECT "+owners.Columns+", `key` AS name, CAST(`key` AS BINARY) AS `key`, CAST(COALESCE(old_value, '') AS BINARY) AS value, "+
		"old_expires AS expires, "+fingerprint("''", "''", "old_expires")+" <> '' AS live FROM "+table+" WHERE id = ?", s.Record)
	if err != nil {
		return t, err
	}
	if t.Key == nil {
		return t, fmt.Errorf("%w: it was pruned after the preview", ErrNotCovered)
	}
	row, err := one[struct {
		ID          uint64
		Fingerprint string
	}](ctx, tx, "SELECT b.id, "+rowFingerprint+" AS fingerprint FROM data_buckets AS b FORCE INDEX (`keys`) WHERE b.`key` = "+r.asTable(text)+
		" AND "+owners.Selection{Scope: t.Scope()}.Where()+" FOR UPDATE", t.Key)
	if err != nil || row.Fingerprint != s.Preview {
		return t, err
	}
	t.restored, t.Value = true, append([]byte{}, t.Value...) // nil would be NULL
	switch {
	case !t.Live:
		_, err = tx.Exec(ctx, "DELETE FROM data_buckets WHERE id = ?", row.ID)
	case row.ID != 0: // in place, because C++ zones hold on to a row's id
		_, err = tx.Exec(ctx, "UPDATE data_buckets SET `key` = "+text+", value = "+text+", expires = ? WHERE id = ?", t.Key, t.Value, t.Expires, row.ID)
	default:
		_, err = tx.Exec(ctx, "INSERT INTO data_buckets (`key`, value, expires, "+owners.Columns+") VALUES ("+text+", "+text+", ?, "+t.Values()+")", t.Key, t.Value, t.Expires)
		if sqlconn.ServerError(err, sqlconn.Duplicate) {
			tx.Restart() // a zone has just created it
		}
	}
	return t, err
}

// Close frees the preview.
func (r *Restore) Close() error { return errors.Join(r.steps.Close(), os.Remove(r.steps.Name())) }
