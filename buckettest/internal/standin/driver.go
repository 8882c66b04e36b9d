package standin

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strings"
)

// Connect implements [driver.Connector].
func (d *Database) Connect(context.Context) (driver.Conn, error) {
	game, err := d.game.Open(d.gameName)
	if err != nil {
		return nil, err
	}
	return &conn{gameConn: game.(gameConn), session: session{db: d}}, nil
}

// Driver implements [driver.Connector].
func (d *Database) Driver() driver.Driver { return d.game }

type gameConn interface {
	driver.Conn
	driver.QueryerContext
	driver.ExecerContext
	driver.NamedValueChecker
}

// A conn answers the store's statements, and passes on the game's.
type conn struct {
	gameConn
	session
}

func (c *conn) Close() error {
	_ = c.gameConn.Close() // sqlmock complains that this was not expected
	return nil
}

// CheckNamedValue keeps the type of owners' ids, as the real driver does.
func (c *conn) CheckNamedValue(v *driver.NamedValue) error {
	if _, ok := v.Value.(uint64); ok {
		return nil
	}
	return c.gameConn.CheckNamedValue(v)
}

func isOurs(query string) bool {
	return strings.Contains(query, "data_buckets") || strings.Contains(query, "databucket_holds") ||
		slices.Contains([]string{"START TRANSACTION", "COMMIT", "ROLLBACK", "SELECT UNIX_TIMESTAMP()"}, query)
}

func values(args []driver.NamedValue) []driver.Value {
	plain := make([]driver.Value, len(args))
	for i, arg := range args {
		plain[i] = arg.Value
	}
	return plain
}

// forGame converts arguments as sqlmock converts those that it expects.
func (c *conn) forGame(args []driver.NamedValue) (err error) {
	for i := range args {
		err = errors.Join(err, c.gameConn.CheckNamedValue(&args[i]))
	}
	return err
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if !isOurs(query) {
		if err := c.forGame(args); err != nil {
			return nil, err
		}
		return c.gameConn.ExecContext(ctx, query, args)
	}
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	return c.exec(query, values(args))
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if !isOurs(query) {
		if err := c.forGame(args); err != nil {
			return nil, err
		}
		return c.gameConn.QueryContext(ctx, query, args)
	}
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	if strings.Contains(query, " AS lost, ") {
		found, err := c.getHeld(query, values(args))
		return &rows{[]string{"lost", "id", "value", "expires"}, found}, err
	}
	found, err := c.query(query, values(args))
	if len(found) == 0 {
		return &rows{}, err
	}
	return &rows{make([]string, len(found[0])), found}, err
}

type rows struct {
	columns []string
	left    [][]driver.Value
}

func (r *rows) Columns() []string { return r.columns }

func (r *rows) Close() error { return nil }

func (r *rows) Next(dest []driver.Value) error {
	if len(r.left) == 0 {
		return io.EOF
	}
	copy(dest, r.left[0])
	r.left = r.left[1:]
	return nil
}
