package databucket_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
	"github.com/databucket/databucket/migrations"
)

// These tests are an operator's day: backups, locks, limits, odd defaults and switchovers.
// Several wait for the server's own timeouts, so they run side by side.

// everyWrite has one write of each kind, to rows that seed makes.
func everyWrite(ctx context.Context, s *databucket.Store, scope databucket.Scope) []func() error {
	return []func() error{
		func() error { return s.Set(ctx, scope, "k", "2") },
		func() error { return s.Set(ctx, scope, "row.x", "2") },
		func() error { return s.SetMany(ctx, scope, map[string]string{"k": "3", "new": "3"}) },
		func() error { return errOf(s.Incr(ctx, scope, "k", 1)) },
		func() error { return errOf(s.CompareAndSwap(ctx, scope, "k", "1", "4")) },
		func() error { return errOf(s.Delete(ctx, scope, "k")) },
		func() error { return errOf2(s.Take(ctx, scope, "k")) },
		func() error { return errOf(s.DeletePrefix(ctx, scope, "k")) },
		func() error { return s.Replace(ctx, scope, nil) },
		func() error { return s.Transact(ctx, func(tx *databucket.Tx) error { return tx.Set(scope, "k", "5") }) },
	}
}

const seeded = "k|1\n" + `row|{"x":"1"}`

func (z zone) seed(scope databucket.Scope) {
	z.t.Helper()
	z.set(scope, "k", "1")
	z.set(scope, "row.x", "1")
}

func atOnce(calls []func() error) []error {
	errs := make([]error, len(calls))
	var wg sync.WaitGroup
	for i, call := range calls {
		wg.Go(func() { errs[i] = call() })
	}
	wg.Wait()
	return errs
}

func TestWritesThatWaitForALockFailDefinitely(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]func(zone) func(){
		"a backup":     func(z zone) func() { return z.session("LOCK TABLES data_buckets READ") },
		"a locked row": zone.lockRows,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			z := newZone(t, databucket.WithTimeout(3*time.Second))
			z.seed(global)
			unlock := lock(z)
			for _, err := range atOnce(everyWrite(t.Context(), z.Store, global)) {
				is(t, err, context.DeadlineExceeded)
				if errors.Is(err, databucket.ErrUnknownOutcome) || strings.Contains(err.Error(), "invalid connection") {
					t.Errorf("not definite: %v", err)
				}
			}
			unlock()
			z.awaitStatements("UPDATE", 0)
			z.awaitStatements("DELETE", 0)
			testkit.Equal(t, "table", z.table(), seeded)
		})
	}
}

func TestAbandonedWritesNeverOutnumberThePool(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.seed(global)
	unlock := z.lockRows()
	for i := range 40 {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		is(t, z.Set(ctx, global, "k", strconv.Itoa(i)), context.DeadlineExceeded)
		cancel()
		if n := z.statements("UPDATE"); n > 4 {
			t.Fatalf("%d statements wait in the server", n)
		}
	}
	unlock()
	z.set(global, "other", "1")
}

func TestAVanishedZonesLocksEnd(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.seed(global)
	var seconds []int
	must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error { return tx.Select(&seconds, "SELECT @@wait_timeout") }))
	testkit.Equal(t, "the default silence", seconds[0], 25)

	gone := openZone(t, testkit.WithParams(z.sql.DSN, "wait_timeout=2"))
	var ran bool
	finish := held(t, gone.tap.HoldRequest("COMMIT"), func() error {
		return gone.Transact(t.Context(), func(tx *databucket.Tx) error {
			if ran {
				return errors.New("the zone never comes back")
			}
			ran = true
			return tx.Set(global, "k", "100")
		})
	})
	z.incr(global, "k", 1, 2)
	testkit.Fails(t, finish())
	z.want(global, "k", "2")
}

func TestCallsQueueForAnAccountsConnections(t *testing.T) {
	t.Parallel()
	admin := testkit.Connect(t, testkit.Private(t))
	admin.Do("CREATE USER few@'127.0.0.1' IDENTIFIED BY 'secret' WITH MAX_USER_CONNECTIONS 2")
	admin.Do("GRANT ALL ON data_buckets TO few@'127.0.0.1'")
	z := openZone(t, "few:secret"+admin.DSN[strings.LastIndex(admin.DSN, "@"):], databucket.WithMaxConns(8))
	z.together(16, func(i int, s *databucket.Store) (err error) {
		for range 10 {
			err = errors.Join(err, errOf(s.Incr(t.Context(), global, "n", 1)), errOf2(s.Get(t.Context(), global, "n")),
				s.SetMany(t.Context(), global, map[string]string{"k" + strconv.Itoa(i): "v"}))
		}
		return err
	})
	z.want(global, "n", "160")
}

