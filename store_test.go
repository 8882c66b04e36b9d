package databucket_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"go/build"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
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

	// New cannot set a caller's sessions up, so it says what they lack.
	outside.Do("SET GLOBAL sql_select_limit = DEFAULT")
	careless, err := sql.Open("mysql", dsn)
	must(t, err)
	defer careless.Close()
	lax, err := databucket.New(careless)
	must(t, err)
	for range 2 {
		testkit.Fails(t, errOf(lax.Incr(t.Context(), global, "n", 1)), "autocommit=1", "STRICT_ALL_TABLES", "or use Open")
	}
	z.want(global, "n", none)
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

func TestScope(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text     string
		scope    databucket.Scope
		kind     databucket.Kind
		id       uint64
		instance uint16
		cached   bool
	}{
		{"global", databucket.Global(), databucket.KindGlobal, 0, 0, false},
		{"client:42", databucket.Client(42), databucket.KindClient, 42, 0, true},
		{"bot:7", databucket.Bot(7), databucket.KindBot, 7, 0, true},
		{"npc:1001", databucket.NPC(1001), databucket.KindNPC, 1001, 0, false},
		{"account:9", databucket.Account(9), databucket.KindAccount, 9, 0, false},
		{"zone:202", databucket.Zone(202, 0), databucket.KindZone, 202, 0, true},
		{"zone:202:5", databucket.Zone(202, 5), databucket.KindZone, 202, 5, true},
	} {
		s, err := databucket.ParseScope(c.text)
		must(t, err)
		if s != c.scope || s.String() != c.text || s.Kind() != c.kind || s.ID() != c.id || s.InstanceID() != c.instance || s.CanCache() != c.cached {
			t.Errorf("ParseScope(%q) = %#v, want %+v", c.text, s, c)
		}
	}
	for _, text := range []string{
		"", "global:1", "client", "client:", "client:0", "client:-1", "client:+1", "client:1:2", "client: 1", "player:1",
		"bot:4294967296", "zone:65536", "zone:1:65536", "zone:0:5", "zone:1:", "zone:1:2:3", "account:18446744073709551616",
	} {
		is(t, errOf(databucket.ParseScope(text)), databucket.ErrInvalidScope)
	}
	testkit.Equal(t, "the zero Scope", databucket.Scope{}.String(), "invalid")
}

func TestPingSaysWhetherTheTableCanBeRead(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.costs(1, func() { must(t, z.Ping(t.Context())) })
	z.tap.SetDown(true)
	testkit.Fails(t, z.Ping(t.Context()), "ping")
	z.tap.SetDown(false)
	must(t, z.Ping(t.Context()))
	z.sql.Do("DROP TABLE data_buckets")
	is(t, z.Ping(t.Context()), databucket.ErrSchema)
	must(t, z.Close())
	is(t, z.Ping(t.Context()), databucket.ErrClosed)
}

func TestCachedOnly(t *testing.T) {
	t.Parallel()
	z, only := newZone(t), databucket.CachedOnly()
	z.set(alice, "k", "v")
	z.load(alice)
	z.costs(0, func() {
		z.want(alice, "k", "v", only)
		z.want(alice, "absent", none, only)
		is(t, errOf2(z.Get(t.Context(), global, "k", only)), databucket.ErrNotCached)
		is(t, errOf2(z.Lookup(t.Context(), bob, "k", only)), databucket.ErrNotCached)
		is(t, errOf2(z.Get(t.Context(), alice, "k", only, databucket.Fresh())), databucket.ErrNotCached)
		is(t, errOf2(z.Get(t.Context(), alice, "", only)), databucket.ErrInvalidKey)
		_, err := z.GetMany(t.Context(), alice, []string{"k", "é"}, only)
		is(t, err, databucket.ErrNotCached)
	})
}

type countingConnector struct {
	driver.Connector
	connections *atomic.Int32
}

func (c countingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	c.connections.Add(1)
	return c.Connector.Connect(ctx)
}

func TestWithConnector(t *testing.T) {
	t.Parallel()
	var connections atomic.Int32
	z := newZone(t, databucket.WithConnector(func(c driver.Connector) driver.Connector { return countingConnector{c, &connections} }))
	z.incr(global, "n", 1, 1)
	testkit.Equal(t, "wrapped", connections.Load() > 0, true)
}

