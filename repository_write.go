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

const (
	insertInto = "INSERT INTO data_buckets (`key`, " + scopeColumns + ", value, expires) VALUES "
	rowValues  = "(?, ?, ?, ?, ?, ?, ?, ?, ?)"
	setRow     = "UPDATE " + byKey + " SET value = ?, expires = ? WHERE " + atRow
	keepRow    = "UPDATE " + byKey + " SET value = ?, expires = IF(" + liveSQL + ", expires, ?) WHERE " + atRow

	// Under the collation 'B' = 'b ', and a latin1 column has other bytes.
	hasValue = "CAST(CONVERT(COALESCE(value, '') USING utf8mb4) AS BINARY) = CAST(CONVERT(? USING utf8mb4) AS BINARY)"
	hasRow   = hasValue + " AND COALESCE(expires, 0) = ?"
)

// failUnless is an expression with all 64 bits set if condition is true. If it
// is not, the sum overflows, and the statement fails with errOutOfRange. That
// says "no" where a WHERE cannot, or where 0 rows already means something else.
func failUnless(condition string) string { return "(~0 + ((" + condition + ") IS NOT TRUE))" }

// An attempt is what one call knows before it writes one row.
type attempt struct {
	key    rowKey
	now    int64
	holds  []*hold
	loaded bool // the cache wants the whole row back
	guess  row  // from the cache, for the statement to check; unknown if there is none
}

// blind reports whether a statement may change the row without knowing it.
func (a attempt) blind() bool { return !a.loaded && len(a.holds) == 0 }

// insert returns false if the row exists.
func (r *repository) insert(ctx context.Context, a attempt, next row) (bool, error) {
	values := rowValues
	if len(a.holds) > 0 {
		// INSERT ... SELECT would do, but on MariaDB it locks out all other inserts.
		values = "(?, ?, ?, ?, ?, ?, ?, ?, " + failUnless("TRUE"+stillHeld(a.holds)) + " & ?)"
	}
	_, err := r.exec(ctx, a.holds, sqlconn.Statement{Query: insertInto + values, Args: a.key.args(next.value, int64(next.expires))})
	switch {
	case sqlconn.ServerError(err, sqlconn.Duplicate):
		return false, nil
	case sqlconn.ServerError(err, errOutOfRange) && len(a.holds) > 0:
		return false, r.checkHolds(ctx, a.holds)
	}
	return err == nil, r.failed(err)
}

// change runs an UPDATE or DELETE that ends in a WHERE, and returns how many rows it matched.
func (r *repository) change(ctx context.Context, holds []*hold, query string, args ...any) (int64, error) {
	result, err := r.exec(ctx, holds, sqlconn.Statement{Query: query + stillHeld(holds), Args: args})
	if err == nil && result.Rows == 0 {
		return 0, r.checkHolds(ctx, holds)
	}
	return result.Rows, r.failed(err)
}

// exec runs one write. On a cluster a statement's own check of a hold is not
// enough, since it takes a lock that other nodes do not see.
func (r *repository) exec(ctx context.Context, holds []*hold, s sqlconn.Statement) (result sqlconn.Result, err error) {
	if len(holds) == 0 || !r.db.table.server.Cluster {
		return r.client.Exec(ctx, s)
	}
	err = r.client.Transact(ctx, func(tx *sqlconn.Tx) error {
		if err := r.lockHolds(ctx, tx, holds); err != nil {
			return err
		}
		reply, err := tx.Exec(ctx, s.Query, s.Args...)
		if err != nil {
			return err
		}
		if result.Rows, err = reply.RowsAffected(); err != nil {
			return err
		}
		return tx.Commit(ctx)
	})
	if err != nil {
		return sqlconn.Result{}, err
	}
	return result, nil
}

// set stores a flat key, and returns the row as it now is. That is unknown if
// it may have kept an old expiry.
func (r *repository) set(ctx context.Context, a attempt, w write) (row, error) {
	after := w.row()
	if w.keep {
		after = row{}
	}
	switch {
	case !r.db.table.inspected && len(a.holds) == 0:
		return after, r.upsert(ctx, a, w)
	case w.keep && !a.blind():
		return r.modify(ctx, a, func(d *draft) error { return d.set(w) })
	}
	if a.guess.state != absent {
		if matched, err := r.update(ctx, a, w, ""); matched || err != nil {
			return after, err
		}
	}
	if inserted, err := r.insert(ctx, a, w.row()); inserted || err != nil {
		return w.row(), err
	}
	if matched, err := r.update(ctx, a, w, ""); matched || err != nil {
		return after, err
	}
	a.guess = row{}
	return r.modify(ctx, a, func(d *draft) error { return d.set(w) })
}

