package luavm

import (
	"testing"

	lua "github.com/yuin/gopher-lua"
)

// undoing adds undone(fn), which calls fn and undoes it, and dump(value).
func undoing(t *testing.T) *VM {
	vm := newVM(t)
	vm.L.Register("undone", func(L *lua.LState) int {
		var j Journal
		vm.Record(&j, func() {
			if _, err := vm.Protect(L, L.Get(1)); err != nil && err.Message != "stop" {
				t.Error(err)
			}
		})
		vm.Undo(&j)
		return 0
	})
	want(t, vm, `function dump(t)
		if type(t) ~= "table" then return tostring(t) end
		local list = {}
		for k, v in pairs(t) do list[#list + 1] = tostring(k) .. "=" .. dump(v) end
		table.sort(list)
		return "{" .. table.concat(list, ",") .. "}"
	end`, "nil")
	return vm
}

func TestUndoPutsBackEveryKindOfStore(t *testing.T) {
	t.Parallel()
	for _, change := range []string{
		"n = n + 1 n = n + 1", "g = 2", "new = 1", "t.name = nil t.other = 1", "t['na' .. 'me'] = 1", "t.inner.x = 2 t.inner = nil",
		"t[13005] = t[13005] - 2", "t[13005], t[199999] = nil, 1", "t[2^40] = 1 t[0.5] = 1 t[true] = 1 t[-1] = 1", "rawset(t, 'name', 1) rawset(t, 13005, 1)",
		"list[#list + 1] = 9", "for i = 1, 2000 do list[i] = -i end", "table.insert(list, 1, 9)", "table.remove(list, 1)", "table.sort(list)",
		"while table.remove(list) do end", "for k in pairs(t) do t[k] = nil end", "setmetatable(t, {}) setmetatable(proxy, nil)",
		"proxy.name = 1 proxy[13005] = 1", "setfenv(function() name = 1 end, proxy)()", "hooked.name = 1",
		"pcall(function() n = 5 error() end)", "coroutine.wrap(function() n = 5 coroutine.yield() end)()", "older()", "n = 5 error('stop', 0)",
		"pcall(function() t[0/0] = 1 end) pcall(function() for i = 0/0, 0/0 do t[i] = 1 end end) n = 5", "os.time = nil n = 5",
		"package.preload.m = function() g = 2 end require('m')",
	} {
		want(t, undoing(t), `local n, list, t = 1, {3, 1, 2}, {name = "a", [13005] = 2, inner = {x = 1}}
			local proxy, hooked = setmetatable({}, {__newindex = t}), setmetatable({}, {__newindex = function(_, k, v) t[k] = v end})
			local older = coroutine.wrap(function() coroutine.yield() n = 5 end)
			older()
			g = 1
			local function all() return dump({n, g, list, #list, t, new = new, a = getmetatable(t), b = getmetatable(proxy), m = package.loaded.m}) end
			local before = all()
			undone(function() `+change+` end)
			return all() == before and type(os.time()) or all()`, "number")
	}
}

func TestUndoKeepsATraversalGoing(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"i", "i * 1000", "'k' .. i"} {
		want(t, undoing(t), `local t, sum = {}, 0
			for i = 1, 2000 do t[`+key+`] = i end
			for k in pairs(t) do
				undone(function() t[k] = nil end)
				sum, t[k] = sum + t[k], nil
			end
			return dump(t) .. sum`, "{}2001000")
	}
}
