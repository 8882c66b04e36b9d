package luavm

import (
	"errors"
	"math"
	"os"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Return ends a Go function that has one result.
func Return(L *lua.LState, value lua.LValue) int {
	L.Push(value)
	return 1
}

func builtin(library *lua.LTable, name string) lua.LGFunction {
	return library.RawGetString(name).(*lua.LFunction).GFunction
}

func open(L *lua.LState, opener lua.LGFunction) *lua.LTable {
	L.Push(L.NewFunction(opener))
	L.Call(0, 1)
	defer L.Pop(1)
	return L.CheckTable(-1)
}

func (vm *VM) openLibraries() {
	L := vm.L
	packages := open(L, lua.OpenPackage)
	// Of the loaders only preload stays: that of files would compile them unmended.
	packages.RawGetString("loaders").(*lua.LTable).Remove(2)
	// These two were made with room for 64 entries each.
	modules := L.CreateTable(0, 12)
	modules.RawSetString("package", packages)
	L.G.Registry.RawSetString("_LOADED", modules)
	packages.RawSetString("loaded", modules)
	packages.RawSetString("preload", L.CreateTable(0, 0))

	base := open(L, lua.OpenBase)
	rawToNumber := builtin(base, "tonumber")
	L.SetFuncs(base, map[string]lua.LGFunction{
		"pcall": vm.pcall, "xpcall": vm.xpcall, "error": raise, "assert": assert,
		"load": load, "loadstring": loadString, "loadfile": loadFile, "dofile": doFile,
		"tonumber": func(L *lua.LState) int { return toNumber(L, rawToNumber) },
		// All states share Go's heap, and a collection would hold up every one.
		"collectgarbage": func(L *lua.LState) int { return Return(L, lua.LNumber(0)) },
	})
	L.SetFuncs(open(L, lua.OpenTable), map[string]lua.LGFunction{"concat": concat})
	vm.mendCoroutines(open(L, lua.OpenCoroutine))
	mendArithmetic(L, open(L, lua.OpenString))
	open(L, lua.OpenMath).RawSetString("huge", lua.LNumber(math.Inf(1)))
	addLazyLibraries(L)
}

// raise is error. gopher-lua's takes level 2 for level 1.
func raise(L *lua.LState) int {
	value, level := L.Get(1), L.OptInt(2, 1)
	if text, ok := value.(lua.LString); ok && level > 0 {
		if where := L.Where(level); where != "" && !strings.HasPrefix(where, "[G]") {
			value = lua.LString(where+" ") + text
		}
	}
	L.Error(value, 0)
	return 0
}

// assert raises its message as it is, whatever its type.
func assert(L *lua.LState) int {
	if !lua.LVAsBool(L.Get(1)) && L.Get(2) == lua.LNil {
		L.Error(lua.LString("assertion failed!"), 0)
	} else if !lua.LVAsBool(L.Get(1)) {
		L.Error(L.Get(2), 0)
	}
	return L.GetTop()
}

// concat does not put every item on the stack, which gopher-lua's does.
func concat(L *lua.LState) int {
	table, separator := L.CheckTable(1), ""
	if L.Get(2) != lua.LNil {
		separator = L.CheckString(2)
	}
	var b strings.Builder
	for i, last := L.OptInt(3, 1), L.OptInt(4, table.Len()); i <= last; i++ {
		item := table.RawGet(lua.LNumber(i))
		if !lua.LVCanConvToString(item) {
			L.RaiseError("invalid value (%s) at index %d in table for 'concat'", item.Type(), i)
		}
		if b.WriteString(item.String()); i < last {
			b.WriteString(separator)
		}
	}
	return Return(L, lua.LString(b.String()))
}

func loaded(L *lua.LState, proto *lua.FunctionProto, err error) int {
	if err != nil {
		L.Push(lua.LNil)
		L.Push(lua.LString(err.Error()))
		return 2
	}
	return Return(L, L.NewFunctionFromProto(proto))
}

func loadString(L *lua.LState) int {
	proto, err := Compile(L.CheckString(1), L.OptString(2, "<string>"))
	return loaded(L, proto, err)
}

// load also takes a string, as later Luas do.
func load(L *lua.LState) int {
	if L.Get(1).Type() == lua.LTString {
		return loadString(L)
	}
	reader, name := L.CheckFunction(1), L.OptString(2, "<load>")
	var source strings.Builder
	for {
		L.Push(reader)
		L.Call(0, 1)
		piece := L.Get(-1)
		if L.Pop(1); piece == lua.LNil || piece == lua.LString("") {
			proto, err := Compile(source.String(), name)
			return loaded(L, proto, err)
		}
		if !lua.LVCanConvToString(piece) {
			return loaded(L, nil, errors.New("reader function must return a string"))
		}
		source.WriteString(piece.String())
	}
}

func loadFile(L *lua.LState) int {
	name := L.CheckString(1)
	content, err := os.ReadFile(name)
	if err != nil {
		return loaded(L, nil, err)
	}
	proto, err := CompileFile(content, name)
	return loaded(L, proto, err)
}

func doFile(L *lua.LState) int {
	if L.SetTop(1); loadFile(L) == 2 {
		L.Error(L.Get(-1), 1)
	}
	L.Call(0, lua.MultRet)
	return L.GetTop() - 1
}
