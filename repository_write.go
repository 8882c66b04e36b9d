package databucket

import (
	"context"
	"database/sql"
	"errors"
	"strconv"

	"github.com/databucket/databucket/internal/sqlconn"
)

// The writes here rely only on what no trigger can falsify: that an INSERT
// succeeded or met a duplicate, and that a WHERE matched or did not. They update
// first and insert only what seems absent, because even an INSERT that is
// refused uses up an id, and C++ zones lose writes once ids pass 32 bits.
//
// Which path serves a write to one row ("blind" is an owner that is neither
// loaded nor held, so that nobody needs the row back):
//
//	call                             path     statements
//	Set on a store from New, unheld  upsert   INSERT … ON DUPLICATE KEY UPDATE
//	any other Set                    set      UPDATE; INSERT if there is no row
//	Delete                           delete   DELETE
//	blind Incr                       incr     UPDATE that adds in SQL
//	blind CompareAndSwap             swap     UPDATE if the value matches
//	all else, and every nested key   modify   guess or read the row; write it if unchanged
//	modify, after three lost races   a transaction that locks the row
//
// A Set with KeepExpiry that is not blind also goes to modify.

const (
	insertInto = "INSERT INTO data_buckets (`key`, " + scopeColumns + ", value, expires) VALUES "
	rowValues  = "(?, ?, ?, ?, ?, ?, ?, ?, ?)"
	setRow     = "UPDATE " + byKey + " SET value = ?, expires = ? WHERE " + atRow
	deleteRow  = "DELETE data_buckets FROM " + byKey + " WHERE " + atRow
	keepRow    = "UPDATE " + byKey + " SET value = ?, expires = IF(" + liveSQL + ", expires, ?) WHERE " + atRow

	// Under the collation 'B' = 'b ', and a latin1 column has other bytes.
	hasValue = "CAST(CONVERT(COALESCE(value, '') USING utf8mb4) AS BINARY) = CAST(CONVERT(? USING utf8mb4) AS BINARY)"
	hasRow   = hasValue + " AND COALESCE(expires, 0) = ?"
)

// failUnless is an expression with all 64 bits set if condition is true. If it
// is not, the sum overflows, and the statement fails with errOutOfRange. That
// says "no" where a WHERE cannot, or where 0 rows already means something else.
func failUnless(condition string) string { return "(~0 + ((" + condition + ") IS NOT TRUE))" }

// write makes one call's change, and returns the row as it now is.
func (r *repository) write(ctx context.Context, a attempt) (row, error) {
	if a.shortcut != nil && !a.nested() {
		if after, done, err := a.shortcut(&a); done || err != nil {
			return after, err
		}
	}
	return r.modify(ctx, &a)
}

// These are 0, and make a statement lock its holds only after its row.
const (
	afterOwnRow = "(data_buckets.id & 0)"
	// afterAnyRow is for an INSERT, which would otherwise wait later, on the duplicate.
	afterAnyRow = "(SELECT COUNT(*) & 0 FROM (SELECT 1 FROM " + byKey + " WHERE " + atRow + " LIMIT 1" + shareLock + ") AS existing)"
)

// insert returns false if the row exists.
func (r *repository) insert(ctx context.Context, a *attempt, next row) (bool, error) {
	s := sqlconn.Statement{Query: insertInto + rowValues, Args: a.args(next.value, int64(next.expires))}
	var err error
	switch server := r.db.table.server; {
	case len(a.holds) == 0:
		_, err = r.client.Exec(ctx, s)
	case server.Cluster || !server.ReadCommitted: // in the second case, afterAnyRow would lock a gap
		_, err = r.execThenCheck(ctx, a.holds, s)
	default:
		// INSERT ... SELECT would do, but on MariaDB it locks out all other inserts.
		s.Query = insertInto + "(?, ?, ?, ?, ?, ?, ?, ?, ? & " + failUnless("TRUE"+stillHeld(a.holds, afterAnyRow)) + ")"
		for range a.holds {
			s.Args = a.appendArgs(s.Args)
		}
		if _, err = r.client.Exec(ctx, s); sqlconn.ServerError(err, errOutOfRange) {
			return false, r.checkHolds(ctx, a.holds)
		}
	}
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		return false, nil
	}
	return err == nil, r.failed(err)
}

