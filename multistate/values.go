package multistate

import (
	"fmt"
	"hash/maphash"
	"math"
	"strconv"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

func checkInteger(L *lua.LState, n int, low, high int64) int64 {
	number, ok := luavm.AsNumber(L.Get(n))
	x := float64(number)
	if !ok || x != math.Trunc(x) || x < float64(low) || x > float64(high) {
		L.ArgError(n, fmt.Sprintf("want a whole number from %d to %d", low, high))
	}
	return int64(x)
}

func optInteger(L *lua.LState, n int, otherwise, low, high int64) int64 {
	if L.Get(n) == lua.LNil {
		return otherwise
	}
	return checkInteger(L, n, low, high)
}

// checkText takes a string, or a number as tostring spells it.
func checkText(L *lua.LState, n int) string {
	if x, ok := L.Get(n).(lua.LNumber); ok && (math.IsNaN(float64(x)) || math.IsInf(float64(x), 0)) {
		L.ArgError(n, "the number is not finite")
	}
	return luavm.CheckText(L, n)
}

// boxes remembers recent results. Making an LValue of a string or a number
// allocates, and all states share one heap, so garbage eats the parallel gain.
type boxes [32]lua.LValue

var boxSeed = maphash.MakeSeed()

func (b *boxes) text(text string) lua.LValue {
	return rebox(&b[maphash.String(boxSeed, text)%uint64(len(b))], lua.LString(text))
}

func (b *boxes) number(n lua.LNumber) lua.LValue {
	return rebox(&b[math.Float64bits(float64(n))*0x9E3779B97F4A7C15>>59], n)
}

// digits is text for a number's decimal digits.
func (b *boxes) digits(n int64) lua.LValue {
	var buffer [20]byte
	digits := strconv.AppendInt(buffer[:0], n, 10)
	box := &b[uint64(n)%uint64(len(b))]
	if held, ok := (*box).(lua.LString); !ok || string(held) != string(digits) {
		*box = lua.LString(digits)
	}
	return *box
}

// integer is a number, or digits if a Lua number would round it.
func (b *boxes) integer(n int64) lua.LValue {
	if n < -luavm.MaxExact || n > luavm.MaxExact {
		return b.digits(n)
	}
	return b.number(lua.LNumber(n))
}

func (b *boxes) milliseconds(d time.Duration) lua.LValue {
	return b.number(lua.LNumber(d) / lua.LNumber(time.Millisecond))
}

// rebox returns value, from box if that holds it already.
func rebox[T interface {
	comparable
	lua.LValue
}](box *lua.LValue, value T) lua.LValue {
	if held, ok := (*box).(T); !ok || held != value {
		*box = value
	}
	return *box
}
