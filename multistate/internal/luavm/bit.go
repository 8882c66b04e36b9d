package luavm

import (
	"fmt"
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"
)

// bitFunctions is LuaJIT's bit library, which EQEmu's scripts use: numbers
// wrap to 32 bits, and results are signed.
var bitFunctions = map[string]lua.LGFunction{
	"tobit":   unary(func(x uint32) uint32 { return x }),
	"bnot":    unary(func(x uint32) uint32 { return ^x }),
	"bswap":   unary(bits.ReverseBytes32),
	"band":    folded(func(x, y uint32) uint32 { return x & y }),
	"bor":     folded(func(x, y uint32) uint32 { return x | y }),
	"bxor":    folded(func(x, y uint32) uint32 { return x ^ y }),
	"lshift":  shift(func(x uint32, n int) uint32 { return x << n }),
	"rshift":  shift(func(x uint32, n int) uint32 { return x >> n }),
	"arshift": shift(func(x uint32, n int) uint32 { return uint32(int32(x) >> n) }),
	"rol":     shift(bits.RotateLeft32),
	"ror":     shift(func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) }),
	"tohex":   toHex,
}

func checkBits(L *lua.LState, n int) uint32 {
	return uint32(int64(math.Mod(math.RoundToEven(CheckNumber(L, n)), 1<<32)))
}

func returnBits(L *lua.LState, x uint32) int { return Return(L, integer(int(int32(x)))) }

func unary(op func(uint32) uint32) lua.LGFunction {
	return func(L *lua.LState) int { return returnBits(L, op(checkBits(L, 1))) }
}

func folded(op func(x, y uint32) uint32) lua.LGFunction {
	return func(L *lua.LState) int {
		x := checkBits(L, 1)
		for i := 2; i <= L.GetTop(); i++ {
			x = op(x, checkBits(L, i))
		}
		return returnBits(L, x)
	}
}

func shift(op func(x uint32, n int) uint32) lua.LGFunction {
	return func(L *lua.LState) int { return returnBits(L, op(checkBits(L, 1), int(checkBits(L, 2)&31))) }
}

// toHex gives the lowest n digits, in upper case if n is negative.
func toHex(L *lua.LState) int {
	format, digits := "%08x", max(-8, min(8, optInt(L, 2, 8)))
	if digits < 0 {
		format, digits = "%08X", -digits
	}
	return Return(L, lua.LString(fmt.Sprintf(format, checkBits(L, 1))[8-digits:]))
}

func (vm *VM) openBit() { vm.L.RegisterModule("bit", bitFunctions) }
