package databucket_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// These tests wait for the server's own timers, so they run side by side.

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
