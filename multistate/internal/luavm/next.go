package luavm

import (
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// nextField is next. gopher-lua's takes any key, and skips a field if the array has shrunk.
//
// The keys from 1 to maxArray come first and in order, whether they are far or not. So a
// traversal goes on rightly when its table is spread for a host's function that it calls.
func nextField(L *lua.LState, table *lua.LTable, key lua.LValue) (next, value lua.LValue) {
	t, from := partsOf(table), 0
	i := wholeKey(key, maxArray)
	if !isNil(key) && (i == 0 || i > cap(t.array)) {
		place, known := t.k2i[key]
		if !known && !t.has(shrunk) {
			L.Error(lua.LString("invalid key to 'next'"), 0)
		}
		if i == 0 && known {
			from = place + 1
		} else if i == 0 {
			from = len(t.keys)
		}
	}
	if isNil(key) || i > 0 {
		for ; i < len(t.array); i++ {
			if !isNil(t.array[i]) {
				return integer(i + 1), t.array[i]
			}
		}
		if len(t.dict) > 0 && t.has(far) {
			if next := nextFarKey(table, i); next != nil {
				return next, t.dict[next]
			}
		}
	}
	for _, next := range t.keys[from:] {
		if wholeKey(next, maxArray) > 0 {
			continue
		}
		if value := table.RawGetH(next); !isNil(value) {
			return next, value
		}
	}
	return lua.LNil, lua.LNil
}

// fewKeys are quicker to search than to keep in order.
const fewKeys = 16

// nextFarKey returns the least one after i, or nil.
func nextFarKey(table *lua.LTable, i int) (next lua.LValue) {
	t := partsOf(table)
	if len(t.keys) <= fewKeys {
		least := maxArray + 1
		for _, key := range t.keys {
			if n := wholeKey(key, maxArray); n > i && n < least && t.dict[key] != nil {
				next, least = key, n
			}
		}
		return next
	}
	order := &layoutOf(table).farOrder
	order.catchUp(t.keys)
	from, _ := slices.BinarySearch(order.sorted, int32(i+1))
	for _, n := range order.sorted[from:] {
		if t.dict[lua.LNumber(n)] != nil {
			return lua.LNumber(n)
		}
	}
	return nil
}

// A farOrder has a table's far keys, removed ones too.
type farOrder struct {
	sorted []int32
	seen   int // how many of the table's keys it has looked at
}

func (o *farOrder) catchUp(keys []lua.LValue) {
	added := keys[o.seen:]
	o.seen = len(keys)
	for _, key := range added {
		n, place := int32(wholeKey(key, maxArray)), len(o.sorted)
		if n == 0 {
			continue
		}
		if len(added) <= fewKeys {
			place, _ = slices.BinarySearch(o.sorted, n)
		}
		o.sorted = slices.Insert(o.sorted, place, n)
	}
	if len(added) > fewKeys {
		slices.Sort(o.sorted)
	}
}
