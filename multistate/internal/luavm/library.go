package luavm

import lua "github.com/yuin/gopher-lua"

type functions = map[string]lua.LGFunction

// open opens one of gopher-lua's libraries, and replaces some of its functions.
func (vm *VM) open(opener lua.LGFunction, own functions) *lua.LTable {
	L := vm.L
	L.Push(L.NewFunction(opener))
	L.Call(0, 1)
	defer L.Pop(1)
	return L.SetFuncs(L.CheckTable(-1), own)
}

func builtin(library *lua.LTable, name string) lua.LGFunction {
	return library.RawGetString(name).(*lua.LFunction).GFunction
}

func (vm *VM) openLibraries() {
	L := vm.L
	packages := vm.open(lua.OpenPackage, nil)
	// Of the loaders only preload stays: that of files would compile them unmended.
	packages.RawGetString("loaders").(*lua.LTable).Remove(2)
	// These two were made with room for 64 entries each.
	modules := L.CreateTable(0, 12)
	modules.RawSetString("package", packages)
	L.G.Registry.RawSetString("_LOADED", modules)
	packages.RawSetString("loaded", modules)
	packages.RawSetString("preload", L.CreateTable(0, 0))

	vm.openBase()
	L.SetGlobal("require", L.NewFunction(newRequire(packages, modules)))
	vm.open(lua.OpenTable, tableFunctions)
	vm.openCoroutine()
	vm.openString()
	vm.openMath()
	vm.addLazyLibraries()
}
