package databucket

import (
	"iter"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// An entry is one cached row. Only doc ever changes.
type entry struct {
	text    string               // the key, then the value
	doc     atomic.Pointer[node] // the value as JSON, once a nested read needed it
	expires uint32
	keyLen  uint8
	state   rowState
}

// A smallEntry holds its own text, so that a hit reads one cache line and not two.
type smallEntry struct {
	entry
	bytes [32]byte
}

// absentEntry stands for every key that a complete table lacks.
var absentEntry = &entry{state: absent}

// newEntry copies key and value, which may be cut from strings far larger.
func newEntry(key string, r row) *entry {
	var e *entry
	var text []byte
	if size := len(key) + len(r.value); size <= len(smallEntry{}.bytes) {
		small := new(smallEntry)
		e, text = &small.entry, small.bytes[:0]
	} else {
		e, text = new(entry), make([]byte, 0, size)
	}
	text = append(append(text, key...), r.value...)
	e.text = unsafe.String(&text[0], len(text)) // nothing writes to text again
	e.expires, e.keyLen, e.state = r.expires, uint8(len(key)), r.state
	return e
}

func (e *entry) key() string { return e.text[:e.keyLen] }

// row is unknown for a nil entry.
func (e *entry) row() row {
	if e == nil {
		return row{}
	}
	return row{e.text[e.keyLen:], e.expires, e.state}
}

// A rowTable is a hash table of one owner's entries. Readers take no lock,
// since even a read lock makes cores queue for one cache line. Writers hold
// cache.mu, and make the table grow by publishing a copy.
type rowTable struct {
	scope    Scope
	groups   []group
	complete bool // a key with no entry is absent, not unknown
	match    keyMatch
	used     int
}

// A group is a cache line of entries. Byte i of tags has some bits of entry
// i's hash, or 0 for no entry, so that a miss rarely looks at any.
type group struct {
	tags    atomic.Uint64
	entries [groupSize]atomic.Pointer[entry]
}

const (
	groupSize = 7
	groupLoad = 5 // the most entries for each group, on average
)

func newRowTable(scope Scope, size int, complete bool, match keyMatch) *rowTable {
	return &rowTable{scope: scope, groups: make([]group, 1+size/(groupLoad-1)), complete: complete, match: match}
}

func tagOf(hash uint64) uint64 { return hash&0x7F | 0x80 }

// find returns the entry for a plain key and its place, or nil and a group with room.
func (t *rowTable) find(key string, hash uint64) (e *entry, g *group, i int) {
	n := uint64(len(t.groups))
	for at := hash >> 32 * n >> 32; ; {
		g = &t.groups[at]
		tags := g.tags.Load()
		x := tags ^ tagOf(hash)*eachByte
		for same := (x - eachByte) &^ x & (0x80 * eachByte); same != 0; same &= same - 1 {
			i = bits.TrailingZeros64(same) / 8
			if e = g.entries[i].Load(); e.key() == key || t.match == matchFolded && equalFold(e.key(), key) {
				return e, g, i
			}
		}
		if tags>>(8*(groupSize-1)) == 0 {
			return nil, g, 0
		}
		if at++; at == n {
			at = 0
		}
	}
}

// entry returns the entry for a plain key, or nil. A nil table has none.
func (t *rowTable) entry(key string) *entry {
	if t == nil {
		return nil
	}
	hash, _ := hashKey(key)
	e, _, _ := t.find(key, hash)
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
	old, g, i := t.find(e.key(), hash)
	switch {
	case old != nil:
		g.entries[i].Store(e)
	case t.used == groupLoad*len(t.groups):
		return t.without(t.otherwise().state).put(e)
	default:
		tags := g.tags.Load()
		i = bits.Len64(tags) / 8
		g.entries[i].Store(e) // before the tag that leads readers to it
		g.tags.Store(tags | tagOf(hash)<<(8*i))
		t.used++
	}
	return t
}

// without returns a copy that lacks the entries in one state, and has room to grow.
func (t *rowTable) without(state rowState) *rowTable {
	n := t.count(state)
	next := newRowTable(t.scope, n+n/4, t.complete, t.match)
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
		for g := 0; t != nil && g < len(t.groups); g++ {
			for i := range groupSize {
				if e := t.groups[g].entries[i].Load(); e != nil && !yield(e) {
					return
				}
			}
		}
	}
}
