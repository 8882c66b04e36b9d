package sqlconn

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// ErrUnknownOutcome reports a write that was sent but not confirmed.
var ErrUnknownOutcome = errors.New("outcome unknown: the write may still commit")

// ErrUnsafe reports a server, or a caller's pool, on which a call could be wrong.
// The error that wraps it names the remedy.
var ErrUnsafe = errors.New("unsafe database")

// errReadOnlyServer is our own refusal to write to a server that said it is read-only.
var errReadOnlyServer = errors.New("the server is read-only")

// The servers' error numbers that several of this package's users act on.
const (
	Duplicate   = 1062
	TableDenied = 1142
	NoTable     = 1146
	LockWait    = 1205
	Deadlock    = 1213 // also a lost Galera certification
)

// The error numbers that only this package acts on.
const (
	errRecordChanged    = 1020 // MariaDB's snapshot isolation
	errServerFull       = 1040
	errDuringCommit     = 1180
	errUserConnections  = 1203
	errUserLimit        = 1226
	errOptionPrevents   = 1290 // read_only and super_read_only
	errTooManyPrepared  = 1461
	errReadOnlySession  = 1792
	errReadOnlyMode     = 1836
	errMariaDBTimeLimit = 1969
	errMySQLTimeLimit   = 3024
	errCertification    = 3101 // Group Replication has rolled the transaction back
	errGroupWait        = 3797 // and has cut short its wait for the other nodes
)

// ServerError reports whether err is one of the server's errors with these numbers.
func ServerError(err error, numbers ...uint16) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, e.Number)
}

// MissingTable reports a table that does not exist, as far as the account can
// tell: to one with grants on single tables, the server says only that it is denied.
func MissingTable(err error) bool { return ServerError(err, NoTable, TableDenied) }

// engineDeadlock is the storage engine's number for it, in a message of any language.
var engineDeadlock = regexp.MustCompile(`\b149\b`)

// lostConflict reports that the server rolled back in favour of another transaction.
func lostConflict(err error) bool {
	// Group Replication's applier ends a rival with the storage engine's deadlock error.
	return ServerError(err, Deadlock, errRecordChanged, errCertification, errGroupWait) ||
		ServerError(err, errDuringCommit) && engineDeadlock.MatchString(err.Error())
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
	return ServerError(err, errOptionPrevents, errReadOnlySession, errReadOnlyMode) || errors.Is(err, errReadOnlyServer)
}

func tooManyConnections(err error) bool {
	// The limit's name is not translated.
	return ServerError(err, errServerFull, errUserConnections) ||
		ServerError(err, errUserLimit) && strings.Contains(err.Error(), "max_user_connections")
}

func connectionLost(err error) bool {
	return errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn)
}

// Unavailable reports whether err came from a database that cannot be reached,
// does not answer, or refuses.
func Unavailable(err error) bool {
	_, fromServer := errors.AsType[*mysql.MySQLError](err)
	return fromServer || readOnly(err) || NeverConnected(err) || connectionLost(err) || errors.Is(err, context.DeadlineExceeded)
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
