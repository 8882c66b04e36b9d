package luavm

import lua "github.com/yuin/gopher-lua"

func tableSort(L *lua.LState) int {
	table := checkTable(L, 1)
	less := func(x, y lua.LValue) bool {
		obeyBudget(L)
		if kind := x.Type(); kind != lua.LTNumber && kind != lua.LTString && L.GetMetaField(x, "__lt") == lua.LNil {
			fail(L, "%s", cannotCompare(x, y))
		}
		return L.LessThan(x, y)
	}
	if L.Get(2) != lua.LNil {
		comparison := check[*lua.LFunction](L, 2, "function")
		less = func(x, y lua.LValue) bool {
			obeyBudget(L)
			return lua.LVAsBool(callWith(L, comparison, x, y))
		}
	}
	sorter{L, table, less}.sort(1, border(table))
	return 0
}

// A sorter is a quicksort that makes the same comparisons and swaps as Lua 5.1's,
// so that equal items and holes end up in the same places.
type sorter struct {
	L     *lua.LState
	table *lua.LTable
	less  func(x, y lua.LValue) bool
}

func (s sorter) swap(i, j int) {
	x, y := item(s.table, i), item(s.table, j)
	setItem(s.L, s.table, i, y)
	setItem(s.L, s.table, j, x)
}

// swapIf swaps i and j if the item at a is less than that at b.
func (s sorter) swapIf(a, b, i, j int) bool {
	wrong := s.less(item(s.table, a), item(s.table, b))
	if wrong {
		s.swap(i, j)
	}
	return wrong
}

func (s sorter) sort(first, last int) {
	for first < last {
		// The first, middle and last items are put in order, and the middle one is the pivot.
		s.swapIf(last, first, first, last)
		middle := first + (last-first)/2
		if middle != first && !s.swapIf(middle, first, middle, first) {
			s.swapIf(last, middle, middle, last)
		}
		if last-first <= 2 {
			return
		}
		// Only the smaller part recurses, which keeps the stack short.
		if pivot := s.partition(first, middle, last); pivot-first < last-pivot {
			s.sort(first, pivot-1)
			first = pivot + 1
		} else {
			s.sort(pivot+1, last)
			last = pivot - 1
		}
	}
}

// partition returns the pivot's final place. With a comparison that contradicts
// itself it stops at the ends, where Lua would go past them and fail.
func (s sorter) partition(first, middle, last int) int {
	pivot := item(s.table, middle)
	s.swap(middle, last-1)
	for low, high := first+1, last-2; ; low, high = low+1, high-1 {
		for low < last && s.less(item(s.table, low), pivot) {
			low++
		}
		for high >= first && s.less(pivot, item(s.table, high)) {
			high--
		}
		if high < low {
			s.swap(last-1, low)
			return low
		}
		s.swap(low, high)
	}
}
