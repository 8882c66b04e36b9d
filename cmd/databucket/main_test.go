package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

// binary is the real command, which every test runs.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "databucket-command")
	var out []byte
	binary = filepath.Join(dir, "databucket")
	if err == nil {
		out, err = exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput()
	}
	code := 1
	if err == nil {
		code = buckettest.Run(m)
	} else {
		fmt.Fprintln(os.Stderr, err, string(out))
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// An operator has the command and a database.
type operator struct {
	testkit.DB
	t *testing.T
}

func newOperator(t *testing.T) operator { return operator{testkit.Connect(t, buckettest.DSN(t)), t} }

func (o operator) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(o.t.Context(), binary, args...)
	cmd.Env = append(os.Environ(), "DATABUCKET_DSN="+o.DSN, "TZ=UTC")
	return cmd
}

// run fails the test unless the command ends with status.
func (o operator) run(status int, args ...string) (stdout, stderr string) {
	o.t.Helper()
	var out, errs bytes.Buffer
	cmd := o.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		o.t.Fatalf("%q: %v, want status %d\n%s%s", args, err, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func (o operator) prints(want string, args ...string) {
	o.t.Helper()
	out, _ := o.run(0, args...)
	testkit.Equal(o.t, strings.Join(args, " "), out, want)
}

// refuses returns the message of a command that fails and changes nothing.
func (o operator) refuses(args ...string) string {
	o.t.Helper()
	before := o.dump()
	_, message := o.run(2, args...)
	testkit.Equal(o.t, "the table", o.dump(), before)
	return message
}

// dry returns the output of a dry run, which must change nothing.
func (o operator) dry(args ...string) string {
	o.t.Helper()
	before := o.dump()
	out, _ := o.run(0, append(args, "--dry-run")...)
	testkit.Equal(o.t, "the table", o.dump(), before)
	return out
}

// shows compares a table whatever the width of its columns.
func (o operator) shows(want string, args ...string) {
	o.t.Helper()
	out, _ := o.run(0, args...)
	testkit.Equal(o.t, strings.Join(args, " "), regexp.MustCompile(" +").ReplaceAllString(out, " "), want)
}

func (o operator) dump() string { return o.Text("SELECT * FROM data_buckets ORDER BY id") }

func (o operator) file(content string) string {
	path := filepath.Join(o.t.TempDir(), "file")
	testkit.Must(o.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// onTerminal types input, and returns the screen.
func (o operator) onTerminal(status int, input string, args ...string) string {
	o.t.Helper()
	cmd := o.command(args...)
	terminal, err := pty.Start(cmd)
	testkit.Must(o.t, err)
	_, err = io.WriteString(terminal, input)
	testkit.Must(o.t, err)
	screen, _ := io.ReadAll(terminal) // a terminal ends with an error
	_ = cmd.Wait()
	testkit.Must(o.t, terminal.Close())
	testkit.Equal(o.t, "status of "+string(screen), cmd.ProcessState.ExitCode(), status)
	return string(screen)
}

func TestHelpNeedsNoDatabase(t *testing.T) {
	t.Parallel()
	o := operator{t: t}
	for _, name := range strings.Fields("migrate doctor stats get set incr delete purge list export import copy rename history log restore undo erase") {
		help, _ := o.run(0, name, "--help")
		testkit.Contains(t, help, "Examples:", "databucket "+name)
	}
	for want, args := range map[string][]string{"databucket (": {"version"}, "__databucket_": {"completion", "bash"}, "client:": {"__complete", "get", ""}} {
		out, _ := o.run(0, args...)
		testkit.Contains(t, out, want)
	}
	_, message := o.run(2, "get", "global", "k")
	testkit.Contains(t, message, "--dsn", "DATABUCKET_DSN", "--config")
}

func TestAStampedVersion(t *testing.T) {
	defer func() { version = "" }()
	version = "v1.2.3"
	testkit.Equal(t, "version", new(app).root().Version, "v1.2.3")
}

func TestNoErrorShowsAPassword(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	wrong := `nobody:hun"ter2@` + o.DSN[strings.LastIndex(o.DSN, "@")+1:]
	for _, args := range [][]string{
		{"list", "--dsn", wrong}, {"migrate", "--dsn", wrong}, {"doctor", "--dsn", "nobody:hunter2/peq"},
		{"list", wrong}, {wrong, "list"}, {"list", "-dsn=" + wrong}, {"list", "--config", wrong}, {"import", wrong},
		{"list", "--config", o.file(`{"server": {"database": {"password": hunter2}}}`)},
		{"list", "--config", o.file(`{"server": {"database": {"password": ["hunter2"]}}}`)},
	} {
		if message := o.refuses(args...); strings.Contains(message, "ter2") {
			t.Errorf("%q says %s", args, message)
		}
	}
}
