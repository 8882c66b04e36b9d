package multistate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

var (
	// ErrBusy reports a call made while another is under way, from a Lua
	// function or from a second goroutine. Make it through [Engine.Later].
	ErrBusy = errors.New("the engine is in another call; use Later")
	// ErrClosed reports the use of a closed Engine.
	ErrClosed = errors.New("the engine is closed")
)

// An Engine runs the scripts of one world. Call it from the world loop, one
// call at a time; only [Engine.Reload] and [Engine.Later] may be called from
// anywhere. A script's failure is logged, and is no error of the call.
//
// Maps and players come and go only between ticks. That is why states can read
// them during a tick without a lock.
type Engine struct {
	config  Config
	store   *databucket.Store
	queue   *databucket.Queue
	backlog backlog
	started time.Time
	busy    atomic.Bool
	closed  atomic.Bool

	ticking  bool
	timedOut atomic.Bool // a bucket call has, in this tick
	progress atomic.Pointer[progress]

	world   *state
	areas   []*area // oldest first
	byID    map[address]*area
	players map[uint64]*player
	mail    []message // to deliver in the next tick
	watched watchedKeys

	timerIDs atomic.Int64 // never used again, in any state or after a reload

	reloading sync.Mutex
	scripts   atomic.Pointer[scriptSet]

	printing sync.Mutex
	queueing sync.Mutex
	later    []func()
}

// New compiles the scripts and starts the world state. It fails if any script
// does not compile, unless the Config says to skip those.
func New(ctx context.Context, config Config) (*Engine, error) {
	switch {
	case config.Store == nil || config.Scripts == nil:
		return nil, errors.New("multistate: the Config needs a Store and Scripts")
	case config.Mode > Multistate:
		return nil, fmt.Errorf("multistate: there is no mode %d", config.Mode)
	case config.Budget < 0 || config.WaitBudget < 0 || config.Workers < 0:
		return nil, errors.New("multistate: the Budget, WaitBudget or Workers is negative")
	}
	config.Budget = cmp.Or(config.Budget, time.Second)
	config.WaitBudget = cmp.Or(config.WaitBudget, max(30*time.Second, config.Budget))
	config.Workers = cmp.Or(config.Workers, runtime.GOMAXPROCS(0))
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Print == nil {
		config.Print = os.Stdout
	}
	if config.Clock == nil {
		config.Clock = time.Now
	}
	e := &Engine{config: config, started: config.Clock(), byID: map[address]*area{}, players: map[uint64]*player{}}
	e.watched.byKey = map[string]*watchedKey{}
	if err := e.Reload(); err != nil {
		return nil, err
	}
	e.openStore()
	e.world = newState(e, nil)
	e.world.open(ctx)
	e.world.fire(ctx, occasion{}, onStartup)
	return e, nil
}

// do runs one call of the game's.
func (e *Engine) do(op string, call func() error) error {
	err := ErrBusy
	if e.busy.CompareAndSwap(false, true) {
		defer e.busy.Store(false)
		if err = ErrClosed; !e.closed.Load() {
			err = call()
		}
	}
	if err != nil {
		return fmt.Errorf("multistate: %s: %w", op, err)
	}
	return nil
}

// Tick advances the world state by diff, and then every map: in Multistate
// mode, in parallel. When all have finished it runs what [Engine.Later] queued.
//
// Once a bucket call has timed out, other than behind another map's transaction,
// the tick's other calls that need the database fail at once. Cached reads go on.
func (e *Engine) Tick(ctx context.Context, diff time.Duration) error {
	err := e.do("tick", func() error {
		if diff < 0 {
			return errors.New("the diff is negative")
		}
		e.ticking = true
		defer func() {
			e.ticking = false
			e.timedOut.Store(false)
		}()
		e.sampleWatches(ctx)
		mail := e.collectMail()
		e.world.tick(ctx, diff, mail)
		if e.config.Mode == Compatibility {
			for _, a := range e.areas {
				e.world.updateMap(ctx, a, diff)
			}
			return nil
		}
		var next atomic.Int64
		var workers sync.WaitGroup
		for range min(e.config.Workers, len(e.areas)) {
			workers.Go(func() {
				for i := next.Add(1); i <= int64(len(e.areas)); i = next.Add(1) {
					e.areas[i-1].state.tick(ctx, diff, mail)
				}
			})
		}
		workers.Wait()
		return nil
	})
	if err != nil {
		return err
	}
	e.queueing.Lock()
	later := e.later
	e.later = nil
	e.queueing.Unlock()
	for _, f := range later {
		f()
	}
	return nil
}

// Later queues f for the end of the current or next tick, where it may call
// the engine. It is how a Lua function moves a player. Close drops the queue.
func (e *Engine) Later(f func()) {
	e.queueing.Lock()
	defer e.queueing.Unlock()
	e.later = append(e.later, f)
}

// Reload compiles the scripts and libraries anew, on the caller's goroutine and
// beside any tick. Each state changes over at its own next tick. If any script
// does not compile, or a library no longer does, the error names each and the
// old ones stay, unless the Config says to skip those.
func (e *Engine) Reload() error {
	e.reloading.Lock()
	defer e.reloading.Unlock()
	if e.closed.Load() {
		return fmt.Errorf("multistate: reload: %w", ErrClosed)
	}
	set, err := compileScripts(e.config.Scripts)
	if err == nil && e.config.Libraries != nil {
		err = set.addLibraries(e.config.Libraries, e.scripts.Load())
	}
	if err == nil && e.config.SkipBrokenScripts {
		for _, broken := range set.broken {
			e.config.Logger.Error("multistate: skipped a script that does not compile", "error", broken)
		}
	} else if err == nil {
		err = errors.Join(set.broken...)
	}
	if err != nil {
		return fmt.Errorf("multistate: compile: %w", err)
	}
	e.scripts.Store(set)
	return nil
}

// Call runs fn in the state of a map, or with nil in the world's, as a handler
// would run. It is how a game fires events of its own. It returns fn's Lua error.
func (e *Engine) Call(ctx context.Context, m Map, fn func(L *lua.LState)) error {
	return e.do("call", func() (err error) {
		s := e.world
		var a *area
		if m != nil {
			if a, err = e.area(m); err != nil {
				return err
			}
			s = a.state
		}
		s.ctx, s.at = ctx, inMap(a)
		hosts := s.goFunction(fn)
		hosts.GFunction = luavm.Hosts(hosts.GFunction)
		if _, _, failure := s.vm.Call(hosts); failure != nil {
			return failure
		}
		return nil
	})
}

// Close logs out every player, destroys every map, and ends the world state. It
// commits what is queued, and reports dropped writes as [Engine.Flush] does.
// Closing again does nothing.
func (e *Engine) Close(ctx context.Context) error {
	if e.closed.Load() {
		return nil
	}
	return e.do("close", func() error {
		for _, a := range e.areas {
			for len(a.players) > 0 {
				e.logout(ctx, a.players[0])
			}
		}
		for _, a := range slices.Clone(e.areas) {
			e.destroy(ctx, a)
		}
		e.world.fire(ctx, occasion{}, onShutdown)
		e.world.close(ctx)
		e.closed.Store(true)
		return e.store.Close() // which commits what is queued for all, within one timeout
	})
}
