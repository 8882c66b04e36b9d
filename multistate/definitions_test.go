package multistate

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

// TestDefinitionsAreComplete compares the editor's file with what a state really has.
func TestDefinitionsAreComplete(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile("databucket.d.lua")
	testkit.Must(t, err)
	_, err = luavm.CompileFile(content, "databucket.d.lua")
	testkit.Must(t, err)
	find := func(pattern string) (found []string) {
		for _, m := range regexp.MustCompile("(?m)^"+pattern).FindAllSubmatch(content, -1) {
			found = append(found, string(m[1]))
		}
		return found
	}
	same := func(what string, defined, has []string) {
		t.Helper()
		list := func(names []string) string { return strings.Join(slices.Sorted(slices.Values(names)), " ") }
		testkit.Equal(t, "definitions of "+what, list(defined), list(has))
	}
	keys := func(table *lua.LTable) (names []string) {
		table.ForEach(func(key, _ lua.LValue) { names = append(names, key.String()) })
		return names
	}

	s := newState(&Engine{}, nil)
	s.vm = luavm.New(luavm.Budget{})
	defer s.vm.Close()
	standard := keys(s.vm.L.G.Global)
	s.addGlobals(s.vm.L)
	same("globals", find(`(?:function )?(\w+)(?:\(| = )`), slices.DeleteFunc(keys(s.vm.L.G.Global), func(name string) bool { return slices.Contains(standard, name) }))
	same("eq", find(`function eq\.(\w+)`), keys(s.vm.L.GetGlobal("eq").(*lua.LTable)))

	for k := range kinds {
		class := strings.ToUpper(k.String()[:1]) + k.String()[1:]
		defined := find("function " + class + `:(\w+)`)
		for _, parents := range find("---@class " + class + ": (.+)") {
			for parent := range strings.SplitSeq(parents, ",") {
				defined = append(defined, find("function "+strings.TrimSpace(parent)+`:(\w+)`)...)
			}
		}
		same(class, defined, slices.Collect(maps.Keys(methodsOf(k))))
	}

	events := map[family][]string{}
	for _, e := range slices.Concat(worldEvents, mapEvents) {
		if id := fmt.Sprint(e.id); !slices.Contains(events[e.family], id) {
			events[e.family] = append(events[e.family], id)
		}
	}
	for family, alias := range map[family]string{serverEvents: "ServerEvent", playerEvents: "PlayerEvent"} {
		lines := find("---@alias " + alias + `((?:\s+---\|.*)+)`)[0]
		same(alias, regexp.MustCompile(`\d+`).FindAllString(lines, -1), events[family])
	}
}
