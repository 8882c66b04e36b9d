package sqlconn_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// dial makes a pool, of one connection unless config says otherwise.
func dial(t *testing.T, config sqlconn.Config) (*sqlconn.Client, *wiretap.Tap) {
	t.Helper()
	tap := wiretap.New(t, config.DSN)
	config.DSN = tap.DSN
	return dialPool(t, config).NewClient(), tap
}

func dialPool(t *testing.T, config sqlconn.Config) *sqlconn.Pool {
	t.Helper()
	config.MaxConns, config.Log = cmp.Or(config.MaxConns, 1), slog.New(slog.DiscardHandler)
	pool, _, err := sqlconn.Dial(t.Context(), config)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, pool.Close()) })
	return pool
}

// borrow makes a caller's pool of the DSN as it stands, and does not examine it.
func borrow(t *testing.T, dsn string, conns int, timeout time.Duration) *sqlconn.Pool {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	testkit.Must(t, err)
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	pool := sqlconn.Borrow(db, timeout)
	t.Cleanup(func() { testkit.Must(t, errors.Join(pool.Close(), db.Close())) })
	return pool
}

// An opener makes a pool of one kind, ready for use.
type opener func(t *testing.T, dsn string, conns int, timeout time.Duration) *sqlconn.Pool

func dialed(t *testing.T, dsn string, conns int, timeout time.Duration) *sqlconn.Pool {
	t.Helper()
	return dialPool(t, sqlconn.Config{DSN: dsn, MaxConns: conns, Timeout: timeout})
}

func examined(t *testing.T, dsn string, conns int, timeout time.Duration) *sqlconn.Pool {
	t.Helper()
	pool := borrow(t, dsn, conns, timeout)
	_, err := pool.Examine(t.Context())
	testkit.Must(t, err)
	return pool
}

var bothKinds = map[string]opener{"dialed": dialed, "borrowed": examined}

// text returns a query's one value.
func text(t *testing.T, from sqlconn.Source, query string) string {
	t.Helper()
	values, err := sqlconn.Select[string](t.Context(), from, query)
	testkit.Must(t, err)
	testkit.Equal(t, "rows of "+query, len(values), 1)
	return values[0]
}

// start runs call in the background.
func start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

func exec(ctx context.Context, c *sqlconn.Client, query string) error {
	_, err := c.Exec(ctx, sqlconn.Statement{Query: query})
	return err
}

func TestAWriteEndsInOneOfThreeWays(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("CREATE TABLE numbers (n int PRIMARY KEY)")
	c, tap := dial(t, sqlconn.Config{DSN: db.DSN, Timeout: time.Minute})
	insert := func(ctx context.Context, n int) (unknown bool, err error) {
		_, err = c.Exec(ctx, sqlconn.Statement{Query: "INSERT INTO numbers VALUES (?)", Args: []any{n}})
		return errors.Is(err, sqlconn.ErrUnknownOutcome), err
	}
	_, err := insert(t.Context(), 1)
	testkit.Must(t, err)

	unknown, err := insert(t.Context(), 1)
	testkit.Equal(t, "refused", sqlconn.ServerError(err, 1062) && !unknown, true)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	unknown, err = insert(over, 2)
	testkit.Equal(t, "never sent", errors.Is(err, context.Canceled) && !unknown, true)

	tap.LoseReply("INSERT", 0)
	unknown, _ = insert(t.Context(), 3)
	testkit.Equal(t, "unknown", unknown, true)
	testkit.Equal(t, "rows", db.Text("SELECT n FROM numbers ORDER BY n"), "1\n3")
}

func TestATransactionNeverOutlivesItsBody(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("CREATE TABLE numbers (n int PRIMARY KEY)")
	c, _ := dial(t, sqlconn.Config{DSN: db.DSN, Timeout: time.Minute})
	for n, end := range []func(*sqlconn.Tx) error{
		func(*sqlconn.Tx) error { return nil },
		func(*sqlconn.Tx) error { panic("in the body") },
		func(tx *sqlconn.Tx) error {
			_, _ = tx.Exec(t.Context(), "NONSENSE")
			return tx.Commit(t.Context())
		},
		func(tx *sqlconn.Tx) error { return tx.Commit(t.Context()) },
	} {
		func() {
			defer func() { _ = recover() }()
			_ = c.Transact(t.Context(), func(tx *sqlconn.Tx) error {
				_, err := tx.Exec(t.Context(), "INSERT INTO numbers VALUES (?)", n)
				return errors.Join(err, end(tx))
			})
		}()
	}
	testkit.Equal(t, "rows", db.Text("SELECT n FROM numbers"), "3")
}
