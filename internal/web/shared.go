package web

import (
	"context"
	"sync"
	"time"
)

// shared is a slow reading of the database, which all who ask at about one time share.
type shared[T any] struct {
	mu     sync.Mutex
	latest *reading[T]
}

// A reading's other fields may be used once it has ended.
type reading[T any] struct {
	ended     <-chan struct{}
	at, stale time.Time
	value     T
	err       error
}

func (r *reading[T]) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// get starts a new reading if the last is stale. lifetime is told how long the reading took.
func (sh *shared[T]) get(s *Server, lifetime func(took time.Duration) time.Duration, read func(context.Context) (T, error)) *reading[T] {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if r := sh.latest; r != nil && (!r.hasEnded() || s.Now().Before(r.stale)) {
		return r
	}
	r, began := new(reading[T]), s.Now()
	r.ended = s.work.start(func(ctx context.Context) {
		r.value, r.err = read(ctx)
		r.at = s.Now()
		r.stale = r.at.Add(lifetime(r.at.Sub(began)))
	})
	sh.latest = r
	return r
}

// result is for a reading that has ended. A failure is shown once, and then tried again.
func (sh *shared[T]) result(r *reading[T]) (T, error) {
	if r.err != nil {
		sh.expire()
	}
	return r.value, r.err
}

func (sh *shared[T]) expire() {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.latest = nil
}