// update stores a flat key in a row that exists, if it meets a further condition.
func (r *repository) update(ctx context.Context, a attempt, w write, condition string, more ...any) (matched bool, err error) {
	query, args := setRow, []any{w.value, int64(w.expires)}
	if w.keep {
		query, args = keepRow, []any{w.value, a.now - 1, int64(w.expires)}
	}
	n, err := r.change(ctx, a.holds, query+condition, append(a.key.appendArgs(args), more...)...)
	return n > 0, err
}

// upsert is the Set of a store from New, whose users' sqlmock tests match it.
func (r *repository) upsert(ctx context.Context, a attempt, w write) error {
	expires, args := "VALUES(expires)", a.key.args(w.value, int64(w.expires))
	if w.keep {
		expires, args = "IF("+liveSQL+", data_buckets.expires, "+expires+")", append(args, a.now-1)
	}
	query := insertInto + rowValues + " ON DUPLICATE KEY UPDATE value = VALUES(value), expires = " + expires
	_, err := r.client.Exec(ctx, sqlconn.Statement{Query: query, Args: args})
	return r.failed(err)
}

// delete leaves an expired row to Purge, so that the count says what existed.
func (r *repository) delete(ctx context.Context, a attempt) (existed bool, after row, err error) {
	n, err := r.change(ctx, a.holds, "DELETE FROM data_buckets WHERE "+atRow+" AND "+liveSQL, a.key.args(a.now-1)...)
	if n == 0 && a.guess.state == present && !a.guess.live(a.now) {
		return false, a.guess, err
	}
	return n > 0, row{state: absent}, err
}

// swap is a blind compare-and-swap of a flat key. If the row did not hold old,
// what it holds stays unknown.
func (r *repository) swap(ctx context.Context, a attempt, w write, old string) (swapped bool, after row, err error) {
	swapped, err = r.update(ctx, a, w, " AND "+liveSQL+" AND "+hasValue, a.now-1, old)
	if swapped && !w.keep {
		after = w.row()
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

// incr adds delta to a counter.
func (r *repository) incr(ctx context.Context, a attempt, w write, delta int64) (sum int64, after row, err error) {
	if a.blind() && !w.nested() && delta != 0 {
		over := a.now - 1
		result, err := r.client.Exec(ctx, sqlconn.Statement{
			Query: incrRow, Args: a.key.appendArgs([]any{over, over, delta, over, int64(w.expires)}), SetsID: true,
		})
		switch {
		case sqlconn.ServerError(err, errOutOfRange, errTruncatedNumber): // modify finds out what is unusual
		case err != nil || result.Rows > 0:
			return int64(result.ID ^ topBit), row{}, r.failed(err)
		default:
			a.guess = row{state: absent}
		}
	}
	after, err = r.modify(ctx, a, func(d *draft) (err error) {
		sum, err = d.incr(w, delta)
		return err
	})
	return sum, after, err
}

// maxGuesses is how often a write may lose a race before it locks its row.
const maxGuesses = 3

// modify applies edit to a row atomically, and returns the row as it now is,
// also with edit's own error. It may call edit several times; the last counts.
//
// It writes on condition that the row is still what edit was given. If edit
// changes nothing there is no statement to check that, so it needs a real read.
func (r *repository) modify(ctx context.Context, a attempt, edit func(*draft) error) (row, error) {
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
		err := edit(&d)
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
		locked, err := t.lock([]rowKey{a.key}, true, a.now)
		if err != nil {
			return err
		}
		if err := edit(&locked[0].draft); err != nil {
			return err
		}
		after = locked[0].draft.row()
		return t.finish(a.holds, false)
	})
	if err != nil {
		return row{}, err
	}
	return after, nil
}

// replace turns a row from before into after, and returns false if it was not before.
func (r *repository) replace(ctx context.Context, a attempt, before, after row) (bool, error) {
	switch {
	case before.state == absent:
		return r.insert(ctx, a, after)
	case after.state == absent:
		n, err := r.change(ctx, a.holds, "DELETE data_buckets FROM "+byKey+" WHERE "+atRow+" AND "+hasRow, a.key.args(before.value, int64(before.expires))...)
		return n > 0, err
	}
	return r.update(ctx, a, write{value: after.value, expires: after.expires}, " AND "+hasRow, before.value, int64(before.expires))
}

// getHeld is get that also checks the attempt's holds.
func (r *repository) getHeld(ctx context.Context, a attempt) (row, error) {
	if len(a.holds) == 0 {
		return r.get(ctx, a.key)
	}
	found, err := sqlconn.Select[struct {
		stored
		Lost int
		ID   sql.Null[uint64]
	}](ctx, r.client, "SELECT "+firstLost(a.holds, "")+" AS lost, id, value, expires FROM (SELECT 1) AS one LEFT JOIN "+byKey+" ON "+atRow, a.key.args()...)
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
