package databucket

import (
	"iter"
	"math/bits"
	"sync/atomic"
)

// The cache's two hash tables: owners by scope, and each owner's rows by key.
// Readers take no lock, since even a read lock makes cores queue for one cache
// line. Writers hold cache.mu. Both tables probe linearly, stay at most half
// full, and grow by publishing a copy.

// slotsFor returns a power of two that is more than twice n.
func slotsFor(n int) int { return max(4, 1<<bits.Len(uint(2*n))) }

// An entry is one cached row, in 32 bytes. Only doc ever changes.
type entry struct {
	text    string               // the key, then the value
	doc     atomic.Pointer[node] // the value as JSON, once a nested read needed it
	expires uint32
	tag     uint16 // of the key's hash, to spare most comparisons
	keyLen  uint8
	state   rowState
}

// absentEntry stands for every key that a complete table lacks.
var absentEntry = &entry{state: absent}

func newEntry(key string, r row) *entry {
	hash, _ := hashKey(key)
	// The spare byte forces a copy, so that a key or value cut from a large
	// string does not keep that string alive.
	text := (key + r.value + " ")[:len(key)+len(r.value)]
	return &entry{text: text, expires: r.expires, tag: uint16(hash >> 48), keyLen: uint8(len(key)), state: r.state}
}

func (e *entry) key() string { return e.text[:e.keyLen] }

// row is unknown for a nil entry.
func (e *entry) row() row {
	if e == nil {
		return row{}
	}
	return row{e.text[e.keyLen:], e.expires, e.state}
}

// A rowTable holds one owner's entries.
type rowTable struct {
	slots    []atomic.Pointer[entry]
	complete bool // a key with no entry is absent, not unknown
	match    keyMatch
	used     int
}

func newRowTable(size int, complete bool, match keyMatch) *rowTable {
	return &rowTable{slots: make([]atomic.Pointer[entry], slotsFor(size)), complete: complete, match: match}
}

// find returns the entry for a plain key, or nil, and the slot for it.
func (t *rowTable) find(key string, hash uint64) (*entry, *atomic.Pointer[entry]) {
	for i := hash; ; i++ {
		slot := &t.slots[i&uint64(len(t.slots)-1)]
		if e := slot.Load(); e == nil || e.tag == uint16(hash>>48) && t.match.equal(e.key(), key) {
			return e, slot
		}
	}
}

// entry returns the entry for a plain key, or nil. A nil table has none.
func (t *rowTable) entry(key string) *entry {
	if t == nil {
		return nil
	}
	hash, _ := hashKey(key)
	e, _ := t.find(key, hash)
	return e
}

// row returns what the table says of a plain key.
func (t *rowTable) row(key string) row {
	if e := t.entry(key); e != nil {
		return e.row()
	}
	return t.otherwise()
}

// otherwise is what the table says of a key with no entry.
func (t *rowTable) otherwise() row {
	if t != nil && t.complete {
		return row{state: absent}
	}
	return row{}
}

// put adds or replaces an entry, and returns t or the larger table that replaces it.
func (t *rowTable) put(e *entry) *rowTable {
	hash, _ := hashKey(e.key())
	old, slot := t.find(e.key(), hash)
	if old == nil {
		if 2*(t.used+1) > len(t.slots) {
			return t.without(t.otherwise().state).put(e)
		}
		t.used++
	}
	slot.Store(e)
	return t
}

// without returns a copy that lacks the entries in one state, and has room to grow.
func (t *rowTable) without(state rowState) *rowTable {
	n := t.count(state)
	next := newRowTable(n+n/4+1, t.complete, t.match)
	for e := range t.all() {
		if e.state != state {
			next.put(e)
		}
	}
	return next
}

// count returns how many entries are not in the given state.
func (t *rowTable) count(except rowState) (n int) {
	for e := range t.all() {
		if e.state != except {
			n++
		}
	}
	return n
}

// size returns how many entries say more than their lack would.
func (t *rowTable) size() int { return t.count(t.otherwise().state) }

func (t *rowTable) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		if t == nil {
			return
		}
		for i := range t.slots {
			if e := t.slots[i].Load(); e != nil && !yield(e) {
				return
			}
		}
	}
}

// An ownerTable holds the owners that the cache knows of.
type ownerTable struct {
	slots      atomic.Pointer[[]atomic.Pointer[owner]]
	used, live int // used also counts the slots that hold removed
}

// removed keeps probes going past a slot whose owner has left.
var removed = &owner{}

// find returns the owner of scope, or nil, and the slot for it.
func (t *ownerTable) find(scope Scope) (*owner, *atomic.Pointer[owner]) {
	slots := t.slots.Load()
	if slots == nil {
		return nil, nil
	}
	return probeOwners(*slots, scope)
}

func probeOwners(slots []atomic.Pointer[owner], scope Scope) (*owner, *atomic.Pointer[owner]) {
	for i := mix(scope.id ^ uint64(scope.instance)<<32 ^ uint64(scope.kind)<<56); ; i++ {
		slot := &slots[i&uint64(len(slots)-1)]
		if o := slot.Load(); o == nil || o.scope == scope && o != removed {
			return o, slot
		}
	}
}

// add takes an owner that the table lacks.
func (t *ownerTable) add(o *owner) {
	if slots := t.slots.Load(); slots == nil || 2*(t.used+1) > len(*slots) {
		next := make([]atomic.Pointer[owner], slotsFor(2*t.live+1))
		for o := range t.all() {
			_, slot := probeOwners(next, o.scope)
			slot.Store(o)
		}
		t.slots.Store(&next)
		t.used = t.live
	}
	_, slot := t.find(o.scope)
	slot.Store(o)
	t.used++
	t.live++
}

func (t *ownerTable) remove(o *owner) {
	if found, slot := t.find(o.scope); found == o {
		slot.Store(removed)
		if t.live--; t.live == 0 {
			t.slots.Store(nil)
		}
	}
}

// all allows remove while it runs.
func (t *ownerTable) all() iter.Seq[*owner] {
	return func(yield func(*owner) bool) {
		slots := t.slots.Load()
		if slots == nil {
			return
		}
		for i := range *slots {
			if o := (*slots)[i].Load(); o != nil && o != removed && !yield(o) {
				return
			}
		}
	}
}
