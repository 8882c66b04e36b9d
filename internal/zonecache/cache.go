// Package zonecache is one zone's memory of its owners' rows. It knows no SQL: its
// caller tells it when a request to the database begins, and what the answer was.
//
// cache.go has its structure and its reads. ordering.go decides which answers it
// keeps, snapshot.go does so for a Load or refresh, doubts.go covers writes of
// unknown outcome, and owners.go and holds.go follow owners as they arrive and leave.
package zonecache

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/asciikey"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/hashtable"
	"github.com/databucket/databucket/internal/jsontree"
)

// maxEvictable caps the entries cached one call at a time, which no Unload will
// free: those of owners that are not loaded, and misses that had to be asked for.
const maxEvictable = 4096

// A Cache is safe for concurrent use.
//
// These invariants hold whenever mu is free. CheckInvariants tests them.
//  1. Every owner is of a scope that can be cached, and has something to remember.
//  2. Every entry has an ASCII key, and no two entries of an owner are one bucket.
//  3. Only a loaded owner has exceptions. It has them unless a Load is under way.
//  4. No owner is in the middle of a change.
//  5. evictable is the sum of the owners' counts.
//  6. A bot has a client exactly if that client lists the bot.
//  7. An owner's holds are its own and then its client's.
//  8. An owner has keys being written only while it has requests under way.
//  9. hasDoubts says whether doubts has any.
type Cache struct {
	// Readers use these, and take no lock.
	owners hashtable.Table[owner]
	match  func() core.Match // it never changes once the cache has an owner

	_ [64]byte // keeps writers off the readers' cache line

	clock func() time.Time
	// onGap is told of a loaded owner's key that is unknown and that no caller
	// will read again. It must not wait, or use the cache.
	onGap func(core.RowKey)

	mu           sync.Mutex // never held across SQL
	tick         uint64     // orders requests and their answers
	evictable    int
	changed      []*owner // since mu was taken
	transactions map[*HoldView]struct{}
	listeners    map[*Listener]struct{}
}

// New returns an empty cache.
func New(match func() core.Match, clock func() time.Time, onGap func(core.RowKey)) *Cache {
	return &Cache{match: match, clock: clock, onGap: onGap}
}

// An owner is a client, bot or zone of which the cache has anything to remember.
type owner struct {
	// Readers use these without cache.mu.
	scope   core.ScopeID
	entries hashtable.Table[Entry]
	// exceptions is nil while a key with no entry is unknown. Once all the
	// owner's rows have been read, such a key is absent unless one of these
	// fits it: they outline the stored keys that are not ASCII.
	exceptions atomic.Pointer[[]exception]
	version    atomic.Uint32 // odd while a change is half made
	hasDoubts  atomic.Bool
	outdated   atomic.Bool                  // some exceptions only stand for writes since all its rows were read
	holds      atomic.Pointer[[]*core.Hold] // those that a write depends on
	clientID   atomic.Uint64                // of client, or 0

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

	stamp    stamp                   // of the last answer about all its keys
	outlined map[core.Outline]*stamp // of writes by keys that are not ASCII
	writing  map[string]int          // how many writes under way have each canonical key
	commits  map[*Request]struct{}   // writes of several keys whose reply has not come

	hold   *ownHold
	pinned bool   // a session needs its rows, so it stays loaded whatever fails
	client *owner // a bot's
	bots   map[*owner]struct{}
}

// An Entry is one cached row, in one cache line. To readers it never changes.
type Entry struct {
	text    string                        // the key, then the value
	tree    atomic.Pointer[jsontree.Tree] // the value as JSON, once a nested read has needed it
	stamp   *stamp                        // guarded by cache.mu; nil if the owner's is all there is
	expires uint32
	keyLen  uint8
	state   core.State
	room    [26]byte // for text, if it fits
}

// absentEntry answers for the keys that a loaded owner lacks.
var absentEntry = &Entry{state: core.Absent}

// newEntry copies key and value, which may be cut from strings far larger.
func newEntry(key string, r core.Row) *Entry {
	e := &Entry{expires: r.Expires, keyLen: uint8(len(key)), state: r.State}
	e.text = hashtable.Pack(e.room[:], key, r.Value)
	return e
}

func (e *Entry) key() string { return e.text[:e.keyLen] }

// Value is the whole row's.
func (e *Entry) Value() string { return e.text[e.keyLen:] }

// Row returns a row that is absent or present.
func (e *Entry) Row() core.Row { return core.Row{Value: e.Value(), Expires: e.expires, State: e.state} }

// Get returns the text at path. It reads the clock only if the row expires, and
// parses the row once for all its nested reads.
func (e *Entry) Get(path string, clock func() time.Time) (string, bool) {
	r := e.Row()
	if r.State != core.Present || r.Expires != 0 && !r.Live(clock().Unix()) {
		return "", false
	}
	if path == "" {
		return r.Value, true
	}
	tree := e.tree.Load()
	if tree == nil {
		tree = jsontree.Parse(r.Value)
		e.tree.Store(tree)
	}
	return tree.Get(path)
}

