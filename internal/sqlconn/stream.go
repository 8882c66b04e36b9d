package sqlconn

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"
)

// slowReaderSettings keep the server from hanging up on a reader that is slow,
// and from ending a query that takes long because of it. Each server runs the
// comment that is meant for it: MariaDB ignores those for MySQL 5.7 and later.
const slowReaderSettings = "SET net_write_timeout = 604800, wait_timeout = 604800" +
	" /*!50708 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */"

var errStopped = errors.New("the reader has stopped")

// Stream runs a query and calls visit on each row, in the caller's goroutine,
// until it returns false. The timeout is for each row, and not for visit.
//
// If the pool meets a new primary, a stream that has given no row begins again
// there. One that has given some fails.
func (c *Client) Stream(ctx context.Context, visit func(*sql.Rows) (bool, error), query string, args ...any) error {
	var visitErr error // kept from withLease, which would take it for the server's
	visited := false
	for attempt := 1; ; attempt++ {
		err := c.withLease(ctx, false, func(l *lease) error {
			return l.stream(ctx, func(rows *sql.Rows) (more bool) {
				visited = true
				more, visitErr = visit(rows)
				return more && visitErr == nil
			}, query, args)
		})
		if visited || !errors.Is(err, errOldPrimary) || attempt == maxAttempts {
			return cmp.Or(visitErr, err)
		}
	}
}

func (l *lease) stream(ctx context.Context, visit func(*sql.Rows) bool, query string, args []any) error {
	pool := l.client.pool
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(pool.life, func() { cancel(nil) })()
	watchdog := time.AfterFunc(time.Until(l.deadline()), func() { cancel(pool.timedOut()) })
	defer watchdog.Stop()

	err := l.connect(ctx)
	if err == nil {
		settings := slowReaderSettings
		if !pool.borrowed() {
			settings += ", " + pool.waits.wholeSettings() // a stream gets no second try
		}
		// A server that refuses this can still serve a reader who is quick.
		_, setErr := l.conn.ExecContext(ctx, settings)
		l.discard = setErr == nil
		if errors.Is(setErr, errOldPrimary) {
			return setErr
		}
		err = Reader{ctx: ctx, client: l.client, conn: l.conn}.Each(func(rows *sql.Rows) error {
			watchdog.Stop()
			stop := l.checkTerm()
			if stop == nil && !visit(rows) {
				stop = errStopped
			}
			if stop != nil {
				cancel(stop) // which spares us reading the other rows
				return stop
			}
			watchdog.Reset(pool.timeout)
			return nil
		}, query, args...)
	}
	switch {
	case err == nil:
		return l.checkTerm() // that there are no more rows is an answer too
	case errors.Is(err, errStopped):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return err
}
