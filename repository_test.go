package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

func TestScopesAreSeparateRows(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	scopes := append([]databucket.Scope{
		databucket.Client(math.MaxUint64), databucket.Bot(math.MaxUint32), databucket.Zone(math.MaxUint16, math.MaxUint16),
	}, everyScope...)
	for _, scope := range scopes {
		z.wantAt(1, scope, "k", none)
		z.costs(2, func() { z.set(scope, "k", scope.String()) })
	}
	testkit.Equal(t, "rows", z.sql.Text("SELECT value, account_id, character_id, npc_id, bot_id, zone_id, instance_id FROM data_buckets ORDER BY id LIMIT 3, 7"),
		"global|0|0|0|0|0|0\nclient:7|0|7|0|0|0|0\nbot:7|0|0|0|7|0|0\nnpc:7|0|0|7|0|0|0\naccount:7|7|0|0|0|0|0\nzone:7|0|0|0|0|7|0\nzone:7:7|0|0|0|0|7|7")
	other := z.fork()
	for _, scope := range scopes {
		if scope.CanCache() {
			other.load(scope)
		}
		other.want(scope, "k", scope.String())
		z.costs(1, func() { z.del(scope, "k", true) })
		z.del(scope, "k", false)
	}
	testkit.Equal(t, "table", z.table(), "")
}

