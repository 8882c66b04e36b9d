// Package tally counts hits and misses from many cores at once.
package tally

import (
	"sync/atomic"
	"unsafe"
)

// A Tally counts in stripes, because cores that add to one counter spend longer
// passing its cache line around than doing what they count.
type Tally struct {
	stripes [32]struct {
		_            [48]byte
		hits, misses atomic.Uint64
	}
}

// Add counts a hit or a miss.
func (t *Tally) Add(hit bool) {
	// The address of a local is the cheapest number that stays the same within
	// a goroutine and differs between them. Any number would be correct.
	var local byte
	stripe := &t.stripes[uint32(uintptr(unsafe.Pointer(&local))>>11)*0x9E3779B1>>27]
	if hit {
		stripe.hits.Add(1)
	} else {
		stripe.misses.Add(1)
	}
}

// Totals returns the counts so far.
func (t *Tally) Totals() (hits, misses uint64) {
	for i := range t.stripes {
		hits += t.stripes[i].hits.Load()
		misses += t.stripes[i].misses.Load()
	}
	return hits, misses
}
