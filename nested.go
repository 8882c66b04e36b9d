package databucket

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/databucket/databucket/internal/jsontree"
)

// A draft is a row that is being read or changed by flat and nested keys. It
// parses the row at most once, however many paths are used. A change that fails
// leaves it as it was.
type draft struct {
	base   row
	now    int64          // it does not expire halfway through
	tree   *jsontree.Tree // nil until a nested key needs it
	edited bool           // tree has changes that base lacks
}

// row returns the row with all changes so far.
func (d *draft) row() row {
	if d.edited {
		return row{d.tree.String(), d.base.expires, present}
	}
	return d.base
}

func (d *draft) live() bool { return d.base.live(d.now) }

func (d *draft) replace(r row) { *d = draft{base: r, now: d.now} }

// parsed is for a live row.
func (d *draft) parsed() *jsontree.Tree {
	if d.tree == nil {
		d.tree = jsontree.Parse(d.base.value)
	}
	return d.tree
}

// get returns the text at path. The empty path is the whole row.
func (d *draft) get(path string) (string, bool) {
	switch {
	case !d.live():
		return "", false
	case path == "":
		return d.row().value, true
	}
	return d.parsed().Get(path)
}

func (d *draft) set(w write) error { return d.store(w, false) }

func (d *draft) store(w write, keepNumber bool) error {
	if !w.nested() {
		next := w.row()
		if w.keep && d.live() {
			next.expires = d.base.expires
		}
		d.replace(next)
		return nil
	}
	base, tree := row{state: present}, jsontree.New()
	if d.live() {
		base, tree = d.base, d.parsed()
	}
	err := tree.Set(w.path, w.value, keepNumber, MaxValueSize)
	if conflict, ok := errors.AsType[*jsontree.NotObjectError](err); ok {
		return fmt.Errorf("%w: %s holds a value that is not a JSON object", ErrPathConflict, quote(w.key+conflict.Path))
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

// take removes what is at path, and returns it. The last top-level member takes
// the row along.
func (d *draft) take(path string) (value string, ok bool) {
	if value, ok = d.get(path); !ok {
		return "", false
	}
	if path != "" {
		d.tree.Delete(path)
		d.edited = true
	}
	if path == "" || d.tree.Empty() {
		d.replace(row{state: absent})
	}
	return value, true
}

// incr adds delta to the integer at w's path. A JSON number stays a number.
func (d *draft) incr(w write, delta int64) (sum int64, err error) {
	var n int64
	if text, ok := d.get(w.path); ok {
		if n, err = strconv.ParseInt(text, 10, 64); err != nil {
			return 0, fmt.Errorf("%w: it holds %s", ErrNotInteger, quote(text))
		}
	}
	if delta > 0 && n > math.MaxInt64-delta || delta < 0 && n < math.MinInt64-delta {
		return 0, fmt.Errorf("%w: %d + %d overflows 64 bits", ErrInvalidValue, n, delta)
	}
	w.value, w.keep = strconv.FormatInt(n+delta, 10), true
	if err := d.store(w, true); err != nil {
		return 0, err
	}
	return n + delta, nil
}
