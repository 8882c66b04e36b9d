package databucket

import (
	"context"
	"database/sql"
	"errors"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
)

// A repository is the [core.Backend] of a real database. This file has its SQL for one
// row, and bulkload.go its query for whole owners. The rest is internal/sqltable's.
//
// The writes rely only on what no trigger can falsify: that an INSERT succeeded or met
// a duplicate, and that a WHERE matched or did not. They update first and insert only
// what seems absent, because even an INSERT that is refused uses up an id, and C++
// zones lose writes once ids pass 32 bits.
type repository struct {
	*sqltable.Client
	reader *rowReader
}

// A rowReader is the reads by key of a store and its forks.
type rowReader struct {
	waiting  sqlconn.Gatherer[core.RowKey, core.Row]
	prepared *sqlconn.Prepared // nil without WithPreparedReads
}

const selectRow = "SELECT value, expires FROM data_buckets WHERE " + sqltable.AtRow

func newRowReader(pool *sqlconn.Pool, db *sqltable.DB, set *settings) *rowReader {
	r := new(rowReader)
	r.waiting.One, r.waiting.Many = r.selectOne, db.SelectRows
	if set.preparedReads {
		r.prepared = pool.Prepare(selectRow, set.clock, set.log)
	}
	return r
}

func (r *rowReader) repositories(c *sqltable.Client) (calls, background core.Backend) {
	return &repository{c, r}, &repository{c.Background(), r}
}

// Get reads one row. A key that the table's character set cannot store fails its
// whole query. So only ASCII keys may share a query with other callers' reads.
func (r *repository) Get(ctx context.Context, k core.RowKey) (found core.Row, err error) {
	if r.Table().Match.IsASCII(k.Key) {
		found, err = r.reader.waiting.Get(ctx, r.Conn, k)
	} else {
		found, err = sqlconn.Read(ctx, r.Conn, func(q sqlconn.Reader) (core.Row, error) { return r.reader.selectOne(q, k) })
	}
	return found, r.Failed(err)
}

func (r *rowReader) selectOne(q sqlconn.Reader, k core.RowKey) (found core.Row, err error) {
	found = core.NoRow
	scan := func(rows *sql.Rows) error {
		var s sqltable.Stored
		err := rows.Scan(&s.Value, &s.Expires)
		found = s.Row()
		return err
	}
	if r.prepared != nil {
		err = r.prepared.Each(q, scan, atRow(k)...)
	} else {
		err = q.Each(scan, selectRow, atRow(k)...)
	}
	return found, err
}

// atRow returns the arguments of sqltable.AtRow, and then more.
func atRow(k core.RowKey, more ...any) []any {
	return append(sqltable.AppendKey(make([]any, 0, 7+len(more)), k), more...)
}

const (
	setRow    = "UPDATE " + sqltable.ByKey + " SET value = ?, expires = ? WHERE " + sqltable.AtRow
	keepRow   = "UPDATE " + sqltable.ByKey + " SET value = ?, expires = IF(" + sqltable.Live + ", expires, ?) WHERE " + sqltable.AtRow
	deleteRow = "DELETE data_buckets FROM " + sqltable.ByKey + " WHERE " + sqltable.AtRow

	// Under the collation 'B' = 'b ', and a latin1 column has other bytes.
	hasValue = " AND CAST(CONVERT(COALESCE(value, '') USING utf8mb4) AS BINARY) = CAST(CONVERT(? USING utf8mb4) AS BINARY)"
	hasRow   = hasValue + " AND COALESCE(expires, 0) = ?"
	isLive   = " AND " + sqltable.Live
)

