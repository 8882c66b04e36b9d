package databucket_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	must = testkit.Must
	is   = testkit.Is

	global = databucket.Global()
	alice  = databucket.Client(42)
	bob    = databucket.Client(43)

	everyScope = []databucket.Scope{
		global, databucket.Client(7), databucket.Bot(7), databucket.NPC(7), databucket.Account(7),
		databucket.Zone(7, 0), databucket.Zone(7, 7),
	}
)

// none is how the helpers spell an absent bucket.
const none = "<absent>"

// A zone is a store on a real server, with its wire tapped, its clock in the
// test's hands, and plain SQL beside it.
type zone struct {
	*databucket.Store
	t     *testing.T
	tap   *wiretap.Tap
	sql   testkit.DB
	clock *testkit.Clock
}

func newZone(t *testing.T, opts ...databucket.Option) zone {
	t.Helper()
	return openZone(t, buckettest.DSN(t), opts...)
}

func openZone(t *testing.T, dsn string, opts ...databucket.Option) zone {
	t.Helper()
	z := zone{t: t, tap: wiretap.New(t, dsn), sql: testkit.Connect(t, dsn), clock: new(testkit.Clock)}
	var err error
	z.Store, err = databucket.Open(t.Context(), z.tap.DSN, append([]databucket.Option{
		databucket.WithRefreshInterval(0), databucket.WithClock(z.clock.Now),
		databucket.WithLogger(nil), databucket.WithTimeout(time.Minute),
	}, opts...)...)
	must(t, err)
	t.Cleanup(func() { must(t, z.Close()) })
	return z
}

// collated returns a database whose table has the given collation.
func collated(t *testing.T, collation string) string {
	t.Helper()
	db := testkit.Connect(t, buckettest.DSN(t))
	// Each server has one of these two, as its newest default.
	if db.IsMariaDB() {
		newest := "uca1400_ai"
		if db.Text("SHOW COLLATION LIKE '%uca1400%'") == "" { // before 10.10
			newest = "unicode_520"
		}
		collation = strings.Replace(collation, "0900_ai", newest, 1)
	} else {
		collation = strings.Replace(collation, "utf8mb3_0900", "utf8mb4_0900", 1)
	}
	charset, _, _ := strings.Cut(collation, "_")
	db.Do("ALTER TABLE data_buckets MODIFY `key` varchar(100) CHARACTER SET " + charset + " COLLATE " + collation +
		", MODIFY value text CHARACTER SET " + charset + " COLLATE " + collation)
	return db.DSN
}

func (z zone) fork() zone {
	z.Store = z.Fork()
	z.t.Cleanup(func() { must(z.t, z.Close()) })
	return z
}

func (z zone) load(scopes ...databucket.Scope) {
	z.t.Helper()
	must(z.t, z.Load(z.t.Context(), scopes...))
}

func (z zone) refresh() {
	z.t.Helper()
	must(z.t, z.Refresh(z.t.Context()))
}

func (z zone) set(scope databucket.Scope, key, value string, opts ...databucket.WriteOption) {
	z.t.Helper()
	must(z.t, z.Set(z.t.Context(), scope, key, value, opts...))
}

func (z zone) del(scope databucket.Scope, key string, want bool, opts ...databucket.DeleteOption) {
	z.t.Helper()
	existed, err := z.Delete(z.t.Context(), scope, key, opts...)
	must(z.t, err)
	testkit.Equal(z.t, "Delete "+key, existed, want)
}

func (z zone) incr(scope databucket.Scope, key string, delta, want int64, opts ...databucket.WriteOption) {
	z.t.Helper()
	sum, err := z.Incr(z.t.Context(), scope, key, delta, opts...)
	must(z.t, err)
	testkit.Equal(z.t, "Incr "+key, sum, want)
}

func (z zone) claim(scope databucket.Scope, key, value string, want bool, opts ...databucket.WriteOption) {
	z.t.Helper()
	won, err := z.SetIfAbsent(z.t.Context(), scope, key, value, opts...)
	must(z.t, err)
	testkit.Equal(z.t, "SetIfAbsent "+key, won, want)
}

func (z zone) swap(scope databucket.Scope, key, old, value string, want bool, opts ...databucket.WriteOption) {
	z.t.Helper()
	swapped, err := z.CompareAndSwap(z.t.Context(), scope, key, old, value, opts...)
	must(z.t, err)
	testkit.Equal(z.t, "CompareAndSwap "+key+" from "+old, swapped, want)
}

func orNone(value string, ok bool) string {
	if !ok {
		return none
	}
	return value
}

func (z zone) want(scope databucket.Scope, key, want string, opts ...databucket.ReadOption) {
	z.t.Helper()
	value, ok, err := z.Get(z.t.Context(), scope, key, opts...)
	must(z.t, err)
	testkit.Equal(z.t, "Get "+scope.String()+" "+key, orNone(value, ok), want)
}

// wantAt is want, at an exact cost in round trips.
func (z zone) wantAt(trips int, scope databucket.Scope, key, want string, opts ...databucket.ReadOption) {
	z.t.Helper()
	z.costs(trips, func() {
		z.t.Helper()
		z.want(scope, key, want, opts...)
	})
}

// expires checks a bucket's expiry, in seconds after the clock's start; 0 is never.
func (z zone) expires(scope databucket.Scope, key string, seconds int64) {
	z.t.Helper()
	var want time.Time
	if seconds != 0 {
		want = time.Unix(testkit.Epoch+seconds, 0)
	}
	for _, opts := range [][]databucket.ReadOption{nil, {databucket.Fresh()}} {
		b, ok, err := z.Lookup(z.t.Context(), scope, key, opts...)
		if err != nil || !ok || !b.Expires.Equal(want) {
			z.t.Fatalf("Lookup %s = %v, %v, %v; want it to expire at %v", key, b, ok, err, want)
		}
	}
}

