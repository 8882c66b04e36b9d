package luavm

import (
	"hash/maphash"
	"math"
	"math/bits"
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// A layout is where Lua 5.1 would keep a table's keys: those up to arraySize in
// an array, and the others in a hash table. It holds no values.
//
// A table with holes has several borders, and the manual lets # give any. But
// scripts count on the one that Lua gives: a table of slots has length 0, and a
// list ignores a far key. That depends on arraySize, which changes only when a new
// key finds the hash table full. So the layout follows the hash table, node by node.
//
// A list without holes or other keys has none. Stores that go past setItem, such as
// the host's, are guessed afterwards. A wrong guess gives another border, and no worse.
type layout struct {
	table     *lua.LTable
	arraySize int
	nodes     []node // none, or a power of two
	free      int    // no node from here on is unused

	// How far it has followed gopher-lua's table:
	seenItems int // the array's length
	seenKeys  int // the length of the list of other keys
	seenRun   int // the keys in a row after arraySize

	farOrder farOrder // for next; a table has no other room for it
}

// A node keeps its key when the value becomes nil, until another key takes its place.
type node struct {
	key  lua.LValue
	next *node
}

// A layout is an LValue so that it can be the first of its table's keys. It has no
// value there, so nothing that reads the table meets it.
func (*layout) Type() lua.LValueType { return lua.LTUserData }
func (*layout) String() string       { return "layout" }

func existingLayout(table *lua.LTable) *layout {
	if keys := partsOf(table).keys; len(keys) > 0 {
		l, _ := keys[0].(*layout)
		return l
	}
	return nil
}

func attachLayout(table *lua.LTable, arraySize, hashSize int) *layout {
	l, t := &layout{table: table, seenKeys: 1}, partsOf(table)
	l.reset(arraySize, hashSize)
	if t.k2i == nil {
		t.k2i = map[lua.LValue]int{}
	}
	for i, key := range t.keys {
		if !isNil(key) {
			t.k2i[key] = i + 1
		}
	}
	t.keys = slices.Insert(t.keys, 0, lua.LValue(l))
	return l
}

// layoutOf returns a table's layout, up to date.
func layoutOf(table *lua.LTable) *layout {
	l := existingLayout(table)
	if l == nil {
		l = attachLayout(table, firstArraySize(partsOf(table).array), 0)
	}
	l.catchUp()
	return l
}

// maxExactSize is the most items for which a constructor makes exactly enough room.
const maxExactSize = 16

// constructorSize is the room that a constructor makes for n fields: n, rounded up to four bits.
func constructorSize(n int) int {
	shift := 0
	for ; n >= maxExactSize; shift++ {
		n = (n + 1) / 2
	}
	return n << shift
}

// firstArraySize works out the arraySize of a table that has had no layout. A
// constructor leaves it as the array's capacity. A list that grows doubles it.
func firstArraySize(array []lua.LValue) int {
	longest, room := len(array), array[:cap(array)]
	for longest < len(room) && room[longest] != nil { // removed items leave lua.LNil
		longest++
	}
	firstHole := slices.IndexFunc(array, isNil)
	full := firstHole < 0 || !slices.ContainsFunc(array[firstHole:], func(value lua.LValue) bool { return !isNil(value) })
	switch constructed := len(room) == longest || len(room) == constructorSize(longest); {
	case constructed && (full || longest <= maxExactSize): // a longer one with holes has a layout
		return len(room)
	case full:
		return powerOfTwo(longest)
	}
	return 0 // a loop has skipped keys, and catchUp will go through them again
}

// catchUp adds the keys that were stored past setItem, in their likeliest order.
func (l *layout) catchUp() {
	t := partsOf(l.table)
	for l.seenRun < len(t.array) && !isNil(t.array[l.seenRun]) {
		l.seenRun++
		l.add(integer(l.seenRun))
	}
	for i := max(l.seenItems, l.arraySize); i < len(t.array); i++ {
		if !isNil(t.array[i]) {
			l.add(integer(i + 1))
		}
	}
	for _, key := range t.keys[l.seenKeys:] {
		if !isNil(key) {
			l.add(key)
		}
	}
	l.markSeen()
}

func (l *layout) markSeen() {
	t := partsOf(l.table)
	l.seenItems, l.seenKeys = len(t.array), len(t.keys)
}

// border searches inside the array if its last place is empty, and else beyond it.
func (l *layout) border() int {
	has := func(i int) bool { return !isNil(item(l.table, i)) }
	present, absent := 0, l.arraySize
	if absent == 0 || has(absent) {
		for present, absent = absent, absent+1; has(absent); present, absent = absent, absent*2 {
			if absent > math.MaxInt32/2 { // the table was made to defeat the doubling
				for present = 0; has(present + 1); {
					present++
				}
				return present
			}
		}
	}
	for absent-present > 1 {
		if middle := present + (absent-present)/2; has(middle) {
			present = middle
		} else {
			absent = middle
		}
	}
	return present
}

func (l *layout) reset(arraySize, hashSize int) {
	l.arraySize, l.seenRun = arraySize, arraySize
	l.nodes = make([]node, powerOfTwo(hashSize))
	l.free = len(l.nodes)
}

func (l *layout) hasValue(n *node) bool { return n.key != nil && !isNil(rawGet(l.table, n.key)) }

// add gives a key a place, unless it has one. Even a store of nil does that.
func (l *layout) add(key lua.LValue) {
	if wholeKey(key, l.arraySize) > 0 {
		return
	}
	if len(l.nodes) == 0 || !l.addNode(key) {
		l.rehash(key)
		l.add(key)
	}
}

// addNode reports whether there was room.
func (l *layout) addNode(key lua.LValue) bool {
	home := l.home(key)
	for n := home; n != nil; n = n.next {
		if n.key == key {
			return true
		}
	}
	if !l.hasValue(home) {
		home.key = key
		return true
	}
	for l.free > 0 && l.nodes[l.free-1].key != nil {
		l.free--
	}
	if l.free == 0 {
		return false
	}
	spare, before := &l.nodes[l.free-1], l.home(home.key)
	if before == home { // the two keys share a home, and the new one goes second
		*spare, home.next = node{key, home.next}, spare
		return true
	}
	for before.next != home { // the other key is a guest, and moves out
		before = before.next
	}
	before.next, *spare, *home = spare, *home, node{key: key}
	return true
}

var hashSeed = maphash.MakeSeed()

// home is the node where the search for a key starts, by Lua 5.1's hash functions.
func (l *layout) home(key lua.LValue) *node {
	mask := uint32(len(l.nodes) - 1)
	var hash uint32
	switch k := key.(type) {
	case lua.LNumber:
		if word := math.Float64bits(float64(k)); k != 0 {
			hash = (uint32(word) + uint32(word>>32)) % (mask | 1)
		}
	case lua.LString:
		hash = uint32(len(k))
		for end, step := len(k), len(k)/32+1; end >= step; end -= step {
			hash ^= hash<<5 + hash>>2 + uint32(k[end-1])
		}
	case lua.LBool:
		if k {
			hash = 1
		}
	default: // Lua hashes the address, which no two runs need share
		hash = uint32(maphash.Comparable(hashSeed, key))
	}
	return &l.nodes[hash&mask]
}

// maxArrayBits limits Lua's array, not gopher-lua's.
const maxArrayBits = 26

// Lua leaves no spare nodes, so a table that loses a key for each one that it gains
// can need a rehash at every store. One with more keys than this gets some.
const maxTightKeys = 128

// rehash makes room for one more key. The array becomes the largest power of two
// that would be more than half full.
func (l *layout) rehash(extra lua.LValue) {
	var upTo [maxArrayBits + 1]int // how many keys are above the last power of two, and up to this one
	total := 0
	count := func(i int) {
		total++
		if i > 0 {
			upTo[bits.Len(uint(i-1))]++
		}
	}
	count(wholeKey(extra, 1<<maxArrayBits))
	for i := 1; i <= l.arraySize; i++ {
		if !isNil(item(l.table, i)) {
			count(i)
		}
	}
	var hashed []lua.LValue
	removals := false
	for i := range slices.Backward(l.nodes) {
		if n := &l.nodes[i]; l.hasValue(n) {
			hashed = append(hashed, n.key)
			count(wholeKey(n.key, 1<<maxArrayBits))
		} else {
			removals = true
		}
	}

	oldSize, size, inArray, sum := l.arraySize, 0, 0, 0
	for power, keys := range upTo {
		sum += keys
		if keys > 0 && sum > 1<<power/2 {
			size, inArray = 1<<power, sum
		}
	}
	spare := 0
	if removals && total > maxTightKeys {
		spare = total / 4
	}
	l.reset(size, total-inArray+spare)
	for i := size + 1; i <= oldSize; i++ {
		if !isNil(item(l.table, i)) {
			l.add(integer(i))
		}
	}
	for _, key := range hashed {
		l.add(key)
	}
}

// finishTable ends a constructor whose layout firstArraySize could not tell. It gets
// the table, the counts of its items and keyed fields, and the values of a last call.
func finishTable(L *lua.LState) int {
	table, items, keyed := checkTable(L, 1), checkInt(L, 2), checkInt(L, 3)
	t, more := partsOf(table), L.GetTop()-3
	size := max(constructorSize(items), items+more)
	if keyed == 0 && size != cap(t.array) {
		t.resize(size)
	}
	for i := 1; i <= more; i++ {
		table.RawSetInt(items+i, L.Get(3+i))
	}
	for _, key := range t.keys { // gopher-lua has stored the items without a look at far keys
		if wholeKey(key, min(len(t.array), maxArray)) > 0 {
			t.unhash(key, new(lua.LValue))
		}
	}
	if len(t.dict) > 2 || len(t.array) > 0 && (keyed > 0 || slices.ContainsFunc(t.array, isNil)) {
		attachLayout(table, size, constructorSize(keyed))
	}
	return Return(L, table)
}

// finishArguments does the same for arg, the table in which a function that has no use for ... gets them.
func finishArguments(L *lua.LState) int {
	if table, ok := L.Get(1).(*lua.LTable); ok {
		attachLayout(table, len(partsOf(table).array), 1)
	}
	return 0
}
