package databucket

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
)

// maxAttempts bounds the retries of one write; so does the timeout.
const maxAttempts = 100

// A session is one connection, held for a write. Taking the connection before
// sending anything is what tells "never sent" from "sent and not confirmed".
type session struct {
	repo  *repository
	conn  *sqlx.Conn
	lease lease
}

func (r *repository) session(ctx context.Context) (session, error) {
	l, err := r.lease(ctx)
	if err != nil {
		return session{}, r.failed(err)
	}
	conn, err := r.db.Connx(l.ctx)
	if err != nil {
		l.end()
		return session{}, r.failed(err)
	}
	return session{r, conn, l}, nil
}

func (s session) end() {
	_ = s.conn.Close() // fails only if the connection is gone already
	s.lease.end()
}

// commit sends a statement that takes effect if it arrives: COMMIT, or a write
// outside a transaction.
func (s session) commit(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.repo.queries.Add(1)
	result, err := s.conn.ExecContext(ctx, query, args...)
	if err != nil && !refused(err) {
		err = fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return result, err
}

// An outcome is the server's reply to a write.
type outcome struct {
	affected int64 // for an upsert: 1 inserted, 2 changed, 0 left as it was
	id       int64 // the argument of LAST_INSERT_ID, if the statement reached one
}

// exec runs one write statement by itself, again if it loses a deadlock.
func (r *repository) exec(ctx context.Context, query string, args ...any) (o outcome, err error) {
	err = r.retry(ctx, func() (bool, error) {
		s, err := r.session(ctx)
		if err != nil {
			return false, err
		}
		defer s.end()
		result, err := s.commit(s.lease.ctx, query, args...)
		if err != nil {
			return r.retryable(err)
		}
		if o.affected, err = result.RowsAffected(); err == nil {
			o.id, err = result.LastInsertId()
		}
		if err != nil {
			return false, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
		return false, nil
	})
	return o, err
}

// retryable sorts a failed write into one that is safe and worth repeating,
// and one that has failed for good.
func (r *repository) retryable(err error) (bool, error) {
	switch {
	case serverError(err, errDeadlock, errRecordChanged), errors.Is(err, driver.ErrBadConn):
		return true, err
	case serverError(err, errTruncatedNumber):
		return false, err // incr's way of declining
	}
	return false, r.failed(err)
}

// retry runs attempt until it stops asking for more, with jittered pauses.
func (r *repository) retry(ctx context.Context, attempt func() (again bool, err error)) error {
	var first time.Time
	for n := 1; ; n++ {
		again, err := attempt()
		if !again {
			return err
		}
		if n == 1 {
			first = time.Now()
		}
		if n == maxAttempts || time.Since(first) > r.timeout {
			return r.failed(fmt.Errorf("gave up after %d attempts: %w", n, err))
		}
		select {
		case <-time.After(rand.N(250 * time.Microsecond << min(n, 7))):
		case <-ctx.Done():
			return r.failed(fmt.Errorf("%w, after: %w", ctx.Err(), err))
		}
	}
}

// failed counts a failure, and gives the server's errors our names.
func (r *repository) failed(err error) error {
	if err == nil {
		return nil
	}
	r.failures.Add(1)
	switch {
	case serverError(err, errNoTable, errNoColumn, errNoIndex):
		return needsMigration(err.Error())
	case serverError(err, errCollations2, errCollations3, errCollationsN, errCannotConvert, errImpossibleConversion):
		return fmt.Errorf("%w: the table's character set cannot hold it: %w", ErrInvalidKey, err)
	case serverError(err, errBadString, errTooLong):
		return fmt.Errorf("%w: %w", ErrInvalidValue, err)
	case r.life.Err() != nil:
		return fmt.Errorf("%w: %w", errStoreClosed, err)
	}
	return err
}

// The servers' error numbers.
const (
	errRecordChanged        = 1020 // MariaDB's snapshot isolation
	errShutdown             = 1053
	errNoColumn             = 1054
	errUnspecified          = 1105
	errNoTable              = 1146
	errNetRead              = 1158
	errNetWriteTimeout      = 1161
	errNoIndex              = 1176
	errDuringCommit         = 1180
	errDeadlock             = 1213 // also a lost Galera certification
	errCollations2          = 1267
	errCollations3          = 1270
	errCollationsN          = 1271
	errTruncatedNumber      = 1292
	errInterrupted          = 1317
	errBadString            = 1366
	errTooLong              = 1406
	errTooManyStatements    = 1461
	errConnectionKilled     = 1927
	errStatementTimeout     = 1969
	errReplicationHook      = 3100
	errCannotConvert        = 3854
	errImpossibleConversion = 3988
)

func serverError(err error, numbers ...uint16) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, e.Number)
}

// refused reports whether a statement that failed with err surely did nothing.
func refused(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		// The driver returns these only before the first byte is sent.
		return errors.Is(err, driver.ErrBadConn) || errors.Is(err, mysql.ErrPktTooLarge)
	}
	// A statement can be interrupted after its commit, and a proxy passes on
	// its own lost connections with the client library's numbers, 2000 to 2999.
	interrupted := serverError(err, errShutdown, errUnspecified, errDuringCommit, errInterrupted,
		errConnectionKilled, errStatementTimeout, errReplicationHook)
	return !interrupted && (e.Number < errNetRead || e.Number > errNetWriteTimeout) && e.Number/1000 != 2
}
