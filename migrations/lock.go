package migrations

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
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
		one := sql.OpenDB(&loan{session: session, driver: db.Driver()})
		one.SetMaxOpenConns(1)
		defer one.Close()
		if workErr = lock(ctx, one); workErr == nil {
			workErr = work(one)
		}
		return driver.ErrBadConn // closes the connection, and so ends the lock and our settings
	})
	if !errors.Is(rawErr, driver.ErrBadConn) {
		return rawErr
	}
	return workErr
}

func lock(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', autocommit = 1, completion_type = 0, "+
		"sql_safe_updates = 0, sql_select_limit = 18446744073709551615")
	if err != nil {
		return err
	}
	if err := needDatabase(ctx, db); err != nil {
		return err
	}
	for {
		var got int
		if err := db.QueryRowContext(ctx, "SELECT GET_LOCK("+lockName+", 1)").Scan(&got); err != nil {
			return fmt.Errorf("waiting for the migration lock: %w", err)
		}
		if got == 1 {
			return nil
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
	session driverSession
	driver  driver.Driver
	lent    bool
}

func (l *loan) Driver() driver.Driver { return l.driver }

func (l *loan) Connect(context.Context) (driver.Conn, error) {
	if l.lent {
		return nil, errors.New("lost the connection that held the migration lock; run it again")
	}
	l.lent = true
	return borrowed{l.session}, nil
}

type borrowed struct{ driverSession }

func (borrowed) Close() error { return nil }
