package databucket

import (
	"errors"
	"maps"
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
// by reading the key again: see reread.go.
func resolveAnswer(cached row, at stamp, answer row, asked uint64, mayGiveWay bool) row {
	switch {
	case at.arrived < asked || cached == answer:
		return answer
	case at.asked > asked && mayGiveWay:
		return cached
	default:
		return row{}
	}
}

// A request is one trip to the database about some rows. It begins before its
// statement is sent and finishes after the reply.
type request struct {
	purpose purpose
	asked   uint64
	keys    []rowKey
	ascii   map[rowKey]struct{} // the canonical keys that can have entries
	owners  map[Scope]*owner

	// These are for a write of unknown outcome.
	doubts     []*doubt
	doubtUntil time.Time
}

type purpose uint8

const (
	toRead purpose = iota
	toWrite
	// toFill is a read whose answers go to no caller, so the cache may ignore them.
	toFill
)

// beginRead, beginWrite and beginFill return nil if none of the rows is of a cached scope.
func (c *cache) beginRead(keys ...rowKey) *request { return c.begin(keys, toRead) }

func (c *cache) beginWrite(keys ...rowKey) *request { return c.begin(keys, toWrite) }

func (c *cache) beginFill(keys ...rowKey) *request { return c.begin(keys, toFill) }

func (c *cache) begin(keys []rowKey, why purpose) *request {
	if !slices.ContainsFunc(keys, func(k rowKey) bool { return k.scope.CanCache() }) || c.match == matchUnknown {
		return nil
	}
	r := &request{purpose: why, keys: keys, ascii: make(map[rowKey]struct{}, len(keys)), owners: map[Scope]*owner{}}
	for _, k := range keys {
		if k.scope.CanCache() && c.match.isASCII(k.key) {
			r.ascii[c.match.canonical(k)] = struct{}{}
		}
	}
	c.mu.Lock()
	defer c.unlock()
	c.makeRoomLocked(len(keys))
	for _, k := range keys {
		if k.scope.CanCache() && r.owners[k.scope] == nil {
			r.owners[k.scope] = c.ownerLocked(k.scope)
			r.owners[k.scope].pending++
		}
	}
	r.asked = c.nextTickLocked()
	if why == toWrite {
		r.listWriteLocked()
	}
	return r
}

// listWriteLocked lists a write with its owners. A reply then looks only at the
// writes that concern it, however many others are under way.
func (r *request) listWriteLocked() {
	for k := range r.ascii {
		o := r.owners[k.scope]
		if o.writing == nil {
			o.writing = map[string]int{}
		}
		o.writing[k.key]++
		if len(r.ascii) > 1 {
			if o.commits == nil {
				o.commits = map[*request]struct{}{}
			}
			o.commits[r] = struct{}{}
		}
	}
}

func (r *request) unlistKeysLocked() {
	for k := range r.ascii {
		writing := r.owners[k.scope].writing
		writing[k.key]--
		if writing[k.key] == 0 {
			delete(writing, k.key)
		}
	}
}

func (r *request) unlistCommitLocked() {
	for _, o := range r.owners {
		delete(o.commits, r)
	}
}

// finish ends a request with an answer for each key, or with nil if it failed.
// After a write, it returns the gaps that the caller should fill before it
// returns. Any other gaps go to c.onGap.
func (c *cache) finish(r *request, answers []row, err error) (gaps []rowKey) {
	if r == nil {
		return nil
	}
	c.mu.Lock()
	defer c.unlock()
	if r.purpose == toWrite {
		r.unlistKeysLocked()
		if errors.Is(err, ErrUnknownOutcome) {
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
		case !c.needsReadingLocked(r.owners[k.scope], k.key):
		case r.purpose == toWrite && answers != nil:
			gaps = append(gaps, k)
		case r.purpose == toWrite || answers != nil: // a read that has just failed is not worth repeating
			c.onGap(k)
		}
	}
	for _, o := range r.owners {
		c.releaseLocked(o)
	}
	c.makeRoomLocked(0)
	return gaps
}

// needsReadingLocked reports whether a canonical key is a gap that no write under way will fill.
func (c *cache) needsReadingLocked(o *owner, key string) bool {
	return o.exceptions.Load() != nil && o.writing[key] == 0 && c.rowLocked(o, key).state == unknown
}

func (c *cache) nextTickLocked() uint64 {
	c.tick++
	return c.tick
}

// newStampLocked returns the stamp of an answer that outranks every request under way.
func (c *cache) newStampLocked() *stamp {
	tick := c.nextTickLocked()
	return &stamp{tick, tick}
}

// stampOfLocked sums up the answers about a key, whose entry may be nil.
func (o *owner) stampOfLocked(key string, e *entry) stamp {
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

// acceptLocked takes in a request's answers. It returns the loaded owners that
// must be read again whole.
func (c *cache) acceptLocked(r *request, answers []row) (gaps []rowKey) {
	isNews := make(map[rowKey]bool, len(r.ascii))
	for i, k := range r.keys {
		o := r.owners[k.scope]
		if o == nil || !c.match.isASCII(k.key) {
			continue
		}
		cached, canonical := c.rowLocked(o, k.key), c.match.canonical(k)
		if r.purpose == toFill && (cached.state != unknown || !o.loaded) {
			if cached == answers[i] {
				isNews[canonical] = false // but it counts as answered
			}
			continue // its stamp would only make a gap of the next write
		}
		isNews[canonical] = isNews[canonical] || cached != answers[i]
		// A read must not give way while a further write is under way. Its caller
		// may have seen that write, and the next read would take them back before it.
		mayGiveWay := r.purpose != toWrite && o.writing[canonical.key] == 0
		at := o.stampOfLocked(k.key, c.findEntry(&o.entries, k.key))
		var keep *stamp
		if o.pending > 1 {
			keep = &stamp{max(at.asked, r.asked), c.nextTickLocked()}
		}
		c.tellListenersLocked(canonical)
		c.putLocked(o, k.key, resolveAnswer(cached, at, answers[i], r.asked, mayGiveWay), keep)
	}
	for _, k := range r.keys {
		if o := r.owners[k.scope]; r.purpose == toWrite && o != nil && !c.match.isASCII(k.key) && c.invalidateMatchingLocked(o, outlineOf(k.key)) {
			gaps = append(gaps, wholeOwner(o.scope))
		}
	}
	c.keepCommitsWholeLocked(r.owners, func(k rowKey) (answered, news bool) {
		news, answered = isNews[k]
		return answered, news
	})
	return gaps
}

// keepCommitsWholeLocked guards against this ordering:
//
//	a write of a and z commits; a read brings the new a; the write's reply
//
// Until the reply, the cache would have the new a and the old z. So when an
// answer about some owners has news of a key that a write under way is changing,
// that write's other keys become unknown, unless the same answer covers them.
func (c *cache) keepCommitsWholeLocked(owners map[Scope]*owner, answer func(rowKey) (answered, news bool)) {
	var commits []*request
	for _, o := range owners {
		for w := range o.commits {
			if !slices.Contains(commits, w) {
				commits = append(commits, w)
			}
		}
	}
	for _, w := range commits {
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
			if o := c.findOwner(k.scope); o != nil {
				c.putLocked(o, k.key, row{}, c.newStampLocked())
				if c.needsReadingLocked(o, k.key) {
					c.onGap(k)
				}
			}
		}
		if w.doubts != nil {
			w.unlistCommitLocked() // no reply will come to do it
		}
	}
}

// withWholeCommits adds to some gaps the other keys of the writes under way that
// have one of them. Filled one at a time, each would make a gap of the others again.
func (c *cache) withWholeCommits(gaps []rowKey) []rowKey {
	c.mu.Lock()
	defer c.unlock()
	keys, added := map[rowKey]struct{}{}, map[*request]bool{}
	for _, k := range gaps {
		k = c.match.canonical(k)
		keys[k] = struct{}{}
		if o := c.findOwner(k.scope); o != nil {
			for w := range o.commits {
				if _, has := w.ascii[k]; has && !added[w] {
					added[w] = true
					maps.Copy(keys, w.ascii)
				}
			}
		}
	}
	if len(added) == 0 {
		return gaps
	}
	return slices.Collect(maps.Keys(keys))
}

// invalidateMatchingLocked follows a write that may have changed any key that an
// outline fits. It reports whether a loaded owner has lost an answer.
func (c *cache) invalidateMatchingLocked(o *owner, written outline) (lost bool) {
	at := c.newStampLocked()
	for e := range o.entries.All() {
		if written.fits(e.key()) {
			lost = lost || e.state != unknown
			c.putLocked(o, e.key(), row{}, at)
		}
	}
	if o.outlined == nil {
		o.outlined = map[outline]*stamp{}
	}
	o.outlined[written] = at
	exceptions := o.exceptions.Load()
	if exceptions != nil {
		c.beginChangeLocked(o)
		o.exceptions.Store(withException(exceptions, written))
		o.outdated.Store(true)
	}
	return o.loaded && (lost || exceptions == nil)
}

// maxExceptions bounds the work of a cached miss.
const maxExceptions = 32

var (
	// noExceptions is shared by most loaded owners, and so stays in the processor's cache.
	noExceptions = new([]outline)
	// allExceptions leaves every key with no entry unknown.
	allExceptions = &[]outline{{}}
)

func withException(exceptions *[]outline, o outline) *[]outline {
	switch {
	case slices.Contains(*exceptions, o) || slices.Contains(*exceptions, outline{}):
		return exceptions
	case len(*exceptions) == maxExceptions:
		return allExceptions
	}
	return new(append(slices.Clone(*exceptions), o))
}

// releaseLocked ends one request's interest in an owner.
func (c *cache) releaseLocked(o *owner) {
	o.pending--
	if o.pending == 0 {
		o.outlined, o.writing = nil, nil
		c.freeIfIdleLocked(o)
	}
}
