// Command dist builds the download: for each platform an archive with the
// programs, examples, docs and licences, and one file of checksums. Run it in
// the root of the checkout, or through make dist.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A platform is Go's name for a system and a processor, such as linux/amd64.
type platform string

var platforms = []platform{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

func (p platform) isWindows() bool { return strings.HasPrefix(string(p), "windows/") }

// folder is the one folder in the platform's archive.
func (p platform) folder(version string) string {
	return "databucket-" + version + "-" + strings.NewReplacer("/", "-", "darwin", "macos").Replace(string(p))
}

// goCommand runs the go command for the platform, and returns its output.
func (p platform) goCommand(ctx context.Context, args ...string) (string, error) {
	system, processor, _ := strings.Cut(string(p), "/")
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+processor, "CGO_ENABLED=0")
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("go %s: %w\n%s", args[0], err, failed.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

var programs = []struct{ name, pkg string }{
	{"databucket", "./cmd/databucket"},
	{"databucket-world", "./cmd/databucket-world"},
}

// copied are the files and folders of the checkout that every archive has.
var copied = []struct{ name, source string }{
	{"LICENSE", "LICENSE"},
	{"README.md", "README.md"},
	{"CHANGELOG.md", "CHANGELOG.md"},
	{"docs", "docs"},
	{"scripts", "cmd/databucket-world/scripts"},
	{"tests", "cmd/databucket-world/tests"},
	{"definitions/databucket.d.lua", "multistate/databucket.d.lua"},
	{"definitions/world.d.lua", "cmd/databucket-world/world.d.lua"},
}

const checksumsFile = "SHA256SUMS"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// validVersion is safe in a file's name and in the linker's flags.
var validVersion = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+_-]*$`)

func run(ctx context.Context, args []string, progress io.Writer) error {
	flags := flag.NewFlagSet("dist", flag.ContinueOnError)
	flags.SetOutput(progress)
	version := flags.String("version", "", "the version, such as v1.2.0")
	out := flags.String("out", "dist", "the folder for the archives")
	only := flags.String("only", "", "build only this platform, such as windows/amd64")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen := platforms
	if *only != "" {
		chosen = []platform{platform(*only)}
	}
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !validVersion.MatchString(*version):
		return fmt.Errorf("the version must be letters, digits and . + _ -, not %q", *version)
	case !slices.Contains(platforms, chosen[0]):
		return fmt.Errorf("-only must be one of %v, not %q", platforms, *only)
	}

	var common []file
	for _, c := range copied {
		files, err := readFiles(c.name, c.source)
		if err != nil {
			return err
		}
		common = append(common, files...)
	}
	// Nothing is written until every platform has been built.
	var results []file
	var checksums bytes.Buffer
	for _, p := range chosen {
		_, _ = fmt.Fprintln(progress, "dist: building", p)
		archive, err := build(ctx, p, *version, common)
		if err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
		results = append(results, archive)
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(archive.content), archive.name)
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	for _, f := range append(results, file{name: checksumsFile, content: checksums.Bytes()}) {
		if err := os.WriteFile(filepath.Join(*out, f.name), f.content, f.mode()); err != nil {
			return err
		}
	}
	return nil
}

// build returns a platform's archive.
func build(ctx context.Context, p platform, version string, common []file) (file, error) {
	scratch, err := os.MkdirTemp("", "databucket-dist")
	if err != nil {
		return file{}, err
	}
	defer os.RemoveAll(scratch)
	files := slices.Clone(common)
	for _, program := range programs {
		name := program.name
		if p.isWindows() {
			name += ".exe"
		}
		// Windows has no time zone files of the kind that Go reads, so the programs carry their own.
		path := filepath.Join(scratch, name)
		_, err := p.goCommand(ctx, "build", "-trimpath", "-buildvcs=false", "-tags=timetzdata", "-ldflags=-s -w -X main.version="+version, "-o", path, program.pkg)
		if err != nil {
			return file{}, err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return file{}, err
		}
		files = append(files, file{name: name, content: content, executable: true})
	}
	text, err := notices(ctx, p)
	if err != nil {
		return file{}, err
	}
	files = append(files, file{name: "NOTICES.txt", content: text})
	if p.isWindows() {
		return zipArchive(p.folder(version), files)
	}
	return tarArchive(p.folder(version), files)
}
