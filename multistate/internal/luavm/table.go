package luavm

import lua "github.com/yuin/gopher-lua"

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
			fail(L, "invalid value (%s) at index %d in table for 'concat'", item(table, i).Type(), i)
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
		fail(L, "wrong number of arguments to 'insert'")
	}
	for i := end; i > at; i-- {
		// What is left can move in one step, unless a nil is to make a hole.
		if items, ok := plainItems(L, table, i); ok && at >= 1 && !isNil(L.Get(-1)) && !isNil(items[i-1]) {
			copy(items[at:], items[at-1:])
			break
		}
		obeyBudget(L)
		setItem(L, table, i, item(table, i-1))
	}
	setItem(L, table, at, L.Get(-1))
	return 0
}

func tableRemove(L *lua.LState) int {
	table := checkTable(L, 1)
	last := border(table)
	at := optInt(L, 2, last)
	if at < 1 || at > last {
		return 0
	}
	L.Push(item(table, at))
	if items, ok := plainItems(L, table, last); ok {
		copy(items[at-1:], items[at:])
	} else {
		for i := at; i < last; i++ {
			obeyBudget(L)
			setItem(L, table, i, item(table, i+1))
		}
	}
	setItem(L, table, last, lua.LNil)
	return 1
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
	for key, value := nextField(L, table, lua.LNil); key != lua.LNil; key, value = nextField(L, table, key) {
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
