package sqlconn

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// patientSession keeps the server from hanging up on a reader that is slow,
// and from ending a query that takes long because of it. Each server runs the
// comment that is meant for it: MariaDB passes over those for MySQL 5.7 and later.
const patientSession = "SET net_write_timeout = 604800, wait_timeout = 604800" +
	" /*!50708 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */"

var errStopped = errors.New("the reader has stopped")

// Stream runs a query and calls visit on each row, in the caller's goroutine,
// until it returns false. The timeout is for each row, and not for visit.
func (c *Client) Stream(ctx context.Context, visit func(*sql.Rows) (bool, error), query string, args ...any) error {
	return c.withLease(ctx, false, func(l *lease) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(c.pool.life, func() { cancel(nil) })()
		watchdog := time.AfterFunc(time.Until(l.deadline), func() { cancel(c.pool.timedOut()) })
		defer watchdog.Stop()

		var err error
		if l.conn, err = c.pool.db.Connx(ctx); err == nil {
			// A server that refuses this can still serve a reader who is quick.
			_, setErr := l.conn.ExecContext(ctx, patientSession)
			l.discard = setErr == nil
			err = Reader{ctx, c, l.conn}.Each(func(rows *sql.Rows) error {
				watchdog.Stop()
				more, err := visit(rows)
				if err == nil && !more {
					cancel(errStopped) // which spares us reading the other rows
					return errStopped
				}
				watchdog.Reset(c.pool.timeout)
				return err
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
}
