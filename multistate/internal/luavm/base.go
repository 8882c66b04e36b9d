package luavm

import (
	"math"
	"math/big"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

var baseFunctions = functions{
	"assert": assert, "error": raise, "select": selectArguments, "unpack": unpack, "next": next,
	"load": load, "loadstring": loadString, "loadfile": loadFile, "dofile": doFile,
	"tonumber": toNumber, "setmetatable": setMetatable,
	"tostring": func(L *lua.LState) int { return Return(L, ToString(L, checkAny(L, 1))) },
	"type":     func(L *lua.LState) int { return Return(L, typeNames[checkAny(L, 1).Type()]) },
	"rawequal": func(L *lua.LState) int { return Return(L, lua.LBool(checkAny(L, 1) == checkAny(L, 2))) },
	"rawget":   func(L *lua.LState) int { return Return(L, rawGet(checkTable(L, 1), checkAny(L, 2))) },
	"rawset": func(L *lua.LState) int {
		RawSet(L, checkTable(L, 1), checkAny(L, 2), checkAny(L, 3))
		return Return(L, L.Get(1))
	},
	// All states share Go's heap, and a collection would hold up every one.
	"collectgarbage": func(L *lua.LState) int { return Return(L, integer(0)) },
}

var typeNames = func() (names [lua.LTChannel + 1]lua.LValue) {
	for i := range names {
		names[i] = lua.LString(lua.LValueType(i).String())
	}
	return names
}()

func (vm *VM) openBase() {
	L := vm.L
	base := vm.open(lua.OpenBase, baseFunctions)
	iterate := func(step, first lua.LValue) lua.LGFunction {
		return func(L *lua.LState) int {
			table := checkTable(L, 1)
			L.Push(step)
			L.Push(table)
			L.Push(first)
			return 3
		}
	}
	L.SetFuncs(base, functions{
		"pcall": vm.pcall, "xpcall": vm.xpcall,
		"pairs": iterate(L.NewFunction(next), lua.LNil), "ipairs": iterate(L.NewFunction(nextItem), integer(0)),
		"getfenv": byLevel(builtin(base, "getfenv")), "setfenv": byLevel(builtin(base, "setfenv")),
	})
}

// byLevel lets getfenv and setfenv count levels as Lua does.
func byLevel(raw lua.LGFunction) lua.LGFunction {
	return func(L *lua.LState) int {
		if L.Get(1).Type() == lua.LTFunction {
			return raw(L)
		}
		n := optInt(L, 1, 1)
		L.SetTop(max(1, L.GetTop()))
		switch l, found := levelAt(L, n); {
		case n < 0:
			argumentError(L, 1, "level must be non-negative")
		case n == 0:
			L.Replace(1, integer(0))
		case !found:
			argumentError(L, 1, "invalid level")
		case l.fn == nil:
			fail(L, "no function environment for tail call at level %d", n)
		default:
			L.Replace(1, l.fn)
		}
		return raw(L)
	}
}

// ToString is tostring.
func ToString(L *lua.LState, value lua.LValue) lua.LValue {
	if handler := L.GetMetaField(value, "__tostring"); handler != lua.LNil {
		return callWith(L, handler, value)
	}
	if value.Type() == lua.LTString {
		return value
	}
	return str(Text(value))
}

func toNumber(L *lua.LState) int {
	base := optInt(L, 2, 10)
	if base == 10 {
		if n, ok := AsNumber(checkAny(L, 1)); ok {
			return Return(L, number(float64(n)))
		}
		return Return(L, lua.LNil)
	}
	text := strings.ToLower(trimSpace(CheckText(L, 1)))
	if base < 2 || base > 36 {
		argumentError(L, 2, "base out of range")
	}
	if digits, ok := strings.CutPrefix(text, "0x"); ok && base == 16 && digits != "" && inClass(digits[0], 'x') {
		text = digits
	}
	// Lua's own stops at 64 bits, so no more digits than these can matter.
	n, ok := new(big.Int).SetString(text[:min(len(text), 1100)], base)
	if !ok {
		return Return(L, lua.LNil)
	}
	x, _ := n.Float64()
	return Return(L, number(min(x, math.MaxUint64)))
}

func raise(L *lua.LState) int {
	value, level := L.Get(1), optInt(L, 2, 1)
	if text, ok := asText(value); ok && level > 0 {
		value = lua.LString(blame(L, level, text))
	}
	L.Error(value, 0)
	return 0
}

// assert raises its message as it is, whatever its type.
func assert(L *lua.LState) int {
	switch {
	case lua.LVAsBool(checkAny(L, 1)):
	case L.Get(2) == lua.LNil:
		L.Error(lua.LString("assertion failed!"), 0)
	default:
		L.Error(L.Get(2), 0)
	}
	return L.GetTop()
}

func selectArguments(L *lua.LState) int {
	count := L.GetTop() - 1
	if text, ok := L.Get(1).(lua.LString); ok && strings.HasPrefix(string(text), "#") {
		return Return(L, integer(count))
	}
	n := checkInt(L, 1)
	if n < 0 {
		n += count + 1
	}
	if n < 1 {
		argumentError(L, 1, "index out of range")
	}
	return max(0, count-n+1)
}

func unpack(L *lua.LState) int {
	table := checkTable(L, 1)
	first, last := optInt(L, 2, 1), optInt(L, 3, border(table))
	if last-first >= maxResults {
		fail(L, "too many results to unpack")
	}
	for i := first; i <= last; i++ {
		L.Push(item(table, i))
	}
	return max(0, last-first+1)
}

func checkMetatable(L *lua.LState, n int) lua.LValue {
	metatable := L.Get(n)
	if L.GetTop() < n || metatable != lua.LNil && metatable.Type() != lua.LTTable {
		argumentError(L, n, "nil or table expected")
	}
	return metatable
}

func setMetatable(L *lua.LState) int {
	table, metatable := checkTable(L, 1), checkMetatable(L, 2)
	if L.GetMetaField(table, "__metatable") != lua.LNil {
		fail(L, "cannot change a protected metatable")
	}
	noteMetatable(L, table)
	table.Metatable = metatable
	return Return(L, table)
}

func next(L *lua.LState) int {
	key, value := nextField(L, checkTable(L, 1), L.Get(2))
	L.Push(key)
	if key == lua.LNil {
		return 1
	}
	L.Push(value)
	return 2
}

func nextItem(L *lua.LState) int {
	table, i := checkTable(L, 1), checkInt(L, 2)+1
	value := item(table, i)
	if value == lua.LNil {
		return 0
	}
	L.Push(integer(i))
	L.Push(value)
	return 2
}
