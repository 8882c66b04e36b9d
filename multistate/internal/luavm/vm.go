// Package luavm is gopher-lua made to behave as Lua 5.1. A pass over each script
// steers around the faults of its compiler, and each standard library has a file
// here that replaces its own. Protected calls keep closures whole, errors name
// their culprit, and calls have a time budget.
package luavm

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxFrames = 1024
	// maxNesting bounds protected calls and coroutines within each other. Each
	// takes Go stack, and overflowing that would end the process.
	maxNesting = 200
)

// A VM is one Lua state. It is for one goroutine at a time.
type VM struct {
	// L has the globals and makes values. Calls go through Call, never through L.
	L *lua.LState
	// Now is the clock of os.time and os.date.
	Now func() time.Time
	// SparseTables says that the host needs no tables spread: see host.go.
	SparseTables bool

	boundary
	watchdog   watchdog
	idle       []*lua.LState   // threads for protected calls
	protected  []protectedCall // those that run, innermost last
	nesting    int
	coroutines []*lua.LState // those that run, innermost last
	random     *rand.Rand    // nil until it is needed
	journal    *Journal      // nil outside Record
}

// New returns a state with the standard libraries. Each Call gets budget to run in.
func New(budget Budget) *VM {
	vm := &VM{Now: time.Now, L: lua.NewState(lua.Options{
		CallStackSize: maxFrames, MinimizeStackMemory: true,
		RegistrySize: 128, RegistryGrowStep: 512, RegistryMaxSize: 1 << 18,
		SkipOpenLibs: true,
	})}
	vm.boundary = boundary{hosts: map[uintptr]bool{}, globals: vm.L.G.Global}
	vm.L.G.Registry.RawSetString(vmKey, &lua.LUserData{Value: vm, Env: vm.L.Env, Metatable: lua.LNil})
	vm.watchdog = watchdog{Context: context.Background(), vm: vm, budget: budget}
	vm.openLibraries()
	return vm
}

// Close frees the state's temporary files.
func (vm *VM) Close() { vm.L.Close() }

// A Place is a line of a script. The zero Place is none.
type Place struct {
	File string
	Line int
}

func (p Place) String() string {
	if p.File == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Caller returns where the innermost Lua function of a thread is.
func Caller(L *lua.LState) Place {
	for l := range levels(L) {
		if place := l.place(); place.Line > 0 {
			return place
		}
	}
	return Place{}
}