// changeRow runs an UPDATE or DELETE of one row that ends in a WHERE, and reports whether it matched.
func (r *repository) changeRow(ctx context.Context, holds []*hold, query string, args ...any) (matched bool, err error) {
	if r.db.table.server.Cluster {
		// A statement's own check takes a lock that other nodes do not see.
		n, err := r.change(ctx, holds, sqlconn.Statement{Query: query, Args: args})
		return n > 0, err
	}
	result, err := r.client.Exec(ctx, sqlconn.Statement{Query: query + stillHeld(holds, afterOwnRow), Args: args})
	if err == nil && result.Rows == 0 {
		return false, r.checkHolds(ctx, holds)
	}
	return err == nil, r.failed(err)
}

// change runs an UPDATE or DELETE of any rows, and returns how many it matched.
func (r *repository) change(ctx context.Context, holds []*hold, s sqlconn.Statement) (int64, error) {
	if len(holds) > 0 {
		n, err := r.execThenCheck(ctx, holds, s)
		return n, r.failed(err)
	}
	result, err := r.client.Exec(ctx, s)
	return result.Rows, r.failed(err)
}

// execThenCheck runs a write in a transaction, which commits if the holds are good.
func (r *repository) execThenCheck(ctx context.Context, holds []*hold, s sqlconn.Statement) (matched int64, err error) {
	err = r.client.Transact(ctx, func(tx *sqlconn.Tx) error {
		reply, err := tx.Exec(ctx, s.Query, s.Args...)
		if err != nil {
			return err
		}
		if matched, err = reply.RowsAffected(); err != nil {
			return err
		}
		if err := r.lockHolds(ctx, tx, holds); err != nil {
			return err
		}
		return tx.Commit(ctx)
	})
	if err != nil {
		return 0, err
	}
	return matched, nil
}

// set stores a flat key. The row that it returns is unknown if it may have kept an old expiry.
func (r *repository) set(ctx context.Context, a *attempt) (after row, done bool, err error) {
	if !a.keep {
		after = a.row()
	}
	switch {
	case !r.db.table.inspected && len(a.holds) == 0:
		return after, true, r.upsert(ctx, a)
	case a.keep && !a.blind():
		return row{}, false, nil
	}
	if a.guess.state != absent {
		if done, err = r.update(ctx, a, a.write, ""); done || err != nil {
			return after, done, err
		}
	}
	if done, err = r.insert(ctx, a, a.row()); done || err != nil {
		return a.row(), done, err
	}
	a.guess = row{}
	done, err = r.update(ctx, a, a.write, "")
	return after, done, err
}

// update stores w's value in the attempt's row, if that exists and meets a further condition.
func (r *repository) update(ctx context.Context, a *attempt, w write, condition string, more ...any) (matched bool, err error) {
	query, args := setRow, []any{w.value, int64(w.expires)}
	if w.keep {
		query, args = keepRow, []any{w.value, a.now - 1, int64(w.expires)}
	}
	return r.changeRow(ctx, a.holds, query+condition, append(a.appendArgs(args), more...)...)
}

// upsert is the Set of a store from New, whose users' sqlmock tests match it.
func (r *repository) upsert(ctx context.Context, a *attempt) error {
	expires, args := "VALUES(expires)", a.args(a.value, int64(a.expires))
	if a.keep {
		expires, args = "IF("+liveSQL+", data_buckets.expires, "+expires+")", append(args, a.now-1)
	}
	query := insertInto + rowValues + " ON DUPLICATE KEY UPDATE value = VALUES(value), expires = " + expires
	_, err := r.client.Exec(ctx, sqlconn.Statement{Query: query, Args: args})
	return r.failed(err)
}

// delete leaves an expired row to Purge, so that the count says what existed.
func (r *repository) delete(ctx context.Context, a *attempt) (existed bool, after row, err error) {
	// Left to choose, a server may take another index, and deadlock with an UPDATE.
	query := deleteRow
	if !r.db.table.inspected {
		query = "DELETE FROM data_buckets WHERE " + atRow // which users' sqlmock tests match
	}
	existed, err = r.changeRow(ctx, a.holds, query+" AND "+liveSQL, a.args(a.now-1)...)
	if !existed && a.guess.state == present && !a.guess.live(a.now) {
		return false, a.guess, err
	}
	return existed, row{state: absent}, err
}

// swap is a blind compare-and-swap of a flat key. If the row did not hold old,
// what it holds stays unknown.
func (r *repository) swap(ctx context.Context, a *attempt, old string) (swapped bool, after row, err error) {
	swapped, err = r.update(ctx, a, a.write, " AND "+liveSQL+" AND "+hasValue, a.now-1, old)
	if swapped && !a.keep {
		after = a.row()
	}
	return swapped, after, err
}

