package zonecache

import (
	"maps"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// A write of unknown outcome may commit at any time. The cache goes on storing
// what the database says of its keys, which is all that a read with CachedOnly
// can have. But it marks them as doubted, and other reads ask the database.

// doubtFor is far longer than a server or a network holds on to a statement.
const doubtFor = time.Hour

// doubts say until when each of an owner's keys is doubted.
type doubts struct {
	byKey     map[string]time.Time       // by canonical ASCII key
	byOutline map[core.Outline]time.Time // of the other keys
}

func (r *Request) inDoubt() bool { return !r.doubtUntil.IsZero() }

// isDoubted is for a caller who has o.changing or c.mu.
func (c *Cache) isDoubted(o *owner, key string) bool {
	if !o.hasDoubts.Load() {
		return false
	}
	for written := range o.doubts.byOutline {
		if written.Fits(key) {
			return true
		}
	}
	_, doubted := o.doubts.byKey[c.match().Canonical(core.RowKey{Key: key}).Key]
	return doubted
}

func (c *Cache) addDoubtsLocked(r *Request) {
	r.doubtUntil = c.clock().Add(doubtFor)
	for _, k := range r.keys {
		o := r.owners[k.Scope]
		if o == nil {
			continue
		}
		c.beginChangeLocked(o)
		if !o.hasDoubts.Swap(true) {
			o.doubts = doubts{map[string]time.Time{}, map[core.Outline]time.Time{}}
		}
		if c.match().IsASCII(k.Key) {
			o.doubts.byKey[c.match().Canonical(k).Key] = r.doubtUntil
		} else {
			o.doubts.byOutline[c.match().OutlineOf(k.Key)] = r.doubtUntil
		}
	}
}

// expireDoubtsLocked forgets the writes of unknown outcome whose time is up.
func (c *Cache) expireDoubtsLocked(o *owner, now time.Time) {
	c.removeDoubtsLocked(o, now.After)
	maps.DeleteFunc(o.commits, func(r *Request, _ struct{}) bool { return r.inDoubt() && now.After(r.doubtUntil) })
}

// clearDoubtsLocked is for an owner that arrives or leaves. A write from its last
// visit is then like any other zone's.
func (c *Cache) clearDoubtsLocked(o *owner) {
	c.removeDoubtsLocked(o, func(time.Time) bool { return true })
	maps.DeleteFunc(o.commits, func(r *Request, _ struct{}) bool { return r.inDoubt() })
}

func (c *Cache) removeDoubtsLocked(o *owner, over func(time.Time) bool) {
	if !o.hasDoubts.Load() {
		return
	}
	c.beginChangeLocked(o)
	maps.DeleteFunc(o.doubts.byKey, func(_ string, until time.Time) bool { return over(until) })
	maps.DeleteFunc(o.doubts.byOutline, func(_ core.Outline, until time.Time) bool { return over(until) })
	o.hasDoubts.Store(len(o.doubts.byKey)+len(o.doubts.byOutline) > 0)
}
