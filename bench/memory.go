package main

import (
	"runtime"
	"strconv"
	"time"

	"github.com/databucket/databucket"
)

// liveBytes is the heap and the stacks in use, after garbage collection.
func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // the second empties the sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

// growth runs step 1,000 times, and returns by how many KB the peak of the last
// 20 exceeds that of the first 20.
func growth(step func(i int)) float64 {
	var early, late float64
	for i := range 1000 {
		step(i)
		if i < 20 {
			early = max(early, liveBytes())
		} else if i >= 980 {
			late = max(late, liveBytes())
		}
	}
	return (late - early) / 1024
}

func (b *bench) memory() {
	s := b.open(b.large(), databucket.WithRefreshInterval(time.Hour))
	before, text := liveBytes(), 0
	b.load(s, 1, 1000)
	each(1000, func(q request, value string) { text += len(q.key) + len(value) })
	b.amount(100, "memory of a bucket, beyond its text", (liveBytes()-before-float64(text))/(1000*buckets), "bytes")
	s.Unload(clientRange(1, 1000)...)

	forks := make([]*databucket.Store, 2000)
	before = liveBytes()
	for i := range forks {
		forks[i] = s.Fork()
	}
	b.amount(8192, "memory of an idle fork", (liveBytes()-before)/float64(len(forks)), "bytes")
	for _, fork := range forks {
		check(fork.Close())
	}

	// A leak of a single byte each time would show as 977 KB.
	const flat = 100
	b.load(s, 1, zoneClients)
	b.amount(flat, "growth over 1,000,000 zonings", growth(func(i int) {
		clients := append(clientRange(allClients+1+i*1000, 990), clientRange(1000+i%900*10, 10)...)
		check(s.Load(b.ctx, clients...))
		check(s.LoadBots(b.ctx, clients[0].ID(), uint32(2*i+1), uint32(2*i+2)))
		s.Unload(clients...)
	}), "KB")
	b.amount(flat, "growth over 1,000,000 distinct misses", growth(func(i int) {
		keys := make([]string, 1000)
		for k := range keys {
			keys[k] = "miss" + strconv.Itoa(1e6+i*1000+k)
		}
		for _, client := range []uint64{1, uint64(allClients + 1 + i)} { // one loaded, one not
			_, err := s.GetMany(b.ctx, databucket.Client(client), keys)
			check(err)
		}
	}), "KB")
}
