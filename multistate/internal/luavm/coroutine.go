package luavm

import (
	"slices"
	"sync"

	lua "github.com/yuin/gopher-lua"
)

// coroutineParts returns yield, and what starts a coroutine's function. Both must
// be Lua. gopher-lua leaves the values of a resume on the stack without fitting
// them to the call, which only a call that takes any number survives.
var coroutineParts = sync.OnceValue(func() *lua.FunctionProto {
	proto, err := Compile(`local suspend, pass, begin = ...
		return function(...) return pass(suspend(...)) end,
			function(f) return function(...) begin() return f(...) end end`, hiddenSource)
	if err != nil {
		panic(err)
	}
	return proto
})

// suspend refuses to yield where gopher-lua could not come back.
func suspend(L *lua.LState) int {
	blocked, own := L.Parent == nil, true
	for f := range frames(L) {
		blocked = blocked || !own && (f.fn.IsG || opcode(f.instruction()) != lua.OP_CALL)
		own = false
	}
	if blocked {
		L.Error(lua.LString("attempt to yield across metamethod/C-call boundary"), 0)
	}
	return -1
}

// openCoroutine keeps coroutines under the watchdog, and hides from them that
// protected calls have threads too. Its wrap also survives an error, after
// which gopher-lua's believes that the coroutine still runs.
func (vm *VM) openCoroutine() {
	library := vm.open(lua.OpenCoroutine, nil)
	vm.L.Push(vm.L.NewFunctionFromProto(coroutineParts()))
	for _, part := range []lua.LGFunction{suspend, (*lua.LState).GetTop, func(L *lua.LState) int {
		L.Panic = throw // the first resume has just replaced it
		return 0
	}} {
		vm.L.Push(vm.L.NewFunction(part))
	}
	vm.L.Call(3, 2)
	library.RawSetString("yield", vm.L.Get(-2))
	starter := vm.L.Get(-1)
	vm.L.Pop(2)

	rawCreate, rawResume := builtin(library, "create"), builtin(library, "resume")
	create := func(L *lua.LState) int {
		check[*lua.LFunction](L, 1, "function")
		L.SetTop(1)
		L.Insert(starter, 1)
		L.Call(1, 1)
		rawCreate(L)
		vm.adopt(L.CheckThread(-1))
		return 1
	}
	resume := func(L *lua.LState) int {
		thread := check[*lua.LState](L, 1, "coroutine")
		refusal := "stack overflow"
		if status := vm.status(thread); status != "suspended" {
			refusal = "cannot resume " + status + " coroutine"
		} else if vm.nesting < maxNesting {
			vm.nesting, vm.coroutines = vm.nesting+1, append(vm.coroutines, thread)
			results := rawResume(L)
			vm.nesting, vm.coroutines = vm.nesting-1, slices.Delete(vm.coroutines, len(vm.coroutines)-1, len(vm.coroutines))
			return results
		}
		L.Push(lua.LFalse)
		L.Push(lua.LString(refusal))
		return 2
	}
	vm.L.SetFuncs(library, map[string]lua.LGFunction{
		"create": create,
		"resume": resume,
		"wrap": func(L *lua.LState) int {
			create(L)
			thread := L.Get(-1)
			return Return(L, L.NewFunction(func(L *lua.LState) int {
				L.Insert(thread, 1)
				results := resume(L)
				if L.Get(-results) == lua.LFalse {
					L.Error(L.Get(-1), 0)
				}
				return results - 1
			}))
		},
		"status": func(L *lua.LState) int {
			return Return(L, lua.LString(vm.status(check[*lua.LState](L, 1, "coroutine"))))
		},
		"running": func(L *lua.LState) int {
			if len(vm.coroutines) == 0 {
				return Return(L, lua.LNil)
			}
			return Return(L, vm.coroutines[len(vm.coroutines)-1])
		},
	})
}

func (vm *VM) status(thread *lua.LState) string {
	switch i := slices.Index(vm.coroutines, thread); {
	case thread.Dead:
		return "dead"
	case i < 0:
		return "suspended"
	case i == len(vm.coroutines)-1:
		return "running"
	}
	return "normal"
}
