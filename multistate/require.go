package multistate

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

func (s *state) loads(sc *script) bool {
	return s.engine.config.Mode == Compatibility || sc.mapID == everyState || sc.mapID == s.address.mapID
}

func (s *state) runScripts(ctx context.Context) {
	for _, sc := range s.scripts.all {
		if _, begun := s.modules[sc]; !begun && s.loads(sc) {
			s.call(ctx, inMap(s.home), s.goFunction(func(L *lua.LState) { s.run(L, sc) }))
		}
	}
}

// run runs a script, which in s.modules is nil from then until it has succeeded.
func (s *state) run(L *lua.LState, sc *script) {
	s.modules[sc] = nil
	loaded := L.G.Registry.RawGetString("_LOADED")
	before := L.GetField(loaded, sc.name)
	L.Push(L.NewFunctionFromProto(sc.proto))
	L.Push(lua.LString(sc.name))
	L.Call(1, 1)
	result := L.Get(-1)
	L.Pop(1)
	if result == lua.LNil {
		result = L.GetField(loaded, sc.name)
		if result == before { // it did not call module either
			result = lua.LTrue
		}
	}
	s.modules[sc] = result
}

// require finds a script by its base name or its path, and leaves any other name
// to builtin, which has the libraries. If a name is both a script's and a
// library's, a script gets the script and a library the library.
func (s *state) require(L *lua.LState, builtin lua.LGFunction) int {
	// A file runs once for all maps, so its timers must not end with the first that asks for it.
	defer func(at occasion) { s.at = at }(s.at)
	s.at.ofMap = false
	name := luavm.CheckText(L, 1)
	found := slices.DeleteFunc(slices.Clone(s.scripts.byName[name]), func(sc *script) bool { return !s.loads(sc) })
	from := luavm.Caller(L).File
	_, isLibrary := s.scripts.findLibrary(name)
	if isLibrary {
		// A script that has a library's name does not mean itself.
		found = slices.DeleteFunc(found, func(sc *script) bool { return sc.path == from || s.scripts.libraryFiles[from] })
	}
	if len(found) == 0 {
		if isLibrary {
			s.unloadOnRollback(L, name, nil)
		}
		return builtin(L)
	}
	// Two maps may each have a main.lua, and one state may load both.
	top, _, _ := strings.Cut(from, "/")
	distance := func(sc *script) int {
		return slices.Index([]bool{path.Dir(sc.path) == path.Dir(from), strings.HasPrefix(sc.path, top+"/"), sc.mapID == everyState, true}, true)
	}
	slices.SortStableFunc(found, func(a, b *script) int { return cmp.Compare(distance(a), distance(b)) })
	if len(found) > 1 && distance(found[0]) == distance(found[1]) {
		L.RaiseError("module %q could be %s or %s; require it by its path", name, found[0].path, found[1].path)
	}
	if result, begun := s.modules[found[0]]; !begun {
		s.unloadOnRollback(L, found[0].name, found[0])
		s.run(L, found[0])
	} else if result == nil {
		L.RaiseError("%s has failed, or requires itself", found[0].path)
	}
	return luavm.Return(L, s.modules[found[0]])
}

// unloadOnRollback comes before a file may run; sc is nil for a library. A rollback
// undoes the file's handlers, timers and writes, so the next require must run it again.
func (s *state) unloadOnRollback(L *lua.LState, name string, sc *script) {
	if s.tx == nil {
		return
	}
	loaded := L.G.Registry.RawGetString("_LOADED").(*lua.LTable)
	before := loaded.RawGetString(name)
	s.tx.onRollback(func() {
		loaded.RawSetString(name, before)
		delete(s.modules, sc)
	})
}
