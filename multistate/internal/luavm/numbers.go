package luavm

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

var (
	decimal     = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	hexadecimal = regexp.MustCompile(`^[+-]?0[xX][0-9a-fA-F]+$`)
)

// AsNumber converts as Lua does. gopher-lua reads strings by Go's rules, under
// which a bucket that holds "0715" is 461.
func AsNumber(value lua.LValue) (n lua.LNumber, ok bool) {
	s, ok := value.(lua.LString)
	if !ok {
		n, ok = value.(lua.LNumber)
		return n, ok
	}
	text := strings.Trim(string(s), " \t\n\v\f\r")
	if !decimal.MatchString(text) {
		if !hexadecimal.MatchString(text) {
			return 0, false
		}
		text += "p0"
	}
	x, _ := strconv.ParseFloat(text, 64) // too large is infinite, as in C
	return lua.LNumber(x), true
}

func toNumber(L *lua.LState, raw lua.LGFunction) int {
	if n, ok := AsNumber(L.Get(1)); ok && L.OptInt(2, 10) == 10 {
		return Return(L, n)
	}
	return raw(L)
}

var operators = map[string]func(x, y float64) float64{
	"__add": func(x, y float64) float64 { return x + y },
	"__sub": func(x, y float64) float64 { return x - y },
	"__mul": func(x, y float64) float64 { return x * y },
	"__div": func(x, y float64) float64 { return x / y },
	"__mod": func(x, y float64) float64 { return x - math.Floor(x/y)*y },
	"__pow": math.Pow,
	"__unm": func(x, _ float64) float64 { return -x },
}

// mendArithmetic gives strings metamethods, which gopher-lua tries before it converts.
func mendArithmetic(L *lua.LState, stringLibrary *lua.LTable) {
	metatable := L.CreateTable(0, len(operators)+1)
	metatable.RawSetString("__index", stringLibrary)
	for event, operator := range operators {
		metatable.RawSetString(event, L.NewFunction(func(L *lua.LState) int {
			left, right := L.Get(1), L.Get(-1) // a negation has one operand
			x, leftOK := AsNumber(left)
			y, rightOK := AsNumber(right)
			if leftOK && rightOK {
				return Return(L, lua.LNumber(operator(float64(x), float64(y))))
			}
			if own := L.GetMetaField(right, event); own != lua.LNil && right.Type() != lua.LTString {
				L.Insert(own, 1)
				L.Call(2, 1)
				return 1
			}
			if leftOK {
				left = right
			}
			L.RaiseError("attempt to perform arithmetic on a %s value", left.Type())
			return 0
		}))
	}
	L.SetMetatable(lua.LString(""), metatable)
}
