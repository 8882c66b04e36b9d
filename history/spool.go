package history

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"math"

	"github.com/databucket/databucket/internal/scratch"
)

// A spool is a list in a temporary file, so that memory does not grow with its length.
type spool[T any] struct {
	file    scratch.File
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

func newSpool[T any]() (*spool[T], error) {
	file, err := scratch.New()
	if err != nil {
		return nil, err
	}
	buffer := bufio.NewWriter(file)
	return &spool[T]{file, buffer, gob.NewEncoder(buffer)}, nil
}

func (s *spool[T]) add(item T) error { return s.encoder.Encode(item) }

// finish follows the last add. Then any number of goroutines may read.
func (s *spool[T]) finish() error { return s.buffer.Flush() }

// eachRun visits the list in runs. begins says whether an item begins a new one.
func (s *spool[T]) eachRun(begins func(run []T, next T) bool, visit func(run []T) error) error {
	decoder := gob.NewDecoder(bufio.NewReader(io.NewSectionReader(s.file, 0, math.MaxInt64)))
	var run []T
	for {
		var next T
		err := decoder.Decode(&next)
		end := errors.Is(err, io.EOF)
		if err != nil && !end {
			return err
		}
		if len(run) > 0 && (end || begins(run, next)) {
			if err := visit(run); err != nil {
				return err
			}
			run = run[:0]
		}
		if end {
			return nil
		}
		run = append(run, next)
	}
}

func (s *spool[T]) close() error { return s.file.Close() }
