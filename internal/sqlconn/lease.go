package sqlconn

import (
	"context"
	"database/sql"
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
// server. So a caller who gives up abandons the statement: it keeps running, and
// the lease keeps its seat until the server has answered.
type lease struct {
	client *Client
	began  time.Time // when the wait for the connection began

	// ctx has the caller's values but not its cancellation. It is nil until start.
	ctx         context.Context
	closeSocket context.CancelFunc

	abandoned     <-chan outcome // of the statement that the caller gave up on
	commit        atomic.Int32
	discard       bool          // conn must not go back to the pool
	firstLockWait time.Duration // how long a first try waited before the server gave up
	secondTry     bool          // see lockWaits
	restore       string        // a statement that must succeed before conn goes back to the pool

	// The statements' goroutines write these, so they must not be read while
	// an abandoned one may be running.
	conn          *sqlx.Conn // nil until connect
	term          uint64     // the primary's, when conn was taken
	guest         *guest     // nil unless the pool is borrowed and examined
	inTransaction bool       // true unless the server has confirmed the end of one
}

// The states of lease.commit: whether a statement that takes effect on arrival has been sent.
const (
	commitUnsent = iota
	commitSent
	commitForbidden
)

type outcome struct {
	err      error
	panicked any // what recover returned
}

// deadline is that of a call with one statement.
func (l *lease) deadline() time.Time { return l.began.Add(l.client.pool.timeout) }

// run calls work in a goroutine of its own, and waits for it until the deadline
// or the end of ctx. After an error, work may still be running: the caller must
// not read what it writes, and may only end the lease.
func (l *lease) run(ctx context.Context, deadline time.Time, work func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.wait(ctx, deadline, l.start(ctx, work))
}

func (l *lease) start(ctx context.Context, work func() error) <-chan outcome {
	if l.ctx == nil {
		l.ctx, l.closeSocket = context.WithCancel(context.WithoutCancel(ctx))
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		defer func() {
			o.panicked = recover()
			done <- o
		}()
		growStack(0)
		o.err = work()
	}()
	return done
}

func (l *lease) wait(ctx context.Context, deadline time.Time, done <-chan outcome) error {
	pool, sent := l.client.pool, time.Now()
	timer := time.NewTimer(deadline.Sub(sent))
	defer timer.Stop()
	var err error
	select {
	case o := <-done:
		if o.panicked != nil {
			l.discard = true
			panic(o.panicked)
		}
		if o.err != nil && pool.waits.firstWaitRanOut(o.err, time.Since(sent)) {
			l.firstLockWait = time.Since(sent)
		}
		return o.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-pool.life.Done():
		err = pool.life.Err()
	case <-timer.C:
		if pool.borrowed() {
			// The caller's sessions may wait for a lock far longer than we could.
			l.closeSocket()
			l.discard = true
			return pool.timedOutWith((<-done).err)
		}
		err = pool.timedOut()
	}
	l.abandoned = done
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

// connect must be called from the work of [lease.run]. Taking the connection
// before sending anything is what tells "never sent" from "sent and not confirmed".
func (l *lease) connect(ctx context.Context) (err error) {
	pool := l.client.pool
	switch {
	case l.conn != nil:
		return nil
	case !pool.hasGuests():
		l.conn, err = pool.db.Connx(ctx)
		l.term = pool.primary.term.Load() // a session of an earlier term refuses by itself
		return err
	}
	return untilAdmitted(func() error {
		if l.conn, err = pool.db.Connx(ctx); err != nil {
			return connectError{err}
		}
		switch err = l.recognize(ctx, pool.profile.Load()); {
		case err == nil:
			l.term = l.guest.term
			return nil
		case errors.Is(err, ErrUnsafe):
			l.disconnect(false)
			return err
		}
		l.disconnect(true)
		return connectError{err}
	})
}

// disconnect gives the connection back to database/sql, which closes a bad one.
// The server then rolls back.
func (l *lease) disconnect(bad bool) {
	if l.conn == nil {
		return
	}
	if bad {
		_ = l.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = l.conn.Close() // fails only if the connection is gone already
	l.conn = nil
}

// checkTerm fails if the pool has met a new primary since connect.
func (l *lease) checkTerm() error {
	if l.client.pool.primary.hasChangedSince(l.term) {
		return errOldPrimary
	}
	return nil
}

// queryRow returns the one row of a query, as text. It must be called from the work of [lease.run].
func (l *lease) queryRow(ctx context.Context, query string) ([]string, error) {
	values, err := l.conn.QueryRowxContext(ctx, query).SliceScan()
	if err != nil {
		return nil, err
	}
	return asTexts(values)
}

// asTexts gives NULL as "".
func asTexts[V any](values []V) ([]string, error) {
	texts := make([]string, len(values))
	for i, value := range values {
		var text sql.NullString
		if err := text.Scan(value); err != nil {
			return nil, err
		}
		texts[i] = text.String
	}
	return texts, nil
}

// runCommit is run for work that takes effect if it reaches the server: COMMIT,
// or a write outside a transaction.
func (l *lease) runCommit(ctx context.Context, deadline time.Time, work func() error) error {
	// The server's refusal of a write that waited for a lock may be just behind the deadline.
	deadline = deadline.Add(l.client.pool.timeout / 20)
	l.commit.Store(commitUnsent)
	// The work and the caller who gives up race to change the state. If the caller
	// wins, the work sends nothing, and so the failure is definite.
	err := l.run(ctx, deadline, func() error {
		if err := l.connect(l.ctx); err != nil {
			return err
		}
		if err := l.checkTerm(); err != nil || !l.commit.CompareAndSwap(commitUnsent, commitSent) {
			return err
		}
		return work()
	})
	if err == nil || l.commit.CompareAndSwap(commitUnsent, commitForbidden) || isDefinite(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
}

// end gives the connection and the seat back, once no statement is running. It
// never waits for the server.
func (l *lease) end() {
	if l.restore != "" {
		l.startRestoring()
	}
	if l.abandoned == nil {
		l.release()
		return
	}
	// A server that has not answered by then is hung, or out of reach.
	pool := l.client.pool
	limit := time.Now().Add(max(pool.timeout, pool.waits.firstTryLimit()))
	if pool.borrowed() {
		limit = l.deadline()
	}
	pool.spawn(func() {
		ctx, cancel := context.WithDeadline(pool.life, limit)
		defer cancel()
		context.AfterFunc(ctx, l.closeSocket)
		<-l.abandoned
		l.release()
	})
}

// startRestoring sends l.restore as a statement that nobody waits for.
func (l *lease) startRestoring() {
	if l.abandoned != nil || l.discard || l.inTransaction {
		l.discard = true
		return
	}
	l.began = time.Now()
	l.abandoned = l.start(l.ctx, func() error {
		_, err := l.conn.ExecContext(l.ctx, l.restore)
		l.discard = err != nil
		return err
	})
}

func (l *lease) release() {
	l.disconnect(l.discard || l.inTransaction)
	if l.ctx != nil {
		l.closeSocket() // only frees the context, since nothing is using it
	}
	l.client.freeSeat()
}
