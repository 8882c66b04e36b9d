package luavm

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// fail raises an error from a Go function, and blames the line that called it.
// RaiseError would leave a space where there is no such line, as under pcall.
func fail(L *lua.LState, format string, args ...any) {
	caller := 1
	if running := frameAt(L, 0); running.fn != nil && isOperator(running.fn) {
		caller = 0 // an operator is no level
	}
	L.Error(lua.LString(blame(L, caller, fmt.Sprintf(format, args...))), 0)
}

// blame puts the place of a level, if it has one, before a message.
func blame(L *lua.LState, level int, message string) string {
	if blamed, _ := levelAt(L, level); blamed.place().Line > 0 {
		return blamed.place().String() + ": " + message
	}
	return message
}

// complaint is Lua's message for an operand of the wrong type.
func complaint(action, culprit string, value lua.LValue) string {
	if culprit == "" {
		return fmt.Sprintf("attempt to %s a %s value", action, value.Type())
	}
	return fmt.Sprintf("attempt to %s %s (a %s value)", action, culprit, value.Type())
}

const doArithmetic = "perform arithmetic on"

// throw is every thread's Panic. The default builds a traceback that nobody
// reads. This one rewords the interpreter's errors while their frame is still there.
func throw(L *lua.LState) {
	value := L.Get(-1)
	if message, ok := value.(lua.LString); ok {
		if f := frameAt(L, 0); f.inLua() {
			if better := explain(f, string(message)); better != "" {
				value = lua.LString(f.place().String() + ": " + better)
			}
		}
	}
	failure := &lua.ApiError{Object: value}
	if L.Parent != nil {
		// A coroutine that dies loses its top frame, which debug.traceback needs. So it gets one to lose.
		L.Panic = func(*lua.LState) { panic(failure) } // there may be no room for that
		defer func() { L.Panic = throw }()
		L.Push(&lua.LFunction{IsG: true, GFunction: func(*lua.LState) int { panic(failure) }})
		L.Call(0, 0)
	}
	panic(failure)
}

// explain returns "" for a message that is good as it is.
func explain(f frame, message string) string {
	instruction := f.instruction()
	op, a, b, c := opcode(instruction), argA(instruction), argB(instruction), argC(instruction)
	operand := func(n int) lua.LValue {
		if n&constantBit != 0 {
			return f.fn.Proto.Constants[n&^constantBit]
		}
		return f.register(n)
	}
	says := func(text string) bool { return strings.Contains(message, text) }
	index := func(n, place int) string {
		if value := operand(n); says("non-table object(" + value.Type().String() + ")") {
			return complaint("index", f.culprit(place), value)
		}
		return "" // it is a metatable's __index that is wrong
	}
	switch op {
	case lua.OP_CALL, lua.OP_TAILCALL, lua.OP_TFORLOOP:
		if says("non-function object") {
			return complaint("call", f.culprit(0), operand(a))
		}
	case lua.OP_GETTABLE, lua.OP_GETTABLEKS:
		return index(b, 0)
	case lua.OP_SELF:
		return index(b, 1)
	case lua.OP_SETTABLE, lua.OP_SETTABLEKS:
		return index(a, 0)
	case lua.OP_ADD, lua.OP_SUB, lua.OP_MUL, lua.OP_DIV, lua.OP_POW, lua.OP_UNM:
		if !says("cannot perform") && !says("__unm undefined") {
			return ""
		}
		if _, ok := AsNumber(operand(b)); ok {
			return complaint(doArithmetic, f.culprit(1), operand(c))
		}
		return complaint(doArithmetic, f.culprit(0), operand(b))
	case lua.OP_LT, lua.OP_LE:
		if says("attempt to compare") {
			return cannotCompare(operand(b), operand(c))
		}
	}
	return ""
}

func cannotCompare(x, y lua.LValue) string {
	if x.Type() == y.Type() {
		return fmt.Sprintf("attempt to compare two %s values", x.Type())
	}
	return fmt.Sprintf("attempt to compare %s with %s", x.Type(), y.Type())
}
