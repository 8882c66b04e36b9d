package databucket_test

import (
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

func TestRestore(t *testing.T) {
	var clock testkit.Clock
	db := testkit.Connect(t, buckettest.DSN(t))
	s, err := databucket.Open(t.Context(), db.DSN, databucket.WithClock(clock.Now), databucket.WithRefreshInterval(0))
	must(t, err)
	defer s.Close()
	db.Do("INSERT INTO data_buckets (`key`, character_id, value, expires) VALUES ('live', ?, 'old', ?), ('over', ?, 'old', ?), ('kept', 0, 'old', 0)",
		alice.ID(), testkit.Epoch, alice.ID(), testkit.Epoch-1)
	must(t, s.Load(t.Context(), alice))
	buckets := []databucket.Bucket{
		{Scope: alice, Key: "LIVE", Value: "new"},
		{Scope: alice, Key: "over", Value: "new", Expires: time.Unix(testkit.Epoch+5, 0)},
		{Scope: databucket.Global(), Key: "kept", Value: "late", Expires: time.Unix(testkit.Epoch-1, 0)},
		{Scope: databucket.Zone(1, 2), Key: ".a.b", Value: ""},
	}
	restore := func(overwrite bool, written int64, rows string) {
		t.Helper()
		n, err := s.Restore(t.Context(), buckets, overwrite)
		must(t, err)
		testkit.Equal(t, "written", n, written)
		testkit.Equal(t, "rows", db.Text("SELECT `key`, value, expires FROM data_buckets ORDER BY id"), rows)
	}
	const rest = "\nover|new|1700000005\nkept|old|0\n.a.b||0"
	restore(false, 2, "live|old|1700000000"+rest)
	wantFrom(t, s, "live", "old")
	wantFrom(t, s, "over", "new")
	restore(true, 1, "live|new|0"+rest)
	wantFrom(t, s, "live", "new")

	bad := databucket.Bucket{Scope: alice, Key: "bad", Value: "\xff"}
	must(t, s.Check(buckets[3]))
	testkit.Is(t, s.Check(bad), databucket.ErrInvalidValue)
	_, err = s.Restore(t.Context(), []databucket.Bucket{{Scope: alice, Key: "good"}, bad}, true)
	testkit.Is(t, err, databucket.ErrInvalidValue, `"bad"`)
	testkit.Equal(t, "rows", db.Text("SELECT COUNT(*) FROM data_buckets"), "4")
}
