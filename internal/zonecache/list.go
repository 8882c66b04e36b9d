package zonecache

import (
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/core"
)

var (
	errOutdated      = fmt.Errorf("%w: the owner must be read again", core.ErrNotCached)
	errNotLoaded     = fmt.Errorf("%w: the owner is not loaded", core.ErrNotCached)
	errMayNotBeASCII = fmt.Errorf("%w: a key that is not ASCII may have the prefix", core.ErrNotCached)
)

// List returns a loaded owner's rows with a prefix, as of one moment and in no
// order. Some may be absent, or have expired.
func (c *Cache) List(scope core.ScopeID, prefix string) (rows []core.KeyedRow, err error) {
	o := c.findOwner(scope)
	if o == nil {
		return nil, errNotLoaded
	}
	o.atOneMoment(func(bool) { rows, err = c.collect(o, prefix) })
	return rows, err
}

func (c *Cache) collect(o *owner, prefix string) (rows []core.KeyedRow, err error) {
	exceptions := o.exceptions.Load()
	switch {
	case exceptions == nil:
		return nil, errNotLoaded
	case strings.ContainsFunc(prefix, core.IsUnprintable):
		return nil, errMayNotBeASCII
	case slices.ContainsFunc(*exceptions, func(x exception) bool {
		return x.MayStartWith(prefix) && core.Stored("", x.expires).Live(c.clock().Unix())
	}):
		if !o.outdated.Load() {
			return nil, errMayNotBeASCII
		}
		c.onGap(core.WholeOwner(o.scope))
		return nil, errOutdated
	}
	for e := range o.entries.All() {
		key := e.key()
		if !c.match().HasPrefix(key, prefix) {
			continue
		}
		if e.state == core.Unknown {
			c.onGap(core.RowKey{Scope: o.scope, Key: key})
			return nil, fmt.Errorf("%w: %s must be read again", core.ErrNotCached, core.Quote(key))
		}
		rows = append(rows, core.KeyedRow{RowKey: core.RowKey{Scope: o.scope, Key: key}, Row: e.Row()})
	}
	return rows, nil
}
