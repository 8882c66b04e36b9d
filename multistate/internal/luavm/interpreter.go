package luavm

import (
	"context"
	"reflect"
	"slices"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// This file replaces the few instructions of gopher-lua's interpreter that must
// know of far keys: see far.go and host.go. gopher-lua has one table of instructions
// for the whole process, so each of ours does as the original in other states.

type instructionFunc func(L *lua.LState, instruction uint32, base *callFrame) int

//go:linkname instructions github.com/yuin/gopher-lua.jumpTable
var instructions [lua.OP_NOP + 1]instructionFunc

// originals are the instructions as gopher-lua has them.
var originals [len(instructions)]instructionFunc

// threadParts is lua.LState, callFrame its call in progress, and registers the start of its stack of values.
type threadParts struct {
	G            *lua.Global
	Parent       *lua.LState
	Env          *lua.LTable
	Panic        func(*lua.LState)
	Dead         bool
	Options      lua.Options
	stop         int32
	reg          *registers
	stack        interface{ Sp() int }
	alloc        unsafe.Pointer
	currentFrame *callFrame
	wrapped      bool
	uvcache      *lua.Upvalue
	hasErrorFunc bool
	mainLoop     func(*lua.LState, *callFrame)
	ctx          context.Context
	ctxCancelFn  context.CancelFunc
}

type callFrame struct {
	Idx                                                    int
	Fn                                                     *lua.LFunction
	Parent                                                 *callFrame
	Pc, Base, LocalBase, ReturnBase, NArgs, NRet, TailCall int
}

type registers struct {
	array []lua.LValue
	top   int
}

func threadOf(L *lua.LState) *threadParts { return (*threadParts)(unsafe.Pointer(L)) }

// originalLoop runs a thread until the call on top of it has returned.
var originalLoop func(*lua.LState, *callFrame)

func init() {
	thread := reflect.TypeFor[lua.LState]()
	pointedTo := func(name string) reflect.Type {
		field, _ := thread.FieldByName(name)
		return field.Type.Elem()
	}
	mustMatch(thread, reflect.TypeFor[threadParts]())
	mustMatch(pointedTo("currentFrame"), reflect.TypeFor[callFrame]())
	mustMatch(pointedTo("reg"), reflect.TypeFor[registers]())

	var sample lua.LState
	sample.SetContext(context.Background())
	originalLoop, originals = threadOf(&sample).mainLoop, instructions
	instructions[lua.OP_GETTABLE], instructions[lua.OP_SETTABLE] = getInstruction, setInstruction
	instructions[lua.OP_CALL], instructions[lua.OP_TAILCALL] = callInstruction, callInstruction
}

// mustMatch stops a program that was built with a gopher-lua that we would misread.
func mustMatch(theirs, ours reflect.Type) {
	same := func(a, b reflect.StructField) bool {
		return a.Name == b.Name && a.Offset == b.Offset && a.Type.Size() == b.Type.Size()
	}
	if n := ours.NumField(); theirs.NumField() < n || !slices.EqualFunc(reflect.VisibleFields(theirs)[:n], reflect.VisibleFields(ours), same) {
		panic("luavm: this version of gopher-lua lays out its " + theirs.Name() + " differently")
	}
}

// operand reads an instruction's register or constant.
func (t *threadParts) operand(n int) lua.LValue {
	if n&constantBit != 0 {
		return t.currentFrame.Fn.Proto.Constants[n&^constantBit]
	}
	return t.reg.array[t.currentFrame.LocalBase+n]
}

// getInstruction is t[k].
func getInstruction(L *lua.LState, instruction uint32, _ *callFrame) int {
	t := threadOf(L)
	value := index(L, t.operand(argB(instruction)), t.operand(argC(instruction)))
	if target := t.currentFrame.LocalBase + argA(instruction); target < t.reg.top {
		t.reg.array[target] = value
	} else { // only Push makes room
		for t.reg.top < target {
			L.Push(lua.LNil)
		}
		L.Push(value)
	}
	return 0
}

// index is object[key], with its metamethods.
func index(L *lua.LState, object, key lua.LValue) lua.LValue {
	for range lua.MaxTableGetLoop {
		if table, ok := object.(*lua.LTable); ok {
			if value := rawGet(table, key); !isNil(value) || isNil(table.Metatable) {
				return value
			}
		}
		handler := L.GetMetaField(object, "__index")
		if isNil(handler) || handler.Type() == lua.LTFunction {
			break
		}
		object = handler
	}
	return L.GetTable(object, key) // it calls the function, or raises the error
}

// setInstruction is t[k] = v in a constructor, or where the rewriter has left it
// because it must be quick. It makes no layout.
func setInstruction(L *lua.LState, instruction uint32, _ *callFrame) int {
	t := threadOf(L)
	object, key, value := t.operand(argA(instruction)), t.operand(argB(instruction)), t.operand(argC(instruction))
	for range lua.MaxTableGetLoop {
		if table, ok := object.(*lua.LTable); ok && takesStore(L, table, key) {
			if i := wholeKey(key, maxArray); i > 0 {
				putItem(L, table, i, value)
			} else if len(partsOf(table).keys) > manyKeys && key.Type() == lua.LTString && vmOf(L) != nil {
				setHashed(table, key, value)
			} else {
				L.RawSet(table, key, value)
			}
			return 0
		}
		handler := L.GetMetaField(object, "__newindex")
		if isNil(handler) || handler.Type() == lua.LTFunction {
			break
		}
		object = handler
	}
	L.SetTable(object, key, value) // it calls the function, or raises the error
	return 0
}

// takesStore is false if a store goes to the table's __newindex.
func takesStore(L *lua.LState, table *lua.LTable, key lua.LValue) bool {
	return isNil(table.Metatable) || !isNil(rawGet(table, key)) || isNil(L.GetMetaField(table, "__newindex"))
}

// callInstruction is a call or a tail call.
func callInstruction(L *lua.LState, instruction uint32, base *callFrame) int {
	t := threadOf(L)
	first := t.currentFrame.LocalBase + argA(instruction)
	if fn, ok := t.reg.array[first].(*lua.LFunction); !ok || fn.IsG && !isOperator(fn) {
		if vm := vmOf(L); vm != nil && vm.hasFarKeys() {
			end := t.reg.top
			if count := argB(instruction); count > 0 {
				end = first + count
			}
			if !ok {
				fn, _ = L.GetMetaField(t.reg.array[first], "__call").(*lua.LFunction)
			}
			vm.passControl(fn, t.reg.array[first:end])
		}
	}
	return originals[opcode(instruction)](L, instruction, base)
}

// adopt puts a thread under the watchdog, and has its calls from Go run by callFromGo.
func (vm *VM) adopt(thread *lua.LState) {
	thread.SetContext(&vm.watchdog)
	threadOf(thread).mainLoop = callFromGo
}

// callFromGo runs a call that no call instruction has made: one by a Go function, of
// a metamethod or of an iterator. A coroutine that is resumed has no base.
func callFromGo(L *lua.LState, base *callFrame) {
	t, vm := threadOf(L), vmOf(L)
	if t.currentFrame == nil {
		originalLoop(L, base)
		return
	}
	callee := t.currentFrame
	caller, results := callee.Parent, callee.ReturnBase
	byGo := base != nil && caller != nil && caller.Fn.IsG
	if byGo && vm.isHosts(caller.Fn) {
		keepDense(t.reg.array[callee.Base+1 : t.reg.top]) // the host may read them after the call
	}
	if callee.Fn.IsG && vm.hasFarKeys() {
		vm.passControl(callee.Fn, t.reg.array[callee.Base+1:t.reg.top])
	}
	if callee.Fn.IsG {
		originalLoop(L, base)
	} else {
		vm.interpret(L, base)
	}
	if byGo && vm.hasFarKeys() {
		vm.passControl(caller.Fn, t.reg.array[min(results, t.reg.top):t.reg.top])
	}
}

// interpret is originalLoop for a Lua function. That one asks a context for its channel
// before each instruction, which costs more than all that this file adds.
func (vm *VM) interpret(L *lua.LState, base *callFrame) {
	for t := threadOf(L); ; {
		f := t.currentFrame
		instruction := f.Fn.Proto.Code[f.Pc]
		f.Pc++
		if vm.watchdog.waiting {
			vm.watchdog.setWaiting(false)
		}
		if err := vm.watchdog.expired.Load(); err != nil {
			L.RaiseError("%v", *err)
		}
		if vm.journal != nil {
			if vm.journal.run(L, instruction, base) == 1 {
				return
			}
		} else if instructions[opcode(instruction)](L, instruction, base) == 1 {
			return
		}
	}
}
