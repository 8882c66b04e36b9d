package web

import (
	"encoding/gob"
	"io"
	"iter"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/scratch"
)

// A row is what a change does to one bucket, or would have done.
type row struct {
	Scope    string
	Key      string
	Now, New history.State
	Unread   bool   // so Now and New say nothing
	Note     string // why it is left, or how it is undone
}

func newRow(scope databucket.Scope, key string, now, new history.State, note string) row {
	return row{Scope: scope.String(), Key: key, Now: now, New: new, Note: note}
}

func (r row) scope() databucket.Scope {
	scope, _ := databucket.ParseScope(r.Scope) // a row with two owners has the zero Scope
	return scope
}

// A rowFile keeps rows in a temporary file, so that previews that wait for an
// answer take no memory. A copy of it can read the rows so far, while the original grows.
type rowFile struct {
	n, size int64
	file    scratch.File
	encoder *gob.Encoder
}

func (f *rowFile) add(r row) (err error) {
	if f.file.File == nil {
		if f.file, err = scratch.New(); err != nil {
			return err
		}
		f.encoder = gob.NewEncoder(f.file)
	}
	if err := f.encoder.Encode(r); err != nil {
		return err
	}
	f.n++
	f.size, err = f.file.Seek(0, io.SeekCurrent)
	return err
}

func (f *rowFile) all() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		decoder := gob.NewDecoder(io.NewSectionReader(f.file, 0, f.size))
		for range f.n {
			var r row
			if err := decoder.Decode(&r); !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// page returns at most pageRows, after so many.
func (f *rowFile) page(skip int64) (rows []row, err error) {
	for r, err := range f.all() {
		if err != nil || len(rows) == pageRows {
			return rows, err
		}
		if skip--; skip < 0 {
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func (f *rowFile) remove() error {
	file := f.file
	if *f = (rowFile{}); file.File == nil {
		return nil
	}
	return file.Close()
}
