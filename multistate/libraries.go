package multistate

import (
	"fmt"
	"io/fs"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A library is a file that runs only when it is required.
type library struct {
	proto *lua.FunctionProto
	err   error // why it does not compile
}

// addLibraries lets a file that does not compile wait until it is required, as
// Lua does: libraries often have a file for a later Lua. But one that compiled
// for the last set, which may be nil, has been broken by an edit.
func (set *scriptSet) addLibraries(files fs.FS, last *scriptSet) error {
	set.libraries, set.libraryFiles = map[string]library{}, map[string]bool{}
	return eachFile(files, func(name, suffix string) error {
		if suffix != ".lua" {
			return nil
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		stem := name[:len(name)-len(suffix)]
		if set.scriptAt(name) != nil {
			name += " (library)" // errors and require know a file only by its name
		}
		proto, err := luavm.CompileFile(content, name)
		set.libraries[stem], set.libraryFiles[name] = library{proto, err}, true
		if err != nil && last != nil && last.libraries[stem].proto != nil {
			set.broken = append(set.broken, err)
		}
		return nil
	})
}

func libraryStem(name string) string { return strings.ReplaceAll(name, ".", "/") }

func (set *scriptSet) findLibrary(name string) (found library, ok bool) {
	if found, ok = set.libraries[libraryStem(name)]; !ok {
		found, ok = set.libraries[libraryStem(name)+"/init"]
	}
	return found, ok
}

// loadLibrary is one of package.loaders. It returns a library's function, or where it has looked.
func (set *scriptSet) loadLibrary(L *lua.LState) int {
	name := luavm.CheckText(L, 1)
	found, ok := set.findLibrary(name)
	if !ok {
		return luavm.Return(L, lua.LString(fmt.Sprintf("no file '%[1]s.lua' or '%[1]s/init.lua' in the libraries' folder", libraryStem(name))))
	}
	if found.err != nil {
		L.RaiseError("error loading module '%s': %v", name, found.err)
	}
	return luavm.Return(L, L.NewFunctionFromProto(found.proto))
}
