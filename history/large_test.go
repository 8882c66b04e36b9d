package history_test

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

// TestLargeHistory upgrades a long history, undoes a few of its records, and plans to undo all.
func TestLargeHistory(t *testing.T) {
	digits, records, doubled := 3, int64(1000), int64(30)
	if os.Getenv("DATABUCKET_TEST_LARGE") != "" {
		digits, records, doubled = 6, 1_000_000, 3000
	}
	w, ctx := oldWorld(t, buckettest.DSN(t)), t.Context()
	// The server sorts the chosen records before it sends the first.
	patient, err := history.Open(ctx, w.DSN, 20*time.Minute)
	must(t, err)
	t.Cleanup(func() { must(t, patient.Close()) })
	w.History = patient
	start := w.now()
	w.Do("INSERT INTO databucket_history (at, who, `key`, account_id, character_id, old_value, old_expires, new_value, new_expires) " +
		"SELECT UTC_TIMESTAMP(6), USER(), IF(n % 10, CONCAT('flag_', n % 97), CONCAT('lockout_', n DIV 100 + 1)), 0, IF(n % 10, n % 9973 + 1, 0), n, 0, REPEAT(n, 15), 0 FROM " +
		testkit.Numbers(digits) + " ORDER BY n")
	w.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT 'tokens', 10, n + 1 FROM "+testkit.Numbers(4)+" WHERE n < ?", doubled)
	bad := w.during(func() { w.Do("UPDATE data_buckets SET value = value * 2") })
	bad.Kind, bad.Key = databucket.KindClient, "tokens"
	w.Do("UPDATE data_buckets SET value = value + 5")

	var peak uint64
	steps := int64(0)
	progress := func(history.UndoStep) {
		if steps++; steps%(doubled/3) == 0 && steps%(records/10) < doubled {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			peak = max(peak, memory.HeapAlloc)
		}
	}
	options := history.UndoOptions{Subtract: true, Show: func(s history.UndoStep) error { progress(s); return nil }}
	timed := func(what string, work func()) {
		began := time.Now()
		peak, steps = 0, 0
		work()
		t.Logf("%s: %s, with at most %d kB in use", what, time.Since(began).Round(time.Millisecond), peak>>10)
		if peak > 32<<20 {
			t.Error("that is not under 32 MB")
		}
	}
	timed(fmt.Sprint("upgrade of ", records, " records"), func() { must(t, w.Enable(ctx)) })
	timed("one player's log", func() {
		testkit.Equal(t, "records", len(w.records(history.Filter{Player: &history.Player{Keys: []string{"2-*", "*_2"}}, Prefix: "lockout"})), 10)
	})
	timed(fmt.Sprint("undo of ", doubled), func() {
		totals, err := w.plan(bad, options).Apply(ctx, w.begin("gm"), progress)
		must(t, err)
		testkit.Equal(t, "totals", totals, history.UndoTotals{Undone: doubled, Owners: doubled})
		testkit.Equal(t, "steps of progress", steps, 2*doubled)
	})
	testkit.Equal(t, "balances", w.Text("SELECT DISTINCT value FROM data_buckets"), "15")
	timed("plan to undo everything", func() {
		w.plan(history.Filter{Since: start}, options)
		testkit.Equal(t, "steps of progress", steps, records+4*doubled)
	})
}
