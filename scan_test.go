package databucket_test

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

// collect returns "scope key=value" for each bucket, and all the errors.
func collect(buckets iter.Seq2[databucket.Bucket, error]) (list string, errs error) {
	var lines []string
	for b, err := range buckets {
		errs = errors.Join(errs, err)
		if err == nil {
			lines = append(lines, b.Scope.String()+" "+b.Key+"="+b.Value)
		}
	}
	return strings.Join(lines, ", "), errs
}

func TestPrefixesAreText(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(1))
	must(t, z.SetMany(t.Context(), alice, numbered(1200, "")))
	n, last := 0, ""
	for b, err := range z.List(t.Context(), alice, "") {
		must(t, err)
		testkit.Equal(t, b.Key+" follows "+last, b.Key > last, true)
		n, last = n+1, b.Key
		if n%100 == 0 {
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
	t.Parallel()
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
	t.Parallel()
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
		n++
		if n == 1 {
			z.sql.Do("UPDATE data_buckets SET value = 'changed'")
		}
		testkit.Equal(t, "as it was", strings.HasPrefix(b.Value, padding), true)
	}
	testkit.Equal(t, "buckets", n, 3000)
	testkit.Equal(t, "Errors", z.Stats().Errors, 0)
}

func TestRestore(t *testing.T) {
	t.Parallel()
	var clock testkit.Clock
	db := testkit.Connect(t, buckettest.DSN(t))
	s, err := databucket.Open(t.Context(), db.DSN, databucket.WithClock(clock.Now), databucket.WithRefreshInterval(0))
	must(t, err)
	defer s.Close()
	db.Do("INSERT INTO data_buckets (`key`, character_id, value, expires) VALUES ('live', ?, 'old', ?), ('over', ?, 'old', ?), ('kept', 0, 'old', 0)",
		alice.ID(), testkit.Epoch, alice.ID(), testkit.Epoch-1)
	must(t, s.Load(t.Context(), alice))
	buckets := []databucket.Bucket{
		{Scope: alice, Key: "LIVE", Value: "new"},
		{Scope: alice, Key: "over", Value: "new", Expires: time.Unix(testkit.Epoch+5, 0)},
		{Scope: databucket.Global(), Key: "kept", Value: "late", Expires: time.Unix(testkit.Epoch-1, 0)},
		{Scope: databucket.Zone(1, 2), Key: ".a.b", Value: ""},
	}
	restore := func(overwrite bool, written int64, rows string) {
		t.Helper()
		n, err := s.Restore(t.Context(), buckets, overwrite)
		must(t, err)
		testkit.Equal(t, "written", n, written)
		testkit.Equal(t, "rows", db.Text("SELECT `key`, value, expires FROM data_buckets ORDER BY id"), rows)
	}
	const rest = "\nover|new|1700000005\nkept|old|0\n.a.b||0"
	restore(false, 2, "live|old|1700000000"+rest)
	wantFrom(t, s, "live", "old")
	wantFrom(t, s, "over", "new")
	restore(true, 1, "live|new|0"+rest)
	wantFrom(t, s, "live", "new")

	bad := databucket.Bucket{Scope: alice, Key: "bad", Value: "\xff"}
	must(t, s.Check(buckets[3]))
	testkit.Is(t, s.Check(bad), databucket.ErrInvalidValue)
	_, err = s.Restore(t.Context(), []databucket.Bucket{{Scope: alice, Key: "good"}, bad}, true)
	testkit.Is(t, err, databucket.ErrInvalidValue, `"bad"`)
	testkit.Equal(t, "rows", db.Text("SELECT COUNT(*) FROM data_buckets"), "4")
}

func TestSweepsKeepTheCacheRight(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	raid, other := databucket.Zone(1, 5), databucket.Zone(2, 5)
	z.load(alice, raid)
	for _, scope := range []databucket.Scope{alice, raid, other, databucket.Zone(1, 6), databucket.Zone(1, 0)} {
		z.set(scope, "Daily_1", "v")
		z.set(scope, "kept", "v")
	}
	n, err := z.DeletePrefix(t.Context(), alice, "daily_")
	must(t, err)
	testkit.Equal(t, "DeletePrefix", n, 1)
	z.wantAt(0, alice, "daily_1", none)
	z.wantAt(0, alice, "kept", "v")

	z.costs(0, func() { is(t, errOf(z.DeleteInstance(t.Context(), 0)), databucket.ErrInvalidScope) })
	n, err = z.DeleteInstance(t.Context(), 5)
	must(t, err)
	testkit.Equal(t, "DeleteInstance", n, 4)
	z.wantAt(0, raid, "kept", none)
	z.want(other, "kept", none)
	testkit.Equal(t, "rows left", z.sql.Text("SELECT COUNT(*) FROM data_buckets"), "5")
}

