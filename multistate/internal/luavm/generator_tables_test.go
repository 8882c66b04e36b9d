package luavm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// slot is a key of an inventory of some size, and now and then a far one.
func (g generator) slot(size int) string {
	if g.IntN(12) == 0 {
		return g.pick("0|-1|1.5|50|64|100|1001|13005|2^20 + 1|1e9")
	}
	return strconv.Itoa(1 + g.IntN(size))
}

// tableWithHoles is a constructor. Its keyed fields are in the order that catchUp guesses.
func (g generator) tableWithHoles(size int) string {
	items := func(choices string) string { return g.several(size, ", ", func() string { return g.pick(choices) }) }
	var keyed []string
	first := g.IntN(4)
	for i := first + 1; i <= size; i++ {
		if g.IntN(3) == 0 {
			keyed = append(keyed, fmt.Sprintf("[%d] = %d", i, i))
		}
	}
	keyed = append(keyed, []string{"owner = 1", "n = 2", "gold = 3"}[:g.IntN(4)]...)
	switch g.IntN(7) {
	case 0:
		return "{" + items("1|2|3") + "}"
	case 1:
		return "{" + items("1|2|nil|missing") + "}"
	case 2:
		return "{" + g.pick("||7, |nil, 7, ") + "many(" + items("1|2|nil") + ")}"
	case 3:
		return "{" + strings.Join(slices.Concat(slices.Repeat([]string{"9"}, first), keyed), ", ") + "}"
	}
	return "{}"
}

const tablePrelude = "local function many(...) return ... end local function put(t, k, v) t[k] = v end\n"

// sparseTable fills and empties slots at random, and uses the table library on the result.
func (g generator) sparseTable() string {
	size := []int{4, 8, 12, 24, 40}[g.IntN(5)]
	makers := map[string]func() string{"K": func() string { return g.slot(size) }, "V": func() string { return strconv.Itoa(g.IntN(50)) }}
	return tablePrelude + "local t = " + g.tableWithHoles(size) + "\n" + g.several(3*size, "\n", func() string {
		return fill(g.pick(`t[$K] = $V|t[$K] = $V|t[$K] = $V|put(t, $K, $V)|rawset(t, $K, $V)|t[$K] = nil|t[$K] = nil|put(t, $K)|t[$K], t[$K] = t[$K], $V|`+
			`table.insert(t, $V)|table.insert(t, $K % 45, $V)|table.insert(t, 1, nil)|out(table.remove(t))|out(table.remove(t, $K))|t[#t + 1] = $V|t[#t + 1] = many($V)|t[#t] = nil|`+
			`out(#t)|out(#t)|out(#t)|out(table.getn(t), table.maxn(t))|out(unpack(t))|out(pcall(table.concat, t, ",") or nil)|table.foreachi(t, function(...) out(...) end)|`+
			`table.sort(t, function(a, b) return a ~= b and tostring(a) < tostring(b) end)|for i = 1, $V do if i % 3 == $V % 3 then t[i] = i end end|`+
			`for i = 1, $V do if not t[i] then t[i] = 0 break end end|for i = #t, 1, -2 do t[i] = nil end`), makers)
	}) + "\nreturn #t, t"
}

// slotLoops stores by counters and by names, which setItem does not see.
func (g generator) slotLoops() string {
	makers := map[string]func() string{"K": func() string { return strconv.Itoa(1 + g.IntN(30)) }, "S": func() string { return g.pick("1|1|2|3|8") }}
	return tablePrelude + "local t, n = {}, 0\n" + fill(g.pick(`for i = 1, $K do t[i] = i end|for i = $K, $K, $S do t[i] = i end|for i = 1, $K, $S do t[i + 1] = i end|`+
		`for i = 1, $K do if i % $S == 0 then n = n + 1 t[n] = i end end|t.n, t.owner = 1, 2 t.gold = 3|t = {1, 2, 3} t.n = 3`), makers) + "\n" +
		g.several(12, "\n", func() string {
			return fill(g.pick(`t[$K] = nil|t[$K] = nil|t[$K] = 1|table.insert(t, 2)|table.remove(t)|out(#t)|out(#t)|t.k$K = 1 t[0] = 0`), makers)
		}) + "\nreturn #t, t"
}

// itemIDs keys tables by far numbers: through constructors, counters, metatables and traversals.
func (g generator) itemIDs() string {
	ids := []string{"17", "18", "33", "60", "1001", "1002", "1003", "13005", "13006", "199999", "2^20", "2^20 + 1"}
	makers := map[string]func() string{
		"I": func() string { return ids[g.IntN(len(ids))] },
		"V": func() string { return strconv.Itoa(1 + g.IntN(70)) },
		"T": func() string { return g.pick("t|t|t|u") },
	}
	constructor := func() string {
		items := strings.Repeat("7, ", []int{0, 0, 0, 2, 20, 61}[g.IntN(6)])
		keyed := func() string { return g.several(3, "", func() string { return fill("[$I] = $V, ", makers) }) }
		return "{" + keyed() + items + keyed() + "}"
	}
	return tablePrelude + `local function isBorder(t) local n = #t return (n == 0 or rawget(t, n) ~= nil) and rawget(t, n + 1) == nil end
		local function sum(t) local n = 0 for k, v in pairs(t) do n = n + k * v end return n end
		local t, u = ` + constructor() + ", " + constructor() + "\n" + g.several(25, "\n", func() string {
		return fill(g.pick(`$T[$I] = $V|$T[$V] = $V|$T[$I] = nil|put($T, $I, $V)|rawset($T, $I, $V)|$T[$I] = ($T[$I] or 0) + 1|out($T[$I], $T[$V], rawget($T, $I))|`+
			`for i = $I, 1010 do if i > 990 then $T[i] = i end end|for i = 1, $V do $T[i] = i end|for i = $V + 40, $V, -1 do $T[i] = i end|for i = 1, 3 do $T[i + 13004] = i end|`+
			`for i = 13005, 13007 do $T[i] = missing end|do local n = $I n = n + 1 $T[n] = 1 end|for i = 300, 20, -1 do $T[i] = 1 end|`+
			`for k in pairs(t) do t[k] = nil end|for k, v in pairs(t) do if k % 2 == 1 then t[k] = nil else t[k] = v + 1 end local _ = #t end|`+
			`out(sum($T), table.maxn($T), isBorder($T))|out(unpack($T, 1000, 1004))|out(next($T) == nil)|do local n = 0 for _ in ipairs($T) do n = n + 1 end out(n) end|`+
			`out((("x"):rep(20):gsub("()", $T)))|setmetatable(t, {__index = u})|setmetatable(t, {__newindex = u})|setmetatable(t, nil)|out(getmetatable($T) == nil)|`+
			`setmetatable(u, {__index = function(_, k) return -k end, __newindex = function(u, k, v) out(k) rawset(u, k, v) end})`), makers)
	}) + "\nreturn t, u"
}
