package sqlconn_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func dial(t *testing.T, config sqlconn.Config) (*sqlconn.Client, *wiretap.Tap) {
	t.Helper()
	tap := wiretap.New(t, config.DSN)
	config.DSN, config.MaxConns, config.Log = tap.DSN, 1, slog.New(slog.DiscardHandler)
	pool, _, err := sqlconn.Dial(t.Context(), config)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, pool.Close()) })
	return pool.NewClient(), tap
}

func TestAWriteEndsInOneOfThreeWays(t *testing.T) {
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

func TestAReaderFollowsASwitchoverWithinALifetime(t *testing.T) {
	pair := testkit.Pair(t)
	c, tap := dial(t, sqlconn.Config{DSN: pair.DSN, Timeout: time.Minute, Lifetime: 200 * time.Millisecond})
	testkit.Must(t, errors.Join(pair.Demote(t.Context()), pair.Promote(t.Context())))
	tap.Redirect(pair.Replica.Addr)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for server := []int{1}; server[0] != 2; runtime.Gosched() {
		var err error
		server, err = sqlconn.Select[int](ctx, c, "SELECT @@server_id")
		testkit.Must(t, err)
	}
}
