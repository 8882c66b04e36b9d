package databucket

import (
	"math/bits"
	"sync/atomic"
)

// A directory is where readers find an owner's rowTable, without a lock. It is
// a hash table that probes linearly and stays at most half full. Writers hold
// cache.mu.
type directory struct {
	slots      atomic.Pointer[[]atomic.Pointer[rowTable]]
	used, live int // used also counts the slots that hold removed
}

// removed keeps probes going past a slot whose owner has left.
var removed = new(rowTable)

// find returns the table of scope, or nil, and the slot for it.
func (d *directory) find(scope Scope) (*rowTable, *atomic.Pointer[rowTable]) {
	slots := d.slots.Load()
	if slots == nil {
		return nil, nil
	}
	return probe(*slots, scope)
}

func probe(slots []atomic.Pointer[rowTable], scope Scope) (*rowTable, *atomic.Pointer[rowTable]) {
	// The top bits of this product spread neighbouring ids, which are the rule, without collisions.
	hash := (scope.id + uint64(scope.instance)<<20 + uint64(scope.kind)<<40) * golden
	for i := hash >> 32 * uint64(len(slots)) >> 32; ; i++ {
		slot := &slots[i&uint64(len(slots)-1)]
		if t := slot.Load(); t == nil || t.scope == scope && t != removed {
			return t, slot
		}
	}
}

// set publishes the table of scope, or with nil withdraws it.
func (d *directory) set(scope Scope, t *rowTable) {
	old, slot := d.find(scope)
	switch {
	case old != nil && t != nil:
		slot.Store(t)
	case old != nil:
		slot.Store(removed)
		if d.live--; d.live == 0 {
			d.slots.Store(nil)
		}
	case t != nil:
		if slots := d.slots.Load(); slots == nil || 2*(d.used+1) > len(*slots) {
			_, slot = probe(d.rebuild(slots), scope)
		}
		slot.Store(t)
		d.used++
		d.live++
	}
}

// rebuild publishes slots with room to spare, and none removed.
func (d *directory) rebuild(old *[]atomic.Pointer[rowTable]) []atomic.Pointer[rowTable] {
	slots := make([]atomic.Pointer[rowTable], 1<<bits.Len(uint(3*d.live+4)))
	for i := 0; old != nil && i < len(*old); i++ {
		if t := (*old)[i].Load(); t != nil && t != removed {
			_, slot := probe(slots, t.scope)
			slot.Store(t)
		}
	}
	d.slots.Store(&slots)
	d.used = d.live
	return slots
}
