package databucket

import (
	"context"
	"database/sql"
	"sync/atomic"
)

// preparePause is how many seconds reads go unprepared after the server refuses.
const preparePause = 60

// A preparedRead is selectRow as a prepared statement, made on first use.
type preparedRead struct {
	stmt     atomic.Pointer[sql.Stmt]
	notUntil atomic.Int64 // by the store's clock
}

// selectOne sends selectRow, under the caller's lease, and scans the answer.
func (r *repository) selectOne(ctx context.Context, k rowKey, s *stored) error {
	r.queries.Add(1)
	if p := &r.prepared; r.preparedReads {
		stmt, err := p.statement(ctx, r.pool)
		if stmt != nil {
			// database/sql prepares it anew on each connection, so the limit can strike here too.
			err = stmt.QueryRowContext(ctx, k.args()...).Scan(&s.value, &s.expires)
		}
		switch {
		case serverError(err, errTooManyStatements):
			p.notUntil.Store(r.now() + preparePause)
			r.discard(p.stmt.Swap(nil))
			r.log.WarnContext(ctx, "databucket: the server is at max_prepared_stmt_count; reading unprepared for a minute")
		case err != nil && stmt != nil && stmt != p.stmt.Load():
			// Another read met the limit, and closed the statement under this one.
		case err != nil || stmt != nil:
			return err
		}
	}
	return r.db.QueryRowContext(ctx, selectRow, k.args()...).Scan(&s.value, &s.expires)
}

// statement returns nil while reads must go unprepared.
func (p *preparedRead) statement(ctx context.Context, pool *pool) (*sql.Stmt, error) {
	if stmt := p.stmt.Load(); stmt != nil || pool.now() < p.notUntil.Load() {
		return stmt, nil
	}
	stmt, err := pool.db.PrepareContext(ctx, selectRow)
	if err != nil {
		return nil, err
	}
	if !p.stmt.CompareAndSwap(nil, stmt) {
		pool.discard(stmt) // another read was first
	}
	if pool.life.Err() != nil {
		pool.discard(p.stmt.Swap(nil))
	}
	return p.stmt.Load(), nil
}

// discard gives a statement back on every connection. That waits for the busy
// ones, so while the pool lives it happens in the background.
func (p *pool) discard(stmt *sql.Stmt) {
	if stmt == nil {
		return
	}
	closeIt := func() { _ = stmt.Close() } // a connection that fails here takes its statement along
	if !p.spawn(closeIt) {
		closeIt()
	}
}
