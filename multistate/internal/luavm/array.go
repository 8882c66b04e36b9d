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
	keys      []lua.LValue       // the other keys, removed ones too, oldest first; lua.LNil where one has moved to the array
	k2i       map[lua.LValue]int // their places in keys
}

func init() {
	lua.MaxArrayIndex = maxArray + 1
	mustMatch(reflect.TypeFor[lua.LTable](), reflect.TypeFor[tableParts]())
}

func tableOf(t *tableParts) *lua.LTable { return (*lua.LTable)(unsafe.Pointer(t)) }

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
	if t := partsOf(table); i >= 1 && i <= min(len(t.array), maxArray) {
		return t.array[i-1]
	} else if len(t.dict) == 0 {
		return lua.LNil
	}
	return table.RawGetH(lua.LNumber(i))
}

// RawSet is rawset.
func RawSet(L *lua.LState, table *lua.LTable, key, value lua.LValue) {
	if i := wholeKey(key, maxArray); i > 0 {
		setItem(L, table, i, value)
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
	noteField(L, table, key)
	setHashed(table, key, value)
}

// isKey is false of nil and NaN.
func isKey(value lua.LValue) bool {
	n, _ := value.(lua.LNumber)
	return !isNil(value) && !math.IsNaN(float64(n))
}

func setHashed(table *lua.LTable, key, value lua.LValue) {
	t := partsOf(table)
	if len(t.keys) > manyKeys && !isNil(value) && isNil(table.RawGetH(key)) {
		t.forgetRemovedKeys()
	}
	// A layout that is made later finds the key among the table's, but not when it was removed.
	if existingLayout(table) == nil && (!isNil(value) || key.Type() != lua.LTNumber) {
		table.RawSetH(key, value)
	} else {
		l := layoutOf(table)
		l.add(key)
		table.RawSetH(key, value)
		l.markSeen()
	}
	if isNil(value) {
		t.afterRemoval()
	}
}

func setItem(L *lua.LState, table *lua.LTable, i int, value lua.LValue) {
	if j := journalOf(L); j != nil {
		j.noteField(table, integer(i))
	}
	t := partsOf(table)
	switch {
	case !inArray(i):
		setHashed(table, lua.LNumber(i), value)
	case i <= len(t.array) && !isNil(value) && !isNil(t.array[i-1]):
		t.array[i-1] = value
	case len(t.keys) == 0 && t.setInList(i, value):
	case t.isFar(i) && !isNil(value) && existingLayout(table) == nil: // as in setHashed
		putItem(L, table, i, value)
	default:
		l := layoutOf(table)
		if i > l.arraySize {
			l.add(integer(i))
		}
		putItem(L, table, i, value)
		l.markSeen()
	}
	if isNil(value) {
		t.afterRemoval()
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
		if n := t.trim(); n < maxArray && looksFull(t.array) && len(t.dict) == 0 {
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

// plainItems returns items 1 to n, if they can be moved about without a change of
// layout, and without a journal's knowing.
func plainItems(L *lua.LState, table *lua.LTable, n int) (items []lua.LValue, ok bool) {
	array := partsOf(table).array
	if l := existingLayout(table); n < 0 || n > len(array) || l != nil && n > l.arraySize || journalOf(L) != nil {
		return nil, false
	}
	return array[:n], true
}
