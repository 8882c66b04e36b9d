package turns

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errOwn = errors.New("its own trouble")

// crowd sends 100 callers through a gate for four, whose work takes a time by synctest's clock.
func crowd(t *testing.T, work time.Duration, result error) (failed int32, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		g, start := NewGate(4, 5*time.Second, func(err error) bool { return errors.Is(err, errOwn) }), time.Now()
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				err := g.WhileMoving(t.Context(), func(ctx context.Context) error {
					return g.Pass(ctx, func() error {
						select {
						case <-time.After(work):
							return result
						case <-ctx.Done():
							return ctx.Err()
						}
					})
				})
				if errors.Is(err, context.DeadlineExceeded) {
					atomic.AddInt32(&failed, 1)
				} else if !errors.Is(err, result) {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		took = time.Since(start)
	})
	return failed, took
}

func TestALongLineMakesNobodyFail(t *testing.T) {
	for _, result := range []error{nil, errOwn} {
		if failed, took := crowd(t, time.Second, result); failed != 0 || took != 25*time.Second {
			t.Errorf("%d failed, and it took %v", failed, took)
		}
	}
}

func TestAnOutageMakesAllFailInTime(t *testing.T) {
	if failed, took := crowd(t, time.Hour, nil); failed != 100 || took != 5200*time.Millisecond {
		t.Errorf("%d failed, and it took %v", failed, took)
	}
}
