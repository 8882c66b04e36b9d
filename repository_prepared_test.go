package databucket_test

import (
	"errors"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestPreparedReadsGiveWayAtTheLimit(t *testing.T) {
	t.Parallel()
	dsn := testkit.Private(t, "--max-prepared-stmt-count=1")
	z := openZone(t, dsn, databucket.WithPreparedReads())
	executed := func() string { return z.sql.Text("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'") }
	prepared := func(want bool) {
		t.Helper()
		before := executed()
		z.want(global, "K", "v")
		z.want(global, "missing", none)
		testkit.Equal(t, "prepared", executed() != before, want)
	}
	z.set(global, "k", "v")

	before := executed()
	openZone(t, dsn).want(global, "k", "v")
	testkit.Equal(t, "executions by default", executed(), before)

	prepared(true)
	z.wantAt(1, global, "k", "v")

	// A second connection needs a second statement, which the server refuses.
	finish := held(t, z.tap.HoldReply("UPDATE"), func() error { return z.Set(t.Context(), global, "j", "v") })
	prepared(false)
	must(t, finish())
	z.together(8, func(_ int, s *databucket.Store) (err error) {
		for range 20 {
			z.clock.Advance(time.Minute)
			err = errors.Join(err, errOf2(s.Get(t.Context(), global, "k")))
		}
		return err
	})
	// A shared read is never prepared.
	awaitTrue(t, "the sharing of reads to end", func() bool { return !z.SharingReads() })

	z.sql.Do("SET GLOBAL max_prepared_stmt_count = 100")
	z.clock.Advance(time.Minute)
	prepared(true)
}
