package multistate_test

import (
	"testing"
	"testing/fstest"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func TestLibraries(t *testing.T) {
	t.Parallel()
	libraries := fstest.MapFS{}
	for name, source := range map[string]string{
		"unused.lua":          `print("never")`,
		"lib/shop/init.lua":   `print("loads", ...) return {prices = require((...) .. ".prices"), util = require("util")}`,
		"lib/shop/prices.lua": "\ufeffreturn ...",
		"both.lua":            `return "file"`, "both/init.lua": `return "folder"`,
		"util.lua": `return "the library's"`, "quest.lua": `return "a library"`,
		"old/style.lua": `module(..., package.seeall) answer = 42`,
		"probe.lua":     `return (pcall(string.dump, print))`,
		"twice.lua":     `package.loaded[...] = "stored" return "returned"`,
		"later.lua":     "\nreturn 7 // 2", "loop.lua": `require("loop")`,
	} {
		libraries[name] = &fstest.MapFile{Data: []byte(source)}
	}
	w := newWorld(t, multistate.Multistate, scripts{"util.lua": `return "the script's"`, "quest.lua": `print(require("quest"), require("util"))`},
		func(_ *world, c *multistate.Config) { c.Libraries = libraries })
	w.printed("a library the script's")
	w.do(nil, `local shop = require("lib.shop")
		print(shop == require("lib.shop"), shop == package.loaded["lib.shop"], shop.prices, shop.util, require("both"), require("old.style").answer, require("probe"))
		package.loaded["lib.shop"] = nil
		package.preload.unused = function() return "preloaded" end
		print(require("lib.shop") == shop, require("unused"))`,
		"loads lib.shop", "true true lib.shop.prices the library's file 42 false", "loads lib.shop", "false preloaded")
	testkit.Fails(t, w.try(nil, `require("lib.absent")`), "module 'lib.absent' not found:\n\tno field", "lib/absent.lua", "lib/absent/init.lua")
	testkit.Fails(t, w.try(nil, `require("later")`), "error loading module 'later'", "later.lua:2")
	testkit.Fails(t, w.try(nil, `require("loop")`), "loop or previous error loading module 'loop'")
	w.do(nil, `print(require("twice"), package.loaded.twice)
		package.loaders = {function() return function(name) return "own " .. name end end}
		print(require("loader"))`, "returned returned", "own loader")

	libraries["both.lua"] = &fstest.MapFile{Data: []byte("return =")}
	testkit.Fails(t, w.Reload(), "both.lua:1")
	libraries["both.lua"] = &fstest.MapFile{Data: []byte("return 'new'")}
	w.must(w.Reload())
	w.tick(1)
	w.do(nil, `print(require("both"))`, "a library the script's", "new")
}

func TestAFileThatWasRolledBackRunsAgain(t *testing.T) {
	t.Parallel()
	const file = `local name = ... RegisterServerEvent(13, function() print(name) end) module(name) answer = 42`
	w := newWorld(t, 0, scripts{"z.lua": file, "a.lua": `
		for _, commits in ipairs({false, true, false}) do
			pcall(eq.transact, function() require("shop") require("z") assert(commits) end)
		end
		print(require("shop").answer, require("z").answer)`,
	}, func(_ *world, c *multistate.Config) { c.Libraries = fstest.MapFS{"shop.lua": {Data: []byte(file)}} })
	w.tick(1)
	w.printed("42 42", "z", "shop")
}
