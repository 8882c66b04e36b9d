package databucket

import (
	"sync/atomic"
	"time"
	"unsafe"
)

// Stats describes one store. Each fork has its own.
type Stats struct {
	Hits         uint64 // reads that the cache answered with a value
	CachedMisses uint64 // reads that the cache answered as absent
	Queries      uint64 // statements sent; one that forks share counts for one of them
	Errors       uint64 // trips to the database that failed, refreshes included

	Entries      int // rows and misses held in memory
	LoadedOwners int

	FailedRefreshes uint64
	RefreshAge      time.Duration // since the last good refresh began, or the store was made
}

// Stats returns the store's figures. It walks the cache, so call it for
// metrics and not in every tick.
func (s *Store) Stats() Stats {
	stats := Stats{
		Queries:         s.repo.queries.Load(),
		Errors:          s.repo.failures.Load(),
		FailedRefreshes: s.refreshes.failures.Load(),
		RefreshAge:      s.clock().Sub(*s.refreshes.lastGood.Load()),
	}
	stats.Entries, stats.LoadedOwners = s.cache.size()
	for i := range s.reads {
		stats.Hits += s.reads[i].hits.Load()
		stats.CachedMisses += s.reads[i].misses.Load()
	}
	return stats
}

// readCounts counts cached reads in stripes, because cores that add to one
// counter spend longer passing its cache line around than reading buckets.
type readCounts [32]struct {
	_            [48]byte
	hits, misses atomic.Uint64
}

func (c *readCounts) add(hit bool) {
	// The address of a local is the cheapest number that stays the same within
	// a goroutine and differs between them. Any number would be correct.
	var local byte
	stripe := &c[uint32(uintptr(unsafe.Pointer(&local))>>11)*0x9E3779B1>>27]
	if hit {
		stripe.hits.Add(1)
	} else {
		stripe.misses.Add(1)
	}
}
