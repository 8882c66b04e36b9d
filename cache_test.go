package databucket

import (
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func testCache() *cache { return &cache{clock: time.Now, onGap: func(rowKey) {}} }

func (c *cache) testRead(k rowKey, r row) { c.finish(c.beginRead(k), []row{r}, nil) }

func (c *cache) testWrite(k rowKey, r row) { c.finish(c.beginWrite(k), []row{r}, nil) }

func (c *cache) testLoad(scope Scope, rows ...keyedRow) {
	c.testArrive(c.beginLoad([]Scope{scope}, Scope{}), rows)
}

func (c *cache) testArrive(one []arrival, rows []keyedRow) {
	c.acceptBulk([]bulkRead{one[0].bulkRead}, map[Scope][]keyedRow{one[0].owner.scope: rows})
	c.endLoad(one, true)
}

func TestEvictableEntriesAreCapped(t *testing.T) {
	c := testCache()
	c.testLoad(Client(1), keyedRow{"kept", row{"1", 0, present}})
	c.testLoad(Client(2), keyedRow{"kept", row{"1", 0, present}}, keyedRow{"é", row{"1", 0, present}})
	for i := range 10 * maxEvictable {
		key := strconv.Itoa(i)
		for _, scope := range []Scope{Client(1), Client(2), Client(3), Client(uint64(10 + i))} {
			c.testRead(rowKey{scope, key}, row{state: absent})
			if c.entry(scope, key) == nil {
				t.Fatalf("%v's miss %s was not cached", scope, key)
			}
		}
	}
	if entries, _ := c.size(); entries > maxEvictable+2 || c.owners.Len() > maxEvictable+2 {
		t.Errorf("%d entries of %d owners", entries, c.owners.Len())
	}
	if c.entry(Client(1), "kept").row().value != "1" || c.entry(Client(2), "kept").row().value != "1" {
		t.Error("a loaded owner's row was evicted")
	}
}

func TestDoubtsAreKeptAndThenForgotten(t *testing.T) {
	now := time.Now()
	c := testCache()
	c.clock = func() time.Time { return now }
	const writes = 2 * maxEvictable
	for i := range uint64(writes) {
		c.finish(c.beginWrite(rowKey{Client(i + 1), "k"}), nil, ErrUnknownOutcome)
	}
	c.forgetUnloaded()
	for i := range uint64(writes + 1) {
		k := rowKey{Client(i + 1), "k"}
		c.testRead(k, row{state: absent})
		if e, _, doubted := c.get(k.scope, k.key, true); e == nil || doubted != (i < writes) {
			t.Fatalf("%v has the entry %v, and doubted is %v", k.scope, e, doubted)
		}
	}
	now = now.Add(doubtFor + time.Second)
	c.forgetUnloaded()
	if c.owners.Len() != 0 {
		t.Errorf("%d owners an hour later", c.owners.Len())
	}
}

func TestUnloadLeavesNothing(t *testing.T) {
	c := testCache()
	for i := range uint64(1000) {
		client := []Scope{Client(i + 1)}
		arrivals := c.beginLoad(client, Scope{})
		c.grant(arrivals, []uint64{1})
		c.testArrive(arrivals, nil)
		c.testArrive(c.beginLoad([]Scope{Bot(uint32(i + 1))}, client[0]), nil)
		c.finish(c.beginWrite(rowKey{client[0], "k"}, rowKey{client[0], "é"}), nil, ErrUnknownOutcome)
	}
	for i := range uint64(1000) {
		c.unload([]Scope{Client(i + 1)})
	}
	if c.owners.Len() != 0 || c.evictable != 0 {
		t.Errorf("left: %d owners, %d evictable entries", c.owners.Len(), c.evictable)
	}
}

func TestDeletedKeysDoNotPileUp(t *testing.T) {
	c := testCache()
	c.testLoad(Client(1))
	for i := range 10000 {
		k := rowKey{Client(1), strconv.Itoa(i)}
		c.testWrite(k, row{"v", 0, present})
		c.testWrite(k, row{state: absent})
	}
	if n := c.findOwner(Client(1)).entries.Len(); n > 0 {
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
	steady := keyedRow{"steady", row{"1", 0, present}}
	c.testLoad(Client(1), steady)
	whileReading(t, func() string {
		if e := c.entry(Client(1), "STEADY"); e == nil || e.row() != steady.row {
			return "a reader lost the key"
		}
		return ""
	}, func() {
		for i := range uint64(5000) {
			c.testLoad(Client(i + 2))
			c.unload([]Scope{Client(i/2 + 2)})
			c.testWrite(rowKey{Client(1), strconv.FormatUint(i, 10)}, steady.row)
			if i%100 == 0 {
				r, _ := c.beginRefresh(Client(1))
				c.acceptBulk([]bulkRead{r}, map[Scope][]keyedRow{Client(1): {steady}})
				c.endRefresh([]bulkRead{r})
			}
		}
	})
}

func TestReadersSeeACommitWhole(t *testing.T) {
	c := testCache()
	c.testLoad(Client(1))
	c.testLoad(Bot(1))
	first, last := rowKey{Client(1), "a"}, rowKey{Bot(1), "z"}
	whileReading(t, func() string {
		if a, z := c.entry(first.scope, first.key).expires, c.entry(last.scope, last.key).expires; z < a {
			return "a reader saw the first key of a commit, and then not its last"
		}
		return ""
	}, func() {
		for i := range uint32(20000) {
			r := row{"", i + 1, present}
			c.finish(c.beginWrite(first, last), []row{r, r}, nil)
		}
	})
}

func (c *cache) entry(scope Scope, key string) *entry {
	e, _, _ := c.get(scope, key, true)
	return e
}

// Each key is read between two changes, so only getAll's own check can tell that
// the first and the last were not of one commit.
func TestGetAllIsOfOneMoment(t *testing.T) {
	c := testCache()
	c.testLoad(Client(1))
	keys := make([]rowKey, 500)
	for i := range keys {
		keys[i] = rowKey{Client(1), strconv.Itoa(i)}
	}
	var reads atomic.Int64
	whileReading(t, func() string {
		defer reads.Add(1)
		if entries, _ := c.getAll(Client(1), keys); entries[0].expires != entries[len(keys)-1].expires {
			reads.Store(math.MaxInt32)
			return "getAll mixed two commits"
		}
		return ""
	}, func() {
		for i := uint32(1); reads.Load() < 2000; i++ {
			r := row{"", i, present}
			c.finish(c.beginWrite(keys[0], keys[len(keys)-1]), []row{r, r}, nil)
		}
	})
}

// The test has the cache's lock, in the middle of a change. A read that waited
// for either would never end.
func TestReadsDoNotWaitForOtherOwnersWrites(t *testing.T) {
	c := testCache()
	k := rowKey{Client(1), "k"}
	c.testLoad(Client(1), keyedRow{"k", row{"1", 0, present}})
	c.testLoad(Client(2))
	c.finish(c.beginWrite(rowKey{Client(1), "doubted"}), nil, ErrUnknownOutcome)
	c.mu.Lock()
	defer c.unlock()
	c.putLocked(c.findOwner(Client(2)), "k", row{"2", 0, present}, nil)

	all, _ := c.getAll(k.scope, []rowKey{k})
	listed, err := c.list(k.scope, "")
	if c.entry(k.scope, k.key).value() != "1" || len(all) != 1 || len(listed) != 1 || err != nil || c.holdsOn(k.scope) != nil {
		t.Errorf("read %v and %v, with %v", all, listed, err)
	}
}
