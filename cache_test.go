package databucket

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func (c *cache) testRead(k rowKey, r row) { c.land(c.begin(readFlight, k), nil, r) }

func (c *cache) testLoad(scope Scope, rows ...keyedRow) {
	c.landBulk(c.beginLoad([]Scope{scope}, 0)[0], rows)
}

func TestLooseEntriesAreCapped(t *testing.T) {
	var c cache
	c.testLoad(Client(1), keyedRow{"kept", row{"1", 0, present}})
	c.testLoad(Client(2), keyedRow{"kept", row{"1", 0, present}}, keyedRow{"é", row{"1", 0, present}})
	for i := range 10 * maxLoose {
		key := strconv.Itoa(i)
		for _, scope := range []Scope{Client(1), Client(2), Client(3), Client(uint64(10 + i))} {
			c.testRead(rowKey{scope, key}, row{state: absent})
			if c.get(scope, key) == nil {
				t.Fatalf("%v's miss %s was not cached", scope, key)
			}
		}
	}
	if entries, _ := c.size(); entries > maxLoose+2 || len(c.owners) > maxLoose+2 {
		t.Errorf("%d entries of %d owners", entries, len(c.owners))
	}
	if c.get(Client(1), "kept").row().value != "1" || c.get(Client(2), "kept").row().value != "1" {
		t.Error("a loaded owner's row was evicted")
	}
}

func TestDoubtsAreCappedAndStillHonoured(t *testing.T) {
	var c cache
	for i := range uint64(2 * maxLoose) {
		k := rowKey{Client(i + 1), "k"}
		c.land(c.begin(writeFlight, k), ErrUnknownOutcome)
		if c.testRead(k, row{state: absent}); c.get(k.scope, k.key) != nil {
			t.Fatalf("doubt %d was forgotten", i)
		}
	}
	if len(c.owners) > maxLoose {
		t.Errorf("%d owners", len(c.owners))
	}
}

func TestUnloadLeavesNothing(t *testing.T) {
	var c cache
	for i := range uint64(1000) {
		c.testLoad(Client(i + 1))
		c.landBulk(c.beginLoad([]Scope{Bot(uint32(i + 1))}, i+1)[0], nil)
		c.land(c.begin(writeFlight, rowKey{Client(i + 1), "k"}), ErrUnknownOutcome)
	}
	for i := range uint64(1000) {
		c.unload([]Scope{Client(i + 1)})
	}
	if c.tables.slots.Load() != nil || len(c.owners) != 0 || len(c.bots) != 0 || c.loose != 0 || c.doubted != 0 {
		t.Errorf("left: %d owners, %d clients with bots, %d loose, %d doubts", len(c.owners), len(c.bots), c.loose, c.doubted)
	}
}

func TestDeletedKeysDoNotPileUp(t *testing.T) {
	var c cache
	c.testLoad(Client(1))
	for i := range 10000 {
		k := rowKey{Client(1), strconv.Itoa(i)}
		c.land(c.begin(writeFlight, k), nil, row{"v", 0, present})
		c.land(c.begin(writeFlight, k), nil, row{state: absent})
	}
	if groups := c.owners[Client(1)].rows.groups; len(groups) > 2 {
		t.Errorf("%d groups for no rows", len(groups))
	}
}

func TestReadersSeeEveryKeyWhileTablesGrow(t *testing.T) {
	var c cache
	steady := keyedRow{"steady", row{"1", 0, present}}
	c.testLoad(Client(1), steady)
	stop := make(chan struct{})
	var readers sync.WaitGroup
	readers.Go(func() {
		for c.get(Client(1), "STEADY").row() == steady.row {
			select {
			case <-stop:
				return
			default:
			}
		}
		t.Error("a reader lost the key")
	})
	for i := range uint64(5000) {
		c.testLoad(Client(i + 2))
		c.unload([]Scope{Client(i/2 + 2)})
		c.land(c.begin(writeFlight, rowKey{Client(1), strconv.FormatUint(i, 10)}), nil, steady.row)
		if i%100 == 0 {
			f, _ := c.beginRefresh(Client(1))
			c.landBulk(f, []keyedRow{steady})
		}
	}
	close(stop)
	readers.Wait()
}

func TestHashKeyAgreesWithTheRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for n := range MaxKeyLength + 3 {
		for range 600 {
			key := make([]byte, n)
			for i := range key {
				key[i] = byte(0x20 + random.IntN(95))
			}
			if n > 0 {
				key[random.IntN(n)] = byte(random.IntN(256))
			}
			want := n > 0 && n <= MaxKeyLength && key[n-1] != ' '
			for _, b := range key {
				want = want && b >= 0x20 && b <= 0x7E
			}
			hash, plain := hashKey(string(key))
			upper, _ := hashKey(strings.ToUpper(string(key)))
			if plain != want || plain && hash != upper {
				t.Fatalf("hashKey(%q) = %x, %v; in upper case %x", key, hash, plain, upper)
			}
		}
	}
}

func TestEqualFoldAgreesWithTheLibrary(t *testing.T) {
	for _, n := range []int{1, 8, 9, 16, 21} {
		for at := range n {
			for pair := range 95 * 95 {
				a, b := []byte(strings.Repeat("k", n)), []byte(strings.Repeat("K", n))
				a[at], b[at] = byte(0x20+pair/95), byte(0x20+pair%95)
				if equalFold(string(a), string(b)) != strings.EqualFold(string(a), string(b)) {
					t.Fatalf("equalFold(%q, %q) is wrong", a, b)
				}
			}
		}
	}
}
