package luavm

import (
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/internal/testkit"
)

// guardedVM has guard(fn, ...), which uses Protect as a transaction does, and counts its successes.
func guardedVM(t *testing.T) (vm *VM, commits *int) {
	vm, commits = newVM(t), new(int)
	vm.L.Register("guard", func(L *lua.LState) int {
		results, err := vm.Protect(L, L.Get(1), L.Get(2))
		if err != nil {
			err.Raise(L)
		}
		*commits++
		for _, result := range results {
			L.Push(result)
		}
		return len(results)
	})
	return vm, commits
}

func TestProtect(t *testing.T) {
	t.Parallel()
	for source, result := range map[string]string{
		"return select('#', guard(function(x) return x, nil, nil end, 1))":                                      "3",
		"local e = {} return select(2, pcall(guard, error, e)) == e":                                            "true",
		"return select(2, pcall(guard, function() error('50%d', 0) end))":                                       "50%d",
		"return select(2, coroutine.resume(coroutine.create(function() guard(coroutine.yield) end)))":           "attempt to yield across metamethod/C-call boundary",
		"return guard(function() return coroutine.wrap(function() coroutine.yield('inner') end)() end)":         "inner",
		"pcall(coroutine.wrap(function() local x = 7 f = function() return x end guard(error) end)) return f()": "7",
	} {
		vm, _ := guardedVM(t)
		want(t, vm, source, result)
	}
}

func TestProtectFailsOnASpentBudget(t *testing.T) {
	t.Parallel()
	for _, body := range []string{
		"overrun() while true do end",
		"return overrun()",
		"return pcall(function() overrun() while true do end end)",
		"xpcall(function() overrun() while true do end end, tostring) return 1",
		"return coroutine.resume(coroutine.create(function() overrun() while true do end end))",
	} {
		vm, commits := guardedVM(t)
		_, err := run(t, vm, "guard(function() "+body+" end)")
		if err == nil || err.Message != "t.lua:1: the script ran past its time budget" || *commits != 0 {
			t.Errorf("%s: %d commits, %+v", body, *commits, err)
		}
	}
}

func TestErrorsHaveATraceback(t *testing.T) {
	t.Parallel()
	vm, _ := guardedVM(t)
	_, err := run(t, vm, `local shop = setmetatable({}, {__newindex = function()
		error("closed") end})
		function shop.__index() end`)
	testkit.Equal(t, "through a metamethod", err.Traceback,
		"stack traceback:\n\t[C]: in function 'error'\n\tt.lua:2: in function <t.lua:1>\n\tt.lua:3: in main chunk")

	_, err = run(t, vm, `local npc = {}
		function npc:Say(text) return #text end
		local function greet() npc:Say() end
		local function hail() return greet() end
		guard(function()
		  hail() end)`)
	testkit.Equal(t, "raised again", err.At+" "+err.Traceback, `t.lua:2 stack traceback:
	t.lua:2: in function 'Say'
	t.lua:3: in function <t.lua:3>
	(tail call): ?
	t.lua:6: in function <t.lua:5>
	[C]: in function 'guard'
	t.lua:5: in main chunk`)

	for _, deep := range []string{"local function f() f() end f()", "local function f(n) assert(n < 1e4) return f(n + 1) end f(1)"} {
		_, err = run(t, vm, deep)
		testkit.Equal(t, deep, strings.Count(err.Traceback, "\n"), tracebackHead+1+tracebackTail)
	}
}

func TestLibrariesCanProbeForDump(t *testing.T) {
	t.Parallel()
	want(t, newVM(t), "return type(string.dump) .. ' ' .. select(2, pcall(string.dump, function() end))", "function unable to dump given function")
	// Serializers also name every value of the standard libraries as they load.
	want(t, newVM(t), `local function each(t) return next, t end
		local names = {[tostring(0/0)] = "nan"}
		for name, value in each(_G) do names[value] = name end
		for _, library in ipairs({"coroutine", "debug", "io", "math", "string", "table", "os"}) do
		  for name, value in each(type(_G[library]) == "table" and _G[library] or {}) do names[value] = library .. "." .. name end
		end
		return names[string.dump] .. " " .. names[math.huge] .. " " .. names[os.time]`, "string.dump math.huge os.time")
}
