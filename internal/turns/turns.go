// Package turns lets callers wait in line, for as long as the line moves.
package turns

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Lines lets callers who use the same key go one at a time. It is no lock: when a turn
// takes too long, the others go ahead. The zero value is ready.
type Lines[K comparable] struct {
	mu    sync.Mutex
	lines map[K]*line
}

type line struct {
	turn  chan struct{}             // full while somebody has the turn
	since atomic.Pointer[time.Time] // when that turn began
	users int                       // guarded by Lines.mu
}

// Wait returns when it is the caller's turn, when one turn has lasted for stall,
// after limit, or when ctx ends. In every case the caller must call done.
func (ls *Lines[K]) Wait(ctx context.Context, key K, stall, limit time.Duration) (done func()) {
	l := ls.join(key)
	hasTurn := l.await(ctx, stall, limit)
	if hasTurn {
		l.since.Store(new(time.Now()))
	}
	return func() {
		if hasTurn {
			l.since.Store(new(time.Now())) // the next caller may be slow to wake
			<-l.turn
		}
		ls.leave(key, l)
	}
}

func (l *line) await(ctx context.Context, stall, limit time.Duration) (hasTurn bool) {
	select {
	case l.turn <- struct{}{}:
		return true
	default:
	}
	for giveUp := time.Now().Add(limit); ; {
		left := min(stall-time.Since(*l.since.Load()), time.Until(giveUp))
		if left <= 0 {
			return false
		}
		select {
		case l.turn <- struct{}{}:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(left):
		}
	}
}

func (ls *Lines[K]) join(key K) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.lines[key]
	if l == nil {
		if ls.lines == nil {
			ls.lines = map[K]*line{}
		}
		l = &line{turn: make(chan struct{}, 1)}
		l.since.Store(new(time.Now()))
		ls.lines[key] = l
	}
	l.users++
	return l
}

func (ls *Lines[K]) leave(key K, l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.users--
	if l.users == 0 {
		delete(ls.lines, key)
	}
}
