package luavm

import (
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"
	"golang.org/x/text/encoding/unicode"

	"github.com/databucket/databucket/internal/testkit"
)

func newVM(t *testing.T) *VM {
	vm := New(Budget{time.Hour, time.Hour})
	t.Cleanup(vm.Close)
	vm.L.SetFuncs(vm.L.G.Global, map[string]lua.LGFunction{
		"explode": func(*lua.LState) int { panic("boom") },
		// overrun makes the budget run out now.
		"overrun": func(*lua.LState) int {
			vm.watchdog.expired.Store(&errBudget)
			return 0
		},
	})
	return vm
}

func run(t *testing.T, vm *VM, source string) (string, *Error) {
	t.Helper()
	proto, err := Compile(source, "t.lua")
	testkit.Must(t, err)
	result, _, failure := vm.Call(vm.L.NewFunctionFromProto(proto))
	return result.String(), failure
}

func want(t *testing.T, vm *VM, source, result string) {
	t.Helper()
	got, err := run(t, vm, source)
	if err != nil || got != result {
		t.Errorf("%s\ngives %q (%+v), want %q", source, got, err, result)
	}
}

func wantEach(t *testing.T, cases map[string]string) {
	t.Helper()
	for source, result := range cases {
		want(t, newVM(t), source, result)
	}
}

func TestMultipleAssignment(t *testing.T) {
	t.Parallel()
	const swap = "function() local a, b = 1, 2; a, b = b, a; return a .. b end"
	cases := map[string]string{
		"local a, b, c = 1, 2, 3; a, b, c = c, a, b; return a .. b .. c":                                   "312",
		"local a, b = 0, 1; for _ = 1, 10 do a, b = b, a + b end; return a":                                "55",
		"local t, i = {}, 1; i, t[i] = i + 1, 20; return t[1] .. i":                                        "202",
		"local t = {}; local old = t; t, t.x = {}, 1; return old.x":                                        "1",
		"local t = {1, 2}; t[1], t[2] = t[2], t[1]; return t[1] .. t[2]":                                   "21",
		"local a, b, c = 0, 0, 0; a, b, c = 1, unpack({2}); return a .. b .. tostring(c)":                  "12nil",
		"local a, b = 0, 0; a, b = (unpack({1, 2})); return a .. tostring(b)":                              "1nil",
		"local a, seen = 1; local function f(x) seen = x end; a = 2, f(a); return a .. seen":               "21",
		"local a, b = 1, 2; local function f() return a end; a, b = b, f(); return a .. b":                 "21",
		"local a, b = false, 2; a, b = a or b, a and b; return a .. tostring(b)":                           "2false",
		"local a, b = 1, 2; repeat if a then while a < b do a, b = b, a end end until a; return a..b":      "21",
		"return loadstring('return " + swap + "')()()":                                                     "21",
		"local s = {'return ', '" + swap + "'}; return load(function() return table.remove(s, 1) end)()()": "21",
	}
	for _, place := range []string{"return (%)()", "local f = %; return f()", "g = {f = %}; return g.f()", "return '' .. (nil or %)()",
		"return select(2, pcall(%))", "for _, f in ipairs({%}) do return f() end", "function g() return -(-(%)() + 0) end return g()"} {
		cases[strings.Replace(place, "%", swap, 1)] = "21"
	}
	wantEach(t, cases)
}

func TestProtectedCallsKeepClosuresWhole(t *testing.T) {
	t.Parallel()
	const overwrite = "; (function() local a, b, c, d, e, f = 9, 9, 9, 9, 9, 9 end)(); "
	const shared = "local n = 0; local function add() n = n + 1 end; "
	for _, fail := range []string{"error('x')", "error({})", "explode()", "local x = nil + 1", "local function r() r() end r()"} {
		escape := "function() local kept = 7; get = function() return kept end; " + fail + " end"
		wantEach(t, map[string]string{
			shared + "pcall(function() " + fail + " end); add(); return n":                 "1",
			shared + "xpcall(function() add(); " + fail + " end, add); add(); return n":    "3",
			shared + "pcall(coroutine.wrap(function() " + fail + " end)); add(); return n": "1",
			"pcall(" + escape + ")" + overwrite + "return get()":                           "7",
			"xpcall(" + escape + ", tostring)" + overwrite + "return get()":                "7",
		})
		vm := newVM(t) // and the host's own call
		if _, err := run(t, vm, "("+escape+")()"); err == nil || err.At != "t.lua:1" {
			t.Errorf("%s: %+v", fail, err)
		}
		want(t, vm, "local z"+overwrite+"return get()", "7")
	}
}

