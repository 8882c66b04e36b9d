package multistate_test

import (
	"testing"
	"time"

	"github.com/databucket/databucket/internal/testkit"
)

func TestTimers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": `
		local function show(name) return function(...) print(name, ...) end end
		CreateLuaEvent(show("twice"), 100, 2)
		forever = CreateLuaEvent(show("forever"), 60, 0)
		CreateLuaEvent(function() RemoveEventById(4); CreateLuaEvent(show("made"), 0) end, 10)
		CreateLuaEvent(show("removed"), 20)`})
	w.create(&gameMap{})
	w.create(&gameMap{id: 1}) // more maps do not hurry the one state's timers
	w.tick(59)
	w.printed()
	w.tick(41)
	w.printed("made 5 0 1", "forever 2 60 0", "twice 1 100 2")
	w.tick(10000)
	w.printed("forever 2 60 0", "twice 1 100 1")
	w.tick(59)
	w.do(nil, "RemoveEventById(forever)")
	w.tick(10000)
	w.printed()

	w.do(nil, "seen = {}; CreateLuaEvent(function(_, delay) seen[delay] = true end, {1, 3}, 0)")
	for range 200 {
		w.tick(3)
	}
	w.do(nil, "print(seen[0], seen[1], seen[2], seen[3], seen[4])", "nil true true true nil")
	for _, delay := range []string{"-1", "0/0", "{5, 4}", "{}", "nil"} {
		testkit.Fails(t, w.try(nil, "CreateLuaEvent(print, "+delay+")"), "bad argument #2")
	}

	w.do(nil, "before = GetCurrTime()")
	w.clock.Advance(1500 * time.Millisecond)
	w.do(nil, "print(GetTimeDiff(before))", "1500")
}
