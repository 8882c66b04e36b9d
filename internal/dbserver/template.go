package dbserver

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// templateVariable names a Template's folder.
const templateVariable = "DATABUCKET_TEST_TEMPLATE"

// A Template is the files of a server that has never run. Copying them takes a
// fraction of the time that making them does.
type Template struct{ server *Server }

// NewTemplate makes one for the program that Start would start.
func NewTemplate(ctx context.Context) (*Template, error) {
	in, err := findInstall(ctx)
	if err != nil {
		return nil, err
	}
	s := &Server{install: in}
	if err = s.initialize(ctx); err == nil {
		err = os.WriteFile(s.path("program"), []byte(in.binary), 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return &Template{s}, nil
}

// Use makes the servers of this process and its children start from t.
func (t *Template) Use() error { return os.Setenv(templateVariable, t.server.dir) }

// Remove deletes its files.
func (t *Template) Remove() error { return t.server.Stop() }

// copyTemplate reports false if there is none for this server's program.
func (s *Server) copyTemplate() (bool, error) {
	dir := os.Getenv(templateVariable)
	if dir == "" || s.asNobody {
		return false, nil
	}
	if program, err := os.ReadFile(filepath.Join(dir, "program")); err != nil || string(program) != s.install.binary {
		return false, err
	}
	if err := os.CopyFS(s.path("data"), os.DirFS(filepath.Join(dir, "data"))); err != nil {
		return false, err
	}
	// MySQL keeps its identity here, and makes a new one if it finds none.
	if err := os.Remove(s.path("data/auto.cnf")); !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	return true, nil
}
