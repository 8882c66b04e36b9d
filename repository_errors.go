package databucket

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// The numbers of the servers' errors that have a meaning here.
const (
	errNoColumn             = 1054
	errNoIndex              = 1176
	errCollations2          = 1267
	errCollations3          = 1270
	errCollationsN          = 1271
	errTruncatedNumber      = 1292
	errBadString            = 1366
	errTooLong              = 1406
	errOutOfRange           = 1690
	errLockNoWait           = 3572
	errCannotConvert        = 3854
	errImpossibleConversion = 3988
)

// failed counts a failure, and wraps the sentinel that says what it means. A lost
// hold is not counted, because the database has answered as it should.
func (r *repository) failed(err error) error {
	switch {
	case err == nil || errors.Is(err, ErrNotOwner):
		return err
	case errors.Is(err, ErrUnknownOutcome):
		r.unknownOutcomes.Add(1)
	}
	r.failures.Add(1)
	if r.db.pool.Closed() {
		return fmt.Errorf("%w: %w", errStoreClosed, err)
	}
	return withSentinel(err)
}

func withSentinel(err error) error {
	switch {
	case sqlconn.ServerError(err, sqlconn.NoTable, errNoColumn, errNoIndex):
		return fmt.Errorf("%w: %w; %s", ErrSchema, err, runMigrate)
	case sqlconn.ServerError(err, errCollations2, errCollations3, errCollationsN, errCannotConvert, errImpossibleConversion):
		return fmt.Errorf("%w: the table's character set cannot hold it: %w", ErrInvalidKey, err)
	case sqlconn.ServerError(err, errBadString, errTooLong):
		return fmt.Errorf("%w: %w", ErrInvalidValue, err)
	}
	return err
}

// reachable is for a query that has failed with cause. It reports whether the table
// still answers, in which case the trouble was that query's own.
func (r *repository) reachable(ctx context.Context, cause error, timeout time.Duration) bool {
	if sqlconn.NeverConnected(cause) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := sqlconn.Select[uint64](ctx, r.client, "SELECT id FROM data_buckets LIMIT 1")
	return ctx.Err() == nil && !sqlconn.Unavailable(err)
}

// rowIsBusy reports a lock that another transaction has, with or without a wait for it.
func rowIsBusy(err error) bool { return sqlconn.ServerError(err, sqlconn.LockWait, errLockNoWait) }
