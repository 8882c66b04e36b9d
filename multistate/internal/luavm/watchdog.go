package luavm

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errBudget     = errors.New("the script ran past its time budget")
	errWaitBudget = errors.New("the script waited for the database past its time budget")
	closed        = make(chan struct{})
)

func init() { close(closed) }

// A Budget limits each Call. Time that it spends after Wait does not count as running.
type Budget struct{ Running, Waiting time.Duration }

// A watchdog is the one context of a state's threads. Unlike a real context it
// can end and begin again: a coroutine keeps the context that it was made under,
// so a new one for each call would kill it later.
type watchdog struct {
	context.Context
	vm      *VM // the way back from a thread
	budget  Budget
	expired atomic.Pointer[error]

	// The state's goroutine changes these under mu, and reads them without.
	mu              sync.Mutex
	timer           *time.Timer
	inCall, waiting bool
	since           time.Time // when it began to run or to wait
	left            Budget    // at that time
}

func (w *watchdog) Done() <-chan struct{} {
	if w.Err() != nil {
		return closed
	}
	return nil
}

func (w *watchdog) Err() error {
	if err := w.expired.Load(); err != nil {
		return *err
	}
	return nil
}

func (w *watchdog) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inCall, w.waiting, w.since, w.left = true, false, time.Now(), w.budget
	if w.timer == nil {
		w.timer = time.AfterFunc(w.left.soonest(), w.check)
	} else {
		w.timer.Reset(w.left.soonest())
	}
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.inCall = false
	w.expired.Store(nil)
}

// soonest is how long it takes at least to spend either part.
func (b Budget) soonest() time.Duration { return min(b.Running, b.Waiting) }

func (b Budget) less(spent time.Duration, waiting bool) Budget {
	if waiting {
		b.Waiting -= spent
	} else {
		b.Running -= spent
	}
	return b
}

// check is the timer's function. One that comes late, in the next call, does no harm.
func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch left := w.left.less(time.Since(w.since), w.waiting); {
	case !w.inCall:
	case left.Running <= 0:
		w.expired.Store(&errBudget)
	case left.Waiting <= 0:
		w.expired.Store(&errWaitBudget)
	default:
		w.timer.Reset(max(left.soonest(), time.Millisecond))
	}
}

func (w *watchdog) setWaiting(waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	spent := time.Since(w.since)
	w.left, w.since, w.waiting = w.left.less(spent, w.waiting), w.since.Add(spent), waiting
}

// Wait counts the time from now until the script's next instruction as waiting.
// It is for a Go function that is about to use the database.
func (vm *VM) Wait() {
	if !vm.watchdog.waiting {
		vm.watchdog.setWaiting(true)
	}
}

// Spent reports whether the call that is running is past either budget.
func (vm *VM) Spent() bool { return vm.watchdog.Err() != nil }
