package databucket_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/internal/testkit"
)

func TestOpenRefusesOtherTables(t *testing.T) {
	t.Parallel()
	db := testkit.Empty(t)
	is(t, errOf(databucket.Open(t.Context(), db.DSN)), databucket.ErrSchema, "does not exist", "databucket migrate")
	testkit.Equal(t, "tables", db.Text("SHOW TABLES"), "")
	for era := range testkit.Eras {
		is(t, errOf(databucket.Open(t.Context(), testkit.Old(t, era, "utf8mb4_general_ci").DSN)), databucket.ErrSchema, "migrations.Up")
	}
	for change, why := range map[string]string{
		"DROP INDEX `keys`":           "unique index",
		"ADD UNIQUE INDEX k (`key`)":  "would merge",
		"ENGINE = MyISAM":             "InnoDB",
		"MODIFY `key` varchar(50)":    "too short",
		"MODIFY value varchar(10000)": "too short",
	} {
		db := testkit.Connect(t, buckettest.DSN(t))
		db.Do("ALTER TABLE data_buckets " + change)
		is(t, errOf(databucket.Open(t.Context(), db.DSN)), databucket.ErrSchema, why)
	}
}

func TestOpenNeverShowsThePassword(t *testing.T) {
	t.Parallel()
	closed, err := dbserver.FreeAddr()
	must(t, err)
	good := buckettest.DSN(t)
	for _, dsn := range []string{
		"", "user:hunter2", "user:hunter2/db", "user:hunter2(" + closed + ")/db", "mysql://user:hunter2@" + closed + "/db",
		"user:hunter2@tcp(" + closed + "/db", "user:hunter2@tcp(" + closed + ")/", "user:hunter2@tcp(" + closed + ")/db",
		"user:hunter2@tcp(" + closed + ")/db?timeout=hunter2", "user:hunter2@tcp(" + closed + ")/db?strict=true",
		"user:a/hunter2@tcp(" + closed + ")", "user:hunter2" + good[strings.LastIndex(good, "@"):],
	} {
		if err := errOf(databucket.Open(t.Context(), dsn)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q): %v", dsn, err)
		}
	}
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	for want, opt := range map[string]databucket.Option{
		"interval": databucket.WithRefreshInterval(-1), "clock": databucket.WithClock(nil),
		"timeout": databucket.WithTimeout(0), "connection": databucket.WithMaxConns(0),
	} {
		testkit.Fails(t, errOf(databucket.Open(t.Context(), dsn, opt)), want)
	}
	testkit.Fails(t, errOf(databucket.New(nil)), "nil")
}

func TestCarelessServerAndDSN(t *testing.T) {
	t.Parallel()
	dsn := testkit.Private(t, "--sql-mode=NO_BACKSLASH_ESCAPES", "--autocommit=0", "--completion-type=CHAIN",
		"--transaction-isolation=READ-COMMITTED", "--character-set-server=latin1", "--collation-server=latin1_swedish_ci")
	outside := testkit.Connect(t, testkit.WithParams(dsn, "sql_select_limit=100"))
	outside.Do("SET GLOBAL sql_select_limit = 1")
	z := openZone(t, testkit.WithParams(dsn, "clientFoundRows=true&autocommit=0&sql_mode=''&interpolateParams=false"))
	z.set(alice, "nested.a", "1")
	z.costs(2, func() { z.set(alice, "text", `abc\'🐉`) })
	z.claim(alice, "text", "x", false)
	is(t, errOf(z.Incr(t.Context(), alice, "text", 1)), databucket.ErrNotInteger)
	is(t, z.Set(t.Context(), alice, strings.Repeat("k", 101), "v"), databucket.ErrInvalidKey)
	is(t, z.Set(t.Context(), alice, "k", "v", databucket.ExpiresAt(time.Unix(-1, 0))), databucket.ErrInvalidExpiry)
	z.together(4, func(_ int, s *databucket.Store) (err error) {
		for range 25 {
			err = errors.Join(err, errOf(s.Incr(t.Context(), alice, "nested.n", 1)))
		}
		return err
	})
	testkit.Equal(t, "committed", outside.Text("SELECT value FROM data_buckets ORDER BY id"), `{"a":"1","n":"100"}`+"\n"+`abc\'🐉`)
	z.load(alice)
	z.wantAt(0, alice, "text", `abc\'🐉`)

	// Without strict mode, the statement's own guard must hold.
	lax, err := databucket.New(outside.DB)
	must(t, err)
	for _, text := range []string{"abc", "1.5", "9223372036854775808", "1 "} {
		z.set(global, "n", text)
		is(t, errOf(lax.Incr(t.Context(), global, "n", 1)), databucket.ErrNotInteger)
		z.want(global, "n", text)
	}
	must(t, lax.Close())
}

func TestForksCloseAlone(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	fork, ctx := z.fork(), t.Context()
	z.load(alice)
	fork.wantAt(1, alice, "k", none)
	must(t, z.Close())
	must(t, z.Close())
	fork.set(alice, "k", "1")

	for _, s := range []*databucket.Store{z.Store, z.Fork()} {
		_, getMany := s.GetMany(ctx, alice, nil)
		for _, err := range []error{
			errOf2(s.Get(ctx, alice, "k")), s.Set(ctx, alice, "k", "2"), errOf(s.Delete(ctx, alice, "k")),
			s.Load(ctx, alice), s.LoadBots(ctx, 42, 1), s.Refresh(ctx), errOf(s.Incr(ctx, alice, "k", 1)),
			errOf(s.SetIfAbsent(ctx, alice, "j", "2")), errOf(s.CompareAndSwap(ctx, alice, "k", "1", "2")),
			errOf2(s.Take(ctx, alice, "k")), s.Transact(ctx, nil), getMany, s.SetMany(ctx, alice, nil),
			errOf(s.DeletePrefix(ctx, alice, "")), errOf(s.DeleteInstance(ctx, 1)), errOf(s.Purge(ctx)),
			errOf(collect(s.List(ctx, alice, ""))), errOf(collect(s.All(ctx))),
		} {
			is(t, err, databucket.ErrClosed)
		}
	}
	testkit.Equal(t, "table", z.table(), "k|1")
}

func TestNewLeavesTheCallersPoolOpen(t *testing.T) {
	t.Parallel()
	db := testkit.Empty(t)
	s, err := databucket.New(db.DB)
	must(t, err)
	is(t, errOf2(s.Get(t.Context(), global, "k")), databucket.ErrSchema)
	must(t, s.Close())
	must(t, db.PingContext(t.Context()))
}
