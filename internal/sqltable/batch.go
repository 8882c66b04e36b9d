package sqltable

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A receipt is a row of databucket_receipts with a random id. A batch writes its
// number there, in the transaction or the statement that makes its changes. Whoever
// writes to the row next has either waited for that batch or made it fail. So the
// number that it finds is final.

// receiptLife is how long Purge leaves a receipt after its last batch.
const receiptLife = 7 * 24 * time.Hour

var errNoReceipts = needsMigration("a queue needs the table databucket_receipts, and SELECT, INSERT and UPDATE on it")

// nextBatch numbers a new batch.
func nextBatch(r *core.Receipt) {
	if r.ID == 0 || isOld(r) {
		*r = core.Receipt{ID: rand.Uint64()>>1 | 1}
	}
	r.Batch++
	r.Sent = time.Now().Round(0) // the wall clock goes on while a machine sleeps
}

// isOld reports that Purge may have deleted the row, even by a clock that is days ahead.
func isOld(r *core.Receipt) bool { return time.Since(r.Sent) > receiptLife/2 }

func upsertReceipt(r *core.Receipt, batch uint64, change string) string {
	return "INSERT INTO databucket_receipts (id, batch, written) VALUES (" + itoa(r.ID) + ", " + itoa(batch) +
		", UNIX_TIMESTAMP()) ON DUPLICATE KEY UPDATE written = UNIX_TIMESTAMP(), " + change
}

// CheckBatches implements [core.Batches].
func (c *Client) CheckBatches(ctx context.Context) (known bool, refusal error) {
	err := c.Ready(ctx)
	if errors.Is(err, core.ErrSchema) || errors.Is(err, sqlconn.ErrUnsafe) {
		return true, err
	}
	if err == nil {
		_, err = sqlconn.Select[uint64](ctx, c.Conn, "SELECT id FROM databucket_receipts LIMIT 1")
	}
	if sqlconn.MissingTable(err) {
		return true, errNoReceipts
	}
	return err == nil, nil
}

// Batch implements [core.Batches].
func (c *Client) Batch(ctx context.Context, r *core.Receipt, wait bool, body func(core.Tx) error) error {
	if err := c.Ready(ctx); err != nil {
		return err
	}
	m, wrote := batch, false
	if wait {
		m = waitingBatch
	}
	nextBatch(r)
	err := c.transact(ctx, m, func(t *tx) error {
		t.exec(upsertReceipt(r, r.Batch, "batch = "+itoa(r.Batch)))
		wrote = t.Err() == nil
		if sqlconn.MissingTable(t.Err()) {
			return errNoReceipts
		} else if !wrote {
			return t.Err()
		}
		return body(t)
	})
	switch {
	case err == nil:
		r.Stored = true
	case errors.Is(err, core.ErrUnknownOutcome):
	case !wrote || !isBusy(err) && !errors.Is(err, core.ErrNotOwner):
		*r = core.Receipt{} // a session that we have lost may still have the old one locked
	}
	return markForSender(err)
}

// refusesRow reports a failure that is about what a row would contain, and that waiting will not cure.
func refusesRow(err error) bool {
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		return !namesIndex(err, "keys") // in that index, another zone has just created the row
	}
	return errors.Is(err, core.ErrInvalidKey) || errors.Is(err, core.ErrInvalidValue) || sqlconn.RefusesData(err)
}

func markForSender(err error) error {
	switch {
	case errors.Is(err, core.ErrUnknownOutcome):
	case isBusy(err):
		return core.Mark(err, core.ErrBusy)
	case refusesRow(err):
		return core.Mark(err, core.ErrRefused)
	}
	return err
}

// maxAdditions is far below the 61 tables that a statement may join.
const maxAdditions = 20

// AddInPlace implements [core.Batches]. One UPDATE joins the receipt with each of the rows,
// so it changes all of them or none. A transaction would keep a popular counter
// locked for two round trips, and a hundred zones would then stand in line for seconds.
func (c *Client) AddInPlace(ctx context.Context, r *core.Receipt, additions []core.Addition) (bool, error) {
	if len(additions) > maxAdditions {
		return false, nil
	}
	nextBatch(r)
	if !r.Stored {
		if _, err := c.Conn.Exec(ctx, sqlconn.Statement{Query: upsertReceipt(r, r.Batch, "batch = "+itoa(r.Batch))}); err != nil {
			*r = core.Receipt{}
			return false, nil // a batch will say what is wrong
		}
		r.Stored = true
		nextBatch(r)
	}
	// After Outcome has counted a check, this statement can no longer match.
	tables, set, where := "databucket_receipts AS r", "r.batch = "+itoa(r.Batch)+", r.written = UNIX_TIMESTAMP()", "r.id = "+itoa(r.ID)+" AND r.checks = 0"
	var args []any
	for i, a := range additions {
		b := "b" + strconv.Itoa(i)
		number := "CAST(" + b + ".value AS SIGNED)"
		tables += " STRAIGHT_JOIN data_buckets AS " + b + " FORCE INDEX (`keys`)"
		set += fmt.Sprintf(", %s.value = %s + %d", b, number, a.Sum)
		where += fmt.Sprintf(" AND %s.%s AND COALESCE(%[1]s.expires, 0) NOT BETWEEN 1 AND %[3]d AND %s AND %s BETWEEN %d AND %d",
			b, strings.ReplaceAll(AtRow, " AND ", " AND "+b+"."), a.LiveAt-1, IsPlainInteger(b+".value"), number, math.MinInt64-a.Low, math.MaxInt64-a.High)
		args = AppendKey(args, a.RowKey)
	}
	result, err := c.Conn.Exec(ctx, sqlconn.Statement{Query: "UPDATE " + tables + " SET " + set + " WHERE " + where, Args: args})
	if errors.Is(err, core.ErrUnknownOutcome) || isBusy(err) {
		return false, markForSender(c.Failed(err))
	}
	return result.Rows > 0, nil
}

