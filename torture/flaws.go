package main

import (
	"fmt"
	"slices"
)

// A flaw is a mistake that the zones make on purpose, to show that a check can fail.
type flaw string

const (
	getThenSet   flaw = "get-then-set"  // count as quest scripts do
	loadOnly     flaw = "load-only"     // hand clients over with Load
	writeUnheld  flaw = "write-unheld"  // give Unheld to a player's own writes
	markAbsent   flaw = "mark-absent"   // leave an expired row for each absent key that a transaction reads
	oldReads     flaw = "old-reads"     // read from the old primary after a switchover
	noSessions   flaw = "no-sessions"   // let visits share the zone's hold, through Acquire and Unload
	gapLocks     flaw = "gap-locks"     // lock an absent key with SELECT FOR UPDATE
	queueRepeats flaw = "queue-repeats" // queue some increments of the shared counter twice
	twoQueues    flaw = "two-queues"    // give one of an owner's keys to a fork's slower queue
	queueUnheld  flaw = "queue-unheld"  // queue writes that depend on no hold
	silentDrops  flaw = "silent-drops"  // ignore Dropped
)

var flaws = []flaw{getThenSet, loadOnly, writeUnheld, noSessions, markAbsent, oldReads, gapLocks, queueRepeats, twoQueues, queueUnheld, silentDrops}

func (f *flaw) String() string { return string(*f) }

func (f *flaw) Set(name string) error {
	if *f = flaw(name); !slices.Contains(flaws, *f) {
		return fmt.Errorf("want one of %v", flaws)
	}
	return nil
}
