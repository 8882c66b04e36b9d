package databucket

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func testCache() *cache { return &cache{clock: time.Now} }

func (c *cache) testRead(k rowKey, r row) { c.finish(c.beginRead(k), []row{r}, nil) }

func (c *cache) testWrite(k rowKey, r row) { c.finish(c.beginWrite(k), []row{r}, nil) }

func (c *cache) testLoad(scope Scope, rows ...keyedRow) {
	c.finishBulk(c.beginLoad([]Scope{scope}, Scope{}), map[Scope][]keyedRow{scope: rows})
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

func TestUnconfirmedWritesAreHonouredAndThenForgotten(t *testing.T) {
	now := time.Now()
	c := &cache{clock: func() time.Time { return now }}
	const writes = 2 * maxEvictable
	for i := range uint64(writes) {
		c.finish(c.beginWrite(rowKey{Client(i + 1), "k"}), nil, ErrUnknownOutcome)
	}
	c.forgetUnloaded()
	for i := range uint64(writes + 1) {
		k := rowKey{Client(i + 1), "k"}
		c.testRead(k, row{state: absent})
		if cached := c.entry(k.scope, k.key) != nil; cached != (i == writes) {
			t.Fatalf("%v is cached: %v", k.scope, cached)
		}
	}
	now = now.Add(unconfirmedFor + time.Second)
	c.forgetUnloaded()
	if c.owners.Len() != 0 {
		t.Errorf("%d owners an hour later", c.owners.Len())
	}
}

func TestUnloadLeavesNothing(t *testing.T) {
	c := testCache()
	for i := range uint64(1000) {
		client := []Scope{Client(i + 1)}
		reads := c.beginLoad(client, Scope{})
		c.grant(reads, newHolds(client))
		c.finishBulk(reads, nil)
		c.finishBulk(c.beginLoad([]Scope{Bot(uint32(i + 1))}, client[0]), nil)
		c.finish(c.beginWrite(rowKey{client[0], "k"}, rowKey{client[0], "é"}), nil, ErrUnknownOutcome)
	}
	for i := range uint64(1000) {
		c.unload([]Scope{Client(i + 1)})
	}
	if c.owners.Len() != 0 || c.evictable != 0 || len(c.writes) != 0 {
		t.Errorf("left: %d owners, %d evictable entries, %d writes", c.owners.Len(), c.evictable, len(c.writes))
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
				c.finishBulk([]bulkRead{r}, map[Scope][]keyedRow{Client(1): {steady}})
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
	e, _ := c.get(scope, key, true)
	return e
}