// Write makes a flat key's change in one statement where it can. Each such shortcut
// leaves whatever is unusual to modify.
func (r *repository) Write(ctx context.Context, a *core.Attempt) (after core.Row, err error) {
	// Nobody needs the row of an owner that is neither loaded nor held, so a statement
	// may change that without knowing it.
	blind, done := !a.Loaded && len(a.Holds) == 0, false
	switch {
	case a.Nested(): // has no shortcut
	case a.Call == core.Set && (blind || !a.Keep):
		after, done, err = r.set(ctx, a)
	case a.Call == core.Delete:
		return r.delete(ctx, a)
	case a.Call == core.Incr && blind && a.Delta != 0:
		done, err = r.incr(ctx, a)
	// A caller's own pool may not count an UPDATE that changes nothing.
	case a.Call == core.CompareAndSwap && blind && (a.Old != a.Value || !r.Table().Server.Borrowed):
		a.OK, err = r.update(ctx, a, a.Write, isLive+hasValue, a.Now-1, a.Old)
		done = true
		if a.OK && !a.Keep {
			after = a.Row()
		}
	}
	switch {
	case err != nil:
		return core.UnknownRow, err
	case done:
		return after, nil
	}
	return r.modify(ctx, a)
}

// set tries an UPDATE, then an INSERT, and after a duplicate the UPDATE again. It starts
// with the INSERT if the cache says that the row is absent. If it is not done, modify takes
// over. The row that it returns is unknown if it may have kept an old expiry.
func (r *repository) set(ctx context.Context, a *core.Attempt) (after core.Row, done bool, err error) {
	if !a.Keep {
		after = a.Row()
	}
	guess := a.Guess
	a.Guess = core.UnknownRow // if modify is needed, the guess was wrong
	if guess.State != core.Absent {
		// On a caller's pool, 0 rows may be a row that had this value. An INSERT would use an id to find out.
		if done, err = r.update(ctx, a, a.Write, ""); done || err != nil || r.Table().Server.Borrowed {
			return after, done, err
		}
	}
	if done, err = r.insert(ctx, a, a.Row()); done || err != nil {
		return a.Row(), done, err
	}
	done, err = r.update(ctx, a, a.Write, "")
	return after, done, err
}

// update stores w's value in the attempt's row, if that exists and meets a further condition.
func (r *repository) update(ctx context.Context, a *core.Attempt, w core.Write, condition string, more ...any) (matched bool, err error) {
	query, args := setRow, []any{w.Value, int64(w.Expires)}
	if w.Keep {
		query, args = keepRow, []any{w.Value, a.Now - 1, int64(w.Expires)}
	}
	return r.changeRow(ctx, a.Holds, query+condition, append(sqltable.AppendKey(args, a.RowKey), more...)...)
}

// delete leaves an expired row to Purge, so that the count says what existed.
func (r *repository) delete(ctx context.Context, a *core.Attempt) (after core.Row, err error) {
	a.OK, err = r.changeRow(ctx, a.Holds, deleteRow+isLive, atRow(a.RowKey, a.Now-1)...)
	switch {
	case err != nil:
		return core.UnknownRow, err
	case !a.OK && a.Guess.Expired(a.Now):
		return a.Guess, nil
	}
	return core.NoRow, nil
}

// These are 0. A hold's check ORs one into the owner's id, so the server must work it out
// first, and therefore locks the hold only after the row.
const (
	afterOwnRow = "(data_buckets.id & 0)"
	// afterAnyRow is for an INSERT, which would otherwise wait later, on the duplicate.
	afterAnyRow = "(SELECT COUNT(*) & 0 FROM (SELECT 1 FROM " + sqltable.ByKey + " WHERE " + sqltable.AtRow + " LIMIT 1" + sqltable.ShareLock + ") AS existing)"
)

// changeRow runs an UPDATE or DELETE of one row that ends in a WHERE, and reports whether it
// matched. For an acquired owner the statement is, in short:
//
//	UPDATE data_buckets SET … WHERE <the row>
//	  AND (SELECT token FROM databucket_holds WHERE owner = 42 | afterOwnRow LOCK IN SHARE MODE) <=> <our token>
func (r *repository) changeRow(ctx context.Context, holds []*core.Hold, query string, args ...any) (matched bool, err error) {
	if r.Table().Server.Cluster {
		// A statement's own check takes a lock that other nodes do not see.
		n, err := r.ExecHeld(ctx, holds, sqlconn.Statement{Query: query, Args: args})
		return n > 0, r.Failed(err)
	}
	result, err := r.Conn.Exec(ctx, sqlconn.Statement{Query: query + sqltable.StillHeld(holds, afterOwnRow), Args: args})
	if err == nil && result.Rows == 0 {
		return false, r.CheckHolds(ctx, holds)
	}
	return err == nil, r.Failed(err)
}

