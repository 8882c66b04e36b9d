package sqlconn_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
)

// lease calls use while c has a connection. It sends no SQL.
func lease(ctx context.Context, c *sqlconn.Client, use func()) error {
	_, err := sqlconn.Read(ctx, c, func(sqlconn.Reader) (bool, error) {
		use()
		return true, nil
	})
	return err
}

func TestBackgroundWorkLeavesAConnectionAndTakesTurns(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ atFirst, later, running int }{{4, 4, 3}, {2, 2, 1}, {1, 1, 1}, {0, 0, 6}, {0, 3, 2}, {4, 9, 3}} {
		synctest.Test(t, func(t *testing.T) {
			pool := borrow(t, "/unused", c.atFirst, time.Minute)
			pool.DB().SetMaxOpenConns(c.later)
			var mu sync.Mutex
			var order []int
			var wg sync.WaitGroup
			end := make(chan struct{})
			for i := range 6 {
				wg.Go(func() {
					if err := lease(t.Context(), pool.NewClient().Background(), func() {
						mu.Lock()
						order = append(order, i)
						mu.Unlock()
						<-end
					}); err != nil {
						t.Error(err)
					}
				})
				synctest.Wait()
			}
			testkit.Equal(t, "running", len(order), c.running)
			if c.later > 1 {
				testkit.Must(t, lease(t.Context(), pool.NewClient(), func() {}))
			}
			if c.later > 0 {
				// One that gives up must not keep its place.
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				testkit.Is(t, lease(ctx, pool.NewClient().Background(), func() {}), context.DeadlineExceeded)
			}
			for range 6 {
				end <- struct{}{}
				synctest.Wait()
			}
			wg.Wait()
			testkit.Equal(t, "order", fmt.Sprint(order), "[0 1 2 3 4 5]")
			testkit.Must(t, lease(t.Context(), pool.NewClient().Background(), func() {}))
		})
	}
}

func TestBackgroundWorkCountsForItsClient(t *testing.T) {
	t.Parallel()
	c := dialed(t, buckettest.DSN(t), 1, time.Minute).NewClient()
	text(t, c.Background(), "SELECT 1")
	testkit.Equal(t, "statements", c.Statements.Load(), 1)
}