func TestUnsafeIDsAreRefusedAndMended(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]string{
		"lost AUTO_INCREMENT": "MODIFY id bigint unsigned NOT NULL DEFAULT 0",
		"and full":            "MODIFY id int NOT NULL AUTO_INCREMENT",
	} {
		z := newZone(t)
		z.sql.Do("INSERT INTO data_buckets (id, `key`, value, character_id) VALUES (2147483647, 'bobs', 'sword', 43)")
		z.sql.Do("ALTER TABLE data_buckets " + change)
		// A store that was open already may fail, but never at Bob's cost.
		_ = z.Set(t.Context(), alice, "a", "1")
		_ = z.Set(t.Context(), alice, "b", "2")
		_ = z.SetMany(t.Context(), alice, map[string]string{"c": "3"})
		z.want(bob, "bobs", "sword")
		z.sql.Do("DELETE FROM data_buckets WHERE character_id = 42")

		is(t, errOf(databucket.Open(t.Context(), z.sql.DSN)), databucket.ErrSchema, want, "migrate")
		must(t, migrations.Up(t.Context(), z.sql.DB))
		z = openZone(t, z.sql.DSN)
		z.set(alice, "a", "1")
		testkit.Equal(t, "table", z.table(), "a|1\nbobs|sword")
	}
}

func TestOddServerDefaults(t *testing.T) {
	t.Parallel()
	dsn := testkit.Private(t, "--transaction-isolation=READ-UNCOMMITTED", "--character-set-server=gbk",
		"--init-connect=SET NAMES gbk", "--completion-type=CHAIN")
	admin := testkit.Connect(t, testkit.WithParams(dsn, "completion_type=0"))
	admin.Do("SET GLOBAL sql_select_limit = 1, GLOBAL sql_safe_updates = 1")
	z := openZone(t, dsn)
	const text = "\u4e2d\\' \U0001F5E1"
	must(t, z.SetMany(t.Context(), alice, map[string]string{"a": text, "b": "2"}))
	end := z.session("START TRANSACTION", "UPDATE data_buckets SET value = 'dirty' WHERE id > 0")
	z.load(alice)
	z.wantAt(0, alice, "a", text)
	z.wantAt(0, alice, "b", "2")
	end()

	testkit.Fails(t, errOf(databucket.Open(t.Context(), testkit.WithParams(dsn, "charset=gbk"))), "charset=utf8mb4")
	admin.Do("SET GLOBAL max_allowed_packet = 16384")
	testkit.Fails(t, errOf(databucket.Open(t.Context(), dsn)), "raise max_allowed_packet")
}

func TestStatementBinlog(t *testing.T) {
	t.Parallel()
	z := openZone(t, testkit.Private(t, "--log-bin=binlog", "--server-id=1", "--binlog-format=STATEMENT"))
	must(t, z.Acquire(t.Context(), alice))
	for _, scope := range []databucket.Scope{global, alice} {
		z.seed(scope)
		for _, write := range everyWrite(t.Context(), z.Store, scope) {
			must(t, write())
		}
	}
	z.together(8, func(i int, s *databucket.Store) error {
		return s.Transact(t.Context(), func(tx *databucket.Tx) error {
			return errors.Join(errOf(tx.Incr(global, "n", 1)), tx.Set(global, "own"+strconv.Itoa(i), "1"))
		})
	})
	z.want(global, "n", "8")
}

func TestATimeoutSaysSo(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithTimeout(time.Second))
	z.tap.HoldReply("SELECT")
	is(t, errOf2(z.Get(t.Context(), global, "k")), context.DeadlineExceeded, "no answer within 1s")
	z.tap.HoldReply("UPDATE")
	err := z.Set(t.Context(), global, "k", "v")
	is(t, err, context.DeadlineExceeded, "no answer within 1s")
	is(t, err, databucket.ErrUnknownOutcome)
}

