package luavm

import (
	"errors"
	"fmt"
	"runtime/debug"

	lua "github.com/yuin/gopher-lua"
)

// An Error is a call that failed.
type Error struct {
	Value     lua.LValue // what was raised
	Message   string     // the same as text
	At        string     // the file and line, if a script was running
	Traceback string     // as debug.traceback gives it, if a script was running
	GoStack   string     // only for a panic in Go
}

func (e *Error) Error() string { return e.Message }

// Raise raises the error again, from a Go function that Lua has called. If no
// script catches it, the outer call fails with e itself, and so with its traceback.
func (e *Error) Raise(L *lua.LState) {
	defer func(usual func(*lua.LState)) { L.Panic = usual }(L.Panic)
	L.Panic = func(*lua.LState) { panic(&lua.ApiError{Object: e.Value, Cause: e}) }
	L.Error(e.Value, 0)
}

// Call runs fn within the time budget, and returns its first two results. It
// is for the host. A function that Lua has called uses Protect.
func (vm *VM) Call(fn *lua.LFunction, args ...lua.LValue) (first, second lua.LValue, err *Error) {
	thread := vm.threadFor(fn, args)
	vm.watchdog.start()
	failure := vm.protect(nil, thread, len(args))
	vm.watchdog.stop()
	if failure != nil {
		return lua.LNil, lua.LNil, vm.describe(nil, thread, failure)
	}
	first, second = thread.Get(1), thread.Get(2)
	vm.recycle(thread)
	return first, second, nil
}

// Protect is pcall for a Go function that Lua has called, on L. To yield across
// it is an error. It fails if the budget has run out by the time fn returns, even
// if fn caught that error.
func (vm *VM) Protect(L *lua.LState, fn lua.LValue, args ...lua.LValue) ([]lua.LValue, *Error) {
	thread := vm.threadFor(fn, args)
	failure := vm.protect(L, thread, len(args))
	if spent := vm.watchdog.Err(); failure == nil && spent != nil {
		message := spent.Error()
		if place := Caller(L); place.Line > 0 {
			message = place.String() + ": " + message
		}
		failure = &lua.ApiError{Object: lua.LString(message)}
	}
	if failure != nil {
		return nil, vm.describe(L, thread, failure)
	}
	results := make([]lua.LValue, thread.GetTop())
	for i := range results {
		results[i] = thread.Get(i + 1)
	}
	vm.recycle(thread)
	return results, nil
}

// describe reads where a call failed from the frames that are still on its thread.
func (vm *VM) describe(caller, thread *lua.LState, failure *lua.ApiError) *Error {
	if earlier, ok := errors.AsType[*Error](failure.Cause); ok {
		return earlier
	}
	vm.protected = append(vm.protected, protectedCall{caller, thread})
	defer vm.popProtected()
	e := &Error{Value: failure.Object, Message: Text(failure.Object), At: Caller(thread).String(), GoStack: failure.StackTrace}
	if e.At != "" {
		e.Traceback = traceback(thread, 0)
	}
	return e
}

// A protectedCall runs on a thread of its own. The host's has no caller.
type protectedCall struct{ caller, thread *lua.LState }

func (vm *VM) popProtected() {
	last := len(vm.protected) - 1
	vm.protected[last] = protectedCall{}
	vm.protected = vm.protected[:last]
}

// protect calls the function that is on a thread of its own, with its arguments.
//
// gopher-lua's PCall cannot be used. An error closes the upvalues of the whole
// thread, so the callers' closures part from their variables; and a panic, or
// any error under xpcall, closes none, so the closures that escaped read slots
// that are used again. Here the callers are on another thread, and a thread
// that failed is never unwound or used again.
func (vm *VM) protect(caller, thread *lua.LState, args int) (failure *lua.ApiError) {
	current, coroutines := vm.L.G.CurrentThread, len(vm.coroutines)
	vm.nesting, vm.protected = vm.nesting+1, append(vm.protected, protectedCall{caller, thread})
	defer func(nesting int) {
		vm.popProtected()
		vm.nesting, vm.L.G.CurrentThread, vm.coroutines = nesting, current, vm.coroutines[:coroutines]
		if r := recover(); r != nil {
			failure = failureOf(r)
		}
	}(vm.nesting - 1)
	if vm.nesting > maxNesting {
		return &lua.ApiError{Object: lua.LString("stack overflow")}
	}
	thread.Call(args, lua.MultRet)
	return nil
}

// failureOf takes what recover has returned.
func failureOf(r any) *lua.ApiError {
	if raised, ok := r.(*lua.ApiError); ok {
		return &lua.ApiError{Object: raised.Object, Cause: raised.Cause}
	}
	if r == "lua callstack overflow" {
		return &lua.ApiError{Object: lua.LString("stack overflow")}
	}
	return &lua.ApiError{Object: lua.LString(fmt.Sprint("panic: ", r)), StackTrace: string(debug.Stack())}
}

// Catch runs Go code that was put off by a call that has since returned, and
// returns what it raises or panics with. That code may have kept the call's L, so
// no later call gets the same thread.
func (vm *VM) Catch(f func()) (err *Error) {
	vm.idle = nil
	defer func() {
		if r := recover(); r != nil {
			failure := failureOf(r)
			err = &Error{Value: failure.Object, Message: Text(failure.Object), GoStack: failure.StackTrace}
		}
	}()
	f()
	return nil
}

func (vm *VM) threadFor(fn lua.LValue, args []lua.LValue) *lua.LState {
	thread := vm.thread()
	thread.Push(fn)
	for _, arg := range args {
		thread.Push(arg)
	}
	return thread
}

func (vm *VM) thread() *lua.LState {
	if n := len(vm.idle); n > 0 {
		thread := vm.idle[n-1]
		vm.idle = vm.idle[:n-1]
		return thread
	}
	thread, _ := vm.L.NewThread() // L has no context, so there is nothing to cancel
	vm.adopt(thread)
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
	failure := vm.protect(L, thread, args)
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
		failure = vm.protect(L, thread, 1)
		if failure != nil {
			result = failure.Object
		} else {
			result = thread.Get(top + 1)
		}
	}
	L.Push(result)
	return 2
}
