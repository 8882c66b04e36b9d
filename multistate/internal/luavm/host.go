package luavm

import (
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// A host's Go code reads tables with gopher-lua's RawGet, which misses far keys.
// So each table that is passed or returned to it, or that it gets from a global, is
// first spread out as gopher-lua would have it, together with the tables inside it.

// A boundary is what a VM knows of the line between scripts and their host.
type boundary struct {
	hosts   map[uintptr]bool // for the code of each Go function that it has met
	globals *lua.LTable
	// hostsGlobals stands in for globals while the host runs. It is nil until the first far key.
	hostsGlobals *lua.LTable
}

// vmKey is where the registry keeps the way back from a thread that we have not made.
const vmKey = "luavm.VM"

// vmOf returns nil for a state that is not ours.
func vmOf(L *lua.LState) *VM {
	if w, ok := L.Context().(*watchdog); ok {
		return w.vm
	}
	if held, ok := L.G.Registry.RawGetString(vmKey).(*lua.LUserData); ok {
		return held.Value.(*VM)
	}
	return nil
}

func (b *boundary) hasFarKeys() bool { return b.hostsGlobals != nil }

// allowFarKeys comes before a table gets one, and is false in a state that is not ours.
func allowFarKeys(L *lua.LState) bool {
	vm := vmOf(L)
	if vm != nil && !vm.hasFarKeys() && !vm.SparseTables {
		vm.hostsGlobals = vm.newHostsGlobals()
	}
	return vm != nil
}

func (vm *VM) newHostsGlobals() *lua.LTable {
	metatable := vm.L.CreateTable(0, 2)
	metatable.RawSetString("__newindex", vm.globals)
	metatable.RawSetString("__index", newOperator(func(L *lua.LState) int {
		value := index(L, vm.globals, L.Get(2))
		spread(value, map[*lua.LTable]bool{})
		return Return(L, value)
	}))
	return &lua.LTable{Metatable: metatable}
}

// Hosts marks a function of ours that calls the host's code.
//
//go:noinline
func Hosts(fn lua.LGFunction) lua.LGFunction {
	return func(L *lua.LState) int { return fn(L) }
}

// ownPackages begin the names of the Go functions that know of far keys, or read no keys.
var ownPackages = func() []string {
	luavm := reflect.TypeFor[VM]().PkgPath()
	return []string{luavm + ".", path.Dir(path.Dir(luavm)) + ".", reflect.TypeFor[lua.LState]().PkgPath() + "."}
}()

// isHosts tells by the package of a function's code, since a host makes its
// functions with gopher-lua's own calls, at any time.
func (vm *VM) isHosts(fn *lua.LFunction) bool {
	if vm.SparseTables {
		return false
	}
	code := codeOf(fn.GFunction)
	hosts, known := vm.hosts[code]
	if !known {
		name := runtime.FuncForPC(code).Name()
		hosts = code == codeOf(Hosts(nil)) ||
			!slices.ContainsFunc(ownPackages, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		vm.hosts[code] = hosts
	}
	return hosts
}

// codeOf is reflect.Value.Pointer, in the one step that each call of a Go function can afford.
func codeOf(fn lua.LGFunction) uintptr { return **(**uintptr)(unsafe.Pointer(&fn)) }

// passControl comes before a Go function starts with its arguments, or goes on with the results of its call.
func (vm *VM) passControl(to *lua.LFunction, values []lua.LValue) {
	if to == nil || !to.IsG || isOperator(to) {
		return
	}
	if standIn := partsOf(vm.hostsGlobals); len(standIn.keys) > 0 { // the host has stored past its __newindex
		vm.hostsGlobals.ForEach(vm.globals.RawSet)
		*standIn = tableParts{Metatable: standIn.Metatable}
	}
	vm.L.G.Global = vm.globals
	if vm.isHosts(to) {
		vm.L.G.Global = vm.hostsGlobals
		seen := map[*lua.LTable]bool{}
		for _, value := range values {
			spread(value, seen)
		}
	}
}

// spread moves the far keys of a table, and of all that it leads to, into their arrays.
func spread(value lua.LValue, seen map[*lua.LTable]bool) {
	eachTable(value, seen, func(t *tableParts) {
		if count, last := t.farKeys(); count > 0 {
			t.lengthen(last)
			t.mark(dense)
		}
	})
}

// eachTable keeps its own list, because a script's chain of tables can be too long for Go's stack.
func eachTable(root lua.LValue, seen map[*lua.LTable]bool, visit func(*tableParts)) {
	var waiting []*lua.LTable
	meet := func(value lua.LValue) {
		if table, ok := value.(*lua.LTable); ok && !seen[table] {
			seen[table], waiting = true, append(waiting, table)
		}
	}
	for meet(root); len(waiting) > 0; {
		t := partsOf(waiting[len(waiting)-1])
		waiting = waiting[:len(waiting)-1]
		meet(t.Metatable)
		for _, value := range t.array {
			meet(value)
		}
		for _, value := range t.strdict {
			meet(value)
		}
		for key, value := range t.dict {
			meet(key)
			meet(value)
		}
		visit(t)
	}
}

// keepDense is for tables that the host holds while scripts run.
func keepDense(values []lua.LValue) {
	for _, value := range values {
		if table, ok := value.(*lua.LTable); ok {
			partsOf(table).mark(dense)
		}
	}
}

// Setup wraps the host's function that adds globals. The host may keep the tables among those.
func (vm *VM) Setup(setup func(*lua.LState)) lua.LGFunction {
	return Hosts(func(L *lua.LState) int {
		standard := map[*lua.LTable]bool{}
		eachTable(vm.globals, standard, func(*tableParts) {})
		setup(L)
		if delete(standard, vm.globals); !vm.SparseTables {
			eachTable(vm.globals, standard, func(t *tableParts) { t.mark(dense) })
		}
		return 0
	})
}
