package databucket_test

import (
	"database/sql"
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
	t.Parallel()
	onBothTables(t, testIncr)
}

func testIncr(t *testing.T, z zone) {
	z.load(alice)
	for _, k := range []struct {
		scope databucket.Scope
		key   string
	}{{alice, "n"}, {alice, "row.n"}, {global, "n"}, {bob, "n"}} {
		scope, key := k.scope, k.key
		for _, c := range []struct{ delta, want int64 }{
			{0, 0}, {5, 5}, {0, 5}, {-5, 0}, {0, 0}, {-7, -7}, {0, -7}, {7, 0},
			{math.MaxInt64, math.MaxInt64}, {math.MinInt64, -1}, {1, 0}, {math.MinInt64, math.MinInt64}, {1, math.MinInt64 + 1}, {0, math.MinInt64 + 1},
		} {
			z.incr(scope, key, c.delta, c.want)
			z.want(scope, key, strconv.FormatInt(c.want, 10))
		}
		for text, want := range map[string]int64{"007": 8, "+5": 6, "-0": 1} {
			z.set(scope, key, text)
			z.incr(scope, key, 1, want)
		}
		for _, text := range []string{"", "abc", "1.5", "1e3", " 1", "1 ", "1\n", "12abc", "0x10", "٣", "9223372036854775808", "-9223372036854775809", "99999999999999999999"} {
			z.set(scope, key, text)
			is(t, errOf(z.Incr(t.Context(), scope, key, 1)), databucket.ErrNotInteger)
			is(t, errOf(z.Incr(t.Context(), scope, key, 0)), databucket.ErrNotInteger)
			z.want(scope, key, text, databucket.Fresh())
		}
		for text, delta := range map[string]int64{"9223372036854775807": 1, "-9223372036854775808": -1, "-1": math.MinInt64} {
			z.set(scope, key, text)
			is(t, errOf(z.Incr(t.Context(), scope, key, delta)), databucket.ErrInvalidValue, "overflows")
			z.want(scope, key, text, databucket.Fresh())
		}
	}
}

func TestWhatWritesCost(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	pet, keep := databucket.Bot(9), databucket.KeepExpiry()
	z.load(alice)
	for _, scope := range append(everyScope, alice, bob, pet) {
		if scope == bob {
			must(t, z.Acquire(t.Context(), bob))
			must(t, z.LoadBots(t.Context(), bob.ID(), 9))
		}
		take := func(key string) { must(t, errOf2(z.Take(t.Context(), scope, key))) }
		for _, step := range []struct {
			trips      int // unless the owner is loaded
			key, after string
			write      func(key string)
		}{
			{2, "s", "1", func(k string) { z.set(scope, k, "1") }},
			{1, "s", "1", func(k string) { z.set(scope, k, "1") }},
			{1, "s", "2", func(k string) { z.set(scope, k, "2", keep) }},
			{2, "n", "2", func(k string) { z.incr(scope, k, 2, 2) }},
			{1, "n", "0", func(k string) { z.incr(scope, k, -2, 0) }},
			{1, "n", "0", func(k string) { z.incr(scope, k, 0, 0) }},
			{2, "c", "a", func(k string) { z.claim(scope, k, "a", true) }},
			{1, "c", "a", func(k string) { z.claim(scope, k, "b", false) }},
			{1, "c", "b", func(k string) { z.swap(scope, k, "a", "b", true) }},
			{1, "c", "b", func(k string) { z.swap(scope, k, "b", "b", true) }},
			{1, "c", "b", func(k string) { z.swap(scope, k, "a", "a", false) }},
			{1, "absent", none, func(k string) { z.swap(scope, k, "", "b", false) }},
			{2, "c", none, take},
			{1, "c", none, take},
			{2, "row.a", "1", func(k string) { z.set(scope, k, "1") }},
			{2, "row.b", "5", func(k string) { z.incr(scope, k, 5, 5) }},
			{2, "row.a", none, func(k string) { z.del(scope, k, true) }},
			{1, "s", none, func(k string) { z.set(scope, k, "1", databucket.TTL(-time.Second)) }},
		} {
			if scope == alice || scope == bob || scope == pet {
				z.costs(1, func() { step.write(step.key) })
				z.wantAt(0, scope, step.key, step.after)
			} else {
				z.costs(step.trips, func() { step.write(step.key) })
				z.want(scope, step.key, step.after)
			}
		}
		// A claim deletes an expired row first.
		trips := 3
		if scope == alice || scope == bob || scope == pet {
			trips = 2
		}
		z.costs(trips, func() { z.claim(scope, "s", "x", true) })
	}
}

func TestWritesToRowsThatExistUseNoIDs(t *testing.T) {
	t.Parallel()
	onBothTables(t, testWritesUseNoIDs)
}

