package zonecache

import (
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/hashtable"
)

// A bulkRead is a request for all of an owner's rows: a Load or a refresh.
type bulkRead struct {
	owner *owner
	asked uint64
}

// acceptBulkLocked takes in the rows that one query found for some bulk reads. It
// returns the cached keys that they cannot answer for, which the caller should
// read again: those that crossed another answer, and those that a stored key
// which is not ASCII may equal. The second kind keep their old answers meanwhile.
func (c *Cache) acceptBulkLocked(reads []bulkRead, found map[core.ScopeID][]core.KeyedRow) (unanswered []core.RowKey) {
	merged, owners := make(map[core.ScopeID]*snapshot, len(reads)), make(map[core.ScopeID]*owner, len(reads))
	for _, r := range reads {
		// The owner may have left, come again or been re-read while r was away.
		if o := r.owner; o.stamp.asked < r.asked {
			merged[o.scope], owners[o.scope] = c.mergeLocked(r, found[o.scope]), o
		}
	}
	c.keepCommitsWholeLocked(owners, func(k core.RowKey) (answered, news bool) {
		next := merged[k.Scope]
		if next == nil {
			return false, false
		}
		cached := c.rowLocked(next.owner, k.Key)
		return true, cached.State == core.Unknown || cached != next.row(c, k.Key)
	})
	for _, next := range merged {
		o := next.owner
		c.tellListenersLocked(core.WholeOwner(o.scope))
		c.beginChangeLocked(o)
		o.entries.Adopt(&next.entries)
		o.exceptions.Store(next.exceptions)
		o.outdated.Store(next.outdated)
		o.stamp = stamp{asked: next.asked, arrived: next.arrived}
		c.resetEvictableLocked(o)
		o.evictable = len(next.unanswered)
		c.evictable += o.evictable
		unanswered = append(unanswered, next.unanswered...)
	}
	return unanswered
}

// A snapshot is what an owner will hold after a bulk read.
type snapshot struct {
	bulkRead
	arrived    uint64
	entries    hashtable.Table[Entry]
	exceptions *[]exception
	outdated   bool
	unanswered []core.RowKey
}

func (s *snapshot) row(c *Cache, key string) core.Row {
	if e := c.findEntry(&s.entries, key); e != nil {
		return e.Row()
	}
	return withoutEntry(s.exceptions, key)
}

// mergeLocked resolves each of an owner's keys against a bulk read's rows.
func (c *Cache) mergeLocked(r bulkRead, rows []core.KeyedRow) *snapshot {
	o := r.owner
	next := &snapshot{bulkRead: r, arrived: c.nextTickLocked(), exceptions: noExceptions}
	next.entries.Resize(len(rows), hashOfEntry)
	for written, at := range o.outlined {
		if at.arrived > r.asked {
			next.exceptions, next.outdated = withException(next.exceptions, exception{Outline: written}), true
		}
	}
	for _, stored := range rows {
		// Whichever key an expired row equals, that key is absent.
		if !c.match().IsASCII(stored.Key) && stored.Live(c.clock().Unix()) {
			next.exceptions = withException(next.exceptions, exception{c.match().OutlineOf(stored.Key), stored.Expires})
		}
	}
	answered := make(map[*Entry]bool, o.entries.Len())
	for _, stored := range rows {
		if c.match().IsASCII(stored.Key) {
			e := c.findEntry(&o.entries, stored.Key)
			if e != nil {
				answered[e] = true
			}
			next.addLocked(stored.Key, e, stored.Row)
		}
	}
	for e := range o.entries.All() {
		switch {
		case answered[e]:
		case lacks(next.exceptions, e.key()):
			next.addLocked(e.key(), e, core.NoRow)
		default:
			next.entries.Add(e, hashOfEntry)
			next.unanswered = append(next.unanswered, core.RowKey{Scope: o.scope, Key: e.key()})
		}
	}
	return next
}

// addLocked resolves the bulk read's answer for one key against its entry, which may be nil.
func (s *snapshot) addLocked(key string, e *Entry, answer core.Row) {
	o := s.owner
	cached := o.defaultRow(key)
	if e != nil {
		cached = e.Row()
	}
	at := o.stampOfLocked(key, e)
	resolved := resolveAnswer(cached, at, answer, s.asked, true)
	if e == nil || resolved != cached || e.key() != key {
		changed := newEntry(key, resolved)
		if e != nil {
			changed.stamp = e.stamp
		}
		e = changed
	}
	// An absent key needs an entry only for a stamp that the owner's will not cover.
	if resolved.State != core.Absent || !lacks(s.exceptions, key) || e.stamp != nil && e.stamp.asked > s.asked {
		s.entries.Add(e, hashOfEntry)
	}
	if resolved.State == core.Unknown {
		e.stamp = at.after(answer, resolved, s.asked, s.arrived)
		s.unanswered = append(s.unanswered, core.RowKey{Scope: o.scope, Key: key})
	}
}
