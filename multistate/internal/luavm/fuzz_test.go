package luavm

import (
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// fuzzed returns a way to call a Lua function under a short budget. A Lua error
// is an answer. A panic in Go is a failure, and so is a hang, by the fuzzer's clock.
func fuzzed(f *testing.F, source string) func(t *testing.T, args ...lua.LValue) {
	proto, err := Compile(source, "fuzz.lua")
	if err != nil {
		f.Fatal(err)
	}
	vm := New(Budget{20 * time.Millisecond, time.Hour})
	f.Cleanup(vm.Close)
	return func(t *testing.T, args ...lua.LValue) {
		_, _, failure := vm.Call(vm.L.NewFunctionFromProto(proto), args...)
		if failure != nil && (failure.GoStack != "" || strings.Contains(failure.Message, "broken:")) {
			t.Fatal(failure.Message, failure.GoStack)
		}
	}
}

func FuzzPattern(f *testing.F) {
	call := fuzzed(f, `local text, pattern, replacement, from = ...
		local first, last = text:find(pattern, from)
		assert(not first or first >= 1 and last >= first - 1 and last <= #text, "broken: find")
		assert(text:gsub(pattern, "%0") == text, "broken: gsub")
		for _ in text:gmatch(pattern) do end
		return text:match(pattern, from), text:gsub(pattern, replacement)`)
	f.Add("THE (quick) fox", "%f[%a](%w+)()%s*%b()", "%1%2", 1)
	f.Add(strings.Repeat("a", 40), strings.Repeat("a*", 40)+"b", "%", -3)
	f.Add("a]-", "^([^]%-a-z]-)%1$", "", 9)
	f.Fuzz(func(t *testing.T, text, pattern, replacement string, from int) {
		call(t, lua.LString(text), lua.LString(pattern), lua.LString(replacement), lua.LNumber(from))
	})
}

func FuzzFormat(f *testing.F) {
	call := fuzzed(f, `local format, text, x = ...
		assert(loadstring(("return %q"):format(text))() == text, "broken: %q")
		assert(x - x ~= 0 or tonumber(("%.17g"):format(x)) == x, "broken: %.17g")
		return format:format(x, text, x, x)`)
	f.Add("%#-12.3g %5.2s %+05d %#x", "\x00\r\n\\300", 1234.5)
	f.Add("%99.99f%q%c%#.0e%", "--[[", -1e308)
	f.Fuzz(func(t *testing.T, format, text string, x float64) {
		call(t, lua.LString(format), lua.LString(text), lua.LNumber(x))
	})
}
