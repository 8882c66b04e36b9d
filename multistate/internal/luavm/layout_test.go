package luavm

import (
	"maps"
	"math/rand/v2"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/internal/testkit"
)

// A host reads and writes with gopher-lua's own methods, which know of no layout.
func TestHostAndScriptShareATable(t *testing.T) {
	t.Parallel()
	vm, random := newVM(t), rand.New(rand.NewPCG(1, 2))
	keys := []lua.LValue{lua.LString("a"), lua.LString("b"), lua.LString("c"), lua.LTrue, vm.L.NewTable(), lua.LNumber(0), lua.LNumber(2.5), lua.LNumber(1e9), lua.LNumber(300)}
	for i := range 24 {
		keys = append(keys, lua.LNumber(i+1))
	}
	for range 200 {
		table, model := vm.L.CreateTable(random.IntN(4), 0), map[lua.LValue]lua.LValue{}
		for step := range 150 {
			spread(table, map[*lua.LTable]bool{})
			key, value := keys[random.IntN(len(keys))], lua.LValue(lua.LNumber(step))
			model[key] = value
			if random.IntN(3) == 0 {
				value = lua.LNil
				delete(model, key)
			}
			if random.IntN(2) == 0 {
				table.RawSet(key, value)
			} else {
				RawSet(vm.L, table, key, value)
			}
			testkit.Equal(t, "the value stored", rawGet(table, key), value)
			if n := border(table); n > 0 && model[lua.LNumber(n)] == nil || model[lua.LNumber(n+1)] != nil {
				t.Fatalf("%d is no border of %v", n, model)
			}
		}
		for name, walk := range map[string]func(visit func(key, value lua.LValue)){
			"ForEach": table.ForEach,
			"Next": func(visit func(key, value lua.LValue)) {
				for key, value := table.Next(lua.LNil); key != lua.LNil; key, value = table.Next(key) {
					visit(key, value)
				}
			},
			"next": func(visit func(key, value lua.LValue)) {
				for key, value := nextField(vm.L, table, lua.LNil); key != lua.LNil; key, value = nextField(vm.L, table, key) {
					visit(key, value)
				}
			},
		} {
			found := map[lua.LValue]lua.LValue{}
			walk(func(key, value lua.LValue) { found[key] = value })
			if !maps.Equal(found, model) {
				t.Fatalf("%s finds %v, want %v", name, found, model)
			}
		}
	}
}

func TestAHostsSlotsHaveNoLength(t *testing.T) {
	t.Parallel()
	vm := newVM(t)
	slots := vm.L.NewTable()
	slots.RawSetInt(13, lua.LString("potion"))
	vm.L.SetGlobal("slots", slots)
	want(t, vm, "local before = #slots; table.insert(slots, 'gem'); return before .. slots[1] .. slots[13]", "0gempotion")
}

func TestPlainTablesNeedNoLayout(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		"t = {1, 2, 3}; t[#t + 1] = 4; table.insert(t, 1, 0); table.remove(t, 2); t[#t] = nil; table.sort(t); local _ = #t",
		"t = {}; for i, v in ipairs({1, 2, 3}) do t[i] = v end; local _ = #t",
		"t = {unpack({1, 2, 3})}; local _ = #t",
		"t = {name = 'a'}; local k = 'b'; t[k] = 1; t[k] = nil; local _ = #t",
	} {
		vm := newVM(t)
		want(t, vm, source, "nil")
		if existingLayout(vm.L.GetGlobal("t").(*lua.LTable)) != nil {
			t.Errorf("%s\nmakes a layout", source)
		}
	}
}

func TestASlidingWindowSeldomRehashes(t *testing.T) {
	t.Parallel()
	const window, steps = 1024, 10_000
	L := newVM(t).L
	table, rehashes := L.NewTable(), 0
	for i := 1; i <= steps; i++ {
		before := layoutOf(table).nodes
		setItem(L, table, 5000+i, lua.LTrue)
		if i >= window {
			setItem(L, table, 5000+i-window+1, lua.LNil)
		}
		if len(before) == 0 || &before[0] != &layoutOf(table).nodes[0] {
			rehashes++
		}
	}
	if rehashes > 50 {
		t.Errorf("%d rehashes in %d steps", rehashes, steps)
	}
}
