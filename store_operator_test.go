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
	"github.com/databucket/databucket/migrations"
)

// These tests are an operator's day: backups, limits and odd defaults.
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
