package multistate_test

import (
	"testing"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func TestData(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": remember})
	one, two := w.create(&gameMap{id: 1}), w.create(&gameMap{id: 2})
	p := w.login(&player{id: 1}, one)
	w.do(one, `local d, shared = player:Data(), {10, 20}
		d:Set("a", 1, true, false); d:Set("list", {shared, shared}); d:Set("gone", 1); d:Set("gone", nil); d:Set("no", "path", nil); d:Set("empty", {})
		shared[1] = 0; d:Get("list")[1][2] = 0
		map:Data():Set("k", "the map's")`)
	w.must(w.Move(w.ctx, p, two))
	w.do(two, `local d = player:Data()
		print(d:Get("a", 1, true), d:Get("list", 1, 1), d:AsTable().list[1][2], #d:Get("list"), #d:Get("empty"))
		print(d:Get("gone"), d:Get("no"), d:Get("a", "1"), d:Get("list", 1, 1, "through"), map:Data():Get("k"))`,
		"false 10 20 2 0", "nil nil nil nil nil")

	for arguments, want := range map[string]string{
		`"list", (function() local t = {}; t[1] = {t}; return t end)()`:                      "cycle",
		`"list", (function() local t = {}; for _ = 1, 40 do t = {t, t} end; return t end)()`: "over 100000 values",
		`"list", {print}`: "function cannot leave", `"list", {[{}] = 1}`: "a key must be", `0/0, 1`: "a key must be",
		`"list", 1, 1, "x", 5`: "holds a number", `"list"`: "then a value",
	} {
		testkit.Fails(t, w.try(two, "player:Data():Set("+arguments+")"), want)
		w.do(two, `print(player:Data():Get("list", 1, 1))`, "10")
	}

	w.must(w.Logout(w.ctx, p))
	w.must(w.DestroyMap(w.ctx, one))
	w.login(p, w.create(one))
	w.do(one, `print(next(player:Data():AsTable()), (next(map:Data():AsTable())))`, "nil nil")
}
