package sqlconn

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// ErrUnknownOutcome reports a write that was sent but not confirmed.
var ErrUnknownOutcome = errors.New("outcome unknown: the write may still commit")

// The servers' error numbers that several of this package's users act on.
const (
	Duplicate = 1062
	NoTable   = 1146
	LockWait  = 1205
	Deadlock  = 1213 // also a lost Galera certification
)

// The error numbers that only this package acts on.
const (
	errRecordChanged    = 1020 // MariaDB's snapshot isolation
	errServerFull       = 1040
	errShutdown         = 1053
	errUnspecified      = 1105
	errNetRead          = 1158
	errNetWriteTimeout  = 1161
	errDuringCommit     = 1180
	errUserConnections  = 1203
	errUserLimit        = 1226
	errOptionPrevents   = 1290 // read_only and super_read_only
	errInterrupted      = 1317
	errTooManyPrepared  = 1461
	errReadOnlySession  = 1792
	errReadOnlyMode     = 1836
	errConnectionKilled = 1927
	errMariaDBTimeLimit = 1969
	errMySQLTimeLimit   = 3024
	errReplicationHook  = 3100
	errCertification    = 3101 // Group Replication has rolled the transaction back
	errGroupWait        = 3797 // and has cut short its wait for the other nodes
)

// ServerError reports whether err is one of the server's errors with these numbers.
func ServerError(err error, numbers ...uint16) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, e.Number)
}

// lostConflict reports that the server rolled back in favour of another transaction.
func lostConflict(err error) bool {
	// Group Replication's applier ends a rival with the storage engine's deadlock error.
	return ServerError(err, Deadlock, errRecordChanged, errCertification, errGroupWait) ||
		ServerError(err, errDuringCommit) && strings.Contains(err.Error(), "Got error 149")
}

// A conflict is a failure that the caller knows to be a lost race.
type conflict struct{ error }

func (e conflict) Unwrap() error { return e.error }

// retryable reports a failure that changed nothing, and that may not happen again.
func retryable(err error) bool {
	_, marked := errors.AsType[conflict](err)
	return marked || lostConflict(err) || errors.Is(err, driver.ErrBadConn)
}

func readOnly(err error) bool {
	return ServerError(err, errOptionPrevents, errReadOnlySession, errReadOnlyMode)
}

func tooManyConnections(err error) bool {
	return ServerError(err, errServerFull, errUserConnections) ||
		ServerError(err, errUserLimit) && strings.Contains(err.Error(), "max_user_connections")
}

func connectionLost(err error) bool {
	return errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn)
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
	interrupted := ServerError(err, errShutdown, errUnspecified, errDuringCommit, errInterrupted,
		errConnectionKilled, errMariaDBTimeLimit, errReplicationHook)
	return lostConflict(err) || !interrupted && (e.Number < errNetRead || e.Number > errNetWriteTimeout) && e.Number/1000 != 2
}

// Unavailable reports whether err came from a database that cannot be reached,
// does not answer, or refuses.
func Unavailable(err error) bool {
	_, fromServer := errors.AsType[*mysql.MySQLError](err)
	return fromServer || NeverConnected(err) || connectionLost(err) || errors.Is(err, context.DeadlineExceeded)
}

// NeverConnected reports whether err is a failure to make a connection.
func NeverConnected(err error) bool {
	_, ok := errors.AsType[connectError](err)
	return ok
}

type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

func (p *Pool) timedOut() error {
	return fmt.Errorf("the database gave no answer within %s: %w", p.timeout, context.DeadlineExceeded)
}

// timedOutWith adds what a statement said when the timeout interrupted it, unless
// that is only about the interruption.
func (p *Pool) timedOutWith(late error) error {
	if late == nil || errors.Is(late, context.Canceled) || errors.Is(late, context.DeadlineExceeded) {
		return p.timedOut()
	}
	return fmt.Errorf("%w: %w", p.timedOut(), late)
}

// A serverTimeout is the server's own message that it gave up waiting.
type serverTimeout struct{ error }

func (e serverTimeout) Unwrap() []error { return []error{e.error, context.DeadlineExceeded} }

// markTimeout makes the server's timeouts match context.DeadlineExceeded, as ours do.
func markTimeout(err error) error {
	if err != nil && ServerError(err, LockWait, errMariaDBTimeLimit, errMySQLTimeLimit) && !errors.Is(err, context.DeadlineExceeded) {
		return serverTimeout{err}
	}
	return err
}