func TestErrors(t *testing.T) {
	t.Parallel()
	wantEach(t, map[string]string{
		"return select('#', pcall(function(...) return ... end, 1, nil, nil))":               "4",
		"return select(2, pcall(error, '100%d'))":                                            "100%d",
		"return select(2, pcall(assert, false, {code = 5})).code":                            "5",
		"return select(2, pcall(function() error('x') end))":                                 "t.lua:1: x",
		"local function f() error('x', 2) end\nreturn select(2, pcall(function()\nf() end))": "t.lua:3: x",
		"return select(2, xpcall(function(a) error(a, 0) end, string.upper, 'x'))":           "X",
		"return select(2, xpcall(error, function() error('again', 0) end))":                  "again",
		"return pcall(nil)": "false",
		"return select(2, pcall(setmetatable({}, {__call = function() return 3 end})))":                                                         "3",
		"function deep()\nerror('x') end; return select(2, xpcall(function() deep() end, debug.traceback)):match('t.lua:2: in function .deep')": "t.lua:2: in function 'deep",
		"local function f() return select(2, pcall(f)) end; return f()":                                                                         "stack overflow",
		"local function f() return coroutine.wrap(f)() end; return select(2, pcall(f))":                                                         "stack overflow",
	})
	_, err := run(t, newVM(t), "\nexplode()")
	testkit.Equal(t, "error", err.At+" "+err.Message, "t.lua:2 panic: boom")
	testkit.Contains(t, err.GoStack, "vm_test.go")
}

func TestCoroutines(t *testing.T) {
	t.Parallel()
	wantEach(t, map[string]string{
		"return select(2, pcall(coroutine.running))": "nil",
		"co = coroutine.create(function() return select(2, pcall(coroutine.running)) == co end); return select(2, coroutine.resume(co))":                    "true",
		"co = coroutine.create(function() return coroutine.wrap(function() return coroutine.status(co) end)() end); return select(2, coroutine.resume(co))": "normal",
		"co = coroutine.create(function() return select(3, pcall(coroutine.resume, co)) end); return select(2, coroutine.resume(co))":                       "cannot resume running coroutine",
		"local f = coroutine.wrap(function(a) return coroutine.yield(a + 1) * 2 end); return f(1) .. f(4) .. select(2, pcall(f))":                           "28cannot resume dead coroutine",
		"return coroutine.wrap(function() pcall(error); coroutine.yield('after') end)()":                                                                    "after",
		"return coroutine.wrap(function() return (pcall(coroutine.yield)) end)()":                                                                           "false",
	})
}

func TestCoroutineOutlivesTheCallThatMadeIt(t *testing.T) {
	t.Parallel()
	vm := newVM(t)
	want(t, vm, `count = coroutine.wrap(function() for i = 1, 9 do coroutine.yield(i) end end)
		coroutine.wrap(function() inner = coroutine.wrap(function() return 'alive' end) end)()
		return count()`, "1")
	if _, err := run(t, vm, "overrun() while true do end"); err == nil {
		t.Fatal("no error")
	}
	want(t, vm, "return count() .. inner()", "2alive")
}

func TestBudgetStopsEveryRunaway(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		"while true do end",
		"while true do pcall(function() while true do end end) end",
		"while true do xpcall(function() while true do end end, function() while true do end end) end",
		"while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
		"table.sort({1, 2}, function() while true do end end)",
		"string.find(('a'):rep(60), ('a*'):rep(30) .. 'b')",
		"string.gsub(('a'):rep(1e5), ('.-'):rep(9) .. 'b', '')",
		"table.insert({}, -1e15, 1)",
		"local t = {} for i = 1, 1e3 do t[i] = i end while true do table.sort(t, rawequal) end",
	} {
		vm := newVM(t)
		vm.watchdog.budget.Running = time.Millisecond
		_, err := run(t, vm, source)
		testkit.Equal(t, source, err.Message, "t.lua:1: the script ran past its time budget")
		vm.watchdog.budget.Running = time.Hour
		want(t, vm, "return 'carries on'", "carries on")
	}
}

