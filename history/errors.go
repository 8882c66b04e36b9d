package history

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

var (
	// ErrNotCovered reports that history is off, or has a gap since the time asked for.
	ErrNotCovered = errors.New("history does not cover that time")
	// ErrNotFound reports the id of an operation that history does not have.
	ErrNotFound = errors.New("not found in history")
	// ErrNeverEnabled reports that there is no table of records.
	ErrNeverEnabled = errors.New("history is not enabled")
	// ErrOutdated reports records in an earlier release's format. [History.Enable] upgrades them.
	ErrOutdated = errors.New("the records are in an earlier format; run `databucket history enable`, which upgrades them and keeps them all")
	// ErrInvalid reports a filter, a limit or a label that cannot be used.
	ErrInvalid = errors.New("invalid request")
)

// An Error is a failed call of this package.
type Error struct {
	Op  string // such as "undo"
	Err error  // the cause, and the remedy if one is known
}

func (e *Error) Error() string { return "history: " + e.Op + ": " + e.Err.Error() }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// A CoverageError is the [ErrNotCovered] for a time before a gap or a prune.
type CoverageError struct {
	Since time.Time // the earliest time that is covered
}

func (e *CoverageError) Error() string {
	return fmt.Sprintf("%s: it was enabled or pruned later, and has no gaps only since %s", ErrNotCovered, e.Since.Format(time.RFC3339Nano))
}

// Unwrap returns [ErrNotCovered].
func (e *CoverageError) Unwrap() error { return ErrNotCovered }

// An AmbiguousWriterError is the [ErrInvalid] for a [Filter] whose Who could mean two writers.
type AmbiguousWriterError struct{ Word string }

func (e *AmbiguousWriterError) Error() string {
	return fmt.Sprintf("%q is both an author and a database account; say %q or %q", e.Word, authorPrefix+e.Word, accountPrefix+e.Word)
}

// Unwrap returns [ErrInvalid].
func (e *AmbiguousWriterError) Unwrap() error { return ErrInvalid }

// A mistake is an [ErrInvalid] that speaks for itself.
type mistake struct{ error }

func (m mistake) Unwrap() []error { return []error{m.error, ErrInvalid} }

func invalid(format string, args ...any) error { return mistake{fmt.Errorf(format, args...)} }

// The numbers of the servers' errors that have a meaning here.
const (
	errDatabaseDenied = 1044
	errAccessDenied   = 1045
	errNoColumn       = 1054
	errColumnDenied   = 1143
	errNoIndex        = 1176
	errNeedsPrivilege = 1227
	errReadOnly       = 1290
	errBinlogNeeds    = 1419
	errNoDefiner      = 1449
)

func denied(err error) bool {
	return sqlconn.ServerError(err, errDatabaseDenied, sqlconn.TableDenied, errColumnDenied, errNeedsPrivilege)
}

func unlessNoTable(err error) error {
	if sqlconn.ServerError(err, sqlconn.NoTable) {
		return nil
	}
	return err
}

// failed names the operation, and the grant or step that would cure it. It returns nil for nil.
func failed(op string, err error, grant string) error {
	switch {
	case err == nil:
		return nil
	case denied(err) && grant != "":
		err = fmt.Errorf("%w; the account needs GRANT %s", err, grant)
	case sqlconn.ServerError(err, errBinlogNeeds):
		err = fmt.Errorf("%w; with binary logging the account needs GRANT SUPER ON *.*, or else SET GLOBAL log_bin_trust_function_creators = 1", err)
	case sqlconn.ServerError(err, sqlconn.LockWait):
		err = fmt.Errorf("%w; a backup or a long transaction has the table, so try again", err)
	case sqlconn.ServerError(err, sqlconn.NoTable) && strings.Contains(err.Error(), table):
		err = fmt.Errorf("%w; %w", err, ErrNeverEnabled)
	}
	return &Error{op, err}
}
