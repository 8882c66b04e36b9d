package standin

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
)

// Connect implements [driver.Connector].
func (d *Database) Connect(context.Context) (driver.Conn, error) { return d.Open("") }

// Driver implements [driver.Connector]. The store finds the Database through it.
func (d *Database) Driver() driver.Driver { return d }

// Open implements [driver.Driver].
func (d *Database) Open(string) (driver.Conn, error) {
	game, err := d.game.Open(d.gameName)
	if err != nil {
		return nil, err
	}
	return &conn{game.(gameConn), d}, nil
}

// PassSQL implements [intercept.Database].
func (d *Database) PassSQL() (done func()) {
	d.passing.Add(1)
	return func() { d.passing.Add(-1) }
}

type gameConn interface {
	driver.Conn
	driver.QueryerContext
	driver.ExecerContext
	driver.NamedValueChecker
}

// A conn passes the game's statements on. The store itself sends only the start
// and end of a transaction, unless it is making a call that a Mock does not cover.
type conn struct {
	gameConn
	db *Database
}

func (c *conn) Close() error {
	_ = c.gameConn.Close() // sqlmock complains that this was not expected
	return nil
}

// CheckNamedValue leaves the arguments to pass, which knows whose they are.
func (c *conn) CheckNamedValue(*driver.NamedValue) error { return nil }

// pass fails for a statement that is not the game's. It converts arguments as
// sqlmock converts those that it expects.
func (c *conn) pass(query string, args []driver.NamedValue) (err error) {
	if c.db.passing.Load() == 0 {
		c.db.mu.Lock()
		defer c.db.mu.Unlock()
		return c.db.unexpectedLocked("call that a Mock has no expectation for (%.60s...)", query)
	}
	for i := range args {
		err = errors.Join(err, c.gameConn.CheckNamedValue(&args[i]))
	}
	return err
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if slices.Contains([]string{"START TRANSACTION", "ROLLBACK"}, query) {
		return driver.RowsAffected(0), nil
	}
	if err := c.pass(query, args); err != nil {
		return nil, err
	}
	return c.gameConn.ExecContext(ctx, query, args)
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.pass(query, args); err != nil {
		return nil, err
	}
	return c.gameConn.QueryContext(ctx, query, args)
}
