package sqlconn

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// A Statement is a write.
type Statement struct {
	Query string
	Args  []any
	// SetsID says that the statement calls LAST_INSERT_ID(x) on the row it changes.
	SetsID bool
	// ManyRows says that the statement may wait for any number of locks in turn.
	// It then runs in a transaction, so that running out of time is a definite failure.
	ManyRows bool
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
			if l.guest != nil && l.guest.readOnly {
				return errReadOnlyServer // even for an account that read_only does not stop
			}
			result, err = l.exec(s)
			return err
		}
		if !l.needsTransaction(s) {
			return l.runCommit(ctx, l.deadline(), work)
		}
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

// needsTransaction reports whether we might give up on s before the server does.
// Outside a transaction, s could then commit after we have reported a failure.
func (l *lease) needsTransaction(s Statement) bool {
	pool := l.client.pool
	if pr := pool.profile.Load(); pr != nil && pr.noAutocommit {
		return true
	}
	if pool.borrowed() {
		return false // we do not know how long its sessions wait, and a mock expects the bare statement
	}
	if l.secondTry || s.ManyRows {
		return true
	}
	// The wait for a connection has used part of the timeout. With a short timeout
	// there is nothing to spare, and yet an ordinary write must stay one statement.
	toSpare := max(pool.timeout-pool.waits.firstTryLimit(), pool.timeout/40, 25*time.Millisecond)
	return time.Since(l.began) > toSpare
}

// maxAttempts bounds the retries of one write; so does the timeout.
const maxAttempts = 100

// retryPause is up to 1 ms at first, and then 4, 16 and 64. But an attempt that
// took long has lost in a crowd, and a crowd that comes back together deadlocks
// again. The pause after it is longer in proportion, which thins the crowd out.
func (p *Pool) retryPause(attempt int, took time.Duration) time.Duration {
	return rand.N(max(time.Millisecond<<(2*min(attempt-1, 3)), min(8*took, p.timeout/5, time.Second)))
}

// retry runs a write again, with jittered pauses, while it fails in a way that
// changed nothing and may pass. write must return only the failures of its own
// statements, because any other error says nothing about what they did.
func (c *Client) retry(ctx context.Context, write func(*lease) error) error {
	var firstFailure time.Time
	reconnected := false
	for attempt := 1; ; attempt++ {
		began := time.Now()
		err := c.withLease(ctx, false, func(l *lease) error {
			err := write(l)
			if err != nil && l.beginSecondTry(err) {
				c.Retries.Add(1)
				err = write(l)
			}
			return err
		})
		switch {
		case err == nil || errors.Is(err, ErrUnknownOutcome):
			return err
		case readOnly(err) && c.pool.profile.Load() != nil && !reconnected:
			// After a switchover the address leads to the new primary, but
			// open connections stay on the old one, for reads too.
			c.pool.retireAll()
			reconnected = true
		case ServerError(err, errReadOnlySession) && !retryable(err):
			return fmt.Errorf("%w: %w", errReadOnlyServer, err)
		case !retryable(err):
			return err
		}
		if attempt == 1 {
			firstFailure = time.Now()
		}
		if attempt == maxAttempts || time.Since(firstFailure) > c.pool.timeout {
			return fmt.Errorf("gave up after %d attempts: %w", attempt, err)
		}
		if cause := Sleep(ctx, c.pool.retryPause(attempt, time.Since(began))); cause != nil {
			return fmt.Errorf("%w, after: %w", cause, err)
		}
		c.Retries.Add(1)
	}
}

const selectLastID = "SELECT LAST_INSERT_ID()"

// exec must be called from the work of [lease.run].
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
			err = l.conn.QueryRowContext(l.ctx, selectLastID).Scan(&result.ID)
		}
	}
	if err != nil {
		// The write has run. The cause is not wrapped, so that nobody takes it for a refusal.
		return result, errors.New("reading the result of the write: " + err.Error())
	}
	return result, nil
}
