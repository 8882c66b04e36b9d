package admin

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
)

// A sheetWriter writes CSV, in which a name may follow the scope.
type sheetWriter struct {
	out    *csv.Writer
	nameAt int // 0 for no such column
}

func newSheetWriter(w io.Writer, names bool, header ...string) sheetWriter {
	s := sheetWriter{out: csv.NewWriter(w)}
	if names {
		s.nameAt = slices.Index(header, "scope") + 1
	}
	_ = s.row("name", header...) // Flush reports it
	return s
}

func (s sheetWriter) row(name string, cells ...string) error {
	if s.nameAt > 0 {
		cells = slices.Insert(cells, s.nameAt, toCell(name))
	}
	return s.out.Write(cells)
}

// Flush writes what is buffered, and reports any earlier failure.
func (s sheetWriter) Flush() error {
	s.out.Flush()
	return s.out.Error()
}

// CSVColumns are the optional columns of a [BucketCSV].
type CSVColumns struct {
	Name bool
	Was  bool // repeats the value, so that an import can tell what was edited
}

// A BucketCSV writes buckets for a spreadsheet, and for [Admin.PlanImport].
type BucketCSV struct {
	sheetWriter
	was bool
}

// NewBucketCSV writes the header.
func NewBucketCSV(w io.Writer, c CSVColumns) *BucketCSV {
	header := []string{"scope", "key", "value", "expires"}
	if c.Was {
		header = append(header, "was")
	}
	return &BucketCSV{newSheetWriter(w, c.Name, header...), c.Was}
}

// Write adds a row.
func (c *BucketCSV) Write(b databucket.Bucket, name string) error {
	if err := CheckUTF8(b); err != nil {
		return err
	}
	value := toCell(b.Value)
	cells := []string{b.Scope.String(), toCell(b.Key), value, strconv.FormatInt(UnixExpiry(b.Expires), 10)}
	if c.was {
		cells = append(cells, value)
	}
	return c.row(name, cells...)
}

// A RecordCSV writes history records for a spreadsheet, and for [Admin.ReadRecordIDs].
type RecordCSV struct{ sheetWriter }

// NewRecordCSV writes the header.
func NewRecordCSV(w io.Writer, names bool) *RecordCSV {
	return &RecordCSV{newSheetWriter(w, names, "id", "at", "who", "operation", "author", "reason", "scope", "key", "old", "new", "old_expires", "new_expires", "undone")}
}

// Write adds a row. Where there was no bucket, the expiry is empty.
func (c *RecordCSV) Write(r history.Record, name string) error {
	expiry := func(s State) string {
		if !s.Exists {
			return ""
		}
		return strconv.FormatInt(UnixExpiry(s.Expires), 10)
	}
	var operation, undone string
	if r.Operation != 0 {
		operation = strconv.FormatInt(r.Operation, 10)
	}
	if r.Undone {
		undone = "yes"
	}
	return c.row(name, strconv.FormatInt(r.ID, 10), ExactTime(r.At), toCell(r.Who), operation, toCell(r.Author), toCell(r.Reason),
		r.Scope.String(), toCell(r.Key), toCell(r.Old.Value), toCell(r.New.Value), expiry(r.Old), expiry(r.New), undone)
}
