package luavm

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/internal/testkit"
)

var (
	chunkCount = flag.Int("chunks", 12000, "how many chunks to generate")
	chunkSeed  = flag.Uint64("seed", 1, "their seed")
)

// ours runs chunks through testdata/driver.lua.
func ours(t *testing.T, chunks []string) (results []string) {
	t.Helper()
	driver, err := os.ReadFile("testdata/driver.lua")
	testkit.Must(t, err)
	proto, err := Compile(string(driver), "driver.lua")
	testkit.Must(t, err)
	vm := newVM(t)
	run, _, _ := vm.Call(vm.L.NewFunctionFromProto(proto))
	for _, chunk := range chunks {
		result, _, failure := vm.Call(run.(*lua.LFunction), lua.LString(chunk))
		if failure != nil {
			t.Fatalf("%s\nfails with %+v", chunk, failure)
		}
		results = append(results, result.String())
	}
	return results
}

// theirs does the same under the program that DATABUCKET_TEST_LUA names.
func theirs(t *testing.T, chunks []string) []string {
	t.Helper()
	program := os.Getenv("DATABUCKET_TEST_LUA")
	if program == "" {
		t.Skip("`make test-lua` runs this beside lua5.1")
	}
	var input strings.Builder
	for _, chunk := range chunks {
		fmt.Fprintf(&input, "%d\n%s", len(chunk), chunk)
	}
	cmd := exec.CommandContext(t.Context(), program, "testdata/driver.lua")
	cmd.Stdin, cmd.Stderr = strings.NewReader(input.String()), t.Output()
	out, err := cmd.Output()
	testkit.Must(t, err)
	return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
}

func compare(t *testing.T, chunks, got, want []string) {
	t.Helper()
	testkit.Equal(t, "results", len(got), len(want))
	differences := 0
	for i, chunk := range chunks {
		if got[i] != want[i] {
			differences++
			if differences <= 10 {
				t.Errorf("%s\n got %.700s\nwant %.700s", chunk, got[i], want[i])
			}
		}
	}
	t.Logf("%d differences in %d chunks", differences, len(chunks))
}

// cases returns the chunks of testdata/cases.tsv, and what Lua 5.1 gives for each.
func cases(t *testing.T) (chunks, results []string) {
	t.Helper()
	text, err := os.ReadFile("testdata/cases.tsv")
	testkit.Must(t, err)
	for line := range strings.Lines(string(text)) {
		chunk, result, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		chunks, results = append(chunks, chunk), append(results, result)
	}
	return chunks, results
}

func TestCases(t *testing.T) {
	t.Parallel()
	chunks, want := cases(t)
	compare(t, chunks, ours(t, chunks), want)
}

func TestLuaAgreesWithTheCases(t *testing.T) {
	t.Parallel()
	chunks, want := cases(t)
	compare(t, chunks, theirs(t, chunks), want)
}

// twoSpellings is «ours¦theirs», for what Lua 5.1 must write in another way.
var twoSpellings = regexp.MustCompile(`«([^¦]*)¦([^»]*)»`)

func spell(chunks []string, which string) (spelled []string) {
	for _, chunk := range chunks {
		spelled = append(spelled, twoSpellings.ReplaceAllString(chunk, which))
	}
	return spelled
}

func TestLuaAgreesOnGeneratedChunks(t *testing.T) {
	t.Parallel()
	g := generator{Rand: rand.New(rand.NewPCG(*chunkSeed, 0))}
	kinds := []func() string{g.format, g.pattern, g.libraryCall, g.tableOperations, g.constructor, g.program,
		g.sparseTable, g.slotLoops, g.itemIDs, g.sideEffects, g.jumps, g.stackInspection}
	chunks := make([]string, *chunkCount)
	for i := range chunks {
		chunks[i] = kinds[i%len(kinds)]()
	}
	want := theirs(t, spell(chunks, "$2"))
	chunks = spell(chunks, "$1")
	compare(t, chunks, ours(t, chunks), want)
	// A generator whose chunks merely fail would prove nothing.
	for kind := range kinds {
		failed := 0
		for i := kind; i < len(want); i += len(kinds) {
			if want[i] == "error" || want[i] == "syntax error" {
				failed++
			}
		}
		if failed > len(want)/len(kinds)/2 {
			t.Errorf("%d chunks of kind %d gave nothing but an error", failed, kind)
		}
	}
}
