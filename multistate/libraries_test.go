package multistate_test

import (
	"testing"
	"testing/fstest"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func TestLibraries(t *testing.T) {
	libraries := fstest.MapFS{}
	for name, source := range map[string]string{
		"unused.lua":          `print("never")`,
		"lib/shop/init.lua":   `print("loads", ...) return {prices = require((...) .. ".prices"), util = require("util")}`,
		"lib/shop/prices.lua": "\ufeffreturn ...",
		"both.lua":            `return "file"`, "both/init.lua": `return "folder"`,
		"util.lua": `return "the library's"`, "quest.lua": `return "a library"`,
		"old/style.lua": `module(..., package.seeall) answer = 42`,
		"probe.lua":     `return (pcall(string.dump, print))`,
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
	testkit.Fails(t, w.try(nil, `require("lib.absent")`), "not found", "lib/absent.lua", "lib/absent/init.lua")
	testkit.Fails(t, w.try(nil, `require("later")`), "error loading module 'later'", "later.lua:2")
	testkit.Fails(t, w.try(nil, `require("loop")`), "loop or previous error")

	libraries["both.lua"] = &fstest.MapFile{Data: []byte("return =")}
	testkit.Fails(t, w.Reload(), "both.lua:1")
	libraries["both.lua"] = &fstest.MapFile{Data: []byte("return 'new'")}
	w.must(w.Reload())
	w.tick(1)
	w.do(nil, `print(require("both"))`, "a library the script's", "new")
}
