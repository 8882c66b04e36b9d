package writequeue

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket/internal/core"
)

var player = core.ScopeID{Kind: core.Client, ID: 1}

// A testBacklog numbers its writes, as a queue does.
type testBacklog struct {
	backlog
	share Share
	place uint64
}

func newTestBacklog() *testBacklog {
	return &testBacklog{share: Share{config: Config{Limit: DefaultLimit}}, backlog: backlog{
		owners: map[core.ScopeID]*owner{},
		match:  func() core.Match { return core.Folded }, cached: func(core.RowKey) core.Row { return core.Row{} },
	}}
}

func (b *testBacklog) add(w *write, at time.Time) error {
	b.place++
	w.place, w.share = b.place, &b.share
	return b.backlog.add(nil, w, at)
}

func testWrite(does op, key, value string, delta, now int64) write {
	w := write{op: does, now: now, calls: 1, increments: oneIncrement(delta)}
	w.Scope, w.Value = player, value
	w.Key, w.Path = core.SplitKey(key, false)
	return w
}

// Merged writes must leave the rows that the calls would have left one by one,
// whatever was stored, and whether or not the server holds é equal to e.
func TestMergingChangesNoResult(t *testing.T) {
	keySets := [][]string{{"e"}, {"e", "E", "é"}, {"e.x", "e.y"}, {"e", "e.x", "e.y", "e.x.z"}, {"e.x", "é.x", "é", "è"}}
	merged := 0
	for seed := range uint64(3000) {
		random, b := rand.New(rand.NewPCG(seed, 0)), newTestBacklog()
		values, deltas := []string{"1", "-3", "text", `{"x":2}`}, []int64{1, 1, -2, 5}
		loose := seed%2 == 1
		if loose {
			b.extraSize = b.extraRoom() / 2
		} else {
			values = append(values, strconv.Itoa(math.MaxInt64-2), strconv.Itoa(math.MinInt64+2))
			deltas = append(deltas, math.MaxInt64, math.MinInt64)
		}
		stored := core.Stored(values[random.IntN(len(values))], uint32(random.IntN(2)*(99+random.IntN(4))))
		keys, oneRow := keySets[random.IntN(len(keySets))], random.IntN(2) == 0
		apply := func(rows map[string]*core.Draft, w *write) int {
			name := strings.ToLower(w.Key)
			if oneRow {
				name = "e"
			}
			if rows[name] == nil {
				rows[name] = new(core.NewDraft(stored, 0))
			}
			failed, _ := w.applyTo(rows[name])
			return failed
		}

		want, wantFailed, now := map[string]*core.Draft{}, 0, int64(100)
		for range 20 {
			now += int64(random.IntN(8) / 7)
			kind := []op{opIncr, opIncr, opIncr, opIncr, opSet, opSet, opDelete}[random.IntN(7)]
			w := testWrite(kind, keys[random.IntN(len(keys))], values[random.IntN(len(values))], deltas[random.IntN(len(deltas))], now)
			if !w.Nested() && kind != opDelete {
				w.Expires, w.Keep = uint32(int64(random.IntN(2))*(now-1+random.Int64N(3))), random.IntN(3) == 0
			}
			wantFailed += apply(want, &w)
			if err := b.add(&w, time.Time{}); err != nil {
				t.Fatal(err)
			}
		}

		var writes []write
		for _, list := range b.owners[player].open.rows {
			for w := range list.all {
				writes = append(writes, *w)
			}
		}
		slices.SortFunc(writes, func(a, b write) int { return cmp.Compare(a.place, b.place) })
		merged += 20 - len(writes)
		got, gotFailed := map[string]*core.Draft{}, 0
		for i := range writes {
			gotFailed += apply(got, &writes[i])
		}
		for name := range want {
			if g, w := got[name].Row(), want[name].Row(); g != w && (g.Live(now) || w.Live(now)) {
				t.Fatalf("seed %d: row %s is %v, want %v", seed, name, g, w)
			}
		}
		if gotFailed != wantFailed && !loose {
			t.Fatalf("seed %d: %d calls failed, want %d", seed, gotFailed, wantFailed)
		}
	}
	if merged < 5000 {
		t.Errorf("only %d calls merged", merged)
	}
}

