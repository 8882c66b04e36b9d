package multistate_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

const traceEvents = `local state = GetStateMapId() .. ":" .. GetStateInstanceId()
	print(state, "scripts", GetStateMap() and GetStateMap():GetMapId(), IsCompatibilityMode())
	for _, id in ipairs({13, 14, 15, 16, 17, 18, 21, 22, 23, 33}) do
		RegisterServerEvent(id, function(id, ...) print(state, id, select("#", ...)) end)
	end
	for _, id in ipairs({3, 4, 28}) do RegisterPlayerEvent(id, function(id, p) print(state, "player", id, p:GetGUIDLow()) end) end`

func (w *world) playALife() {
	zero, instance := w.create(&gameMap{}), w.create(&gameMap{id: 33, instance: 7})
	w.must(w.Move(w.ctx, w.login(&player{id: 5}, zero), instance))
	w.must(w.DestroyMap(w.ctx, zero))
	w.tick(1)
	w.must(w.Close(w.ctx))
}

func TestEventsInMultistateMode(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": traceEvents})
	w.playALife()
	w.printed("-1:0 scripts nil false", "-1:0 33 0", "-1:0 14 0",
		"0:0 scripts 0 false", "0:0 33 0", "0:0 17 1", "33:7 scripts 33 false", "33:7 33 0", "33:7 17 1",
		"-1:0 player 3 5", "0:0 21 2", "0:0 player 28 5", "0:0 22 2", "33:7 21 2", "33:7 player 28 5", "0:0 18 1", "0:0 16 0",
		"-1:0 13 1", "33:7 23 2", "-1:0 player 4 5", "33:7 22 2", "33:7 18 1", "33:7 16 0", "-1:0 15 0", "-1:0 16 0")
}

func TestEventsInCompatibilityMode(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": traceEvents})
	w.playALife()
	want := []string{"scripts nil true", "33 0", "14 0", "17 1", "17 1", "player 3 5", "21 2", "player 28 5", "22 2", "21 2", "player 28 5",
		"18 1", "13 1", "23 2", "player 4 5", "22 2", "18 1", "15 0", "16 0"}
	for i := range want {
		want[i] = "-1:0 " + want[i]
	}
	w.printed(want...)
}