func TestCloseLetsCallsFinish(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.seed(global)
	finish := held(t, z.tap.HoldRequest("UPDATE"), func() error {
		return z.SetMany(t.Context(), global, map[string]string{"k": "2"})
	})
	closed := make(chan error, 1)
	go func() { closed <- z.Close() }()
	testkit.Await(t, "Close to begin", func() bool { return errors.Is(errOf2(z.Get(t.Context(), global, "k")), databucket.ErrClosed) })
	must(t, finish())
	must(t, testkit.Receive(t, "Close", closed))
	testkit.Contains(t, z.table(), "k|2")
}

func TestAllOutlastsTheServersPatience(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	z := openZone(t, testkit.WithParams(dsn, "net_write_timeout=1"), databucket.WithTimeout(2*time.Second))
	z.sql.Do("INSERT INTO data_buckets (`key`, value) SELECT n, REPEAT('x', 30000) FROM " + testkit.Numbers(3))
	n := 0
	for _, err := range z.All(t.Context()) {
		must(t, err)
		if n == 0 {
			// The server's own clock must pass both timeouts, while it cannot write.
			z.sql.Do("DO SLEEP(3)")
		}
		n++
	}
	testkit.Equal(t, "buckets", n, 1000)
}

var defaultTimeout = databucket.WithTimeout(5 * time.Second)

// lockByID locks a row as a C++ zone does: its entry in the index `keys` stays free.
func (z zone) lockByID(key string) (unlock func()) {
	z.t.Helper()
	id := z.sql.Text("SELECT id FROM data_buckets WHERE `key` = ?", key)
	return z.session("START TRANSACTION", "UPDATE data_buckets SET value = 'theirs' WHERE id = "+id)
}

// sideBySide runs subtests all at once. t.Parallel would run only as many as there are cores.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	var calls []func() error
	for name, test := range tests {
		calls = append(calls, func() error {
			t.Run(name, test)
			return nil
		})
	}
	atOnce(calls)
}

// Each writer waits for the index entry, which the one before it has, and then for the row.
func TestWritersQueuedOnARowLockedByIDFailDefinitely(t *testing.T) {
	t.Parallel()
	queued := func(callers, conns int, scope databucket.Scope) func(*testing.T) {
		return func(t *testing.T) {
			z := newZone(t, defaultTimeout, databucket.WithMaxConns(conns))
			if scope.CanCache() {
				must(t, z.Acquire(t.Context(), scope))
			}
			z.seed(scope)
			unlock := z.lockByID("k")
			unlockHold := func() {}
			if scope.CanCache() {
				// The hold's row is a third lock to wait for.
				end := z.session("START TRANSACTION", "SELECT token FROM databucket_holds FOR UPDATE")
				unlockHold = func() {
					z.sql.Do("DO SLEEP(0.5)") // half of a first wait
					end()
				}
			}
			// Each begins right behind the one before it, so it gets the entry when it
			// has used up nearly all of its own first wait.
			done := make(chan error, callers)
			for i := range callers {
				sent := len(z.tap.Sent())
				go func() { done <- everyWrite(t.Context(), z.Store, scope)[[]int{0, 3, 4, 5}[i%4]]() }()
				if i < conns { // the others wait for a connection
					testkit.Await(t, "a writer's statement", func() bool { return len(z.tap.Sent()) > sent || len(done) > 0 })
				}
			}
			unlockHold()
			for range callers {
				err := testkit.Receive(t, "a writer", done)
				is(t, err, context.DeadlineExceeded)
				if errors.Is(err, databucket.ErrUnknownOutcome) {
					t.Errorf("not definite: %v", err)
				}
			}
			unlock()
			z.awaitStatements("UPDATE", 0)
			z.awaitStatements("DELETE", 0)
			testkit.Equal(t, "table", z.table(), seeded)
		}
	}
	sideBySide(t, map[string]func(*testing.T){
		"4 callers": queued(4, 4, global), "8 callers": queued(8, 4, global),
		"8 connections": queued(8, 8, global), "under a hold": queued(4, 4, alice),
	})
}

