package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The second sentence is what the Mozilla Public License, the MySQL driver's, asks of a program.
const noticesIntroduction = `These programs contain the software below, unchanged, under the licences that follow.
The source code of each is at the address that is its name, and "go mod download NAME@VERSION" fetches it.
`

var noticeFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([.-].*)?$`)

// notices returns the licences of Go and of every module that the platform's programs are built from.
func notices(ctx context.Context, p platform) ([]byte, error) {
	args := []string{"list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}\t{{.Dir}}{{end}}{{end}}"}
	for _, program := range programs {
		args = append(args, program.pkg)
	}
	listed, err := p.goCommand(ctx, args...)
	if err != nil {
		return nil, err
	}
	goRoot, err := p.goCommand(ctx, "env", "GOROOT")
	if err != nil {
		return nil, err
	}
	modules := strings.FieldsFunc(listed, func(r rune) bool { return r == '\n' })
	slices.Sort(modules)
	text := bytes.NewBufferString(noticesIntroduction)
	for _, module := range append(slices.Compact(modules), "Go and its standard library (go.dev)\t"+goRoot) {
		name, dir, _ := strings.Cut(module, "\t")
		if err := addNotices(text, name, dir); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

func addNotices(text *bytes.Buffer, name, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !noticeFile.MatchString(e.Name()) })
	if len(entries) == 0 {
		return fmt.Errorf("%s has no licence file in %s", name, dir)
	}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(text, "\n======== %s: %s ========\n\n%s", name, entry.Name(), content)
	}
	return nil
}
