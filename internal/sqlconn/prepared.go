package sqlconn

import (
	"context"
	"database/sql"
	"log/slog"
	"sync/atomic"
	"time"
)

// preparePause is how long a query goes unprepared after the server refuses.
const preparePause = time.Minute

// A Prepared is a query that is prepared on first use. The server's limit on
// prepared statements is shared with other programs, so on meeting it a
// Prepared gives its statements back, and does without them for a while.
type Prepared struct {
	pool  *Pool
	query string
	clock func() time.Time
	log   *slog.Logger

	stmt     atomic.Pointer[sql.Stmt]
	notUntil atomic.Int64 // in Unix seconds
}

// Prepare does no I/O. Closing the pool gives the statements back.
func (p *Pool) Prepare(query string, clock func() time.Time, log *slog.Logger) *Prepared {
	prepared := &Prepared{pool: p, query: query, clock: clock, log: log}
	p.spawn(func() {
		<-p.life.Done()
		prepared.discard(prepared.stmt.Swap(nil))
	})
	return prepared
}

// Each is [Reader.Each] with the prepared query.
func (p *Prepared) Each(r Reader, scan func(*sql.Rows) error, args ...any) error {
	if p.pool.hasGuests() {
		// A sql.Stmt chooses its own connection, which might lead to any server.
		return r.Each(scan, p.query, args...)
	}
	stmt, err := p.statement(r.ctx)
	if stmt != nil {
		// database/sql prepares it anew on each connection, so the limit can strike here too.
		r.client.Statements.Add(1)
		rows, queryErr := stmt.QueryContext(r.ctx, args...)
		err = eachRow(rows, queryErr, scan)
	}
	switch {
	case ServerError(err, errTooManyPrepared):
		p.notUntil.Store(p.clock().Add(preparePause).Unix())
		p.discard(p.stmt.Swap(nil))
		p.log.WarnContext(r.ctx, "databucket: the server is at max_prepared_stmt_count; reading unprepared for a minute")
	case err != nil && stmt != nil && stmt != p.stmt.Load():
		// Another read met the limit, and closed the statement under this one.
	case err != nil || stmt != nil:
		return err
	}
	return r.Each(scan, p.query, args...)
}

// statement returns nil while the query must go unprepared.
func (p *Prepared) statement(ctx context.Context) (*sql.Stmt, error) {
	if stmt := p.stmt.Load(); stmt != nil || p.clock().Unix() < p.notUntil.Load() {
		return stmt, nil
	}
	stmt, err := p.pool.db.PrepareContext(ctx, p.query)
	if err != nil {
		return nil, err
	}
	if !p.stmt.CompareAndSwap(nil, stmt) {
		p.discard(stmt) // another read was first
	}
	if p.pool.Closed() {
		p.discard(p.stmt.Swap(nil))
	}
	return p.stmt.Load(), nil
}

// discard gives a statement back on every connection. That waits for the busy
// ones, so while the pool lives it happens in the background.
func (p *Prepared) discard(stmt *sql.Stmt) {
	if stmt == nil {
		return
	}
	closeIt := func() { _ = stmt.Close() } // a connection that fails here is closed, which also frees its statement
	if p.pool.Closed() {
		closeIt()
	} else {
		p.pool.spawn(closeIt)
	}
}
