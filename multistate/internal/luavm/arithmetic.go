package luavm

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// modulo is Lua's formula, where gopher-lua has C's fmod. The conversion keeps
// the compiler from fusing the two steps, which would round differently.
var modulo = arithmetic("__mod", func(x, y float64) float64 { return x - float64(math.Floor(x/y)*y) })

// moduloReversed gets the right operand first: see inRegister.
func moduloReversed(L *lua.LState) int {
	right := L.Get(1)
	L.Replace(1, L.Get(2))
	L.Replace(2, right)
	return modulo(L)
}

// stringArithmetic are metamethods for strings, which gopher-lua tries before it converts.
var stringArithmetic = functions{
	"__add": arithmetic("__add", func(x, y float64) float64 { return x + y }),
	"__sub": arithmetic("__sub", func(x, y float64) float64 { return x - y }),
	"__mul": arithmetic("__mul", func(x, y float64) float64 { return x * y }),
	"__div": arithmetic("__div", func(x, y float64) float64 { return x / y }),
	"__pow": arithmetic("__pow", math.Pow),
	"__unm": arithmetic("__unm", func(x, _ float64) float64 { return -x }),
}

// stringOperator returns one of stringArithmetic. Its upvalue is the script's own
// metamethod, or nil, which is for strings that are not numbers.
func stringOperator(event string, own lua.LValue) *lua.LFunction {
	fn := newOperator(stringArithmetic[event])
	fn.Upvalues = []*lua.Upvalue{new(lua.Upvalue)}
	fn.Upvalues[0].SetValue(own)
	return fn
}

// keepStringArithmetic returns what to store in place of value, so that a script
// that sets a metamethod of strings does not take ours away.
func keepStringArithmetic(L *lua.LState, table *lua.LTable, key string, value lua.LValue) lua.LValue {
	if !strings.HasPrefix(key, "__") || stringArithmetic[key] == nil || L.GetMetatable(lua.LString("")) != table {
		return value
	}
	if fn, ok := value.(*lua.LFunction); ok && isOperator(fn) { // the script puts back what it found
		return value
	}
	return stringOperator(key, value)
}

func arithmetic(event string, operator func(x, y float64) float64) lua.LGFunction {
	return func(L *lua.LState) int {
		left, right := L.Get(1), L.Get(-1) // a negation has one operand
		x, leftOK := AsNumber(left)
		y, rightOK := AsNumber(right)
		if leftOK && rightOK {
			return Return(L, number(operator(float64(x), float64(y))))
		}
		if handler := metamethod(L, event, left, right); handler != lua.LNil {
			return Return(L, callWith(L, handler, left, right))
		}
		wrong := 0
		if leftOK {
			wrong = 1
		}
		fail(L, "%s", complaint(doArithmetic, callerOf(L).culprit(wrong), L.Get(wrong+1)))
		return 0
	}
}