func TestHandlersRunNewestFirstFromASnapshot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": `
		local cancel = RegisterServerEvent(13, function() print("cancelled") end)
		RegisterServerEvent(13, function(_, diff) print("twice", diff) end, 2)
		RegisterServerEvent(13, function() error("broken") end)
		RegisterServerEvent(13, function() cancel(); cancel(); RegisterServerEvent(13, function() print("added") end) end, 1)`})
	for _, lines := range [][]string{{"twice 50", "cancelled"}, {"added", "twice 50"}, {"added"}} {
		w.tick(50)
		w.printed(lines...)
		w.logged("at=a.lua:4", "broken", "state=world")
	}
	testkit.Fails(t, w.try(nil, "RegisterServerEvent(13, print, -1)"), "whole number")
}

func TestChat(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		w := newWorld(t, mode, scripts{"a.lua": `
			RegisterPlayerEvent(18, function(id, p, text, kind, language) if text == "loud" then return nil, text:upper() .. id .. kind .. language end end)
			RegisterPlayerEvent(18, function(_, _, text) return text ~= "rude" end)`})
		p := w.login(&player{id: 1}, w.create(&gameMap{}))
		for said, want := range map[string]string{"hail": "hail true", "loud": "LOUD1867 true", "rude": "rude false"} {
			text, allowed, err := w.Chat(w.ctx, p, said, 6, 7)
			w.must(err)
			testkit.Equal(t, said, fmt.Sprint(text, " ", allowed), want)
		}
	})
}

func TestMapsTickInParallel(t *testing.T) {
	t.Parallel()
	var meeting sync.WaitGroup
	meeting.Add(3)
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": `RegisterServerEvent(23, function() meet(); print("met") end)`},
		func(_ *world, c *multistate.Config) {
			c.Workers = 3
			c.Setup = func(L *lua.LState) {
				L.Register("meet", func(*lua.LState) int { meeting.Done(); meeting.Wait(); return 0 })
			}
		})
	for id := range uint32(3) {
		w.create(&gameMap{id: id})
	}
	w.tick(1)
	w.printed("met", "met", "met")
}

func TestFailuresStayInTheirHandler(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{
		"all.lua": `RegisterServerEvent(23, function(_, map) print(map:GetMapId()) end)`,
		"all2.lua": `RegisterServerEvent(23, function(_, map)
			if map:GetMapId() == 1 then map:Explode() end
			while map:GetMapId() == 2 do eq.get_data("never") end
		end, 1)`,
		"3/broken.lua": `error("at load")`,
	}, func(_ *world, c *multistate.Config) {
		c.Budget, c.WaitBudget = time.Second, time.Second // which only the endless loop comes near
		c.MapMethods = map[string]func(*lua.LState, multistate.Map) int{"Explode": func(*lua.LState, multistate.Map) int { panic("boom") }}
	})
	for id := range uint32(4) {
		w.create(&gameMap{id: id})
	}
	w.tick(1, 1)
	w.printedInAnyOrder("0", "1", "2", "3", "0", "1", "2", "3")
	w.logged(`state="map 1" at=all2.lua:2 error="panic: boom"`, `state="map 2" at=all2.lua:3`, "time budget", "at=3/broken.lua:1")
}

func TestTheGamesOwnFunctions(t *testing.T) {
	t.Parallel()
	to := &gameMap{id: 2}
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": remember, "1/go.lua": `RegisterServerEvent(23, function() Teleport(player) end, 1)`},
		func(w *world, c *multistate.Config) {
			c.Setup = func(L *lua.LState) {
				L.Register("Teleport", func(L *lua.LState) int {
					p := multistate.CheckPlayer(L, 1)
					testkit.Is(t, w.Move(w.ctx, p, to), multistate.ErrBusy)
					w.Later(func() { w.must(w.Move(w.ctx, p, to)) })
					return 0
				})
			}
			c.PlayerMethods = map[string]func(*lua.LState, multistate.Player) int{"Self": func(L *lua.LState, p multistate.Player) int {
				L.Push(multistate.PlayerValue(L, p))
				return 1
			}}
			c.ObjectMethods = map[string]func(*lua.LState, multistate.Object) int{"Twice": func(L *lua.LState, o multistate.Object) int {
				L.Push(lua.LNumber(2 * o.ID()))
				return 1
			}}
		})
	w.create(to)
	w.login(&player{id: 1, bots: objects(21)}, w.create(&gameMap{id: 1}))
	w.tick(1)
	w.do(to, "print(map:GetPlayers()[1] == player:Self(), player:GetBots()[1]:Twice())", "true 42")
	testkit.Fails(t, w.try(to, "Teleport(map)"), "player expected")
}

func TestMisuseChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": traceEvents})
	m := w.create(&gameMap{id: 1, zone: databucket.Zone(1, 0)})
	p, stranger, nowhere := w.login(&player{id: 1}, m), &player{id: 2}, &gameMap{id: 9}
	w.out.Reset()
	for want, err := range map[string]error{
		"map 1: it exists already": w.CreateMap(w.ctx, m),
		"the zone id is 0":         w.CreateMap(w.ctx, &gameMap{zone: databucket.Zone(0, 0)}),
		"global is no zone":        w.CreateMap(w.ctx, &gameMap{zone: databucket.Global()}),
		"the zone of map 1":        w.CreateMap(w.ctx, &gameMap{zone: m.zone}),
		"the map is nil":           w.CreateMap(w.ctx, nil),
		"still has players":        w.DestroyMap(w.ctx, m),
		"logged in already":        w.Login(w.ctx, p, m),
		"the client id is 0":       w.Login(w.ctx, &player{}, m),
		"the bot id is 0":          w.Login(w.ctx, &player{id: 2, bots: objects(0)}, m),
		"map 9 has not been":       w.Move(w.ctx, p, nowhere),
		"player 2 is not logged":   w.Logout(w.ctx, stranger),
		"negative":                 w.Tick(w.ctx, -1),
	} {
		testkit.Fails(t, err, want)
	}
	w.do(m, "print(#GetStateMap():GetPlayers())", "1")
	w.must(w.Close(w.ctx))
	testkit.Is(t, w.Tick(w.ctx, 1), multistate.ErrClosed)
	testkit.Is(t, w.Reload(), multistate.ErrClosed)
	_, err := multistate.New(w.ctx, multistate.Config{})
	testkit.Fails(t, err, "needs a Store")
}

func TestAHundredMaps(t *testing.T) {
	t.Parallel()
	const maps, ticks = 100, 12
	counted := 0
	w := newWorld(t, multistate.Multistate, scripts{
		"all.lua": `
			local friends = {}
			RegisterServerEvent(21, function(_, _, p) friends[p] = true end)
			RegisterStateMessage("hello", function()
				local data = GetStateMap():Data()
				data:Set("heard", (data:Get("heard") or 0) + 1)
			end)
			RegisterServerEvent(23, function(_, map)
				eq.incr_data("ticks")
				if eq.claim_data("first", map:GetMapId()) then eq.incr_data("winners") end
				SendStateMessage("hello", {}, (map:GetMapId() + 1) % 100)
				SendStateMessage("count", 1)
				for _, p in ipairs(map:GetPlayers()) do
					local steps = (tonumber(p:GetBucket("steps")) or 0) + 1
					assert(steps == (p:Data():Get("steps") or 0) + 1, "a stale read")
					p:SetBucket("steps", steps)
					p:Data():Set("steps", steps)
				end
				for p in pairs(friends) do p:GetBucket("steps"); p:Data():Set("seen", map:GetMapId(), p:GetLevel()) end
			end)`,
		"world/count.lua": `RegisterStateMessage("count", function(_, n) count(n) end)`,
	}, func(_ *world, c *multistate.Config) {
		c.Workers = maps
		c.Setup = func(L *lua.LState) { L.Register("count", func(*lua.LState) int { counted++; return 0 }) }
	})

	var all []*gameMap
	var players []*player
	for i := range uint32(maps) {
		all = append(all, w.create(&gameMap{id: i}))
		players = append(players, w.login(&player{id: uint64(i + 1), bots: objects(i + 1)}, all[i]))
	}
	var reloads sync.WaitGroup
	for tick := range ticks {
		for i := tick % 3; i < maps; i += 3 {
			w.must(w.Move(w.ctx, players[i], all[(i+7*tick)%maps]))
		}
		if tick%4 == 1 {
			reloads.Go(func() {
				if err := w.Reload(); err != nil {
					t.Error(err)
				}
			})
		}
		w.tick(50)
	}
	reloads.Wait()
	testkit.Equal(t, "globals", w.db.Text("SELECT value FROM data_buckets WHERE `key` IN ('ticks', 'winners') ORDER BY `key`"), fmt.Sprint(maps*ticks, "\n1"))
	testkit.Equal(t, "steps", w.db.Text("SELECT COUNT(*), value FROM data_buckets WHERE `key` = 'steps' GROUP BY value"), fmt.Sprint(maps, "|", ticks))
	testkit.Equal(t, "messages to the world", counted, maps*(ticks-1))
	for _, m := range all {
		w.do(m, `print(GetStateMap():Data():Get("heard"))`, fmt.Sprint(ticks-1))
	}
}
