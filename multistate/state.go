package multistate

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A state is the world's or one map's place to run Lua. Only one goroutine
// uses it at a time.
type state struct {
	engine  *Engine
	home    *area // nil for the world
	address address

	// Of the call that is running:
	ctx     context.Context
	at      occasion
	handler *handler // nil for any other call

	outbox   []message
	refusals int // of messages, since the last tick
	boxes    boxes
	tx       *transaction // the one that is open, if any

	instance
}

// An occasion is what a call into Lua is about. Timers and watches keep their maker's.
type occasion struct {
	area *area // the map that it concerns, if any
	// ofMap is true of what the map's own state runs in Multistate mode. It is false
	// of the world's events, such as a login, whose timers outlive the map.
	ofMap bool
}

func inMap(a *area) occasion { return occasion{area: a, ofMap: true} }

// An instance is the part of a state that a reload replaces.
type instance struct {
	vm       *luavm.VM
	scripts  *scriptSet
	modules  map[*script]lua.LValue
	handlers map[event][]*handler
	timers   timers
	watchers []*watcher

	maps       map[*area]*handle
	players    map[*player]*handle
	metatables [kinds]*lua.LTable
}

func newState(e *Engine, home *area) *state {
	s := &state{engine: e, home: home, address: worldAddress}
	if home != nil {
		s.address = home.address
	}
	return s
}

func (s *state) open(ctx context.Context) {
	s.instance = instance{
		vm:      luavm.New(luavm.Budget{Running: s.engine.config.Budget, Waiting: s.engine.config.WaitBudget}),
		scripts: s.engine.scripts.Load(), modules: map[*script]lua.LValue{},
		handlers: map[event][]*handler{}, maps: map[*area]*handle{}, players: map[*player]*handle{},
	}
	s.vm.Now, s.vm.SparseTables = s.engine.config.Clock, s.engine.config.SparseTables
	s.addGlobals(s.vm.L)
	if setup := s.engine.config.Setup; setup != nil {
		s.call(ctx, inMap(s.home), s.vm.L.NewFunction(s.vm.Setup(setup)))
	}
	s.runScripts(ctx)
	s.fire(ctx, inMap(s.home), onOpen)
}

func (s *state) close(ctx context.Context) {
	s.dropTimers(ctx)
	s.fire(ctx, inMap(s.home), onClose)
	s.dropTimers(ctx)
	for _, w := range s.watchers {
		s.cancelWatcher(w)
	}
	s.vm.Close()
	s.instance = instance{}
}

func (s *state) tick(ctx context.Context, diff time.Duration, mail *mailbag) {
	if s.scripts != s.engine.scripts.Load() {
		s.close(ctx)
		s.open(ctx)
	}
	s.runTimers(ctx, diff)
	s.deliver(ctx, mail)
	s.runWatchers(ctx)
	if s.home != nil {
		s.updateMap(ctx, s.home, diff)
	} else {
		s.fire(ctx, occasion{}, onWorldUpdate, s.boxes.milliseconds(diff))
	}
}

func (s *state) updateMap(ctx context.Context, a *area, diff time.Duration) {
	if len(s.handlers[onMapUpdate]) > 0 {
		s.fire(ctx, inMap(a), onMapUpdate, s.mapHandle(a).value, s.boxes.milliseconds(diff))
	}
}

// call runs fn, and logs its error.
func (s *state) call(ctx context.Context, at occasion, fn *lua.LFunction, args ...lua.LValue) (first, second lua.LValue) {
	s.ctx, s.at = ctx, at
	first, second, err := s.vm.Call(fn, args...)
	if err != nil {
		s.logError(err)
	}
	return first, second
}

func (s *state) logError(err *luavm.Error) {
	attrs := []slog.Attr{slog.String("state", s.address.String()), slog.String("at", err.At), slog.String("error", err.Message)}
	if err.Traceback != "" {
		attrs = append(attrs, slog.String("traceback", err.Traceback))
	}
	if err.GoStack != "" {
		attrs = append(attrs, slog.String("stack", err.GoStack))
	}
	s.engine.config.Logger.LogAttrs(s.ctx, slog.LevelError, "multistate: script error", attrs...)
}

