package databucket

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
)

func newTestBacklog() *backlog {
	return &backlog{limit: defaultQueueLimit, owners: map[Scope]*queuedOwner{}}
}

func testWrite(kind queuedKind, key, value string, delta, now int64) queuedWrite {
	name, path := splitKey(key, false)
	w := queuedWrite{kind: kind, now: now, calls: 1, increments: oneIncrement(delta)}
	w.scope, w.key, w.path, w.value = Client(1), name, path, value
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
		stored := row{values[random.IntN(len(values))], uint32(random.IntN(2) * (99 + random.IntN(4))), present}
		keys, oneRow := keySets[random.IntN(len(keySets))], random.IntN(2) == 0
		apply := func(rows map[string]*draft, w *queuedWrite) int {
			name := strings.ToLower(w.key)
			if oneRow {
				name = "e"
			}
			if rows[name] == nil {
				rows[name] = &draft{base: stored}
			}
			failed, _ := w.applyTo(rows[name])
			return failed
		}

		want, wantFailed, now := map[string]*draft{}, 0, int64(100)
		for range 20 {
			now += int64(random.IntN(8) / 7)
			kind := []queuedKind{queuedIncr, queuedIncr, queuedIncr, queuedIncr, queuedSet, queuedSet, queuedDelete}[random.IntN(7)]
			w := testWrite(kind, keys[random.IntN(len(keys))], values[random.IntN(len(values))], deltas[random.IntN(len(deltas))], now)
			if !w.nested() && kind != queuedDelete {
				w.expires, w.keep = uint32(int64(random.IntN(2))*(now-1+random.Int64N(3))), random.IntN(3) == 0
			}
			wantFailed += apply(want, &w)
			if err := b.add(&w, time.Time{}); err != nil {
				t.Fatal(err)
			}
		}

		var writes []queuedWrite
		for _, list := range b.owners[Client(1)].open.rows {
			writes = append(writes, list.writes...)
		}
		slices.SortFunc(writes, func(a, b queuedWrite) int { return cmp.Compare(a.place, b.place) })
		merged += 20 - len(writes)
		got, gotFailed := map[string]*draft{}, 0
		for i := range writes {
			gotFailed += apply(got, &writes[i])
		}
		for name := range want {
			if g, w := got[name].row(), want[name].row(); g != w && (g.live(now) || w.live(now)) {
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
	for name, writes := range map[string]func(i int64) queuedWrite{
		"one delta":   func(int64) queuedWrite { return testWrite(queuedIncr, "n", "", 1, 1) },
		"many deltas": func(i int64) queuedWrite { return testWrite(queuedIncr, "n", "", i%100-50, 1) },
		"a timer":     func(i int64) queuedWrite { return testWrite(queuedSet, "t", strconv.FormatInt(i, 10), 0, i) },
		"every kind":  func(i int64) queuedWrite { return testWrite(queuedKind(i%3), "t", "1", 1, i) },
		"nested": func(i int64) queuedWrite {
			return testWrite(queuedKind(i%2), []string{"q.a", "q.b", "q.c"}[i%3], "1", 1, 1)
		},
		"accented":     func(i int64) queuedWrite { return testWrite(queuedIncr, []string{"é", "ü", "e"}[i%3], "", 1, 1) },
		"accented set": func(i int64) queuedWrite { return testWrite(queuedSet, []string{"é", "ü", "e"}[i%3], "1", 0, i) },
	} {
		b := newTestBacklog()
		for i := range int64(20_000) {
			if err := b.add(new(writes(i)), time.Time{}); err != nil {
				t.Fatal(name, err)
			}
		}
		if b.extraSize > 4*exactWritesPerRow*queuedWriteSize {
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
	var err error
	for second := int64(1); err == nil && second < 1e6; second++ {
		err = b.add(new(testWrite(queuedIncr, "n", "", 1, second)), time.Time{})
	}
	if grown := heap() - before; !errors.Is(err, ErrQueueFull) || grown > b.extraRoom()*5/4 || b.calls < 75_000 {
		t.Fatalf("after %d calls and %d bytes: %v", b.calls, grown, err)
	}
	o := b.owners[Client(1)]
	o.seal()
	b.retire(o)
	if b.extraSize != 0 || b.calls != 0 || b.buckets != 0 || b.rows.Len() != 0 {
		t.Errorf("an empty backlog counts %d bytes, %d calls, %d buckets and %d rows", b.extraSize, b.calls, b.buckets, b.rows.Len())
	}
}
