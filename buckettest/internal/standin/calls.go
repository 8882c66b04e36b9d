// Package standin answers a store's calls from a list of those that a test expects.
//
// The store names each call. The expectation says what its buckets hold before
// and after, and the store's own code gets from the one to the other.
package standin

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/intercept"
)

// A Bucket is one of those that a call concerns.
type Bucket struct {
	Scope         databucket.Scope
	Key           string
	Before, After Value
}

// A Call is one that the test expects.
type Call struct {
	Name    string // one of package intercept's
	Label   string // for messages
	Scope   databucket.Scope
	Buckets []Bucket
	Rows    map[string]string // of a Load

	Err       error // refuses it
	LoseReply bool
}

// alsoMeets has the atomic calls, and the plain call whose expectation each meets.
// Each is safer than that one, so no race gets through.
var alsoMeets = map[string]string{
	intercept.CompareAndSwap: intercept.Set,
	intercept.SetIfAbsent:    intercept.Set,
	intercept.Incr:           intercept.Set,
	intercept.Take:           intercept.Delete,
}

type madeCall = intercept.Call[databucket.Scope]

// readsFirst reports whether a call starts with a read of its row, and so meets
// the expectation of a Get. If it then changes the row, it must meet the next too.
func readsFirst(made madeCall) bool {
	return made.Path != "" || slices.Contains([]string{intercept.SetIfAbsent, intercept.CompareAndSwap, intercept.Take}, made.Name)
}

// A Database is a [driver.Connector] and an [intercept.Database].
type Database struct {
	game     driver.Driver // answers the statements that are not the store's
	gameName string
	report   func(error)
	passing  atomic.Int32

	mu    sync.Mutex
	calls []*Call
	rows  table
	named map[rowKey]bool // every row that a call has asked for
}

// New returns a database that tells report of each unexpected call.
func New(game driver.Driver, gameName string, report func(error)) *Database {
	return &Database{game: game, gameName: gameName, report: report, rows: table{}, named: map[rowKey]bool{}}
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
		err = errors.Join(err, fmt.Errorf("expected a %s, which never reached the database", c.Label))
	}
	return err
}

// Rows implements [intercept.Database].
func (d *Database) Rows(scope databucket.Scope) (rows []intercept.Row[databucket.Scope]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for k, r := range d.rows {
		if k.scope == scope {
			rows = append(rows, r)
		}
	}
	return rows
}

// Begin implements [intercept.Database].
func (d *Database) Begin(made madeCall) (intercept.Session[databucket.Scope], error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.named[keyOf(made.Scope, made.Key)] = true
	first := made
	if readsFirst(made) && len(d.calls) > 0 && d.calls[0].Name == intercept.Get {
		first.Name = intercept.Get
		if !d.meetsLocked(first, d.calls[0]) {
			first = made // for the message
		}
	}
	c, err := d.takeLocked(first)
	if err != nil {
		return nil, err
	}
	if c.Name == intercept.Load {
		maps.DeleteFunc(d.rows, func(k rowKey, _ row) bool { return k.scope == c.Scope })
		for key, value := range c.Rows {
			d.rows.store(row{Scope: c.Scope, Key: key, Value: value, Present: true})
		}
	}
	return &session{d, c, made}, nil
}

// takeLocked removes the expectation that a call meets, and returns it.
func (d *Database) takeLocked(made madeCall) (*Call, error) {
	i := 0
	// A Load's owners may be expected in any order.
	for made.Name == intercept.Load && i < len(d.calls) && d.calls[i].Name == intercept.Load && d.calls[i].Scope != made.Scope {
		i++
	}
	if i == len(d.calls) || !d.meetsLocked(made, d.calls[i]) {
		return nil, d.unexpectedLocked("%s", Label(made.Name, made.Scope, made.Key+made.Path))
	}
	c := d.calls[i]
	d.calls = slices.Delete(d.calls, i, i+1)
	return c, nil
}

// Label describes a call.
func Label(name string, scope databucket.Scope, key string) string {
	switch name {
	case intercept.Transaction:
		return name
	case intercept.Load:
		return name + " of " + scope.String()
	}
	return fmt.Sprintf("%s of %s %q", name, scope, key)
}

