package multistate

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// An event is what a handler is registered for.
type event struct {
	family family
	id     int
	topic  string
}

type family uint8

const (
	serverEvents family = iota
	playerEvents
	topics
)

// Eluna's numbers.
var (
	onWorldUpdate = event{family: serverEvents, id: 13}
	onStartup     = event{family: serverEvents, id: 14}
	onShutdown    = event{family: serverEvents, id: 15}
	onClose       = event{family: serverEvents, id: 16}
	onCreate      = event{family: serverEvents, id: 17}
	onDestroy     = event{family: serverEvents, id: 18}
	onEnter       = event{family: serverEvents, id: 21}
	onLeave       = event{family: serverEvents, id: 22}
	onMapUpdate   = event{family: serverEvents, id: 23}
	onOpen        = event{family: serverEvents, id: 33}

	onLogin     = event{family: playerEvents, id: 3}
	onLogout    = event{family: playerEvents, id: 4}
	onChat      = event{family: playerEvents, id: 18}
	onMapChange = event{family: playerEvents, id: 28}

	worldEvents = []event{onOpen, onClose, onWorldUpdate, onStartup, onShutdown, onLogin, onLogout, onChat}
	mapEvents   = []event{onOpen, onClose, onCreate, onDestroy, onEnter, onLeave, onMapUpdate, onMapChange}
)

type handler struct {
	fn    *lua.LFunction
	event lua.LValue // its first argument
	shots int64      // calls left; 0 is unlimited
	of    event
	made  occasion
}

func (s *state) registerNumbered(L *lua.LState, family family) int {
	id := checkInteger(L, 1, 1, math.MaxInt32)
	e := event{family: family, id: int(id)}
	results := s.register(L, e, lua.LNumber(id))
	s.warnIfNeverFired(L, e)
	return results
}

// warnIfNeverFired is silent about a shared script that registers for another
// state's event, since that script runs in the other state too.
func (s *state) warnIfNeverFired(L *lua.LState, e event) {
	place := luavm.Caller(L)
	caller := s.scripts.scriptAt(place.File)
	var why string
	switch inWorld, inMaps := slices.Contains(worldEvents, e), slices.Contains(mapEvents, e); {
	case !inWorld && !inMaps:
		why = "there is no such event"
	case s.engine.config.Mode == Compatibility || caller == nil || caller.mapID == everyState:
		return
	case s.home == nil && !inWorld:
		why = "it is a map's event, and this script runs in the world state only"
	case s.home != nil && !inMaps:
		why = "it is the world's event, and this script runs in a map's state only"
	default:
		return
	}
	warning := fmt.Sprintf("%s event %d can never fire: %s", [...]string{"server", "player"}[e.family], e.id, why)
	if _, given := s.scripts.warned.LoadOrStore(place.String()+warning, true); !given {
		s.warn(L, warning)
	}
}

// register takes (event, fn, shots = 0), and returns a function that cancels.
func (s *state) register(L *lua.LState, e event, name lua.LValue) int {
	h := &handler{fn: L.CheckFunction(2), event: name, shots: optInteger(L, 3, 0, 0, luavm.MaxExact), of: e, made: s.at}
	s.handlers[e] = append(s.handlers[e], h)
	if s.tx != nil {
		s.tx.onRollback(func() { s.cancel(h) })
	}
	return luavm.Return(L, s.goFunction(func(*lua.LState) { s.cancel(h) }))
}

// cancel makes a new list, because a loop may be under way over the old one.
func (s *state) cancel(h *handler) {
	e, list := h.of, s.handlers[h.of]
	if i := slices.Index(list, h); i >= 0 && len(list) == 1 {
		delete(s.handlers, e)
	} else if i >= 0 {
		s.handlers[e] = slices.Concat(list[:i], list[i+1:])
	}
}

// endHandlerOf comes before the error of a handle that has gone. In Compatibility mode a
// handler outlives the map whose event made it, since it may serve all maps. One that
// goes on using that map would fail for ever.
func (s *state) endHandlerOf(L *lua.LState, a *area) {
	if h := s.handler; h != nil && a != nil && a.gone && h.made == inMap(a) {
		s.cancel(h)
		s.handler = nil
		s.warn(L, "a handler is cancelled, because it uses the map that made it, which has ended")
	}
}

// handlersOf yields those registered now, newest first, and spends a shot of each.
func (s *state) handlersOf(e event) iter.Seq[*handler] {
	return func(yield func(*handler) bool) {
		defer func() { s.handler = nil }()
		for _, h := range slices.Backward(s.handlers[e]) {
			s.handler = h
			if h.shots == 1 {
				s.cancel(h)
			}
			h.shots = max(0, h.shots-1)
			if !yield(h) {
				return
			}
		}
	}
}

// fire calls an event's handlers with its id and at most two arguments.
func (s *state) fire(ctx context.Context, at occasion, e event, args ...lua.LValue) {
	var all [3]lua.LValue
	n := 1 + copy(all[1:], args)
	for h := range s.handlersOf(e) {
		all[0] = h.event
		s.call(ctx, at, h.fn, all[:n]...)
	}
}