func TestCallsOutwaitALockThatLastsTwoSeconds(t *testing.T) {
	t.Parallel()
	// The timeout leaves a first wait of one second, as the default does, and more
	// room for a busy machine. On MySQL, that second can last two.
	outwait := func(lock func(zone) func(), call func(zone) error, want string) func(*testing.T) {
		return func(t *testing.T) {
			z := newZone(t, databucket.WithTimeout(9*time.Second))
			z.set(global, "k", "1")
			unlock := lock(z)
			done := make(chan error, 1)
			go func() { done <- call(z) }()
			z.sql.Do("DO SLEEP(2.5)") // the server's own clock must pass the first wait
			unlock()
			must(t, testkit.Receive(t, "the call", done))
			z.want(global, "k", want)

			// The longer wait must not stay on a connection of the pool.
			var seconds []int
			must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error { return tx.Select(&seconds, "SELECT @@innodb_lock_wait_timeout") }))
			testkit.Equal(t, "the next call's wait", seconds[0], 1)
		}
	}
	row := func(z zone) func() { return z.lockByID("k") }
	table := func(z zone) func() { return z.session("LOCK TABLES data_buckets WRITE") }
	incr := func(z zone) error { return errOf(z.Incr(z.t.Context(), global, "k", 1)) }
	transact := func(z zone) error {
		return z.Transact(z.t.Context(), func(tx *databucket.Tx) error { return errOf(tx.Incr(global, "k", 1)) })
	}
	sideBySide(t, map[string]func(*testing.T){
		"a write, a row":         outwait(row, incr, "2"),
		"a transaction, a row":   outwait(row, transact, "2"),
		"a write, a table":       outwait(table, incr, "2"),
		"a transaction, a table": outwait(table, transact, "2"),
		"Get, a table":           outwait(table, func(z zone) error { return errOf2(z.Get(z.t.Context(), global, "k")) }, "1"),
		"Load, a table":          outwait(table, func(z zone) error { return z.Load(z.t.Context(), alice) }, "1"),
		"All, a table": outwait(table, func(z zone) (err error) {
			for _, rowErr := range z.All(z.t.Context()) {
				err = errors.Join(err, rowErr)
			}
			return err
		}, "1"),
	})
}

// The rows come free one after another, each halfway through the wait for it, and
// together they outlast the timeout.
func TestASweepThatWaitsForRowAfterRowFailsDefinitely(t *testing.T) {
	t.Parallel()
	z := newZone(t, defaultTimeout)
	const rows = 12
	var unlocks []func()
	for i := range rows {
		z.set(global, "k"+strconv.Itoa(i), "1")
	}
	before := z.table()
	for i := range rows {
		unlocks = append(unlocks, z.lockByID("k"+strconv.Itoa(i)))
	}
	done := make(chan error, 1)
	go func() { done <- errOf(z.DeletePrefix(t.Context(), global, "k")) }()
	for _, unlock := range unlocks[:rows-1] {
		z.sql.Do("DO SLEEP(0.5)")
		unlock()
	}
	err := testkit.Receive(t, "the sweep", done)
	is(t, err, context.DeadlineExceeded)
	testkit.Equal(t, "unknown", errors.Is(err, databucket.ErrUnknownOutcome), false)
	unlocks[rows-1]()
	z.awaitStatements("DELETE", 0)
	testkit.Equal(t, "table", z.table(), before)
}

func TestACrowdOnOneRowNeverFails(t *testing.T) {
	t.Parallel()
	for name, separate := range map[string]bool{"forks of a pool of two": false, "separate stores": true} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t, databucket.WithTimeout(9*time.Second), databucket.WithMaxConns(2))
			z.set(global, "n", "0")
			var calls []func() error
			for range 50 {
				s := z.fork().Store
				if separate {
					s = openZone(t, z.sql.DSN, databucket.WithTimeout(9*time.Second), databucket.WithMaxConns(1)).Store
				}
				for range 4 {
					calls = append(calls, func() error {
						return errors.Join(errOf(s.Incr(t.Context(), global, "n", 1)), errOf2(s.Get(t.Context(), global, "n")),
							s.Transact(t.Context(), func(tx *databucket.Tx) error { return errOf(tx.Incr(global, "n", 1)) }))
					})
				}
			}
			must(t, errors.Join(atOnce(calls)...))
			z.want(global, "n", "400")
		})
	}
}

