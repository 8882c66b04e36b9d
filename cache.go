package databucket

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/asciikey"
	"github.com/databucket/databucket/internal/hashtable"
	"github.com/databucket/databucket/internal/jsontree"
)

// maxEvictable caps the entries cached one call at a time, which no Unload will
// free: those of owners that are not loaded, and misses that had to be asked for.
const maxEvictable = 4096

// A cache is one zone's memory of its owners' rows. It knows no SQL. This file
// has its structure and its reads. ordering.go decides which answers from the
// database it keeps, snapshot.go does so for a Load or refresh, doubts.go covers
// writes of unknown outcome, and owners.go and owners_hold.go follow owners as
// they arrive and leave.
//
// These invariants hold whenever mu is free. checkInvariants tests them.
//  1. Every owner is of a scope that can be cached, and has something to remember.
//  2. Every entry has an ASCII key, and no two entries of an owner are one bucket.
//  3. Only a loaded owner has exceptions. It has them unless a Load is under way.
//  4. No owner is in the middle of a change.
//  5. evictable is the sum of the owners' counts.
//  6. A bot has a client exactly if that client lists the bot.
//  7. An owner's holds are its own and then its client's.
//  8. An owner has keys being written only while it has requests under way.
//  9. hasDoubts says whether doubts has any.
type cache struct {
	// Readers use these, and take no lock.
	owners hashtable.Table[owner]
	match  keyMatch

	_ [64]byte // keeps writers off the readers' cache line

	clock func() time.Time
	// onGap is told of a loaded owner's key that is unknown and that no caller
	// will read again. It must not wait, or use the cache.
	onGap func(rowKey)

	mu           sync.Mutex // never held across SQL
	tick         uint64     // orders requests and their answers
	evictable    int
	changed      []*owner // since mu was taken
	transactions map[*holdView]struct{}
	listeners    map[*listener]struct{}
}

// An owner is a client, bot or zone of which the cache has anything to remember.
type owner struct {
	// Readers use these without cache.mu.
	scope   Scope
	entries hashtable.Table[entry]
	// exceptions is nil while a key with no entry is unknown. Once all the
	// owner's rows have been read, such a key is absent unless one of these
	// fits it: they outline the stored keys that are not ASCII.
	exceptions atomic.Pointer[[]outline]
	version    atomic.Uint32 // odd while a change is half made
	hasDoubts  atomic.Bool
	outdated   atomic.Bool             // some exceptions only stand for writes since all its rows were read
	holds      atomic.Pointer[[]*hold] // those that a write depends on

	// changing is locked while version is odd. A reader who has overlapped a change
	// waits here and not on cache.mu, where other owners' writers may be queued.
	changing sync.RWMutex
	doubts   doubts // changed only within a change

	// The rest is guarded by cache.mu.
	loaded      bool
	loading     int    // Loads under way, begun since it last left
	succeededAt uint64 // when a Load last ended well
	leftAt      uint64 // when it was last unloaded
	pending     int    // requests under way
	evictable   int

	stamp    stamp                 // of the last answer about all its keys
	outlined map[outline]*stamp    // of writes by keys that are not ASCII
	writing  map[string]int        // how many writes under way have each canonical key
	commits  map[*request]struct{} // writes of several keys whose reply has not come

	hold   *hold
	client *owner // a bot's
	bots   map[*owner]struct{}
}

// An entry is one cached row, in one cache line. To readers it never changes.
type entry struct {
	text    string                        // the key, then the value
	tree    atomic.Pointer[jsontree.Tree] // the value as JSON, once a nested read has needed it
	stamp   *stamp                        // guarded by cache.mu; nil if the owner's is all there is
	expires uint32
	keyLen  uint8
	state   rowState
	room    [26]byte // for text, if it fits
}

// absentEntry answers for the keys that a loaded owner lacks.
var absentEntry = &entry{state: absent}

// newEntry copies key and value, which may be cut from strings far larger.
func newEntry(key string, r row) *entry {
	e := &entry{expires: r.expires, keyLen: uint8(len(key)), state: r.state}
	e.text = hashtable.Pack(e.room[:], key, r.value)
	return e
}

func (e *entry) key() string { return e.text[:e.keyLen] }

func (e *entry) value() string { return e.text[e.keyLen:] }

