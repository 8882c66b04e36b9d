package databucket_test

import (
	"strconv"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
)

// BenchmarkStore times each path alone. The bench module sets them beside their peers.
func BenchmarkStore(b *testing.B) {
	s, ctx := buckettest.New(b), b.Context()
	must(b, s.SetMany(ctx, alice, numbered(100, "value")))
	must(b, s.Set(ctx, alice, "pop.flags.air", "1"))
	must(b, s.Set(ctx, global, "k", "1"))
	must(b, s.Load(ctx, alice))
	get := func(scope databucket.Scope, key string, want bool) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, ok, err := s.Get(ctx, scope, key); ok != want || err != nil {
					b.Fatal(ok, err)
				}
			}
		}
	}
	b.Run("CachedHit", get(alice, "K42", true))
	b.Run("CachedMiss", get(alice, "missing", false))
	b.Run("CachedNested", get(alice, "pop.flags.air", true))
	b.Run("GlobalRead", get(global, "k", true))
	b.Run("Write", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			must(b, s.Set(ctx, alice, "k0", strconv.Itoa(i)))
		}
	})
	b.Run("BulkLoad", func(b *testing.B) {
		for b.Loop() {
			must(b, s.Load(ctx, alice))
		}
	})
}
