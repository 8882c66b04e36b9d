package hashtable

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

type item struct{ key, value uint64 }

func spread(it *item) uint64 { return it.key * 0x9E3779B97F4A7C15 }

// clashing sends every item to the last group, under three tags.
func clashing(it *item) uint64 { return ^(it.key % 3) }

func find(t *Table[item], key uint64, hashOf func(*item) uint64) *item {
	hash := hashOf(&item{key: key})
	if first, none := t.First(hash); none || first != nil && first.key == key {
		return first
	}
	return t.Find(hash, func(it *item) bool { return it.key == key })
}

func TestAgreesWithAMap(t *testing.T) {
	for _, hashOf := range []func(*item) uint64{spread, clashing} {
		var table Table[item]
		want, random := map[uint64]*item{}, rand.New(rand.NewPCG(1, 1))
		for step := range uint64(50000) {
			next := &item{random.Uint64N(200), step}
			old := find(&table, next.key, hashOf)
			if old != want[next.key] || table.Len() != len(want) {
				t.Fatalf("step %d: found %v among %d, want %v among %d", step, old, table.Len(), want[next.key], len(want))
			}
			want[next.key] = next
			switch {
			case old == nil:
				table.Add(next, hashOf)
			case random.IntN(2) == 0:
				table.Replace(hashOf(old), old, next)
			default:
				table.Remove(hashOf(old), old)
				delete(want, old.key)
			}
		}
		if groups := len(*table.groups.Load()); groups > 70 {
			t.Errorf("%d groups for at most 200 items", groups)
		}
		for it := range table.All() {
			table.Remove(hashOf(it), it)
		}
		if table.Len() != 0 || table.groups.Load() != nil {
			t.Errorf("%d items and their groups are left", table.Len())
		}
	}
}

func TestReadersSeeAnItemWhileTheTableChanges(t *testing.T) {
	var table Table[item]
	var stop atomic.Bool
	var reader sync.WaitGroup
	table.Add(&item{key: 0}, spread)
	reader.Go(func() {
		for !stop.Load() {
			if find(&table, 0, spread) == nil {
				t.Error("a reader lost the item")
				return
			}
		}
	})
	for key := range uint64(20000) {
		table.Add(&item{key: key + 1}, spread)
		if old := find(&table, key/2+1, spread); old != nil {
			table.Remove(spread(old), old)
		}
	}
	stop.Store(true)
	reader.Wait()
}

func TestPack(t *testing.T) {
	var room [8]byte
	if got := Pack(room[:], "key", "value"); got != "keyvalue" || string(room[:]) != got {
		t.Errorf("Pack = %q, with %q in its room", got, room)
	}
	if long := strings.Repeat("v", 6); Pack(room[:], "key", long) != "key"+long || string(room[:]) != "keyvalue" {
		t.Errorf("text that does not fit left %q in the room", room)
	}
}
