package luavm

import (
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// mendCoroutines keeps coroutines under the watchdog, and hides from them that
// protected calls have threads too. Its wrap also survives an error, after
// which gopher-lua's believes that the coroutine still runs.
func (vm *VM) mendCoroutines(library *lua.LTable) {
	rawCreate, rawResume := builtin(library, "create"), builtin(library, "resume")
	create := func(L *lua.LState) int {
		rawCreate(L)
		L.CheckThread(-1).SetContext(&vm.watchdog)
		return 1
	}
	resume := func(L *lua.LState) int {
		thread := L.CheckThread(1)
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
		"status": func(L *lua.LState) int { return Return(L, lua.LString(vm.status(L.CheckThread(1)))) },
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
