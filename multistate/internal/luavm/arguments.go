package luavm

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Return ends a Go function that has one result.
func Return(L *lua.LState, value lua.LValue) int {
	L.Push(value)
	return 1
}

// argumentError names the function as its caller did.
func argumentError(L *lua.LState, n int, why string) {
	kind, name := "", "'?'"
	if called := callerOf(L).culprit(0); called != "" {
		kind, name, _ = strings.Cut(called, " ")
	}
	if kind == "method" {
		n-- // the script did not write self as an argument
	}
	if n == 0 {
		fail(L, "calling %s on bad self", name)
	}
	fail(L, "bad argument #%d to %s (%s)", n, name, why)
}

func typeError(L *lua.LState, n int, want string) {
	got := L.Get(n).Type().String()
	if n > L.GetTop() {
		got = "no value"
	}
	argumentError(L, n, want+" expected, got "+got)
}

func checkAny(L *lua.LState, n int) lua.LValue {
	if n > L.GetTop() {
		argumentError(L, n, "value expected")
	}
	return L.Get(n)
}

func check[T lua.LValue](L *lua.LState, n int, want string) T {
	value, ok := L.Get(n).(T)
	if !ok {
		typeError(L, n, want)
	}
	return value
}

func checkTable(L *lua.LState, n int) *lua.LTable { return check[*lua.LTable](L, n, "table") }

// CheckText returns argument n, which may be a string or a number.
func CheckText(L *lua.LState, n int) string {
	text, ok := asText(L.Get(n))
	if !ok {
		typeError(L, n, "string")
	}
	return text
}

func optText(L *lua.LState, n int, otherwise string) string {
	if L.Get(n) == lua.LNil {
		return otherwise
	}
	return CheckText(L, n)
}

// CheckNumber returns argument n, which may be a number or a string that spells one.
func CheckNumber(L *lua.LState, n int) float64 {
	x, ok := AsNumber(L.Get(n))
	if !ok {
		typeError(L, n, "number")
	}
	return float64(x)
}

// checkInt drops a fraction. What is too large to count with becomes a number that is not.
func checkInt(L *lua.LState, n int) int {
	if x := CheckNumber(L, n); x >= -MaxExact {
		return int(min(x, MaxExact))
	}
	return -MaxExact
}

func optInt(L *lua.LState, n, otherwise int) int {
	if L.Get(n) == lua.LNil {
		return otherwise
	}
	return checkInt(L, n)
}

// maxResults is how many values one call may return.
const maxResults = 1 << 17

// obeyBudget is for a loop that may run long between two instructions.
func obeyBudget(L *lua.LState) {
	if ctx := L.Context(); ctx != nil && ctx.Err() != nil {
		fail(L, "%v", ctx.Err())
	}
}

// callWith calls fn, and returns its first result.
func callWith(L *lua.LState, fn lua.LValue, args ...lua.LValue) lua.LValue {
	L.Push(fn)
	for _, arg := range args {
		L.Push(arg)
	}
	L.Call(len(args), 1)
	result := L.Get(-1)
	L.Pop(1)
	return result
}