func TestWaitingHasABudgetOfItsOwn(t *testing.T) {
	t.Parallel()
	for source, spent := range map[string]error{
		"for _ = 1, 5 do wait(10) end run(0.5)":         nil,
		"for _ = 1, 6 do wait(10) end":                  errWaitBudget,
		"wait(10) run(0.5) wait(10) run(0.5) run(0)":    errBudget,
		"pcall(wait, 10) coroutine.wrap(run)(1) run(0)": errBudget,
	} {
		vm := newVM(t)
		vm.watchdog.budget = Budget{Running: time.Hour, Waiting: 60 * time.Hour}
		passHours := func(L *lua.LState) int {
			w := &vm.watchdog
			w.mu.Lock()
			w.since = w.since.Add(-time.Duration(CheckNumber(L, 1) * float64(time.Hour)))
			w.mu.Unlock()
			w.check()
			return 0
		}
		vm.L.SetFuncs(vm.L.G.Global, functions{"run": passHours, "wait": func(L *lua.LState) int {
			vm.Wait()
			return passHours(L)
		}})
		for range 2 { // each call starts anew
			if spent == nil {
				want(t, vm, source, "nil")
			} else if _, err := run(t, vm, source); err == nil || err.Message != "t.lua:1: "+spent.Error() {
				t.Errorf("%s\nends with %v, want %v", source, err, spent)
			}
		}
	}
}

func TestLibrary(t *testing.T) {
	t.Parallel()
	cases := map[string]string{
		"local t = {}; for i = 1, 300000 do t[i] = i % 10 end; return #table.concat(t, ',')": "599999",
		"local t = {}; for i = 1, 8000 do t[i] = i end; return select('#', unpack(t))":       "8000",
		"local function sum(n) return n == 0 and 0 or n + sum(n - 1) end; return sum(900)":   "405450",
	}
	for expression, result := range map[string]string{
		"table.concat({[0] = 'a', 'b', 'c'}, '-', 0, 1)": "a-b", "table.concat({})": "", "(pcall(table.concat, {1, {}}))": "false",
		"tonumber('1e3')": "1000", "tonumber(' -1.5E-1 ')": "-0.15", "tonumber('0x10')": "16", "tonumber('010')": "10", "tonumber('z', 36)": "35",
		"tonumber('')": "nil", "tonumber('1e')": "nil", "tonumber('nan')": "nil", "tonumber('99999999999999999999')": "1e+20",
		"bit.band(0xff, 0x3c, 0x0f)": "12", "bit.bor(1, 2, 4)": "7", "bit.bxor(5, 1)": "4", "bit.bnot(0)": "-1", "bit.tobit(2^32 + 5)": "5",
		"bit.lshift(1, 31)": "-2147483648", "bit.lshift(1, 33)": "2", "bit.rshift(-256, 8)": "16777215", "bit.arshift(-256, 8)": "-1",
		"bit.tohex(bit.rol(0x12345678, 4))": "23456781", "bit.tohex(bit.ror(0x12345678, 4))": "81234567", "bit.tohex(bit.bswap(0x12345678))": "78563412",
		"bit.tohex(-1, -4)": "FFFF", "require('bit') == bit": "true", "os.exit": "nil",
	} {
		cases["return "+expression] = result
	}
	wantEach(t, cases)
}

func TestCompileFile(t *testing.T) {
	t.Parallel()
	const source = "#!/usr/bin/lua\r\nreturn [[é\r\n]] .. debug.getinfo(1, 'l').currentline\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(source)
	testkit.Must(t, err)
	for _, content := range []string{source, "\ufeff" + source, utf16} {
		proto, err := CompileFile([]byte(content), "t.lua")
		testkit.Must(t, err)
		vm := newVM(t)
		result, _, _ := vm.Call(vm.L.NewFunctionFromProto(proto))
		testkit.Equal(t, "result", result.String(), "é\n3")
	}
	for source, place := range map[string]string{
		"\nx = = 1": "t.lua:2:", "\n\nif x then\n": "t.lua:3:", "\nbreak": "t.lua:2:",
		"\ngoto nowhere\nx = 1":            "t.lua:2: no visible label 'nowhere' for <goto>",
		"\ngoto on\nlocal a\n::on:: x = a": "t.lua:2: <goto on> jumps into the scope of local 'a'",
	} {
		_, err := Compile(source, "t.lua")
		testkit.Fails(t, err, place)
	}
}

