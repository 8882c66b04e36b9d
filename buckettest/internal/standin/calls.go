// Package standin answers a store's statements from a list of expected calls.
//
// Which statements a call sends depends on what the store has cached, so they
// cannot be listed beforehand. Instead each call says what its buckets hold
// before and after. The statements run against those rows, and a call is met
// once it has read them or left them as it should.
package standin

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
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

// A Bucket is one of those that a call concerns.
type Bucket struct {
	Scope         databucket.Scope
	Key           string
	Before, After Value
}

// A Kind says when a call is met.
type Kind uint8

// The kinds of call.
const (
	Read Kind = iota
	Write
	LostClaim // a read, which a refused INSERT may precede
	Load
	Transaction
)

// A Call is one that the test expects.
type Call struct {
	Kind    Kind
	Name    string
	Scope   databucket.Scope
	Buckets []*Bucket
	Rows    map[string]string // of a Load
	// Err answers its first statement, or with ErrOnWrite the one that commits.
	Err        error
	ErrOnWrite bool
}

// Refusal returns an error that wraps err, and that a store takes for definite.
func Refusal(err error) error {
	return fmt.Errorf("%w (%w)", err, &mysql.MySQLError{Number: 1644, Message: "refused by the mock"})
}

type rowKey struct {
	scope databucket.Scope
	key   string // in lower case
}

type row struct {
	value   string
	expires int64
}

type table map[rowKey]row

// place returns a bucket's row and its path there. A dot nests, unless the
// store has named the whole key.
func (d *Database) place(b *Bucket) (k rowKey, path string) {
	k = rowKey{b.Scope, strings.ToLower(b.Key)}
	if i := strings.IndexByte(b.Key, '.'); i >= 0 && d.ids[k] == 0 {
		return rowKey{b.Scope, strings.ToLower(b.Key[:i])}, b.Key[i:]
	}
	return k, ""
}

func (t table) get(k rowKey, path string) (string, bool) {
	r, ok := t[k]
	if !ok || path == "" {
		return r.value, ok
	}
	return jsontree.Parse(r.value).Get(path)
}

func (t table) put(k rowKey, path string, v Value) {
	if path != "" {
		tree := jsontree.New()
		if r, ok := t[k]; ok {
			tree = jsontree.Parse(r.value)
		}
		if v.present {
			_ = tree.Set(path, v.text, false, databucket.MaxValueSize) // the call then meets the same conflict
		} else {
			tree.Delete(path)
		}
		v = Value{text: tree.String(), present: !tree.Empty()}
	}
	delete(t, k)
	if v.present {
		t[k] = row{value: v.text}
	}
}

// A Database is a [driver.Connector].
type Database struct {
	game     driver.Driver // answers the statements that are not the store's
	gameName string
	report   func(error)

	mu    sync.Mutex
	calls []*Call
	rows  table
	ids   map[rowKey]int // of every row that a statement has named
}

// New returns a database that tells report of each unexpected call.
func New(game driver.Driver, gameName string, report func(error)) *Database {
	return &Database{game: game, gameName: gameName, report: report, rows: table{}, ids: map[rowKey]int{}}
}

// Expect adds a call, and returns it.
func (d *Database) Expect(c *Call) *Call {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, c)
	return c
}

// Unmet names the calls that were never made.
func (d *Database) Unmet() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.calls {
		err = errors.Join(err, fmt.Errorf("expected a %s, which never reached the database", c.Name))
	}
	return err
}

// The methods below need d.mu.

func (d *Database) unexpected(format string, args ...any) error {
	next := "nothing more"
	if len(d.calls) > 0 {
		next = "a " + d.calls[0].Name
	}
	err := fmt.Errorf("unexpected %s; expected %s", fmt.Sprintf(format, args...), next)
	d.report(err)
	return Refusal(err)
}

// met ends the next call, and returns its error.
func (d *Database) met() error {
	err := d.calls[0].Err
	d.calls = d.calls[1:]
	return err
}

// prepare gives a call's buckets the values that it must find.
func (d *Database) prepare(c *Call, rows table, k rowKey) {
	for _, b := range c.Buckets {
		switch at, path := d.place(b); {
		case at != k:
		case !b.Before.fits(rows.get(k, path)):
			rows.put(k, path, b.Before)
		case c.Kind == Write && !b.Before.stated && b.After.fits(rows.get(k, path)):
			rows.put(k, path, Absent) // or else a nested Set would have nothing to send
		}
	}
}

// next returns the next call if it is about one row, or else reports what came instead.
func (d *Database) next(k rowKey, what string) (*Call, error) {
	if len(d.calls) > 0 && d.calls[0].Kind != Load && d.calls[0].Kind != Transaction {
		c := d.calls[0]
		if at, _ := d.place(c.Buckets[0]); at == k && (c.Kind != Read || what == "Get") {
			if c.Err != nil && !c.ErrOnWrite {
				return nil, d.met()
			}
			d.prepare(c, d.rows, k)
			return c, nil
		}
	}
	return nil, d.unexpected("%s of %s %q", what, k.scope, k.key)
}

// read meets a call that has nothing to write.
func (d *Database) read(k rowKey) error {
	c, err := d.next(k, "Get")
	if err != nil {
		return err
	}
	if b := c.Buckets[0]; c.Kind != Write || b.Before == b.After {
		return d.met()
	}
	return nil // its write is to come
}

// commit meets the next call, if it leaves the rows as that should.
func (d *Database) commit(what string, after table) error {
	c, want := d.calls[0], maps.Clone(d.rows)
	for _, b := range c.Buckets {
		k, path := d.place(b)
		text, present := after.get(k, path)
		if !b.After.fits(text, present) {
			return d.unexpected("%s that leaves %s %q %s, not %s", what, b.Scope, b.Key, describe(text, present), describe(b.After.text, b.After.present))
		}
		if b.After.stated {
			want.put(k, path, Value{text: text, present: present})
		}
	}
	for k := range d.ids {
		text, present := after.get(k, "")
		if wanted, ok := want.get(k, ""); c.Kind == Transaction && (text != wanted || present != ok) {
			return d.unexpected("%s that leaves %s %q %s", what, k.scope, k.key, describe(text, present))
		}
	}
	d.rows = after
	return d.met()
}
