package luavm

import (
	"math/bits"
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua fills a table's array up to any whole key, so one item id costs
// megabytes. We hash such a far key, as Lua does. Every far key is beyond the end
// of the array. gopher-lua's RawGet and RawSet know nothing of them, so this
// package uses rawGet and RawSet, and host.go spreads a table before a host sees it.

const (
	// maxGap is how many places of an array one item may cost.
	maxGap = 16
	// manyKeys and longArray are the sizes from which a table gives back unused memory.
	manyKeys  = 128
	longArray = 1024
)

// A mark is a fact about a table. It is kept in k2i, where nothing else looks for it.
type mark uint8

const (
	dense  mark = iota // a host may read it, so it gets no far keys
	shrunk             // it has forgotten removed keys, which next may still be given
	far                // it has had far keys
)

func (mark) Type() lua.LValueType { return lua.LTUserData }
func (mark) String() string       { return "mark" }

func (t *tableParts) has(m mark) bool {
	_, has := t.k2i[m]
	return has
}

func (t *tableParts) mark(m mark) {
	if t.k2i == nil {
		t.k2i = map[lua.LValue]int{}
	}
	if t.keys == nil { // or gopher-lua would replace k2i
		t.keys = []lua.LValue{}
	}
	t.k2i[m] = 0
}

func rawGet(table *lua.LTable, key lua.LValue) lua.LValue {
	t := partsOf(table)
	if i := wholeKey(key, min(len(t.array), maxArray)); i > 0 {
		return t.array[i-1]
	}
	return table.RawGetH(key)
}

// putItem stores under a key from 1 to maxArray, and leaves the layout alone.
// Only a new key moves others, since a traversal may be under way.
func putItem(L *lua.LState, table *lua.LTable, i int, value lua.LValue) {
	t := partsOf(table)
	switch {
	case i <= len(t.array):
		t.array[i-1] = value
	case len(t.dict) > 0 && t.dict[integer(i)] != nil:
		table.RawSetH(integer(i), value)
	case isNil(value):
	case t.isFar(i) && !t.has(dense) && allowFarKeys(L):
		t.putFar(i, value)
	case i > cap(t.array) && t.isMostlyHoles() && !t.has(dense) && allowFarKeys(L):
		t.hashArray()
		t.putFar(i, value)
	default:
		t.lengthen(i)
		t.array[i-1] = value
		for len(t.dict) > 0 && len(t.array) < maxArray && t.dict[integer(len(t.array)+1)] != nil {
			t.lengthen(len(t.array) + 1)
		}
	}
}

func (t *tableParts) isFar(i int) bool { return i > len(t.array)+maxGap }

func (t *tableParts) putFar(i int, value lua.LValue) {
	if t.array == nil { // without one, gopher-lua's Next starts again at each far key
		t.array = []lua.LValue{}
	}
	t.forgetRemovedKeys()
	tableOf(t).RawSetH(integer(i), value)
	t.mark(far)
	// A list that is filled from its end, or in no order, becomes an array after all.
	if n := len(t.keys); n >= 2*maxGap && bits.OnesCount(uint(n)) == 1 {
		if count, last := t.farKeys(); count*maxGap >= last {
			t.lengthen(last)
		}
	}
}

// farKeys returns how many there are, and the largest.
func (t *tableParts) farKeys() (count, last int) {
	for key := range t.dict {
		if i := wholeKey(key, maxArray); i > 0 {
			count, last = count+1, max(last, i)
		}
	}
	return count, last
}

// lengthen makes the array n long, and moves the far keys that it now covers into it.
func (t *tableParts) lengthen(n int) {
	size := len(t.array)
	if n <= size {
		return
	}
	if t.array == nil {
		t.array = make([]lua.LValue, 0, max(n, 2*maxGap)) // as gopher-lua starts
	}
	t.array = slices.Grow(t.array, n-size)[:n]
	added := t.array[size:]
	added[0] = lua.LNil
	for filled := 1; filled < len(added); filled *= 2 {
		copy(added[filled:], added[:filled])
	}
	switch {
	case t.dict == nil:
	case len(added) < len(t.keys):
		for i := size + 1; i <= n; i++ {
			t.unhash(integer(i), &t.array[i-1])
		}
	default:
		for _, key := range t.keys {
			if i := wholeKey(key, n); i > size {
				t.unhash(key, &t.array[i-1])
			}
		}
	}
}

// unhash takes a key out of the hashed ones. Its value, if it has one, goes to item.
func (t *tableParts) unhash(key lua.LValue, item *lua.LValue) {
	if place, known := t.k2i[key]; known {
		if value := t.dict[key]; value != nil {
			*item = value
		}
		t.keys[place] = lua.LNil
		delete(t.k2i, key)
		delete(t.dict, key)
	}
}

// isMostlyHoles is true of a queue that has moved on, for example.
func (t *tableParts) isMostlyHoles() bool {
	if len(t.array) < longArray {
		return false
	}
	enough := len(t.array) / (4 * maxGap)
	for _, value := range t.array {
		if !isNil(value) {
			enough--
		}
		if enough == 0 {
			return false
		}
	}
	return true
}

// hashArray makes a far key of each item.
func (t *tableParts) hashArray() {
	items := t.array
	t.array = []lua.LValue{}
	t.rebuildKeys()
	for i, value := range items {
		if !isNil(value) {
			tableOf(t).RawSetH(integer(i+1), value)
		}
	}
}

// forgetRemovedKeys frees what gopher-lua keeps of every key that a table has ever
// had. A traversal goes on from a removed key by its place among those. So this
// must wait for a new key, which ends all traversals, or until no key is left.
func (t *tableParts) forgetRemovedKeys() {
	if len(t.keys) > manyKeys && len(t.keys) > 4*(len(t.strdict)+len(t.dict))+len(t.array)/maxGap {
		t.rebuildKeys()
	}
}

// afterRemoval frees the hashed keys if none is left, and the array's empty end if that is most of it.
func (t *tableParts) afterRemoval() {
	if len(t.strdict)+len(t.dict) == 0 {
		t.forgetRemovedKeys()
	}
	if cap(t.array) > longArray && t.trim() < cap(t.array)/8 {
		t.resize(len(t.array))
		t.mark(shrunk)
	}
}

// rebuildKeys also drops the layout, which is made again when it is needed.
func (t *tableParts) rebuildKeys() {
	old := *t
	*t = tableParts{Metatable: old.Metatable, array: old.array, strdict: map[string]lua.LValue{}}
	t.mark(shrunk)
	for _, m := range []mark{dense, far} {
		if old.has(m) {
			t.mark(m)
		}
	}
	for _, key := range old.keys {
		if value := tableOf(&old).RawGetH(key); !isNil(value) {
			tableOf(t).RawSetH(key, value)
		}
	}
}
