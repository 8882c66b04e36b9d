package sqlconn_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
)

func TestAHungRollbackEndsWithTheContext(t *testing.T) {
	t.Parallel()
	refusal := errors.New("the body refuses")
	for _, cancelFirst := range []bool{false, true} {
		db := testkit.Connect(t, buckettest.DSN(t))
		db.Do("CREATE TABLE numbers (n int PRIMARY KEY)")
		c, tap := dial(t, sqlconn.Config{DSN: db.DSN, Timeout: time.Hour})
		trap := tap.HoldRequest("ROLLBACK")
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			done <- c.Transact(ctx, func(tx *sqlconn.Tx) error {
				_, err := tx.Exec(ctx, "INSERT INTO numbers VALUES (1)")
				if cancelFirst {
					cancel()
				}
				return errors.Join(err, refusal)
			})
		}()
		testkit.Receive(t, "the ROLLBACK", trap.Caught())
		cancel()
		testkit.Is(t, testkit.Receive(t, "the transaction", done), refusal)

		// The pool has one connection. If the transaction were still open on it, the
		// next one would commit it.
		trap.Release()
		testkit.Must(t, c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
			_, err := tx.Exec(t.Context(), "INSERT INTO numbers VALUES (2)")
			return errors.Join(err, tx.Commit(t.Context()))
		}))
		testkit.Equal(t, "rows", db.Text("SELECT n FROM numbers"), "2")
	}
}

func TestARollbackThatNeverArrivesClosesItsConnection(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("CREATE TABLE numbers (n int PRIMARY KEY)")
	c, tap := dial(t, sqlconn.Config{DSN: db.DSN, Timeout: time.Second})
	tap.HoldRequest("ROLLBACK")
	testkit.Must(t, c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
		_, err := tx.Exec(t.Context(), "INSERT INTO numbers VALUES (1)")
		return err
	}))
	db.Do("INSERT INTO numbers VALUES (1)") // waits until the server has rolled back
	_, err := c.Exec(t.Context(), sqlconn.Statement{Query: "INSERT INTO numbers VALUES (2)"})
	testkit.Must(t, err)
	testkit.Equal(t, "rows", db.Text("SELECT n FROM numbers ORDER BY n"), "1\n2")
}

func TestOnlyItsOwnStatementsRepeatACall(t *testing.T) {
	t.Parallel()
	c, _ := dial(t, sqlconn.Config{DSN: buckettest.DSN(t), Timeout: time.Minute})
	for _, cause := range []error{
		&mysql.MySQLError{Number: 1213}, &mysql.MySQLError{Number: 1205}, &mysql.MySQLError{Number: 1290},
		&mysql.MySQLError{Number: 1040}, driver.ErrBadConn, sqlconn.ErrUnknownOutcome,
	} {
		runs, elsewhere := 0, fmt.Errorf("in another database: %w", cause)
		testkit.Is(t, c.Transact(t.Context(), func(*sqlconn.Tx) error {
			runs++
			return elsewhere
		}), elsewhere)
		testkit.Is(t, c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
			runs++
			_ = tx.Fail(elsewhere)
			return nil
		}), elsewhere)
		testkit.Is(t, c.Stream(t.Context(), func(*sql.Rows) (bool, error) {
			runs++
			return true, elsewhere
		}, "SELECT 1"), elsewhere)
		testkit.Equal(t, fmt.Sprint("runs of three calls with ", cause), runs, 3)
	}

	// Nor does the body's error hide a conflict that its statement really lost.
	runs := 0
	testkit.Must(t, c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
		if runs++; runs > 1 {
			return nil
		}
		_, _ = tx.Exec(t.Context(), "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213")
		return sqlconn.ErrUnknownOutcome
	}))
	testkit.Equal(t, "runs", runs, 2)
}

func TestARefusalToWaitGetsNoSecondTry(t *testing.T) {
	t.Parallel()
	c, _ := dial(t, sqlconn.Config{DSN: buckettest.DSN(t), Timeout: time.Minute})
	_, err := c.Exec(t.Context(), sqlconn.Statement{Query: "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1205"}) // as MariaDB's NOWAIT
	testkit.Is(t, err, context.DeadlineExceeded)
	testkit.Equal(t, "retries", c.Retries.Load(), 0)
}

func TestLimitSilenceEndsWithItsTransaction(t *testing.T) {
	t.Parallel()
	for kind, open := range bothKinds {
		dsn := buckettest.DSN(t)
		for timeout, want := range map[time.Duration]string{4 * time.Second: "2", 20 * time.Second: "8", time.Hour: "25"} {
			c := open(t, dsn, 1, timeout).NewClient()
			const session = "SELECT CONCAT(CONNECTION_ID(), ' ', @@wait_timeout)"
			before := text(t, c, session)
			for _, commit := range []bool{true, false} {
				testkit.Must(t, c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
					tx.LimitSilence(t.Context())
					testkit.Equal(t, kind+" silence", text(t, tx, "SELECT @@wait_timeout"), want)
					if commit {
						return tx.Commit(t.Context())
					}
					return nil
				}))
				testkit.Equal(t, kind+" session afterwards", text(t, c, session), before)
			}
		}
	}
}

func TestASilentTransactionLosesItsLocks(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("CREATE TABLE numbers (n int PRIMARY KEY)")
	c := dialed(t, db.DSN, 1, 5*time.Second).NewClient()
	first := true
	err := c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
		if !first {
			return errors.New("the host never comes back")
		}
		first = false
		tx.LimitSilence(t.Context())
		_, err := tx.Exec(t.Context(), "INSERT INTO numbers VALUES (1)")
		testkit.Must(t, err)
		// This gives up long before the usual silence of 25 seconds is over.
		testkit.Connect(t, testkit.WithParams(db.DSN, "innodb_lock_wait_timeout=15")).Do("INSERT INTO numbers VALUES (1)")
		return tx.Commit(t.Context())
	})
	testkit.Fails(t, err)
	testkit.Equal(t, "the next session's silence", text(t, c, "SELECT @@wait_timeout"), "25")
}
