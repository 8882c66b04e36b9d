//go:build install

// Package installtest follows the README's install steps as a user would. It
// fetches modules, so it is behind a build tag: run make test-install.
package installtest

import (
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// block returns the first fenced block of a language after a heading.
func block(t *testing.T, readme, heading, language string) string {
	_, section, _ := strings.Cut(readme, heading+"\n")
	_, rest, _ := strings.Cut(section, "```"+language+"\n")
	code, _, found := strings.Cut(rest, "```")
	if !found {
		t.Fatalf("the README has no %s block under %q", language, heading)
	}
	return code
}

func TestReadme(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	testkit.Must(t, err)
	readme, err := os.ReadFile(filepath.Join(checkout, "README.md"))
	testkit.Must(t, err)
	program := block(t, string(readme), "# databucket", "go")
	formatted, err := format.Source([]byte(program))
	testkit.Must(t, err)
	testkit.Equal(t, "the program after gofmt", string(formatted), program)

	db := testkit.Old(t, "2018", "utf8mb4_general_ci")
	db.Do("INSERT INTO data_buckets (`key`, value) VALUES ('character-42-flag', 'kept'), ('kills', '6')")
	clone, folder := t.TempDir(), t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(folder, "main.go"), []byte(program), 0o600))
	shell := func(script string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Stderr = folder, t.Output()
		cmd.Env = append(os.Environ(), "CHECKOUT="+checkout, "CLONE="+clone, "DATABUCKET_DSN="+db.DSN)
		out, err := cmd.Output()
		testkit.Must(t, err)
		return string(out)
	}
	// A repository of its own has the files as they are now, committed or not.
	shell(`cd "$CLONE"; tar -C "$CHECKOUT" --exclude=.git -cf - . | tar --no-same-owner -xf -; git init -q -b main; git add -A
		git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm snapshot`)

	out := shell(block(t, string(readme), "## Install", "sh"))
	testkit.Contains(t, out, "Era found: 2018", "Migrated", "yes true <nil>\n7 <nil>\n")
	testkit.Equal(t, "the old row", shell("./databucket get client:42 flag"), "kept\n")
}
