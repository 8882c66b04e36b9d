package luavm

import (
	"bufio"
	"io"
	"os/exec"
	"reflect"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// rawIO has gopher-lua's own functions, on which ours stand.
type rawIO struct {
	open, input, output, read, write, seek, close lua.LValue

	standardFiles []lua.LValue
}

func (vm *VM) openIO() {
	library := vm.open(lua.OpenIo, nil)
	files := vm.L.GetMetaField(library.RawGetString("stdout"), "__index").(*lua.LTable)
	field, method := library.RawGetString, files.RawGetString
	raw := &rawIO{
		open: field("open"), input: field("input"), output: field("output"),
		read: method("read"), write: method("write"), seek: method("seek"), close: method("close"),
		standardFiles: []lua.LValue{field("stdin"), field("stdout"), field("stderr")},
	}
	vm.L.SetFuncs(files, functions{
		"close": raw.closeFile,
		"read":  func(L *lua.LState) int { return raw.readFile(L, checkFile(L), 2) },
		"write": func(L *lua.LState) int { return raw.writeFile(L, checkFile(L), 2) },
		"lines": func(L *lua.LState) int { return raw.lines(L, checkFile(L), false) },
		// gopher-lua's buffer is not flushed by a seek, nor when the file is dropped.
		"setvbuf": func(L *lua.LState) int { return Return(L, lua.LTrue) },
	})
	vm.L.SetFuncs(library, functions{
		"open":  raw.openFile,
		"read":  func(L *lua.LState) int { return raw.readFile(L, callWith(L, raw.input), 1) },
		"write": func(L *lua.LState) int { return raw.writeFile(L, callWith(L, raw.output), 1) },
		"close": func(L *lua.LState) int {
			if L.GetTop() == 0 {
				L.Push(callWith(L, raw.output))
			}
			return raw.closeFile(L)
		},
		"lines": func(L *lua.LState) int {
			if L.Get(1) == lua.LNil {
				return raw.lines(L, callWith(L, raw.input), false)
			}
			return raw.lines(L, raw.mustOpen(L, "r"), true)
		},
		"output": func(L *lua.LState) int {
			if L.Get(1).Type() == lua.LTString { // gopher-lua would not empty the file
				L.Replace(1, raw.mustOpen(L, "w"))
			}
			return passOn(L, raw.output)
		},
	})
}

// passOn ends a Go function by calling fn with its arguments.
func passOn(L *lua.LState, fn lua.LValue) int {
	L.Insert(fn, 1)
	L.Call(L.GetTop()-1, lua.MultRet)
	return L.GetTop()
}

// pushResults calls fn, and returns the first of the results that it has left on the stack.
func pushResults(L *lua.LState, fn, first, second lua.LValue) lua.LValue {
	top := L.GetTop()
	for _, value := range []lua.LValue{fn, first, second} {
		L.Push(value)
	}
	L.Call(2, lua.MultRet)
	return L.Get(top + 1)
}

// checkFile returns argument 1.
func checkFile(L *lua.LState) *lua.LUserData {
	file, ok := L.Get(1).(*lua.LUserData)
	if !ok || file.Metatable != L.GetTypeMetatable("FILE*") {
		typeError(L, 1, "FILE*")
	}
	return file
}

// filePart reads a private field of gopher-lua's file. It is zero if it holds no T.
func filePart[T any](file lua.LValue, name string) T {
	field := reflect.ValueOf(file.(*lua.LUserData).Value).Elem().FieldByName(name)
	part, _ := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Interface().(T)
	return part
}

// plainMode drops what gopher-lua takes only in some places. All its files are binary.
var plainMode = strings.NewReplacer("b", "", "t", "")

func (raw *rawIO) openFile(L *lua.LState) int {
	top := L.GetTop()
	pushResults(L, raw.open, lua.LString(CheckText(L, 1)), lua.LString(plainMode.Replace(optText(L, 2, "r"))))
	return L.GetTop() - top
}

// mustOpen opens the file that argument 1 names.
func (raw *rawIO) mustOpen(L *lua.LState, mode lua.LString) lua.LValue {
	top := L.GetTop()
	defer L.SetTop(top)
	file := pushResults(L, raw.open, L.Get(1), mode)
	if file == lua.LNil {
		argumentError(L, 1, Text(L.Get(top+2)))
	}
	return file
}

// readFile asks for one format at a time. gopher-lua takes each letter of "*line"
// for a format, and looks for a number only in the rest of the line.
func (raw *rawIO) readFile(L *lua.LState, file lua.LValue, first int) int {
	if L.GetTop() < first {
		L.Push(lua.LString("*l"))
	}
	top := L.GetTop()
	for i := first; i <= top; i++ {
		format := L.Get(i)
		if format.Type() != lua.LTNumber {
			text := CheckText(L, i)
			if len(text) < 2 {
				argumentError(L, i, "invalid format")
			}
			format = lua.LString(text[:2])
		}
		if reader := filePart[*bufio.Reader](file, "reader"); reader != nil && format == lua.LString("*n") {
			skipSpace(reader)
		}
		if pushResults(L, raw.read, file, format) == lua.LNil {
			break
		}
	}
	return L.GetTop() - top
}

func skipSpace(reader *bufio.Reader) {
	for next, err := reader.Peek(1); err == nil && inClass(next[0], 's'); next, err = reader.Peek(1) {
		_, _ = reader.Discard(1) // it is in the buffer
	}
}

// lines replaces an iterator that cuts a line after each 4,096 bytes.
func (raw *rawIO) lines(L *lua.LState, file lua.LValue, closeAtEnd bool) int {
	return Return(L, L.NewFunction(func(L *lua.LState) int {
		L.SetTop(0)
		line := pushResults(L, raw.read, file, lua.LString("*l"))
		if L.GetTop() > 1 {
			fail(L, "%s", Text(L.Get(2)))
		}
		if line == lua.LNil && closeAtEnd {
			callWith(L, raw.close, file)
		}
		return 1
	}))
}

// writeFile spells numbers as everything else does, and writes where the last read has ended.
func (raw *rawIO) writeFile(L *lua.LState, file lua.LValue, first int) int {
	for i := first; i <= L.GetTop(); i++ {
		L.Replace(i, lua.LString(CheckText(L, i)))
	}
	if reader := filePart[*bufio.Reader](file, "reader"); reader != nil && reader.Buffered() > 0 {
		callWith(L, raw.seek, file)
	}
	if first == 1 {
		L.Insert(file, 1)
	}
	return passOn(L, raw.write)
}

func (raw *rawIO) closeFile(L *lua.LState) int {
	file := checkFile(L)
	if slices.Contains(raw.standardFiles, L.Get(1)) { // they are the whole game's
		L.Push(lua.LNil)
		L.Push(lua.LString("cannot close standard file"))
		return 2
	}
	// A program would wait for more input, while we wait for its end.
	if input := filePart[io.Closer](file, "writer"); input != nil && filePart[*exec.Cmd](file, "pp") != nil {
		_ = input.Close() // nothing is buffered
	}
	return passOn(L, raw.close)
}
