package luavm

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"
)

// fileCases returns chunks that each have a file of their own, and what Lua 5.1 gives for them.
func fileCases(t *testing.T) (chunks, results []string) {
	const helpers = `local name = %q
		local function put(...) local f = io.open(name, "w") f:write(...) f:close() end
		local function all() local f = io.open(name) local text = f:read("*a") f:close() return text end
		local function use(mode, fn) local f = assert(io.open(name, mode)) out(fn(f)) f:close() end `
	cases := map[string]string{
		`put("a\nb\n", 1 / 4) use(nil, function(f) return f:read("*line", "*l", "*number", "*all") end)`:                            `"a" "b" 0.25 "";`,
		`put("1\n\n 2\n") use("rt", function(f) return f:read("*n", "*n", "*n", "*n") end)`:                                         `1 2 nil;`,
		`put("abc\nd") use("rb", function(f) return f:read(1), f:read(), f:read(0), f:read(9, 1) end)`:                              `"a" "bc" "" "d" nil;`,
		`put(("x"):rep(9000), "\n\nb") for line in io.lines(name) do out(#line) end`:                                                `9000;0;1;`,
		`put(("x"):rep(9000)) use("r", function(f) for line in f:lines() do out(#line) end return io.type(f) end)`:                  `9000;"file";`,
		`put("a") local next = io.lines(name) out(next(), (next()), (pcall(next)))`:                                                 `"a" nil false;`,
		`put("a\nb\nc") local old = io.input() io.input(name) out(io.read("*line"), io.lines()()) io.input():close() io.input(old)`: `"a" "b";`,
		`put("old and long") io.output(name) io.write("new", 1) io.close() io.output(io.stdout) return all()`:                       `"new1"`,
		`put("abcd") use("r+b", function(f) f:read(1) return f:write("X") end) return all()`:                                        `true;"aXcd"`,
		`use("w+", function(f) f:setvbuf("line") f:setvbuf("full") f:write("ab") f:seek("set") return f:read("*a") end)`:            `"ab";`,
		`return io.open(name), (pcall(io.lines, name)), (pcall(io.read, "")), (pcall(io.write, {})), (pcall(io.close, newproxy()))`: `nil false false false false`,
		`return why(function() io.write("", {}) end), io.write()`:                                                                   `"bad argument #2 to 'write' (string expected, got table)" true`,
		`return (io.close()), io.stderr:close()`:                                                                                    `nil nil "cannot close standard file"`,
	}
	if runtime.GOOS != "windows" {
		cases[`local p = io.popen("cat > '" .. name .. "'", "w") p:write("piped") p:close() return all()`] = `"piped"`
	}
	for chunk, result := range cases {
		chunks, results = append(chunks, fmt.Sprintf(helpers, filepath.Join(t.TempDir(), "file"))+chunk), append(results, result)
	}
	return chunks, results
}

func TestFiles(t *testing.T) {
	t.Parallel()
	chunks, want := fileCases(t)
	compare(t, chunks, ours(t, chunks), want)
}

func TestLuaAgreesOnFiles(t *testing.T) {
	t.Parallel()
	chunks, want := fileCases(t)
	compare(t, chunks, theirs(t, chunks), want)
}