// insert returns false if the row exists. It waits for the transactions that have found
// the key absent, unless the database has no table of slots yet.
func (r *repository) insert(ctx context.Context, a *core.Attempt, next core.Row) (bool, error) {
	err := r.tryInsert(ctx, a, next, true)
	if sqlconn.MissingTable(err) {
		err = r.tryInsert(ctx, a, next, false)
	}
	switch {
	case sqlconn.ServerError(err, sqlconn.Duplicate):
		return false, nil
	case sqlconn.ServerError(err, sqltable.OutOfRange) && len(a.Holds) > 0:
		return false, r.CheckHolds(ctx, a.Holds)
	}
	return err == nil, r.Failed(err)
}

// tryInsert hides its locks in the value of expires, so that it needs no transaction.
// For an acquired owner the statement is, in short:
//
//	INSERT INTO data_buckets VALUES (…, <expires> & FailUnless(
//	  (SELECT token FROM databucket_holds
//	    WHERE owner = 42 | <0, after locking the slot> | afterAnyRow LOCK IN SHARE MODE) <=> <our token>))
//
// A lost hold makes FailUnless overflow, which is the OutOfRange that insert looks for.
func (r *repository) tryInsert(ctx context.Context, a *core.Attempt, next core.Row, withSlot bool) error {
	table, holds, afterSlot := r.Table(), a.Holds, "0"
	var statements []sqlconn.Statement
	if withSlot && table.Server.Cluster {
		statements = append(statements, sqlconn.Statement{Query: table.TouchSlot(a.RowKey)})
	} else if withSlot {
		afterSlot = table.AfterSlot(a.RowKey)
	}
	expires, args := "? | "+afterSlot, atRow(a.RowKey, next.Value, int64(next.Expires))
	// The statement checks its holds itself, unless afterAnyRow would lock a gap. INSERT ...
	// SELECT would be plainer, but on MariaDB it locks out all other inserts.
	if s := table.Server; len(holds) > 0 && s.ReadCommitted && !s.Borrowed && !s.Cluster {
		expires = "? & " + sqltable.FailUnless("TRUE"+sqltable.StillHeld(holds, afterSlot+" | "+afterAnyRow))
		for range holds {
			args = sqltable.AppendKey(args, a.RowKey)
		}
		holds = nil // so that ExecHeld opens no transaction for them
	}
	insert := sqlconn.Statement{Query: sqltable.InsertInto + "(?, ?, ?, ?, ?, ?, ?, ?, " + expires + ")", Args: args}
	_, err := r.ExecHeld(ctx, holds, append(statements, insert)...)
	return err
}

// incrRow reports the sum through LAST_INSERT_ID, with its top bit flipped: a
// reply of 0 costs a second trip, and 0 is a common sum. It fails on any text but a
// plain number. It assigns expires last, so that every test sees the old expiry.
var incrRow = "UPDATE " + sqltable.ByKey + " SET value = CAST(LAST_INSERT_ID(" +
	sqltable.FailUnless(sqltable.WasExpired+" OR "+sqltable.IsPlainInteger("value")) +
	" & (IF(" + sqltable.WasExpired + ", 0, CAST(value AS SIGNED)) + ?) ^ " + topBitSQL + ") ^ " + topBitSQL + " AS SIGNED)," +
	" expires = IF(" + sqltable.WasExpired + ", ?, expires) WHERE " + sqltable.AtRow

const (
	topBit    = 1 << 63
	topBitSQL = "9223372036854775808"
)

func (r *repository) incr(ctx context.Context, a *core.Attempt) (done bool, err error) {
	over := a.Now - 1
	result, err := r.Conn.Exec(ctx, sqlconn.Statement{
		Query: incrRow, Args: sqltable.AppendKey([]any{over, over, a.Delta, over, int64(a.Expires)}, a.RowKey), SetsID: true,
	})
	switch {
	case sqlconn.ServerError(err, sqltable.OutOfRange, sqltable.TruncatedNumber):
	case err != nil || result.Rows > 0:
		a.Sum = int64(result.ID ^ topBit)
		return true, r.Failed(err)
	default:
		a.Guess = core.NoRow
	}
	return false, nil
}

