package databucket_test

import (
	"errors"
	"math"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestIncr(t *testing.T) {
	z := newZone(t)
	z.load(alice)
	for _, key := range []string{"n", "row.n"} {
		for _, c := range []struct{ delta, want int64 }{
			{0, 0}, {5, 5}, {0, 5}, {-5, 0}, {0, 0}, {-7, -7}, {0, -7}, {7, 0},
			{math.MaxInt64, math.MaxInt64}, {math.MinInt64, -1}, {1, 0}, {math.MinInt64, math.MinInt64}, {1, math.MinInt64 + 1}, {0, math.MinInt64 + 1},
		} {
			z.incr(alice, key, c.delta, c.want)
			z.want(alice, key, strconv.FormatInt(c.want, 10))
		}
		for text, want := range map[string]int64{"007": 8, "+5": 6, "-0": 1} {
			z.set(alice, key, text)
			z.incr(alice, key, 1, want)
		}
		for _, text := range []string{"", "abc", "1.5", "1e3", " 1", "1 ", "1\n", "12abc", "0x10", "٣", "9223372036854775808", "-9223372036854775809", "99999999999999999999"} {
			z.set(alice, key, text)
			is(t, errOf(z.Incr(t.Context(), alice, key, 1)), databucket.ErrNotInteger)
			is(t, errOf(z.Incr(t.Context(), alice, key, 0)), databucket.ErrNotInteger)
			z.want(alice, key, text, databucket.Fresh())
		}
		for text, delta := range map[string]int64{"9223372036854775807": 1, "-9223372036854775808": -1, "-1": math.MinInt64} {
			z.set(alice, key, text)
			is(t, errOf(z.Incr(t.Context(), alice, key, delta)), databucket.ErrInvalidValue, "overflows")
			z.want(alice, key, text, databucket.Fresh())
		}
	}
}

func TestAtomicOperationsCostOneRoundTrip(t *testing.T) {
	z := newZone(t)
	for _, scope := range everyScope {
		z.costs(9, func() {
			z.incr(scope, "n", 2, 2)
			z.incr(scope, "n", -3, -1)
			z.incr(scope, "n", 0, -1)
			z.claim(scope, "c", "a", true)
			z.claim(scope, "c", "a", false)
			z.swap(scope, "c", "a", "b", true)
			z.swap(scope, "c", "b", "b", true)
			z.swap(scope, "c", "a", "a", false)
			z.swap(scope, "absent", "", "b", false)
		})
	}
}

func TestSwapComparesBytes(t *testing.T) {
	for _, collation := range collations {
		z := openZone(t, collated(t, collation))
		z.set(global, "k", "bé")
		for _, old := range []string{"Bé", "bé ", "be", ""} {
			z.swap(global, "k", old, "x", false)
		}
		z.swap(global, "k", "bé", "Bé", true)
		z.want(global, "k", "Bé")
	}
}

func TestRewritingAnExpiredRowAsItWas(t *testing.T) {
	z := newZone(t)
	past := databucket.TTL(-time.Minute)
	for range 2 {
		z.claim(global, "c", "v", true, past)
		z.incr(global, "n", 3, 3, past)
	}
}

func TestTheCacheNeverDecidesAWrite(t *testing.T) {
	z := newZone(t)
	z.outside(alice, "swap", "old")
	z.outside(alice, "take", "old")
	z.outside(alice, "row", `{"a":"1"}`)
	z.load(alice)
	for _, key := range []string{"incr", "claim", "swap", "take"} {
		z.outside(alice, key, "10")
	}
	z.outside(alice, "row", `{"a":"1","b":"2"}`)
	z.incr(alice, "incr", 1, 11)
	z.claim(alice, "claim", "mine", false)
	z.swap(alice, "swap", "old", "mine", false)
	value, _, err := z.Take(t.Context(), alice, "take")
	must(t, err)
	testkit.Equal(t, "Take", value, "10")
	z.claim(alice, "row.b", "mine", false)
	z.wantAt(0, alice, "row.b", "2")
	z.wantAt(0, alice, "take", none)
	for key, want := range map[string]string{"incr": "11", "claim": "10", "swap": "10"} {
		z.wantAt(1, alice, key, want)
		z.wantAt(0, alice, key, want)
	}
}

func TestNoLostUpdate(t *testing.T) {
	z := newZone(t)
	z.together(4, func(_ int, s *databucket.Store) (err error) {
		for range 500 {
			err = errors.Join(err, errOf(s.Incr(t.Context(), global, "kills", 1)))
		}
		return err
	})
	z.want(global, "kills", "2000")
}

func TestExactlyOneWins(t *testing.T) {
	z := newZone(t, databucket.WithMaxConns(8))
	for round := range 20 {
		key := "first" + strconv.Itoa(round) + []string{"", ".kill"}[round%2]
		for name, try := range []func(s *databucket.Store) (bool, error){
			func(s *databucket.Store) (bool, error) { return s.SetIfAbsent(t.Context(), global, key, "a") },
			func(s *databucket.Store) (bool, error) { return s.CompareAndSwap(t.Context(), global, key, "a", "b") },
			func(s *databucket.Store) (bool, error) {
				_, ok, err := s.Take(t.Context(), global, key)
				return ok, err
			},
		} {
			var winners atomic.Int32
			z.together(8, func(_ int, s *databucket.Store) error {
				won, err := try(s)
				if won {
					winners.Add(1)
				}
				return err
			})
			testkit.Equal(t, "winners of operation "+strconv.Itoa(name), winners.Load(), 1)
		}
	}
	testkit.Equal(t, "table", z.table(), "")
}
