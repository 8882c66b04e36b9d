package core

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/databucket/databucket/internal/jsontree"
)

// A Write is a checked request to store a value.
type Write struct {
	Target
	Value   string
	Expires uint32
	Keep    bool // a live row keeps its expiry
	JSON    bool // at a path, the value is stored as the JSON that it is
}

// Row is what the write leaves of a flat key that was absent.
func (w Write) Row() Row { return Stored(w.Value, w.Expires) }

// CheckClaim refuses a row that must keep others out, and has expired. Every
// caller would find the bucket absent, and win.
func CheckClaim(r Row, now int64) error {
	if !r.Live(now) {
		return fmt.Errorf("%w: %s has passed, so it would keep nobody out", ErrInvalidExpiry, time.Unix(int64(r.Expires), 0).UTC().Format(time.RFC3339))
	}
	return nil
}

// A Draft is a row that is being read or changed by flat and nested keys. It
// parses the row at most once, however many paths are used. A change that fails
// leaves it as it was.
type Draft struct {
	Now int64 // the row does not expire halfway through

	base   Row
	tree   *jsontree.Tree // nil until a nested key needs it
	edited bool           // tree has changes that base lacks
}

// NewDraft starts from a row.
func NewDraft(r Row, now int64) Draft { return Draft{base: r, Now: now} }

// Row returns the row with all changes so far.
func (d *Draft) Row() Row {
	if d.edited {
		return Stored(d.tree.String(), d.base.Expires)
	}
	return d.base
}

// State is that of Row, which it need not write out.
func (d *Draft) State() State { return d.base.State }

// Expires is that of Row too.
func (d *Draft) Expires() uint32 { return d.base.Expires }

// Live reports whether the row is a bucket.
func (d *Draft) Live() bool { return d.base.Live(d.Now) }

// Edited reports whether the row's JSON has been written anew.
func (d *Draft) Edited() bool { return d.edited }

// Replace changes the whole row.
func (d *Draft) Replace(r Row) { *d = NewDraft(r, d.Now) }

// parsed is for a live row.
func (d *Draft) parsed() *jsontree.Tree {
	if d.tree == nil {
		d.tree = jsontree.Parse(d.base.Value)
	}
	return d.tree
}

// Get returns the text at path. The empty path is the whole row.
func (d *Draft) Get(path string) (string, bool) {
	switch {
	case !d.Live():
		return "", false
	case path == "":
		return d.Row().Value, true
	}
	return d.parsed().Get(path)
}

// HasMembers reports whether what is at path is a JSON object.
func (d *Draft) HasMembers(path string) bool { return d.Live() && d.parsed().HasObjectAt(path) }

// Set stores a value. At a path, text is a JSON string, as EQEmu writes it.
func (d *Draft) Set(w Write) error { return d.store(w, jsontree.AsString) }

// Update is Set, except that at a path a number, an array or an object stays one.
func (d *Draft) Update(w Write) error { return d.store(w, jsontree.AsItWas) }

func (d *Draft) store(w Write, form jsontree.Form) error {
	if !w.Nested() {
		next := w.Row()
		if w.Keep && d.Live() {
			next.Expires = d.base.Expires
		}
		d.Replace(next)
		return nil
	}
	base, tree := Stored("", 0), jsontree.New()
	if d.Live() {
		base, tree = d.base, d.parsed()
	}
	if w.JSON && (form == jsontree.AsString || w.Value != "null") { // an Update may clear an object
		form = jsontree.AsJSON
	}
	err := tree.Set(w.Path, w.Value, form, MaxValueSize)
	if conflict, ok := errors.AsType[*jsontree.NotObjectError](err); ok {
		return fmt.Errorf("%w: %s holds a value that is not a JSON object", ErrPathConflict, Quote(w.Key+conflict.Path))
	}
	switch {
	case errors.Is(err, jsontree.ErrNotLeaf):
		return fmt.Errorf("%w: %w; delete that first", ErrPathConflict, err)
	case err != nil:
		return fmt.Errorf("%w: %w: the limit is %d bytes", ErrInvalidValue, err, MaxValueSize)
	}
	d.base, d.tree, d.edited = base, tree, true
	return nil
}

// Take removes what is at path, and returns it. Removing the last top-level member
// also deletes the row.
func (d *Draft) Take(path string) (value string, ok bool) {
	if value, ok = d.Get(path); !ok {
		return "", false
	}
	if path != "" {
		d.tree.Delete(path)
		d.edited = true
	}
	if path == "" || d.tree.Empty() {
		d.Replace(NoRow)
	}
	return value, true
}

// Incr adds delta to the integer at w's path. A JSON number stays a number, and null counts as 0.
func (d *Draft) Incr(w Write, delta int64) (sum int64, err error) {
	var n int64
	if text, ok := d.Get(w.Path); ok && (!w.Nested() || !d.parsed().HasNullAt(w.Path)) {
		if n, err = strconv.ParseInt(text, 10, 64); err != nil {
			return 0, fmt.Errorf("%w: it holds %s", ErrNotInteger, Quote(text))
		}
	}
	if delta > 0 && n > math.MaxInt64-delta || delta < 0 && n < math.MinInt64-delta {
		return 0, fmt.Errorf("%w: %d + %d overflows 64 bits", ErrInvalidValue, n, delta)
	}
	w.Value, w.Keep = strconv.FormatInt(n+delta, 10), true
	if err := d.Update(w); err != nil {
		return 0, err
	}
	return n + delta, nil
}
