package luavm

import (
	"reflect"
	"slices"
	"sort"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// maxArray is the most items in a table's array. gopher-lua fills the array up to
// any integer key below its limit, which is one for the whole process, and at
// first so high that one store can take gigabytes. Larger keys are hashed.
const maxArray = 1 << 20

func init() { lua.MaxArrayIndex = maxArray + 1 }

var arrayOffset = func() uintptr {
	field, _ := reflect.TypeFor[lua.LTable]().FieldByName("array")
	if field.Type != reflect.TypeFor[[]lua.LValue]() {
		panic("luavm: this version of gopher-lua lays its tables out differently")
	}
	return field.Offset
}()

// arrayOf reaches a table's array, which gopher-lua gives no way to size.
func arrayOf(table *lua.LTable) *[]lua.LValue {
	return (*[]lua.LValue)(unsafe.Add(unsafe.Pointer(table), arrayOffset))
}

func inArray(i int) bool { return i >= 1 && i < lua.MaxArrayIndex }

// arrayIndex returns 0 for a key that is hashed.
func arrayIndex(key lua.LValue) int {
	if n, ok := key.(lua.LNumber); ok && inArray(int(n)) && lua.LNumber(int(n)) == n {
		return int(n)
	}
	return 0
}

func item(table *lua.LTable, i int) lua.LValue {
	if inArray(i) {
		return table.RawGetInt(i)
	}
	return table.RawGetH(lua.LNumber(i))
}

// setItem reaches a far key, such as an item id, in one step. gopher-lua would
// append its way there, and copy the array dozens of times.
func setItem(table *lua.LTable, i int, value lua.LValue) {
	array := arrayOf(table)
	if size := len(*array); inArray(i) && i > size+1 {
		if value == lua.LNil {
			return
		}
		*array = slices.Grow(*array, i-size)[:i]
		gap := (*array)[size:]
		gap[0] = lua.LNil
		for filled := 1; filled < len(gap); filled *= 2 {
			copy(gap[filled:], gap[:filled])
		}
	}
	table.RawSetInt(i, value)
}

// RawSet is rawset.
func RawSet(L *lua.LState, table *lua.LTable, key, value lua.LValue) {
	if i := arrayIndex(key); i > 0 {
		setItem(table, i, value)
	} else {
		L.RawSet(table, key, value)
	}
}

// border is a table's length: a key that is there, before one that is not.
//
// The last key would always do, but scripts count on a table of item ids having
// length 0, and on a list ignoring such keys. Lua leaves them out of a table's
// array unless that would be half full, which a few probes stand for here.
func border(table *lua.LTable) int {
	present, array := table.Len(), arrayOf(table)
	if present < len(*array) {
		*array = (*array)[:present] // or else each t[#t] = nil would make the next slower
	}
	isNil := func(i int) bool { return (*array)[i] == lua.LNil }
	switch {
	case present > 64 && isNil(present/2) && isNil(present/8*5) && isNil(present/4*3):
		return sort.Search(present/2, isNil)
	case present < lua.MaxArrayIndex-1:
		return present
	}
	step := 1
	for ; step < MaxExact && item(table, present+step) != lua.LNil; step *= 2 {
		present += step
	}
	return present + sort.Search(step, func(i int) bool { return item(table, present+i+1) == lua.LNil })
}

// nextField is Next, which would skip a field if the array has shrunk to before key.
func nextField(table *lua.LTable, key lua.LValue) (next, value lua.LValue) {
	if size := len(*arrayOf(table)); size == 0 && arrayIndex(key) > 0 {
		key = lua.LNil
	} else if arrayIndex(key) > size {
		key = integer(size)
	}
	return table.Next(key)
}
