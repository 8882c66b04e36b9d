package databucket_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestSweepsKeepTheCacheRight(t *testing.T) {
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
	z := newZone(t)
	z.set(global, "a", "old", databucket.TTL(-time.Second))
	z.set(global, "b", "old", databucket.TTL(-time.Second))
	finish := held(t, z.tap.HoldRequest("DELETE"), func() error { return errOf(z.Purge(t.Context())) })
	z.set(global, "a", "renewed", databucket.TTL(time.Hour))
	must(t, finish())
	testkit.Equal(t, "table", z.table(), "a|renewed")
}

func TestPurgeMakesNoDeadlockVictims(t *testing.T) {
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