func warningsOfOpen(t *testing.T, dsn string) (zone, string) {
	t.Helper()
	var log strings.Builder
	z := openZone(t, dsn, databucket.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	return z, log.String()
}

// The server itself says whether each warning is true.
func TestOpenWarnsOfAnAccountThatIgnoresReadOnly(t *testing.T) {
	t.Parallel()
	admin := testkit.Connect(t, testkit.Private(t))
	const user = "zone@'127.0.0.1'"
	grants := [][]string{
		{"GRANT PROCESS, RELOAD ON *.* TO " + user}, {"GRANT ALL ON *.* TO " + user}, {"GRANT SUPER ON *.* TO " + user},
	}
	switch {
	case admin.IsMariaDB():
		grants = append(grants, []string{"GRANT READ_ONLY ADMIN ON *.* TO " + user},
			[]string{"CREATE ROLE boss", "GRANT ALL ON *.* TO boss", "GRANT boss TO " + user, "SET DEFAULT ROLE boss FOR " + user})
	case !strings.HasPrefix(admin.Text("SELECT @@version"), "5."):
		grants = append(grants, []string{"GRANT BACKUP_ADMIN, CONNECTION_ADMIN ON *.* TO " + user},
			[]string{"CREATE ROLE boss", "GRANT SUPER ON *.* TO boss", "GRANT boss TO " + user, "SET DEFAULT ROLE boss TO " + user})
	}
	for i, statements := range grants {
		admin.Do("DROP USER IF EXISTS " + user)
		admin.Do("CREATE USER " + user + " IDENTIFIED BY 'secret'")
		admin.Do("GRANT ALL ON `" + admin.Text("SELECT DATABASE()") + "`.* TO " + user)
		for _, statement := range statements {
			admin.Do(statement)
		}
		z, warnings := warningsOfOpen(t, "zone:secret"+admin.DSN[strings.LastIndex(admin.DSN, "@"):])
		admin.Do("SET GLOBAL read_only = 1")
		wrote := z.Set(t.Context(), global, "k", "v") == nil
		admin.Do("SET GLOBAL read_only = 0")
		testkit.Equal(t, "warned after "+statements[0], strings.Contains(warnings, "read_only"), wrote)
		if i < 2 {
			testkit.Equal(t, "wrote after "+statements[0], wrote, i == 1)
		}
	}
}

// Give it MySQL 5.7 to see the warning.
func TestOpenWarnsOfAnOldServerOnly(t *testing.T) {
	t.Parallel()
	db := newZone(t).sql
	version := db.Text("SELECT @@version")
	old := strings.HasPrefix(version, "5.")
	_, warnings := warningsOfOpen(t, db.DSN)
	testkit.Equal(t, "warned of "+version, strings.Contains(warnings, "version "+version+", older than MySQL 8.0 and MariaDB 10.5"), old)
	if db.IsMariaDB() {
		_, warnings = warningsOfOpen(t, testkit.Private(t, "--version=5.7.44"))
		testkit.Equal(t, "warned of MariaDB in disguise", strings.Contains(warnings, "older"), false)
	}
}

func TestTopRanksOnlyWhatIncrAccepts(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for _, value := range []string{"7", "+7", "-0", "007", "-", "+-7", "7-", "7\n", "\n7", "x\n7", "7\r\n", "7 ", "7\x00", "7\x00x", "\x007", "٧", "7７", "²", "7\u2028"} {
		z.set(alice, "score", value)
		top, err := z.Top(t.Context(), databucket.KindClient, "score", 1)
		must(t, err)
		_, err = z.Incr(t.Context(), alice, "score", 0)
		if ranked := len(top) == 1; ranked != (err == nil) {
			t.Errorf("%q: ranked is %v, and Incr says %v", value, ranked, err)
		}
	}
}

// The engines share internal/core, and know neither each other nor the root.
func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	const module = "github.com/databucket/databucket"
	engines := []string{"internal/zonecache", "internal/sqltable", "internal/writequeue"}
	for _, dir := range append(engines, "internal/core") {
		pkg, err := build.ImportDir(dir, 0)
		must(t, err)
		for _, path := range pkg.Imports {
			if path == module || slices.Contains(engines, strings.TrimPrefix(path, module+"/")) {
				t.Errorf("%s imports %s", dir, path)
			}
		}
	}
	root, err := build.ImportDir(".", 0)
	must(t, err)
	for _, path := range root.Imports {
		if strings.Contains(path, ".") && !strings.HasPrefix(path, module+"/internal/") {
			t.Errorf("the root imports %s", path)
		}
	}
}
