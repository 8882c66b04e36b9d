package zonecache

import (
	"errors"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// A stamp dates the answers that the cache has had about a key, by cache.tick.
type stamp struct {
	asked   uint64 // when the newest was asked for
	arrived uint64 // when the last arrived

	// These are kept while the key is unknown.
	last     core.Row // the answer that arrived last
	differed uint64   // when the last one that differs from it arrived
}

func (s stamp) with(other *stamp) stamp {
	if other == nil {
		return s
	}
	asked := max(s.asked, other.asked)
	if other.arrived >= s.arrived {
		s = *other
	}
	s.asked = asked
	return s
}

// after returns the stamp once another answer has arrived, and left the key as kept.
func (s stamp) after(answer, kept core.Row, asked, arrived uint64) *stamp {
	next := &stamp{asked: max(s.asked, asked), arrived: arrived}
	if kept.State == core.Unknown {
		next.last, next.differed = answer, s.arrived
		if answer == s.last {
			next.differed = s.differed
		}
	}
	return next
}

// resolveAnswer decides what the cache holds for a key, when a request that began
// at asked brings an answer. It is the one rule that keeps old answers from
// replacing new ones.
//
// If nothing else arrived while the request was away, its answer is the newest.
// Otherwise the two crossed, as here:
//
//	read sent; write sent; write's reply; read's reply, with the old value
//
// The write was asked for later, so it is at least as new as the read needs to
// be. A read may give way to it. But a write may not:
//
//	A sent; B sent; B commits; A commits; B's reply; A's reply
//
// Nothing says which of these came last in the database. So if they disagree the
// key becomes unknown. For a loaded owner that is a gap, which the store fills
// by reading the key again.
//
// Answers that agree have not crossed. Without that, the reads of a gap would
// overlap and discard each other for as long as they went on.
func resolveAnswer(cached core.Row, at stamp, answer core.Row, asked uint64, mayGiveWay bool) core.Row {
	switch {
	case at.arrived < asked || cached == answer:
		return answer
	case cached.State == core.Unknown && at.last == answer && at.differed < asked:
		return answer
	case at.asked > asked && mayGiveWay:
		return cached
	default:
		return core.Row{}
	}
}

// A Request is one trip to the database about some rows. It begins before its
// statement is sent and finishes after the reply.
type Request struct {
	purpose core.Purpose
	asked   uint64
	keys    []core.RowKey
	ascii   map[core.RowKey]struct{} // the canonical keys that can have entries
	owners  map[core.ScopeID]*owner

	doubtUntil time.Time // zero unless it is a write of unknown outcome
}

// Begin returns nil if none of the rows is of a cached scope.
func (c *Cache) Begin(why core.Purpose, keys ...core.RowKey) *Request {
	if !slices.ContainsFunc(keys, func(k core.RowKey) bool { return k.Scope.CanCache() }) || c.match() == core.Unsure {
		return nil
	}
	r := &Request{purpose: why, keys: keys, ascii: make(map[core.RowKey]struct{}, len(keys)), owners: map[core.ScopeID]*owner{}}
	for _, k := range keys {
		if k.Scope.CanCache() && c.match().IsASCII(k.Key) {
			r.ascii[c.match().Canonical(k)] = struct{}{}
		}
	}
	c.mu.Lock()
	defer c.unlock()
	c.makeRoomLocked(len(keys))
	for _, k := range keys {
		if k.Scope.CanCache() && r.owners[k.Scope] == nil {
			r.owners[k.Scope] = c.ownerLocked(k.Scope)
			r.owners[k.Scope].pending++
		}
	}
	r.asked = c.nextTickLocked()
	if why == core.ToWrite {
		r.listWriteLocked()
	}
	return r
}

// Finish ends a request with an answer for each key, or with nil if it failed.
// After a write, it returns the gaps that the caller should fill before it
// returns. Any other gaps go to c.onGap.
func (c *Cache) Finish(r *Request, answers []core.Row, err error) (gaps []core.RowKey) {
	if r == nil {
		return nil
	}
	c.mu.Lock()
	defer c.unlock()
	if r.purpose == core.ToWrite {
		r.unlistKeysLocked()
		if errors.Is(err, core.ErrUnknownOutcome) {
			c.addDoubtsLocked(r)
		} else {
			r.unlistCommitLocked()
		}
	}
	if answers != nil {
		gaps = c.acceptLocked(r, answers)
	}
	for k := range r.ascii {
		switch {
		case !c.needsReadingLocked(r.owners[k.Scope], k.Key):
		case r.purpose == core.ToWrite && answers != nil:
			gaps = append(gaps, k)
		case r.purpose == core.ToWrite || answers != nil: // a read that has just failed is not worth repeating
			c.onGap(k)
		}
	}
	for _, o := range r.owners {
		c.releaseLocked(o)
	}
	c.makeRoomLocked(0)
	return gaps
}

// HasCrossed reports whether k is a gap that two answers have left.
func (c *Cache) HasCrossed(k core.RowKey) bool {
	o := c.findOwner(k.Scope)
	if o == nil || o.exceptions.Load() == nil {
		return false
	}
	e := c.findEntry(&o.entries, k.Key)
	return e != nil && e.state == core.Unknown
}

// needsReadingLocked reports whether a canonical key is a gap that no write under way will fill.
func (c *Cache) needsReadingLocked(o *owner, key string) bool {
	return o.exceptions.Load() != nil && o.writing[key] == 0 && c.rowLocked(o, key).State == core.Unknown
}

func (c *Cache) nextTickLocked() uint64 {
	c.tick++
	return c.tick
}

// newStampLocked returns the stamp of an answer that outranks every request under way.
func (c *Cache) newStampLocked() *stamp {
	tick := c.nextTickLocked()
	return &stamp{asked: tick, arrived: tick}
}

// stampOfLocked sums up the answers about a key, whose entry may be nil.
func (o *owner) stampOfLocked(key string, e *Entry) stamp {
	at := o.stamp
	if e != nil {
		at = at.with(e.stamp)
	}
	for outline, written := range o.outlined {
		if outline.Fits(key) {
			at = at.with(written)
		}
	}
	return at
}

// acceptLocked takes in a request's answers. It returns the loaded owners that
// must be read again whole.
func (c *Cache) acceptLocked(r *Request, answers []core.Row) (gaps []core.RowKey) {
	isNews := make(map[core.RowKey]bool, len(r.ascii))
	for i, k := range r.keys {
		o := r.owners[k.Scope]
		if o == nil || !c.match().IsASCII(k.Key) {
			continue
		}
		cached, canonical := c.rowLocked(o, k.Key), c.match().Canonical(k)
		if r.purpose == core.ToFill && (cached.State != core.Unknown || !o.loaded) {
			if cached == answers[i] {
				isNews[canonical] = false // but it counts as answered
			}
			continue // its stamp would only make a gap of the next write
		}
		isNews[canonical] = isNews[canonical] || cached != answers[i]
		// A read must not give way while a further write is under way. Its caller
		// may have seen that write, and the next read would take them back before it.
		mayGiveWay := r.purpose != core.ToWrite && o.writing[canonical.Key] == 0
		at := o.stampOfLocked(k.Key, c.findEntry(&o.entries, k.Key))
		kept := resolveAnswer(cached, at, answers[i], r.asked, mayGiveWay)
		var keep *stamp
		if o.pending > 1 {
			keep = at.after(answers[i], kept, r.asked, c.nextTickLocked())
		}
		c.tellListenersLocked(canonical)
		c.putLocked(o, k.Key, kept, keep)
	}
	for _, k := range r.keys {
		if o := r.owners[k.Scope]; r.purpose == core.ToWrite && o != nil && !c.match().IsASCII(k.Key) && c.invalidateMatchingLocked(o, c.match().OutlineOf(k.Key)) {
			gaps = append(gaps, core.WholeOwner(o.scope))
		}
	}
	c.keepCommitsWholeLocked(r.owners, func(k core.RowKey) (answered, news bool) {
		news, answered = isNews[k]
		return answered, news
	})
	return gaps
}

// invalidateMatchingLocked follows a write that may have changed any key that an
// outline fits. It reports whether a loaded owner has lost an answer.
func (c *Cache) invalidateMatchingLocked(o *owner, written core.Outline) (lost bool) {
	at := c.newStampLocked()
	for e := range o.entries.All() {
		if written.Fits(e.key()) {
			lost = lost || e.state != core.Unknown
			c.putLocked(o, e.key(), core.Row{}, at)
		}
	}
	if o.outlined == nil {
		o.outlined = map[core.Outline]*stamp{}
	}
	o.outlined[written] = at
	exceptions := o.exceptions.Load()
	if exceptions != nil {
		c.beginChangeLocked(o)
		o.exceptions.Store(withException(exceptions, exception{Outline: written}))
		o.outdated.Store(true)
	}
	return o.loaded && (lost || exceptions == nil)
}

// releaseLocked ends one request's interest in an owner.
func (c *Cache) releaseLocked(o *owner) {
	o.pending--
	if o.pending == 0 {
		o.outlined, o.writing = nil, nil
		c.freeIfIdleLocked(o)
	}
}
