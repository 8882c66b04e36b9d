package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
)

// A connection is the command's ways to the database.
type connection struct {
	chosenDSN string
	where     string            // the database and its address, for questions
	store     *databucket.Store // nil if the table is unusable
	db        *sqlx.DB          // for what a store has no call for; it has no read timeout
	history   *history.History  // nil until it is needed
}

// connect leaves db usable even when it returns databucket.ErrSchema. Connecting again does nothing.
func (a *app) connect(cmd *cobra.Command) error {
	if a.store != nil {
		return nil
	}
	dsns, err := a.chooseDSNs(cmd)
	for _, dsn := range dsns {
		openErr := a.open(cmd.Context(), dsn)
		if a.db != nil {
			return openErr
		}
		err = errors.Join(err, openErr)
	}
	return err
}

func (a *app) open(ctx context.Context, dsn string) error {
	// Open goes first: it vets the DSN without ever quoting it.
	store, openErr := databucket.Open(ctx, dsn, databucket.WithRefreshInterval(0), databucket.WithTimeout(a.timeout), databucket.WithLogger(nil))
	if openErr != nil && !errors.Is(openErr, databucket.ErrSchema) {
		return openErr
	}
	a.store, a.chosenDSN = store, dsn
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil {
		return err
	}
	a.where = fmt.Sprintf("the database %q at %s", cfg.DBName, cfg.Addr)
	cfg.Timeout, cfg.ReadTimeout, cfg.Logger, cfg.ColumnsWithAlias = a.timeout, 0, new(mysql.NopLogger), false
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return err
	}
	a.db = sqlx.NewDb(sql.OpenDB(connector), "mysql")
	return openErr
}

// connectHistory returns the time by the database's clock.
func (a *app) connectHistory(cmd *cobra.Command) (now time.Time, err error) {
	if err = a.connect(cmd); err == nil {
		a.history, err = history.Open(cmd.Context(), a.chosenDSN, a.timeout)
	}
	if err != nil {
		return now, err
	}
	return a.history.Now(cmd.Context())
}

// chooseDSNs returns those to try in turn. It never falls back from an empty
// flag to the environment, which may name another database.
func (a *app) chooseDSNs(cmd *cobra.Command) ([]string, error) {
	if cmd.Flags().Changed("config") {
		return readConfig(a.config)
	}
	dsn := a.dsn
	if !cmd.Flags().Changed("dsn") {
		dsn = os.Getenv("DATABUCKET_DSN")
	}
	if dsn == "" {
		return nil, errors.New("no database: give --dsn, set DATABUCKET_DSN, or give --config eqemu_config.json")
	}
	return []string{dsn}, nil
}

func (c *connection) close() {
	if c.store != nil {
		c.store.Close()
	}
	if c.db != nil {
		c.db.Close()
	}
	if c.history != nil {
		_ = c.history.Close() // all its work is committed
	}
}

const thisTable = "table_schema = DATABASE() AND table_name = 'data_buckets'"

func (c *connection) keyCollation(ctx context.Context) (collation string, err error) {
	err = c.db.QueryRowContext(ctx, "SELECT COALESCE(collation_name, 'binary') FROM information_schema.columns WHERE column_name = 'key' AND "+thisTable).Scan(&collation)
	return collation, err
}

// column returns a query's one column.
func (c *connection) column(ctx context.Context, query string, args ...any) (values []string, err error) {
	err = c.db.SelectContext(ctx, &values, query, args...)
	return values, err
}