func (e *entry) row() row { return row{e.value(), e.expires, e.state} }

// get returns the text at path. It reads the clock only if the row expires, and
// parses the row once for all its nested reads.
func (e *entry) get(path string, clock func() time.Time) (string, bool) {
	r := e.row()
	if r.state != present || r.expires != 0 && !r.live(clock().Unix()) {
		return "", false
	}
	if path == "" {
		return r.value, true
	}
	tree := e.tree.Load()
	if tree == nil {
		tree = jsontree.Parse(r.value)
		e.tree.Store(tree)
	}
	return tree.Get(path)
}

func hashOfKey(key string) uint64 {
	hash, _, _ := asciikey.Hash(key)
	return hash
}

func hashOfEntry(e *entry) uint64 { return hashOfKey(e.key()) }

// hashOfScope spreads neighbouring ids, which are the rule, evenly.
func hashOfScope(s Scope) uint64 {
	return (s.id + bits.RotateLeft64(uint64(s.instance)<<8|uint64(s.kind), 32)) * 0x9E3779B97F4A7C15
}

func hashOfOwner(o *owner) uint64 { return hashOfScope(o.scope) }

// get returns the entry that answers for a key's row, or nil if the database
// must, and the key's path within the row. doubted says that a write of unknown
// outcome may yet change the row. Only valid scopes and keys ever have an entry.
//
// It is entryOf within atOneMoment, written out because each call costs a tenth
// of a read.
func (c *cache) get(scope Scope, key string, literal bool) (e *entry, path string, doubted bool) {
	o, _ := c.owners.First(hashOfScope(scope))
	if o == nil || o.scope != scope {
		o = c.findOwner(scope)
	}
	name := key
	hash, ascii, dotted := asciikey.Hash(name)
	if dotted {
		name, path = splitKey(key, literal)
		hash, ascii, _ = asciikey.Hash(name)
	}
	if o == nil || !ascii || len(name) > MaxKeyLength {
		return nil, path, false
	}
	version := o.version.Load()
	e, none := o.entries.First(hash)
	if !none && (e == nil || e.key() != name && !c.differInCase(e.key(), name)) {
		e = o.entries.Find(hash, c.hasKey(name))
	}
	if e == nil && lacks(o.exceptions.Load(), name) {
		e = absentEntry
	} else if e != nil && e.state == unknown {
		e = nil
	}
	if o.hasDoubts.Load() || version%2 == 1 || o.version.Load() != version {
		e, doubted = c.getBetweenChanges(o, name)
	}
	return e, path, doubted
}

func (c *cache) getBetweenChanges(o *owner, key string) (e *entry, doubted bool) {
	o.changing.RLock()
	defer o.changing.RUnlock()
	return c.entryOf(o, key), c.isDoubted(o, key)
}

// atOneMoment calls read so that it overlaps no change to the owner. It may call
// it twice. locked tells read that it may look at the owner's doubts.
//
// A commit changes its entries one by one. A reader who saw the first could go
// on to read the last before it had changed. So a read that overlaps a change
// waits for its end, and looks again. All the owners of a commit stay in their
// change until its last entry is in, so this works across owners too.
func (o *owner) atOneMoment(read func(locked bool)) {
	if version := o.version.Load(); version%2 == 0 && !o.hasDoubts.Load() {
		read(false)
		if o.version.Load() == version {
			return
		}
	}
	o.changing.RLock()
	defer o.changing.RUnlock()
	read(true)
}

// entryOf returns the entry that answers for an ASCII key, or nil.
func (c *cache) entryOf(o *owner, key string) *entry {
	switch e := c.findEntry(&o.entries, key); {
	case e == nil && lacks(o.exceptions.Load(), key):
		return absentEntry
	case e == nil || e.state == unknown:
		return nil
	default:
		return e
	}
}

// getAll is get for rows of one scope, as of one moment. It returns nil if any is unknown.
func (c *cache) getAll(scope Scope, keys []rowKey) (entries []*entry, doubted bool) {
	o := c.findOwner(scope)
	if o == nil || slices.ContainsFunc(keys, func(k rowKey) bool { return !c.match.isASCII(k.key) }) {
		return nil, false
	}
	entries = make([]*entry, len(keys))
	o.atOneMoment(func(locked bool) {
		for i, k := range keys {
			entries[i], doubted = c.entryOf(o, k.key), doubted || locked && c.isDoubted(o, k.key)
		}
	})
	if slices.Contains(entries, nil) {
		return nil, false
	}
	return entries, doubted
}

