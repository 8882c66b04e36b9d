package sqltable

import (
	"hash/crc32"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/core"
)

// A server cannot lock a row that is absent, so a slot stands for it: one of the
// fixed rows of databucket_locks. A transaction locks a key's slot before it looks
// at the key, and keeps it. Any other INSERT first takes that lock too. A cluster sees
// only writes, so there both change the slot's row.
//
// Taking the slot only for a key that turns out absent would lock less. But it would
// cost a second look, and one transaction would then lock a row and a slot, while
// another locks them in the other order.
//
// All zones must agree on these numbers and on slotsOf, so neither can ever change.
const (
	allSlots    = 1 << 16
	globalSlots = 512

	slotsByKey = "databucket_locks FORCE INDEX (PRIMARY)"
)

// slotsOf returns the sorted slots of some keys. An owner has one for all its keys.
// Globals have one for each ASCII key in lower case. Any other global key, and so the
// whole scope, takes them all, since it may equal any.
func slotsOf(match core.Match, keys ...core.RowKey) (slots []uint64) {
	allGlobals := false
	for _, k := range keys {
		switch s := k.Scope; {
		case s.Kind != core.Global:
			// Neighbouring ids get different slots, and the low ids of each kind a range of their own.
			const owners = allSlots - globalSlots
			slots = append(slots, globalSlots+(s.ID%owners+uint64(s.Instance)*1009+uint64(s.Kind-core.Client)*13000)%owners)
		case match.IsASCII(k.Key):
			slots = append(slots, uint64(crc32.ChecksumIEEE([]byte(strings.ToLower(k.Key))))%globalSlots)
		default:
			allGlobals = true
		}
	}
	for slot := uint64(0); allGlobals && slot < globalSlots; slot++ {
		slots = append(slots, slot)
	}
	slices.Sort(slots)
	return slices.Compact(slots)
}

func fromSlots(slots []uint64) string {
	if len(slots) == 1 {
		return " FROM databucket_locks WHERE slot = " + itoa(slots[0])
	}
	return " FROM " + slotsByKey + " WHERE slot IN " + numberList(slots)
}

// afterSlots is an expression that is 0, once its statement has locked some slots.
func afterSlots(slots []uint64, lock string) string {
	if len(slots) == 1 { // the server does this sooner
		return "IFNULL((SELECT 0" + fromSlots(slots) + lock + "), 0)"
	}
	return "(SELECT COUNT(*) & 0" + fromSlots(slots) + lock + ")"
}

func touchSlots(slots []uint64) string {
	return "UPDATE " + slotsByKey + " SET writes = writes + 1 WHERE slot IN " + numberList(slots)
}

// AfterSlot is an expression that is 0, for the INSERT of a row. It is not for a cluster.
// It does not share the slot: INSERTs of one key that run together lock each other's
// gaps, and in a crowd they keep deadlocking.
func (t *Table) AfterSlot(k core.RowKey) string { return afterSlots(slotsOf(t.Match, k), forUpdate) }

// TouchSlot is the statement that must come before the INSERT of a row on a cluster.
func (t *Table) TouchSlot(k core.RowKey) string { return touchSlots(slotsOf(t.Match, k)) }

var (
	errNoSlots   = needsMigration("a transaction that finds a key absent needs the table databucket_locks, and SELECT and UPDATE on it")
	errLostSlots = needsMigration("databucket_locks has lost rows")
)
