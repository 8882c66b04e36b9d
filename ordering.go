package databucket

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"
)

// A stamp dates the answers that the cache has had about a key, by cache.tick.
type stamp struct {
	asked   uint64 // when the newest was asked for
	arrived uint64 // when the last arrived
}

func (s stamp) with(other *stamp) stamp {
	if other == nil {
		return s
	}
	return stamp{max(s.asked, other.asked), max(s.arrived, other.arrived)}
}

// settle decides what the cache holds for a key, when a request that began at
// asked brings an answer. It is the one rule that keeps old answers from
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
// Nothing says which of these came last in the database, so if they disagree
// the key becomes unknown, and its next read asks.
func settle(held row, at stamp, answer row, asked uint64, mayGiveWay bool) row {
	switch {
	case at.arrived < asked || held == answer:
		return answer
	case at.asked > asked && mayGiveWay:
		return held
	default:
		return row{}
	}
}

// unconfirmed stands for an owner's writes of unknown outcome. They may commit
// at any time, so their keys share a stamp that lies in the future: every answer
// crosses it, and those keys stay unknown.
type unconfirmed struct {
	stamp  stamp
	writes int
	latest time.Time
}

// unconfirmedFor is far longer than a server or a network holds on to a statement.
const unconfirmedFor = time.Hour

func (s *stamp) isUnconfirmed() bool { return s != nil && s.arrived == math.MaxUint64 }

// A request is one trip to the database about some rows. It begins before its
// statement is sent and finishes after the reply.
type request struct {
	asked  uint64
	keys   []rowKey
	ascii  map[rowKey]struct{} // the canonical keys that can have entries
	owners map[Scope]*owner

	unconfirmed map[*owner]*unconfirmed // if its outcome is unknown
}

// beginRead and beginWrite return nil if none of the rows is of a cached scope.
func (c *cache) beginRead(keys ...rowKey) *request { return c.begin(keys, false) }

func (c *cache) beginWrite(keys ...rowKey) *request { return c.begin(keys, true) }

func (c *cache) begin(keys []rowKey, write bool) *request {
	if !slices.ContainsFunc(keys, func(k rowKey) bool { return k.scope.CanCache() }) || c.match == matchUnknown {
		return nil
	}
	r := &request{keys: keys, ascii: make(map[rowKey]struct{}, len(keys)), owners: map[Scope]*owner{}}
	c.mu.Lock()
	defer c.unlock()
	c.makeRoom(len(keys))
	for _, k := range keys {
		if !k.scope.CanCache() {
			continue
		}
		if r.owners[k.scope] == nil {
			r.owners[k.scope] = c.owner(k.scope)
			r.owners[k.scope].pending++
		}
		if c.match.isASCII(k.key) {
			r.ascii[c.match.canonical(k)] = struct{}{}
		}
	}
	r.asked = c.nextTick()
	if write {
		if c.writes == nil {
			c.writes = map[*request]struct{}{}
		}
		c.writes[r] = struct{}{}
	}
	return r
}

// finish ends a request with an answer for each key, or with nil if it failed.
// It returns the loaded owners of which a write has left something unknown,
// where reading them again would help.
func (c *cache) finish(r *request, answers []row, err error) (reread []Scope) {
	if r == nil {
		return nil
	}
	c.mu.Lock()
	defer c.unlock()
	_, write := c.writes[r]
	delete(c.writes, r)
	if write && errors.Is(err, ErrUnknownOutcome) {
		c.markUnconfirmed(r)
	} else if answers != nil {
		reread = c.accept(r, answers, write)
	}
	for _, o := range r.owners {
		c.release(o)
	}
	c.makeRoom(0)
	return reread
}

// confirm says that a write of unknown outcome can no longer commit. It returns
// the loaded owners whose keys can be cached again.
func (c *cache) confirm(r *request) (reread []Scope) {
	if r == nil {
		return nil
	}
	c.mu.Lock()
	defer c.unlock()
	for o, u := range r.unconfirmed {
		u.writes--
		if u.writes == 0 && o.unconfirmed == u {
			c.endUnconfirmed(o)
			reread = append(reread, o.scope)
		}
	}
	return reread
}

// The functions below need c.mu.

func (c *cache) nextTick() uint64 {
	c.tick++
	return c.tick
}

// now is the stamp of an answer that outranks every request under way.
func (c *cache) now() *stamp {
	tick := c.nextTick()
	return &stamp{tick, tick}
}

// stampOf sums up the answers about a key, whose entry may be nil.
func (o *owner) stampOf(key string, e *entry) stamp {
	at := o.stamp
	if e != nil {
		at = at.with(e.stamp)
	}
	for outline, written := range o.outlined {
		if outline.fits(key) {
			at = at.with(written)
		}
	}
	return at
}

