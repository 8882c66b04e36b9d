package sqlconn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// A Tx is a transaction, for one goroutine. It begins and ends by statements,
// because sql.Tx cannot put a deadline on a COMMIT.
type Tx struct {
	lease       *lease
	oneDeadline bool // its statements share one timeout, but for the COMMIT
	open        bool
	// err is the first failure, and stops all later statements: after a
	// deadlock the server has rolled back, and they would each commit alone.
	err error
}

// Transact runs body in a transaction, and again while it loses conflicts.
// Unless body commits, the transaction is rolled back. The error has both what
// body returned and any failure of a statement.
func (c *Client) Transact(ctx context.Context, body func(*Tx) error) error {
	var own error // kept from retry, since it may be about another database
	err := c.retry(ctx, func(l *lease) error {
		tx := &Tx{lease: l}
		defer tx.end(ctx)
		own = nil
		tx.begin(ctx)
		if tx.err == nil {
			own = body(tx)
		}
		return tx.err
	})
	switch {
	case err == nil || errors.Is(own, err):
		return own
	case own == nil || errors.Is(err, own):
		return err
	}
	return fmt.Errorf("%w, after: %w", own, err)
}

func (t *Tx) begin(ctx context.Context) {
	l := t.lease
	t.err = l.run(ctx, func() error {
		if err := l.connect(); err != nil {
			return err
		}
		_, err := l.exec(Statement{Query: "START TRANSACTION"})
		return err
	})
	t.open = true
}

// Err returns the failure that has ended the transaction, if any.
func (t *Tx) Err() error { return t.err }

// Fail ends the transaction with err, unless it has failed already. It returns Err.
func (t *Tx) Fail(err error) error {
	if t.err == nil {
		t.err = explain(err)
	}
	return t.err
}

// Restart marks the failure as a lost conflict, so that the transaction runs again.
func (t *Tx) Restart() { t.err = conflict{t.err} }

func (t *Tx) run(ctx context.Context, work func() error) error {
	if t.err != nil {
		return t.err
	}
	if !t.oneDeadline {
		t.restartClock()
	}
	return t.Fail(t.lease.run(ctx, work))
}

func (t *Tx) restartClock() { t.lease.deadline = time.Now().Add(t.lease.client.pool.timeout) }

func (t *Tx) read(ctx context.Context, work func(Reader) error) error {
	l := t.lease
	return t.run(ctx, func() error { return work(Reader{l.ctx, l.client, l.conn}) })
}

// Exec runs a write.
func (t *Tx) Exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	var result sql.Result
	err := t.run(ctx, func() (err error) {
		t.lease.client.Statements.Add(1)
		result, err = t.lease.conn.ExecContext(t.lease.ctx, query, args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// Commit commits, or reports an earlier failure.
func (t *Tx) Commit(ctx context.Context) error {
	if t.err != nil {
		return t.err
	}
	t.restartClock()
	err := t.lease.runCommit(ctx, func() error {
		_, err := t.lease.exec(Statement{Query: "COMMIT"})
		return err
	})
	t.open = err != nil
	return t.Fail(err)
}

// Rollback rolls back, or reports an earlier failure.
func (t *Tx) Rollback(ctx context.Context) error {
	_, err := t.Exec(ctx, "ROLLBACK")
	t.open = err != nil
	return err
}

// end never lets a connection go back to the pool with a transaction open on it.
func (t *Tx) end(ctx context.Context) {
	l := t.lease
	if t.open && l.unfinished == nil && l.conn != nil && !l.discard && !connectionLost(t.err) {
		t.err, t.oneDeadline = nil, false
		_ = t.Rollback(context.WithoutCancel(ctx)) // if it fails, the transaction stays open
	}
	l.discard = l.discard || t.open
}
