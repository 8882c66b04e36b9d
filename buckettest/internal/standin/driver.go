package standin

import (
	"context"
	"database/sql/driver"

	"github.com/databucket/databucket/internal/core"
)

// Connect implements [driver.Connector].
func (d *Database) Connect(context.Context) (driver.Conn, error) { return d.Open("") }

// Driver implements [driver.Connector]. The store finds the Database through it.
func (d *Database) Driver() driver.Driver { return d }

// Open implements [driver.Driver]. A store sends SQL only for a scan or a sweep.
func (d *Database) Open(string) (driver.Conn, error) { return nil, d.unsupported() }

func (d *Database) unsupported() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.unexpectedLocked("call that a Mock has no expectation for, such as List, Top or Purge (use buckettest.New)")
}

// OnChange implements [core.StandIn].
func (d *Database) OnChange(tell func(context.Context)) { d.onChange = tell }

// Stored returns a bucket as the calls so far have left it, expired or not.
func (d *Database) Stored(b Bucket) (string, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rows.get(d.placeLocked(b))
}

// Change gives a bucket its After value, as another zone would.
func (d *Database) Change(b Bucket) {
	d.mu.Lock()
	k, path := d.placeLocked(b)
	k.Key = b.Key[:len(b.Key)-len(path)]
	if err := d.rows.put(k, path, b.After); err != nil {
		d.report(err)
	}
	d.mu.Unlock()
	d.onChange(context.Background())
}

// TakeHold acquires an owner, as another zone would.
func (d *Database) TakeHold(scope core.ScopeID) {
	d.mu.Lock()
	delete(d.tokens, scope)
	d.mu.Unlock()
	d.onChange(context.Background())
}
