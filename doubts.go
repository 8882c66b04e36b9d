package databucket

import (
	"maps"
	"time"
)

// A write of unknown outcome may commit at any time. The cache goes on storing
// what the database says of its keys, which is all that a read with CachedOnly
// can have. But it marks them as doubted, and other reads ask the database.

// doubtFor is far longer than a server or a network holds on to a statement.
const doubtFor = time.Hour

// A doubt stands for the writes of unknown outcome to one key.
type doubt struct {
	writes int
	until  time.Time
}

// doubts are those of one owner.
type doubts struct {
	byKey     map[string]*doubt  // by canonical ASCII key
	byOutline map[outline]*doubt // of the other keys
}

// isDoubted is for a caller who has o.changing or c.mu.
func (c *cache) isDoubted(o *owner, key string) bool {
	if !o.hasDoubts.Load() {
		return false
	}
	for written := range o.doubts.byOutline {
		if written.fits(key) {
			return true
		}
	}
	return o.doubts.byKey[c.match.canonical(rowKey{key: key}).key] != nil
}

func (c *cache) addDoubtsLocked(r *request) {
	r.doubtUntil = c.clock().Add(doubtFor)
	for _, k := range r.keys {
		o := r.owners[k.scope]
		if o == nil {
			continue
		}
		c.beginChangeLocked(o)
		o.hasDoubts.Store(true)
		var d *doubt
		if c.match.isASCII(k.key) {
			d = doubtIn(&o.doubts.byKey, c.match.canonical(k).key)
		} else {
			d = doubtIn(&o.doubts.byOutline, outlineOf(k.key))
		}
		d.writes++
		d.until, r.doubts = r.doubtUntil, append(r.doubts, d)
	}
}

// doubtIn finds a doubt, or adds it.
func doubtIn[K comparable](all *map[K]*doubt, name K) *doubt {
	if *all == nil {
		*all = map[K]*doubt{}
	}
	if (*all)[name] == nil {
		(*all)[name] = new(doubt)
	}
	return (*all)[name]
}

// confirm says that a write of unknown outcome has committed or never will. It
// returns the gaps that this leaves, as finish does.
func (c *cache) confirm(r *request) (gaps []rowKey) {
	if r == nil {
		return nil
	}
	// The entries may be from before the commit, so they go before the doubts do.
	gaps = c.finish(c.beginWrite(r.keys...), make([]row, len(r.keys)), nil)
	c.mu.Lock()
	defer c.unlock()
	r.unlistCommitLocked()
	for _, d := range r.doubts {
		d.writes--
	}
	r.doubts = nil
	for _, o := range r.owners {
		c.removeDoubtsLocked(o, func(d *doubt) bool { return d.writes == 0 })
		c.freeIfIdleLocked(o)
	}
	return gaps
}

// expireDoubtsLocked forgets the writes of unknown outcome whose time is up.
func (c *cache) expireDoubtsLocked(o *owner, now time.Time) {
	c.removeDoubtsLocked(o, func(d *doubt) bool { return now.After(d.until) })
	maps.DeleteFunc(o.commits, func(r *request, _ struct{}) bool { return r.doubts != nil && now.After(r.doubtUntil) })
}

// clearDoubtsLocked is for an owner that arrives or leaves. A write from its last
// visit is then like any other zone's.
func (c *cache) clearDoubtsLocked(o *owner) {
	c.removeDoubtsLocked(o, func(*doubt) bool { return true })
	maps.DeleteFunc(o.commits, func(r *request, _ struct{}) bool { return r.doubts != nil })
}

func (c *cache) removeDoubtsLocked(o *owner, over func(*doubt) bool) {
	if !o.hasDoubts.Load() {
		return
	}
	c.beginChangeLocked(o)
	maps.DeleteFunc(o.doubts.byKey, func(_ string, d *doubt) bool { return over(d) })
	maps.DeleteFunc(o.doubts.byOutline, func(_ outline, d *doubt) bool { return over(d) })
	o.hasDoubts.Store(len(o.doubts.byKey)+len(o.doubts.byOutline) > 0)
}
