package databucket_test

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// listsAsList checks ListCached against List, and returns the keys.
func (z zone) listsAsList(scope databucket.Scope, prefix string) string {
	z.t.Helper()
	var got, want []databucket.Bucket
	for b, err := range z.List(z.t.Context(), scope, prefix) {
		must(z.t, err)
		want = append(want, b)
	}
	z.costs(0, func() {
		var err error
		got, err = z.ListCached(scope, prefix)
		must(z.t, err)
	})
	keysOf := func(buckets []databucket.Bucket) string {
		var keys []string
		for _, b := range buckets {
			keys = append(keys, b.Key)
		}
		return strings.Join(keys, " ")
	}
	if !slices.Equal(got, want) {
		z.t.Fatalf("ListCached %q differs from List:\n%s\n%s", prefix, keysOf(got), keysOf(want))
	}
	return keysOf(got)
}

func (z zone) cannotList(scope databucket.Scope, prefix string, want error) {
	z.t.Helper()
	buckets, err := z.ListCached(scope, prefix)
	is(z.t, err, want, "list cached")
	testkit.Equal(z.t, "buckets beside an error", len(buckets), 0)
}

func TestListCachedAgreesWithListInEveryCollation(t *testing.T) {
	t.Parallel()
	for _, collation := range []string{
		"utf8mb4_general_ci", "utf8mb3_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci",
		"utf8mb4_0900_ai_ci", "latin1_swedish_ci", "utf8mb4_bin",
	} {
		t.Run(collation, func(t *testing.T) {
			z := openZone(t, collated(t, collation))
			values := []string{"('q', 42)", "('Quest', 42)", "('quest 1', 42)", "('quest_1', 42)", "('quest_1', 43)"}
			for c := ' '; c <= '~'; c++ {
				values = append(values, "(CONCAT('q', CHAR("+strconv.Itoa(int(c))+"), 'x'), 42)")
			}
			z.sql.Do("INSERT IGNORE INTO data_buckets (`key`, character_id) VALUES " + strings.Join(values, ", "))
			z.load(alice)
			for _, prefix := range []string{"", "q", "QUEST", "quest ", "quest_", "q_", "q%", `q\`, "q!", "q.", "q ", "none"} {
				z.listsAsList(alice, prefix)
			}
		})
	}
}

func TestListCachedFollowsWritesAndExpiries(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	testkit.Equal(t, "keys", z.listsAsList(alice, ""), "")
	z.set(alice, "quest_b", "")
	z.set(alice, "quest_a.step", "1")
	z.set(alice, "quest_c", "1", databucket.TTL(time.Minute))
	z.set(alice, "quest_d", "1")
	z.del(alice, "quest_d", true)
	z.set(alice, "gold", "1")
	testkit.Equal(t, "keys", z.listsAsList(alice, "quest_"), "quest_a quest_b quest_c")
	z.clock.Advance(time.Minute + time.Second)
	testkit.Equal(t, "keys", z.listsAsList(alice, "quest_"), "quest_a quest_b")
	must(t, errOf(z.DeletePrefix(t.Context(), alice, "quest_")))
	testkit.Equal(t, "keys", z.listsAsList(alice, ""), "gold")
}

func TestListCachedNeverGivesAPart(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "quest_a", "1")
	z.outside(bob, "quést_b", "1")
	z.cannotList(alice, "", databucket.ErrNotCached)
	z.cannotList(global, "", databucket.ErrNotCached)
	z.load(alice, bob)
	z.cannotList(bob, "quest_", databucket.ErrNotCached)
	z.cannotList(bob, "QU", databucket.ErrNotCached)
	z.cannotList(bob, "", databucket.ErrNotCached)
	z.cannotList(alice, "qué", databucket.ErrNotCached)
	z.cannotList(databucket.Client(0), "", databucket.ErrInvalidScope)
	z.cannotList(alice, "\xff", databucket.ErrInvalidKey)
	must(t, z.Close())
	z.cannotList(alice, "", databucket.ErrClosed)
}

func TestListCachedIsOfOneMoment(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	var writer sync.WaitGroup
	defer writer.Wait()
	done := make(chan struct{})
	writer.Go(func() {
		defer close(done)
		for round := range 20 {
			values := map[string]string{}
			for i := range 100 {
				values["k"+strconv.Itoa(i)] = strconv.Itoa(round)
			}
			if err := z.SetMany(t.Context(), alice, values); err != nil {
				t.Error(err)
			}
		}
	})
	for {
		select {
		case <-done:
			return
		default:
		}
		buckets, err := z.ListCached(alice, "k")
		must(t, err)
		if len(buckets)%100 != 0 || slices.ContainsFunc(buckets, func(b databucket.Bucket) bool { return b.Value != buckets[0].Value }) {
			t.Fatalf("a part of a commit: %v", buckets)
		}
	}
}

func TestListCachedBesideKeysThatAreNotCached(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.sql.Do("ALTER TABLE data_buckets MODIFY `key` varchar(300)")
	z.outside(alice, "met_José", "1")
	z.outside(alice, "long_"+strings.Repeat("k", 255), "1")
	z.outside(alice, "quest_a", "1")
	z.load(alice)
	z.set(alice, "killed_Zoë", "1")
	testkit.Equal(t, "keys", z.listsAsList(alice, "quest_"), "quest_a")
	testkit.Equal(t, "keys", z.listsAsList(alice, "met_k"), "")
	for _, prefix := range []string{"met_", "MET_JOSE", "long_", "killed_"} {
		z.cannotList(alice, prefix, databucket.ErrNotCached)
	}
}

func TestListCachedSpellsKeysAsStored(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.outside(alice, "Quest_A", "1")
	z.load(alice)
	z.set(alice, "QUEST_a", "2")
	z.set(alice, "Quest_B", "1")
	must(t, z.SetMany(t.Context(), alice, map[string]string{"quest_b": "2", "Quest_C": "1"}))
	testkit.Equal(t, "keys", z.listsAsList(alice, ""), "Quest_A Quest_B Quest_C")

	// A read of one key does not learn how another writer spelled it. The refresh does.
	z.outside(alice, "Quest_D", "1")
	z.want(alice, "quest_d", "1", databucket.Fresh())
	z.refresh()
	testkit.Equal(t, "keys", z.listsAsList(alice, ""), "Quest_A Quest_B Quest_C Quest_D")
}

func TestListCachedRecoversWithoutARefresh(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key    string
		remove func(zone)
	}{
		"a sweep, and then an outage": {"quest_b", func(z zone) {
			finish := held(z.t, z.tap.HoldReply("DELETE"), func() error { return errOf(z.DeletePrefix(z.t.Context(), alice, "quest_b")) })
			z.tap.SetDown(true)
			must(z.t, finish())
			z.cannotList(alice, "quest_", databucket.ErrNotCached)
			z.tap.SetDown(false)
		}},
		"the last key that is not ASCII": {"quest_é", func(z zone) { z.del(alice, "quest_é", true) }},
	} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t)
			z.set(alice, "quest_a", "1")
			z.set(alice, c.key, "1")
			z.load(alice)
			c.remove(z)
			var quests []databucket.Bucket
			awaitTrue(t, "a list", func() bool {
				quests, _ = z.ListCached(alice, "quest_")
				return len(quests) > 0
			})
			testkit.Equal(t, "quests", len(quests), 1)
		})
	}
}
