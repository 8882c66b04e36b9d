// Package bucketfile reads and writes the files that operators handle: exports,
// spreadsheets, and lists of history records. It knows no database.
package bucketfile

import "time"

// A Row is what one line of a file asks for.
type Row struct {
	Line        int
	Scope, Name string // as they were written; one may be empty
	Key         string
	Nested      bool // the dots in Key are a path
	Value       string
	Expires     time.Time

	// These say that the line gives no new value, or no new expiry. With both, it is not edited.
	KeepValue, KeepExpiry bool
	// These say that a cell has nothing in it, which may be a slip.
	BlankValue, BlankExpiry bool
	// Was is nil unless the file is a sheet for editing.
	Was *Original
}

// An Original is what a bucket held when its sheet was written.
type Original struct {
	Exists bool // false for a row that the editor has added
	Value  string
	// Checked says that the row has its check. Without one, Expires is not known,
	// and nothing shows that Value is as it was written.
	Checked bool
	Expires time.Time
}

// A Visitor gets each row, or else its Line and the reason that it cannot be read. An error ends the reading.
type Visitor func(row Row, bad error) error
