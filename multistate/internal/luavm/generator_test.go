package luavm

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
)

// A generator writes chunks. They keep clear of the differences in docs/scripts.md.
type generator struct {
	*rand.Rand
	inLoop bool
}

// pick returns one of the choices between bars.
func (g generator) pick(choices string) string {
	all := strings.Split(choices, "|")
	return all[g.IntN(len(all))]
}

func (g generator) several(most int, separator string, one func() string) string {
	parts := make([]string, g.IntN(most+1))
	for i := range parts {
		parts[i] = one()
	}
	return strings.Join(parts, separator)
}

func (g generator) number() string {
	switch g.IntN(5) {
	case 0:
		return g.pick(`0|1|-1|0.5|1.5|2.5|255|1e5|1e6|0.0001|999999.5|1/3|2^31|-2^31|1e-300|"12"|" 0x1F "|"0715"|"1e2"|"-7.50"`)
	case 1:
		digits := strconv.FormatFloat(g.NormFloat64(), 'f', g.IntN(17), 64)
		if strings.Trim(digits, "-0.") == "" { // the sign of a constant zero is luck
			digits = "0"
		}
		return digits + "e" + strconv.Itoa(g.IntN(26)-14)
	}
	return strconv.Itoa(g.IntN(2000) - 500)
}

func (g generator) index() string { return fmt.Sprintf(g.pick(`%d|%d|"%d"|%d.5`), g.IntN(15)-6) }

func (g generator) text() string {
	return `"` + g.several(9, "", func() string { return g.pick(`a|a|b|B|1|20| |.|-|(|)|%|]|^|_|\n|\233|\195\169|ab`) }) + `"`
}

func (g generator) format() string {
	var args strings.Builder
	format := g.several(2, "|", func() string {
		verb, arg := g.pick("d|i|u|o|x|X|e|E|f|f|g|g|G|s|q|c"), g.number()
		flags := g.several(3, "", func() string { return g.pick("-|+| |#|0") })
		switch {
		case verb == "c":
			arg = strconv.Itoa(1 + g.IntN(255))
		case (verb == "s" || verb == "q") && g.IntN(4) > 0:
			arg = g.text()
		case g.IntN(25) == 0:
			arg, verb = g.pick(`nil|true|{}|""|"x"|1/0|-1/0|1e300`), g.pick("e|f|g|y|123d")
		}
		if verb == "g" || verb == "G" { // C's library drops the zeros of %#g when it rounds up to a power of ten
			flags = strings.ReplaceAll(flags, "#", "")
		}
		args.WriteString(", " + arg)
		return "%" + flags + g.pick("|||1|5|12|25") + g.pick("|||.|.0|.1|.3|.14|.20") + verb
	})
	return fmt.Sprintf(`return string.format("%s%s"%s)`, format, g.pick("||%%|é"), &args)
}

func (g generator) patternItem() string {
	switch g.IntN(14) {
	case 0, 1:
		return "(" + g.several(2, "", g.patternItem) + ")"
	case 2:
		return g.pick("%1|%2|%b()|%bab|%baa|%f[%w]|%f[^a]|%f[%z]|(|)|%|[|%f|%b|%0|^|$|*")
	case 3, 4:
		return "[" + g.pick("||^") + g.several(3, "", func() string { return g.pick(`a|b|a-z|0-9|-|%w|%s|%]|%-|]|^|_|.|\200-\255|%A`) }) + "]" + g.pick("|*|+|-|?")
	}
	return g.pick(`a|b|1| |.|.|%a|%d|%l|%u|%s|%p|%w|%x|%c|%z|%S|%W|%D|%.|%%|%(|%y|\233`) + g.pick("||*|+|-|?")
}

func (g generator) pattern() string {
	subject, pattern := g.text(), `"`+g.pick("||||^")+g.several(3, "", g.patternItem)+g.pick("|||||$")+`"`
	switch g.IntN(4) {
	case 0:
		return fmt.Sprintf("for a, b in string.gmatch(%s, %s) do out(a, b) end", subject, pattern)
	case 1:
		return fmt.Sprintf("return string.gsub(%s, %s, %s%s)", subject, pattern,
			g.pick(`"x"|""|"<%0>"|"%1%1"|"%2"|"%%%-"|1.5|out|{a = 1, b = false, B = {}, [2] = "two"}|function() end|nil`), g.pick("||, 1|, 2|, 0"))
	}
	return fmt.Sprintf("return string.%s(%s, %s%s)", g.pick("find|match"), subject, pattern, g.pick("||, "+g.index()+"|, "+g.index()+", true"))
}

