package luavm

import (
	"iter"
	"slices"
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
	thread    *lua.LState
	depth     int // as the thread's GetStack counts
}

// frames yields a thread's calls as gopher-lua has them, innermost first.
func frames(L *lua.LState) iter.Seq[frame] {
	return func(yield func(frame) bool) {
		depth := 0
		for f := threadOf(L).currentFrame; f != nil; f = f.Parent {
			found := frame{f.Fn, f.Pc - 1, f.TailCall, L, depth}
			if !yield(found) {
				return
			}
			depth += 1 + found.tailCalls
		}
	}
}

// frameAt returns one of frames, where 0 is the innermost.
func frameAt(L *lua.LState, depth int) frame {
	for f := range frames(L) {
		if depth == 0 {
			return f
		}
		depth--
	}
	return frame{}
}

// callerOf returns the caller of the Go function that is running.
func callerOf(L *lua.LState) frame { return frameAt(L, 1) }

// A level is one step of the stack as a script sees it. A function that a tail
// call replaced is a level, but has the zero frame.
type level struct {
	frame
	caller frame
}

// levels yields the stack that Lua 5.1 would have, innermost first. It goes on
// from a protected call's thread to its caller's, and leaves out what only we have:
// the functions that stand for operators, and the one that starts a coroutine.
// With each level comes how many times it stands there, as tail calls can be millions.
func levels(L *lua.LState) iter.Seq2[level, int] {
	return func(yield func(level, int) bool) {
		emit := func(f, caller frame) bool {
			if f.fn == nil || isOperator(f.fn) {
				return true
			}
			return yield(level{f, caller}, 1) && (f.tailCalls == 0 || yield(level{}, f.tailCalls))
		}
		var inner frame
		for thread := L; thread != nil; {
			for f := range frames(thread) {
				if !emit(inner, f) {
					return
				}
				inner = f
			}
			call, protected := protectedCallOn(thread)
			if !protected {
				inner.tailCalls = max(0, inner.tailCalls-1) // see coroutineParts
			}
			thread = call.caller
		}
		emit(inner, frame{})
	}
}

func protectedCallOn(thread *lua.LState) (protectedCall, bool) {
	if w, ok := thread.Context().(*watchdog); ok {
		for _, call := range slices.Backward(w.vm.protected) {
			if call.thread == thread {
				return call, true
			}
		}
	}
	return protectedCall{}, false
}

// levelAt counts as error does: 0 is the function that is running.
func levelAt(L *lua.LState, n int) (level, bool) {
	for l, times := range levels(L) {
		if n >= 0 && n < times {
			return l, true
		}
		n -= times
	}
	return level{}, false
}

// name says how a function was called, as in "method" and "Say", or returns "".
func (l level) name() (kind, name string) {
	if l.tailCalls > 0 && !l.isHidden() || !l.caller.inLua() {
		return "", ""
	}
	switch opcode(l.caller.instruction()) {
	case lua.OP_CALL, lua.OP_TAILCALL:
		kind, name, _ = strings.Cut(l.caller.culprit(0), " ")
		return kind, strings.TrimSuffix(strings.TrimPrefix(name, "'"), "'")
	case lua.OP_TFORLOOP:
		return "local", "(for generator)"
	}
	return "", ""
}

func (f frame) inLua() bool { return f.fn != nil && !f.fn.IsG && f.pc >= 0 }

// isHidden is true of a function that Lua 5.1 would have in C.
func (f frame) isHidden() bool {
	return f.fn != nil && (f.fn.IsG || f.fn.Proto.SourceName == hiddenSource)
}

func (f frame) instruction() uint32 { return f.fn.Proto.Code[f.pc] }

func (f frame) register(n int) lua.LValue {
	place, _ := f.thread.GetStack(f.depth)
	if _, value := f.thread.GetLocal(place, n+1); value != nil {
		return value
	}
	return lua.LNil
}

func (f frame) place() Place {
	if !f.inLua() || f.isHidden() {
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
