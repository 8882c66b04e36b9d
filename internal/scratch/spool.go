package scratch

import (
	"bufio"
	"encoding/gob"
	"io"
	"iter"
	"math"
	"os"
	"sync"
)

// A Spool is a list in a temporary file, so that memory does not grow with its
// length. Items are stored with encoding/gob. The zero Spool is empty and ready,
// and it is safe for concurrent use. Close it.
type Spool[T any] struct {
	mu      sync.Mutex
	file    File // made by the first Add
	buffer  *bufio.Writer
	encoder *gob.Encoder
	length  int64
	closed  bool
}

// Add appends an item.
func (s *Spool[T]) Add(item T) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return os.ErrClosed
	}
	if s.encoder == nil {
		file, err := New()
		if err != nil {
			return err
		}
		s.file, s.buffer = file, bufio.NewWriterSize(file, 1<<16)
		s.encoder = gob.NewEncoder(s.buffer)
	}
	if err := s.encoder.Encode(&item); err != nil {
		return err
	}
	s.length++
	return nil
}

// Len returns how many items have been added.
func (s *Spool[T]) Len() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.length
}

// All yields the items that were added before the loop began. An error ends it.
func (s *Spool[T]) All() iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		file, length, err := s.flush()
		if err != nil {
			var none T
			yield(none, err)
			return
		}
		decoder := gob.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(file, 0, math.MaxInt64), 1<<16))
		for range length {
			var item T
			if err := decoder.Decode(&item); !yield(item, err) || err != nil {
				return
			}
		}
	}
}

func (s *Spool[T]) flush() (_ File, length int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		err = os.ErrClosed
	} else if s.buffer != nil {
		err = s.buffer.Flush()
	}
	return s.file, s.length, err
}

// EachRun visits the items in runs, until visit fails. begins says whether an item
// begins a new run, and is never given an empty one. visit must not keep its slice.
func (s *Spool[T]) EachRun(begins func(run []T, next T) bool, visit func(run []T) error) error {
	var run []T
	for next, err := range s.All() {
		if err == nil && len(run) > 0 && begins(run, next) {
			err, run = visit(run), run[:0]
		}
		if err != nil {
			return err
		}
		run = append(run, next)
	}
	if len(run) == 0 {
		return nil
	}
	return visit(run)
}

// Close removes the file. It is safe to repeat. Add and All then fail with [os.ErrClosed].
func (s *Spool[T]) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := !s.closed && s.encoder != nil
	if s.closed = true; !open {
		return nil
	}
	return s.file.Close()
}