// costs checks the round trips on the wire, and that Stats counted the same.
func (z zone) costs(trips int, f func()) {
	z.t.Helper()
	before, counted := len(z.tap.Sent()), z.Stats().Queries
	f()
	if sent := z.tap.Sent()[before:]; len(sent) != trips {
		z.t.Fatalf("%d round trips, want %d: %.300q", len(sent), trips, sent)
	}
	testkit.Equal(z.t, "Stats.Queries", int(z.Stats().Queries-counted), trips)
}

// outside writes a client's row in plain SQL.
func (z zone) outside(scope databucket.Scope, key, value string) {
	z.t.Helper()
	z.sql.Do("INSERT INTO data_buckets (`key`, character_id, value) VALUES (?, ?, ?) ON DUPLICATE KEY UPDATE value = ?", key, scope.ID(), value, value)
}

func (z zone) table() string {
	z.t.Helper()
	return z.sql.Text("SELECT `key`, value FROM data_buckets ORDER BY `key`, id")
}

// held starts f, and returns once trap has caught it. Calling finish lets f go
// on, and returns its error.
func held(t *testing.T, trap *wiretap.Trap, f func() error) (finish func() error) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case <-trap.Caught():
	case err := <-done:
		t.Fatalf("it ended without being caught: %v", err)
	case <-time.After(testkit.Patience):
		t.Fatal("it was never caught")
	}
	return func() error {
		trap.Release()
		return testkit.Receive(t, "the call's end", done)
	}
}

// together runs f in n forks at once.
func (z zone) together(n int, f func(i int, s *databucket.Store) error) {
	z.t.Helper()
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		s := z.fork().Store
		wg.Go(func() { errs[i] = f(i, s) })
	}
	wg.Wait()
	for _, err := range errs {
		must(z.t, err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func errOf2[T comparable](_ T, _ bool, err error) error { return err }

// session runs statements on a connection of its own, which stays open until end.
func (z zone) session(statements ...string) (end func()) {
	z.t.Helper()
	db := testkit.Connect(z.t, z.sql.DSN)
	db.SetMaxOpenConns(1)
	for _, statement := range statements {
		db.Do(statement)
	}
	end = sync.OnceFunc(func() {
		_, err := db.ExecContext(context.WithoutCancel(z.t.Context()), "ROLLBACK")
		must(z.t, errors.Join(err, db.Close()))
	})
	z.t.Cleanup(end)
	return end
}

// lockRows locks every row, as another program's transaction might.
func (z zone) lockRows() (unlock func()) {
	z.t.Helper()
	return z.session("START TRANSACTION", "SELECT id FROM data_buckets FORCE INDEX (PRIMARY) FOR UPDATE")
}

// A process is a row of the server's process list.
type process struct {
	ID      uint64         `db:"Id"`
	DB      sql.NullString `db:"db"`
	Command string         `db:"Command"`
	Info    sql.NullString `db:"Info"` // the statement's first 100 characters
}

// processes lists the other sessions in this database, the newest first.
func (z zone) processes() []process {
	z.t.Helper()
	// MySQL's information_schema.processlist fails while any statement has an emoji.
	const show = "SHOW PROCESSLIST"
	db := sqlx.NewDb(z.sql.DB, "mysql").Unsafe() // the servers have different columns
	config, err := mysql.ParseDSN(z.sql.DSN)
	must(z.t, err)
	var list []process
	testkit.Await(z.t, "the whole process list", func() bool {
		list = nil
		must(z.t, db.SelectContext(z.t.Context(), &list, show))
		// MariaDB hides the database and statement of a session that it cannot lock at once.
		return !slices.ContainsFunc(list, func(p process) bool { return p.Command == "Busy" })
	})
	slices.SortFunc(list, func(a, b process) int { return cmp.Compare(b.ID, a.ID) })
	return slices.DeleteFunc(list, func(p process) bool { return p.DB.String != config.DBName || p.Info.String == show })
}

// statements counts those that the server is running in this database, and that start with text.
// The server still lists a statement for a moment after its reply. So for an exact
// count, text must not also match a statement that has just been answered.
func (z zone) statements(text string) (n int) {
	z.t.Helper()
	for _, p := range z.processes() {
		if p.Info.Valid && strings.HasPrefix(p.Info.String, text) {
			n++
		}
	}
	return n
}

func (z zone) awaitStatements(text string, n int) {
	z.t.Helper()
	testkit.Await(z.t, fmt.Sprint(n, " statements that start with ", text), func() bool { return z.statements(text) == n })
}

// startBlocked starts a call, and returns once its statement that starts with text
// has been running for longer than it would without a lock in its way.
func (z zone) startBlocked(text string, call func() error) <-chan error {
	z.t.Helper()
	z.awaitStatements(text, 0) // so that an earlier statement is not taken for the call's
	done := make(chan error, 1)
	go func() { done <- call() }()
	for range 10 {
		z.awaitStatements(text, 1)
	}
	return done
}

// onBothTables runs a test on a plain table, and on one that gains triggers after Open.
func onBothTables(t *testing.T, test func(t *testing.T, z zone), opts ...databucket.Option) {
	t.Run("plain", func(t *testing.T) { test(t, newZone(t, opts...)) })
	t.Run("triggers", func(t *testing.T) {
		z := newZone(t, opts...)
		z.sql.AddTriggers()
		test(t, z)
	})
}

// caught returns once trap has its statement.
func caught(t *testing.T, trap *wiretap.Trap) {
	t.Helper()
	testkit.Receive(t, "the statement", trap.Caught())
}
