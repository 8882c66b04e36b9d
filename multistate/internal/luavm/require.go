package luavm

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// newRequire returns require. gopher-lua's drops a module's result if it has also
// set package.loaded, ignores a new package.loaders, and has other messages than
// those that libraries look for.
func newRequire(packages, loaded *lua.LTable) lua.LGFunction {
	loading := &lua.LUserData{Env: packages, Metatable: lua.LNil}
	return func(L *lua.LState) int {
		name := CheckText(L, 1)
		if module := L.GetField(loaded, name); module == loading {
			fail(L, "loop or previous error loading module '%s'", name)
		} else if lua.LVAsBool(module) {
			return Return(L, module)
		}
		open := findModule(L, packages, name)
		noteField(L, loaded, lua.LString(name))
		L.SetField(loaded, name, loading)
		if module := callWith(L, open, lua.LString(name)); module != lua.LNil {
			L.SetField(loaded, name, module)
		} else if L.GetField(loaded, name) == loading {
			L.SetField(loaded, name, lua.LTrue)
		}
		return Return(L, L.GetField(loaded, name))
	}
}

// findModule returns the first function that one of package.loaders gives.
func findModule(L *lua.LState, packages *lua.LTable, name string) lua.LValue {
	loaders, ok := L.GetField(packages, "loaders").(*lua.LTable)
	if !ok {
		fail(L, "'package.loaders' must be a table")
	}
	var tried strings.Builder
	for i := 1; loaders.RawGetInt(i) != lua.LNil; i++ {
		switch answer := callWith(L, loaders.RawGetInt(i), lua.LString(name)).(type) {
		case *lua.LFunction:
			return answer
		case lua.LString:
			tried.WriteString("\n\t" + strings.TrimPrefix(string(answer), "\n\t"))
		}
	}
	fail(L, "module '%s' not found:%s", name, tried.String())
	return nil
}