func TestRepeatedWritesTakeNoMoreRoom(t *testing.T) {
	for name, writes := range map[string]func(i int64) write{
		"one delta":   func(int64) write { return testWrite(opIncr, "n", "", 1, 1) },
		"many deltas": func(i int64) write { return testWrite(opIncr, "n", "", i%100-50, 1) },
		"a timer":     func(i int64) write { return testWrite(opSet, "t", strconv.FormatInt(i, 10), 0, i) },
		"every kind":  func(i int64) write { return testWrite(op(i%3), "t", "1", 1, i) },
		"nested": func(i int64) write {
			return testWrite(op(i%2), []string{"q.a", "q.b", "q.c"}[i%3], "1", 1, 1)
		},
		"accented":     func(i int64) write { return testWrite(opIncr, []string{"é", "ü", "e"}[i%3], "", 1, 1) },
		"accented set": func(i int64) write { return testWrite(opSet, []string{"é", "ü", "e"}[i%3], "1", 0, i) },
	} {
		b := newTestBacklog()
		for i := range int64(20_000) {
			if err := b.add(new(writes(i)), time.Time{}); err != nil {
				t.Fatal(name, err)
			}
		}
		if b.extraSize > 4*exactWritesPerRow*writeSize {
			t.Errorf("%s: %d bytes", name, b.extraSize)
		}
	}
}

// Increments of different seconds cannot merge, since the row may expire between them.
func TestWritesThatCannotMergeAreBounded(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	b, before := newTestBacklog(), heap()
	const part = 16 // only so much of the room is left, to keep the test quick
	taken := b.extraRoom() - b.extraRoom()/part
	b.extraSize = taken
	var err error
	for second := int64(1); err == nil && second < 1e7; second++ {
		err = b.add(new(testWrite(opIncr, "n", "", 1, second)), time.Time{})
	}
	if grown := heap() - before; !errors.Is(err, core.ErrQueueFull) || grown > b.extraRoom()/part*3/2 || b.place < 3_000_000/part {
		t.Fatalf("after %d calls and %d bytes: %v", b.place, grown, err)
	}
	o := b.owners[player]
	o.seal()
	b.retire(o)
	if b.extraSize != taken || b.share.buckets != 0 || b.rows.Len() != 0 {
		t.Errorf("an empty backlog counts %d bytes, %d buckets and %d rows", b.extraSize, b.share.buckets, b.rows.Len())
	}
}

func TestFiveHundredCountersTickForAnHour(t *testing.T) {
	for name, keys := range map[string][]string{"flat": {"kills", "damage"}, "nested": {"stats.kills", "stats.damage"}} {
		b, random, sums := newTestBacklog(), rand.New(rand.NewPCG(1, 1)), map[string]int64{}
		for second := range int64(3600) {
			for range 3 {
				for i, key := range keys {
					w := testWrite(opIncr, key, "", 1+int64(i)*random.Int64N(500), testEpoch+second)
					if !w.Nested() {
						w.Expires = uint32(w.now + 86400)
					}
					sums[key] += w.sum
					b.place += 1000
					if err := b.add(&w, time.Time{}); err != nil {
						t.Fatal(name, err)
					}
				}
			}
		}
		if size := b.extraSize * 500 / len(keys); size > b.extraRoom() {
			t.Errorf("%s: 500 such counters would take %d bytes", name, size)
		}
		for key, sum := range sums {
			row, path := core.SplitKey(key, false)
			if got, _ := b.preview(core.RowKey{Scope: player, Key: row}, core.NoRow).Get(path); got != strconv.FormatInt(sum, 10) {
				t.Errorf("%s is %s, want %d", key, got, sum)
			}
		}
	}
}

const testEpoch = 1_700_000_000
