package sqlconn

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
)

// A lease is the right to one connection, for one statement or one transaction.
//
// Closing a socket does not stop its statement, which goes on waiting in the
// server. So a caller who gives up leaves the statement running, and the lease
// keeps its slot until the server has answered.
type lease struct {
	client *Client
	// ctx has the caller's values but not its cancellation. Cancelling it closes the socket.
	ctx    context.Context
	cancel context.CancelFunc

	began      time.Time  // when the wait for the connection began
	deadline   time.Time  // of the statement that runs next
	conn       *sqlx.Conn // nil until connect
	discard    bool       // conn must not go back to the pool
	commit     atomic.Int32
	unfinished <-chan outcome // the statement that the caller gave up on
}

// The states of lease.commit: whether a statement that takes effect on arrival has left.
const (
	commitUnsent = iota
	commitSent
	commitForbidden
)

type outcome struct {
	err      error
	panicked any // what recover returned
}

// newLease is for a caller that has a slot.
func (c *Client) newLease(ctx context.Context, began time.Time) *lease {
	l := &lease{client: c, began: began, deadline: began.Add(c.pool.timeout)}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return l
}

// run calls work in a goroutine of its own, and waits for it until the deadline
// or the end of ctx. After an error, work may still be running: the caller must
// not read what it writes, and may only end the lease.
func (l *lease) run(ctx context.Context, work func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	pool, done := l.client.pool, make(chan outcome, 1)
	go func() {
		var o outcome
		defer func() {
			o.panicked = recover()
			done <- o
		}()
		growStack(0)
		o.err = work()
	}()
	timer := time.NewTimer(time.Until(l.deadline))
	defer timer.Stop()
	var err error
	select {
	case o := <-done:
		if o.panicked != nil {
			l.discard = true
			panic(o.panicked)
		}
		return o.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-pool.life.Done():
		err = pool.life.Err()
	case <-timer.C:
		err = pool.timedOut()
		if pool.connector == nil {
			// A caller's sessions may wait for a lock far longer than we could.
			l.cancel()
			if late := (<-done).err; late != nil && !errors.Is(late, context.Canceled) {
				err = fmt.Errorf("%w: %w", err, late)
			}
			l.discard = true
			return err
		}
	}
	l.unfinished = done
	return err
}

// growStack gives a new goroutine the stack that a statement needs, while there
// is nothing on it to move. Growing by steps inside the driver costs far more.
//
//go:noinline
func growStack(i int) byte {
	var room [12 << 10]byte
	room[i] = 1
	return room[len(room)-1-i]
}

// connect belongs inside run. Taking the connection before sending anything is
// what tells "never sent" from "sent and not confirmed".
func (l *lease) connect() (err error) {
	if l.conn == nil {
		l.conn, err = l.client.pool.db.Connx(l.ctx)
	}
	return err
}

// runCommit is run for work that takes effect if it reaches the server: COMMIT,
// or a write outside a transaction.
func (l *lease) runCommit(ctx context.Context, work func() error) error {
	// The server's refusal of a write that waited for a lock may be just behind the deadline.
	l.deadline = l.deadline.Add(l.client.pool.timeout / 20)
	err := l.run(ctx, func() error {
		if err := l.connect(); err != nil || !l.commit.CompareAndSwap(commitUnsent, commitSent) {
			return err
		}
		return work()
	})
	if err == nil || l.commit.CompareAndSwap(commitUnsent, commitForbidden) || refused(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
}

// end gives the connection and the slot back, once no statement is running.
func (l *lease) end() {
	if l.unfinished == nil {
		l.release()
		return
	}
	pool := l.client.pool
	limit := l.deadline
	if pool.connector != nil {
		limit = time.Now().Add(max(pool.timeout, pool.connector.longestLockWait()))
	}
	pool.spawn(func() {
		ctx, cancel := context.WithDeadline(pool.life, limit)
		defer cancel()
		context.AfterFunc(ctx, l.cancel)
		<-l.unfinished
		l.release()
	})
}

func (l *lease) release() {
	if l.conn != nil {
		if l.discard {
			_ = l.conn.Raw(func(any) error { return driver.ErrBadConn }) // closes it, and the server rolls back
		}
		_ = l.conn.Close() // fails only if the connection is gone already
	}
	l.cancel()
	l.client.pool.freeSlot()
}
