package web

import (
	"context"
	"sync"
	"time"
)

// background runs the work that outlives its request, so that a reload, or a
// phone that falls asleep, does not stop it.
type background struct {
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup
}

func newBackground() *background {
	b := new(background)
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// start returns a channel that is closed when work has ended.
func (b *background) start(work func(context.Context)) <-chan struct{} {
	ended := make(chan struct{})
	b.group.Go(func() {
		defer close(ended)
		work(b.ctx)
	})
	return ended
}

func (b *background) stop() {
	b.cancel()
	b.group.Wait()
}

// patience is how long a request waits for work, before it shows progress instead.
const patience = time.Second

func (v *visit) linger(ended <-chan struct{}, longest time.Duration) {
	select {
	case <-ended:
	case <-v.ctx.Done():
	case <-time.After(longest):
	}
}

// reloadSoon makes the browser ask for the page again.
func (v *visit) reloadSoon() { v.w.Header().Set("Refresh", "1") }
