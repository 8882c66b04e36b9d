package databucket_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

func (z zone) wantMany(trips int, scope databucket.Scope, want map[string]string, absent ...string) {
	z.t.Helper()
	z.costs(trips, func() {
		got, err := z.GetMany(z.t.Context(), scope, append(slices.Collect(maps.Keys(want)), absent...))
		if err != nil || !maps.Equal(got, want) {
			z.t.Fatalf("GetMany = %.20q, %v; want %.20q", got, err, want)
		}
	})
}

func numbered(n int, value string) map[string]string {
	values := map[string]string{}
	for i := range n {
		values["k"+strconv.Itoa(i)] = value + strconv.Itoa(i)
	}
	return values
}

func TestGetMany(t *testing.T) {
	t.Parallel()
	for _, collation := range collations {
		z := openZone(t, collated(t, collation))
		for key, value := range map[string]string{"é": "1", "a": "", "row.x": "2", "row.y": "3"} {
			z.set(global, key, value)
		}
		z.set(global, "gone", "x", databucket.TTL(-time.Second))
		z.wantMany(1, global, map[string]string{"e": "1", "E": "1", "é": "1", "a": "", "A": "", "row.x": "2", "ROW.y": "3"}, "gone", "no", "row.z", "no")
		z.wantMany(0, global, map[string]string{})
	}
}

func TestManyKeysAndTheCache(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	values := numbered(1000, "v")
	z.costs(4, func() { must(t, z.SetMany(t.Context(), alice, values, databucket.TTL(time.Minute))) })
	z.wantMany(0, alice, values)
	other := z.fork()
	other.wantMany(1, alice, values, "missing")
	other.wantMany(0, alice, values, "missing")

	must(t, z.SetMany(t.Context(), alice, map[string]string{"k1": "x", "new": "y"}, databucket.KeepExpiry()))
	z.expires(alice, "k1", 60)
	z.expires(alice, "new", 0)
	z.costs(0, func() { must(t, z.SetMany(t.Context(), alice, nil)) })
}

func TestSetManyIsAllOrNothing(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	z.set(alice, "plain", "x")
	is(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "b.c": "2", "plain.d": "3"}), databucket.ErrPathConflict, "plain.d")
	is(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "A": "2"}), databucket.ErrInvalidKey, "same bucket")
	for _, same := range [][2]string{{"é", "É"}, {"e", "é"}, {"plain", "pláin"}, {"é.a", "É.a"}} {
		is(t, z.SetMany(t.Context(), alice, map[string]string{same[0]: "1", same[1]: "2"}), databucket.ErrInvalidKey, "same bucket")
	}
	testkit.Equal(t, "table", z.table(), "plain|x")
	must(t, z.SetMany(t.Context(), global, map[string]string{"é": "1", "É": "1", "e": "1"}))
	must(t, z.SetMany(t.Context(), alice, map[string]string{"a": "1", "b.c": "2", "b.d": "3"}))
	z.wantMany(0, alice, map[string]string{"a": "1", "b": `{"c":"2","d":"3"}`, "b.d": "3"})
}

func TestSetManyOverThePacketLimit(t *testing.T) {
	t.Parallel()
	z := openZone(t, testkit.WithParams(buckettest.DSN(t), "maxAllowedPacket=300000"))
	values := numbered(20, strings.Repeat("'", 60000))
	z.tap.LoseReply("INSERT", 5)
	err := z.SetMany(t.Context(), global, values)
	testkit.Equal(t, fmt.Sprint(err, " is a plain failure"), err != nil && !errors.Is(err, databucket.ErrUnknownOutcome), true)
	testkit.Equal(t, "table", z.table(), "")
	z.costs(13, func() { must(t, z.SetMany(t.Context(), global, values)) })
	z.wantMany(1, global, values)

	values = numbered(20000, "")
	must(t, z.SetMany(t.Context(), global, values))
	z.wantMany(3, global, values)
}

func TestBatchesDoNotInterleave(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	keys := slices.Collect(maps.Keys(numbered(20, "")))
	for _, scope := range []databucket.Scope{global, alice, bob} {
		z.together(4, func(i int, _ *databucket.Store) error { // all through one cache
			for range 25 {
				if err := z.SetMany(t.Context(), scope, numbered(20, strconv.Itoa(i))); err != nil {
					return err
				}
				for range 10 {
					if got, err := z.GetMany(t.Context(), scope, keys); err != nil || !maps.Equal(got, numbered(20, got["k0"][:1])) {
						return errors.Join(err, fmt.Errorf("torn: %v", got))
					}
				}
			}
			return nil
		})
	}
	testkit.Equal(t, "some reads came from the cache", z.Stats().Hits > 0, true)
}
