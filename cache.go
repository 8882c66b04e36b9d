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
// has its structure, ordering.go decides which answers from the database it
// keeps, snapshot.go does so for a Load or refresh, and owners.go follows owners
// as they arrive and leave.
type cache struct {
	// Readers use these, and take no lock.
	owners  hashtable.Table[owner]
	version atomic.Uint64 // odd while a change is half made
	match   keyMatch

	_ [64]byte // keeps writers off the readers' cache line

	mu           sync.Mutex // never held across SQL
	clock        func() time.Time
	tick         uint64 // orders requests and their answers
	evictable    int
	writes       map[*request]struct{} // those under way
	transactions map[*holdView]struct{}
}

// An owner is a client, bot or zone of which the cache has anything to remember.
type owner struct {
	scope   Scope
	entries hashtable.Table[entry]
	// exceptions is nil while a key with no entry is unknown. Once all the
	// owner's rows have been read, such a key is absent unless one of these
	// fits it: they outline the stored keys that are not ASCII.
	exceptions atomic.Pointer[[]outline]

	// The rest is guarded by cache.mu.
	loadedAt  uint64 // when its last Load began; 0 if it is not loaded
	leftAt    uint64 // when it was last unloaded
	pending   int    // requests under way
	evictable int

	stamp       stamp              // of the last answer about all its keys
	outlined    map[outline]*stamp // of writes by keys that are not ASCII
	unconfirmed *unconfirmed

	hold   *hold
	client *owner // a bot's
	bots   map[*owner]struct{}
}

func (o *owner) loaded() bool { return o.loadedAt != 0 }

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
// must, and the key's path within the row. Only valid scopes and keys ever have
// an entry. It is one function because each call costs a tenth of a read.
//
// A commit changes its entries one by one. A reader who saw the first could go
// on to read the last before it had changed, so a read that overlaps any change
// waits for its end, and looks again.
func (c *cache) get(scope Scope, key string, literal bool) (e *entry, path string) {
	version := c.version.Load()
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
		return nil, path
	}
	e, none := o.entries.First(hash)
	if !none && (e == nil || e.key() != name && !c.differInCase(e.key(), name)) {
		e = o.entries.Find(hash, c.hasKey(name))
	}
	if e == nil && lacks(o.exceptions.Load(), name) {
		e = absentEntry
	} else if e != nil && e.state == unknown {
		e = nil
	}
	if version%2 == 1 || c.version.Load() != version {
		return c.getLocked(scope, key, literal)
	}
	return e, path
}

// getLocked can overlap no change.
func (c *cache) getLocked(scope Scope, key string, literal bool) (*entry, string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.get(scope, key, literal)
}

// getAll returns every row's entry as of one moment, or nil if any is unknown.
func (c *cache) getAll(keys []rowKey) []*entry {
	entries, version := make([]*entry, len(keys)), c.version.Load()
	findAll := func() {
		for i, k := range keys {
			entries[i], _ = c.get(k.scope, k.key, true)
		}
	}
	findAll()
	if version%2 == 1 || c.version.Load() != version {
		c.mu.Lock()
		findAll()
		c.mu.Unlock()
	}
	if slices.Contains(entries, nil) {
		return nil
	}
	return entries
}

// guess returns a loaded owner's cached row, for a statement to check.
func (c *cache) guess(k rowKey) (guess row, loaded bool) {
	if o := c.findOwner(k.scope); o == nil || o.exceptions.Load() == nil {
		return row{}, false
	}
	if e, _ := c.get(k.scope, k.key, true); e != nil {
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
		entries += o.size()
		if o.loaded() {
			loaded++
		}
	}
	return entries, loaded
}

// The functions below need c.mu.

// beginChange comes before any change that readers can see.
func (c *cache) beginChange() { c.version.Or(1) }

// unlock ends the change, if there was one.
func (c *cache) unlock() {
	if c.version.Load()%2 == 1 {
		c.version.Add(1)
	}
	c.mu.Unlock()
}

func (o *owner) size() (n int) {
	for e := range o.entries.All() {
		if e.state != unknown && e.row() != o.otherwise(e.key()) {
			n++
		}
	}
	return n
}

// otherwise is what the owner says of a key with no entry.
func (o *owner) otherwise(key string) row { return withoutEntry(o.exceptions.Load(), key) }

func withoutEntry(exceptions *[]outline, key string) row {
	if lacks(exceptions, key) {
		return row{state: absent}
	}
	return row{}
}

// row returns what is known of an ASCII key.
func (c *cache) row(o *owner, key string) row {
	if e := c.findEntry(&o.entries, key); e != nil {
		return e.row()
	}
	return o.otherwise(key)
}

// put records what is known of an ASCII key. Without a stamp to keep, an entry
// that says no more than its lack would is left out.
func (c *cache) put(o *owner, key string, r row, at *stamp) {
	old := c.findEntry(&o.entries, key)
	if at == nil && r == o.otherwise(key) {
		if old != nil {
			c.remove(o, old)
		}
		return
	}
	if old != nil && old.row() == r {
		old.stamp = at
		return
	}
	e := newEntry(key, r)
	e.stamp = at
	c.beginChange()
	if old != nil {
		o.entries.Replace(hashOfKey(key), old, e)
		return
	}
	o.entries.Add(e, hashOfEntry)
	if !o.loaded() || r.state == absent && o.otherwise(key).state == unknown {
		o.evictable++
		c.evictable++
	}
}

func (c *cache) remove(o *owner, e *entry) {
	c.beginChange()
	o.entries.Remove(hashOfEntry(e), e)
}

// makeRoom drops the evictable entries if n more would be too many.
func (c *cache) makeRoom(n int) {
	if c.evictable+n <= maxEvictable {
		return
	}
	for o := range c.owners.All() {
		switch {
		case o.evictable == 0:
		case !o.loaded():
			c.forgetRows(o)
			c.tidy(o)
		case o.pending == 0: // or else requests under way need the entries' stamps
			for e := range o.entries.All() {
				if e.state == absent {
					c.remove(o, e)
				}
			}
			c.uncount(o)
		}
	}
}

func (c *cache) uncount(o *owner) {
	c.evictable -= o.evictable
	o.evictable = 0
}