var placeholder = regexp.MustCompile(`\$[A-Z]`)

// fill replaces each $ and letter by what its function makes.
func fill(template string, makers map[string]func() string) string {
	return placeholder.ReplaceAllStringFunc(template, func(name string) string { return makers[name[1:]]() })
}

func (g generator) libraryCall() string {
	return "return " + fill(g.pick(`($S):sub($I)|($S):sub($I, $I)|($S):byte()|($S):byte($I, $I)|($S):rep($I)|($S):upper(), ($S):lower()|($S):reverse(), string.len($N)|`+
		`string.char(97, $N)|tonumber($D)|tonumber($D)|$D + 0|tonumber($B, $R)|tostring($N), $N .. $S .. $N|$N % $N, $N / $N, -($N)|select($I, 1, 2, 3)|unpack({1, 2, 3, [0] = 0}, $I, $I)|`+
		`math.floor($N), math.ceil($N), math.abs($N)|math.max($N, $N), math.min($N, $N, $N)|math.fmod($N, $N), math.modf($N)|math.sqrt($N), math.ldexp($N, $I), math.frexp($N)|`+
		`math.deg($N), math.rad($N)|$S < $S, $S <= $S, $N == $N|os.date("!$F$F $F", $T)|os.date("!*t", $T)|os.difftime($T, $T)|`+
		`os.time({year = 2000, month = $I, day = $I, hour = $I, min = $I}) - os.time({year = 2000, month = 1, day = 1, hour = 0})`), map[string]func() string{
		"S": g.text, "I": g.index, "N": func() string { return "(" + g.number() + ")" },
		"D": func() string {
			return `"` + g.several(4, "", func() string { return g.pick(`0|1|1|7|9|.|e|-|+| |0x|f|_|\n|p`) }) + `"`
		},
		"B": func() string {
			return `"` + g.several(4, "", func() string { return g.pick(`0|1|1|7|f|Z| |0x|_|.`) }) + `"`
		},
		"R": func() string { return g.pick(`2|8|16|"16"|36|37`) },
		"T": func() string { return strconv.Itoa(g.IntN(4e9)) },
		"F": func() string {
			return "%" + g.pick("a|A|b|B|c|C|d|D|e|F|g|G|h|H|I|j|k|l|m|M|n|p|P|r|R|S|t|T|u|U|V|w|W|x|X|y|Y|z|Z|%")
		},
	})
}

func (g generator) tableOperations() string {
	value := func() string { return strconv.Itoa(g.IntN(50)) }
	return "local t = {" + g.several(5+20*g.IntN(2), ", ", value) + "}\n" + g.several(8, "\n", func() string {
		return fill(g.pick(`table.insert(t, $V)|table.insert(t, 1 + $V % (#t + 1), $V)|out(table.remove(t))|out(table.remove(t, $I))|t[#t + 1] = $V|t[#t] = nil|`+
			`table.sort(t)|table.sort(t, function(a, b) return a > b end)|table.sort(t, function(a, b) return a % 3 < b % 3 end)|out(table.concat(t, $V))|out((pcall(table.concat, t, ",", $I, $I)))|out(unpack(t))|t.x = $V|t[0] = $V|t[1000 + $V] = $V|`+
			`out(#t, table.getn(t), table.maxn(t))|out(table.foreachi(t, function(i, v) if v > $V then return i end end))|for i, v in ipairs(t) do out(i, v) end|`+
			`do local n = 0 for k, v in next, t do n = n + v end out(n) end|do local n = 0 for k in pairs(t) do n = n + 1 t[k] = nil end out(n, next(t)) end`),
			map[string]func() string{"V": value, "I": g.index})
	}) + "\nreturn t"
}

func (g generator) constructor() string {
	var fields []string
	for i := range g.IntN(6) {
		for range []int{1, 1, 1, 2, 48, 49, 50}[g.IntN(7)] * g.IntN(2) {
			fields = append(fields, g.pick("1|2|a|nil|'s'|f()|..."))
		}
		fields = append(fields, g.pick(fmt.Sprintf("|||k%d = |[-%d] = |[a .. %d] = ", i, i+1, i))+g.pick("a|a + 1|f()|(f())|none()|...|(...)|{f()}|a and f()|out(a)|function() end"))
	}
	return "local function f() return 'x', 'y' end local function none() end\nreturn (function(a, ...) " +
		fmt.Sprintf(g.pick("return {%s}|a = {%s} return a|local t, u = {%s}, a return t, u"), strings.Join(fields, g.pick(", |; "))) + " end)(7, 8, 9)"
}

