package luavm

import (
	"crypto/rand"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// The rewriter calls these in place of the interpreter's own operators. It names
// each by a string that no script can guess, and then swaps that constant for it.
var (
	operatorPrefix = rand.Text()
	operators      = map[lua.LString]*lua.LFunction{}
)

func init() {
	for name, fn := range (functions{
		"..": concatenate, "#": length, "%": modulo, "% reversed": moduloReversed, "[]=": store, "append": appendItem,
		"{}": finishTable, "arg": finishArguments, "for": forNumber, "same": (*lua.LState).GetTop,
	}) {
		operators[lua.LString(operatorPrefix+name)] = newOperator(fn)
	}
}

func newOperator(fn lua.LGFunction) *lua.LFunction { return &lua.LFunction{IsG: true, GFunction: fn} }

// isOperator is true of our stand-ins, which alone have no environment.
func isOperator(fn *lua.LFunction) bool { return fn.Env == nil }

// metamethod returns that of x, or else that of y.
func metamethod(L *lua.LState, event string, x, y lua.LValue) lua.LValue {
	for _, value := range [...]lua.LValue{x, y} {
		handler := L.GetMetaField(value, event)
		if fn, ok := handler.(*lua.LFunction); ok && isOperator(fn) {
			handler = fn.Upvalues[0].Value() // see stringOperator
		}
		if handler != lua.LNil {
			return handler
		}
	}
	return lua.LNil
}

// concatenate is a .. b .. c, in which gopher-lua spells numbers by Go's rules.
func concatenate(L *lua.LState) int {
	var room [128]byte
	text, size := room[:0], 0
	for i := range L.GetTop() {
		part, _ := L.Get(i + 1).(lua.LString)
		size += len(part)
	}
	if size > len(room) {
		return concatenateLong(L, size)
	}
	for i := range L.GetTop() {
		var ok bool
		if text, ok = appendText(text, L.Get(i+1)); !ok {
			return concatenateObjects(L)
		}
	}
	return Return(L, lua.LString(text))
}

// concatenateLong copies its parts only once.
func concatenateLong(L *lua.LState, size int) int {
	var text strings.Builder
	text.Grow(checkSize(L, size) + 16)
	for i := range L.GetTop() {
		part, ok := asText(L.Get(i + 1))
		if !ok {
			return concatenateObjects(L)
		}
		text.WriteString(part)
	}
	return Return(L, lua.LString(text.String()))
}

func concatenateObjects(L *lua.LState) int {
	right := L.Get(-1)
	for i := L.GetTop() - 1; i > 0; i-- {
		left := L.Get(i)
		x, leftOK := asText(left)
		y, rightOK := asText(right)
		switch handler := metamethod(L, "__concat", left, right); {
		case leftOK && rightOK:
			right = lua.LString(x + y)
		case handler != lua.LNil:
			right = callWith(L, handler, left, right)
		case leftOK:
			fail(L, "%s", complaint("concatenate", callerOf(L).culprit(i), right))
		default:
			fail(L, "%s", complaint("concatenate", callerOf(L).culprit(i-1), left))
		}
	}
	return Return(L, right)
}

// length is #, for which gopher-lua counts only a table's array.
func length(L *lua.LState) int {
	switch value := L.Get(1).(type) {
	case lua.LString:
		return Return(L, integer(len(value)))
	case *lua.LTable:
		return Return(L, integer(border(value)))
	default:
		handler := L.GetMetaField(value, "__len")
		if handler == lua.LNil {
			fail(L, "%s", complaint("get length of", callerOf(L).culprit(0), value))
		}
		return Return(L, callWith(L, handler, value))
	}
}

// store is t[k] = v, for a key that may be far past the end of the array or leave a hole.
func store(L *lua.LState) int {
	object, key, value := L.Get(1), L.Get(2), L.Get(3)
	for step := range lua.MaxTableGetLoop {
		table, isTable := object.(*lua.LTable)
		handler := lua.LNil
		if !isTable || !isNil(table.Metatable) && isNil(rawGet(table, key)) {
			handler = L.GetMetaField(object, "__newindex")
		}
		switch {
		case isNil(handler) && isTable:
			RawSet(L, table, key, value)
			return 0
		case isNil(handler) && step == 0:
			fail(L, "%s", complaint("index", callerOf(L).culprit(0), object))
		case isNil(handler):
			fail(L, "%s", complaint("index", "", object))
		case handler.Type() == lua.LTFunction:
			callWith(L, handler, object, key, value)
			return 0
		}
		object = handler
	}
	fail(L, "loop in settable")
	return 0
}

// appendItem is t[#t + 1] = v.
func appendItem(L *lua.LState) int {
	if table, ok := L.Get(1).(*lua.LTable); ok && table.Metatable == lua.LNil {
		setItem(L, table, border(table)+1, L.Get(2))
		return 0
	}
	length(L)
	n := CheckNumber(L, 3)
	L.SetTop(2)
	L.Insert(number(n+1), 2)
	return store(L)
}

// forNumber converts a bound of a numeric for, whose name is its second argument.
func forNumber(L *lua.LState) int {
	n, ok := AsNumber(L.Get(1))
	if !ok {
		fail(L, "'for' %s must be a number", L.Get(2))
	}
	return Return(L, number(float64(n)))
}