// isFilled reports whether an owner is loaded, and its rows have arrived.
func (c *cache) isFilled(scope Scope) bool {
	o := c.findOwner(scope)
	return o != nil && o.exceptions.Load() != nil
}

// isGap reports whether k is an ASCII key of a loaded owner, and yet unknown.
func (c *cache) isGap(k rowKey) bool {
	e, _, _ := c.get(k.scope, k.key, true)
	return e == nil && c.match.isASCII(k.key) && c.isFilled(k.scope)
}

// guess returns a loaded owner's cached row, for a statement to check.
func (c *cache) guess(k rowKey) (guess row, loaded bool) {
	if !c.isFilled(k.scope) {
		return row{}, false
	}
	if e, _, doubted := c.get(k.scope, k.key, true); e != nil && !doubted {
		guess = e.row()
	}
	return guess, true
}

func (c *cache) differInCase(a, b string) bool {
	return c.match == matchFolded && asciikey.EqualFold(a, b)
}

// lacks reports whether a key with no entry is absent, given its owner's exceptions.
func lacks(exceptions *[]outline, key string) bool {
	if exceptions == nil || exceptions == noExceptions {
		return exceptions != nil
	}
	for _, o := range *exceptions {
		if o.fits(key) {
			return false
		}
	}
	return true
}

func (c *cache) findOwner(scope Scope) *owner {
	return c.owners.Find(hashOfScope(scope), func(o *owner) bool { return o.scope == scope })
}

func (c *cache) findEntry(entries *hashtable.Table[entry], key string) *entry {
	return entries.Find(hashOfKey(key), c.hasKey(key))
}

func (c *cache) hasKey(key string) func(*entry) bool {
	return func(e *entry) bool { return e.key() == key || c.differInCase(e.key(), key) }
}

// size returns how many entries say anything, and how many owners are loaded.
func (c *cache) size() (entries, loaded int) {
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
func (c *cache) beginChangeLocked(o *owner) {
	if o.version.Load()%2 == 0 {
		o.changing.Lock()
		o.version.Add(1)
		c.changed = append(c.changed, o)
	}
}

// unlock ends the changes that have begun, and frees c.mu.
func (c *cache) unlock() {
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
		if e.state != unknown && e.row() != o.defaultRow(e.key()) {
			n++
		}
	}
	return n
}

// defaultRow is what the owner says of a key with no entry.
func (o *owner) defaultRow(key string) row { return withoutEntry(o.exceptions.Load(), key) }

func withoutEntry(exceptions *[]outline, key string) row {
	if lacks(exceptions, key) {
		return row{state: absent}
	}
	return row{}
}

// rowLocked returns what is known of an ASCII key.
func (c *cache) rowLocked(o *owner, key string) row {
	if e := c.findEntry(&o.entries, key); e != nil {
		return e.row()
	}
	return o.defaultRow(key)
}

// putLocked records what is known of an ASCII key. An entry that only repeats
// the owner's defaultRow is left out, unless it has a stamp to keep.
func (c *cache) putLocked(o *owner, key string, r row, at *stamp) {
	old := c.findEntry(&o.entries, key)
	if at == nil && r == o.defaultRow(key) {
		if old != nil {
			c.removeLocked(o, old)
		}
		return
	}
	if old != nil && old.row() == r {
		old.stamp = at
		return
	}
	if old != nil && old.state != absent {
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
	if !o.loaded || r.state == absent && o.defaultRow(key).state == unknown {
		o.evictable++
		c.evictable++
	}
}

func (c *cache) removeLocked(o *owner, e *entry) {
	c.beginChangeLocked(o)
	o.entries.Remove(hashOfEntry(e), e)
}

// makeRoomLocked drops the evictable entries if n more would be too many.
func (c *cache) makeRoomLocked(n int) {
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
				if e.state == absent {
					c.removeLocked(o, e)
				}
			}
			c.resetEvictableLocked(o)
		}
	}
}

func (c *cache) resetEvictableLocked(o *owner) {
	c.evictable -= o.evictable
	o.evictable = 0
}