func (c *cache) accept(r *request, answers []row, write bool) (reread []Scope) {
	news := map[rowKey]bool{}
	for i, k := range r.keys {
		o := r.owners[k.scope]
		if o == nil || !c.match.isASCII(k.key) {
			continue
		}
		held, canonical := c.row(o, k.key), c.match.canonical(k)
		news[canonical] = news[canonical] || held != answers[i]
		at := o.stampOf(k.key, c.findEntry(&o.entries, k.key))
		if at.isUnconfirmed() {
			continue
		}
		// A read must not give way while a further write is under way. Its caller
		// may have seen that write, and the next read would take them back before it.
		next := settle(held, at, answers[i], r.asked, !write && !c.isBeingWritten(canonical))
		var keep *stamp
		if o.pending > 1 {
			keep = &stamp{max(at.asked, r.asked), c.nextTick()}
		}
		c.put(o, k.key, next, keep)
		if answers[i].state == unknown && o.loaded() {
			reread = append(reread, o.scope)
		}
	}
	for _, k := range r.keys {
		if o := r.owners[k.scope]; write && o != nil && !c.match.isASCII(k.key) && c.blur(o, outlineOf(k.key), c.now()) {
			reread = append(reread, o.scope)
		}
	}
	c.keepCommitsWhole(func(k rowKey) (answered, differs bool) {
		differs, answered = news[k]
		return answered, differs
	})
	return reread
}

func (c *cache) isBeingWritten(k rowKey) bool {
	for w := range c.writes {
		if _, ok := w.ascii[k]; ok {
			return true
		}
	}
	return false
}

// keepCommitsWhole guards against this ordering:
//
//	a write of a and z commits; a read brings the new a; the write's reply
//
// Until the reply, the cache would have the new a and the old z. So when an
// answer has news of a key that a write under way is changing, that write's
// other keys become unknown, unless the same answer covers them.
func (c *cache) keepCommitsWhole(answer func(rowKey) (answered, news bool)) {
	for w := range c.writes {
		var others []rowKey
		anyNews := false
		for k := range w.ascii {
			answered, news := answer(k)
			anyNews = anyNews || news
			if !answered {
				others = append(others, k)
			}
		}
		if !anyNews {
			continue
		}
		for _, k := range others {
			c.makeUnknown(c.findOwner(k.scope), k.key, c.now())
		}
	}
}

func (c *cache) makeUnknown(o *owner, key string, at *stamp) {
	if e := c.findEntry(&o.entries, key); e == nil || !e.stamp.isUnconfirmed() {
		c.put(o, key, row{}, at)
	}
}

// blur follows a write that may have changed any key that an outline fits. It
// reports whether a loaded owner has lost an answer.
func (c *cache) blur(o *owner, written outline, at *stamp) (lost bool) {
	for e := range o.entries.All() {
		if written.fits(e.key()) {
			lost = lost || e.state != unknown
			c.makeUnknown(o, e.key(), at)
		}
	}
	if o.outlined == nil {
		o.outlined = map[outline]*stamp{}
	}
	if !o.outlined[written].isUnconfirmed() {
		o.outlined[written] = at
	}
	exceptions := o.exceptions.Load()
	if exceptions != nil {
		c.beginChange()
		o.exceptions.Store(withException(exceptions, written))
	}
	return o.loaded() && (lost || exceptions == nil)
}

// maxExceptions bounds the work of a cached miss.
const maxExceptions = 32

// noExceptions is shared by most loaded owners, and so stays in the processor's cache.
var noExceptions = new([]outline)

func withException(exceptions *[]outline, o outline) *[]outline {
	switch {
	case slices.Contains(*exceptions, o) || slices.Contains(*exceptions, ""):
		return exceptions
	case len(*exceptions) == maxExceptions:
		return &[]outline{""}
	}
	return new(append(slices.Clone(*exceptions), o))
}

func (c *cache) markUnconfirmed(r *request) {
	r.unconfirmed = map[*owner]*unconfirmed{}
	for _, k := range r.keys {
		o := r.owners[k.scope]
		if o == nil {
			continue
		}
		if o.unconfirmed == nil {
			o.unconfirmed = &unconfirmed{stamp: stamp{math.MaxUint64, math.MaxUint64}}
		}
		if r.unconfirmed[o] == nil {
			r.unconfirmed[o] = o.unconfirmed
			o.unconfirmed.writes++
			o.unconfirmed.latest = c.clock()
		}
		if c.match.isASCII(k.key) {
			c.makeUnknown(o, k.key, &o.unconfirmed.stamp)
		} else {
			c.blur(o, outlineOf(k.key), &o.unconfirmed.stamp)
		}
	}
}

// endUnconfirmed lets later answers about the owner's keys be cached again.
func (c *cache) endUnconfirmed(o *owner) {
	if o.unconfirmed != nil {
		o.unconfirmed.stamp = *c.now()
		o.unconfirmed = nil
	}
}

// release ends one request's interest in an owner.
func (c *cache) release(o *owner) {
	o.pending--
	if o.pending == 0 {
		maps.DeleteFunc(o.outlined, func(_ outline, at *stamp) bool { return !at.isUnconfirmed() })
		c.tidy(o)
	}
}
