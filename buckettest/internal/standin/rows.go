package standin

import (
	"strconv"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/intercept"
	"github.com/databucket/databucket/internal/jsontree"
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

type rowKey struct {
	scope databucket.Scope
	key   string // in lower case
}

func keyOf(scope databucket.Scope, key string) rowKey { return rowKey{scope, strings.ToLower(key)} }

type row = intercept.Row[databucket.Scope]

// A table has the rows that are present.
type table map[rowKey]row

func (t table) get(k rowKey, path string) (string, bool) {
	r, ok := t[k]
	if !ok || path == "" {
		return r.Value, ok
	}
	return jsontree.Parse(r.Value).Get(path)
}

func (t table) store(r row) {
	if r.Present {
		t[keyOf(r.Scope, r.Key)] = r
	} else {
		delete(t, keyOf(r.Scope, r.Key))
	}
}

// put makes a bucket hold v, with no expiry.
func (t table) put(k rowKey, path string, v Value) {
	if path != "" {
		tree := jsontree.New()
		if r, ok := t[k]; ok {
			tree = jsontree.Parse(r.Value)
		}
		if v.present {
			_ = tree.Set(path, v.text, false, databucket.MaxValueSize) // the call then meets the same conflict
		} else if _, has := tree.Get(path); has {
			tree.Delete(path)
		}
		v = Value{text: tree.String(), present: !tree.Empty()}
	}
	t.store(row{Scope: k.scope, Key: k.key, Value: v.text, Present: v.present})
}
