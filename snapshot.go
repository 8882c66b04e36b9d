package databucket

import "github.com/databucket/databucket/internal/hashtable"

// A bulkRead is a request for all of an owner's rows: a Load or a refresh.
type bulkRead struct {
	owner *owner
	asked uint64
}

// finishBulk ends bulk reads that one query answered. It returns the cached
// keys that the rows cannot answer for, since a stored key that is not ASCII
// may equal them. They keep their old answers, and should be read again.
func (c *cache) finishBulk(reads []bulkRead, found map[Scope][]keyedRow) (unanswered []rowKey) {
	c.mu.Lock()
	defer c.unlock()
	merged := make(map[Scope]*snapshot, len(reads))
	for _, r := range reads {
		// The owner may have left, come again or been re-read while r was away.
		if o := r.owner; o.stamp.asked < r.asked {
			merged[o.scope] = c.merge(r, found[o.scope])
		}
	}
	c.keepCommitsWhole(func(k rowKey) (answered, news bool) {
		next := merged[k.scope]
		if next == nil {
			return false, false
		}
		held := c.row(next.owner, k.key)
		return true, held.state == unknown || held != next.row(c, k.key)
	})
	c.beginChange()
	for _, r := range reads {
		o := r.owner
		if next := merged[o.scope]; next != nil {
			o.entries.Adopt(&next.entries)
			o.exceptions.Store(next.exceptions)
			o.stamp = stamp{r.asked, c.nextTick()}
			c.uncount(o)
			o.evictable = len(next.unanswered)
			c.evictable += o.evictable
			unanswered = append(unanswered, next.unanswered...)
		}
		c.release(o)
	}
	return unanswered
}

// A snapshot is what an owner will hold after a bulk read.
type snapshot struct {
	owner      *owner
	entries    hashtable.Table[entry]
	exceptions *[]outline
	unanswered []rowKey
}

func (s *snapshot) row(c *cache, key string) row {
	if e := c.findEntry(&s.entries, key); e != nil {
		return e.row()
	}
	return withoutEntry(s.exceptions, key)
}

// merge settles each of an owner's keys against a bulk read's rows.
func (c *cache) merge(r bulkRead, rows []keyedRow) *snapshot {
	o := r.owner
	next := &snapshot{owner: o, exceptions: noExceptions}
	next.entries.Resize(len(rows), hashOfEntry)
	for written, at := range o.outlined {
		if at.arrived > r.asked {
			next.exceptions = withException(next.exceptions, written)
		}
	}
	keep := func(key string, e *entry, answer row) {
		held := o.otherwise(key)
		if e != nil {
			held = e.row()
		}
		settled := settle(held, o.stampOf(key, e), answer, r.asked, true)
		if e == nil || settled != held {
			changed := newEntry(key, settled)
			if e != nil {
				changed.stamp = e.stamp
			}
			e = changed
		}
		// An absent key needs an entry only for a stamp that the owner's will not cover.
		if settled.state != absent || !lacks(next.exceptions, key) || e.stamp != nil && e.stamp.asked > r.asked {
			next.entries.Add(e, hashOfEntry)
		}
	}
	answered := make(map[*entry]bool, o.entries.Len())
	for _, stored := range rows {
		if !c.match.isASCII(stored.key) || len(stored.key) > MaxKeyLength {
			next.exceptions = withException(next.exceptions, outlineOf(stored.key))
		}
	}
	for _, stored := range rows {
		if c.match.isASCII(stored.key) && len(stored.key) <= MaxKeyLength {
			e := c.findEntry(&o.entries, stored.key)
			if e != nil {
				answered[e] = true
			}
			keep(stored.key, e, stored.row)
		}
	}
	for e := range o.entries.All() {
		switch {
		case answered[e]:
		case lacks(next.exceptions, e.key()):
			keep(e.key(), e, row{state: absent})
		default:
			next.entries.Add(e, hashOfEntry)
			if !e.stamp.isUnconfirmed() {
				next.unanswered = append(next.unanswered, rowKey{o.scope, e.key()})
			}
		}
	}
	return next
}
