//go:build install

package main

import (
	"archive/zip"
	"debug/buildinfo"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

var only = flag.String("only", "", "check only this platform")

func TestMain(m *testing.M) { testkit.Main(m) }

const testVersion = "v9.8.7-test"

func command(t *testing.T, dir, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	return cmd
}

func succeeds(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// TestDownload builds every archive, and runs the programs in the one for this machine.
func TestDownload(t *testing.T) {
	t.Chdir("../../..")
	out, here := t.TempDir(), platform(runtime.GOOS+"/"+runtime.GOARCH)
	testkit.Must(t, run(t.Context(), []string{"-version", testVersion, "-out", out, "-only", *only}, t.Output()))
	chosen := platforms
	if *only != "" {
		chosen = []platform{platform(*only)}
	}
	testkit.Equal(t, "checksums that match", strings.Count(succeeds(t, command(t, out, "sha256sum", "-c", checksumsFile)), ": OK"), len(chosen))
	for _, p := range chosen {
		t.Run(string(p), func(t *testing.T) {
			folder := unpack(t, p, out)
			checkContents(t, p, folder)
			if p == here {
				use(t, folder)
			}
		})
	}
}

func unpack(t *testing.T, p platform, out string) string {
	dir, archive := t.TempDir(), filepath.Join(out, p.folder(testVersion))
	if p.isWindows() {
		files, err := zip.OpenReader(archive + ".zip")
		testkit.Must(t, err)
		testkit.Must(t, os.CopyFS(dir, files))
		testkit.Must(t, files.Close())
	} else {
		succeeds(t, command(t, dir, "tar", "-xzf", archive+".tar.gz"))
	}
	return filepath.Join(dir, p.folder(testVersion))
}

// checkContents asks the programs themselves what they were built for, and from.
func checkContents(t *testing.T, p platform, folder string) {
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(folder, name))
		testkit.Must(t, err)
		return string(content)
	}
	testkit.Contains(t, read("LICENSE"), "The databucket authors")
	testkit.Contains(t, read("CHANGELOG.md"), "databucket_locks")
	testkit.Contains(t, read("definitions/databucket.d.lua"), "RegisterServerEvent")
	testkit.Contains(t, read("docs/download.md"), checksumsFile)
	notices := read("NOTICES.txt")
	testkit.Contains(t, notices, "Mozilla Public License", "Go and its standard library")
	for _, name := range []string{"databucket", "databucket-world"} {
		if p.isWindows() {
			name += ".exe"
		}
		program := read(name)
		testkit.Equal(t, name+" has the version", strings.Contains(program, testVersion), true)
		info, err := buildinfo.Read(strings.NewReader(program))
		testkit.Must(t, err)
		system, processor, _ := strings.Cut(string(p), "/")
		testkit.Contains(t, info.String(), "GOOS="+system, "GOARCH="+processor, "CGO_ENABLED=0", "-trimpath=true")
		for _, module := range info.Deps {
			testkit.Equal(t, "a notice for "+module.Path, strings.Contains(notices, module.Path+"@"+module.Version), true)
		}
	}
}

// use follows docs/download.md, on a machine with no Go and no other program.
func use(t *testing.T, folder string) {
	db := testkit.Empty(t)
	program := func(name string, args ...string) *exec.Cmd {
		cmd := command(t, folder, filepath.Join(folder, name), args...)
		cmd.Env = []string{"DATABUCKET_DSN=" + db.DSN}
		return cmd
	}
	testkit.Equal(t, "version", succeeds(t, program("databucket", "version")), "databucket "+testVersion+"\n")
	testkit.Contains(t, succeeds(t, program("databucket-world", "-version")), testVersion)

	succeeds(t, program("databucket", "migrate"))
	succeeds(t, program("databucket", "doctor"))
	succeeds(t, program("databucket", "set", "client:42", "flag", "yes"))
	testkit.Equal(t, "the row", db.Text("SELECT value FROM data_buckets WHERE character_id = 42"), "yes")

	succeeds(t, program("databucket-world", "-scripts", "scripts", "-test", "tests"))
	testkit.Equal(t, "rows after the tests", db.Text("SELECT COUNT(*) FROM data_buckets"), "1")
	testkit.Must(t, os.WriteFile(filepath.Join(folder, "scripts", "mine.lua"), []byte(`eq.set_data("from_lua", "hello")`), 0o600))
	succeeds(t, program("databucket-world", "-scripts", "scripts", "-ticks", "2"))
	testkit.Equal(t, "a script's write", succeeds(t, program("databucket", "get", "global", "from_lua")), "hello\n")

	testkit.Must(t, os.WriteFile(filepath.Join(folder, "tests", "wrong_test.lua"), []byte("\nassert(false)"), 0o600))
	out, err := program("databucket-world", "-scripts", "scripts", "-test", "tests").CombinedOutput()
	testkit.Fails(t, err, "exit status 1")
	testkit.Contains(t, string(out), "wrong_test.lua:2")
}