func (g generator) variable() string { return g.pick("a|a|b|b|c|p|u|G|t.x|t[1]|t[ID]") }

func (g generator) value(depth int) string {
	if depth <= 0 {
		return g.pick("1|2|nil|false|true|'s'|0.1|...|(...)|" + strings.Repeat(g.variable()+"|", 6) + g.variable())
	}
	sub := func() string { return g.value(depth - 1 - g.IntN(2)) }
	return fill(g.pick(`$E and $E|$E or $E|($E and $E)|($E or $E)|($E and $E or $E)|not $E|($E == $E)|($E ~= $E)|(n($E) < n($E))|(n($E) >= 2)|(n($E) + n($E))|(n($E) % 3)|-n($E)|`+
		`#(n($E) .. n($E))|out($L)|(out($L))|many($L)|none($L)|select('#', many($L))|t:method($L)|t:self():method($L)|({$L})[2]|`+
		`(function(p, ...) return $L end)($L)|(function(...) $V = $E end)()|coroutine.wrap(function(...) return $L end)($L)|select(2, pcall(many, $E))|`+
		`($V == $C)|($V ~= $C)|({[$V or 0] = $C})[5]`),
		map[string]func() string{"E": sub, "V": g.variable, "L": func() string { return g.several(3, ", ", sub) },
			"C": func() string { return "(function(...) " + g.variable() + " = 5 return " + sub() + " end)()" }})
}

func (g generator) statement(depth int) string {
	value, loop, function := func() string { return g.value(g.IntN(3)) }, g, g
	loop.inLoop, function.inLoop = true, false
	choices := `$V = $E|$V = $E|$V, $V = $E, $L|$V, $V, $V = $L|local $N = $E|local $N, $N = $L|local $N|out($L)|keep(function() return $V end)|` +
		`keep(function() $V = 5 end)|local $N = function() return $V end keep($N)|local function $N() return $V end keep($N)`
	if g.inLoop {
		choices += `|if $E then break end|do break end`
	}
	if depth > 0 {
		choices += `|if $E then $B end|if $E then $B elseif $E then $B else $B end|do $B end|for $N = 1, 2 do $R end|for $N = n($E) % 3, "0", -1 do $R end|` +
			`for $N in pairs({1, 2}) do $R end|for $N, $N in next, {1, 2} do $R end|for $N, $N, $N, $N in t:self():steps() do $R end|for $N in steps, $E do $R end|` +
			`while ($E) and more() do $R end|while true do if not more() then break end $R end|repeat $R until $E or not more()|while false do $R end|` +
			`out((function(p, ...) $F return $L end)($L))|out((pcall(function(...) $F error() end)))|if $E then return $L end|` +
			`do local co = coroutine.wrap(function(...) $F $V, $V = coroutine.yield($L) $F out(coroutine.yield()) return coroutine.yield($L) end) out(co($L)) out(pcall(co, $E) and 1) pcall(co) out((pcall(co, $L))) end`
	}
	block := func(g generator) func() string {
		return func() string { return g.several(3, "\n", func() string { return g.statement(depth - 1) }) }
	}
	return fill(g.pick(choices), map[string]func() string{
		"E": value, "V": g.variable, "N": func() string { return g.pick("a|b|c") }, "B": block(g), "R": block(loop), "F": block(function),
		"L": func() string { return strings.TrimSuffix(value()+", "+g.several(2, ", ", value), ", ") },
	}) + ";"
}

func (g generator) program() string {
	return `local u, fuel, kept, t = 3, 12, {}, {}
function many(...) return ... end
function none() end
ID = 1500
function n(x) return type(x) == "number" and x or 4 end
function more() fuel = fuel - 1 return fuel > 0 end
function steps(state, last) if more() then return 1, state, last end end
function keep(f) kept[#kept + 1] = f end
t.method, t.self = function(_, ...) return ... end, many
function t:steps() return steps, "state" end
out((function(p, ...) local a, b = 1
` + g.several(6, "\n", func() string { return g.statement(2) }) + `
out(a, b, c, p) end)(5, 6, 7))
for _, f in ipairs(kept) do out(f()) end
return u, G, t.x, t[1]`
}
