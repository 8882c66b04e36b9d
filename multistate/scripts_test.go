package multistate_test

import (
	"io/fs"
	"testing"
	"testing/fstest"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func TestWhichScriptsRunWhere(t *testing.T) {
	t.Parallel()
	files := scripts{".git/x.lua": "(", "._a.lua": "(", "notes.txt": "("}
	for _, name := range []string{"b.lua", "a/9/z.LUA", "z.ext", "0/main.lua", "571_northrend/deep/main.lua", "world/w.lua", "5.lua"} {
		files[name] = "print('" + name + "')"
	}
	w := newWorld(t, multistate.Multistate, files)
	w.printed("z.ext", "5.lua", "a/9/z.LUA", "b.lua", "world/w.lua")
	w.create(&gameMap{})
	w.printed("z.ext", "0/main.lua", "5.lua", "a/9/z.LUA", "b.lua")
	w.create(&gameMap{id: 571, instance: 2})
	w.printed("z.ext", "5.lua", "571_northrend/deep/main.lua", "a/9/z.LUA", "b.lua")
	newWorld(t, 0, files).printed("z.ext", "0/main.lua", "5.lua", "571_northrend/deep/main.lua", "a/9/z.LUA", "b.lua", "world/w.lua")
}

func TestLinkedFolder(t *testing.T) {
	t.Parallel()
	newWorld(t, 0, scripts{".elsewhere/a.lua": "print('found')"}, func(w *world, _ *multistate.Config) {
		w.files["linked"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(".elsewhere")}
	}).printed("found")
}

func TestRequire(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		w := newWorld(t, mode, scripts{
			"0/a.lua": `zero = require("main") .. require("util").runs`, "0/main.lua": `return "zero"`,
			"1/x/a.lua": `one = require("main")`, "1/main.lua": `return "one"`,
			"lib/util.lua": `runs = (runs or 0) + 1; return {runs = runs}`, "lib/old.lua": `module(...); answer = 42`,
			"p/twin.lua": "return 'p'", "q/twin.lua": "return 'q'", "loop.lua": `looped = select(2, pcall(require, "loop"))`,
		})
		zero, one := w.create(&gameMap{}), w.create(&gameMap{id: 1})
		w.do(zero, `print(zero, runs, require("lib.util") == require("util"), require("old").answer, require("q/twin"), require("string") == string)`, "zero1 1 true 42 q true")
		w.do(one, `print(one, looped:match("requires itself"))`, "one requires itself")
		testkit.Fails(t, w.try(one, `require("twin")`), "p/twin.lua or q/twin.lua")
		testkit.Fails(t, w.try(one, `require("absent")`), "module 'absent' not found")
	})
}

func TestScriptsCompileOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": "function f() end"})
	protos := map[*lua.FunctionProto]bool{}
	for id := range uint32(3) {
		w.must(w.Call(w.ctx, w.create(&gameMap{id: id}), func(L *lua.LState) { protos[L.GetGlobal("f").(*lua.LFunction).Proto] = true }))
	}
	testkit.Equal(t, "compiled forms", len(protos), 1)
}

func TestReload(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		version := func(name string) scripts {
			return scripts{"1/a.lua": `local name = "` + name + `"
				print(name, "scripts", leftover); leftover = true
				CreateLuaEvent(function() print(name, "timer") end, 10, 0)
				for _, id in ipairs({33, 16, 17}) do RegisterServerEvent(id, function() print(name, id) end) end
				RegisterServerEvent(23, function(_, map) print(name, map:Data():Get("last")); map:Data():Set("last", name) end)`}
		}
		w := newWorld(t, mode, version("old"))
		w.create(&gameMap{id: 1})
		w.printed("old scripts nil", "old 33", "old 17")

		w.write(scripts{"1/a.lua": "\nif", "b.lua": "x ="})
		testkit.Fails(t, w.Reload(), "1/a.lua:2", "b.lua:1")
		w.tick(10)
		w.printed("old timer", "old nil")

		w.write(version("new"))
		delete(w.files, "b.lua")
		w.must(w.Reload())
		w.printed()
		w.tick(10)
		w.printed("old 16", "new scripts nil", "new 33", "new timer", "new old")
	})
}

func TestBrokenScriptsCanBeSkipped(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": "\nx = = 1", "b.lua": "print('runs')"}, func(_ *world, c *multistate.Config) { c.SkipBrokenScripts = true })
	w.printed("runs")
	w.logged("skipped a script", "a.lua:2")
}
