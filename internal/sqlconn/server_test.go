package sqlconn_test

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
)

func TestNowIsTheServersTime(t *testing.T) {
	t.Parallel()
	// The time zone must have no part in it.
	dsn := testkit.WithParams(buckettest.DSN(t), "timestamp=1000000000&time_zone='%2B09:00'")
	for kind, open := range bothKinds {
		pool := open(t, dsn, 1, time.Minute)
		if ahead := pool.Now().Sub(time.Unix(1_000_000_000, 0)); ahead < 0 || ahead > time.Minute {
			t.Errorf("a %s pool is %v ahead of its server", kind, ahead)
		}
	}
	before := time.Now()
	now := borrow(t, dsn, 1, time.Minute).Now()
	testkit.Equal(t, "this machine's time until then", now.Before(before) || now.After(time.Now()), false)
}

// A renaming connection has the server give another name as its version.
type renaming struct {
	net.Conn
	name string // of seven letters or fewer, so that the packet keeps its length
}

func (r renaming) Write(p []byte) (int, error) {
	const asked = "VERSION()"
	return r.Conn.Write(bytes.Replace(p, []byte(asked), []byte(("'" + r.name + "'       ")[:len(asked)]), 1))
}

func TestImitationsAreRefusedByName(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"TiDB", "Vitess"} {
		cfg, err := mysql.ParseDSN(buckettest.DSN(t))
		testkit.Must(t, err)
		network := cfg.Net
		cfg.Net = name
		mysql.RegisterDialContext(name, func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return renaming{conn, "-" + name}, err
		})
		_, _, err = sqlconn.Dial(t.Context(), sqlconn.Config{DSN: cfg.FormatDSN(), MaxConns: 1, Log: slog.New(slog.DiscardHandler)})
		testkit.Is(t, err, sqlconn.ErrUnsafe, name, "use MySQL or MariaDB")
		_, err = borrow(t, cfg.FormatDSN(), 1, time.Minute).Examine(t.Context())
		testkit.Is(t, err, sqlconn.ErrUnsafe, name, "use MySQL or MariaDB")
	}
}
