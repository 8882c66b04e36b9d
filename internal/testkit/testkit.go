// Package testkit has what the tests of several packages share.
package testkit

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/dbserver"
)

// Main runs a package's tests on one server, and fails if a goroutine is left.
func Main(m *testing.M) {
	removeSpares := dbserver.KeepSpares()
	code := buckettest.Run(m)
	if err := errors.Join(removeSpares(), goleak.Find()); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Must fails the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s = %#v, want %#v", what, got, want)
	}
}

// Is fails the test unless err wraps want and mentions each text.
func Is(tb testing.TB, err, want error, texts ...string) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Fatalf("error = %v, want %v", err, want)
	}
	if err != nil {
		Contains(tb, err.Error(), texts...)
	}
}

// Fails fails the test unless there is an error that mentions each text.
func Fails(tb testing.TB, err error, texts ...string) {
	tb.Helper()
	if err == nil {
		tb.Fatalf("no error, want one about %q", texts)
	}
	Contains(tb, err.Error(), texts...)
}

// Contains fails the test unless got has each text.
func Contains(tb testing.TB, got string, texts ...string) {
	tb.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			tb.Fatalf("no %q in:\n%s", text, got)
		}
	}
}

// Patience is how long a test waits for something that should happen at once.
const Patience = 30 * time.Second

// Await polls until done says true, and fails the test after Patience.
func Await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Receive returns the channel's next value, and fails the test after Patience.
func Receive[T any](tb testing.TB, what string, from <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		tb.Fatalf("waited %v for %s", Patience, what)
	}
	return value
}

// A DB is plain SQL on a test's database: an outside program.
type DB struct {
	*sql.DB
	DSN string
	tb  testing.TB
}

// Connect opens dsn until the test ends.
func Connect(tb testing.TB, dsn string) DB {
	tb.Helper()
	db, err := sql.Open("mysql", WithParams(dsn, "interpolateParams=true&autocommit=1"))
	Must(tb, err)
	tb.Cleanup(func() { Must(tb, db.Close()) })
	return DB{db, dsn, tb}
}

// WithParams adds options to a DSN.
func WithParams(dsn, params string) string {
	if strings.Contains(dsn[strings.LastIndex(dsn, "/"):], "?") {
		return dsn + "&" + params
	}
	return dsn + "?" + params
}

// Do runs a statement.
func (db DB) Do(query string, args ...any) {
	db.tb.Helper()
	_, err := db.ExecContext(db.tb.Context(), query, args...)
	Must(db.tb, err)
}

// Text returns a query's result, with | between columns and a line for each row.
func (db DB) Text(query string, args ...any) string {
	db.tb.Helper()
	rows, err := db.QueryContext(db.tb.Context(), query, args...)
	Must(db.tb, err)
	defer rows.Close()
	columns, err := rows.Columns()
	Must(db.tb, err)
	values, dest := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		dest[i] = &values[i]
	}
	var lines []string
	for rows.Next() {
		Must(db.tb, rows.Scan(dest...))
		texts := make([]string, len(values))
		for i, v := range values {
			texts[i] = v.String
			if !v.Valid {
				texts[i] = "NULL"
			}
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	Must(db.tb, rows.Err())
	return strings.Join(lines, "\n")
}

// IsMariaDB tells it from MySQL.
func (db DB) IsMariaDB() bool { return strings.Contains(db.Text("SELECT @@version"), "MariaDB") }

// Numbers returns a derived table whose column n counts from 0 to 10^digits - 1.
func Numbers(digits int) string {
	var sum, from []string
	for i, scale := 0, 1; i < digits; i, scale = i+1, scale*10 {
		sum = append(sum, fmt.Sprintf("%d * d%d.n", scale, i))
		from = append(from, fmt.Sprintf("(SELECT 0 AS n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION "+
			"SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9) AS d%d", i))
	}
	return "(SELECT " + strings.Join(sum, " + ") + " AS n FROM " + strings.Join(from, ", ") + ") AS numbers"
}

// NeedProgram is for a test that starts its own server. It skips the test for
// someone who has only a DSN, but never in CI.
func NeedProgram(tb testing.TB) {
	tb.Helper()
	if os.Getenv("DATABUCKET_TEST_DSN") != "" && os.Getenv("CI") == "" && !dbserver.Installed(tb.Context()) {
		tb.Skip("this test starts its own server, and no mariadbd or mysqld is installed")
	}
}

// Private returns the DSN of a migrated database on a server of the test's
// own, for tests that need other server settings.
func Private(tb testing.TB, flags ...string) string {
	tb.Helper()
	NeedProgram(tb)
	server, err := dbserver.StartQuick(tb.Context(), flags...)
	Must(tb, err)
	tb.Cleanup(func() { Must(tb, server.Stop()) })
	scratch, err := dbserver.NewMigrated(tb.Context(), server.DSN())
	Must(tb, err)
	return scratch.DSN
}

// Epoch is the Unix time at which a Clock starts.
const Epoch = 1_700_000_000

// A Clock moves only when it is told to.
type Clock struct{ elapsed atomic.Int64 }

// Now is for databucket.WithClock.
func (c *Clock) Now() time.Time { return time.Unix(Epoch, c.elapsed.Load()) }

// Advance moves the clock.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// Pair starts a primary and a replica of the test's own.
func Pair(tb testing.TB) *dbserver.Pair {
	tb.Helper()
	NeedProgram(tb)
	pair, err := dbserver.StartPair(tb.Context())
	Must(tb, err)
	tb.Cleanup(func() { Must(tb, pair.Stop()) })
	return pair
}
