package sqlconn

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/jmoiron/sqlx"
)

// A Source is a [Client] or a [Tx].
type Source interface {
	read(context.Context, func(Reader) error) error
}

// Read runs queries through work, and returns its result.
//
// If ctx ends first, work keeps running in the background, so it must write to
// nothing but that result. If a query finds its table locked, gets no
// connection or is answered by an old primary, work may be called again.
func Read[T any](ctx context.Context, from Source, work func(Reader) (T, error)) (T, error) {
	var result T
	err := from.read(ctx, func(r Reader) (err error) {
		result, err = work(r)
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return result, nil
}

// Select is [Read] for one query, whose rows sqlx scans.
func Select[T any](ctx context.Context, from Source, query string, args ...any) ([]T, error) {
	return Read(ctx, from, func(r Reader) (rows []T, err error) {
		err = r.Select(&rows, query, args...)
		return rows, err
	})
}

// SelectContext is sqlx's SelectContext. After an error, do not read dest.
func (c *Client) SelectContext(ctx context.Context, dest any, query string, args ...any) error {
	return c.read(ctx, func(r Reader) error { return r.Select(dest, query, args...) })
}

// A Reader sends the queries of one [Read].
type Reader struct {
	ctx    context.Context
	client *Client
	conn   sqlx.QueryerContext
}

// Each runs a query, and calls scan on each of its rows.
func (r Reader) Each(scan func(*sql.Rows) error, query string, args ...any) error {
	r.client.Statements.Add(1)
	rows, err := r.conn.QueryContext(r.ctx, query, args...)
	return eachRow(rows, err, scan)
}

// Select is sqlx's Select.
func (r Reader) Select(dest any, query string, args ...any) error {
	r.client.Statements.Add(1)
	return sqlx.SelectContext(r.ctx, r.conn, dest, query, args...)
}

func eachRow(rows *sql.Rows, err error, scan func(*sql.Rows) error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (c *Client) read(ctx context.Context, work func(Reader) error) error {
	return c.withLease(ctx, false, func(l *lease) error {
		return c.pool.repeatAfterLockWaits(func() error { return l.read(ctx, work) })
	})
}

// read runs work in a goroutine of its own.
func (l *lease) read(ctx context.Context, work func(Reader) error) error {
	return l.run(ctx, l.deadline(), func() error { return l.readFromPrimary(l.ctx, work) })
}

// readFromPrimary calls work with a connection, and does so again if the
// answer may have come from an old primary.
func (l *lease) readFromPrimary(ctx context.Context, work func(Reader) error) (err error) {
	pool, r := l.client.pool, Reader{ctx: ctx, client: l.client}
	for range maxAttempts {
		// Our own sessions look after themselves, so database/sql may choose one, and
		// replace one that has gone bad. For a caller's we must do both.
		r.conn, l.term = pool.db, pool.primary.term.Load()
		if pool.hasGuests() {
			if err := l.connect(ctx); err != nil {
				return err
			}
			r.conn, l.term = l.conn, l.guest.term
		}
		err = work(r)
		if old := l.checkTerm(); old != nil {
			err = old
		} else if l.conn == nil || !errors.Is(err, driver.ErrBadConn) {
			return err
		}
		l.disconnect(true)
	}
	return err
}