func TestLazyLibrariesLookOpen(t *testing.T) {
	t.Parallel()
	wantEach(t, map[string]string{
		"return io.type(io.stdout)": "file",
		"return os.exit":            "nil",
		"local n = 0; for _ in pairs(bit) do n = n + 1 end; return n":           "12",
		"return type(rawget(debug, 'traceback')) .. tostring(getmetatable(os))": "functionnil",
		"return next(io) ~= nil": "true",
		"os.time = function() return 7 end; return os.time() .. type(os.date)":                "7function",
		"local b = bit; bit = 5; return b.bor(1, 2) .. bit":                                   "35",
		"return require('os') == os and require('package') == package and os.time() > 0":      "true",
		"return coroutine.wrap(function() coroutine.yield(bit.band(6, 3)) end)()":             "2",
		"package.preload.m = function() return 4 end; return require('m') + package.loaded.m": "8",
		"return math.huge == 1 / 0": "true",
	})
}

func TestStringsAreDecimalInArithmetic(t *testing.T) {
	t.Parallel()
	wantEach(t, map[string]string{
		`return "0715" + 1`: "716",
		`return table.concat({1 - "010", "010" * "2", "010" / 4, "-010" % 3, "010" ^ 2, -"010", " 0x1F " + 0, "1e3" + 0}, " ")`: "-9 20 2.5 2 100 -10 31 1000",
		`return "x" + setmetatable({}, {__add = function(a, b) return a .. type(b) end})`:                                       "xtable",
		`return select(2, pcall(function() return "" + 1 end))`:                                                                 "t.lua:1: attempt to perform arithmetic on a string value",
		`return select(2, pcall(function() return "1" + nil end))`:                                                              "t.lua:1: attempt to perform arithmetic on a nil value",
		`return (pcall(function() return "1_000" + 0 end))`:                                                                     "false",
		`function string.twice(s) return s .. s end; return ("a"):twice():upper()`:                                              "AA",
	})
}

// These are the differences from Lua 5.1 that docs/scripts.md lists.
func TestDeliberateDifferences(t *testing.T) {
	t.Parallel()
	wantEach(t, map[string]string{
		`return 2^53 .. " " .. -123456789012345 .. " " .. 2^53 * 2`: "9007199254740992 -123456789012345 1.8014398509482e+16",
		`return ("%s %s %c%s"):format(nil, true, 0, "\0")`:          "nil true \x00\x00",
		`return tonumber("inf")`:                                    "nil",
		`local n = 0; local function add() n = n + 1 end
		for i = 1, 3 do if i == 2 then goto continue end add() ::continue:: end return n`: "2",
		`local t = {1, 1, 1, 1, 2, 1}; table.sort(t, function(a, b) return a <= b end); return table.concat(t)`:   "111112",
		`return select(2, pcall(loadstring("error('a')"))) .. select(2, pcall(loadstring("error('b')", "name")))`: "<string>:1: aname:1: b",
		`return (pcall(string.rep, "x", 1e12))`: "false",
	})
}

func TestAGotoBackMakesNewLocals(t *testing.T) {
	t.Parallel()
	const again = `local fs, i = {}, 0
		::top:: local x = i
		::retry:: if fs[i] then i = i + 1; if i < 3 then goto top end
		else fs[i] = function() return x end; goto retry end
		return fs[0]() .. fs[1]() .. fs[2]()`
	wantEach(t, map[string]string{again: "012", "do " + again + " end": "012", "for _ = 1, 1 do " + again + " end": "012"})
}

func TestEachStateHasItsOwnRandomNumbers(t *testing.T) {
	t.Parallel()
	one, other := newVM(t), newVM(t)
	first, _ := run(t, one, "math.randomseed(5) return math.random(1e9) .. ' ' .. math.random(1e9)")
	want(t, one, "math.randomseed(5) first = math.random(1e9)", "nil")
	want(t, other, "math.randomseed(6) math.random()", "nil")
	want(t, one, "return first .. ' ' .. math.random(1e9)", first)
}
