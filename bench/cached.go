package main

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dgraph-io/ristretto/v2"
	"github.com/jellydator/ttlcache/v3"
	"github.com/maypok86/otter/v2"

	"github.com/databucket/databucket"
)

func missingKey(i int) string { return fmt.Sprintf("quest_item_%d", i) }

func mixedCaseKey(i int) string { return fmt.Sprintf("Quest_Flag_%d", i) }

// each calls put for every bucket of some clients, with strings of its own, as a load would.
func each(clients int, put func(request, string)) {
	for client := range uint64(clients) {
		for k := range buckets {
			put(request{client + 1, bucketKey(k)}, strconv.Itoa(1000+k))
		}
	}
}

// Each contender below has its own loop, so that none pays for an indirect call.

func (b *bench) storeReads(s *databucket.Store, r *requests, want bool) contender {
	return func(n int) {
		for range n {
			q := r.take()
			_, ok, err := s.Get(b.ctx, databucket.Client(q.client), q.key)
			expect(ok == want && err == nil, "a cached read")
		}
	}
}

type lockedMap struct {
	sync.RWMutex
	values map[request]string
}

func newLockedMap(clients int) *lockedMap {
	m := &lockedMap{values: map[request]string{}}
	each(clients, func(q request, value string) { m.values[q] = value })
	return m
}

func (m *lockedMap) reads(r *requests, want bool) contender {
	return func(n int) {
		for range n {
			m.RLock()
			_, ok := m.values[r.take()]
			m.RUnlock()
			expect(ok == want, "the map")
		}
	}
}

func (b *bench) cachedReads() {
	s, bare := b.load(b.open(b.large()), 1, zoneClients), newLockedMap(zoneClients)
	ot := otter.Must(&otter.Options[request, string]{ExpiryCalculator: otter.ExpiryWriting[request, string](time.Hour)})
	defer ot.StopAllGoroutines()
	// Ristretto takes no struct keys, so it gets a hash of one.
	seed := maphash.MakeSeed()
	ri, err := ristretto.NewCache(&ristretto.Config[uint64, string]{NumCounters: 1e5, MaxCost: 1 << 30, BufferItems: 64})
	check(err)
	defer ri.Close()
	ttl := ttlcache.New(ttlcache.WithTTL[request, string](time.Hour), ttlcache.WithDisableTouchOnHit[request, string]())
	each(zoneClients, func(q request, value string) {
		ot.Set(q, value)
		ri.SetWithTTL(maphash.Comparable(seed, q), value, 1, time.Hour)
		ri.Wait()
		ttl.Set(q, value, ttlcache.DefaultTTL)
	})
	otterReads := func(r *requests, want bool) contender {
		return func(n int) {
			for range n {
				_, ok := ot.GetIfPresent(r.take())
				expect(ok == want, "otter")
			}
		}
	}
	hits, misses := randomRequests(zoneClients, bucketKey), randomRequests(zoneClients, missingKey)
	for _, r := range []*requests{hits, misses} {
		want := r == hits
		t := b.race(b.storeReads(s, r, want), bare.reads(r, want), otterReads(r, want), func(n int) {
			for range n {
				_, ok := ri.Get(maphash.Comparable(seed, r.take()))
				expect(ok == want, "ristretto")
			}
		}, func(n int) {
			for range n {
				expect((ttl.Get(r.take()) != nil) == want, "ttlcache")
			}
		})
		path := map[bool]string{true: "cached hit", false: "cached miss"}[want]
		b.atMost(1.25, path, "map under RWMutex", t[0], t[1])
		b.fasterBy(1.5, path, "otter with expiry", t[0], t[2])
		b.fasterBy(1, path, "ristretto", t[0], t[3])
		b.fasterBy(1, path, "ttlcache", t[0], t[4])
	}

	// The same clients again, in the small table, with buckets that expire and one that nests.
	other := b.open(b.small())
	values := map[string]string{}
	for k := range buckets {
		values["timed_flag_"+strconv.Itoa(k)] = "1000"
	}
	var tree []string
	for k := range buckets {
		tree = append(tree, fmt.Sprintf(`"f%d":"1000"`, k))
	}
	for _, client := range clientRange(1, zoneClients) {
		check(other.SetMany(b.ctx, client, values, databucket.TTL(time.Hour)))
		check(other.Set(b.ctx, client, "pop", `{"flags":{`+strings.Join(tree, ",")+`}}`))
	}
	b.load(other, 1, zoneClients)
	_, err = b.bare(b.small()).ExecContext(b.ctx, "DELETE FROM data_buckets WHERE `key` NOT LIKE 'quest%'")
	check(err)
	mixed := b.storeReads(s, randomRequests(zoneClients, mixedCaseKey), true)
	timed := b.storeReads(other, randomRequests(zoneClients, func(k int) string { return "timed_flag_" + strconv.Itoa(k) }), true)
	nested := b.storeReads(other, randomRequests(zoneClients, func(k int) string { return "pop.flags.f" + strconv.Itoa(k) }), true)
	t := b.race(b.storeReads(s, hits, true), bare.reads(hits, true), otterReads(hits, true), mixed, timed, nested)
	b.atMost(1.25, "cached hit, key in another case", "map under RWMutex", t[3], t[1])
	b.atMost(noTarget, "cached hit, bucket with an expiry", "map under RWMutex", t[4], t[1])
	b.fasterBy(1.5, "cached hit, bucket with an expiry", "otter with expiry", t[4], t[2])
	b.atMost(3, "cached nested read", "our plain hit", t[5], t[0])
	b.amount(0, "5,000 cached reads of those five kinds", testing.AllocsPerRun(10, func() {
		for _, reads := range []contender{b.storeReads(s, hits, true), b.storeReads(s, misses, false), mixed, timed, nested} {
			reads(1000)
		}
	}), "allocations")

	big, bigBare := b.load(b.open(b.large()), 1, allClients), newLockedMap(allClients)
	defer big.Close()
	for _, r := range []*requests{hits, misses} {
		want := r == hits
		wide := randomRequests(allClients, map[bool]func(int) string{true: bucketKey, false: missingKey}[want])
		t := b.race(b.storeReads(s, r, want), bare.reads(r, want), b.storeReads(big, wide, want), bigBare.reads(wide, want))
		path := map[bool]string{true: "cached hit", false: "cached miss"}[want] + ", 1,000,000 entries"
		ours, theirs := t[2].seconds/t[0].seconds, t[3].seconds/t[1].seconds
		b.atMost(noTarget, path, "map under RWMutex", t[2], t[3])
		b.results = append(b.results, result{path, "the map's growth from 10,000", fmt.Sprintf("%.2f×", ours), fmt.Sprintf("%.2f×", theirs), ours / theirs, noTarget, "× the growth", false})
	}
}

