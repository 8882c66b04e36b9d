// Package scratch makes temporary files that do not outlive the process, and keeps long lists in them.
package scratch

import (
	"errors"
	"os"
)

// A File goes when it is closed. Where an open file can be removed, it goes even
// if the process is killed, as it is when its output is piped into head.
type File struct {
	*os.File
	removed bool
}

// New makes an empty file in the temporary folder.
func New() (File, error) {
	file, err := os.CreateTemp("", "databucket-plan-")
	return File{file, err == nil && os.Remove(file.Name()) == nil}, err
}

// Close closes the file, and removes it.
func (f File) Close() error {
	if f.removed {
		return f.File.Close()
	}
	return errors.Join(f.File.Close(), os.Remove(f.Name()))
}
