package luavm

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"
)

var mathFunctions = functions{
	"abs": ofOne(math.Abs), "ceil": ofOne(math.Ceil), "floor": ofOne(math.Floor), "sqrt": ofOne(math.Sqrt),
	"exp": ofOne(math.Exp), "log": ofOne(math.Log), "log10": ofOne(log10),
	"sin": ofOne(math.Sin), "cos": ofOne(math.Cos), "tan": ofOne(math.Tan),
	"asin": ofOne(math.Asin), "acos": ofOne(math.Acos), "atan": ofOne(math.Atan),
	"sinh": ofOne(math.Sinh), "cosh": ofOne(math.Cosh), "tanh": ofOne(math.Tanh),
	"deg": ofOne(func(x float64) float64 { return x / (math.Pi / 180) }),
	"rad": ofOne(func(x float64) float64 { return x * (math.Pi / 180) }),

	"atan2": ofTwo(math.Atan2), "pow": ofTwo(math.Pow), "fmod": ofTwo(math.Mod), "mod": ofTwo(math.Mod),
	"max": extreme(func(x, best float64) bool { return x > best }),
	"min": extreme(func(x, best float64) bool { return x < best }),

	"ldexp": func(L *lua.LState) int { return Return(L, number(math.Ldexp(CheckNumber(L, 1), checkInt(L, 2)))) },
	"frexp": func(L *lua.LState) int {
		fraction, exponent := math.Frexp(CheckNumber(L, 1))
		L.Push(number(fraction))
		L.Push(integer(exponent))
		return 2
	},
	"modf": func(L *lua.LState) int {
		whole, fraction := math.Modf(CheckNumber(L, 1))
		if math.IsInf(whole, 0) {
			fraction = math.Copysign(0, whole)
		}
		L.Push(number(whole))
		L.Push(number(fraction))
		return 2
	},
}

func (vm *VM) openMath() {
	library := vm.open(lua.OpenMath, mathFunctions)
	library.RawSetString("huge", lua.LNumber(math.Inf(1)))
	vm.L.SetFuncs(library, functions{"random": vm.draw, "randomseed": func(L *lua.LState) int {
		vm.random = rand.New(rand.NewPCG(uint64(checkInt(L, 1)), 0))
		return 0
	}})
}

func ofOne(f func(float64) float64) lua.LGFunction {
	return func(L *lua.LState) int { return Return(L, number(f(CheckNumber(L, 1)))) }
}

func ofTwo(f func(x, y float64) float64) lua.LGFunction {
	return func(L *lua.LState) int { return Return(L, number(f(CheckNumber(L, 1), CheckNumber(L, 2)))) }
}

func extreme(better func(x, best float64) bool) lua.LGFunction {
	return func(L *lua.LState) int {
		best := CheckNumber(L, 1)
		for i := 2; i <= L.GetTop(); i++ {
			if x := CheckNumber(L, i); better(x, best) {
				best = x
			}
		}
		return Return(L, number(best))
	}
}

// log10 is exact for a power of ten, as scripts that count digits expect. Go's is not.
func log10(x float64) float64 {
	log := math.Log10(x)
	if whole := math.Round(log); math.Abs(whole) < 400 && math.Pow10(int(whole)) == x {
		return whole
	}
	return log
}

// draw is math.random. Until a state is seeded, its numbers differ from every other's.
func (vm *VM) draw(L *lua.LState) int {
	if vm.random == nil {
		vm.random = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	}
	low := 1
	switch L.GetTop() {
	case 0:
		return Return(L, lua.LNumber(vm.random.Float64()))
	case 1:
	case 2:
		low = checkInt(L, 1)
	default:
		fail(L, "wrong number of arguments")
	}
	high := checkInt(L, L.GetTop())
	if low > high {
		argumentError(L, L.GetTop(), "interval is empty")
	}
	return Return(L, integer(low+vm.random.IntN(high-low+1)))
}
