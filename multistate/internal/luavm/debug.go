package luavm

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// openDebug replaces what looks at the stack, so that it counts levels as Lua does.
func (vm *VM) openDebug() {
	vm.open(lua.OpenDebug, functions{
		"getinfo": getInfo, "traceback": debugTraceback, "getlocal": getLocal, "setlocal": setLocal,
		"getupvalue": getUpvalue, "setupvalue": setUpvalue,
		"getmetatable": rawMetatable, "setmetatable": setAnyMetatable, "setfenv": setAnyEnvironment,
		"getregistry": func(L *lua.LState) int { return Return(L, L.G.Registry) },
	})
}

// threadArgument returns the coroutine that is argument 1, or else L, and where the other arguments start.
func threadArgument(L *lua.LState) (thread *lua.LState, next int) {
	if thread, ok := L.Get(1).(*lua.LState); ok {
		return thread, 2
	}
	return L, 1
}

func getInfo(L *lua.LState) int {
	thread, n := threadArgument(L)
	var l level
	if _, isLevel := AsNumber(L.Get(n)); isLevel {
		var found bool
		if l, found = levelAt(thread, checkInt(L, n)); !found {
			return Return(L, lua.LNil)
		}
	} else if fn, ok := L.Get(n).(*lua.LFunction); ok {
		l.frame = frame{fn: fn, pc: -1}
	} else {
		argumentError(L, n, "function or level expected")
	}
	info := L.CreateTable(0, 12)
	for _, option := range optText(L, n+1, "flnSu") {
		if !l.describe(L, option, info) {
			argumentError(L, n+1, "invalid option")
		}
	}
	return Return(L, info)
}

// describe sets the fields of one of getinfo's options, and reports whether it is one.
func (l level) describe(L *lua.LState, option rune, info *lua.LTable) bool {
	var proto *lua.FunctionProto // only for a script's function
	if l.fn != nil && !l.isHidden() {
		proto = l.fn.Proto
	}
	switch option {
	case 'S':
		l.describeSource(proto, info)
	case 'l':
		line := l.place().Line
		if line == 0 {
			line = -1
		}
		info.RawSetString("currentline", integer(line))
	case 'u':
		count := 0
		if proto != nil {
			count = int(proto.NumUpvalues)
		}
		info.RawSetString("nups", integer(count))
	case 'n':
		kind, name := l.name()
		info.RawSetString("namewhat", lua.LString(kind))
		if kind != "" || l.fn == nil {
			info.RawSetString("name", lua.LString(name))
		}
	case 'f':
		if l.fn != nil {
			info.RawSetString("func", l.fn)
		}
	case 'L':
		if proto != nil {
			lines := L.CreateTable(0, 0)
			for _, line := range proto.DbgSourcePositions {
				setItem(L, lines, line, lua.LTrue)
			}
			setItem(L, lines, 0, lua.LNil) // of instructions that no line asked for
			info.RawSetString("activelines", lines)
		}
	default:
		return false
	}
	return true
}

func (l level) describeSource(proto *lua.FunctionProto, info *lua.LTable) {
	what, source, first, last := "C", "="+hiddenSource, -1, -1
	switch {
	case l.fn == nil:
		what, source = "tail", "=(tail call)"
	case proto == nil:
	case proto.LineDefined == 0:
		what, source, first, last = "main", sourceOf(proto), 0, 0
	default:
		what, source, first, last = "Lua", sourceOf(proto), proto.LineDefined, proto.LastLineDefined
	}
	info.RawSetString("what", lua.LString(what))
	info.RawSetString("source", lua.LString(source))
	info.RawSetString("short_src", lua.LString(shortSource(source)))
	info.RawSetString("linedefined", integer(first))
	info.RawSetString("lastlinedefined", integer(last))
}

// debugTraceback passes on a message that is not text, so that it can be xpcall's handler.
func debugTraceback(L *lua.LState) int {
	thread, n := threadArgument(L)
	first := 0
	if thread == L {
		first = 1
	}
	if _, given := AsNumber(L.Get(n + 1)); given {
		first = checkInt(L, n+1)
	}
	var text strings.Builder
	if n <= L.GetTop() {
		message, isText := asText(L.Get(n))
		if !isText {
			return Return(L, L.Get(n))
		}
		text.WriteString(message + "\n")
	}
	text.WriteString(traceback(thread, first))
	return Return(L, lua.LString(text.String()))
}

// localArgument finds the local that a level and a number name. Its register is 0 if there is none.
func localArgument(L *lua.LState) (f frame, register int, name string) {
	thread, n := threadArgument(L)
	l, found := levelAt(thread, checkInt(L, n))
	if !found {
		argumentError(L, n, "level out of range")
	}
	wanted := checkInt(L, n+1)
	for register = 1; wanted > 0 && l.inLua() && !l.isHidden(); register++ {
		if name, found = l.fn.LocalName(register, l.pc); !found {
			break
		}
		if !isTemporary(name) {
			wanted--
		}
		if wanted == 0 {
			return l.frame, register, name
		}
	}
	return frame{}, 0, ""
}

func getLocal(L *lua.LState) int {
	f, register, name := localArgument(L)
	if register == 0 {
		return Return(L, lua.LNil)
	}
	L.Push(lua.LString(name))
	L.Push(f.register(register - 1))
	return 2
}

func setLocal(L *lua.LState) int {
	f, register, name := localArgument(L)
	_, n := threadArgument(L)
	value := checkAny(L, n+2)
	if register == 0 {
		return Return(L, lua.LNil)
	}
	place, _ := f.thread.GetStack(f.depth)
	f.thread.SetLocal(place, register, value)
	return Return(L, lua.LString(name))
}

// upvalueArgument finds the upvalue that a function and a number name, or returns nil.
func upvalueArgument(L *lua.LState) (*lua.Upvalue, lua.LString) {
	n, fn := checkInt(L, 2), check[*lua.LFunction](L, 1, "function")
	if (frame{fn: fn}).isHidden() || n < 1 || n > len(fn.Upvalues) {
		return nil, ""
	}
	return fn.Upvalues[n-1], lua.LString(fn.Proto.DbgUpvalues[n-1])
}

func getUpvalue(L *lua.LState) int {
	upvalue, name := upvalueArgument(L)
	if upvalue == nil {
		return 0
	}
	L.Push(name)
	L.Push(upvalue.Value())
	return 2
}

func setUpvalue(L *lua.LState) int {
	value := checkAny(L, 3)
	upvalue, name := upvalueArgument(L)
	if upvalue == nil {
		return 0
	}
	upvalue.SetValue(value)
	return Return(L, name)
}

// rawMetatable looks past __metatable.
func rawMetatable(L *lua.LState) int {
	switch value := checkAny(L, 1).(type) {
	case *lua.LTable:
		return Return(L, value.Metatable)
	case *lua.LUserData:
		return Return(L, value.Metatable)
	default:
		return Return(L, L.GetMetatable(value))
	}
}

func setAnyMetatable(L *lua.LState) int {
	L.SetMetatable(L.Get(1), checkMetatable(L, 2))
	return Return(L, lua.LTrue)
}

func setAnyEnvironment(L *lua.LState) int {
	environment := checkTable(L, 2)
	switch L.Get(1).(type) {
	case *lua.LFunction, *lua.LUserData, *lua.LState:
		L.SetFEnv(L.Get(1), environment)
	default:
		fail(L, "'setfenv' cannot change environment of given object")
	}
	return Return(L, L.Get(1))
}
