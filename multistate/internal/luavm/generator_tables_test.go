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