func TestAbandonedReadsDoNotPileUp(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(global, "k", "1")
	unlock := z.session("LOCK TABLES data_buckets WRITE")
	for range 30 {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		is(t, errOf2(z.Get(ctx, global, "k")), context.DeadlineExceeded)
		cancel()
		// The pool's four, and the first read, whose socket was closed.
		if n := z.statements("SELECT value") + z.statements("SELECT 0 "); n > 5 {
			t.Fatalf("%d reads wait in the server", n)
		}
	}
	unlock()
	z.want(global, "k", "1")
}

// zoneOnOwnPool is openZone with a store from New.
func zoneOnOwnPool(t *testing.T, dsn string, opts ...databucket.Option) zone {
	t.Helper()
	z := zone{t: t, tap: wiretap.New(t, dsn), sql: testkit.Connect(t, dsn), clock: new(testkit.Clock)}
	pool := testkit.Connect(t, testkit.WithParams(z.tap.DSN, "interpolateParams=true"))
	var err error
	z.Store, err = databucket.New(pool.DB, append([]databucket.Option{
		databucket.WithRefreshInterval(0), databucket.WithLogger(nil), databucket.WithTimeout(time.Minute),
	}, opts...)...)
	must(t, err)
	t.Cleanup(func() { must(t, z.Close()) })
	return z
}

// One switchover serves every case, because a pair of servers is slow to start.
func TestSwitchover(t *testing.T) {
	t.Parallel()
	pair := testkit.Pair(t)
	busy := openZone(t, pair.DSN)
	busy.seed(global)
	busy.together(8, func(_ int, s *databucket.Store) error { return errOf(s.Incr(t.Context(), global, "n", 1)) })

	var afterwards []func()
	for _, open := range []func(*testing.T, string, ...databucket.Option) zone{openZone, zoneOnOwnPool} {
		for _, prepare := range []func(zone, databucket.Scope) (write, check func()){readsItsOwnWrite, refreshesASoldSword, watchesForwards} {
			z, player := open(t, pair.DSN, byHand), databucket.Client(uint64(100+len(afterwards)))
			write, check := prepare(z, player)
			// This keeps the zone's connection busy, so that the write opens a new one and
			// meets no error. The old one is then the last to go back to the pool.
			finish := held(t, z.tap.HoldReply("SELECT"), func() error { return errOf2(z.Get(t.Context(), global, "k")) })
			afterwards = append(afterwards, func() {
				z.tap.Redirect(pair.Replica.Addr)
				write()
				must(t, finish())
				check()
			})
		}
	}

	must(t, pair.Demote(t.Context()))
	for _, write := range everyWrite(t.Context(), busy.Store, global) {
		err := write()
		testkit.Fails(t, err, "read-only")
		testkit.Equal(t, "unknown", errors.Is(err, databucket.ErrUnknownOutcome), false)
	}
	busy.together(8, func(_ int, s *databucket.Store) error { return errOf2(s.Get(t.Context(), global, "n")) })

	must(t, pair.Promote(t.Context()))
	for _, goOn := range afterwards {
		goOn()
	}
	busy.tap.Redirect(pair.Replica.Addr)
	busy.incr(global, "n", 1, 9)
	busy.together(8, func(_ int, s *databucket.Store) error {
		if value, _, err := s.Get(t.Context(), global, "n"); value != "9" {
			return errors.Join(err, errors.New("a read stayed on the old primary"))
		}
		return nil
	})
}

func readsItsOwnWrite(z zone, player databucket.Scope) (write, check func()) {
	account := databucket.Account(player.ID())
	z.set(account, "gold", "1")
	return func() { z.set(account, "gold", "2") }, func() { z.want(account, "gold", "2") }
}

func refreshesASoldSword(z zone, player databucket.Scope) (write, check func()) {
	z.set(player, "sword", "1")
	z.load(player)
	return func() { z.del(player, "sword", true) }, func() {
		z.refresh()
		z.want(player, "sword", none)
	}
}

func watchesForwards(z zone, player databucket.Scope) (write, check func()) {
	account := databucket.Account(player.ID())
	z.set(account, "event", "dawn")
	w := z.watch(account, "event")
	write = func() {
		z.set(account, "event", "noon")
		z.poll()
		shows(z.t, w, "noon", true)
	}
	return write, func() {
		z.poll()
		shows(z.t, w, "noon", false)
	}
}