func hashOfKey(key string) uint64 {
	hash, _, _ := asciikey.Hash(key)
	return hash
}

func hashOfEntry(e *Entry) uint64 { return hashOfKey(e.key()) }

func hashOfOwner(o *owner) uint64 { return o.scope.Hash() }

// Get returns the entry that answers for a key's row, or nil if the database
// must, and the key's path within the row. doubted says that a write of unknown
// outcome may yet change the row. Only valid scopes and keys ever have an entry.
//
// It is entryOf within atOneMoment, written out because each call costs a tenth
// of a read.
func (c *Cache) Get(scope core.ScopeID, key string, literal bool) (e *Entry, path string, doubted bool) {
	o, _ := c.owners.First(scope.Hash())
	if o == nil || o.scope != scope {
		o = c.findOwner(scope)
	}
	name := key
	hash, ascii, dotted := asciikey.Hash(name)
	if dotted {
		name, path = core.SplitKey(key, literal)
		hash, ascii, _ = asciikey.Hash(name)
	}
	if o == nil || !ascii || len(name) > core.MaxKeyLength {
		return nil, path, false
	}
	version := o.version.Load()
	e, none := o.entries.First(hash)
	if !none && (e == nil || e.key() != name && !c.differInCase(e.key(), name)) {
		e = o.entries.Find(hash, c.hasKey(name))
	}
	if e == nil && lacks(o.exceptions.Load(), name) {
		e = absentEntry
	} else if e != nil && e.state == core.Unknown {
		e = nil
	}
	if o.hasDoubts.Load() || version%2 == 1 || o.version.Load() != version {
		e, doubted = c.getBetweenChanges(o, name)
	}
	return e, path, doubted
}

func (c *Cache) getBetweenChanges(o *owner, key string) (e *Entry, doubted bool) {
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
func (c *Cache) entryOf(o *owner, key string) *Entry {
	switch e := c.findEntry(&o.entries, key); {
	case e == nil && lacks(o.exceptions.Load(), key):
		return absentEntry
	case e == nil || e.state == core.Unknown:
		return nil
	default:
		return e
	}
}

// GetAll is Get for rows of one scope, as of one moment. It returns nil if any is unknown.
func (c *Cache) GetAll(scope core.ScopeID, keys []core.RowKey) (entries []*Entry, doubted bool) {
	o := c.findOwner(scope)
	if o == nil || slices.ContainsFunc(keys, func(k core.RowKey) bool { return !c.match().IsASCII(k.Key) }) {
		return nil, false
	}
	entries = make([]*Entry, len(keys))
	o.atOneMoment(func(locked bool) {
		for i, k := range keys {
			entries[i], doubted = c.entryOf(o, k.Key), doubted || locked && c.isDoubted(o, k.Key)
		}
	})
	if slices.Contains(entries, nil) {
		return nil, false
	}
	return entries, doubted
}

// IsFilled reports whether an owner is loaded, and its rows have arrived.
func (c *Cache) IsFilled(scope core.ScopeID) bool {
	o := c.findOwner(scope)
	return o != nil && o.exceptions.Load() != nil
}

// IsGap reports whether k is an ASCII key of a loaded owner, and yet unknown.
func (c *Cache) IsGap(k core.RowKey) bool {
	e, _, _ := c.Get(k.Scope, k.Key, true)
	return e == nil && c.match().IsASCII(k.Key) && c.IsFilled(k.Scope)
}

// Guess returns a loaded owner's cached row, for a statement to check.
func (c *Cache) Guess(k core.RowKey) (guess core.Row, loaded bool) {
	if !c.IsFilled(k.Scope) {
		return core.Row{}, false
	}
	if e, _, doubted := c.Get(k.Scope, k.Key, true); e != nil && !doubted {
		guess = e.Row()
	}
	return guess, true
}

// Row returns what a read that cannot wait goes by, which may be unknown.
func (c *Cache) Row(k core.RowKey) core.Row {
	if e, _, _ := c.Get(k.Scope, k.Key, true); e != nil {
		return e.Row()
	}
	return core.Row{}
}

func (c *Cache) differInCase(a, b string) bool {
	return c.match().Folds() && asciikey.EqualFold(a, b)
}

func (c *Cache) findOwner(scope core.ScopeID) *owner {
	return c.owners.Find(scope.Hash(), func(o *owner) bool { return o.scope == scope })
}

func (c *Cache) findEntry(entries *hashtable.Table[Entry], key string) *Entry {
	return entries.Find(hashOfKey(key), c.hasKey(key))
}

func (c *Cache) hasKey(key string) func(*Entry) bool {
	return func(e *Entry) bool { return e.key() == key || c.differInCase(e.key(), key) }
}
