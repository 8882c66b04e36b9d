package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket"
)

var csvColumns = []string{"scope", "name", "key", "value", "expires", "was"}

// A header has the place of each column, by its name in lower case.
type header map[string]int

// A sheet turns the rows of a CSV file into steps.
type sheet struct {
	admin   *Admin
	options ImportOptions
	columns header // nil before the first row
	scopes  map[string]databucket.Scope
	namer   *Namer
	now     time.Time
}

// A badRow is a fault of the file, where any other error is the database's.
type badRow struct{ error }

func badRowf(format string, args ...any) error { return badRow{fmt.Errorf(format, args...)} }

func (s *sheet) has(column string) bool {
	_, ok := s.columns[column]
	return ok
}

// readHeader reads the first row, and reports whether that was a header. A bare list of names has none.
func (s *sheet) readHeader(cells []string) (isHeader bool, err error) {
	const want = "the first row must name the columns: scope or name, key, value, and optionally expires and was"
	o, columns := s.options, header{}
	for i, cell := range cells {
		name := strings.ToLower(tidy(cell))
		_, twice := columns[name]
		switch {
		case name == "":
		case twice:
			return true, fmt.Errorf("the column %q is there twice", name)
		case slices.Contains(csvColumns, name):
			columns[name] = i
		case strings.Contains(name, "\r"):
			return true, errors.New("its lines end in CR alone; save it as CSV for Windows or Linux")
		case o.Key != "" && o.Value != nil && i == 0 && isBlank(cells[1:]):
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
	case !s.has("key") && o.Key == "":
		err = errors.New("there is no key column; add one, or give --key")
	case !s.has("value") && o.Value == nil:
		err = errors.New("there is no value column; add one, or give --value")
	case s.has("value") && o.Value != nil:
		err = errors.New("the file has a value column, so --value would not be used")
	case s.has("was") && o.Replace:
		err = errors.New("a file with a was column writes only its edited rows, so it cannot replace an owner's buckets; take one from export")
	}
	return true, err
}

// step reads a row that follows the header.
func (s *sheet) step(ctx context.Context, cells []string) (next step, err error) {
	texts, marked, err := s.cellsByColumn(cells)
	if err != nil {
		return next, err
	}
	if next.Key = texts["key"]; !s.has("key") {
		next.Key, next.Path = splitPath(s.options.Key) // as in set
	} else if !marked["key"] {
		next.Key = tidy(next.Key)
	}
	next.New = State{Exists: true, Value: texts["value"]}
	if s.options.Value != nil {
		next.New.Value = *s.options.Value
	}
	if was := texts["was"]; s.has("was") {
		// An empty cell cannot say whether the bucket was empty, or the row is new.
		next.Was = &prior{Value: was, Live: true, Absent: was == ""}
		next.unedited, next.KeepExpiry = was == next.New.Value, !s.has("expires")
	}
	switch value := texts["value"]; {
	case next.unedited || marked["value"]:
	case tidy(value) != value:
		return next, badRowf("the value %.40q begins or ends with a space; remove that, or put ' before the value to keep it", value)
	case roundedInteger.MatchString(value):
		return next, badRowf("a spreadsheet has rounded a long number to %.40q; type it again, with ' before it", value)
	}
	if next.New.Expires, err = parseExpiresCell(texts["expires"], s.now); err != nil && !next.unedited {
		return next, err
	}
	next.KeepExpiry = next.KeepExpiry || err != nil
	scope, name := tidy(texts["scope"]), tidy(texts["name"])
	if next.Scope.Scope, err = s.owner(ctx, scope, name); err != nil || scope == "" || name == "" || next.unedited {
		return next, err
	}
	// Someone may have copied a row, and changed only its name.
	actual, err := s.namer.Name(ctx, next.Scope.Scope)
	if err == nil && actual != "" && !strings.EqualFold(actual, name) {
		err = badRowf("%s is named %q, not %.70q; correct or empty one of the two cells", next.Scope, actual, name)
	}
	return next, err
}

func (s *sheet) cellsByColumn(cells []string) (texts map[string]string, marked map[string]bool, err error) {
	texts, marked = map[string]string{}, map[string]bool{}
	rest := slices.Clone(cells)
	for _, column := range csvColumns {
		i, ok := s.columns[column]
		if !ok {
			continue
		}
		if i >= len(cells) {
			return nil, nil, badRowf("the row ends before its %s cell", column)
		}
		if texts[column], marked[column], err = fromCell(cells[i]); err != nil {
			return nil, nil, badRowf("in the %s, %w", column, err)
		}
		rest[i] = ""
	}
	if !isBlank(rest) {
		return nil, nil, badRowf("the row has a cell that is in no column; put a cell that has the separator in double quotes")
	}
	return texts, marked, nil
}

// owner finds a row's scope. A name with no kind is a character's.
func (s *sheet) owner(ctx context.Context, text, name string) (databucket.Scope, error) {
	switch {
	case text != "":
	case name == "":
		return databucket.Scope{}, badRowf("the row has no scope and no name")
	case strings.Contains(name, ":"):
		text = name
	default:
		text = "client:" + name
	}
	if scope, ok := s.scopes[text]; ok {
		return scope, nil
	}
	selection, name, err := parseSelection(text)
	if err != nil {
		return selection.Scope, badRow{err}
	}
	if name != "" {
		selection.Scope, err = s.admin.findOwner(ctx, selection.Kind, name)
	}
	if _, unknown := errors.AsType[nameError](err); unknown {
		return selection.Scope, badRow{err}
	}
	if err == nil && !selection.One() {
		err = badRowf("%q is many owners, and a row needs one", text)
	}
	if len(s.scopes) == mostRemembered {
		clear(s.scopes)
	}
	if err == nil {
		s.scopes[text] = selection.Scope
	}
	return selection.Scope, err
}

// parseExpiresCell refuses what has two readings: 600 could be a time or a
// length of time, and 1.8E+09 is a time that a spreadsheet has rounded.
func parseExpiresCell(text string, now time.Time) (time.Time, error) {
	text = tidy(text)
	if text == "" || strings.EqualFold(text, "never") {
		return time.Time{}, nil
	}
	const year2001 = 1_000_000_000
	if unix, err := strconv.ParseUint(strings.TrimSuffix(text, ".0"), 10, 32); err == nil && (unix == 0 || unix >= year2001) {
		return expiryTime(int64(unix)), nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil && t.Unix() >= year2001 {
		return time.Unix(t.Unix(), 0), nil
	}
	if expiry, err := ParseTTL(text); err == nil && !numeral.MatchString(text) {
		if ttl, expires := expiry.Duration(); expires {
			return time.Unix(now.Add(ttl).Unix(), 0), nil
		}
	}
	return time.Time{}, badRowf("expires must be 0 for never, a Unix time in whole seconds, a time such as 2030-01-31T14:00:00Z, or a length such as 7d, not %.40q", text)
}
