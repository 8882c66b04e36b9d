package luavm

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

var (
	errBudget = errors.New("the script ran past its time budget")
	closed    = make(chan struct{})
)

func init() { close(closed) }

// A watchdog is the one context of a state's threads, which gopher-lua polls
// before each instruction. Unlike a real context it can end and begin again:
// a coroutine keeps the context that it was made under, so a new one for each
// call would kill it later.
type watchdog struct {
	context.Context
	vm       *VM // the way back from a thread
	budget   time.Duration
	timer    *time.Timer
	fired    chan struct{}
	expired  atomic.Bool
	extended bool // in this Call
	enforced bool // a function of this Call has been stopped
}

func (w *watchdog) init(vm *VM, budget time.Duration) {
	w.Context, w.vm, w.budget, w.fired = context.Background(), vm, budget, make(chan struct{}, 1)
}

func (w *watchdog) Done() <-chan struct{} {
	if w.expired.Load() {
		return closed
	}
	return nil
}

func (w *watchdog) Err() error {
	if w.expired.Load() {
		return errBudget
	}
	return nil
}

func (w *watchdog) start() {
	w.extended, w.enforced = false, false
	if w.timer != nil {
		w.timer.Reset(w.budget)
		return
	}
	w.timer = time.AfterFunc(w.budget, func() {
		w.expired.Store(true)
		w.fired <- struct{}{}
	})
}

// stop waits for a timer that has fired, which might otherwise hit the next call.
func (w *watchdog) stop() {
	if !w.timer.Stop() {
		<-w.fired
		w.expired.Store(false)
	}
}

// Forgive starts the budget again if it has run out, once in each Call. It is
// for a function that has had to wait through no fault of the script's. It
// does nothing once a function has been stopped, even if that error was caught.
func (vm *VM) Forgive() {
	if w := &vm.watchdog; w.expired.Load() && !w.extended && !w.enforced {
		w.stop()
		w.start()
		w.extended = true
	}
}