func (s *state) goFunction(fn func(*lua.LState)) *lua.LFunction {
	return s.vm.L.NewFunction(func(L *lua.LState) int {
		fn(L)
		return 0
	})
}

// warn logs something that a script did, with its place.
func (s *state) warn(L *lua.LState, what string) { s.warnAt(luavm.Caller(L), what) }

func (s *state) warnAt(place luavm.Place, what string) {
	s.engine.config.Logger.WarnContext(s.ctx, "multistate: "+what, "state", s.address.String(), "at", place.String())
}

// stateKey is where the registry keeps the way back from an LState.
const stateKey = "multistate.state"

func stateOf(L *lua.LState) *state {
	return L.G.Registry.RawGetString(stateKey).(*lua.LUserData).Value.(*state)
}

func (s *state) addGlobals(L *lua.LState) {
	L.G.Registry.RawSetString(stateKey, &lua.LUserData{Value: s, Env: L.Env, Metatable: lua.LNil})
	constant := func(value lua.LValue) lua.LGFunction {
		return func(L *lua.LState) int { return luavm.Return(L, value) }
	}
	builtinRequire := L.GetGlobal("require").(*lua.LFunction).GFunction
	L.SetFuncs(L.G.Global, map[string]lua.LGFunction{
		"GetStateMapId":       constant(lua.LNumber(s.address.mapID)),
		"GetStateInstanceId":  constant(lua.LNumber(s.address.instanceID)),
		"IsCompatibilityMode": constant(lua.LBool(s.engine.config.Mode == Compatibility)),
		"GetStateMap": func(L *lua.LState) int {
			if s.home == nil {
				return luavm.Return(L, lua.LNil)
			}
			return luavm.Return(L, s.mapHandle(s.home).value)
		},
		"GetPlayerByGUIDLow": func(L *lua.LState) int {
			return luavm.Return(L, s.playerValue(uint64(checkInteger(L, 1, 0, luavm.MaxExact))))
		},

		"RegisterServerEvent":  func(L *lua.LState) int { return s.registerNumbered(L, serverEvents) },
		"RegisterPlayerEvent":  func(L *lua.LState) int { return s.registerNumbered(L, playerEvents) },
		"RegisterStateMessage": s.registerTopic,
		"SendStateMessage":     s.send,

		"CreateLuaEvent":  s.createTimer,
		"RemoveEventById": s.removeTimer,
		"GetCurrTime":     func(L *lua.LState) int { return luavm.Return(L, s.boxes.number(s.uptime())) },
		"GetTimeDiff": func(L *lua.LState) int {
			return luavm.Return(L, s.boxes.number(s.uptime()-lua.LNumber(luavm.CheckNumber(L, 1))))
		},

		"print":   s.print,
		"require": func(L *lua.LState) int { return s.require(L, builtinRequire) },
	})
	L.SetGlobal("eq", s.eqTable(L))
	if s.engine.config.Libraries != nil {
		L.GetField(L.GetGlobal("package"), "loaders").(*lua.LTable).Append(L.NewFunction(s.scripts.loadLibrary))
	}
}

func (s *state) uptime() lua.LNumber {
	return lua.LNumber(s.engine.config.Clock().Sub(s.engine.started).Milliseconds())
}

// print writes whole lines, so that those of two maps do not mix.
func (s *state) print(L *lua.LState) int {
	texts := make([]string, L.GetTop())
	for i := range texts {
		texts[i] = luavm.Text(luavm.ToString(L, L.Get(i+1)))
	}
	s.engine.printing.Lock()
	defer s.engine.printing.Unlock()
	if _, err := io.WriteString(s.engine.config.Print, strings.Join(texts, "\t")+"\n"); err != nil {
		s.warn(L, "print failed: "+err.Error())
	}
	return 0
}
