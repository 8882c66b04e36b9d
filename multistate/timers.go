package multistate

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// timers follow the sum of the ticks' diffs, and no clock.
type timers struct {
	now, earliest time.Duration // no timer is due before earliest
	byID          map[int]*timer
}

type timer struct {
	id          int
	state       *state
	fn          *lua.LFunction
	at          occasion
	least, most int64 // milliseconds
	delay       int64
	due         time.Duration
	repeats     int64 // calls left; 0 is forever

	player  *player     // whose timer it is, if anyone's
	removed atomic.Bool // by any state, through the player
}

// schedule counts from now, so a timer that fell behind does not catch up.
func (ts *timers) schedule(t *timer) {
	t.delay = t.least + rand.Int64N(t.most-t.least+1)
	t.due = ts.now + time.Duration(t.delay)*time.Millisecond
	ts.earliest = min(ts.earliest, t.due)
}

func (ts *timers) remove(t *timer) {
	delete(ts.byID, t.id)
	if t.player != nil {
		t.player.timers.remove(t.id)
	}
}

func (s *state) createTimer(L *lua.LState) int { return s.startTimer(L, 1, &timer{at: s.at}) }

// startTimer takes (fn, ms or {min, max}, repeats = 1) from argument n on, and returns the id.
func (s *state) startTimer(L *lua.LState, n int, t *timer) int {
	t.state, t.fn, t.repeats = s, L.CheckFunction(n), optInteger(L, n+2, 1, 0, luavm.MaxExact)
	milliseconds := func(value lua.LValue) int64 {
		ms, ok := luavm.AsNumber(value)
		if inRange := ms >= 0 && ms <= math.MaxUint32; !ok || !inRange {
			L.ArgError(n+1, "want milliseconds from 0 to 4294967295, or {min, max}")
		}
		return int64(ms)
	}
	least, most := L.Get(n+1), L.Get(n+1)
	if bounds, ok := least.(*lua.LTable); ok {
		least, most = bounds.RawGetInt(1), bounds.RawGetInt(2)
	}
	t.least, t.most = milliseconds(least), milliseconds(most)
	if t.least > t.most {
		L.ArgError(n+1, "min is greater than max")
	}
	if s.timers.byID == nil {
		s.timers.byID = map[int]*timer{}
	}
	t.id = int(s.engine.timerIDs.Add(1))
	s.timers.byID[t.id] = t
	if t.player != nil {
		t.player.timers.add(t)
	}
	s.timers.schedule(t)
	if s.tx != nil {
		s.tx.onRollback(func() { s.timers.remove(t) })
	}
	return luavm.Return(L, s.boxes.number(lua.LNumber(t.id)))
}

func (s *state) removeTimer(L *lua.LState) int {
	if t := s.timers.byID[int(luavm.CheckNumber(L, 1))]; t != nil {
		s.timers.remove(t)
	}
	return 0
}

// endTimersOf does in Compatibility mode what the end of a map's state does in the other.
func (s *state) endTimersOf(a *area) {
	maps.DeleteFunc(s.timers.byID, func(_ int, t *timer) bool { return t.at == inMap(a) })
}

// dropTimers is for a state that ends or reloads. Its players may stay, and nothing starts their timers again.
func (s *state) dropTimers(ctx context.Context) {
	for _, t := range s.timers.byID {
		if t.player != nil && !t.removed.Load() {
			t.logEnd(ctx, slog.LevelWarn, "the state that made it has ended or reloaded")
		}
		s.timers.remove(t)
	}
}

// runTimers calls each timer at most once, in the order in which they fell due.
func (s *state) runTimers(ctx context.Context, diff time.Duration) {
	ts := &s.timers
	ts.now += diff
	if ts.now < ts.earliest {
		return
	}
	var due []*timer
	ts.earliest = math.MaxInt64
	for _, t := range ts.byID {
		if t.due <= ts.now {
			due = append(due, t)
		} else {
			ts.earliest = min(ts.earliest, t.due)
		}
	}
	slices.SortFunc(due, func(a, b *timer) int { return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.id, b.id)) })
	for _, t := range due {
		if ts.byID[t.id] == nil || t.removed.Load() {
			ts.remove(t)
			continue
		}
		delay, repeats := t.delay, t.repeats
		t.repeats = max(0, repeats-1)
		if repeats == 1 {
			ts.remove(t)
		} else {
			ts.schedule(t)
		}
		args := [...]lua.LValue{s.boxes.number(lua.LNumber(t.id)), s.boxes.number(lua.LNumber(delay)), s.boxes.number(lua.LNumber(repeats)), nil}
		if t.player == nil {
			s.call(ctx, t.at, t.fn, args[:3]...)
		} else {
			args[3] = s.playerHandle(t.player).value
			s.call(ctx, occasion{area: t.player.area}, t.fn, args[:]...)
		}
	}
}
