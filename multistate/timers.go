package multistate

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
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
	fn          *lua.LFunction
	at          *area // the map that its maker concerned
	least, most int64 // milliseconds
	delay       int64
	due         time.Duration
	repeats     int64 // calls left; 0 is forever
}

// schedule counts from now, so a timer that fell behind does not catch up.
func (ts *timers) schedule(t *timer) {
	t.delay = t.least + rand.Int64N(t.most-t.least+1)
	t.due = ts.now + time.Duration(t.delay)*time.Millisecond
	ts.earliest = min(ts.earliest, t.due)
}

// createTimer takes (fn, ms or {min, max}, repeats = 1).
func (s *state) createTimer(L *lua.LState) int {
	t := &timer{fn: L.CheckFunction(1), at: s.at, repeats: optInteger(L, 3, 1, 0, luavm.MaxExact)}
	milliseconds := func(value lua.LValue) int64 {
		n, ok := luavm.AsNumber(value)
		if inRange := n >= 0 && n <= math.MaxUint32; !ok || !inRange {
			L.ArgError(2, "want milliseconds from 0 to 4294967295, or {min, max}")
		}
		return int64(n)
	}
	least, most := L.Get(2), L.Get(2)
	if bounds, ok := least.(*lua.LTable); ok {
		least, most = bounds.RawGetInt(1), bounds.RawGetInt(2)
	}
	t.least, t.most = milliseconds(least), milliseconds(most)
	if t.least > t.most {
		L.ArgError(2, "min is greater than max")
	}
	s.timerIDs++
	if s.timers.byID == nil {
		s.timers.byID = map[int]*timer{}
	}
	t.id, s.timers.byID[s.timerIDs] = s.timerIDs, t
	s.timers.schedule(t)
	if s.tx != nil {
		s.tx.onRollback(func() { delete(s.timers.byID, t.id) })
	}
	return luavm.Return(L, s.boxes.number(lua.LNumber(t.id)))
}

func (s *state) removeTimer(L *lua.LState) int {
	delete(s.timers.byID, int(luavm.CheckNumber(L, 1)))
	return 0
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
		if ts.byID[t.id] == nil {
			continue
		}
		delay, repeats := t.delay, t.repeats
		t.repeats = max(0, repeats-1)
		if repeats == 1 {
			delete(ts.byID, t.id)
		} else {
			ts.schedule(t)
		}
		s.call(ctx, t.at, t.fn, s.boxes.number(lua.LNumber(t.id)), s.boxes.number(lua.LNumber(delay)), s.boxes.number(lua.LNumber(repeats)))
	}
}
