package sqlconn_test

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
)

// A doubler is a Gatherer that sends no SQL. Its one connection is busy until free is closed.
type doubler struct {
	sqlconn.Gatherer[int, int]
	pool    *sqlconn.Pool
	client  *sqlconn.Client
	free    chan struct{}
	queries []int // the keys in each; 0 for a read that went alone
}

func newDoubler(t *testing.T) *doubler {
	db, err := sql.Open("mysql", "/unused")
	testkit.Must(t, err)
	db.SetMaxOpenConns(1)
	d := &doubler{pool: sqlconn.Borrow(db, time.Minute), free: make(chan struct{})}
	d.client = d.pool.NewClient()
	t.Cleanup(func() {
		testkit.Must(t, d.pool.Close())
		testkit.Must(t, db.Close())
	})
	d.One = func(_ sqlconn.Reader, key int) (int, error) {
		<-d.free
		d.queries = append(d.queries, 0)
		return 2 * key, nil
	}
	d.Many = func(_ sqlconn.Reader, keys []int) (values []int, _ error) {
		d.queries = append(d.queries, len(keys))
		for _, key := range keys {
			values = append(values, 2*key)
		}
		return values, nil
	}
	go func() { _, _ = d.Get(t.Context(), d.client, 0) }()
	synctest.Wait()
	return d
}

func TestEachSharedReadGetsItsOwnValue(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDoubler(t)
		read := func(key int) {
			if value, err := d.Get(t.Context(), d.client, key); value != 2*key || err != nil {
				t.Errorf("twice %d = %d, %v", key, value, err)
			}
		}
		var wg sync.WaitGroup
		for key := range 600 {
			if key == 100 || key == 200 {
				time.Sleep(time.Second) // so that one batch has reads of several moments
			}
			wg.Go(func() { read(key) })
			synctest.Wait()
		}
		close(d.free)
		wg.Wait()
		synctest.Wait()
		read(1)
		testkit.Equal(t, "queries", fmt.Sprint(d.queries), "[0 200 256 144 0]")
	})
}

func TestEachSharedReadHasItsOwnTimeout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDoubler(t)
		errs := make(chan error)
		read := func() {
			_, err := d.Get(t.Context(), d.client, 1)
			errs <- err
		}
		began := time.Now()
		go read()
		time.Sleep(30 * time.Second)
		go read()
		testkit.Is(t, <-errs, context.DeadlineExceeded)
		testkit.Equal(t, "the first read's wait", time.Since(began), time.Minute)
		synctest.Wait()
		close(d.free)
		testkit.Must(t, <-errs)
		testkit.Equal(t, "queries", fmt.Sprint(d.queries), "[0 1]")
	})
}

func TestCloseEndsTheReadsThatWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDoubler(t)
		defer close(d.free)
		time.AfterFunc(time.Second, func() { _ = d.pool.Close() })
		_, err := d.Get(t.Context(), d.client, 1)
		testkit.Is(t, err, context.Canceled)
	})
}

// The first read runs on its caller's goroutine, and the second does not.
func TestAHungReadEndsWithItsContext(t *testing.T) {
	t.Parallel()
	c, tap := dial(t, sqlconn.Config{DSN: buckettest.DSN(t), Timeout: time.Hour})
	g := sqlconn.Gatherer[int, int]{One: func(r sqlconn.Reader, key int) (value int, err error) {
		err = r.Each(func(rows *sql.Rows) error { return rows.Scan(&value) }, "SELECT 2 * ?", key)
		return value, err
	}}
	for range 2 {
		trap := tap.HoldReply("SELECT 2")
		ctx, cancel := context.WithCancel(t.Context())
		done := start(func() error {
			_, err := g.Get(ctx, c, 1)
			return err
		})
		testkit.Receive(t, "the reply", trap.Caught())
		cancel()
		testkit.Is(t, testkit.Receive(t, "the read", done), context.Canceled)
		trap.Release()

		// This waits for the pool's one connection, which must not give the old reply.
		values, err := sqlconn.Select[int](t.Context(), c, "SELECT 7")
		testkit.Must(t, err)
		testkit.Equal(t, "the next reply", values[0], 7)
	}
}
