package luavm

import (
	"runtime"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/internal/testkit"
)

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It is not parallel, because it measures the whole heap.
func TestMemoryFollowsTheEntries(t *testing.T) {
	const fill = "for i = 1, 20000 do "
	for _, source := range []string{
		"t = {[13005] = 2, [199999] = 1}",
		"t = {1, 2, name = 'a', [2^20] = 1}",
		"t[199999] = true",
		"rawset(t, 199999, true)",
		"table.insert(t, 199999, true)",
		"for id = 199990, 199999 do t[id] = true end",
		"for i = 1, 9 do t[i + 199990] = true end",
		"for id = 1, 199999, 20000 do t[id] = true end",
		"local id = 199998; id = id + 1; t[id] = true",
		"for power = 0, 20 do t[2^power] = true end",
		"setmetatable(t, {__index = {}}); t[199999] = true",
		"local proxy = setmetatable({}, {__newindex = t}); for id = 199999, 199999 do proxy[id] = true end",
		"coroutine.wrap(function() t[199999] = true end)()",
		fill + "t['k' .. i] = i end " + fill + "t['k' .. i] = nil end",
		fill + "t['k' .. i] = i end for key in pairs(t) do t[key] = nil end",
		fill + "t['k' .. i] = i end " + fill + "t['k' .. i + 1] = nil end t['k' .. 0] = 1",
		fill + "t['k' .. i] = i; t['k' .. i - 5] = nil end",
		fill + "t[i * 50] = i end for key in pairs(t) do t[key] = nil end",
		fill + "t[i] = i end for key in pairs(t) do t[key] = nil end",
		fill + "t[i] = i end while table.remove(t) do end",
		fill + "t[i] = i; t[i - 5] = nil end",
	} {
		vm := newVM(t)
		want(t, vm, "t = {}", "nil")
		before := liveBytes()
		want(t, vm, source, "nil")
		if grown := liveBytes() - before; grown > 100_000 {
			t.Errorf("%s\nkeeps %d bytes", source, grown)
		}
	}
}

func TestATraversalSurvivesShrinking(t *testing.T) {
	t.Parallel()
	const fill = "local t, n = {}, 0; for i = 1, 3000 do t[i], t['k' .. i], t[i * 100 + 5000] = 1, 1, 1 end "
	wantEach(t, map[string]string{
		fill + "for k in pairs(t) do t[k] = nil; n = n + 1 end return n .. tostring(next(t))":                      "9000nil",
		fill + "for k in pairs(t) do n = n + 1; for other in pairs(t) do t[other] = nil end end return n":          "1",
		fill + "for k in pairs(t) do n = n + 1; if k == 3000 then for i = 1, k do t[i] = nil end end end return n": "9000",
	})
}

func TestAListFilledFromItsEndIsAnArray(t *testing.T) {
	t.Parallel()
	vm := newVM(t)
	want(t, vm, "t = {}; for i = 5000, 1, -1 do t[i] = i end return #t", "5000")
	testkit.Equal(t, "items in the array", vm.L.GetGlobal("t").(*lua.LTable).Len(), 5000)
}

func TestOtherStatesKeepTheirTablesAsTheyWere(t *testing.T) {
	t.Parallel()
	L := lua.NewState()
	defer L.Close()
	testkit.Must(t, L.DoString("t = {[5000] = 1}; t[6000] = t[5000] + 1"))
	testkit.Equal(t, "the item", L.GetGlobal("t").(*lua.LTable).RawGetInt(6000), lua.LValue(lua.LNumber(2)))
}

func TestNumberedKeysComeInOrder(t *testing.T) {
	t.Parallel()
	for _, count := range []string{"5", "500"} {
		want(t, newVM(t), `local t = {name = 1}
			for round = 1, 3 do
				for i = 1, `+count+` do t[(i * 7919 + round) % 199999 + 1] = true; next(t) end
				t[round], t[7919 + round + 1] = true, nil
				local last, seen = 0, 0
				for key in pairs(t) do
					if key == "name" then key = math.huge end
					assert(key > last)
					last, seen = key, seen + 1
				end
				assert(seen == round * `+count+` + 1)
			end`, "nil")
	}
}
