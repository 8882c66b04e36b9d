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
	oneDeadline bool // its statements share one timeout, except for the COMMIT
	// err is the first failure, and stops all later statements: after a
	// deadlock the server has rolled back, and they would each commit alone.
	err error
	// failedByBody says that err came through Fail, and not from a statement.
	failedByBody bool
}

// Transact runs body in a transaction. Unless body commits, the transaction is
// rolled back. The error has both what body returned and any failure of a statement.
//
// It runs body again if a statement loses a conflict, if its first wait for a
// lock runs out, or if the pool meets a new primary before the COMMIT is sent. What
// body returns, or gives to [Tx.Fail], never has that effect: such an error may be
// about another transaction or another database.
func (c *Client) Transact(ctx context.Context, body func(*Tx) error) error {
	var bodyErr error
	err := c.retry(ctx, func(l *lease) error {
		tx := &Tx{lease: l}
		defer tx.end(ctx)
		bodyErr = nil
		tx.begin(ctx)
		if tx.err == nil {
			bodyErr = body(tx)
		}
		if tx.failedByBody {
			bodyErr = combine(bodyErr, tx.err)
			return nil
		}
		return tx.err
	})
	return combine(bodyErr, err)
}

// combine returns an error that wraps both, and says each only once.
func combine(bodyErr, cause error) error {
	switch {
	case cause == nil || errors.Is(bodyErr, cause):
		return bodyErr
	case bodyErr == nil || errors.Is(cause, bodyErr):
		return cause
	}
	return fmt.Errorf("%w, after: %w", bodyErr, cause)
}

func (t *Tx) begin(ctx context.Context) {
	l := t.lease
	deadline := l.deadline() // the wait for the connection counts
	if l.secondTry {
		deadline = t.nextDeadline()
	}
	t.err = l.run(ctx, deadline, func() error {
		if err := l.connect(l.ctx); err != nil {
			return err
		}
		if l.secondTry {
			if _, err := l.conn.ExecContext(l.ctx, "SET "+l.client.pool.waits.secondSettings()); err != nil {
				return err
			}
		}
		l.inTransaction = true
		start := "START TRANSACTION"
		if l.guest != nil && l.guest.needsLevel {
			// Without SESSION this is for one transaction, and leaves the caller's session as it was.
			if _, err := l.conn.ExecContext(l.ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
				return err
			}
		}
		if l.guest != nil && l.guest.readOnly {
			start += " READ ONLY" // which also stops an account that read_only does not
		}
		_, err := l.exec(Statement{Query: start})
		return err
	})
}

// Err returns the failure that has ended the transaction, if any.
func (t *Tx) Err() error { return t.err }

// Fail ends the transaction with err, unless it has failed already. It returns Err.
func (t *Tx) Fail(err error) error {
	if t.err == nil && err != nil {
		t.err, t.failedByBody = markTimeout(err), true
	}
	return t.err
}

// Restart marks the failure as a lost conflict, so that the transaction runs again.
func (t *Tx) Restart() { t.err, t.failedByBody = conflict{t.err}, false }

// LimitSilence has the server end the session, and so free its locks, if it hears
// nothing for a few seconds. That lasts until the transaction ends. It is for a
// transaction that runs none of the user's code, and whose locks others wait for.
func (t *Tx) LimitSilence(ctx context.Context) {
	l := t.lease
	pr := l.client.pool.profile.Load()
	if t.err != nil || pr == nil || l.restore != "" {
		return
	}
	usual := pr.silence
	if l.guest != nil {
		usual = l.guest.silence
	}
	limit := min(max(2*time.Second, l.client.pool.timeout*2/5), abandonAfter)
	if usual <= limit {
		return
	}
	l.restore = "SET " + silenceSetting(usual)
	_ = t.run(ctx, func() error { // which keeps the failure
		_, err := l.conn.ExecContext(l.ctx, "SET "+silenceSetting(limit))
		return err
	})
}

// nextDeadline is that of a statement that is sent now. In a second try, the
// time that the first one waited for its lock is already spent.
func (t *Tx) nextDeadline() time.Time {
	l := t.lease
	if t.oneDeadline {
		return l.deadline()
	}
	return time.Now().Add(l.client.pool.timeout - l.firstLockWait)
}

func (t *Tx) run(ctx context.Context, work func() error) error {
	if t.err == nil {
		t.err = markTimeout(t.lease.run(ctx, t.nextDeadline(), work))
	}
	if t.err == nil {
		t.err = t.lease.checkTerm()
	}
	return t.err
}

func (t *Tx) read(ctx context.Context, work func(Reader) error) error {
	l := t.lease
	return t.run(ctx, func() error { return work(Reader{ctx: l.ctx, client: l.client, conn: l.conn}) })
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
	if l := t.lease; t.err == nil {
		deadline := time.Now().Add(l.client.pool.timeout)
		t.err = markTimeout(l.runCommit(ctx, deadline, func() error { return l.endTransaction("COMMIT") }))
	}
	return t.err
}

// Rollback rolls back, or reports an earlier failure.
func (t *Tx) Rollback(ctx context.Context) error {
	return t.run(ctx, func() error { return t.lease.endTransaction("ROLLBACK") })
}

// endTransaction must be called from the work of [lease.run].
func (l *lease) endTransaction(query string) error {
	if l.guest != nil {
		query += " AND NO CHAIN NO RELEASE" // whatever the session's completion_type is
	}
	_, err := l.exec(Statement{Query: query})
	l.inTransaction = err != nil
	return err
}

// end rolls back what is still open. It waits for that, so that the locks are
// free when the call returns, but not past ctx. Where the ROLLBACK fails or
// cannot be sent, the lease closes the connection instead.
func (t *Tx) end(ctx context.Context) {
	l := t.lease
	if l.abandoned != nil || !l.inTransaction || connectionLost(t.err) || l.ctx.Err() != nil {
		return
	}
	done := l.start(ctx, func() error { return l.endTransaction("ROLLBACK") })
	_ = l.wait(ctx, time.Now().Add(l.client.pool.timeout), done)
}