// maxGuesses is how often a write may lose a race before it locks its row.
const maxGuesses = 3

// modify applies the attempt's edit to its row atomically.
//
// It writes on condition that the row is still what Edit was given. If Edit
// changes nothing there is no statement to check that, so it needs a real read.
func (r *repository) modify(ctx context.Context, a *core.Attempt) (core.Row, error) {
	before := a.Guess
	for range maxGuesses {
		guessed := before.State != core.Unknown
		if !guessed {
			var err error
			if before, err = r.getHeld(ctx, a); err != nil {
				return core.UnknownRow, err
			}
		}
		d := core.NewDraft(before, a.Now)
		err := a.Edit(a, &d)
		after := d.Row()
		if err == nil && d.Edited() {
			err = r.Table().Charsets.CheckValue(after.Value)
		}
		if err == nil && after != before {
			if done, err := r.replace(ctx, a, before, after); err != nil {
				return core.UnknownRow, err
			} else if done {
				return after, nil
			}
		} else if !guessed {
			return before, err
		}
		before = core.UnknownRow
	}
	return r.modifyInTransaction(ctx, a)
}

// replace turns a row from before into after, and returns false if it was not before.
func (r *repository) replace(ctx context.Context, a *core.Attempt, before, after core.Row) (bool, error) {
	remove := func() (bool, error) {
		return r.changeRow(ctx, a.Holds, deleteRow+hasRow, atRow(a.RowKey, before.Value, int64(before.Expires))...)
	}
	switch {
	case after.State == core.Absent:
		return remove()
	case before.State == core.Absent:
	case a.Call == core.SetIfAbsent && before.Expired(a.Now): // see core.Tx.Renew
		if gone, err := remove(); !gone {
			return false, sqltable.Harmless(err)
		}
	default:
		return r.update(ctx, a, core.Write{Value: after.Value, Expires: after.Expires}, hasRow, before.Value, int64(before.Expires))
	}
	return r.insert(ctx, a, after)
}

func (r *repository) modifyInTransaction(ctx context.Context, a *core.Attempt) (after core.Row, err error) {
	err = r.Transact(ctx, func(tx core.Tx) error {
		rows, err := tx.Lock([]core.RowKey{a.RowKey}, a.Now)
		if err == nil && a.Call == core.SetIfAbsent {
			err = tx.Renew(rows...)
		}
		if err == nil {
			err = a.Edit(a, &rows[0].Draft)
		}
		if err != nil {
			return err
		}
		after = rows[0].Draft.Row()
		return tx.Commit(a.Holds, nil, func() error { return nil })
	})
	if err != nil {
		return core.UnknownRow, err
	}
	return after, nil
}

// getHeld is Get that also checks the attempt's holds.
func (r *repository) getHeld(ctx context.Context, a *core.Attempt) (core.Row, error) {
	if len(a.Holds) == 0 {
		return r.Get(ctx, a.RowKey)
	}
	found, err := sqlconn.Select[struct {
		sqltable.Stored
		Lost int
		ID   sql.Null[uint64]
	}](ctx, r.Conn, "SELECT "+sqltable.FirstLost(a.Holds)+" AS lost, id, value, expires FROM (SELECT 1) AS one LEFT JOIN "+sqltable.ByKey+" ON "+sqltable.AtRow, atRow(a.RowKey)...)
	switch {
	case err != nil:
		return core.UnknownRow, r.Failed(err)
	case len(found) != 1:
		return core.UnknownRow, r.Failed(errors.New("the server sent no row where it must send one"))
	case found[0].Lost > 0:
		return core.UnknownRow, core.LostHoldError{Hold: a.Holds[found[0].Lost-1]}
	case !found[0].ID.Valid:
		return core.NoRow, nil
	}
	return found[0].Row(), nil
}
