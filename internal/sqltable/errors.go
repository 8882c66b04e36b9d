package sqltable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

// The numbers of the servers' errors that have a meaning here.
const (
	TruncatedNumber = 1292
	OutOfRange      = 1690

	errNoColumn             = 1054
	errNoIndex              = 1176
	errCollations2          = 1267
	errCollations3          = 1270
	errCollationsN          = 1271
	errBadString            = 1366
	errTooLong              = 1406
	errLockNoWait           = 3572
	errCannotConvert        = 3854
	errImpossibleConversion = 3988
)

const runMigrate = "run `databucket migrate`, or call migrations.Up"

func needsMigration(why string) error {
	return fmt.Errorf("%w: %s; %s", core.ErrSchema, why, runMigrate)
}

// Failed counts a failure, and wraps the sentinel that says what it means. A lost
// hold is not counted, because the database has answered as it should.
func (c *Client) Failed(err error) error {
	switch {
	case err == nil || errors.Is(err, core.ErrNotOwner):
		return err
	case errors.Is(err, core.ErrUnknownOutcome):
		c.unknownOutcomes.Add(1)
	}
	c.failures.Add(1)
	switch {
	case c.pool.Closed():
		return fmt.Errorf("%w: %w", core.ErrStoreClosed, err)
	case sqlconn.ServerError(err, sqlconn.NoTable, errNoColumn, errNoIndex):
		return fmt.Errorf("%w: %w; %s", core.ErrSchema, err, runMigrate)
	case sqlconn.ServerError(err, errCollations2, errCollations3, errCollationsN, errCannotConvert, errImpossibleConversion):
		return fmt.Errorf("%w: the table's character set cannot hold it: %w", core.ErrInvalidKey, err)
	case sqlconn.ServerError(err, errBadString, errTooLong):
		return fmt.Errorf("%w: %w", core.ErrInvalidValue, err)
	}
	return err
}

// Harmless is for the failure of a step that changes nothing that a caller can see,
// such as deleting an expired row. Whatever became of it, the call did not happen.
func Harmless(err error) error {
	if errors.Is(err, core.ErrUnknownOutcome) {
		return fmt.Errorf("no reply to the deletion of an expired row: %w", cmp.Or(contextError(err), mysql.ErrInvalidConn))
	}
	return err
}

func contextError(err error) error {
	for _, cause := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, cause) {
			return cause
		}
	}
	return nil
}

// isBusy reports a lock that another transaction has, with or without a wait for it.
func isBusy(err error) bool { return sqlconn.ServerError(err, sqlconn.LockWait, errLockNoWait) }

// namesIndex allows for MySQL, which puts the table's name first.
func namesIndex(duplicate error, name string) bool {
	return strings.Contains(duplicate.Error(), "'"+name+"'") || strings.Contains(duplicate.Error(), "."+name+"'")
}
