package luavm

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

// maxArray is the most items in a table's array. gopher-lua fills the array up to
// any integer key below its limit, which is one for the whole process, and at
// first so high that one store can take gigabytes. Larger keys are hashed.
const maxArray = 1 << 20

func init() { lua.MaxArrayIndex = maxArray + 1 }

func inArray(i int) bool { return i >= 1 && i < lua.MaxArrayIndex }

func item(table *lua.LTable, i int) lua.LValue {
	if inArray(i) {
		return table.RawGetInt(i)
	}
	return table.RawGetH(lua.LNumber(i))
}

// border is a table's length, which for a long list goes on past the array.
func border(table *lua.LTable) int {
	present := table.Len()
	if present < lua.MaxArrayIndex-1 {
		return present
	}
	step := 1
	for ; step < maxExact && item(table, present+step) != lua.LNil; step *= 2 {
		present += step
	}
	return present + sort.Search(step, func(i int) bool { return item(table, present+i+1) == lua.LNil })
}

var tableFunctions = functions{
	"concat": tableConcat, "insert": tableInsert, "remove": tableRemove, "sort": tableSort,
	"maxn": maxN, "foreach": forEach, "foreachi": forEachItem,
	"getn": func(L *lua.LState) int { return Return(L, integer(border(checkTable(L, 1)))) },
}

func tableConcat(L *lua.LState) int {
	separator, table := optText(L, 2, ""), checkTable(L, 1)
	var room [128]byte
	text := room[:0]
	for i, last := optInt(L, 3, 1), optInt(L, 4, border(table)); i <= last; i++ {
		var ok bool
		if text, ok = appendText(text, item(table, i)); !ok {
			L.RaiseError("invalid value (%s) at index %d in table for 'concat'", item(table, i).Type(), i)
		}
		if i < last {
			text = append(text, separator...)
		}
		checkSize(L, len(text))
	}
	return Return(L, lua.LString(text))
}

func tableInsert(L *lua.LState) int {
	table := checkTable(L, 1)
	end := border(table) + 1
	at := end
	if L.GetTop() == 3 {
		at = checkInt(L, 2)
	} else if L.GetTop() != 2 {
		L.RaiseError("wrong number of arguments to 'insert'")
	}
	if at >= 1 && at < end && end < maxArray/2 {
		table.Insert(at, L.Get(-1))
		return 0
	}
	for i := end; i > at; i-- {
		obeyBudget(L)
		table.RawSetInt(i, item(table, i-1))
	}
	table.RawSetInt(at, L.Get(-1))
	return 0
}

func tableRemove(L *lua.LState) int {
	table := checkTable(L, 1)
	last := border(table)
	at := optInt(L, 2, last)
	if at < 1 || at > last {
		return 0
	}
	if inArray(last) {
		return Return(L, table.Remove(at))
	}
	L.Push(item(table, at))
	for i := at; i <= last; i++ {
		table.RawSetInt(i, item(table, i+1))
	}
	return 1
}

func tableSort(L *lua.LState) int {
	table := checkTable(L, 1)
	less := func(x, y lua.LValue) bool {
		obeyBudget(L)
		return L.LessThan(x, y)
	}
	if L.Get(2) != lua.LNil {
		comparison := check[*lua.LFunction](L, 2, "function")
		less = func(x, y lua.LValue) bool { return lua.LVAsBool(callWith(L, comparison, x, y)) }
	}
	items := make([]lua.LValue, border(table))
	for i := range items {
		items[i] = item(table, i+1)
	}
	sort.Slice(items, func(i, j int) bool { return less(items[i], items[j]) })
	for i, value := range items {
		table.RawSetInt(i+1, value)
	}
	return 0
}

func maxN(L *lua.LState) int {
	var most lua.LNumber
	checkTable(L, 1).ForEach(func(key, _ lua.LValue) {
		if n, ok := key.(lua.LNumber); ok {
			most = max(most, n)
		}
	})
	return Return(L, most)
}

func forEach(L *lua.LState) int {
	table, visit := checkTable(L, 1), check[*lua.LFunction](L, 2, "function")
	for key, value := nextField(table, lua.LNil); key != lua.LNil; key, value = nextField(table, key) {
		if result := callWith(L, visit, key, value); result != lua.LNil {
			return Return(L, result)
		}
	}
	return 0
}

func forEachItem(L *lua.LState) int {
	table, visit := checkTable(L, 1), check[*lua.LFunction](L, 2, "function")
	for i := range border(table) {
		if result := callWith(L, visit, integer(i+1), item(table, i+1)); result != lua.LNil {
			return Return(L, result)
		}
	}
	return 0
}

// nextField is Next, which would skip a field if table.remove has shortened the array to before key.
func nextField(table *lua.LTable, key lua.LValue) (next, value lua.LValue) {
	if n, ok := key.(lua.LNumber); ok && inArray(int(n)) && lua.LNumber(int(n)) == n && table.RawGetInt(int(n)) == lua.LNil {
		if last := table.Len(); last == 0 {
			key = lua.LNil
		} else if last < int(n) {
			key = integer(last)
		}
	}
	return table.Next(key)
}
