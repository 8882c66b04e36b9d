package zonecache

import (
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket/internal/core"
)

func testCache() *Cache {
	return New(func() core.Match { return core.Folded }, time.Now, func(core.RowKey) {})
}

func client(id uint64) core.ScopeID { return core.ScopeID{Kind: core.Client, ID: id} }

func bot(id uint64) core.ScopeID { return core.ScopeID{Kind: core.Bot, ID: id} }

func at(scope core.ScopeID, key string) core.RowKey { return core.RowKey{Scope: scope, Key: key} }

func stored(key, value string) core.KeyedRow {
	return core.KeyedRow{RowKey: core.RowKey{Key: key}, Row: core.Stored(value, 0)}
}

func (c *Cache) testRead(k core.RowKey, r core.Row) {
	c.Finish(c.Begin(core.ToRead, k), []core.Row{r}, nil)
}

func (c *Cache) testWrite(k core.RowKey, r core.Row) {
	c.Finish(c.Begin(core.ToWrite, k), []core.Row{r}, nil)
}

func (c *Cache) testLoad(scope core.ScopeID, rows ...core.KeyedRow) {
	c.testArrive(c.BeginLoad([]core.ScopeID{scope}, core.ScopeID{}), rows)
}

func (c *Cache) testArrive(l *Load, rows []core.KeyedRow) {
	scope := l.arrivals[0].owner.scope
	l.Accept(scope.Kind, map[core.ScopeID][]core.KeyedRow{scope: rows})
	l.End(true)
}

func TestEvictableEntriesAreCapped(t *testing.T) {
	c := testCache()
	c.testLoad(client(1), stored("kept", "1"))
	c.testLoad(client(2), stored("kept", "1"), stored("é", "1"))
	for i := range 10 * maxEvictable {
		key := strconv.Itoa(i)
		for _, scope := range []core.ScopeID{client(1), client(2), client(3), client(uint64(10 + i))} {
			c.testRead(at(scope, key), core.NoRow)
			if c.entry(scope, key) == nil {
				t.Fatalf("%v's miss %s was not cached", scope, key)
			}
		}
	}
	if entries, _ := c.Size(); entries > maxEvictable+2 || c.owners.Len() > maxEvictable+2 {
		t.Errorf("%d entries of %d owners", entries, c.owners.Len())
	}
	if c.entry(client(1), "kept").Row().Value != "1" || c.entry(client(2), "kept").Row().Value != "1" {
		t.Error("a loaded owner's row was evicted")
	}
}

func TestDoubtsAreKeptAndThenForgotten(t *testing.T) {
	now := time.Now()
	c := testCache()
	c.clock = func() time.Time { return now }
	const writes = 2 * maxEvictable
	for i := range uint64(writes) {
		c.Finish(c.Begin(core.ToWrite, at(client(i+1), "k")), nil, core.ErrUnknownOutcome)
	}
	c.ForgetUnloaded()
	for i := range uint64(writes + 1) {
		k := at(client(i+1), "k")
		c.testRead(k, core.NoRow)
		if e, _, doubted := c.Get(k.Scope, k.Key, true); e == nil || doubted != (i < writes) {
			t.Fatalf("%v has the entry %v, and doubted is %v", k.Scope, e, doubted)
		}
	}
	now = now.Add(doubtFor + time.Second)
	c.ForgetUnloaded()
	if c.owners.Len() != 0 {
		t.Errorf("%d owners an hour later", c.owners.Len())
	}
}

func TestUnloadLeavesNothing(t *testing.T) {
	c := testCache()
	for i := range uint64(1000) {
		one := []core.ScopeID{client(i + 1)}
		arrivals := c.BeginLoad(one, core.ScopeID{})
		arrivals.Grant([]uint64{1})
		c.testArrive(arrivals, nil)
		c.testArrive(c.BeginLoad([]core.ScopeID{bot(i + 1)}, one[0]), nil)
		c.Finish(c.Begin(core.ToWrite, at(one[0], "k"), at(one[0], "é")), nil, core.ErrUnknownOutcome)
	}
	for i := range uint64(1000) {
		c.Unload([]core.ScopeID{client(i + 1)})
	}
	if c.owners.Len() != 0 || c.evictable != 0 {
		t.Errorf("left: %d owners, %d evictable entries", c.owners.Len(), c.evictable)
	}
}

func TestDeletedKeysDoNotPileUp(t *testing.T) {
	c := testCache()
	c.testLoad(client(1))
	for i := range 10000 {
		k := at(client(1), strconv.Itoa(i))
		c.testWrite(k, core.Stored("v", 0))
		c.testWrite(k, core.NoRow)
	}
	if n := c.findOwner(client(1)).entries.Len(); n > 0 {
		t.Errorf("%d entries for no rows", n)
	}
}