func TestPurgeGoesByTheEarlierClock(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	purge := func(want int64) {
		t.Helper()
		n, err := z.Purge(t.Context())
		must(t, err)
		testkit.Equal(t, "Purge", n, want)
	}
	z.set(global, "expired", "v", databucket.TTL(-time.Second))
	z.set(global, "last second", "v", databucket.TTL(0))
	z.set(global, "never", "v")
	z.set(global, "tomorrow", "v", databucket.ExpiresAt(time.Now().Add(24*time.Hour)))
	z.sql.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('null', 'v', NULL)")
	purge(1)
	z.clock.Advance(70 * 365 * 24 * time.Hour)
	purge(1)
	testkit.Equal(t, "table", z.table(), "never|v\nnull|v\ntomorrow|v")
}

func TestPurgeSparesARenewedRow(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(global, "a", "old", databucket.TTL(-time.Second))
	z.set(global, "b", "old", databucket.TTL(-time.Second))
	finish := held(t, z.tap.HoldRequest("DELETE"), func() error { return errOf(z.Purge(t.Context())) })
	z.set(global, "a", "renewed", databucket.TTL(time.Hour))
	must(t, finish())
	testkit.Equal(t, "table", z.table(), "a|renewed")
}

func TestPurgeMakesNoDeadlockVictims(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	const rows = 30000
	z.sql.Do("INSERT INTO data_buckets (id, `key`, character_id, expires) SELECT n + 1, CONCAT('k', n), n % 100, 1000 + n * 7919 % 1000 FROM "+
		testkit.Numbers(5)+" WHERE n < ?", rows)
	done := make(chan struct{})
	var zones sync.WaitGroup
	for i := range uint64(4) {
		zones.Go(func() { // a C++ zone, which does not retry
			random := rand.New(rand.NewPCG(i, 1))
			for n := 0; ; n++ {
				_, update := z.sql.ExecContext(t.Context(), "UPDATE data_buckets SET value = 'renewed', expires = 4000000000 WHERE id = ?", 1+random.IntN(rows))
				_, insert := z.sql.ExecContext(t.Context(), "INSERT INTO data_buckets (`key`, character_id, expires) VALUES (CONCAT('new', ?), ?, 4000000000)", n, i)
				if err := errors.Join(update, insert); err != nil {
					t.Error(err)
				}
				select {
				case <-done:
					return
				default:
				}
			}
		})
	}
	n, err := z.Purge(t.Context())
	close(done)
	zones.Wait()
	must(t, err)
	testkit.Equal(t, "expired rows left", z.sql.Text("SELECT COUNT(*) FROM data_buckets WHERE expires < 4000000000"), "0")
	testkit.Equal(t, "renewed rows and purged ones", z.sql.Text("SELECT COUNT(*) + ? FROM data_buckets WHERE value = 'renewed'", n), "30000")
}

func TestFailedSweepKeepsTheCache(t *testing.T) {
	t.Parallel()
	z, instance := newZone(t), databucket.Zone(1, 5)
	z.set(instance, "k", "v")
	z.load(instance)
	z.tap.SetDown(true)
	testkit.Fails(t, errOf(z.DeletePrefix(t.Context(), instance, "k")))
	testkit.Fails(t, errOf(z.DeleteInstance(t.Context(), 5)))
	z.wantAt(0, instance, "k", "v")
	z.wantAt(0, instance, "other", none)
}

func (z zone) holders(kind databucket.Kind, key string) (found []string) {
	z.t.Helper()
	for b, err := range z.Holders(z.t.Context(), kind, key) {
		must(z.t, err)
		found = append(found, b.Scope.String()+"="+b.Value)
	}
	return found
}

