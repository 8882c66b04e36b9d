package multistate_test

import (
	"fmt"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

// readItems reads {[13005] = 2, [199999] = 1} in each way that gopher-lua has.
func readItems(L *lua.LState, value lua.LValue) string {
	table := value.(*lua.LTable)
	return fmt.Sprint(table.RawGet(lua.LNumber(13005)), table.RawGetInt(199999), L.GetTable(table, lua.LNumber(13005)), " ", walkItems(table))
}

func walkItems(table *lua.LTable) string {
	var each, next lua.LNumber
	table.ForEach(func(key, count lua.LValue) { each += key.(lua.LNumber) * count.(lua.LNumber) })
	for key, count := table.Next(lua.LNil); key != lua.LNil; key, count = table.Next(key) {
		next += key.(lua.LNumber) * count.(lua.LNumber)
	}
	return fmt.Sprint(each, next)
}

const (
	itemsScript = `function items() return {[13005] = 2, [199999] = 1} end
		function fill(t) t[13005], t[199999] = 2, 1 end`
	walkedItems = "226009 226009"
	allItems    = "2 1 2 " + walkedItems
)

func TestAHostFindsEveryKeyOfATable(t *testing.T) {
	t.Parallel()
	last := func(L *lua.LState) int {
		L.Push(lua.LString(readItems(L, L.Get(-1))))
		return 1
	}
	var kept *lua.LTable
	w := newWorld(t, multistate.Compatibility, scripts{"a.lua": remember, "items.lua": itemsScript}, func(_ *world, c *multistate.Config) {
		c.PlayerMethods = map[string]func(*lua.LState, multistate.Player) int{"Read": func(L *lua.LState, _ multistate.Player) int { return last(L) }}
		c.Setup = func(L *lua.LState) {
			kept = L.NewTable()
			L.SetGlobal("kept", kept)
			L.Register("read", last)
			L.Register("inner", func(L *lua.LState) int {
				L.Push(L.GetField(L.CheckTable(1).RawGetInt(5000), "items"))
				return last(L)
			})
			L.Register("reader", func(L *lua.LState) int {
				L.Push(L.NewFunction(last))
				return 1
			})
			L.Register("give", func(L *lua.LState) int {
				L.CheckTable(1).RawSet(lua.LNumber(199999), lua.LNumber(5))
				return 0
			})
		}
	})
	w.login(&player{id: 1}, w.create(&gameMap{}))
	for _, call := range []string{
		"read(items())", "player:Read(items())", "inner({[5000] = {items = items()}})", "reader()(items())", "select(2, pcall(read, items()))",
		"(function() return read(items()) end)()", "coroutine.wrap(read)(items())", "setmetatable({}, {__call = read})(items())",
		"setmetatable({}, {__add = read}) + items()", "inner({[5000] = setmetatable({}, {__index = {items = items()}})})",
	} {
		w.do(nil, "print("+call+")", allItems)
	}
	w.do(nil, "local t = items() give(t) t[50000] = 3 print(t[13005], t[199999], t[50000], getfenv(0) == _G, getfenv(print) == _G, bit.bor(1, 2))", "2 5 3 true true 3")

	w.do(nil, `local t = {name = 1, [199999] = 1, [13005] = 2, [20000] = 1}
		for key in pairs(t) do give(t) print(key) end`, "13005", "20000", "199999", "name")
	w.do(nil, "global = items() fill(kept) list = {} for i = 5000, 1, -1 do list[i] = i end")
	w.must(w.Call(w.ctx, nil, func(L *lua.LState) {
		testkit.Equal(t, "a table that Setup has kept", readItems(L, kept), allItems)
		testkit.Equal(t, "a global", readItems(L, L.GetGlobal("global")), allItems)
		list := L.GetGlobal("list").(*lua.LTable)
		testkit.Equal(t, "a list", fmt.Sprint(list.Len(), list.RawGetInt(3000)), "5000 3000")
		w.must(L.CallByParam(lua.P{Fn: L.GetGlobal("items"), NRet: 1}))
		testkit.Equal(t, "a result", readItems(L, L.Get(-1)), allItems)
		own := L.NewTable()
		w.must(L.CallByParam(lua.P{Fn: L.GetGlobal("fill")}, own))
		testkit.Equal(t, "an argument", readItems(L, own), allItems)
		L.SetGlobal("set", lua.LTrue)
		L.SetFuncs(L.G.Global, map[string]lua.LGFunction{"late": last})
	}))
	w.do(nil, "print(set, late(items()))", "true "+allItems)
}

func TestSparseTablesReachTheHostAsTheyAre(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Compatibility, scripts{"items.lua": itemsScript}, func(_ *world, c *multistate.Config) {
		c.SparseTables = true
		c.Setup = func(L *lua.LState) {
			L.Register("walk", func(L *lua.LState) int {
				L.Push(lua.LString(walkItems(L.CheckTable(1))))
				L.Push(lua.LNumber(L.CheckTable(1).Len()))
				return 2
			})
		}
	})
	w.do(nil, "print(walk(items()))", walkedItems+" 0")
}
