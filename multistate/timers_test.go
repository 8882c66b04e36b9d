package multistate_test

import (
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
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

func TestAMapsTimersAndWatchesEndWithIt(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		w := newWorld(t, mode, scripts{"a.lua": `
			RegisterServerEvent(17, function(_, map)
				local function show() print("map", map:GetMapId()) end
				CreateLuaEvent(function() CreateLuaEvent(show, 10, 0) end, 0)
				eq.watch_data("k", show)
			end)
			RegisterPlayerEvent(3, function() CreateLuaEvent(function() print("login") end, 10, 0) end)`})
		one, two := w.create(&gameMap{id: 1}), w.create(&gameMap{id: 2})
		p := w.login(&player{id: 1}, one)
		w.tick(1, 10)
		w.printedInAnyOrder("login", "map 1", "map 2")
		w.must(w.Move(w.ctx, p, two))
		w.must(w.DestroyMap(w.ctx, one))
		w.do(nil, `eq.set_data("k", 1)`)
		w.tick(10)
		w.printedInAnyOrder("login", "map 2", "map 2")
	})
}

func TestAPlayersTimerFollowsIt(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		w := newWorld(t, mode, scripts{"a.lua": shorthand + `
			function show(_, delay, repeats, p) print(delay, repeats, p:GetMapId(), p:GetMap():GetMapId(), eq.get_zone():GetBucket("name")) end`})
		one, two := w.twoMaps()
		w.do(one, `eq.get_zone():SetBucket("name", "one") P(1):Data():Set("id", P(1):RegisterEvent(show, 10, 0)) P(1):RegisterEvent(show, 20, 2)
			pcall(eq.transact, function() P(1):RegisterEvent(error, 1) error() end)`)
		w.do(two, `eq.get_zone():SetBucket("name", "two")`)
		w.tick(10)
		w.printed("10 0 1 1 one")
		p := &player{id: 1}
		w.must(w.Move(w.ctx, p, two))
		w.tick(10)
		w.printed("10 0 2 2 two", "20 2 2 2 two")
		w.do(two, `P(2):RemoveEvents() P(1):RemoveEventById(P(1):Data():Get("id"))`)
		w.must(w.DestroyMap(w.ctx, one))
		w.tick(20)
		if mode == multistate.Compatibility {
			w.printed("20 1 2 2 two")
		} else {
			w.logged("WARN", "timer has ended early, because the state that made it has ended", "at=a.lua:", "player=1")
		}

		w.do(two, `P(1):RegisterEvent(show, 10) P(1):RemoveEvents() P(1):RegisterEvent(show, 10, 0)`)
		w.must(w.Reload())
		w.tick(10)
		testkit.Equal(t, "warnings of a reload", strings.Count(w.log.take(), "ended or reloaded"), 1)

		w.do(two, `P(1):RegisterEvent(show, 10) P(1):RegisterEvent(show, 10, 0)`)
		w.must(w.Logout(w.ctx, p))
		testkit.Equal(t, "notes of a logout", strings.Count(w.log.take(), "has logged out"), 1)
		w.login(p, two)
		w.tick(10)
		w.printed()
	})
}

func TestALibrarysTimerOutlivesTheMapThatFirstRequiredIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Compatibility, scripts{"a.lua": `RegisterServerEvent(17, function()
		require("weather")
		CreateLuaEvent(function() print("map") end, 10, 0)
	end)`}, func(_ *world, c *multistate.Config) {
		c.Libraries = fstest.MapFS{"weather.lua": {Data: []byte(`CreateLuaEvent(function() print("rain") end, 10, 0) eq.watch_data("k", print)`)}}
	})
	one := w.create(&gameMap{id: 1})
	w.create(&gameMap{id: 2})
	w.must(w.DestroyMap(w.ctx, one))
	w.do(nil, `eq.set_data("k", 1)`)
	w.tick(10)
	w.printed("rain", "map", "k 1")
}

func TestAHandlerOfAMapThatHasEndedFailsOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Compatibility, scripts{"a.lua": `RegisterServerEvent(17, function(_, map)
		local zone = eq.get_zone()
		RegisterServerEvent(13, function() print("for all") end)
		RegisterServerEvent(13, function() map:GetMapId() end)
		RegisterStateMessage("m", function() zone:GetBucket("k") end)
	end)`})
	w.must(w.DestroyMap(w.ctx, w.create(&gameMap{id: 1, zone: databucket.Zone(1, 0)})))
	for _, failures := range []int{2, 0} {
		w.do(nil, `SendStateMessage("m", 1)`)
		w.tick(1)
		w.printed("for all")
		log := w.log.take()
		testkit.Equal(t, "errors", strings.Count(log, "script error"), failures)
		testkit.Equal(t, "warnings", strings.Count(log, "a handler is cancelled"), failures)
	}
}
