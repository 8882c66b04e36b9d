package sqlconn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
)

// A Client uses a pool, and counts what it sends.
type Client struct {
	pool *Pool

	Statements, Retries atomic.Uint64
}

// NewClient returns another user of the pool.
func (p *Pool) NewClient() *Client { return &Client{pool: p} }

// A Source is a [Client] or a [Tx].
type Source interface {
	read(context.Context, func(Reader) error) error
}

// Read runs queries through work, and returns its result. If ctx ends first,
// work runs on unseen, so it must write to nothing but that result.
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
	return c.readWith(ctx, false, work)
}

// readWith is read for a caller that may have taken a slot already.
func (c *Client) readWith(ctx context.Context, hasSlot bool, work func(Reader) error) error {
	return c.withLease(ctx, hasSlot, func(l *lease) error {
		return l.run(ctx, func() error { return work(Reader{l.ctx, c, c.pool.db}) })
	})
}

// withLease calls use with a connection. If the server has no room for another,
// it waits its turn for one of those that we have.
func (c *Client) withLease(ctx context.Context, hasSlot bool, use func(*lease) error) error {
	pool, began := c.pool, time.Now()
	deadline := began.Add(pool.timeout)
	for ; ; hasSlot = false {
		if !hasSlot {
			if err := pool.awaitSlot(ctx, deadline); err != nil {
				return err
			}
		}
		err := func() error {
			l := c.newLease(ctx, began)
			defer l.end()
			return use(l)
		}()
		if !tooManyConnections(err) {
			return explain(err)
		}
		pool.shrink()
		pause := min(10*time.Millisecond+time.Since(began)/4, 500*time.Millisecond)
		if time.Until(deadline) < pause {
			return fmt.Errorf("%w: %w", pool.timedOut(), err)
		}
		if cause := Sleep(ctx, pause); cause != nil {
			return fmt.Errorf("%w, after: %w", cause, err)
		}
	}
}

// maxAttempts bounds the retries of one write; so does the timeout.
const maxAttempts = 100

// retry runs a write again, with jittered pauses, while it fails in a way that
// changed nothing and may pass.
func (c *Client) retry(ctx context.Context, write func(*lease) error) error {
	var firstFailure time.Time
	reconnected := false
	for attempt := 1; ; attempt++ {
		err := c.withLease(ctx, false, write)
		switch {
		case err == nil || errors.Is(err, ErrUnknownOutcome):
			return err
		case readOnly(err) && c.pool.connector != nil && !reconnected:
			// After a switchover the address leads to the new primary, but
			// open connections stay on the old one, for reads too.
			c.pool.connector.retireAll()
			reconnected = true
		case !worthRepeating(err):
			return err
		}
		if attempt == 1 {
			firstFailure = time.Now()
		}
		if attempt == maxAttempts || time.Since(firstFailure) > c.pool.timeout {
			return fmt.Errorf("gave up after %d attempts: %w", attempt, err)
		}
		if cause := Sleep(ctx, rand.N(250*time.Microsecond<<min(attempt, 7))); cause != nil {
			return fmt.Errorf("%w, after: %w", cause, err)
		}
		c.Retries.Add(1)
	}
}

// A Statement is a write.
type Statement struct {
	Query string
	Args  []any
	// SetsID says that the statement calls LAST_INSERT_ID(x) on the row it changes.
	SetsID bool
}

// A Result is the server's reply to a write.
type Result struct {
	// Rows counts the rows matched. On a borrowed pool it may leave out those
	// that had the new values already.
	Rows int64
	// ID is x, if the statement has SetsID and Rows is not 0.
	ID uint64
}

// Exec runs one write by itself.
func (c *Client) Exec(ctx context.Context, s Statement) (Result, error) {
	var result Result
	err := c.retry(ctx, func(l *lease) error {
		work := func() (err error) {
			result, err = l.exec(s)
			return err
		}
		if !l.waitedLong() && !c.pool.noAutocommit {
			return l.runCommit(ctx, work)
		}
		// After a long wait, too little time is left for the server to give up on a
		// lock before we give up on it. In a transaction, that failure is still definite.
		tx := &Tx{lease: l, oneDeadline: true}
		defer tx.end(ctx)
		tx.begin(ctx)
		_ = tx.run(ctx, work) // Commit reports it
		return tx.Commit(ctx)
	})
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

func (l *lease) waitedLong() bool {
	pool := l.client.pool
	return pool.connector != nil && time.Since(l.began) > max(pool.timeout-pool.connector.longestLockWait(), pool.timeout/40, 25*time.Millisecond)
}

// exec belongs inside run.
func (l *lease) exec(s Statement) (result Result, err error) {
	l.client.Statements.Add(1)
	reply, err := l.conn.ExecContext(l.ctx, s.Query, s.Args...)
	if err != nil {
		return result, err
	}
	result.Rows, err = reply.RowsAffected()
	if err == nil && s.SetsID && result.Rows > 0 {
		var id int64
		id, err = reply.LastInsertId()
		result.ID = uint64(id)
		if result.ID == 0 {
			// Any trigger hides x from the reply, but the session still has it.
			l.client.Statements.Add(1)
			err = l.conn.QueryRowContext(l.ctx, "SELECT LAST_INSERT_ID()").Scan(&result.ID)
		}
	}
	if err != nil {
		// The write has run, so the cause must not pass for a refusal of it.
		return result, errors.New("reading the result of the write: " + err.Error())
	}
	return result, nil
}
