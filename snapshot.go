package databucket

import "github.com/databucket/databucket/internal/hashtable"

// A bulkRead is a request for all of an owner's rows: a Load or a refresh.
type bulkRead struct {
	owner *owner
	asked uint64
}

// acceptBulk takes in the rows that one query found for some bulk reads. It
// returns the cached keys that they cannot answer for, which the caller should
// read again: those that crossed another answer, and those that a stored key
// which is not ASCII may equal. The second kind keep their old answers meanwhile.
func (c *cache) acceptBulk(reads []bulkRead, found map[Scope][]keyedRow) (unanswered []rowKey) {
	c.mu.Lock()
	defer c.unlock()
	merged, owners := make(map[Scope]*snapshot, len(reads)), make(map[Scope]*owner, len(reads))
	for _, r := range reads {
		// The owner may have left, come again or been re-read while r was away.
		if o := r.owner; o.stamp.asked < r.asked {
			merged[o.scope], owners[o.scope] = c.mergeLocked(r, found[o.scope]), o
		}
	}
	c.keepCommitsWholeLocked(owners, func(k rowKey) (answered, news bool) {
		next := merged[k.scope]
		if next == nil {
			return false, false
		}
		cached := c.rowLocked(next.owner, k.key)
		return true, cached.state == unknown || cached != next.row(c, k.key)
	})
	for _, next := range merged {
		o := next.owner
		c.tellListenersLocked(wholeOwner(o.scope))
		c.beginChangeLocked(o)
		o.entries.Adopt(&next.entries)
		o.exceptions.Store(next.exceptions)
		o.outdated.Store(next.outdated)
		o.stamp = stamp{next.asked, c.nextTickLocked()}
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
	entries    hashtable.Table[entry]
	exceptions *[]outline
	outdated   bool
	unanswered []rowKey
}

func (s *snapshot) row(c *cache, key string) row {
	if e := c.findEntry(&s.entries, key); e != nil {
		return e.row()
	}
	return withoutEntry(s.exceptions, key)
}

// mergeLocked resolves each of an owner's keys against a bulk read's rows.
func (c *cache) mergeLocked(r bulkRead, rows []keyedRow) *snapshot {
	o := r.owner
	next := &snapshot{bulkRead: r, exceptions: noExceptions}
	next.entries.Resize(len(rows), hashOfEntry)
	for written, at := range o.outlined {
		if at.arrived > r.asked {
			next.exceptions, next.outdated = withException(next.exceptions, written), true
		}
	}
	for _, stored := range rows {
		// Whichever key a placeholder equals, that key is absent.
		if !c.match.isASCII(stored.key) && stored.row != placeholder {
			next.exceptions = withException(next.exceptions, outlineOf(stored.key))
		}
	}
	answered := make(map[*entry]bool, o.entries.Len())
	for _, stored := range rows {
		if c.match.isASCII(stored.key) {
			e := c.findEntry(&o.entries, stored.key)
			if e != nil {
				answered[e] = true
			}
			next.addLocked(stored.key, e, stored.row)
		}
	}
	for e := range o.entries.All() {
		switch {
		case answered[e]:
		case lacks(next.exceptions, e.key()):
			next.addLocked(e.key(), e, row{state: absent})
		default:
			next.entries.Add(e, hashOfEntry)
			next.unanswered = append(next.unanswered, rowKey{o.scope, e.key()})
		}
	}
	return next
}

// addLocked resolves the bulk read's answer for one key against its entry, which may be nil.
func (s *snapshot) addLocked(key string, e *entry, answer row) {
	o := s.owner
	cached := o.defaultRow(key)
	if e != nil {
		cached = e.row()
	}
	resolved := resolveAnswer(cached, o.stampOfLocked(key, e), answer, s.asked, true)
	if e == nil || resolved != cached || e.key() != key {
		changed := newEntry(key, resolved)
		if e != nil {
			changed.stamp = e.stamp
		}
		e = changed
	}
	// An absent key needs an entry only for a stamp that the owner's will not cover.
	if resolved.state != absent || !lacks(s.exceptions, key) || e.stamp != nil && e.stamp.asked > s.asked {
		s.entries.Add(e, hashOfEntry)
	}
	if resolved.state == unknown {
		s.unanswered = append(s.unanswered, rowKey{o.scope, key})
	}
}
