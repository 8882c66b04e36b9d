package luavm

import (
	"fmt"
	"strings"
)

// operand is a number that may change the variables as it is worked out.
func (g generator) operand(depth int) string {
	if depth <= 0 {
		return g.pick("i|i|j|j|(i)|p|u|G|r.x|2|3|bump()|bump()|flip()|magic.x")
	}
	return fill(g.pick(`$E + $E|$E - $E|$E % $E|($E * $E) % 7|i % $E|j + $E|-$E|($E)|($E < $E and 1 or 2)|($E >= $E and 3 or 4)|($E == $E and 5 or 6)|(true and i) + $E|(nil or j) % $E|`+
		`(i and j) - $E|#($E .. "" .. $E)|(t[$E] or 1)|(next({[i] = $E}))|({i, $E, i})[3]|(out(i, $E, j))|(select(2, $E, i))`),
		map[string]func() string{"E": func() string { return " " + g.operand(depth-1-g.IntN(2)) }})
}

// sideEffects has operands, tables and keys that a call or a metamethod further right changes.
func (g generator) sideEffects() string {
	makers := map[string]func() string{
		"E": func() string { return "whole(" + g.operand(g.IntN(3)) + ")" },
		"F": func() string { return g.operand(g.IntN(2)) },
		"V": func() string {
			return g.pick("i|j|p|u|G|r.x|t[i]|t[j]|t[i]|t[i + 1]|t[u]|t[bump()]|t[flip()]|t.x|r.t[i]|U[j]|t[1]")
		},
	}
	return `local u, U = 1, {} G = 1
function whole(x) return x == x and x % 9 + 1 or 1 end
return (function(p) local i, j, t, other, r = 1, 2, {}, {}, {x = 1, t = {}}
local function bump() i, j, p, u, G, r.x = i + 1, j + 2, p + 1, u + 1, G + 1, r.x + 1 return 5 end
local function flip() t, other, U, r.t = other, t, r.t, U return 3 end
local magic = setmetatable({}, {__index = function() return bump() + flip() end})
` + g.several(6, "\n", func() string {
		return fill(g.pick(`$V = $E|$V = $E|$V = bump()|$V = magic.x|t[#t + 1] = $E|t[#t + 1], $V = magic.x|$V, $V = $E, $E|$V, $V, $V = $E, i, $E|$V, $V = i, j, $E|out($F, $F)|t[i], t = $E, other|t[j], t[bump()], j = 1, 2, $E|`+
			`i = i + 1 t[i] = $E|for k = i, i + 1 do r.t[k] = $E end|if i < $F then out(i) end|local a, b = i, $F out(a, b)`), makers) + ";"
	}) + "\nreturn i, j, p, u, G, r, t, other, U end)(1)"
}

// jumpBlock makes closures around gotos. Lua 5.1 has none, so it gets loops that mean the same.
func (g generator) jumpBlock(depth int, jump string) string {
	return g.several(4, "\n", func() string {
		choices := `local $N = count()|local $N = count()|keep(function() $N = $N + 100 return $N end)|keep(function() return $N, $N end)|$N = count()|out($N)|$J|$J`
		if depth > 0 {
			choices += `|do $B end|if count() % 2 == 0 then $B end|` +
				`do «::again$D::¦while true do local again$D repeat» $A «¦until true if not again$D then break end end» end|` +
				`(function() «::again$D::¦while true do local again$D repeat» $A «¦until true if not again$D then break end end» end)()|` +
				`for $N = 1, 2 do «¦repeat» $C «::continue$D::¦until true» end`
		}
		inner := func(jump string) func() string {
			return func() string { return g.jumpBlock(depth-1, jump) }
		}
		return fill(g.pick(choices), map[string]func() string{
			"N": func() string { return g.pick("a|b|c") }, "D": func() string { return fmt.Sprint(depth) }, "J": func() string { return jump }, "B": inner(jump),
			"A": inner(fmt.Sprintf("if count() %% 3 > 0 and more() then «goto again%d¦again%[1]d = true break» end", depth)),
			"C": inner(fmt.Sprintf("if count() %% 2 > 0 then «goto continue%d¦break» end", depth)),
		}) + ";"
	})
}

func (g generator) jumps() string {
	return `local n, fuel, kept, a, b, c = 0, 9, {}, 0, 0, 0
local function count() n = n + 1 return n end
local function more() fuel = fuel - 1 return fuel > 0 end
local function keep(f) kept[#kept + 1] = f end;
` + g.jumpBlock(3, "out()") + "\nfor _, f in ipairs(kept) do out(f()) end"
}

// stackInspection looks at the stack from the end of a chain of calls of every kind.
func (g generator) stackInspection() string {
	var chunk strings.Builder
	chunk.WriteString(`local function f0()
  local depth = 1
  while debug.getinfo(depth + 1, "f").func ~= top do depth = depth + 1 end
  for level = 0, depth do
    local info = debug.getinfo(level)
    out(info.what, info.short_src, info.source, info.currentline, info.linedefined, info.lastlinedefined, info.name, info.namewhat, info.nups, type(info.func))
    out(pcall(error, "e", level + 1))
    for i = 1, level > 1 and info.what == "Lua" and 20 or 0 do
      local name, value = debug.getlocal(level, i)
      if not name or name == "(*temporary)" then break end
      out(name, name:find("for") or type(value) == "table" or value)
      if name == "x" then debug.setlocal(level, i, level) end
    end
  end
  out(debug.traceback("m", 1):match("^m\n" .. ("[^\n]*\n"):rep(math.min(depth, 10) + 1)))
end
`)
	last := 1 + g.IntN(4)
	for i := 1; i <= last; i++ {
		call := fill(g.pick(`$F()|$F()|return $F()|g = $F g()|local t = {f = $F} t.f()|local t = {f = $F} t:f()|local f = $F f()|pcall($F)|xpcall($F, print)|("a"):gsub("a", $F)|`+
			`for _ in $F do end|local _ = $M.x|$M[x] = 1|$M.x = 1|local _ = $M .. "a"|local _ = $M % 2|local _ = "2" * $M|local _ = $M < $M|local _ = {$F()}`),
			map[string]func() string{"F": func() string { return fmt.Sprint("f", i-1) }, "M": func() string { return fmt.Sprint("object(f", i-1, ")") }})
		around := g.pick("%s|%s|do local y = 2 end %s|for i = 1, 1 do local z = function() end\n%s end|for k, v in next, {7} do %s end|if x then local y, z = 2, 3 %s\nend|repeat local y = 4 %s until true")
		fmt.Fprintf(&chunk, "local function f%d(%s)\nlocal x = 1\n%s out(x)\nend\n", i, g.pick("|p|p, q"), fmt.Sprintf(around, "do "+call+" end"))
	}
	fmt.Fprintf(&chunk, "function top() f%d() end top()", last)
	return fmt.Sprintf(`function object(f) return setmetatable({}, {__index = f, __newindex = f, __concat = f, __mod = f, __mul = f, __lt = f}) end
setfenv(assert(loadstring([[%s]], %s)), getfenv())()`, &chunk, g.pick(`"=name"|"@quests/npc.lua"`))
}
