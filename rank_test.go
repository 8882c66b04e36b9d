package databucket_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestRankAgreesWithTop(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	values := []string{
		"5", "-3", "+5", "10", "005", "9223372036854775807", "9223372036854775806", "9223372036854775807", "-9223372036854775808",
		"9223372036854775808", "5.5", "7 ", "7\n", "many", "", "0", "5",
	}
	const integers = 11
	for _, owner := range []func(i int) databucket.Scope{
		func(i int) databucket.Scope { return databucket.Client(math.MaxUint64 - uint64(i)) },
		func(i int) databucket.Scope { return databucket.Bot(uint32(i + 1)) },
		func(i int) databucket.Scope { return databucket.NPC(uint32(100 - i)) },
		func(i int) databucket.Scope { return databucket.Account(uint64(i + 1)) },
		func(i int) databucket.Scope { return databucket.Zone(uint16(9-i/3), uint16(i%3)) },
	} {
		var buckets []databucket.Bucket
		for i, value := range values {
			buckets = append(buckets, databucket.Bucket{Scope: owner(i), Key: "kills", Value: value})
		}
		must(t, errOf(z.Restore(t.Context(), buckets, true)))
		z.set(owner(len(values)), "kills", "99", databucket.TTL(time.Second))
		z.clock.Advance(time.Minute)
		top, err := z.Top(t.Context(), owner(0).Kind(), "kills", 100)
		must(t, err)
		testkit.Equal(t, "buckets in Top", len(top), integers)
		for i := range len(values) + 2 { // then one that has expired, and one that never was
			want := 1 + slices.IndexFunc(top, func(b databucket.Bucket) bool { return b.Scope == owner(i) })
			z.ranks(owner(i), "KILLS", want)
		}
	}
	z.ranks(global, "kills", 0)
	z.set(global, "kills", "-1")
	z.ranks(global, "kills", 1)
}

func (z zone) ranks(scope databucket.Scope, key string, want int) {
	z.t.Helper()
	z.costs(1, func() {
		place, ok, err := z.Rank(z.t.Context(), scope, key)
		if err != nil || place != want || ok != (want > 0) {
			z.t.Fatalf("Rank %s %s = %d, %v, %v; want %d", scope, key, place, ok, err, want)
		}
	})
}

func TestRankReadsWholeRowsByTheKeysIndex(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "stats.kills", "1")
	z.set(bob, "stats.kills", "1", databucket.Literal())
	z.ranks(alice, "stats.kills", 0)
	z.ranks(bob, "stats.kills", 1)
	sent := z.tap.Sent()
	for step := range strings.Lines(z.sql.Text("EXPLAIN FORMAT=TRADITIONAL " + sent[len(sent)-1])) {
		testkit.Contains(t, step, "keys")
	}
	is(t, errOf2(z.Rank(t.Context(), databucket.Scope{}, "kills")), databucket.ErrInvalidScope)
	is(t, errOf2(z.Rank(t.Context(), alice, "")), databucket.ErrInvalidKey)
}