func testWritesUseNoIDs(t *testing.T, z zone) {
	ctx, scopes := t.Context(), []databucket.Scope{global, alice, bob}
	for _, scope := range scopes {
		must(t, z.SetMany(ctx, scope, map[string]string{"n": "1", "text": "x", "row.a": "1", "é": "1"}))
		z.set(scope, "over", "1", databucket.TTL(-time.Hour))
	}
	z.load(alice)
	z.set(global, "first", "")
	for range 30 {
		for _, scope := range scopes {
			z.set(scope, "n", "1")
			z.set(scope, "n", "1", databucket.KeepExpiry())
			z.incr(scope, "n", 1, 2)
			z.swap(scope, "n", "2", "2", true)
			z.claim(scope, "n", "1", false)
			z.set(scope, "over", "1")
			z.set(scope, "over", "1", databucket.TTL(-time.Hour))
			z.incr(scope, "over", 1, 1, databucket.TTL(-time.Hour))
			z.set(scope, "row.a", "2")
			is(t, errOf(z.Incr(ctx, scope, "text", 1)), databucket.ErrNotInteger)
			must(t, z.SetMany(ctx, scope, map[string]string{"n": "3", "row.b": "4", "é": "5"}))
			must(t, z.Transact(ctx, func(tx *databucket.Tx) error {
				return errors.Join(errOf2(tx.Get(scope, "text")), tx.Set(scope, "n", "6"))
			}))
			must(t, errOf(z.Restore(ctx, []databucket.Bucket{{Scope: scope, Key: "n", Value: "7"}}, true)))
			must(t, errOf(z.Once(ctx, scope, "text", func(*databucket.Tx) error { return errBroken })))
		}
	}
	must(t, z.Replace(ctx, bob, []databucket.Bucket{{Key: "n", Value: "8"}}))
	z.set(global, "last", "")
	testkit.Equal(t, "ids from the first row to the last", z.sql.Text("SELECT MAX(id) - MIN(id) FROM data_buckets WHERE `key` IN ('first', 'last')"), "1")
}

func TestCallersPoolWithTriggersAndFoundRows(t *testing.T) {
	t.Parallel()
	for _, params := range []string{"clientFoundRows=true", "clientFoundRows=false", "interpolateParams=false"} {
		for _, triggers := range []bool{false, true} {
			z := newZone(t)
			if triggers {
				z.sql.AddTriggers()
			}
			db, err := sql.Open("mysql", testkit.WithParams(z.sql.DSN, params))
			must(t, err)
			z.Store, err = databucket.New(db, databucket.WithClock(z.clock.Now))
			must(t, err)
			z.load(alice)
			for _, scope := range []databucket.Scope{global, alice} {
				for _, sum := range []int64{100, 200, 300} {
					z.incr(scope, "n", 100, sum)
				}
				z.swap(scope, "n", "300", "300", true)
				z.swap(scope, "n", "1", "1", false)
				z.claim(scope, "n", "300", false)
				z.set(scope, "k", "1", databucket.TTL(time.Minute))
				z.set(scope, "k", "1", databucket.KeepExpiry())
				z.expires(scope, "k", 60)
				z.together(4, func(i int, s *databucket.Store) error {
					return s.SetMany(t.Context(), scope, map[string]string{"new" + strconv.Itoa(i): "1", "row." + strconv.Itoa(i): "1"})
				})
				z.want(scope, "row", `{"0":"1","1":"1","2":"1","3":"1"}`, databucket.Fresh())
			}
			must(t, errors.Join(z.Close(), db.Close()))
		}
	}
}

func TestSwapComparesBytes(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	onBothTables(t, testRewritingAnExpiredRowAsItWas)
}

func testRewritingAnExpiredRowAsItWas(_ *testing.T, z zone) {
	past := databucket.TTL(-time.Minute)
	for range 2 {
		z.set(global, "c", "v", past)
		z.incr(global, "n", 3, 3, past)
	}
}

func TestTheCacheNeverDecidesAWrite(t *testing.T) {
	t.Parallel()
	onBothTables(t, testTheCacheNeverDecidesAWrite)
}

func testTheCacheNeverDecidesAWrite(t *testing.T, z zone) {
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
		z.wantAt(0, alice, key, want)
	}
}

func TestNoLostUpdate(t *testing.T) {
	t.Parallel()
	onBothTables(t, testNoLostUpdate)
}

func testNoLostUpdate(t *testing.T, z zone) {
	z.together(4, func(_ int, s *databucket.Store) (err error) {
		err = s.Load(t.Context(), alice)
		for range 500 {
			err = errors.Join(err, errOf(s.Incr(t.Context(), global, "kills", 1)))
		}
		for range 100 {
			err = errors.Join(err, errOf(s.Incr(t.Context(), alice, "kills", 1)), errOf(s.Incr(t.Context(), global, "row.kills", 1)))
		}
		return err
	})
	z.want(global, "kills", "2000")
	z.want(alice, "kills", "400")
	z.want(global, "row.kills", "400")
}

func TestExactlyOneWins(t *testing.T) {
	t.Parallel()
	onBothTables(t, testExactlyOneWins, databucket.WithMaxConns(8))
}

func testExactlyOneWins(t *testing.T, z zone) {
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
