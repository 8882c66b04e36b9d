package standin

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
)

// A Value is what a bucket holds. The zero Value is unstated, and fits anything.
type Value struct {
	text                   string
	stated, present, exact bool
}

// Absent is no bucket, and Present is one with any text.
var (
	Absent  = Value{stated: true}
	Present = Value{text: "1", stated: true, present: true}
)

// Is returns the value that is exactly text.
func Is(text string) Value { return Value{text, true, true, true} }

func (v Value) fits(text string, present bool) bool {
	return !v.stated || v.present == present && (!v.exact || v.text == text)
}

func describe(text string, present bool) string {
	if !present {
		return "absent"
	}
	return strconv.Quote(text)
}

// keyOf is how the table spells a key, which is without case.
func keyOf(k core.RowKey) core.RowKey {
	return core.RowKey{Scope: k.Scope, Key: strings.ToLower(k.Key)}
}

// A table has the rows that are present, each as it was first spelled.
type table map[core.RowKey]core.KeyedRow

func (t table) row(k core.RowKey) core.Row { return cmp.Or(t[keyOf(k)].Row, core.NoRow) }

// get ignores expiry.
func (t table) get(k core.RowKey, path string) (string, bool) {
	d := core.NewDraft(t.row(k), 0)
	return d.Get(path)
}

func (t table) store(k core.RowKey, r core.Row) {
	if r.State == core.Present {
		t[keyOf(k)] = core.KeyedRow{RowKey: cmp.Or(t[keyOf(k)].RowKey, k), Row: r}
	} else {
		delete(t, keyOf(k))
	}
}

// put makes a bucket contain v, with no expiry.
func (t table) put(k core.RowKey, path string, v Value) error {
	r := t.row(k)
	r.Expires = 0
	d := core.NewDraft(r, 0)
	var err error
	if v.present {
		err = d.Set(core.Write{Target: core.Target{RowKey: k, Path: path}, Value: v.text})
	} else {
		d.Take(path)
	}
	t.store(k, d.Row())
	return err
}