func TestTextIsStoredExactly(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for _, text := range []string{"it's", `a\b\`, `"q"`, "?", "50%_", "'; DROP TABLE x; --", "a b:c", "7.10", " x", "nul\x00\x1a\r\n", "日本🐉", strings.Repeat("é", 100)} {
		z.set(alice, text, text, databucket.Literal())
		z.want(alice, text, text, databucket.Literal(), databucket.Fresh())
		z.del(alice, text, true, databucket.Literal())
	}
	for _, value := range []string{"", "x  ", strings.Repeat("'", databucket.MaxValueSize)} {
		z.set(global, "k", value)
		z.want(global, "k", value)
	}
}

func TestWritesKeepTheRowsID(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "k", "1")
	id := z.sql.Text("SELECT id FROM data_buckets")
	z.set(alice, "K", "2")
	z.incr(alice, "k", 1, 3)
	z.swap(alice, "k", "3", "{}", true)
	z.set(alice, "k.a", "1")
	must(t, z.SetMany(t.Context(), alice, map[string]string{"k": "4"}))
	must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error {
		must(t, errOf(tx.Delete(alice, "k")))
		return tx.Set(alice, "k", "5")
	}))
	testkit.Equal(t, "row", z.sql.Text("SELECT id, `key`, value FROM data_buckets"), id+"|k|5")
}

func TestNullsAndStrayRows(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.sql.Do("INSERT INTO data_buckets (`key`, value, expires, character_id, account_id, npc_id) VALUES " +
		"('nulls', NULL, NULL, 42, 0, 0), (NULL, 'x', 0, 42, 0, 0), ('no account', 'x', 0, 42, NULL, 0), ('two owners', 'x', 0, 42, 0, 5)")
	z.load(alice)
	for key, want := range map[string]string{"nulls": "", "no account": none, "two owners": none} {
		z.wantAt(0, alice, key, want)
		z.want(alice, key, want, databucket.Fresh())
	}
	z.claim(alice, "nulls", "x", false)
	is(t, errOf(z.Incr(t.Context(), alice, "nulls", 1)), databucket.ErrNotInteger)
	z.swap(alice, "nulls", "", "y", true, databucket.KeepExpiry())
	z.del(alice, "nulls", true)
}

// A current C++ zone selects by scope and key, updates by id and inserts whole rows.
func TestBesideACppZone(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	const find = "SELECT id FROM data_buckets WHERE character_id = 42 AND account_id = 0 AND npc_id = 0 AND bot_id = 0 " +
		"AND zone_id = 0 AND instance_id = 0 AND `key` = ? LIMIT 1"
	z.load(alice)
	z.set(alice, "ours", "1")
	id := z.sql.Text(find, "ours")
	z.incr(alice, "ours", 1, 2)
	z.sql.Do("UPDATE data_buckets SET `key` = 'ours', value = '10', expires = 0, account_id = 0, character_id = 42, npc_id = 0, "+
		"bot_id = 0, zone_id = 0, instance_id = 0 WHERE id = ?", id)
	z.sql.Do("INSERT INTO data_buckets (id, `key`, value, expires, account_id, character_id, npc_id, bot_id, zone_id, instance_id) " +
		`VALUES (0, 'theirs', '{"a":"1"}', 0, 0, 42, 0, 0, 0, 0)`)
	z.incr(alice, "ours", 1, 11)
	z.refresh()
	z.want(alice, "theirs.a", "1")
	z.set(alice, "theirs.b", "2")
	testkit.Equal(t, "their view", z.sql.Text("SELECT value FROM data_buckets WHERE id = ?", z.sql.Text(find, "theirs")), `{"a":"1","b":"2"}`)
}

func TestQueriesUseTheirIndexes(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.sql.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id, zone_id) SELECT CONCAT('k', n DIV 300), n, " +
		"IF(n % 3 = 0, 1 + n % 300, 0), IF(n % 3 = 1, 1 + n % 300, 0), IF(n % 3 = 2, 1 + n % 300, 0) FROM " + testkit.Numbers(4))
	z.sql.Do("ANALYZE TABLE data_buckets")
	for index, f := range map[string]func(){
		"idx_character_expires":     func() { z.load(databucket.Client(1), databucket.Client(4)) },
		"idx_bot_expires":           func() { z.load(databucket.Bot(2)) },
		"idx_zone_instance_expires": func() { z.load(databucket.Zone(3, 0), databucket.Zone(6, 0)) },
		"keys":                      func() { z.want(databucket.Client(1), "k0", "0", databucket.Fresh()) },
	} {
		f()
		sent := z.tap.Sent()
		// The column after possible_keys is the index chosen, and a length follows it.
		plan := strings.Split(z.sql.Text("EXPLAIN FORMAT=TRADITIONAL "+sent[len(sent)-1]), "|")
		chosen := plan[len(plan)-5]
		if !z.sql.IsMariaDB() {
			chosen = plan[len(plan)-6]
		}
		testkit.Equal(t, fmt.Sprint("index in ", plan), chosen, index)
	}
}

func TestLoadOfManyOwnersUsesTheirIndex(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.sql.Do("INSERT INTO data_buckets (`key`, value, zone_id) SELECT CONCAT('k', n), n, IF(n < 420, n + 1, 0) FROM " + testkit.Numbers(5) + " WHERE n < 20000")
	z.sql.Do("ANALYZE TABLE data_buckets")
	var zones []databucket.Scope
	for id := range uint16(420) {
		zones = append(zones, databucket.Zone(id+1, 0))
	}
	z.costs(1, func() { z.load(zones...) })
	sent := z.tap.Sent()
	for line := range strings.Lines(z.sql.Text("EXPLAIN FORMAT=TRADITIONAL " + sent[len(sent)-1])) {
		testkit.Contains(t, line, "|range|")
	}
	z.wantAt(0, zones[419], "k419", "419")
}

func TestNilOptions(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	z.load(alice)
	_, getMany := z.GetMany(ctx, alice, nil, nil)
	for _, err := range []error{
		errOf(databucket.Open(ctx, z.sql.DSN, nil)), errOf(databucket.New(z.sql.DB, nil)), errOf2(z.Get(ctx, alice, "k", nil)), getMany,
		z.Set(ctx, alice, "k", "v", nil), z.Set(ctx, alice, "k", "v", (*databucket.Expiry)(nil)), errOf(z.Delete(ctx, alice, "k", nil)),
		z.SetMany(ctx, alice, nil, nil), z.Transact(ctx, func(tx *databucket.Tx) error { return tx.Set(alice, "k", "v", nil) }),
		z.Transact(ctx, nil), errOf(z.Once(ctx, alice, "k", nil)),
	} {
		testkit.Fails(t, err, "is nil")
	}
	testkit.Equal(t, "table", z.table(), "")
}

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	z := openZone(t, buckettest.DSN(t))
	ctx := t.Context()
	year2200 := databucket.ExpiresAt(time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC))
	z.load(alice)
	for i, c := range []struct {
		scope      databucket.Scope
		key, value string
		expiry     databucket.Expiry
		want       error
	}{
		{scope: alice, key: "", want: databucket.ErrInvalidKey},
		{scope: alice, key: ".a", want: databucket.ErrInvalidKey},
		{scope: alice, key: strings.Repeat("k", 101), want: databucket.ErrInvalidKey},
		{scope: alice, key: strings.Repeat("k", 100) + " ", want: databucket.ErrInvalidKey},
		{scope: alice, key: strings.Repeat("é", 101), want: databucket.ErrInvalidKey},
		{scope: alice, key: "\xff", want: databucket.ErrInvalidKey},
		{scope: alice, key: "a.\xff", want: databucket.ErrInvalidKey},
		{scope: alice, key: "a" + strings.Repeat(".b", 33), want: databucket.ErrInvalidKey},
		{key: "k", want: databucket.ErrInvalidScope},
		{scope: databucket.Client(0), key: "k", want: databucket.ErrInvalidScope},
		{scope: databucket.Bot(0), key: "k", want: databucket.ErrInvalidScope},
		{scope: databucket.NPC(0), key: "k", want: databucket.ErrInvalidScope},
		{scope: databucket.Account(0), key: "k", want: databucket.ErrInvalidScope},
		{scope: databucket.Zone(0, 5), key: "k", want: databucket.ErrInvalidScope},
		{scope: alice, key: "k", value: strings.Repeat("v", 65536), want: databucket.ErrInvalidValue},
		{scope: alice, key: "k", value: "\xc3", want: databucket.ErrInvalidValue},
		{scope: alice, key: "k", expiry: year2200, want: databucket.ErrInvalidExpiry},
		{scope: alice, key: "k", expiry: databucket.ExpiresAt(time.Unix(0, 0)), want: databucket.ErrInvalidExpiry},
		{scope: alice, key: "k", expiry: databucket.TTL(math.MaxInt64), want: databucket.ErrInvalidExpiry},
		{scope: alice, key: "k.a", expiry: databucket.TTL(time.Hour), want: databucket.ErrInvalidExpiry},
	} {
		t.Log("case " + strconv.Itoa(i))
		z.costs(0, func() {
			is(t, z.Set(ctx, c.scope, c.key, c.value, c.expiry), c.want)
			is(t, errOf(z.SetIfAbsent(ctx, c.scope, c.key, c.value, c.expiry)), c.want)
			is(t, errOf(z.CompareAndSwap(ctx, c.scope, c.key, "", c.value, c.expiry)), c.want)
			is(t, z.SetMany(ctx, c.scope, map[string]string{"fine": "1", c.key: c.value}, c.expiry), c.want)
			if c.value == "" {
				is(t, errOf(z.Incr(ctx, c.scope, c.key, 1, c.expiry)), c.want)
			}
			if c.value == "" && c.expiry == (databucket.Expiry{}) {
				is(t, errOf2(z.Get(ctx, c.scope, c.key)), c.want)
				is(t, errOf(z.Delete(ctx, c.scope, c.key)), c.want)
				is(t, errOf2(z.Take(ctx, c.scope, c.key)), c.want)
				_, err := z.GetMany(ctx, c.scope, []string{"fine", c.key})
				is(t, err, c.want)
			}
		})
	}
	testkit.Equal(t, "table", z.table(), "")
}

func TestPreparedReadsGiveWayAtTheLimit(t *testing.T) {
	t.Parallel()
	dsn := testkit.Private(t, "--max-prepared-stmt-count=1")
	z := openZone(t, dsn, databucket.WithPreparedReads())
	executed := func() string { return z.sql.Text("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'") }
	prepared := func(want bool) {
		t.Helper()
		before := executed()
		z.want(global, "K", "v")
		z.want(global, "missing", none)
		testkit.Equal(t, "prepared", executed() != before, want)
	}
	z.set(global, "k", "v")

	before := executed()
	openZone(t, dsn).want(global, "k", "v")
	testkit.Equal(t, "executions by default", executed(), before)

	prepared(true)
	z.wantAt(1, global, "k", "v")

	// A second connection needs a second statement, which the server refuses.
	finish := held(t, z.tap.HoldReply("UPDATE"), func() error { return z.Set(t.Context(), global, "j", "v") })
	prepared(false)
	must(t, finish())
	z.together(8, func(_ int, s *databucket.Store) (err error) {
		for range 20 {
			z.clock.Advance(time.Minute)
			err = errors.Join(err, errOf2(s.Get(t.Context(), global, "k")))
		}
		return err
	})
	// A shared read is never prepared.
	testkit.Await(t, "the sharing of reads to end", func() bool { return !z.SharingReads() })

	z.sql.Do("SET GLOBAL max_prepared_stmt_count = 100")
	z.clock.Advance(time.Minute)
	prepared(true)
}

// queue starts a read, and returns once it is waiting for a connection.
func (z zone) queue(ctx context.Context, scope databucket.Scope, key string) <-chan string {
	before, answer := z.WaitingReads(), make(chan string, 1)
	go func() {
		value, ok, err := z.Get(ctx, scope, key)
		if err != nil {
			value, ok = err.Error(), true
		}
		answer <- orNone(value, ok)
	}()
	testkit.Await(z.t, "the read to wait", func() bool { return z.WaitingReads() != before })
	return answer
}

// occupy keeps a pool of one busy with a read of the global "k".
func (z zone) occupy() (finish func() error) {
	return held(z.t, z.tap.HoldReply("SELECT"), func() error { return errOf2(z.Get(z.t.Context(), global, "k")) })
}

func TestWaitingReadsGoTogether(t *testing.T) {
	t.Parallel()
	z := openZone(t, collated(t, "latin1_swedish_ci"), databucket.WithMaxConns(1))
	for _, scope := range everyScope {
		z.set(scope, "é", scope.String())
	}
	z.set(global, "k", "old")
	finish := z.occupy()
	z.sql.Do("UPDATE data_buckets SET value = 'new' WHERE `key` = 'k'")

	want := map[<-chan string]string{z.queue(t.Context(), global, "k"): "new", z.queue(t.Context(), global, "missing"): none}
	for _, scope := range everyScope {
		want[z.fork().queue(t.Context(), scope, "e")] = scope.String()
		want[z.fork().queue(t.Context(), scope, "E")] = scope.String()
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := z.queue(ctx, global, "k")
	cancel()
	testkit.Contains(t, <-cancelled, "context canceled")
	is(t, errOf2(z.Get(t.Context(), global, "🐉")), databucket.ErrInvalidKey)

	before := len(z.tap.Sent())
	must(t, finish())
	for answer, value := range want {
		testkit.Equal(t, "a shared read", <-answer, value)
	}
	testkit.Equal(t, "queries", len(z.tap.Sent())-before, 1)
}

func TestReadNeverJoinsAQueryAlreadySent(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(1))
	z.set(global, "k", "old")
	finish := z.occupy()
	ctx, cancel := context.WithCancel(t.Context())
	first, second := z.queue(ctx, global, "k"), z.queue(t.Context(), global, "k")
	shared := z.tap.HoldReply("SELECT")
	must(t, finish())
	caught(t, shared)
	cancel() // of the read that opened the batch
	testkit.Contains(t, <-first, "context canceled")
	z.sql.Do("UPDATE data_buckets SET value = 'new'")
	third := z.queue(t.Context(), global, "k")
	shared.Release()
	testkit.Equal(t, "the earlier read", <-second, "old")
	testkit.Equal(t, "the later read", <-third, "new")
}

func TestSharedReadFailsAsAnError(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(1))
	finish := z.occupy()
	answer := z.queue(t.Context(), alice, "k")
	z.tap.LoseReply("SELECT", 0)
	must(t, finish())
	testkit.Contains(t, <-answer, "invalid connection")
	z.wantAt(1, alice, "k", none)
}

func TestSharedReadsAreFresh(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(1))
	for round := range 3 {
		finish := z.occupy()
		want := map[<-chan string]string{}
		for i := range 20 { // each key changes just before its read begins, while others wait
			key, value := strconv.Itoa(i), strconv.Itoa(i*10+round)
			z.outside(global, key, value)
			want[z.queue(t.Context(), global, key)] = value
		}
		before := len(z.tap.Sent())
		must(t, finish())
		for answer, value := range want {
			testkit.Equal(t, "a shared read", <-answer, value)
		}
		testkit.Equal(t, "queries for 20 reads", len(z.tap.Sent())-before, 1)
	}
}

func TestManyZonesReadTheirOwnWrites(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(2))
	z.together(400, func(i int, s *databucket.Store) error {
		for n := range 3 {
			key, want := strconv.Itoa(i), strconv.Itoa(i*10+n)
			err := s.Set(t.Context(), global, key, want)
			if got, _, getErr := s.Get(t.Context(), global, key); got != want {
				return errors.Join(err, getErr, errors.New(key+" is "+got+", want "+want))
			}
		}
		return nil
	})
}

// cppRead does what a C++ zone's read does: it deletes an expired row, by key.
func cppRead(db testkit.DB, scope databucket.Scope, key string, now time.Time) (deletion func()) {
	const where = " FROM data_buckets WHERE character_id = ? AND `key` = ?"
	if db.Text("SELECT id"+where+" AND expires BETWEEN 1 AND ?", scope.ID(), key, now.Unix()-1) == "" {
		return func() {}
	}
	return func() { db.Do("DELETE"+where, scope.ID(), key) }
}

// The C++ zone reads while our write is under way, and its DELETE would come after the commit.
func TestACppReadFindsNothingOfOursToDelete(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	z.load(alice)
	for name, c := range map[string]struct {
		last  string
		write func() error
	}{
		"Once":        {"COMMIT", func() error { return errOf(z.Once(ctx, alice, "k", pay)) }},
		"SetIfAbsent": {"INSERT INTO data_buckets", func() error { return errOf(z.SetIfAbsent(ctx, alice, "k", "v")) }},
		"a transaction": {"COMMIT", func() error {
			return z.Transact(ctx, func(tx *databucket.Tx) error {
				return errors.Join(errOf2(tx.Get(alice, "k")), tx.Set(alice, "k", "v"))
			})
		}},
	} {
		for _, before := range []string{"", "'old', 1000", "NULL, 1"} { // absent, expired, and an earlier release's marker
			z.sql.Do("DELETE FROM data_buckets")
			if before != "" {
				z.sql.Do("INSERT INTO data_buckets (`key`, character_id, value, expires) VALUES ('k', 42, " + before + ")")
			}
			z.refresh()
			finish := held(t, z.tap.HoldRequest(c.last), c.write)
			deletion := cppRead(z.sql, alice, "k", z.clock.Now())
			must(t, finish())
			deletion()
			testkit.Equal(t, name+" over "+before, z.sql.Text("SELECT COUNT(*) FROM data_buckets WHERE `key` = 'k' AND expires = 0"), "1")
		}
	}
}

func TestReadingAnAbsentKeyLeavesNothingInTheTable(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(t *testing.T, z zone) {
		z.set(global, "n", "0")
		z.load(alice)
		first := z.nextID()
		for _, scope := range append(everyScope, alice) {
			readAbsent(z, scope, func() {})
		}
		testkit.Equal(t, "ids used", z.nextID()-first-1, 0)
		readAbsent(z, global, func() { z.outside(global, "flag", "theirs") }) // which neither waits nor fails
		testkit.Equal(t, "table", z.table(), "flag|theirs\nn|9")
	})
}

func TestATransactionRunsAgainIfACppZoneCreatesItsRow(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	finish := held(t, z.tap.HoldRequest("INSERT INTO data_buckets"), func() error { return z.Transact(t.Context(), pay) })
	z.outside(alice, "gold", "5")
	must(t, finish())
	testkit.Equal(t, "table", z.table(), "gold|15")
}

func TestRewritesOnACallersPoolUseNoIDs(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	var err error
	z.Store, err = databucket.New(z.sql.DB)
	must(t, err)
	defer z.Close()
	z.set(global, "k", "1")
	z.set(alice, "k", "1")
	z.load(alice)
	first := z.nextID()
	for _, value := range []string{"1", "2", "2"} {
		z.set(global, "k", value)
		z.set(alice, "k", value)
	}
	testkit.Equal(t, "ids used", z.nextID()-first-1, 0)
}