// Outcome implements [core.Batches]. After a failure it can be repeated.
func (c *Client) Outcome(ctx context.Context, r *core.Receipt) (committed bool, err error) {
	var stored []uint64
	err = c.Conn.Transact(ctx, func(tx *sqlconn.Tx) error {
		_, _ = tx.Exec(ctx, upsertReceipt(r, 0, "checks = checks + 1")) // tx keeps any failure
		stored, _ = sqlconn.Select[uint64](ctx, tx, "SELECT batch FROM databucket_receipts WHERE id = "+itoa(r.ID)+forUpdate)
		return tx.Commit(ctx)
	})
	if err != nil {
		return false, errors.New(c.Failed(err).Error()) // which says nothing of the batch
	}
	last := *r
	*r = core.Receipt{} // it has been checked, so AddInPlace could not use it
	if slices.Contains(stored, 0) && (last.Stored || isOld(&last)) {
		return false, core.Mark(errors.New("its receipt has been deleted"), core.ErrUnknownOutcome)
	}
	return slices.Contains(stored, last.Batch), nil
}

// FindBusy implements [core.Batches]. Its statements lock nothing for longer than they run.
func (c *Client) FindBusy(ctx context.Context, keys []core.RowKey) (map[core.ScopeID]bool, error) {
	table, busy := c.Table(), map[core.ScopeID]bool{}
	// This tells a lock on the whole table, as a backup takes, from those on rows.
	_, err := sqlconn.Select[uint64](ctx, c.Conn, "SELECT id FROM data_buckets WHERE FALSE"+forUpdateNow)
	if err != nil || !table.Server.SkipLocked {
		return nil, err
	}
	var absent []core.RowKey
	for part := range table.keysThatFit(keys) {
		l := newLookup(part, table.Match)
		var found [2]map[int]*core.LockedRow
		for i, lock := range []string{"", forUpdate + " SKIP LOCKED"} {
			query, args := l.query("id, NULL, NULL, NULL, FALSE", lock)
			if found[i], err = sqlconn.Read(ctx, c.Conn, func(q sqlconn.Reader) (map[int]*core.LockedRow, error) { return scanLockedRows(q, query, args) }); err != nil {
				return nil, err
			}
		}
		for i, number := range l.numbers {
			if found[0][number] == nil {
				absent = append(absent, part[i])
			} else if found[1][number] == nil {
				busy[part[i].Scope] = true
			}
		}
	}
	if len(absent) == 0 {
		return busy, nil
	}
	free, err := sqlconn.Select[uint64](ctx, c.Conn, "SELECT slot"+fromSlots(slotsOf(table.Match, absent...))+" ORDER BY slot"+forUpdate+" SKIP LOCKED")
	for _, k := range absent {
		for _, slot := range slotsOf(table.Match, k) {
			if _, isFree := slices.BinarySearch(free, slot); !isFree && err == nil {
				busy[k.Scope] = true
			}
		}
	}
	return busy, nil
}

// Rehearse implements [core.Batches].
func (c *Client) Rehearse(ctx context.Context, body func(core.Tx) error) error {
	err := c.transact(ctx, rehearsal, func(t *tx) error { return body(t) })
	if sqlconn.ServerError(err, sqlconn.Duplicate) && c.mayBeRace(ctx, err) {
		return errors.New("another zone has just created the row")
	}
	return markForSender(err)
}

// mayBeRace tells a duplicate in our table, where the operator may have a second
// unique index like `keys`, from one in a table that a trigger writes to.
func (c *Client) mayBeRace(ctx context.Context, duplicate error) bool {
	indexes, err := sqlconn.Select[string](ctx, c.Conn,
		"SELECT DISTINCT index_name FROM information_schema.statistics WHERE non_unique = 0 AND index_name <> 'PRIMARY' AND "+layout.ThisTable)
	return err != nil || slices.ContainsFunc(indexes, func(name string) bool { return namesIndex(duplicate, name) })
}

// PurgeReceipts goes by the server's clock alone, which also wrote them. It reads the
// ids first, since a DELETE that scans would wait for receipts in use.
func (c *Client) PurgeReceipts(ctx context.Context) error {
	old := fmt.Sprintf("written < UNIX_TIMESTAMP() - %d", int(receiptLife.Seconds()))
	for {
		ids, err := sqlconn.Select[uint64](ctx, c.Conn, fmt.Sprintf("SELECT id FROM databucket_receipts WHERE %s LIMIT %d", old, sweepStep))
		if sqlconn.MissingTable(err) {
			return nil
		}
		if len(ids) > 0 {
			_, err = c.Conn.Exec(ctx, sqlconn.Statement{Query: layout.DeleteByID("databucket_receipts", ids) + " AND " + old})
		}
		if err != nil || len(ids) < sweepStep {
			return err
		}
	}
}
