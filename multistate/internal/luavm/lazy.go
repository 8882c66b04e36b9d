package luavm

import lua "github.com/yuin/gopher-lua"

// lazyLibraries are those that most scripts never use. Open, they would be a
// quarter of an idle state, so each is an empty table until its first use.
var lazyLibraries = map[string]func(*VM){"io": (*VM).openIO, "debug": (*VM).openDebug, "os": (*VM).openOS, "bit": (*VM).openBit}

func (vm *VM) addLazyLibraries() {
	main := vm.L
	globals, loaded := main.G.Global, main.G.Registry.RawGetString("_LOADED").(*lua.LTable)
	metatable, unopened := main.CreateTable(0, 2), map[*lua.LTable]string{}
	for name := range lazyLibraries {
		library := main.CreateTable(0, 0)
		library.Metatable, unopened[library] = metatable, name
		globals.RawSetString(name, library)
		loaded.RawSetString(name, library)
	}
	// fill opens argument 1, if it is a library that waits for that.
	fill := func(L *lua.LState) *lua.LTable {
		library := L.CheckTable(1)
		if library.Metatable != metatable || unopened[library] == "" {
			return library
		}
		name := unopened[library]
		// An opener fills the global of its name, which a script may have changed.
		defer globals.RawSetString(name, globals.RawGetString(name))
		defer loaded.RawSetString(name, loaded.RawGetString(name))
		library.Metatable = lua.LNil
		globals.RawSetString(name, library)
		loaded.RawSetString(name, lua.LNil)
		vm.Record(nil, func() { lazyLibraries[name](vm) }) // it stays open
		return library
	}
	main.SetFuncs(metatable, map[string]lua.LGFunction{
		"__index": func(L *lua.LState) int { return Return(L, rawGet(fill(L), L.Get(2))) },
		"__newindex": func(L *lua.LState) int {
			RawSet(L, fill(L), L.Get(2), L.Get(3))
			return 0
		},
	})
	for _, name := range []string{"pairs", "next", "rawget", "rawset", "getmetatable", "setmetatable"} {
		function := globals.RawGetString(name).(*lua.LFunction)
		raw := function.GFunction
		function.GFunction = func(L *lua.LState) int {
			if library, ok := L.Get(1).(*lua.LTable); ok && library.Metatable == metatable {
				fill(L)
			}
			return raw(L)
		}
	}
}
