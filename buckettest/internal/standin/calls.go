// Package standin is the backend of buckettest.Mock. It answers a store's calls from a
// list of those that a test expects, and the store's own work from the rows alone.
//
// The store names each call. The expectation says what its buckets hold before
// and after, and the store's own code gets from the one to the other.
package standin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"

	"github.com/databucket/databucket/internal/core"
)

// A Bucket is one of those that a call concerns.
type Bucket struct {
	core.RowKey
	Before, After Value
}

// A Call is one that the test expects.
type Call struct {
	Name    core.Call
	Label   string // for messages
	Scope   core.ScopeID
	Buckets []Bucket
	Rows    map[string]string // of a Load

	Err       error // refuses it
	LoseReply bool
}

// The calls that are no writes to one row. Get also stands for Lookup and for each row
// of a GetMany, Load for each owner of a Load, LoadBots, Acquire, Enter or Refresh, and
// Transaction for every call that is one.
const (
	Get         core.Call = "Get"
	Load        core.Call = "Load"
	Transaction core.Call = "transaction"
)

// alsoMeets has the calls with no expectation of their own, and the one that each meets.
var alsoMeets = map[core.Call]core.Call{core.CompareAndSwap: core.Set, core.Update: core.Set, core.Take: core.Delete}

// A madeCall is one that has reached the database.
type madeCall struct {
	Name core.Call
	core.Target
}

// readsFirst reports whether a call starts with a read of its row, and so meets
// the expectation of a Get. If it then changes the row, it must meet the next too.
func readsFirst(made madeCall) bool {
	return made.Path != "" || slices.Contains([]core.Call{core.SetIfAbsent, core.CompareAndSwap, core.Take, core.Update}, made.Name)
}

// A Database is a [core.StandIn]. It is also a [driver.Connector], so that a store can find it.
type Database struct {
	game     *sqlx.DB // answers the game's own statements
	report   func(error)
	onChange func(context.Context)

	mu     sync.Mutex
	calls  []*Call
	rows   table
	named  map[core.RowKey]bool // every row that a call has asked for
	tokens map[core.ScopeID]uint64
}

// New returns a database that tells report of each unexpected call.
func New(game *sql.DB, report func(error)) *Database {
	return &Database{game: sqlx.NewDb(game, "mysql"), report: report, rows: table{}, named: map[core.RowKey]bool{}, tokens: map[core.ScopeID]uint64{}}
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

// beginLocked fails for a call that was not expected, or that the test has told to fail.
func (d *Database) beginLocked(made madeCall) (*session, error) {
	d.named[keyOf(made.RowKey)] = true
	first := made
	if readsFirst(made) && len(d.calls) > 0 && d.calls[0].Name == Get {
		first.Name = Get
		if !d.meetsLocked(first, d.calls[0]) {
			first = made // for the message
		}
	}
	c, err := d.takeLocked(first)
	if err != nil {
		return nil, err
	}
	if c.Name == Load && c.Err == nil {
		maps.DeleteFunc(d.rows, func(k core.RowKey, _ core.KeyedRow) bool { return k.Scope == c.Scope })
		for key, value := range c.Rows {
			d.rows.store(core.RowKey{Scope: c.Scope, Key: key}, core.Stored(value, 0))
		}
	}
	return &session{d, c, made}, c.Err
}

// takeLocked removes the expectation that a call meets, and returns it.
func (d *Database) takeLocked(made madeCall) (*Call, error) {
	i := 0
	// A Load's owners may be expected in any order.
	for made.Name == Load && i < len(d.calls) && d.calls[i].Name == Load && d.calls[i].Scope != made.Scope {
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
func Label(name core.Call, scope core.ScopeID, key string) string {
	switch name {
	case Transaction:
		return string(name)
	case Load:
		return string(name) + " of " + scope.String()
	}
	return fmt.Sprintf("%s of %s %q", name, scope, key)
}

func (d *Database) meetsLocked(made madeCall, c *Call) bool {
	switch {
	case c.Name != made.Name && c.Name != alsoMeets[made.Name] || c.Scope != made.Scope:
		return false
	case c.Name == Load || c.Name == Transaction:
		return true
	}
	// A read fetches the whole row, whichever path it wants.
	k, path := d.placeLocked(c.Buckets[0])
	return k == keyOf(made.RowKey) && (path == made.Path || c.Name == Get)
}

// placeLocked returns a bucket's row and its path there. A dot nests, unless the
// store has named the whole key.
func (d *Database) placeLocked(b Bucket) (k core.RowKey, path string) {
	k = keyOf(b.RowKey)
	if i := strings.IndexByte(b.Key, '.'); i >= 0 && !d.named[k] {
		return keyOf(core.RowKey{Scope: b.Scope, Key: b.Key[:i]}), b.Key[i:]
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

// fail fails the test, and returns an error for the call.
func (d *Database) fail(got, want string) error {
	err := fmt.Errorf("unexpected %s; expected %s", got, want)
	d.report(err)
	return err
}

// A session is an expected call that has begun.
type session struct {
	db   *Database
	call *Call
	made madeCall
}

// rowLocked first gives the call's buckets in that row the values that it must find.
func (s *session) rowLocked(k core.RowKey) core.Row {
	d := s.db
	d.named[keyOf(k)] = true
	for _, b := range s.call.Buckets {
		if at, path := d.placeLocked(b); at == keyOf(k) && !b.Before.fits(d.rows.get(k, path)) {
			_ = d.rows.put(k, path, b.Before) // the call then meets the same conflict
		}
	}
	return d.rows.row(k)
}

// endLocked ends a call that has changed these rows. Its error may be that the reply was lost.
func (s *session) endLocked(changed []core.KeyedRow, commits bool) error {
	d := s.db
	after := maps.Clone(d.rows)
	for _, r := range changed {
		after.store(r.RowKey, r.Row)
	}
	if s.call.Name == Get {
		commits = !maps.Equal(after, d.rows)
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
	what := string(s.made.Name)
	if s.made.Name == Transaction {
		what = map[bool]string{true: "commit", false: "rollback"}[commits]
	}
	if wrong := s.differenceLocked(after); wrong != "" {
		return d.fail(what+" that leaves "+wrong, "a "+s.call.Label)
	}
	d.rows = after
	switch {
	case s.call.LoseReply && commits:
		return fmt.Errorf("%w: %w", core.ErrUnknownOutcome, mysql.ErrInvalidConn)
	case s.call.LoseReply && s.made.Name != Transaction:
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
			_ = want.put(k, path, Value{text: text, present: present}) // as after has it
		}
	}
	for k := range d.named {
		text, present := after.get(k, "")
		if wanted, ok := want.get(k, ""); s.made.Name == Transaction && (text != wanted || present != ok) {
			return fmt.Sprintf("%s %q %s", k.Scope, k.Key, describe(text, present))
		}
	}
	return ""
}
