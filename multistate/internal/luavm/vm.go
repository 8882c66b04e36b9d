// Package luavm is gopher-lua made to behave as Lua 5.1. A pass over each script
// steers around the faults of its compiler, and each standard library has a file
// here that replaces its own. Protected calls keep closures whole, errors name
// their culprit, and calls have a time budget.
package luavm

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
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

	watchdog   watchdog
	idle       []*lua.LState // threads for protected calls
	nesting    int
	coroutines []*lua.LState // those that run, innermost last
	random     *rand.Rand    // nil until it is needed
}

// New returns a state with the standard libraries. Each Call gets budget to run in.
func New(budget time.Duration) *VM {
	vm := &VM{Now: time.Now, L: lua.NewState(lua.Options{
		CallStackSize: maxFrames, MinimizeStackMemory: true,
		RegistrySize: 128, RegistryGrowStep: 512, RegistryMaxSize: 1 << 18,
		SkipOpenLibs: true,
	})}
	vm.watchdog.init(budget)
	vm.openLibraries()
	return vm
}

// Close frees the state's temporary files.
func (vm *VM) Close() { vm.L.Close() }

// An Error is a call that failed.
type Error struct {
	Message string
	At      string // the file and line, if a script was running
	GoStack string // only for a panic in Go
}

func (e *Error) Error() string { return e.Message }

// Call runs fn within the time budget, and returns its first two results. It
// is for the host, not for functions that Lua has called.
func (vm *VM) Call(fn *lua.LFunction, args ...lua.LValue) (first, second lua.LValue, err *Error) {
	thread := vm.thread()
	thread.Push(fn)
	for _, arg := range args {
		thread.Push(arg)
	}
	vm.watchdog.start()
	failure := vm.protect(thread, len(args))
	vm.watchdog.stop()
	if failure != nil {
		return lua.LNil, lua.LNil, &Error{Text(failure.Object), Caller(thread).String(), failure.StackTrace}
	}
	first, second = thread.Get(1), thread.Get(2)
	vm.recycle(thread)
	return first, second, nil
}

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
	for f := range frames(L) {
		if place := f.place(); place.Line > 0 {
			return place
		}
	}
	return Place{}
}

// protect calls the function that is on a thread of its own, with its arguments.
//
// gopher-lua's PCall cannot be used. An error closes the upvalues of the whole
// thread, so the callers' closures part from their variables; and a panic, or
// any error under xpcall, closes none, so the closures that escaped read slots
// that are used again. Here the callers are on another thread, and a thread
// that failed is never unwound or used again.
func (vm *VM) protect(thread *lua.LState, args int) (failure *lua.ApiError) {
	current, coroutines := vm.L.G.CurrentThread, len(vm.coroutines)
	vm.nesting++
	defer func(nesting int) {
		vm.nesting, vm.L.G.CurrentThread, vm.coroutines = nesting, current, vm.coroutines[:coroutines]
		switch r := recover().(type) {
		case nil:
		case *lua.ApiError:
			failure = &lua.ApiError{Object: r.Object}
		default:
			failure = &lua.ApiError{Object: lua.LString("stack overflow")}
			if r != "lua callstack overflow" {
				failure = &lua.ApiError{Object: lua.LString(fmt.Sprint("panic: ", r)), StackTrace: string(debug.Stack())}
			}
		}
	}(vm.nesting - 1)
	if vm.nesting > maxNesting {
		return &lua.ApiError{Object: lua.LString("stack overflow")}
	}
	thread.Call(args, lua.MultRet)
	return nil
}

func (vm *VM) thread() *lua.LState {
	if n := len(vm.idle); n > 0 {
		thread := vm.idle[n-1]
		vm.idle = vm.idle[:n-1]
		return thread
	}
	thread, _ := vm.L.NewThread() // L has no context, so there is nothing to cancel
	thread.SetContext(&vm.watchdog)
	thread.Panic = throw
	return thread
}

func (vm *VM) recycle(thread *lua.LState) {
	thread.SetTop(0)
	if len(vm.idle) < 4 {
		vm.idle = append(vm.idle, thread)
	}
}

func (vm *VM) pcall(L *lua.LState) int {
	checkAny(L, 1)
	return vm.callProtected(L, nil)
}

// xpcall passes on further arguments, as LuaJIT's does.
func (vm *VM) xpcall(L *lua.LState) int {
	handler := check[*lua.LFunction](L, 2, "function")
	L.Remove(2)
	return vm.callProtected(L, handler)
}

func (vm *VM) callProtected(L *lua.LState, handler *lua.LFunction) int {
	thread, args := vm.thread(), L.GetTop()-1
	L.XMoveTo(thread, args+1)
	failure := vm.protect(thread, args)
	L.Push(lua.LBool(failure == nil))
	if failure == nil {
		thread.XMoveTo(L, thread.GetTop())
		vm.recycle(thread)
		return L.GetTop()
	}
	result := failure.Object
	if handler != nil {
		// The handler runs on top of the failed frames, for debug.traceback, if there is room.
		if _, deep := thread.GetStack(maxFrames / 2); deep {
			thread = vm.thread()
		}
		top := thread.GetTop()
		thread.Push(handler)
		thread.Push(result)
		failure = vm.protect(thread, 1)
		if failure != nil {
			result = failure.Object
		} else {
			result = thread.Get(top + 1)
		}
	}
	L.Push(result)
	return 2
}
