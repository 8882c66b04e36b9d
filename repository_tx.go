package databucket

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strconv"
	"strings"
)

// A transaction is a session between START TRANSACTION and its end. It sends
// those as statements, because sql.Tx cannot put a deadline on a COMMIT.
type transaction struct {
	session
	ctx context.Context
	// err is the first failure, and stops all later statements: after a
	// deadlock the server has rolled back, and they would each commit alone.
	err   error
	ended bool
}

// transact runs body in a transaction, and again while it loses conflicts.
// Unless body commits, the transaction is rolled back.
func (r *repository) transact(ctx context.Context, body func(*transaction) error) error {
	return r.retry(ctx, func() (bool, error) {
		s, err := r.session(ctx)
		if err != nil {
			return false, err
		}
		t := &transaction{session: s, ctx: s.lease.ctx}
		defer t.end()
		if t.exec("START TRANSACTION") == nil {
			t.ctx = ctx // from here on, each statement has its own timeout
			err = body(t)
		}
		if t.err != nil {
			return r.retryable(t.err)
		}
		return false, err
	})
}

// run sends one statement through do, unless an earlier one failed.
func (t *transaction) run(do func(context.Context) error) error {
	if t.err == nil {
		ctx, cancel := t.repo.bound(t.ctx)
		defer cancel()
		t.err = do(ctx)
	}
	return t.err
}

func (t *transaction) exec(query string, args ...any) error {
	t.affect(query, args...)
	return t.err
}

// affect returns a statement's count of rows, and leaves its failure in t.err.
func (t *transaction) affect(query string, args ...any) (affected int64) {
	_ = t.run(func(ctx context.Context) error {
		t.repo.queries.Add(1)
		result, err := t.conn.ExecContext(ctx, query, args...)
		if err == nil {
			affected, err = result.RowsAffected()
		}
		return err
	})
	return affected
}

func (t *transaction) commit() error {
	return t.run(func(ctx context.Context) error {
		_, err := t.session.commit(ctx, "COMMIT")
		t.ended = err == nil
		return err
	})
}

func (t *transaction) rollback() error {
	t.ended = t.exec("ROLLBACK") == nil
	return t.err
}

// end never returns a connection to the pool with a transaction open on it.
func (t *transaction) end() {
	defer t.session.end()
	if !t.ended && (t.err == nil || refused(t.err)) {
		t.err = nil
		_ = t.rollback()
	}
	if !t.ended {
		_ = t.conn.Raw(func(any) error { return driver.ErrBadConn }) // closes it, and the server rolls back
	}
}

// A lockedRow is a row that a transaction holds, as it will be at the commit.
type lockedRow struct {
	row
	id      uint64
	changed bool
}

// lock takes a row for the rest of the transaction, present or not.
//
// FOR UPDATE alone cannot hold an absent row: under REPEATABLE READ its gap
// locks deadlock, and under READ COMMITTED it locks nothing and loses updates.
// So an absent row first gets a placeholder that expired long ago.
func (t *transaction) lock(k rowKey) (*lockedRow, error) {
	_ = t.exec(insertRow+" ON DUPLICATE KEY UPDATE expires = expires", k.args(nil, 1)...) // run reports it
	var s stored
	locked := new(lockedRow)
	err := t.run(func(ctx context.Context) error {
		t.repo.queries.Add(1)
		return t.conn.QueryRowxContext(ctx, "SELECT id, value, expires FROM data_buckets WHERE "+atRow+" FOR UPDATE", k.args()...).
			Scan(&locked.id, &s.value, &s.expires)
	})
	locked.row = s.row()
	if s == (stored{expires: sql.NullInt64{Int64: 1, Valid: true}}) {
		locked.row = row{state: absent}
	}
	return locked, err
}

// flushAndCommit writes the locked rows back, removes the placeholders left
// over, and commits. The commit reports any earlier failure.
func (t *transaction) flushAndCommit(rows []*lockedRow) error {
	var gone, read []uint64
	for _, r := range rows {
		switch {
		case r.state == absent:
			gone = append(gone, r.id)
		case r.changed:
			_ = t.exec("UPDATE data_buckets SET value = ?, expires = ? WHERE id = ?", r.value, int64(r.expires), r.id)
		default:
			read = append(read, r.id)
		}
	}
	if len(gone) > 0 {
		_ = t.exec(deleteByID + idList(gone))
	}
	if len(read) > 0 && t.repo.table.galera {
		// Galera certifies writes only, so two nodes could each change what the
		// other had read. Changing a row and changing it back makes the read a
		// write. (A NULL expiry comes back as 0, which means the same.)
		for range 2 {
			_ = t.exec("UPDATE data_buckets FORCE INDEX (PRIMARY) SET expires = COALESCE(expires, 0) ^ 1 WHERE id IN " + idList(read))
		}
	}
	return t.commit()
}

// deleteByID names its index because a scan, which suits a small table, locks every row.
const deleteByID = "DELETE data_buckets FROM data_buckets FORCE INDEX (PRIMARY) WHERE id IN "

func idList(ids []uint64) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.FormatUint(id, 10)
	}
	return "(" + strings.Join(texts, ", ") + ")"
}
