package multistate

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// playerTimers are one player's timers. A Lua function cannot leave its state, so
// each goes on running there, wherever the player goes. Any state may remove one.
type playerTimers struct {
	mu   sync.Mutex
	byID map[int]*timer
}

func (ts *playerTimers) add(t *timer) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byID == nil {
		ts.byID = map[int]*timer{}
	}
	ts.byID[t.id] = t
}

// remove only marks the timer, and its own state drops it when it falls due.
func (ts *playerTimers) remove(id int) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byID[id]; t != nil {
		t.removed.Store(true)
		delete(ts.byID, id)
	}
}

func (ts *playerTimers) all() []*timer {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return slices.Collect(maps.Values(ts.byID))
}

func registerPlayerTimer(L *lua.LState, h *handle) int {
	return h.state.startTimer(L, 2, &timer{player: h.player})
}

func removePlayerTimer(L *lua.LState, h *handle) int {
	h.player.timers.remove(int(luavm.CheckNumber(L, 2)))
	return 0
}

func removePlayerTimers(_ *lua.LState, h *handle) int {
	for _, t := range h.player.timers.all() {
		h.player.timers.remove(t.id)
	}
	return 0
}

// endTimers is for a logout. That is the usual end of a timer that repeats forever.
func (p *player) endTimers(ctx context.Context) {
	for _, t := range p.timers.all() {
		if t.repeats > 0 {
			t.logEnd(ctx, slog.LevelInfo, "the player has logged out")
		}
		t.state.timers.remove(t)
	}
}

func (t *timer) logEnd(ctx context.Context, level slog.Level, why string) {
	var place luavm.Place
	if !t.fn.IsG {
		place = luavm.Place{File: t.fn.Proto.SourceName, Line: t.fn.Proto.LineDefined}
	}
	t.state.engine.config.Logger.Log(ctx, level, "multistate: a player's timer has ended early, because "+why,
		"state", t.state.address.String(), "at", place.String(), "player", t.player.scope.ID())
}
