package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// runTests runs each test and reports it. It fails if any does.
func runTests(ctx context.Context, dsn string, o options, stdout, stderr io.Writer) (err error) {
	files, err := findTests(o)
	if err != nil {
		return fmt.Errorf("-test: %w", err)
	}
	server, stop, err := findServer(ctx, dsn)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	failed := 0
	for _, file := range files {
		t := newLuaTest(file, o.diff, stderr)
		if err := errors.Join(t.run(ctx, o, server), ctx.Err()); err != nil {
			return err
		}
		if len(t.failures) > 0 {
			failed++
		}
		if _, err := fmt.Fprintln(stdout, t.report()); err != nil {
			return err
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d tests failed", failed, len(files))
	}
	_, err = fmt.Fprintf(stdout, "%d of %[1]d tests passed\n", len(files))
	return err
}

func (t *luaTest) report() string {
	if len(t.failures) == 0 {
		return "ok   " + t.file
	}
	lines := []string{"FAIL " + t.file}
	for _, failure := range t.failures {
		lines = append(lines, indent(failure.Error()))
	}
	if output := strings.TrimSuffix(t.output.String(), "\n"); output != "" {
		lines = append(lines, indent("printed:\n"+indent(output)))
	}
	return strings.Join(lines, "\n")
}

// findTests lists the .lua files in and below the tests' folder, less hidden
// ones. It follows links, as the search for scripts does.
func findTests(o options) (files []string, err error) {
	folder := folderWithout{os.DirFS(o.tests), o.folders}
	isFolder := func(name string) bool {
		info, err := fs.Stat(folder, name)
		return err == nil && info.IsDir()
	}
	var step fs.WalkDirFunc
	step = func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(path.Base(name), "."); {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && entry.Type() == fs.ModeSymlink && isFolder(name):
			return fs.WalkDir(folder, name, step)
		case !hidden && !entry.IsDir() && strings.EqualFold(path.Ext(name), ".lua"):
			files = append(files, filepath.Join(o.tests, name))
		}
		return nil
	}
	err = fs.WalkDir(folder, ".", step)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no .lua files", o.tests)
	}
	return files, err
}
