package luavm

import (
	"errors"
	"os"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func loaded(L *lua.LState, proto *lua.FunctionProto, err error) int {
	if err != nil {
		L.Push(lua.LNil)
		L.Push(lua.LString(err.Error()))
		return 2
	}
	return Return(L, L.NewFunctionFromProto(proto))
}

// shortSource is how errors call a chunk: by its name, less the = or @.
func shortSource(chunkName string) string {
	if strings.HasPrefix(chunkName, "=") || strings.HasPrefix(chunkName, "@") {
		return chunkName[1:]
	}
	return chunkName
}

func loadString(L *lua.LState) int {
	proto, err := compile(CheckText(L, 1), optText(L, 2, "<string>"))
	return loaded(L, proto, err)
}

// load also takes a string, as later Luas do.
func load(L *lua.LState) int {
	if L.Get(1).Type() == lua.LTString {
		return loadString(L)
	}
	reader, name := check[*lua.LFunction](L, 1, "function"), optText(L, 2, "<load>")
	var source strings.Builder
	for {
		piece := callWith(L, reader)
		if piece == lua.LNil || piece == lua.LString("") {
			proto, err := compile(source.String(), name)
			return loaded(L, proto, err)
		}
		if !lua.LVCanConvToString(piece) {
			return loaded(L, nil, errors.New("reader function must return a string"))
		}
		source.WriteString(Text(piece))
	}
}

func loadFile(L *lua.LState) int {
	name := CheckText(L, 1)
	content, err := os.ReadFile(name)
	if err != nil {
		return loaded(L, nil, err)
	}
	proto, err := CompileFile(content, name)
	return loaded(L, proto, err)
}

func doFile(L *lua.LState) int {
	L.SetTop(1)
	if loadFile(L) == 2 {
		L.Error(L.Get(-1), 0)
	}
	L.Call(0, lua.MultRet)
	return L.GetTop() - 1
}
