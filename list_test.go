package databucket_test

import (
	"errors"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// collect returns "scope key=value" for each bucket, and all the errors.
func collect(buckets iter.Seq2[databucket.Bucket, error]) (list string, errs error) {
	var lines []string
	for b, err := range buckets {
		if errs = errors.Join(errs, err); err == nil {
			lines = append(lines, b.Scope.String()+" "+b.Key+"="+b.Value)
		}
	}
	return strings.Join(lines, ", "), errs
}

func TestPrefixesAreText(t *testing.T) {
	for _, collation := range collations {
		z := openZone(t, collated(t, collation))
		for _, scope := range []databucket.Scope{global, alice} {
			for _, key := range []string{"a_1", "a%1", `a\1`, "a!1", "a.1", "ab1", "a'1"} {
				z.set(scope, key, "v", databucket.Literal())
				z.set(bob, key, "v", databucket.Literal())
				z.set(scope, key+"old", "v", databucket.Literal(), databucket.TTL(-time.Second))
			}
			for _, prefix := range []string{"a_", "a%", `a\`, "a!", "a.", "a'", "AB"} {
				list, err := collect(z.List(t.Context(), scope, prefix))
				must(t, err)
				testkit.Equal(t, "List "+prefix, list, scope.String()+" "+strings.ToLower(prefix)+"1=v")
				n, err := z.DeletePrefix(t.Context(), scope, prefix)
				must(t, err)
				testkit.Equal(t, "DeletePrefix "+prefix, n, 1)
			}
		}
		testkit.Equal(t, "rows left", z.sql.Text("SELECT COUNT(*), MIN(character_id) FROM data_buckets"), "7|43")
	}
}

func TestListPagesAndHoldsNoConnection(t *testing.T) {
	z := newZone(t, databucket.WithMaxConns(1))
	must(t, z.SetMany(t.Context(), alice, numbered(1200, "")))
	n, last := 0, ""
	for b, err := range z.List(t.Context(), alice, "") {
		must(t, err)
		testkit.Equal(t, b.Key+" follows "+last, b.Key > last, true)
		if n, last = n+1, b.Key; n%100 == 0 {
			z.del(alice, b.Key, true)
		}
	}
	testkit.Equal(t, "buckets", n, 1200)
	z.costs(1, func() {
		for _, err := range z.List(t.Context(), alice, "") {
			must(t, err)
			break
		}
	})
	is(t, errOf(collect(z.List(t.Context(), databucket.Client(0), ""))), databucket.ErrInvalidScope)
	is(t, errOf(collect(z.List(t.Context(), alice, "\xff"))), databucket.ErrInvalidKey)
}

func TestAllReportsWhatItCannotName(t *testing.T) {
	z := newZone(t)
	z.sql.Do("INSERT INTO data_buckets (id, `key`, account_id, character_id, bot_id, instance_id) VALUES " +
		"(1, 'two', 0, 1, 1, 0), (2, 'null', NULL, 0, 0, 0), (3, NULL, 0, 0, 0, 0), (4, 'instance', 0, 0, 0, 5)")
	for _, scope := range everyScope {
		z.set(scope, "k", "v")
	}
	z.set(global, "gone", "v", databucket.TTL(-time.Second))
	list, err := collect(z.All(t.Context()))
	testkit.Equal(t, "All", list, "global k=v, client:7 k=v, bot:7 k=v, npc:7 k=v, account:7 k=v, zone:7 k=v, zone:7:7 k=v")
	is(t, err, databucket.ErrInvalidScope, "row 1", "row 2", "row 4")
	is(t, err, databucket.ErrInvalidKey, "row 3")
}

func TestAllIsOneSnapshot(t *testing.T) {
	z := newZone(t)
	padding := strings.Repeat("v", 10000) // more in all than the sockets buffer
	must(t, z.SetMany(t.Context(), global, numbered(3000, padding)))
	for _, err := range z.All(t.Context()) {
		must(t, err)
		break
	}
	n := 0
	for b, err := range z.All(t.Context()) {
		must(t, err)
		if n++; n == 1 {
			z.sql.Do("UPDATE data_buckets SET value = 'changed'")
		}
		testkit.Equal(t, "as it was", strings.HasPrefix(b.Value, padding), true)
	}
	testkit.Equal(t, "buckets", n, 3000)
	testkit.Equal(t, "Errors", z.Stats().Errors, 0)
}
