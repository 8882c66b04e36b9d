package databucket_test

import (
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// stores checks that value is kept as text and comes back, and that bad texts are errors.
func stores[T any](z zone, value T, text string, bad ...string) {
	z.t.Helper()
	const key = "typed"
	k, ctx := databucket.Key[T](key), z.t.Context()
	must(z.t, k.Set(ctx, z.Store, alice, value))
	z.want(alice, key, text)
	must(z.t, z.Transact(ctx, func(tx *databucket.Tx) error {
		got, ok, err := k.GetTx(tx, alice)
		if !ok || !reflect.DeepEqual(got, value) {
			z.t.Errorf("%s reads as %v, %v", text, got, ok)
		}
		return errors.Join(err, k.SetTx(tx, bob, got))
	}))
	z.want(bob, key, text)
	for _, text := range bad {
		z.set(alice, key, text)
		_, ok, err := k.Get(ctx, z.Store, alice)
		is(z.t, err, databucket.ErrInvalidValue, key)
		testkit.Equal(z.t, "ok", ok, false)
	}
}

func TestTypedKeys(t *testing.T) {
	t.Parallel()
	type level uint8
	type bag struct{ Items []string }
	z := newZone(t)
	stores(z, `say "hi"`, `say "hi"`)
	stores(z, int64(math.MinInt64), "-9223372036854775808", "", "1.5", "12 gold", "9223372036854775808")
	stores(z, level(60), "60", "256", "-1")
	stores(z, 1e21, "1000000000000000000000", "NaN", "Inf", "")
	stores(z, float32(7.1), "7.1")
	stores(z, true, "1", "yes", "", "2")
	stores(z, false, "0")
	stores(z, bag{[]string{"<sword>"}}, `{"Items":["<sword>"]}`, "", "null", "[1]", "{} {}")

	const flag databucket.Key[bool] = "flag"
	_, ok, err := flag.Get(t.Context(), z.Store, alice)
	testkit.Equal(t, "absent", ok || err != nil, false)
	z.set(alice, "flag", "true")
	set, _, err := flag.Get(t.Context(), z.Store, alice)
	testkit.Equal(t, "true", set && err == nil, true)
	is(t, databucket.Key[float64]("k").Set(t.Context(), z.Store, alice, math.NaN()), databucket.ErrInvalidValue)
}
