package luavm

import (
	"iter"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// hiddenSource names our own Lua code, which errors do not blame.
const hiddenSource = "[C]"

// A frame is one call in progress. The zero frame is none.
type frame struct {
	fn        *lua.LFunction
	pc        int // of the instruction that is running
	tailCalls int // that it has replaced
}

// gopher-lua tells only a frame's line, so these fields are read by reflection.
var currentFrame, frameFields = func() (current int, fields map[string]int) {
	field, _ := reflect.TypeFor[lua.LState]().FieldByName("currentFrame")
	fields = map[string]int{}
	for i := range field.Type.Elem().NumField() {
		fields[field.Type.Elem().Field(i).Name] = i
	}
	return field.Index[0], fields
}()

// frames yields a thread's calls, innermost first.
func frames(L *lua.LState) iter.Seq[frame] {
	return func(yield func(frame) bool) {
		fn, pc, tailCalls, parent := frameFields["Fn"], frameFields["Pc"], frameFields["TailCall"], frameFields["Parent"]
		for f := reflect.ValueOf(L).Elem().Field(currentFrame).Elem(); f.IsValid(); f = f.Field(parent).Elem() {
			if !yield(frame{(*lua.LFunction)(f.Field(fn).UnsafePointer()), int(f.Field(pc).Int()) - 1, int(f.Field(tailCalls).Int())}) {
				return
			}
		}
	}
}

// frameAt counts as error does. A function that a tail call replaced is a level, but has no frame.
func frameAt(L *lua.LState, level int) frame {
	for f := range frames(L) {
		if level == 0 {
			return f
		}
		level -= 1 + f.tailCalls
		if level < 0 {
			break
		}
	}
	return frame{}
}

// callerOf returns the caller of the Go function that is running.
func callerOf(L *lua.LState) frame { return frameAt(L, 1) }

func (f frame) inLua() bool { return f.fn != nil && !f.fn.IsG && f.pc >= 0 }

func (f frame) instruction() uint32 { return f.fn.Proto.Code[f.pc] }

func (f frame) place() Place {
	if !f.inLua() || f.fn.Proto.SourceName == hiddenSource {
		return Place{}
	}
	return Place{f.fn.Proto.SourceName, f.fn.Proto.DbgSourcePositions[f.pc]}
}

// culprit describes operand i of the running instruction, as in "local 'x'", or returns "".
func (f frame) culprit(i int) string {
	if !f.inLua() {
		return ""
	}
	for _, note := range f.fn.Proto.DbgCalls {
		if note.Pc == notePC(f.pc) {
			if operands := strings.Split(note.Name, "\x00"); i < len(operands) {
				return operands[i]
			}
		}
	}
	return ""
}
