package sqlconn_test

import (
	"database/sql/driver"
	"log/slog"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
)

func TestAWrapperCannotBypassTheSessionsSettings(t *testing.T) {
	t.Parallel()
	dsn := testkit.WithParams(buckettest.DSN(t), "autocommit=0")
	reopen := func(d driver.Driver) driver.Connector {
		c, err := d.(driver.DriverContext).OpenConnector(dsn)
		testkit.Must(t, err)
		return c
	}
	// This is how a tracing package that wraps drivers is used.
	pool := dialPool(t, sqlconn.Config{DSN: dsn, Wrap: func(c driver.Connector) driver.Connector { return reopen(c.Driver()) }})
	testkit.Equal(t, "autocommit", text(t, pool.NewClient(), "SELECT @@autocommit"), "1")

	_, _, err := sqlconn.Dial(t.Context(), sqlconn.Config{
		DSN: dsn, MaxConns: 1, Log: slog.New(slog.DiscardHandler),
		Wrap: func(driver.Connector) driver.Connector { return reopen(mysql.MySQLDriver{}) },
	})
	testkit.Fails(t, err, "must use the connector that it is given")
}
