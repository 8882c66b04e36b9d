package luavm

import (
	"math"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// maxArray is the most items in a table's array. gopher-lua fills the array up to
// any integer key below its limit, which is one for the whole process, and at
// first so high that one store can take gigabytes. Larger keys are hashed.
const maxArray = 1 << 20

// tableParts is lua.LTable, which gives no way to size its array or to check a key.
type tableParts struct {
	Metatable lua.LValue
	array     []lua.LValue // keys from 1, with lua.LNil in the holes
	dict      map[lua.LValue]lua.LValue
	strdict   map[string]lua.LValue
	keys      []lua.LValue       // every other key that the table has ever had, oldest first
	k2i       map[lua.LValue]int // their places in keys
}

func init() {
	lua.MaxArrayIndex = maxArray + 1
	same := func(a, b reflect.StructField) bool { return a.Name == b.Name && a.Type == b.Type }
	if !slices.EqualFunc(reflect.VisibleFields(reflect.TypeFor[lua.LTable]()), reflect.VisibleFields(reflect.TypeFor[tableParts]()), same) {
		panic("luavm: this version of gopher-lua lays its tables out differently")
	}
}

func partsOf(table *lua.LTable) *tableParts { return (*tableParts)(unsafe.Pointer(table)) }

// isNil is value == lua.LNil, in fewer steps.
func isNil(value lua.LValue) bool {
	_, is := value.(*lua.LNilType)
	return is
}

func inArray(i int) bool { return i >= 1 && i <= maxArray }

// wholeKey returns 0 for a key that is not a whole number from 1 to limit.
func wholeKey(key lua.LValue, limit int) int {
	if n, ok := key.(lua.LNumber); ok && n >= 1 && n <= lua.LNumber(limit) && lua.LNumber(int(n)) == n {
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

// RawSet is rawset.
func RawSet(L *lua.LState, table *lua.LTable, key, value lua.LValue) {
	if i := wholeKey(key, maxArray); i > 0 {
		setItem(table, i, value)
		return
	}
	switch k := key.(type) {
	case *lua.LNilType:
		fail(L, "table index is nil")
	case lua.LNumber:
		if math.IsNaN(float64(k)) {
			fail(L, "table index is NaN")
		}
	case lua.LString:
		value = keepStringArithmetic(L, table, string(k), value)
	}
	setHashed(table, key, value)
}

func setHashed(table *lua.LTable, key, value lua.LValue) {
	// A layout that is made later finds the key among the table's, but not when it was removed.
	if existingLayout(table) == nil && (!isNil(value) || key.Type() != lua.LTNumber) {
		table.RawSetH(key, value)
		return
	}
	l := layoutOf(table)
	l.add(key)
	table.RawSetH(key, value)
	l.markSeen()
}

func setItem(table *lua.LTable, i int, value lua.LValue) {
	t := partsOf(table)
	switch {
	case !inArray(i):
		setHashed(table, lua.LNumber(i), value)
	case i <= len(t.array) && !isNil(value) && !isNil(t.array[i-1]):
		t.array[i-1] = value
	case len(t.keys) == 0 && t.setInList(i, value):
	default:
		l := layoutOf(table)
		if i > l.arraySize {
			l.add(integer(i))
		}
		t.setInArray(i, value)
		l.markSeen()
	}
}

// setInList adds or removes the last item of a list without holes, which needs no
// layout. It reports false for any other store.
func (t *tableParts) setInList(i int, value lua.LValue) bool {
	if isNil(value) {
		if i > len(t.array) || i < len(t.array) && !isNil(t.array[i]) || !t.startsFull(i) {
			return false
		}
		t.array[i-1] = value
		return true
	}
	if i != t.trim()+1 || !t.startsFull(i-1) {
		return false
	}
	if i > cap(t.array) {
		if slices.ContainsFunc(t.array, isNil) {
			return false
		}
		t.resize(max(8, powerOfTwo(i))) // see firstArraySize
	}
	t.array = append(t.array, value)
	return true
}

// startsFull is the quickest look at the items before n. It finds the holes of a loop that starts late or skips.
func (t *tableParts) startsFull(n int) bool {
	return n < 2 || !isNil(t.array[0]) && !isNil(t.array[n-2])
}

// trim drops the array's empty end, or else each t[#t] = nil would make the next slower.
func (t *tableParts) trim() int {
	n := len(t.array)
	for n > 0 && isNil(t.array[n-1]) {
		n--
	}
	t.array = t.array[:n]
	return n
}

func (t *tableParts) resize(capacity int) {
	t.array = append(make([]lua.LValue, 0, capacity), t.array...)
}

// setInArray reaches a far key, such as an item id, in one step. gopher-lua would
// append its way there, and copy the array dozens of times.
func (t *tableParts) setInArray(i int, value lua.LValue) {
	if size := len(t.array); i > size {
		if isNil(value) {
			return
		}
		t.array = slices.Grow(t.array, i-size)[:i]
		gap := t.array[size:]
		gap[0] = lua.LNil
		for filled := 1; filled < len(gap); filled *= 2 {
			copy(gap[filled:], gap[:filled])
		}
	}
	t.array[i-1] = value
}

// powerOfTwo rounds up, and leaves 0.
func powerOfTwo(n int) int {
	if n == 0 {
		return 0
	}
	return 1 << bits.Len(uint(n-1))
}

// border is a table's length: a key that is there, before one that is not.
func border(table *lua.LTable) int {
	if t := partsOf(table); existingLayout(table) == nil {
		if n := t.trim(); n < maxArray && looksFull(t.array) {
			return n
		}
	}
	return layoutOf(table).border()
}

// looksFull looks for the holes that setItem has not seen made: those of a short
// constructor, a counting loop or the host. Of a long array it takes a sample.
func looksFull(array []lua.LValue) bool {
	step := 1
	if len(array) > 32 {
		step = len(array)/8 | 1
	}
	for i := len(array) - 2; i >= 0; i -= step {
		if isNil(array[i]) {
			return false
		}
	}
	return true
}

// plainItems returns items 1 to n, if they can be moved about without a change of layout.
func plainItems(table *lua.LTable, n int) (items []lua.LValue, ok bool) {
	array := partsOf(table).array
	if l := existingLayout(table); n < 0 || n > len(array) || l != nil && n > l.arraySize {
		return nil, false
	}
	return array[:n], true
}

// nextField is next. gopher-lua's takes any key, and skips a field if the array has shrunk.
func nextField(L *lua.LState, table *lua.LTable, key lua.LValue) (next, value lua.LValue) {
	t, from := partsOf(table), 0
	if i := wholeKey(key, min(cap(t.array), maxArray)); i > 0 || isNil(key) {
		for ; i < len(t.array); i++ {
			if !isNil(t.array[i]) {
				return integer(i + 1), t.array[i]
			}
		}
	} else if place, known := t.k2i[key]; known {
		from = place + 1
	} else {
		L.Error(lua.LString("invalid key to 'next'"), 0)
	}
	for _, next := range t.keys[from:] {
		if value := table.RawGetH(next); !isNil(value) {
			return next, value
		}
	}
	return lua.LNil, lua.LNil
}