// incrRow reports the sum through LAST_INSERT_ID, with its top bit flipped: a
// reply of 0 costs a second trip, and 0 is a common sum. It adds only to a
// number that survives a round trip through CAST, and fails on any other text.
// It assigns expires last, so that every test sees the old expiry.
var incrRow = "UPDATE " + byKey + " SET value = CAST(LAST_INSERT_ID(" +
	failUnless(wasExpired+" OR CAST(CAST(value AS SIGNED) AS BINARY) = CAST(value AS BINARY)") +
	" & (IF(" + wasExpired + ", 0, CAST(value AS SIGNED)) + ?) ^ " + topBitSQL + ") ^ " + topBitSQL + " AS SIGNED)," +
	" expires = IF(" + wasExpired + ", ?, expires) WHERE " + atRow

const (
	topBit    = 1 << 63
	topBitSQL = "9223372036854775808"
)

// incr adds delta to a counter blindly. It leaves whatever is unusual to modify.
func (r *repository) incr(ctx context.Context, a *attempt, delta int64) (sum int64, done bool, err error) {
	if !a.blind() || delta == 0 {
		return 0, false, nil
	}
	over := a.now - 1
	result, err := r.client.Exec(ctx, sqlconn.Statement{
		Query: incrRow, Args: a.appendArgs([]any{over, over, delta, over, int64(a.expires)}), SetsID: true,
	})
	switch {
	case sqlconn.ServerError(err, errOutOfRange, errTruncatedNumber):
	case err != nil || result.Rows > 0:
		return int64(result.ID ^ topBit), true, r.failed(err)
	default:
		a.guess = row{state: absent}
	}
	return 0, false, nil
}

// maxGuesses is how often a write may lose a race before it locks its row.
const maxGuesses = 3

// modify applies the attempt's edit to its row atomically, and returns the row
// as it now is, also with the edit's own error.
//
// It writes on condition that the row is still what edit was given. If edit
// changes nothing there is no statement to check that, so it needs a real read.
func (r *repository) modify(ctx context.Context, a *attempt) (row, error) {
	before := a.guess
	for range maxGuesses {
		guessed := before.state != unknown
		if !guessed {
			var err error
			if before, err = r.getHeld(ctx, a); err != nil {
				return row{}, err
			}
		}
		d := draft{base: before, now: a.now}
		err := a.edit(&d, a.write)
		after := d.row()
		if err == nil && d.edited {
			err = r.db.table.text.checkValue(after.value)
		}
		if err == nil && after != before {
			if done, err := r.replace(ctx, a, before, after); err != nil {
				return row{}, err
			} else if done {
				return after, nil
			}
		} else if !guessed {
			return before, err
		}
		before = row{}
	}
	var after row
	err := r.transact(ctx, func(t *transaction) error {
		locked, err := t.lock([]rowKey{a.rowKey}, true, a.now)
		if err != nil {
			return err
		}
		if err := a.edit(&locked[0].draft, a.write); err != nil {
			return err
		}
		after = locked[0].draft.row()
		return t.finish(a.holds, nil)
	})
	if err != nil {
		return row{}, err
	}
	return after, nil
}

// replace turns a row from before into after, and returns false if it was not before.
func (r *repository) replace(ctx context.Context, a *attempt, before, after row) (bool, error) {
	switch {
	case before.state == absent:
		return r.insert(ctx, a, after)
	case after.state == absent:
		return r.changeRow(ctx, a.holds, deleteRow+" AND "+hasRow, a.args(before.value, int64(before.expires))...)
	}
	return r.update(ctx, a, write{value: after.value, expires: after.expires}, " AND "+hasRow, before.value, int64(before.expires))
}

// getHeld is get that also checks the attempt's holds.
func (r *repository) getHeld(ctx context.Context, a *attempt) (row, error) {
	if len(a.holds) == 0 {
		return r.get(ctx, a.rowKey)
	}
	found, err := sqlconn.Select[struct {
		stored
		Lost int
		ID   sql.Null[uint64]
	}](ctx, r.client, "SELECT "+firstLost(a.holds)+" AS lost, id, value, expires FROM (SELECT 1) AS one LEFT JOIN "+byKey+" ON "+atRow, a.args()...)
	switch {
	case err != nil:
		return row{}, r.failed(err)
	case len(found) != 1:
		return row{}, r.failed(errNoAnswer)
	case found[0].Lost > 0:
		return row{}, lostHoldError{a.holds[found[0].Lost-1]}
	case !found[0].ID.Valid:
		return row{state: absent}, nil
	}
	return found[0].row(), nil
}

var errNoAnswer = errors.New("the server sent no row where it must send one")

func itoa(n uint64) string { return strconv.FormatUint(n, 10) }
