package databucket

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A refresher calls Refresh in the background. It is a timer and not a
// goroutine, so that an idle store costs no stack.
type refresher struct {
	lastGood atomic.Pointer[time.Time]
	failures atomic.Uint64

	cancel context.CancelFunc
	mu     sync.Mutex // held while it refreshes
	timer  *time.Timer
}

func (r *refresher) start(s *Store) {
	interval := s.refreshInterval
	if interval == 0 {
		return
	}
	// Zones that boot together must not refresh together. The jitter only ever
	// shortens the pause, so the interval stays an upper bound.
	pause := func() time.Duration { return interval - rand.N(interval/5+1) }
	ctx, cancel := context.WithCancel(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cancel = cancel
	r.timer = time.AfterFunc(pause(), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if ctx.Err() == nil {
			_ = s.Refresh(ctx) // which logs and counts its failures
			r.timer.Reset(pause())
		}
	})
}

// stop returns once no refresh is running.
func (r *refresher) stop() {
	if r.cancel == nil {
		return
	}
	r.cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer.Stop()
}
