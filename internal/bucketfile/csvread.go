package bucketfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/databucket/databucket/internal/when"
	"github.com/databucket/databucket/internal/words"
)

// These report a sheet that does not go with its [Defaults].
var (
	ErrNoKeyColumn   = errors.New("there is no key column, and no key was given")
	ErrNoValueColumn = errors.New("there is no value column, and no value was given")
	ErrValueUnused   = errors.New("the file has a value column, so the value that was given would not be used")
)

// ErrNotCSV reports JSON where a sheet was expected.
var ErrNotCSV = errors.New("it begins with {, so it is JSON and not CSV")

// Defaults fill in what a sheet lacks.
type Defaults struct {
	Key   string    // every row's, if there is no key column; its dots nest
	Value *string   // every row's, if there is no value column
	Now   time.Time // from which a length such as 7d counts
}

var csvColumns = []string{"scope", "name", "key", "value", "expires", "was", "check"}

// A header has the place of each column, by its name in lower case.
type header map[string]int

// A sheet turns the cells of a CSV file into rows.
type sheet struct {
	Defaults
	columns header // nil before the first row
}

// ReadSheet visits the rows of a CSV file.
func ReadSheet(r io.Reader, d Defaults, visit Visitor) error {
	s := &sheet{Defaults: d}
	text := bufio.NewReader(DecodeText(r))
	if start, err := text.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if string(start) == "{" {
		return ErrNotCSV
	}
	return eachRow(text, func(line int, cells []string, bad error) error {
		if s.columns == nil {
			isHeader := true
			if bad == nil {
				isHeader, bad = s.readHeader(cells)
			}
			if bad != nil {
				return fmt.Errorf("line %d: %w", line, bad)
			}
			if isHeader {
				return nil
			}
		}
		var row Row
		if bad == nil {
			row, bad = s.row(cells)
		}
		row.Line = line
		return visit(row, bad)
	})
}

func (s *sheet) has(column string) bool {
	_, ok := s.columns[column]
	return ok
}

// readHeader reads the first row, and reports whether that was a header. A bare list of names has none.
func (s *sheet) readHeader(cells []string) (isHeader bool, err error) {
	const want = "the first row must name the columns: scope or name, key, value, and optionally expires and was"
	columns := header{}
	for i, cell := range cells {
		name := strings.ToLower(words.Tidy(cell))
		_, twice := columns[name]
		switch {
		case name == "":
		case twice:
			return true, fmt.Errorf("the column %q is there twice", name)
		case slices.Contains(csvColumns, name):
			columns[name] = i
		case strings.Contains(name, "\r"):
			return true, errors.New("its lines end in CR alone; save it as CSV for Windows or Linux")
		case s.Key != "" && s.Value != nil && i == 0 && isBlank(cells[1:]):
			s.columns = header{"name": 0}
			return false, nil
		default:
			return true, fmt.Errorf("unknown column %.40q; %s", cell, want)
		}
	}
	s.columns = columns
	switch {
	case !s.has("scope") && !s.has("name"):
		err = errors.New("no column says whose the buckets are; " + want)
	case !s.has("key") && s.Key == "":
		err = ErrNoKeyColumn
	case !s.has("value") && s.Value == nil:
		err = ErrNoValueColumn
	case s.has("value") && s.Value != nil:
		err = ErrValueUnused
	}
	return true, err
}

// row reads the cells of a line that follows the header.
func (s *sheet) row(cells []string) (row Row, err error) {
	texts, marked, err := s.cellsByColumn(cells)
	if err != nil {
		return row, err
	}
	row = Row{Scope: words.Tidy(texts["scope"]), Name: words.Tidy(texts["name"]), Key: texts["key"], Value: texts["value"]}
	if row.Scope == "" && row.Name == "" {
		return row, errors.New("the row has no scope and no name")
	}
	if !s.has("key") {
		row.Key, row.Nested = s.Key, true
	} else if !marked["key"] {
		row.Key = words.Tidy(row.Key)
	}
	if s.Value != nil {
		row.Value, marked["value"] = *s.Value, true
	}
	was := &Original{Exists: texts["was"] != "" || marked["was"], Value: texts["was"]}
	if s.has("was") {
		// A check is of the scope and the key too, so it says nothing once either column is removed.
		if texts["check"] != "" && row.Scope != "" && s.has("key") {
			if was, err = verify(texts["check"], row.Scope, row.Key, texts["was"]); err != nil {
				return row, err
			}
		}
		row.Was = was
		row.KeepValue = row.Value == texts["was"] && (was.Exists || !marked["value"]) || was.Exists && row.Value == was.Value
	}
	if !row.KeepValue && !marked["value"] {
		if err := checkUnmarked(row.Value, was.Value); err != nil {
			return row, err
		}
		row.BlankValue = row.Value == ""
	}
	row.KeepExpiry = !s.has("expires") || was.Checked && slices.Contains(readings(texts["expires"]), strconv.FormatInt(when.Unix(was.Expires), 10))
	if row.KeepExpiry {
		return row, nil
	}
	row.Expires, err = parseExpiresCell(texts["expires"], s.Now)
	row.KeepExpiry = was.Checked && row.Expires.Equal(was.Expires)
	row.BlankExpiry = !row.KeepExpiry && words.Tidy(texts["expires"]) == ""
	return row, err
}

func (s *sheet) cellsByColumn(cells []string) (texts map[string]string, marked map[string]bool, err error) {
	texts, marked = map[string]string{}, map[string]bool{}
	rest := slices.Clone(cells)
	for _, column := range csvColumns {
		i, ok := s.columns[column]
		if !ok || column == "check" && i >= len(cells) { // whoever adds a row need not know of the check
			continue
		}
		if i >= len(cells) {
			return nil, nil, fmt.Errorf("the row ends before its %s cell", column)
		}
		if texts[column], marked[column], err = fromCell(cells[i]); err != nil {
			return nil, nil, fmt.Errorf("in the %s, %w", column, err)
		}
		rest[i] = ""
	}
	if !isBlank(rest) {
		return nil, nil, errors.New("the row has a cell that is in no column; put a cell that has the separator in double quotes")
	}
	return texts, marked, nil
}

// parseExpiresCell refuses what has two readings: 600 could be a time or a
// length of time, and 1.8E+09 is a time that a spreadsheet has rounded.
func parseExpiresCell(text string, now time.Time) (time.Time, error) {
	if text = words.Tidy(text); text == "" {
		return time.Time{}, nil
	}
	const year2001 = 1_000_000_000
	if unix, err := strconv.ParseUint(strings.TrimSuffix(text, ".0"), 10, 32); err == nil && (unix == 0 || unix >= year2001) {
		return when.FromUnix(int64(unix)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil && t.Unix() >= year2001 {
			return time.Unix(t.Unix(), 0), nil
		}
	}
	// A date or a time of day with no zone would depend on where the file is imported.
	if t, err := when.ParseExpiry(text, now); err == nil && strings.ContainsFunc(text, unicode.IsLetter) && !strings.ContainsAny(text, ":-") {
		return t, nil
	}
	return time.Time{}, fmt.Errorf("expires must be 0 for never, a Unix time in whole seconds, a time such as 2030-01-31T14:00:00Z, or a length such as 7d, not %.40q", text)
}