func (d *Database) meetsLocked(made madeCall, c *Call) bool {
	switch {
	case c.Name != made.Name && c.Name != alsoMeets[made.Name] || c.Scope != made.Scope:
		return false
	case c.Name == intercept.Load || c.Name == intercept.Transaction:
		return true
	}
	// A read fetches the whole row, whichever path it wants.
	k, path := d.placeLocked(c.Buckets[0])
	return k == keyOf(made.Scope, made.Key) && (path == made.Path || c.Name == intercept.Get)
}

// placeLocked returns a bucket's row and its path there. A dot nests, unless the
// store has named the whole key.
func (d *Database) placeLocked(b Bucket) (k rowKey, path string) {
	k = keyOf(b.Scope, b.Key)
	if i := strings.IndexByte(b.Key, '.'); i >= 0 && !d.named[k] {
		return keyOf(b.Scope, b.Key[:i]), b.Key[i:]
	}
	return k, ""
}

func (d *Database) unexpectedLocked(format string, args ...any) error {
	next := "nothing more"
	if len(d.calls) > 0 {
		next = "a " + d.calls[0].Label
	}
	return d.fail(fmt.Sprintf(format, args...), next)
}

// fail fails the test, and returns an error that a store takes for definite.
func (d *Database) fail(got, want string) error {
	err := fmt.Errorf("unexpected %s; expected %s", got, want)
	d.report(err)
	return fmt.Errorf("%w (%w)", err, &mysql.MySQLError{Number: 1644, Message: "refused by the mock"})
}

// A session is an expected call that has begun.
type session struct {
	db   *Database
	call *Call
	made madeCall
}

func (s *session) Refusal() error { return s.call.Err }

// Row first gives the call's buckets in that row the values that it must find.
func (s *session) Row(scope databucket.Scope, key string) row {
	d, k := s.db, keyOf(scope, key)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.named[k] = true
	for _, b := range s.call.Buckets {
		if at, path := d.placeLocked(b); at == k && !b.Before.fits(d.rows.get(k, path)) {
			d.rows.put(k, path, b.Before)
		}
	}
	return d.rows[k]
}

func (s *session) End(changed []row, commits bool) error {
	d := s.db
	d.mu.Lock()
	defer d.mu.Unlock()
	after := maps.Clone(d.rows)
	for _, r := range changed {
		after.store(r)
	}
	if s.call.Name == intercept.Get {
		commits = !maps.EqualFunc(after, d.rows, func(a, b row) bool { return a.Value == b.Value && a.Expires == b.Expires })
		if commits { // a write has met only the expectation of its read
			write, err := d.takeLocked(s.made)
			if err == nil {
				err = write.Err
			}
			if err != nil {
				return err
			}
			s.call = write
		}
	}
	what := s.made.Name
	if what == intercept.Transaction {
		what = map[bool]string{true: "commit", false: "rollback"}[commits]
	}
	if wrong := s.differenceLocked(after); wrong != "" {
		return d.fail(what+" that leaves "+wrong, "a "+s.call.Label)
	}
	d.rows = after
	switch {
	case s.call.LoseReply && commits:
		return fmt.Errorf("%w: %w", databucket.ErrUnknownOutcome, mysql.ErrInvalidConn)
	case s.call.LoseReply && s.made.Name != intercept.Transaction:
		return mysql.ErrInvalidConn
	}
	return nil
}

// differenceLocked describes a bucket that the call has not left as expected, if there is one.
func (s *session) differenceLocked(after table) string {
	d := s.db
	want := maps.Clone(d.rows)
	for _, b := range s.call.Buckets {
		k, path := d.placeLocked(b)
		text, present := after.get(k, path)
		if !b.After.fits(text, present) {
			return fmt.Sprintf("%s %q %s, not %s", b.Scope, b.Key, describe(text, present), describe(b.After.text, b.After.present))
		}
		if b.After.stated {
			want.put(k, path, Value{text: text, present: present})
		}
	}
	for k := range d.named {
		text, present := after.get(k, "")
		if wanted, ok := want.get(k, ""); s.made.Name == intercept.Transaction && (text != wanted || present != ok) {
			return fmt.Sprintf("%s %q %s", k.scope, k.key, describe(text, present))
		}
	}
	return ""
}
