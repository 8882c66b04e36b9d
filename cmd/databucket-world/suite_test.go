package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

// writeFiles returns a new folder that has them.
func writeFiles(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		testkit.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

// Among these is the daily reward, which changes nothing when it fails and then pays once.
func TestOwnLuaTests(t *testing.T) {
	t.Parallel()
	db := testkit.Empty(t)
	dsn := db.DSN
	for _, mode := range []string{"multi", "compat"} {
		var out strings.Builder
		err := run(t.Context(), dsn, []string{"-test", "tests", "-mode", mode, "-budget", "1m"}, &out, &out)
		testkit.Equal(t, "output", filepath.ToSlash(out.String()), "ok   tests/reward.lua\nok   tests/trade.lua\n2 of 2 tests passed\n")
		testkit.Must(t, err)
	}
	testkit.Equal(t, "tables in the DSN's own database", db.Text("SHOW TABLES"), "")
}

func TestTheManualsTestPasses(t *testing.T) {
	t.Parallel()
	dsn := testkit.Empty(t).DSN
	page, err := os.ReadFile("../../docs/testing-scripts.md")
	testkit.Must(t, err)
	example := regexp.MustCompile("(?s)```lua(.*?)```").FindSubmatch(page)[1]
	dir := writeFiles(t, map[string]string{"example.lua": string(example)})
	testkit.Must(t, run(t.Context(), dsn, []string{"-test", dir, "-budget", "1m"}, t.Output(), t.Output()))
}

func TestAuthorsTests(t *testing.T) {
	dsn := testkit.Empty(t).DSN
	t.Chdir(writeFiles(t, map[string]string{
		"quest.lua": `local words = require("my.words")
			RegisterPlayerEvent(18, function(_, player, text) return true, words[text]:upper() end)
			RegisterPlayerEvent(4, function(_, player) print("bye", player:GetName()) end)
			RegisterServerEvent(21, function(_, map) print("in", map:GetMapId(), map:GetInstanceId()) end)
			if not GetStateMap() then eq.watch_data("event", function(_, value) print("event [" .. value .. "]") end) end`,
		"lib/my/words/init.lua": `assert(... == "my.words") return {hi = "hello"}`,
		"my tests/.hidden.lua":  "(",
		"my tests/1 passes.lua": "\ufeff" + `eq.set_data("event", "on", "H1")
			local player = world.login(5)
			assert(select(2, world.chat(player, "hi")) == "HELLO")
			world.move(player, 33, 7)
			world.logout(player)
			local began = os.time()
			world.tick(4, 500)
			world.advance("H1")
			world.tick()
			assert(os.time() - began == 3602)
			assert(world.printed() == "in\t0\t0\nin\t33\t7\nbye\tPlayer5\nevent [on]\nevent []")
			eq.set_data("left over", 1)`,
		"my tests/2 fresh.LUA": `assert(eq.get_data("left over") == "")`,
		"my tests/3 ticks.lua": `eq.set_data("event", "on", 1)
			world.tick(19)
			assert(world.printed() == "event [on]")
			world.tick()
			assert(world.printed() == "event []")`,
		"my tests/gone.lua":       "local p = world.login(1)\nworld.logout(p)\nworld.logout(p)",
		"my tests/half.lua":       "world.advance(0.5)",
		"my tests/assert.lua":     "print('so far')\r\nworld.tick()\r\nassert(1 == 2)\r\n",
		"my tests/deep/index.lua": "local t\nlocal x = t.field",
		"my tests/handler.lua":    `world.chat(world.login(1), "unknown")`,
		"my tests/map.lua":        "\nworld.login(1, 99)",
		"my tests/player.lua":     "\n\nworld.logout(1)",
		"my tests/syntax.lua":     "\nif",
	}))
	var out strings.Builder
	err := run(t.Context(), dsn, []string{"-scripts", ".", "-lib", "lib", "-test", "my tests", "-mode", "multi", "-budget", "1m"}, &out, &out)
	t.Log(out.String())
	testkit.Fails(t, err, "8 of 11 tests failed")
	testkit.Contains(t, filepath.ToSlash(out.String()),
		"ok   my tests/1 passes.lua\nok   my tests/2 fresh.LUA\nok   my tests/3 ticks.lua\n",
		"my tests/gone.lua:3: this player has gone", "my tests/half.lua:1: the time in seconds must be a whole number",
		"FAIL my tests/assert.lua\n    my tests/assert.lua:3: assertion failed!", "printed:\n        so far\n",
		"FAIL my tests/deep/index.lua\n    my tests/deep/index.lua:2: attempt to index",
		"FAIL my tests/handler.lua\n    quest.lua:2: attempt to index",
		"FAIL my tests/map.lua\n    my tests/map.lua:2: world.login: there is no map 99:0",
		"FAIL my tests/player.lua\n    my tests/player.lua:3: want a player",
		"FAIL my tests/syntax.lua\n    my tests/syntax.lua:2:")

	for want, args := range map[string][]string{
		"has no .lua files": {"-test", t.TempDir()}, "-test:": {"-test", "absent"}, "-lib:": {"-lib", "quest.lua"}, "of their own": {"-scripts", ".", "-test", "."},
	} {
		testkit.Fails(t, run(t.Context(), dsn, args, &out, &out), want)
	}
}

func TestATestCanUseQueuedCalls(t *testing.T) {
	t.Parallel()
	dsn := testkit.Empty(t).DSN
	scripts := writeFiles(t, map[string]string{"a.lua": `
		RegisterServerEvent(23, function(_, map) for _, p in ipairs(map:GetPlayers()) do p:QueueIncrBucket("ticks", 1, "H1") end end)`})
	tests := writeFiles(t, map[string]string{
		"passes.lua": `local player = world.login(1)
			world.tick(3)
			assert(player:GetBucket("ticks") == "3")
			world.advance("H2")
			world.tick()
			world.logout(player)
			assert(eq.character(1):GetBucket("ticks") == "1")
			eq.set_data("k", "text") eq.queue_incr_data("k")
			assert(world.errors()[1]:find("not an integer"))`,
		"drops.lua": `eq.set_data("k", "text") eq.queue_incr_data("k")`,
	})
	var out strings.Builder
	testkit.Fails(t, run(t.Context(), dsn, []string{"-scripts", scripts, "-test", tests, "-budget", "1m"}, &out, &out), "1 of 2 tests failed")
	testkit.Contains(t, out.String(), "FAIL "+filepath.Join(tests, "drops.lua"), "not an integer")
}

func TestATestThatNeverEnds(t *testing.T) {
	t.Parallel()
	dsn := testkit.Empty(t).DSN
	dir := writeFiles(t, map[string]string{"spin.lua": "\nwhile true do end"})
	var out strings.Builder
	testkit.Fails(t, run(t.Context(), dsn, []string{"-scripts", t.TempDir(), "-test", dir}, &out, &out), "1 of 1 tests failed")
	testkit.Contains(t, out.String(), "spin.lua:2: the script ran past its time budget")
}

func TestALinkedFolderOfTestsIsRun(t *testing.T) {
	t.Parallel()
	dsn := testkit.Empty(t).DSN
	dir := writeFiles(t, map[string]string{"passes.lua": ""})
	testkit.Must(t, os.Symlink(writeFiles(t, map[string]string{"fails.lua": "assert(false)"}), filepath.Join(dir, "linked")))
	testkit.Fails(t, run(t.Context(), dsn, []string{"-test", dir, "-budget", "1m"}, t.Output(), t.Output()), "1 of 2 tests failed")
}

func TestAScriptsErrorFailsTheRun(t *testing.T) {
	t.Parallel()
	dsn := testkit.Empty(t).DSN
	dir := writeFiles(t, map[string]string{"a.lua": "RegisterServerEvent(13, function()\n assert(false, 'oops')\nend)"})
	var out, log strings.Builder
	testkit.Fails(t, run(t.Context(), dsn, []string{"-scripts", dir, "-ticks", "2"}, &out, &log), "script errors: 2")
	testkit.Contains(t, log.String(), "at=a.lua:2", "oops", "\n    stack traceback:\n")

	testkit.Must(t, run(t.Context(), dsn, []string{"-version"}, &out, &log))
	testkit.Equal(t, "output", out.String(), "databucket-world development\n")
}

func TestDefinitionsAreComplete(t *testing.T) {
	t.Parallel()
	definitions, err := os.ReadFile("world.d.lua")
	testkit.Must(t, err)
	functions := func(source string) string {
		return strings.Join(slices.Sorted(slices.Values(regexp.MustCompile(`function world\.\w+`).FindAllString(source, -1))), ", ")
	}
	testkit.Contains(t, functions(harness), "world.login")
	testkit.Equal(t, "definitions", functions(string(definitions)), functions(harness))
}
