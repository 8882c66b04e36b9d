// Package hashtable is a hash table that readers search without a lock. Even a
// read lock would make cores queue for one cache line.
// The caller hashes and compares.
package hashtable

import (
	"iter"
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// A Table holds pointers to items. The zero Table is empty. Any number of
// goroutines may call First and Find while one at a time calls the other methods.
type Table[T any] struct {
	groups atomic.Pointer[[]group[T]]
	items  int
	used   int // also counts the slots of removed items
}

// A group is one cache line of slots, filled from the first. Byte i of tags has
// some bits of item i's hash, so that a miss rarely looks at any item. A
// removed item leaves its tag. The top byte has a bit for each item that found
// the group full, so that a miss rarely looks at a second group.
type group[T any] struct {
	tags  atomic.Uint64
	slots [groupSize]atomic.Pointer[T]
}

const (
	groupSize = 7
	groupLoad = 5                  // the most used slots for each group, on average
	eachByte  = 0x0001010101010101 // that is a tag
	tagBits   = 0x80 * eachByte    // every tag has its top bit set
)

func tagOf(hash uint64) uint64 { return hash&0x7F | 0x80 }

func firstGroup(hash uint64, groups int) int { return int(hash >> 32 * uint64(groups) >> 32) }

// filled returns how many of a group's slots have been used.
func filled(tags uint64) int { return bits.OnesCount64(tags & tagBits) }

// passedBit is set in each group that an item with hash has gone past.
func passedBit(hash uint64) uint64 { return 1 << (8*groupSize + hash>>7&7) }

// fitting returns a word in which the top bit of byte i is set if tag i may be hash's.
func fitting(tags, hash uint64) uint64 {
	differ := tags ^ tagOf(hash)*eachByte
	return (differ - eachByte) &^ differ & tagBits
}

// First is the quick start of a search, and nearly always its end. It returns
// the likeliest item, or else nil and whether there is surely none.
func (t *Table[T]) First(hash uint64) (item *T, none bool) {
	groups := t.groups.Load()
	if groups == nil {
		return nil, true
	}
	g := &(*groups)[firstGroup(hash, len(*groups))]
	tags := g.tags.Load()
	if same := fitting(tags, hash); same != 0 {
		return g.slots[bits.TrailingZeros64(same)/8].Load(), false
	}
	return nil, tags&passedBit(hash) == 0
}

// Find returns the item with hash that match accepts, or nil.
func (t *Table[T]) Find(hash uint64, match func(*T) bool) *T {
	item, _ := t.find(hash, match)
	return item
}

func (t *Table[T]) find(hash uint64, match func(*T) bool) (*T, *atomic.Pointer[T]) {
	published := t.groups.Load()
	if published == nil {
		return nil, nil
	}
	groups := *published
	for at := firstGroup(hash, len(groups)); ; at++ {
		if at == len(groups) {
			at = 0
		}
		g := &groups[at]
		tags := g.tags.Load()
		for same := fitting(tags, hash); same != 0; same &= same - 1 {
			slot := &g.slots[bits.TrailingZeros64(same)/8]
			if item := slot.Load(); item != nil && match(item) {
				return item, slot
			}
		}
		if tags&passedBit(hash) == 0 {
			return nil, nil
		}
	}
}

// Add stores an item that the table does not have.
func (t *Table[T]) Add(item *T, hashOf func(*T) uint64) {
	if groups := t.groups.Load(); groups == nil || t.used == groupLoad*len(*groups) {
		t.Resize(t.items+t.items/4+1, hashOf)
	}
	groups, hash := *t.groups.Load(), hashOf(item)
	at := firstGroup(hash, len(groups))
	for filled(groups[at].tags.Load()) == groupSize {
		groups[at].tags.Or(passedBit(hash))
		at = (at + 1) % len(groups)
	}
	g := &groups[at]
	tags := g.tags.Load()
	i := filled(tags)
	g.slots[i].Store(item) // before the tag that leads readers to it
	g.tags.Store(tags | tagOf(hash)<<(8*i))
	t.items++
	t.used++
}

// Replace puts next, which has the same hash, in the place of old.
func (t *Table[T]) Replace(hash uint64, old, next *T) {
	_, slot := t.find(hash, func(item *T) bool { return item == old })
	slot.Store(next)
}

// Remove takes out an item that the table has.
func (t *Table[T]) Remove(hash uint64, item *T) {
	t.Replace(hash, item, nil)
	t.items--
	if t.items == 0 {
		t.Adopt(new(Table[T]))
	}
}

// Resize makes room for n items in all, which must be no fewer than it has.
func (t *Table[T]) Resize(n int, hashOf func(*T) uint64) {
	var next Table[T]
	next.groups.Store(new(make([]group[T], 1+n/(groupLoad-1))))
	for item := range t.All() {
		next.Add(item, hashOf)
	}
	t.Adopt(&next)
}

// Adopt swaps all of t's items for those of other, which must not be used again.
func (t *Table[T]) Adopt(other *Table[T]) {
	t.groups.Store(other.groups.Load())
	t.items, t.used = other.items, other.used
}

// Len returns the number of items.
func (t *Table[T]) Len() int { return t.items }

// All yields every item. The loop may replace or remove items, but not add any.
func (t *Table[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		groups := t.groups.Load()
		for g := 0; groups != nil && g < len(*groups); g++ {
			for i := range groupSize {
				if item := (*groups)[g].slots[i].Load(); item != nil && !yield(item) {
					return
				}
			}
		}
	}
}

// Pack returns a copy of key and value, joined. If they fit in room, that is
// where the copy lives, and room must never be written again. An item that
// holds its own text costs a search one cache line, not two.
func Pack(room []byte, key, value string) string {
	text := room[:0]
	if size := len(key) + len(value); size > len(room) {
		text = make([]byte, 0, size)
	}
	text = append(append(text, key...), value...)
	return unsafe.String(unsafe.SliceData(text), len(text))
}
