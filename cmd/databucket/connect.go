package main

import (
	"context"
	"database/sql"
	"errors"
	"os"

	"github.com/go-sql-driver/mysql"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

// A connection is the command's two ways to the database.
type connection struct {
	store *databucket.Store // nil if the table is unusable
	db    *sql.DB           // for what a store has no call for; it has no read timeout
}

// connect leaves db usable even when it returns databucket.ErrSchema.
func (a *app) connect(cmd *cobra.Command) error {
	dsn, err := a.chooseDSN(cmd)
	if err != nil {
		return err
	}
	// Open goes first: it vets the DSN without ever quoting it.
	store, openErr := databucket.Open(cmd.Context(), dsn,
		databucket.WithRefreshInterval(0), databucket.WithTimeout(a.timeout), databucket.WithLogger(nil))
	if openErr != nil && !errors.Is(openErr, databucket.ErrSchema) {
		return openErr
	}
	a.store = store
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		return err
	}
	cfg.Timeout, cfg.ReadTimeout, cfg.Logger = a.timeout, 0, new(mysql.NopLogger)
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return err
	}
	a.db = sql.OpenDB(connector)
	return openErr
}

// chooseDSN never falls back from an empty flag to the environment, which may
// name another database.
func (a *app) chooseDSN(cmd *cobra.Command) (string, error) {
	if cmd.Flags().Changed("config") {
		return readConfig(a.config)
	}
	dsn := a.dsn
	if !cmd.Flags().Changed("dsn") {
		dsn = os.Getenv("DATABUCKET_DSN")
	}
	if dsn == "" {
		return "", errors.New("no database: give --dsn, set DATABUCKET_DSN, or give --config eqemu_config.json")
	}
	return dsn, nil
}

// connectScope reads a SCOPE argument, and connects.
func (a *app) connectScope(cmd *cobra.Command, text string) (databucket.Scope, error) {
	scope, err := databucket.ParseScope(text)
	if err != nil {
		return scope, err
	}
	return scope, a.connect(cmd)
}

// connectFilter is connectScope for an optional SCOPE. Without one, it returns the zero Scope.
func (a *app) connectFilter(cmd *cobra.Command, args []string) (databucket.Scope, error) {
	if len(args) == 0 {
		return databucket.Scope{}, a.connect(cmd)
	}
	return a.connectScope(cmd, args[0])
}

func (c *connection) close() {
	if c.store != nil {
		c.store.Close()
	}
	if c.db != nil {
		c.db.Close()
	}
}

const thisTable = "table_schema = DATABASE() AND table_name = 'data_buckets'"

func (c *connection) keyCollation(ctx context.Context) (collation string, err error) {
	err = c.db.QueryRowContext(ctx, "SELECT COALESCE(collation_name, 'binary') FROM information_schema.columns WHERE column_name = 'key' AND "+thisTable).Scan(&collation)
	return collation, err
}

// column returns the first column of a query's rows.
func (c *connection) column(ctx context.Context, query string) (values []string, err error) {
	rows, err := c.db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
