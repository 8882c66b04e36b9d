package bucketfile

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/when"
)

// BOM begins a CSV file, so that Excel reads it as UTF-8. The writers leave it to their
// callers, because a pipe gets none.
const BOM = "\ufeff"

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

// Columns are the optional columns of a [Sheet].
type Columns struct {
	Name bool
	Was  bool // adds was and check, so that an import can tell what was edited
}

// A Sheet writes buckets for a spreadsheet, and for [ReadSheet].
type Sheet struct {
	sheetWriter
	was bool
	// ByID has the accounts to write as account:#123, since the number is also another's name.
	ByID map[databucket.Scope]bool
}

// NewSheet writes the header.
func NewSheet(w io.Writer, c Columns) *Sheet {
	header := []string{"scope", "key", "value", "expires"}
	if c.Was {
		header = append(header, "was", "check")
	}
	return &Sheet{sheetWriter: newSheetWriter(w, c.Name, header...), was: c.Was}
}

// Write adds a row.
func (c *Sheet) Write(b databucket.Bucket, name string) error {
	if err := checkUTF8(b); err != nil {
		return err
	}
	value := valueCell(b.Value)
	cells := []string{b.Scope.String(), toCell(b.Key), value, strconv.FormatInt(when.Unix(b.Expires), 10)}
	if c.ByID[b.Scope] {
		cells[0] = strings.Replace(cells[0], ":", ":#", 1)
	}
	if c.was {
		cells = append(cells, value, checkOf(b.Scope.String(), b.Key, b.Value, b.Expires))
	}
	return c.row(name, cells...)
}

// A RecordSheet writes history records for a spreadsheet, and for [ReadMentions].
type RecordSheet struct{ sheetWriter }

// NewRecordSheet writes the header.
func NewRecordSheet(w io.Writer, names bool) *RecordSheet {
	return &RecordSheet{newSheetWriter(w, names, "id", "at", "who", "operation", "author", "reason", "scope", "key", "old", "new", "old_expires", "new_expires", "undone")}
}

// Write adds a row. Where there was no bucket, the expiry is empty.
func (c *RecordSheet) Write(r history.Record, name string) error {
	expiry := func(s history.State) string {
		if !s.Exists {
			return ""
		}
		return strconv.FormatInt(when.Unix(s.Expires), 10)
	}
	var operation, undone string
	if r.Operation != 0 {
		operation = strconv.FormatInt(r.Operation, 10)
	}
	if r.Undone {
		undone = "yes"
	}
	return c.row(name, strconv.FormatInt(r.ID, 10), when.Exact(r.At), toCell(r.Who), operation, toCell(r.Author), toCell(r.Reason),
		r.Scope.String(), toCell(r.Key), toCell(r.Old.Value), toCell(r.New.Value), expiry(r.Old), expiry(r.New), undone)
}

// A Report writes any table for a spreadsheet. Nothing imports it again.
type Report struct{ sheetWriter }

// NewReport writes the header.
func NewReport(w io.Writer, header ...string) *Report {
	return &Report{newSheetWriter(w, false, header...)}
}

// Write adds a row.
func (c *Report) Write(texts ...string) error {
	cells := make([]string, len(texts))
	for i, text := range texts {
		cells[i] = toCell(text)
	}
	return c.row("", cells...)
}
