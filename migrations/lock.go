package migrations

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"

	"github.com/databucket/databucket/internal/sqlconn"
)

// lockName is one lock for each database, within GET_LOCK's 64 characters.
const lockName = "CONCAT('databucket:', RIGHT(DATABASE(), 50))"

// withLock runs work on a pool of one connection, taken from db, that holds the
// migration lock. As lock and work share a session, a pool of one is enough,
// and an ALTER that outlives its killed client still keeps the next run waiting.
func withLock(ctx context.Context, db *sql.DB, work func(*sql.DB) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var workErr error
	rawErr := conn.Raw(func(raw any) error {
		session, ok := raw.(driverSession)
		if !ok {
			return fmt.Errorf("want a go-sql-driver/mysql connection, not %T", raw)
		}
		lent := &lentSession{driverSession: session}
		one := sql.OpenDB(&loan{session: lent, driver: db.Driver()})
		one.SetMaxOpenConns(1)
		defer one.Close()
		workErr = lockAndRun(ctx, one, lent, work)
		return driver.ErrBadConn // closes the connection, and so ends the lock and our settings
	})
	if !errors.Is(rawErr, driver.ErrBadConn) {
		return rawErr
	}
	return workErr
}

func lockAndRun(ctx context.Context, db *sql.DB, session *lentSession, work func(*sql.DB) error) error {
	_, err := db.ExecContext(ctx, "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', autocommit = 1, completion_type = 0, "+
		"sql_safe_updates = 0, sql_select_limit = 18446744073709551615")
	if err != nil {
		return err
	}
	if err := needDatabase(ctx, db); err != nil {
		return err
	}
	locked, err := getLock(ctx, db)
	if err != nil {
		return fmt.Errorf("waiting for the migration lock: %w", err)
	}
	cluster, err := sqlconn.IsCluster(ctx, sqlx.NewDb(db, "mysql"))
	if err != nil {
		return err
	}
	if locked && !cluster {
		return work(db)
	}
	lock, err := newTableLock(ctx, db, session.driverSession)
	switch {
	case locked && sqlconn.ServerError(err, sqlconn.TableDenied):
		return work(db) // an account without rights on the lock's table can still migrate from one node
	case err != nil:
		return fmt.Errorf("GET_LOCK cannot serve here, so the migration lock needs SELECT, INSERT, UPDATE and CREATE on %s: %w", lockTable, err)
	}
	session.before = lock.renew
	return lock.run(ctx, func() error { return work(db) })
}

// The servers' numbers for a wait that was killed, timed out or deadlocked.
var interrupted = []uint16{1053, 1213, 1317, 1927, 1969, 3024, 3058}

// getLock waits for the server's own lock, and reports false if the server
// refuses to have one. Servers and proxies each refuse with an error of their own.
func getLock(ctx context.Context, db *sql.DB) (bool, error) {
	for {
		var got bool
		err := db.QueryRowContext(ctx, "SELECT GET_LOCK("+lockName+", 1)").Scan(&got)
		if _, fromServer := errors.AsType[*mysql.MySQLError](err); fromServer && !sqlconn.ServerError(err, interrupted...) {
			return false, nil
		}
		if got || err != nil {
			return got, err
		}
	}
}

type driverSession interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

// A loan is a connector that lends out one connection, once.
type loan struct {
	session *lentSession
	driver  driver.Driver
	lent    bool
}

func (l *loan) Driver() driver.Driver { return l.driver }

func (l *loan) Connect(context.Context) (driver.Conn, error) {
	if l.lent {
		return nil, errors.New("lost the connection that held the migration lock; run it again")
	}
	l.lent = true
	return l.session, nil
}

// A lentSession stays open when its borrower closes it.
type lentSession struct {
	driverSession
	before func(context.Context) error // unless nil, it runs before each statement and can stop it
}

func (*lentSession) Close() error { return nil }

func (s *lentSession) check(ctx context.Context) error {
	if s.before == nil {
		return nil
	}
	return s.before(ctx)
}

// ExecContext is also what database/sql tries first for a statement that it then prepares.
func (s *lentSession) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	return s.driverSession.ExecContext(ctx, query, args)
}

func (s *lentSession) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	return s.driverSession.QueryContext(ctx, query, args)
}
