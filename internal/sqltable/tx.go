package sqltable

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A tx implements [core.Tx]. It is one run of a transaction.
type tx struct {
	ctx   context.Context
	table *Table
	conn  *sqlconn.Tx
	mode  mode

	rows        []*core.LockedRow
	byID        map[uint64]*core.LockedRow      // two keys may be one row
	absent      map[core.RowKey]*core.LockedRow // by canonical key
	slots       map[uint64]bool
	highestSlot uint64
	// hasSlots is false in a run after one that found no table of them.
	hasSlots   bool
	mustCommit bool // even if no row has changed
	firstRun   bool

	// These say why the run has failed.
	foundNoSlots bool
	toDelete     []*core.LockedRow // see Renew
	callersFault bool              // so the server's error is not about our tables
}

// A mode says whom a transaction serves.
type mode uint8

const (
	forCaller mode = iota
	// A batch overwrites what it finds absent, so it only shares the slots, in its
	// INSERT. It waits for no row or slot, unless it is a waitingBatch.
	batch
	waitingBatch
	rehearsal // a batch that rolls back
)

func (m mode) waits() bool { return m == forCaller || m == waitingBatch }

// Transact implements [core.Backend].
func (c *Client) Transact(ctx context.Context, body func(core.Tx) error) error {
	return c.transact(ctx, forCaller, func(t *tx) error { return body(t) })
}

func (c *Client) transact(ctx context.Context, m mode, body func(*tx) error) error {
	for hasSlots := true; ; {
		var t *tx
		err := c.Conn.Transact(ctx, func(conn *sqlconn.Tx) error {
			if t != nil && m != forCaller && (refusesRow(t.conn.Err()) || !m.waits() && isBusy(t.conn.Err())) {
				return conn.Fail(t.conn.Err()) // its sender knows better what to try next
			}
			earlier := t
			t = &tx{
				ctx: ctx, table: c.Table(), conn: conn, mode: m, hasSlots: hasSlots, mustCommit: m != forCaller, firstRun: earlier == nil,
				byID: map[uint64]*core.LockedRow{}, absent: map[core.RowKey]*core.LockedRow{}, slots: map[uint64]bool{},
			}
			if earlier != nil && len(earlier.slots) > 1 {
				t.lockSlots(slices.Sorted(maps.Keys(earlier.slots))) // see lockForCaller
			}
			return body(t)
		})
		switch {
		case t == nil:
			return c.Failed(err)
		case t.foundNoSlots:
			hasSlots = false
		case t.toDelete != nil:
			if err := c.deleteExpired(ctx, t.toDelete); err != nil {
				return Harmless(err)
			}
		case t.conn.Err() == nil || t.callersFault:
			if sqlconn.Unavailable(t.conn.Err()) {
				c.failures.Add(1)
			}
			return err
		default:
			return c.Failed(err)
		}
	}
}

func (t *tx) Err() error { return t.conn.Err() }

func (t *tx) Fail(err error) error {
	t.callersFault = t.callersFault || err != nil && t.Err() == nil
	return t.conn.Fail(err)
}

func (t *tx) Fence() { t.mustCommit = t.mustCommit || t.table.Server.Cluster }

// exec leaves its failure for the next step to report.
func (t *tx) exec(query string, args ...any) { _, _ = t.conn.Exec(t.ctx, query, args...) }

func (t *tx) Exec(query string, args ...any) (result sql.Result, err error) {
	err = t.runCallersSQL(func() error {
		result, err = t.conn.Exec(t.ctx, query, args...)
		return err
	})
	return result, err
}

func (t *tx) Select(dest any, query string, args ...any) error {
	return t.runCallersSQL(func() error {
		// The query may outlive this call, and so must not have dest itself.
		to := reflect.ValueOf(dest).Elem()
		rows, err := sqlconn.Read(t.ctx, t.conn, func(q sqlconn.Reader) (reflect.Value, error) {
			rows := reflect.New(to.Type())
			return rows, q.Select(rows.Interface(), query, args...)
		})
		if err == nil {
			to.Set(rows.Elem())
		}
		return err
	})
}

func (t *tx) runCallersSQL(statement func() error) error {
	if err := t.Err(); err != nil {
		return err
	}
	t.mustCommit = true // the statement may change anything
	err := statement()
	t.callersFault = err != nil
	return err
}