func TestHolders(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for _, scope := range everyScope {
		z.set(scope, "k", "v")
	}
	z.set(bob, "k", "gone", databucket.TTL(time.Second))
	z.clock.Advance(2 * time.Second)
	for kind, want := range map[databucket.Kind]string{
		databucket.KindGlobal: "global=v", databucket.KindClient: "client:7=v", databucket.KindBot: "bot:7=v",
		databucket.KindNPC: "npc:7=v", databucket.KindAccount: "account:7=v", databucket.KindZone: "zone:7=v zone:7:7=v",
	} {
		testkit.Equal(t, "holders", strings.Join(z.holders(kind, "K"), " "), want)
	}
	z.sql.Do("INSERT INTO data_buckets (`key`, value, zone_id, instance_id) SELECT 'many', n, 1 + n DIV 700, n % 700 FROM " + testkit.Numbers(4) + " WHERE n < 1500")
	many := z.holders(databucket.KindZone, "many")
	testkit.Equal(t, "three pages", fmt.Sprint(len(many), many[0], " ", many[1499]), "1500zone:1=0 zone:3:99=1499")
	for _, err := range z.Holders(t.Context(), 0, "k") {
		is(t, err, databucket.ErrInvalidScope)
	}
}

func TestTop(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for i, value := range []string{"9", "10", "-3", "10", "9223372036854775807", "9223372036854775806", "9223372036854775808",
		"12abc", "1e9", "99.5", "", " 99", "99\n", "-9223372036854775808"} {
		z.set(databucket.Client(uint64(i+1)), "score", value)
	}
	z.set(databucket.Bot(1), "score", "500")
	z.set(alice, "score", "500", databucket.TTL(time.Second))
	z.clock.Advance(2 * time.Second)
	for n, want := range map[int]string{0: "[]", 3: "[5 6 2]", 100: "[5 6 2 4 1 3 14]"} {
		top, err := z.Top(t.Context(), databucket.KindClient, "score", n)
		must(t, err)
		var ids []uint64
		for _, b := range top {
			ids = append(ids, b.Scope.ID())
		}
		testkit.Equal(t, "top", fmt.Sprint(ids), want)
	}
	_, err := z.Top(t.Context(), databucket.KindClient, "score", -1)
	is(t, err, databucket.ErrInvalidValue)
	for _, query := range z.tap.Sent() {
		if strings.Contains(query, "REGEXP") {
			testkit.Contains(t, z.sql.Text("EXPLAIN FORMAT=TRADITIONAL "+query), "|keys|keys|")
		}
	}
}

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
	is(t, errOf2(z.Rank(t.Context(), alice, "stats.kills")), databucket.ErrInvalidKey, "no dot")
	is(t, errOf(z.Top(t.Context(), alice.Kind(), "stats.kills", 10)), databucket.ErrInvalidKey, "no dot")
	z.set(bob, "kills", "1")
	z.ranks(bob, "kills", 1)
	sent := z.tap.Sent()
	for step := range strings.Lines(z.sql.Text("EXPLAIN FORMAT=TRADITIONAL " + sent[len(sent)-1])) {
		testkit.Contains(t, step, "keys")
	}
	is(t, errOf2(z.Rank(t.Context(), databucket.Scope{}, "kills")), databucket.ErrInvalidScope)
	is(t, errOf2(z.Rank(t.Context(), alice, "")), databucket.ErrInvalidKey)
}

func TestReplace(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(t *testing.T, z zone) {
		must(t, z.SetMany(t.Context(), alice, map[string]string{"stays": "1", "changes": "1", "goes": "1"}))
		z.set(bob, "goes", "bob's")
		z.load(alice)
		const ids = "SELECT id FROM data_buckets WHERE `key` IN ('stays', 'changes') ORDER BY id"
		before := z.sql.Text(ids)
		is(t, z.Replace(t.Context(), alice, []databucket.Bucket{{Scope: bob, Key: "k"}}), databucket.ErrInvalidScope)
		is(t, z.Replace(t.Context(), alice, []databucket.Bucket{{Key: "k", Value: "1"}, {Key: "K", Value: "2"}}), databucket.ErrInvalidKey)
		must(t, z.Replace(t.Context(), alice, []databucket.Bucket{
			{Scope: alice, Key: "stays", Value: "1"}, {Key: "CHANGES", Value: "2", Expires: time.Unix(testkit.Epoch+5, 0)}, {Key: "a.b", Value: "new"},
		}))
		testkit.Equal(t, "table", z.table(), "a.b|new\nchanges|2\ngoes|bob's\nstays|1")
		testkit.Equal(t, "ids", z.sql.Text(ids), before)
		z.wantAt(0, alice, "goes", none)
		z.expires(alice, "changes", 5)

		// Of those that run at once, one is last, and only its bucket is left.
		for range 2 {
			must(t, z.Replace(t.Context(), alice, nil))
			z.together(6, func(i int, s *databucket.Store) error {
				return s.Replace(t.Context(), alice, []databucket.Bucket{{Key: fmt.Sprint("k", i)}})
			})
			testkit.Equal(t, "rows", z.sql.Text("SELECT COUNT(*) FROM data_buckets WHERE character_id = 42"), "1")
		}
	})
}

