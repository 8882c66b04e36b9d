package multistate_test

import (
	"runtime"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func TestMethods(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": remember})
	for kind, want := range map[multistate.MapKind]string{
		multistate.Outdoors: "false false false", multistate.Arena: "true false false", multistate.Battleground: "false true false", multistate.Dungeon: "false false true",
	} {
		w.do(w.create(&gameMap{id: uint32(kind), kind: kind}), "print(map:IsArena(), map:IsBattleground(), map:IsDungeon())", want)
	}
	m := w.create(&gameMap{id: 571, instance: 300, transports: objects(8, 9)})
	p := w.login(&player{id: 4200, level: 59}, m)
	w.do(m, `print(map:GetMapId(), map:GetInstanceId(), #map:GetPlayers(), map:GetTransports()[2]:GetEntry(), #map:GetNPCs())
		print(player:GetName(), player:GetLevel(), player:GetGUIDLow(), GetPlayerByGUIDLow(4200) == map:GetPlayers()[1], GetPlayerByGUIDLow(1))`,
		"571 300 1 9 0", "Soandso 59 4200 true nil")
	p.level++
	w.do(m, "print(player:GetLevel())", "60")
	testkit.Fails(t, w.try(m, "player.GetName()"), "called with a colon")
}

func TestHandleOfWhatHasGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": remember})
	m := w.create(&gameMap{zone: databucket.Zone(1, 0), npcs: objects(1), transports: objects(2)})
	p := w.login(&player{id: 1, bots: objects(3)}, m)
	w.do(m, `old = {map = map, player = player, zone = eq.get_zone(), npc = map:GetNPCs()[1], transport = map:GetTransports()[1],
		bot = player:GetBots()[1], playerData = player:Data(), mapData = map:Data()}`)
	gone := func(calls ...string) {
		t.Helper()
		for _, call := range calls {
			testkit.Fails(t, w.try(nil, "old."+call), "has gone")
		}
	}
	m.npcs, m.transports, p.bots = objects(1), nil, nil
	w.must(w.LoadBuckets(w.ctx, p))
	gone(`npc:SetBucket("k", "v")`, "transport:GetName()", `bot:GetBucket("k")`)
	w.must(w.Logout(w.ctx, p))
	w.must(w.DestroyMap(w.ctx, m))
	w.login(p, w.create(m)) // the same ids again do not revive them
	gone("player:GetName()", `playerData:Get("k")`, "map:GetMapId()", `mapData:Set("k", 1)`, `zone:GetBucket("k")`)
}

func TestBindingsAllocateOnlyTheirTables(t *testing.T) {
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": remember})
	m := w.create(&gameMap{id: 571, instance: 300, transports: objects(1, 2, 3)})
	for id := range uint64(3) {
		w.login(&player{id: 1000 + id, level: 200}, m)
	}
	w.do(m, `player:SetBucket("flag", "value", 600); player:Data():Set("k", 1000)`)
	cost := func(run func()) (cost [2]uint64) {
		const runs = 200
		var before, after runtime.MemStats
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		run()
		runtime.ReadMemStats(&before)
		for range runs {
			run()
		}
		runtime.ReadMemStats(&after)
		return [2]uint64{(after.Mallocs - before.Mallocs) / runs, (after.TotalAlloc - before.TotalAlloc) / runs}
	}
	measure := func(calls string) (measured, bareTable [2]uint64) {
		w.do(m, "function f() "+calls+" end")
		w.must(w.Call(w.ctx, m, func(L *lua.LState) {
			measured = cost(func() { L.Push(L.GetGlobal("f")); L.Call(0, 0) })
			bareTable = cost(func() { L.Push(L.CreateTable(3, 0)); L.Pop(1) })
		}))
		return measured, bareTable
	}
	for _, calls := range []string{
		"map:GetMapId() map:GetInstanceId() map:IsArena() map:IsBattleground() map:IsDungeon() GetStateMapId() GetStateMap()",
		"player:GetName() player:GetLevel() player:GetGUIDLow() player:Data():Get('k')",
		"player:GetBucket('flag')", "player:GetBucket('absent')", "player:GetBucketRemaining('flag')",
	} {
		measured, _ := measure(calls)
		testkit.Equal(t, calls+": allocations", measured[0], 0)
	}
	for _, call := range []string{"map:GetPlayers()", "map:GetTransports()"} {
		measured, bareTable := measure(call)
		testkit.Equal(t, call+": allocations", measured[0], bareTable[0])
		testkit.Equal(t, call+": wastes a slot", measured[1] >= bareTable[1]+16, false)
	}
}

func TestIdleStateIsSmall(t *testing.T) {
	const states = 100
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": `RegisterServerEvent(23, function(_, map) map:GetMapId() end)`})
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before := live()
	for id := range uint32(states) {
		w.create(&gameMap{id: id})
	}
	w.tick(1)
	size := (live() - before) / states
	t.Log(size, "bytes")
	if size >= 64_000 {
		t.Error("an idle state takes 64 KB or more")
	}
}

func TestHandlesFollowObjectsThatMoveInTheirList(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": remember})
	m := w.create(&gameMap{npcs: objects(1, 2, 3)})
	w.do(m, "npcs = map:GetNPCs()")
	m.npcs = []multistate.Object{m.npcs[2], m.npcs[1]}
	w.do(m, "print(npcs[3]:GetEntry(), npcs[2]:GetEntry(), (pcall(npcs[1].GetEntry, npcs[1])))", "3 2 false")
}

func TestAnotherMapsHandleNeverReachesTheGame(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand}, func(_ *world, c *multistate.Config) {
		c.MapMethods = map[string]func(*lua.LState, multistate.Map) int{"Own": func(*lua.LState, multistate.Map) int { return 0 }}
	})
	one, two := w.twoMaps()
	w.do(one, `local m = P(2):GetMap() print(P(1):GetMap() == GetStateMap(), m:GetMapId(), P(2):GetInstanceId(), m:IsDungeon(), m:GetPlayers()[1] == P(2))`, "true 2 0 false true")
	for _, method := range []string{"GetNPCs", "GetTransports", "Own"} {
		call := "P(2):GetMap():" + method + "()"
		testkit.Fails(t, w.try(one, call), "map 2 runs in a state of its own")
		w.do(two, call)
		w.do(nil, call)
	}
}