var errRenewing = errors.New("an expired row must be deleted first, and then the transaction runs again")

// Renew guards against a C++ zone. When that reads an expired row it deletes it by
// key. Its DELETE would wait for our lock, and then remove what we have committed.
func (t *tx) Renew(rows ...*core.LockedRow) error {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *core.LockedRow) bool { return !r.Before.Expired(r.Draft.Now) })
	if len(rows) == 0 || t.Err() != nil {
		return t.Err()
	}
	t.toDelete = rows
	return t.Fail(errRenewing)
}

func (c *Client) deleteExpired(ctx context.Context, rows []*core.LockedRow) error {
	var ids []uint64
	var now int64
	for _, r := range rows {
		ids, now = append(ids, r.ID), max(now, r.Draft.Now)
	}
	_, err := c.deleteIDs(ctx, nil, ids, expired, []any{now - 1}, nil)
	return err
}

func (t *tx) Commit(holds, readHolds []*core.Hold, last func() error) error {
	var changes []Change
	var unchanged []uint64
	for _, r := range t.rows {
		if err := t.checkEdits(r); err != nil {
			return err
		}
		if after := r.Draft.Row(); after != r.Before {
			changes = append(changes, Change{ID: r.ID, RowKey: r.Key, Row: after})
		} else if r.ID != 0 {
			unchanged = append(unchanged, r.ID)
		}
	}
	if len(changes) == 0 && !t.mustCommit { // and so it cannot end in doubt
		return cmp.Or(lostError(selectLost(t.ctx, t.conn, holds, ShareLock)), t.conn.Rollback(t.ctx))
	}
	if err := t.save(changes); err != nil || t.mode == rehearsal {
		return t.conn.Rollback(t.ctx)
	}
	if t.table.Server.Cluster {
		t.touch(unchanged)
	}
	// The holds come last, so that a zone which stalls earlier cannot delay an Acquire.
	if holds = slices.Concat(holds, readHolds); len(holds) > 0 && t.mode != forCaller {
		t.conn.LimitSilence(t.ctx)
	}
	if err := cmp.Or(lockHolds(t.ctx, t.conn, t.table, holds), t.Err()); err != nil {
		return err
	}
	if err := last(); err != nil {
		return err
	}
	return t.conn.Commit(t.ctx)
}

// save runs the transaction again if a writer that has not waited for our slots has
// just created one of the rows.
func (t *tx) save(changes []Change) error {
	if err := t.Err(); err != nil {
		return err
	}
	w := Writer{server: t.table.Server, match: t.table.Match}
	if t.hasSlots && t.mode != forCaller {
		if w.slotLock = shareLockNow; t.mode.waits() {
			w.slotLock = ShareLock
		}
	}
	err := w.Save(t.ctx, t.conn, changes)
	t.foundNoSlots = w.slotLock != "" && sqlconn.MissingTable(err)
	if sqlconn.ServerError(err, sqlconn.Duplicate) && !namesIndex(err, "PRIMARY") {
		t.conn.Restart()
	}
	return err
}

// touch makes writes of what the transaction has only locked. A cluster certifies
// writes only, so two nodes could each change what the other had read. A row is
// changed, and changed back. (NULL comes back as 0, which means the same.)
func (t *tx) touch(unchanged []uint64) {
	for range 2 {
		for part := range slices.Chunk(unchanged, maxRowsPerStatement) {
			t.exec("UPDATE " + byID + " SET expires = COALESCE(expires, 0) ^ (" + layout.TouchBit + ") WHERE id IN " + numberList(part))
		}
	}
	for part := range slices.Chunk(slices.Sorted(maps.Keys(t.slots)), maxRowsPerStatement) {
		t.exec(touchSlots(part))
	}
}

// checkEdits vets a row whose JSON has been rewritten.
func (t *tx) checkEdits(r *core.LockedRow) error {
	switch charsets := t.table.Charsets; {
	case !r.Draft.Edited():
		return nil
	case r.Lossy:
		return fmt.Errorf("%w: %s has text that the connection's character set, %s, cannot spell", core.ErrInvalidValue, core.Quote(r.Key.Key), charsets.Conn)
	default:
		return charsets.CheckValue(r.Draft.Row().Value)
	}
}