// allCores reads while one goroutine writes 200 times a second and the store
// refreshes every second, ten times its default.
func (b *bench) allCores() {
	s := b.load(b.open(b.large(), databucket.WithRefreshInterval(time.Second)), 1, zoneClients)
	defer s.Close()
	ctx, stop := context.WithCancel(b.ctx)
	written := make(chan error)
	go func() {
		r := randomRequests(zoneClients, bucketKey)
		var err error
		for i := 0; err == nil && ctx.Err() == nil; i++ {
			q := r.take()
			err = s.Set(b.ctx, databucket.Client(q.client), q.key, strconv.Itoa(1000+i%9000))
			time.Sleep(5 * time.Millisecond)
		}
		written <- err
	}()
	cores, ring := runtime.NumCPU(), randomRequests(zoneClients, bucketKey).ring
	onCores := func(cores int, f func(core int, r *requests)) {
		var wg sync.WaitGroup
		for core := range cores {
			wg.Go(func() { f(core, &requests{ring: ring, next: core * 99991}) })
		}
		wg.Wait()
	}
	reads := func(cores int) contender {
		return func(n int) { onCores(cores, func(_ int, r *requests) { b.storeReads(s, r, true)(n / cores) }) }
	}
	t := b.race(reads(cores), reads(1))
	b.fasterBy(1, fmt.Sprintf("cached hit, %d cores, writer, refresh", cores), "one core", t[0], t[1])

	times := make([][]time.Duration, cores)
	onCores(cores, func(core int, r *requests) {
		read, own := b.storeReads(s, r, true), make([]time.Duration, 10_000_000)
		for i, start := 0, time.Now(); i < len(own); i++ {
			before := time.Since(start)
			read(1)
			own[i] = time.Since(start) - before
		}
		times[core] = own
	})
	all := slices.Concat(times...)
	slices.Sort(all)
	b.amount(noTarget, "the same: p99, clock reading included", float64(all[len(all)*99/100]), "ns")
	stop()
	check(errors.Join(<-written, b.ctx.Err()))
}
