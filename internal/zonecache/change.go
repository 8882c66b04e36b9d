package zonecache

import "github.com/databucket/databucket/internal/core"

// Size returns how many entries say anything, and how many owners are loaded.
func (c *Cache) Size() (entries, loaded int) {
	c.mu.Lock()
	defer c.unlock()
	for o := range c.owners.All() {
		entries += o.sizeLocked()
		if o.loaded {
			loaded++
		}
	}
	return entries, loaded
}

// beginChangeLocked comes before any change to an owner that readers can see.
func (c *Cache) beginChangeLocked(o *owner) {
	if o.version.Load()%2 == 0 {
		o.changing.Lock()
		o.version.Add(1)
		c.changed = append(c.changed, o)
	}
}

// unlock ends the changes that have begun, and frees c.mu.
func (c *Cache) unlock() {
	for _, o := range c.changed {
		o.version.Add(1)
		o.changing.Unlock()
	}
	clear(c.changed)
	c.changed = c.changed[:0]
	c.mu.Unlock()
}

func (o *owner) sizeLocked() (n int) {
	for e := range o.entries.All() {
		if e.state != core.Unknown && e.Row() != o.defaultRow(e.key()) {
			n++
		}
	}
	return n
}

// defaultRow is what the owner says of a key with no entry.
func (o *owner) defaultRow(key string) core.Row { return withoutEntry(o.exceptions.Load(), key) }

func withoutEntry(exceptions *[]exception, key string) core.Row {
	if lacks(exceptions, key) {
		return core.NoRow
	}
	return core.Row{}
}

// rowLocked returns what is known of an ASCII key.
func (c *Cache) rowLocked(o *owner, key string) core.Row {
	if e := c.findEntry(&o.entries, key); e != nil {
		return e.Row()
	}
	return o.defaultRow(key)
}

// putLocked records what is known of an ASCII key. An entry that only repeats
// the owner's defaultRow is left out, unless it has a stamp to keep.
func (c *Cache) putLocked(o *owner, key string, r core.Row, at *stamp) {
	old := c.findEntry(&o.entries, key)
	if at == nil && r == o.defaultRow(key) {
		if old != nil {
			c.removeLocked(o, old)
		}
		return
	}
	if old != nil && old.Row() == r {
		old.stamp = at
		return
	}
	if old != nil && old.state != core.Absent {
		key = old.key() // a stored key keeps its spelling, whichever one a write uses
	}
	e := newEntry(key, r)
	e.stamp = at
	c.beginChangeLocked(o)
	if old != nil {
		o.entries.Replace(hashOfKey(key), old, e)
		return
	}
	o.entries.Add(e, hashOfEntry)
	if !o.loaded || r.State == core.Absent && o.defaultRow(key).State == core.Unknown {
		o.evictable++
		c.evictable++
	}
}

func (c *Cache) removeLocked(o *owner, e *Entry) {
	c.beginChangeLocked(o)
	o.entries.Remove(hashOfEntry(e), e)
}

// makeRoomLocked drops the evictable entries if n more would be too many.
func (c *Cache) makeRoomLocked(n int) {
	if c.evictable+n <= maxEvictable {
		return
	}
	for o := range c.owners.All() {
		switch {
		case o.evictable == 0:
		case !o.loaded:
			c.forgetRowsLocked(o)
			c.freeIfIdleLocked(o)
		case o.pending == 0: // or else requests under way need the entries' stamps
			for e := range o.entries.All() {
				if e.state == core.Absent {
					c.removeLocked(o, e)
				}
			}
			c.resetEvictableLocked(o)
		}
	}
}

func (c *Cache) resetEvictableLocked(o *owner) {
	c.evictable -= o.evictable
	o.evictable = 0
}
