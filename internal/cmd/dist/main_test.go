package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
)

func TestBadInputWritesNothing(t *testing.T) {
	out := filepath.Join(t.TempDir(), "dist")
	for complaint, args := range map[string][]string{
		`not ""`:               nil,
		`not "v1 -X main.x=y"`: {"-version", "v1 -X main.x=y"},
		`not "../v1"`:          {"-version", "../v1"},
		`not "plan9/386"`:      {"-version", "v1", "-only", "plan9/386"},
		`argument "v1"`:        {"v1"},
		"LICENSE":              {"-version", "v1"}, // this is not the root of the checkout
	} {
		testkit.Fails(t, run(t.Context(), append([]string{"-out", out}, args...), io.Discard), complaint)
	}
	_, err := os.Stat(out)
	testkit.Is(t, err, os.ErrNotExist)
}

func TestAModuleNeedsALicence(t *testing.T) {
	dir, text := t.TempDir(), new(bytes.Buffer)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "README.md"), []byte("hello"), 0o600))
	testkit.Fails(t, addNotices(text, "example.com/m@v1", dir), "example.com/m@v1 has no licence file")
	for _, name := range []string{"LICENSE.txt", "NOTICE"} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte("words of "+name), 0o600))
	}
	testkit.Must(t, addNotices(text, "example.com/m@v1", dir))
	testkit.Contains(t, text.String(), "example.com/m@v1", "words of LICENSE.txt", "words of NOTICE")
}