// The rival runs before each of Replace's statements in turn. If it must wait for
// a lock there, it runs after.
func TestReplaceIsSerializable(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	other, ctx := openZone(t, z.sql.DSN), t.Context()
	for name, rival := range map[string]struct {
		write         func() error
		before, after string // the table if it comes before Replace, and after
	}{
		"SetMany": {func() error { return other.SetMany(ctx, alice, map[string]string{"y": "rival", "z": "rival"}) }, "y|mine", "y|rival\nz|rival"},
		"Set, then Replace": {func() error {
			return errors.Join(other.Set(ctx, alice, "x", "rival"), other.Replace(ctx, alice, []databucket.Bucket{{Key: "z", Value: "rival"}}))
		}, "y|mine", "z|rival"},
	} {
		for _, stored := range []map[string]string{nil, {"a": "old"}} {
			for step := 0; ; step++ {
				z.sql.Do("DELETE FROM data_buckets")
				must(t, z.SetMany(ctx, alice, stored))
				for range step {
					z.tap.HoldRequest("").Release()
				}
				trap, mine, theirs := z.tap.HoldRequest(""), make(chan error, 1), make(chan error, 1)
				go func() { mine <- z.Replace(ctx, alice, []databucket.Bucket{{Key: "y", Value: "mine"}}) }()
				select {
				case <-trap.Caught():
					go func() { theirs <- rival.write() }()
					for seen := 0; len(theirs) == 0 && seen < 20; {
						seen += z.statements("")
					}
					trap.Release()
					must(t, errors.Join(<-mine, <-theirs))
					if got := z.table(); got != rival.before && got != rival.after {
						t.Fatalf("%s before statement %d left %q", name, step, got)
					}
					continue
				case err := <-mine:
					must(t, err)
				}
				trap.Release()
				testkit.Equal(t, "statements tried", step > 4, true)
				z.want(global, "springs the trap", none)
				break
			}
		}
	}
}

func TestReplaceClearsWhatTheTableHadLostAlready(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for _, loaded := range []bool{false, true} {
		z.set(alice, "gone", "1")
		if loaded {
			z.load(alice)
		}
		z.want(alice, "gone", "1")
		z.fork().del(alice, "gone", true)
		must(t, z.Replace(t.Context(), alice, []databucket.Bucket{{Key: "y", Value: "1"}}))
		z.want(alice, "gone", none)
	}
	z.wantAt(0, alice, "gone", none)
	z.wantAt(0, alice, "other", none)
}

func TestTheBackgroundPurgeTakesWhatExpiredOverADayAgo(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "old", "1", databucket.TTL(-25*time.Hour))
	z.set(alice, "recent", "1", databucket.TTL(-23*time.Hour))
	z.set(alice, "live", "1")
	z.sql.Do("INSERT INTO data_buckets (`key`, value, expires) SELECT n, NULL, 1 FROM " + testkit.Numbers(3))
	openZone(t, z.sql.DSN, databucket.WithClock(z.clock.Now), databucket.WithPurgeInterval(50*time.Millisecond))
	testkit.Await(t, "a purge", func() bool { return z.sql.Text("SELECT COUNT(*) <= 2 FROM data_buckets") == "1" })
	testkit.Equal(t, "table", z.table(), "live|1\nrecent|1")
	testkit.Equal(t, "the default of Open", z.PurgeInterval(), time.Hour)
}

func TestAPrefixThatLeadsIntoARowIsRefused(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	z.set(alice, "quests.epic", "1")
	z.load(alice)
	for _, err := range []error{
		errOf(collect(z.List(ctx, alice, "quests."))), errOf(z.ListCached(alice, "quests.e")), errOf(z.DeletePrefix(ctx, alice, "quests.")),
	} {
		is(t, err, databucket.ErrInvalidKey, `"quests"`)
	}
	must(t, errOf(collect(z.List(ctx, alice, "other."))))
}
