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
func (c *Client) Stream(ctx context.Context, visit func(*sql.Rows) (bool, error), query string, args ...any) error {
	var visitErr error // kept from withLease, which would take it for the server's
	err := c.withLease(ctx, false, func(l *lease) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(c.pool.life, func() { cancel(nil) })()
		watchdog := time.AfterFunc(time.Until(l.deadline()), func() { cancel(c.pool.timedOut()) })
		defer watchdog.Stop()

		var err error
		if l.conn, err = c.pool.db.Connx(ctx); err == nil {
			settings := slowReaderSettings
			if !c.pool.borrowed() {
				settings += ", " + c.pool.waits.wholeSettings() // a stream gets no second try
			}
			// A server that refuses this can still serve a reader who is quick.
			_, setErr := l.conn.ExecContext(ctx, settings)
			l.discard = setErr == nil
			err = Reader{ctx: ctx, client: c, conn: l.conn}.Each(func(rows *sql.Rows) error {
				watchdog.Stop()
				var more bool
				if more, visitErr = visit(rows); visitErr != nil || !more {
					cancel(errStopped) // which spares us reading the other rows
					return errStopped
				}
				watchdog.Reset(c.pool.timeout)
				return nil
			}, query, args...)
		}
		switch {
		case err == nil || errors.Is(err, errStopped):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		return err
	})
	return cmp.Or(visitErr, err)
}
