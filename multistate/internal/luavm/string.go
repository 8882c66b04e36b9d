package luavm

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// The string library works on bytes, as in C's locale.
var stringFunctions = functions{
	"byte": stringByte, "char": stringChar, "rep": stringRep, "sub": stringSub, "format": format,
	"find": find, "match": match, "gmatch": gmatch, "gsub": gsub,
	"len": func(L *lua.LState) int { return Return(L, integer(len(CheckText(L, 1)))) },
	// There is no bytecode to give. Libraries that call dump expect this error, which Lua has for C's functions.
	"dump": func(L *lua.LState) int {
		check[*lua.LFunction](L, 1, "function")
		fail(L, "unable to dump given function")
		return 0
	},
	"lower":   changeCase('A', 'a'),
	"upper":   changeCase('a', 'A'),
	"reverse": editBytes(slices.Reverse[[]byte]),
}

func (vm *VM) openString() {
	L := vm.L
	metatable := L.CreateTable(0, len(stringArithmetic)+1)
	for event := range stringArithmetic {
		metatable.RawSetString(event, stringOperator(event, lua.LNil))
	}
	library := vm.open(lua.OpenString, stringFunctions)
	library.RawSetString("gfind", library.RawGetString("gmatch"))
	library.RawSetString("__index", lua.LNil) // it was its own metatable
	metatable.RawSetString("__index", library)
	L.SetMetatable(lua.LString(""), metatable)
}

// maxString refuses what would end the process, since Go cannot recover from a lack of memory.
const maxString = 1 << 30

func checkSize(L *lua.LState, size int) int {
	if size > maxString {
		fail(L, "not enough memory")
	}
	return size
}

// position counts a negative index from the end.
func position(i int, text string) int {
	if i < 0 {
		return max(0, len(text)+i+1)
	}
	return i
}

func substring(text string, first, last int) string {
	first, last = max(1, position(first, text)), min(len(text), position(last, text))
	if first > last {
		return ""
	}
	return text[first-1 : last]
}

func stringSub(L *lua.LState) int {
	return Return(L, str(substring(CheckText(L, 1), checkInt(L, 2), optInt(L, 3, -1))))
}

func stringByte(L *lua.LState) int {
	text, first := CheckText(L, 1), optInt(L, 2, 1)
	part := substring(text, first, optInt(L, 3, first))
	if len(part) > maxResults {
		fail(L, "string slice too long")
	}
	for i := range len(part) {
		L.Push(integer(int(part[i])))
	}
	return len(part)
}

func stringChar(L *lua.LState) int {
	text := make([]byte, L.GetTop())
	for i := range text {
		n := checkInt(L, i+1)
		if n < 0 || n > 255 {
			argumentError(L, i+1, "invalid value")
		}
		text[i] = byte(n)
	}
	return Return(L, str(string(text)))
}

func stringRep(L *lua.LState) int {
	text, n := CheckText(L, 1), min(max(0, checkInt(L, 2)), maxString+1)
	checkSize(L, len(text)*n)
	return Return(L, lua.LString(strings.Repeat(text, n)))
}

func editBytes(edit func([]byte)) lua.LGFunction {
	return func(L *lua.LState) int {
		text := []byte(CheckText(L, 1))
		edit(text)
		return Return(L, str(string(text)))
	}
}

func changeCase(from, to byte) lua.LGFunction {
	return editBytes(func(text []byte) {
		for i, c := range text {
			if c-from < 26 {
				text[i] = c - from + to
			}
		}
	})
}

// searchArguments returns the subject, the pattern and the offset at which to start.
func searchArguments(L *lua.LState) (text, pattern string, from int) {
	text, pattern = CheckText(L, 1), CheckText(L, 2)
	return text, pattern, min(len(text), max(0, position(optInt(L, 3, 1), text)-1))
}

func hasMagic(pattern string) bool {
	for i := range len(pattern) {
		switch pattern[i] {
		case '^', '$', '*', '+', '?', '.', '(', '[', '%', '-':
			return true
		}
	}
	return false
}

func find(L *lua.LState) int {
	text, pattern, from := searchArguments(L)
	if lua.LVAsBool(L.Get(4)) || !hasMagic(pattern) {
		at := strings.Index(text[from:], pattern)
		if at < 0 {
			return Return(L, lua.LNil)
		}
		L.Push(integer(from + at + 1))
		L.Push(integer(from + at + len(pattern)))
		return 2
	}
	m := newMatcher(L, text, pattern)
	if !m.search(from) {
		return Return(L, lua.LNil)
	}
	L.Push(integer(m.start + 1))
	L.Push(integer(m.end))
	if m.count == 0 {
		return 2
	}
	return 2 + m.pushCaptures()
}

func match(L *lua.LState) int {
	text, pattern, from := searchArguments(L)
	m := newMatcher(L, text, pattern)
	if !m.search(from) {
		return Return(L, lua.LNil)
	}
	return m.pushCaptures()
}

// gmatch takes a ^ for itself, since an anchor would stop the iteration.
func gmatch(L *lua.LState) int {
	text, pattern, from := CheckText(L, 1), CheckText(L, 2), 0
	return Return(L, L.NewFunction(func(L *lua.LState) int {
		m := matcher{L: L, text: text, pattern: pattern}
		if !m.search(from) {
			return 0
		}
		from = max(m.end, m.start+1)
		return m.pushCaptures()
	}))
}

func gsub(L *lua.LState) int {
	text, replacement := CheckText(L, 1), L.Get(3)
	m, limit := newMatcher(L, text, CheckText(L, 2)), optInt(L, 4, len(text)+1)
	template, isText := asText(replacement)
	if kind := replacement.Type(); !isText && kind != lua.LTTable && kind != lua.LTFunction {
		argumentError(L, 3, "string/function/table expected")
	}
	if m.anchored {
		limit = min(limit, 1)
	}
	var room [128]byte
	result, copied, count := room[:0], 0, 0
	for from := 0; count < limit && m.search(from); count++ {
		result = append(result, text[copied:m.start]...)
		if isText {
			result = m.expand(result, template)
		} else {
			result = m.lookUp(result, replacement)
		}
		checkSize(L, len(result))
		copied, from = m.end, max(m.end, m.start+1)
	}
	if count == 0 {
		L.Push(str(text))
	} else {
		L.Push(lua.LString(append(result, text[copied:]...)))
	}
	L.Push(integer(count))
	return 2
}

// expand appends a template, with %0 to %9 filled in.
func (m *matcher) expand(result []byte, template string) []byte {
	for i := 0; i < len(template); i++ {
		c := template[i]
		if c != '%' {
			result = append(result, c)
			continue
		}
		i++
		if i == len(template) {
			return append(result, c)
		}
		c = template[i]
		switch {
		case c == '0':
			result = append(result, m.text[m.start:m.end]...)
		case inClass(c, 'd'):
			result, _ = appendText(result, m.capture(int(c-'1')))
		default:
			result = append(result, c)
		}
	}
	return result
}

// lookUp appends what a table or a function has for the match.
func (m *matcher) lookUp(result []byte, replacement lua.LValue) []byte {
	L := m.L
	var value lua.LValue
	if replacement.Type() == lua.LTTable {
		value = index(L, replacement, m.capture(0))
	} else {
		L.Push(replacement)
		L.Call(m.pushCaptures(), 1)
		value = L.Get(-1)
		L.Pop(1)
	}
	if !lua.LVAsBool(value) {
		return append(result, m.text[m.start:m.end]...)
	}
	result, ok := appendText(result, value)
	if !ok {
		fail(L, "invalid replacement value (a %s)", value.Type())
	}
	return result
}
