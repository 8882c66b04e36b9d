package databucket_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func (z zone) readInTransaction(scope databucket.Scope, key string) {
	z.t.Helper()
	must(z.t, z.Transact(z.t.Context(), func(tx *databucket.Tx) error { return errOf2(tx.Get(scope, key)) }))
}

func TestAPlaceholderThatIsNotASCIILeavesMissesFree(t *testing.T) {
	z := newZone(t)
	z.load(alice)
	z.readInTransaction(alice, "王")
	z.readInTransaction(alice, "José")
	for _, next := range []func(){func() {}, z.refresh, func() { z.load(alice) }} {
		next()
		z.wantAt(0, alice, "gold", none, databucket.CachedOnly())
		z.wantAt(0, alice, "Jose", none, databucket.CachedOnly())
	}
	z.claim(alice, "Jose", "1", true)
	z.refresh()
	z.want(alice, "Jose", "1")
	z.want(alice, "José", "1")
}

// Some fake clocks start there.
func TestNoPlaceholderStaysUnderAClockAtTheStartOf1970(t *testing.T) {
	for _, now := range []time.Time{{}, time.Unix(0, 0), time.Unix(1, 0)} {
		z := newZone(t, databucket.WithClock(func() time.Time { return now }))
		z.load(alice)
		for _, scope := range []databucket.Scope{global, alice} {
			z.readInTransaction(scope, "flag")
			z.want(scope, "flag", none)
			is(t, errOf(z.Once(t.Context(), scope, "receipt", func(*databucket.Tx) error { return errBroken })), errBroken)
			ran, err := z.Once(t.Context(), scope, "receipt", pay)
			must(t, err)
			testkit.Equal(t, "ran", ran, true)
		}
	}
}

// If the row went, all who wait for it would race to insert it again, after each deletion.
func TestDeletingAKeyAfterARaceForItLeavesAPlaceholder(t *testing.T) {
	onBothTables(t, func(t *testing.T, z zone) {
		z.load(alice)
		remove := func() error {
			return z.Transact(t.Context(), func(tx *databucket.Tx) error {
				existed, err := tx.Delete(alice, "flag")
				if !existed {
					return errors.Join(err, errBroken)
				}
				return err
			})
		}
		finish := held(t, z.tap.HoldRequest("INSERT"), remove)
		z.outside(alice, "flag", "1")
		must(t, finish())
		testkit.Equal(t, "placeholders", z.sql.Text("SELECT `key` FROM data_buckets WHERE NOT "+noPlaceholder), "flag")
		z.wantAt(0, alice, "flag", none)
		z.costs(1, func() { z.claim(alice, "flag", "me", true) })

		must(t, remove())
		testkit.Equal(t, "rows without a race", z.sql.Text("SELECT COUNT(*) FROM data_buckets"), "0")
	})
}

func TestDeletingAKeyAfterALongWaitForItLeavesAPlaceholder(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithTimeout(14*time.Second)) // so the first wait is 2 s
	z.set(global, "flag", "1")
	unlock := z.lockRows()
	z.tap.HoldRequest("START").Release()
	finish := held(t, z.tap.HoldRequest("START"), func() error {
		return z.Transact(t.Context(), func(tx *databucket.Tx) error { return errOf(tx.Delete(global, "flag")) })
	})
	unlock()
	must(t, finish())
	testkit.Equal(t, "placeholders", z.sql.Text("SELECT `key` FROM data_buckets WHERE NOT "+noPlaceholder), "flag")
}

func TestACrowdedKeyKeepsItsRowUntilTheCrowdHasGone(t *testing.T) {
	z := newZone(t, databucket.WithMaxConns(1))
	z.sql.Do("CREATE TRIGGER deadlock_once BEFORE INSERT ON data_buckets FOR EACH ROW IF @lost IS NULL THEN " +
		"SET @lost = 1; SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END IF")
	z.readInTransaction(global, "flag")
	rowsAfterDeleting := func(key string) string {
		z.set(global, key, "1")
		must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error { return errOf(tx.Delete(global, key)) }))
		z.want(global, key, none)
		return z.sql.Text("SELECT COUNT(*) FROM data_buckets WHERE `key` = ?", key)
	}
	testkit.Equal(t, "rows of another key", rowsAfterDeleting("other"), "0")
	for range 2 {
		z.clock.Advance(10 * time.Second)
		testkit.Equal(t, "rows while it is in use", rowsAfterDeleting("flag"), "1")
	}
	z.clock.Advance(11 * time.Second)
	testkit.Equal(t, "rows afterwards", rowsAfterDeleting("flag"), "0")
}

func TestAKeyThatIsNotASCIIGivesNoPlaceholderToOtherOwners(t *testing.T) {
	z := newZone(t)
	buckets := []databucket.Bucket{{Scope: alice, Key: "é", Value: "1"}, {Scope: alice, Key: "e", Value: "2"}, {Scope: bob, Key: "k"}, {Scope: global, Key: "é"}}
	must(t, errOf(z.Restore(t.Context(), buckets, true)))
	z.want(alice, "é", "2")
	for _, statement := range z.tap.Sent() {
		if strings.HasPrefix(statement, "INSERT") && strings.Contains(statement, "NULL") && strings.Contains(statement, "'k'") {
			t.Errorf("a placeholder for Bob: %s", statement)
		}
	}
}