// whileReading runs write while another goroutine repeats read.
func whileReading(t *testing.T, read func() (problem string), write func()) {
	var stop atomic.Bool
	var reader sync.WaitGroup
	reader.Go(func() {
		for !stop.Load() {
			if problem := read(); problem != "" {
				t.Error(problem)
				return
			}
		}
	})
	write()
	stop.Store(true)
	reader.Wait()
}

func TestReadersSeeEveryKeyWhileTablesGrow(t *testing.T) {
	c := testCache()
	steady := stored("steady", "1")
	c.testLoad(client(1), steady)
	whileReading(t, func() string {
		if e := c.entry(client(1), "STEADY"); e == nil || e.Row() != steady.Row {
			return "a reader lost the key"
		}
		return ""
	}, func() {
		for i := range uint64(5000) {
			c.testLoad(client(i + 2))
			c.Unload([]core.ScopeID{client(i/2 + 2)})
			c.testWrite(at(client(1), strconv.FormatUint(i, 10)), steady.Row)
			if i%100 == 0 {
				r, _ := c.BeginRefresh([]core.ScopeID{client(1)})
				r.End(map[core.ScopeID][]core.KeyedRow{client(1): {steady}}, nil)
			}
		}
	})
}

func TestReadersSeeACommitWhole(t *testing.T) {
	c := testCache()
	c.testLoad(client(1))
	c.testLoad(bot(1))
	first, last := at(client(1), "a"), at(bot(1), "z")
	whileReading(t, func() string {
		if a, z := c.entry(first.Scope, first.Key).expires, c.entry(last.Scope, last.Key).expires; z < a {
			return "a reader saw the first key of a commit, and then not its last"
		}
		return ""
	}, func() {
		for i := range uint32(20000) {
			r := core.Stored("", i+1)
			c.Finish(c.Begin(core.ToWrite, first, last), []core.Row{r, r}, nil)
		}
	})
}

func (c *Cache) entry(scope core.ScopeID, key string) *Entry {
	e, _, _ := c.Get(scope, key, true)
	return e
}

// Each key is read between two changes, so only GetAll's own check can tell that
// the first and the last were not of one commit.
func TestGetAllIsOfOneMoment(t *testing.T) {
	c := testCache()
	c.testLoad(client(1))
	keys := make([]core.RowKey, 500)
	for i := range keys {
		keys[i] = at(client(1), strconv.Itoa(i))
	}
	var reads atomic.Int64
	whileReading(t, func() string {
		defer reads.Add(1)
		if entries, _ := c.GetAll(client(1), keys); entries[0].expires != entries[len(keys)-1].expires {
			reads.Store(math.MaxInt32)
			return "GetAll mixed two commits"
		}
		return ""
	}, func() {
		for i := uint32(1); reads.Load() < 2000; i++ {
			r := core.Stored("", i)
			c.Finish(c.Begin(core.ToWrite, keys[0], keys[len(keys)-1]), []core.Row{r, r}, nil)
		}
	})
}

// The test has the cache's lock, in the middle of a change. A read that waited
// for either would never end.
func TestReadsDoNotWaitForOtherOwnersWrites(t *testing.T) {
	c := testCache()
	k := at(client(1), "k")
	c.testLoad(client(1), stored("k", "1"))
	c.testLoad(client(2))
	c.Finish(c.Begin(core.ToWrite, at(client(1), "doubted")), nil, core.ErrUnknownOutcome)
	c.mu.Lock()
	defer c.unlock()
	c.putLocked(c.findOwner(client(2)), "k", core.Stored("2", 0), nil)

	all, _ := c.GetAll(k.Scope, []core.RowKey{k})
	listed, err := c.List(k.Scope, "")
	if c.entry(k.Scope, k.Key).Value() != "1" || len(all) != 1 || len(listed) != 1 || err != nil || c.HoldsOn(k.Scope) != nil {
		t.Errorf("read %v and %v, with %v", all, listed, err)
	}
}

// Four readers take turns to finish, so that each read overlaps three others.
func TestOverlappingReadsFillAGap(t *testing.T) {
	c, k := testCache(), at(client(1), "k")
	c.testLoad(k.Scope, stored("k", "0"))
	var reads []*Request
	for range 4 {
		reads = append(reads, c.Begin(core.ToRead, k))
	}
	for i, value := range []string{"1", "2", "3", "3", "3", "3", "3", "3"} {
		c.Finish(reads[i], []core.Row{core.Stored(value, 0)}, nil)
		reads = append(reads, c.Begin(core.ToRead, k))
		// Read 5 is the first that began after the last answer that was not 3.
		want := map[int]string{0: "1", 5: "3", 6: "3", 7: "3"}[i]
		if got := c.Row(k).Value; got != want {
			t.Fatalf("after answer %d the cache has %q, want %q", i, got, want)
		}
	}
}
