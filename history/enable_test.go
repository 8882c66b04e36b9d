package history_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

// firstFormat returns the statements that make the table, the three triggers and the mark.
func firstFormat(t *testing.T) []string {
	t.Helper()
	text, err := os.ReadFile("testdata/4abca25.sql")
	must(t, err)
	return strings.Split(string(text), "\n$$\n")
}

// oldWorld is newWorld as the first format's release left it.
func oldWorld(t *testing.T, dsn string) world {
	t.Helper()
	w := connect(t, dsn)
	for _, statement := range firstFormat(t) {
		w.Do(statement)
	}
	return w
}

func (w world) status() history.Status {
	w.t.Helper()
	s, err := w.Status(w.t.Context())
	must(w.t, err)
	return s
}

// enable tries again when the game has kept the table for a second, as an operator would.
func (w world) enable() {
	w.t.Helper()
	err := w.Enable(w.t.Context())
	for try := 0; try < 30 && err != nil && strings.Contains(err.Error(), "try again"); try++ {
		err = w.Enable(w.t.Context())
	}
	must(w.t, err)
}

// play runs a function over and over, until the returned one is called.
func (w world) play(turn func(ctx context.Context, n int) error) (stop func() (turns int)) {
	stopped, cancel := context.WithCancel(w.t.Context())
	begun, done := make(chan struct{}), make(chan int, 1)
	go func() {
		n := 0
		for ; n == 0 || stopped.Err() == nil; n++ {
			if err := turn(context.WithoutCancel(stopped), n); err != nil {
				w.t.Error(err)
				cancel()
			}
			if n == 0 {
				close(begun)
			}
		}
		done <- n
	}()
	<-begun
	stop = sync.OnceValue(func() int {
		cancel()
		return <-done
	})
	w.t.Cleanup(func() { stop() })
	return stop
}

var soandso = history.Player{
	Scopes: []databucket.Scope{alice, databucket.Bot(7)},
	Keys:   []string{"42-*", "42_*", "*-42", "*_42", "Soandso-*", "Soandso_*", "*-Soandso", "*_Soandso"},
}

func (w world) asksForTheUpgrade() {
	w.t.Helper()
	ctx, f := w.t.Context(), history.Filter{Since: w.now()}
	second := func(_ any, err error) error { return err }
	for _, err := range []error{
		second(w.CountRecords(ctx, f)), second(w.Records(ctx, []int64{1})), second(w.Operations(ctx, 0, 1)), second(w.PlanUndo(ctx, f, plain)),
		second(w.restore(f, time.Time{}, func() {})), second(w.Prune(ctx, f.Since, nil)), second(w.Erase(ctx, history.Operation{}, soandso, nil)),
	} {
		testkit.Is(w.t, err, history.ErrOutdated, "history enable")
	}
}

func TestTheFirstFormatIsReadAfterItsUpgrade(t *testing.T) {
	t.Parallel()
	w, ctx := oldWorld(t, buckettest.DSN(t)), t.Context()
	testkit.Equal(t, "outdated", w.status().Outdated, true)
	testkit.Equal(t, "operation", w.begin("gm").ID, 0)
	start := w.now()
	w.set(alice, "tokens", "10")
	w.set(databucket.Global(), "lockout_42", "1")
	w.set(databucket.Global(), "lockout_43", "1")
	bad := w.during(func() { w.set(alice, "tokens", "20") })
	w.set(alice, "tokens", "25")
	w.asksForTheUpgrade()

	must(t, w.Enable(ctx))
	testkit.Equal(t, "outdated", w.status().Outdated, false)
	testkit.Equal(t, "log", w.log(history.Filter{Player: &soandso}), "client:42 tokens ->10, global lockout_42 ->1, client:42 tokens 10>20, client:42 tokens 20>25")
	testkit.Equal(t, "undo", w.undo(bad, subtract), "tokens 25>15 difference subtracted")
	const shape = "SELECT column_name, column_type, column_default, collation_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'databucket_history' " +
		"UNION ALL SELECT index_name, seq_in_index, column_name, non_unique FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = 'databucket_history' ORDER BY 1, 2"
	testkit.Equal(t, "table", w.Text(shape), newWorld(t, buckettest.DSN(t)).Text(shape))
	_, err := w.restore(history.Filter{Since: start}, time.Time{}, func() {})
	must(t, err)
	testkit.Equal(t, "rows", w.rows(), "")
}

func TestUpgradeMissesAndRepeatsNoChange(t *testing.T) {
	t.Parallel()
	w := oldWorld(t, buckettest.DSN(t))
	w.Do("INSERT INTO data_buckets (`key`, value) SELECT CONCAT(n, '-flag'), 1 FROM " + testkit.Numbers(4) + " WHERE n < 1200")
	// A trigger that is more than a second newer than the mark is taken for a gap.
	w.Do("DO SLEEP(1.1)")
	since := w.status().Since
	stop := w.play(func(ctx context.Context, n int) error {
		_, err := w.ExecContext(ctx, []string{"INSERT INTO data_buckets (`key`, value, character_id) VALUES ('k', ?, 43)",
			"UPDATE data_buckets SET value = ? WHERE character_id = 43", "DELETE FROM data_buckets WHERE character_id = 43 AND ? > 0"}[n%3], n)
		return err
	})
	w.enable()
	turns, records := stop(), w.records(history.Filter{Scope: bob})
	testkit.Equal(t, "records", len(records), turns)
	for n, r := range records {
		testkit.Equal(t, "value", r.New.Value, []string{strconv.Itoa(n), strconv.Itoa(n), ""}[n%3])
	}
	testkit.Equal(t, "since", w.status().Since, since)
	testkit.Equal(t, "log", w.log(history.Filter{Player: &history.Player{Keys: []string{"42-*", "1199-*"}}}), "global 42-flag ->1, global 1199-flag ->1")
	op := w.begin("gm")
	must(t, w.as(op).Set(t.Context(), alice, "k", "1"))
	testkit.Equal(t, "labelled", w.log(history.Filter{Operation: op.ID}), "client:42 k ->1")
}

func TestAnUpgradeThatIsCutShortLosesNothing(t *testing.T) {
	t.Parallel()
	w, ctx := oldWorld(t, buckettest.DSN(t)), t.Context()
	since := w.status().Since
	// A reader of data_buckets lets the columns be added, and holds up the triggers.
	backup, err := w.BeginTx(ctx, nil)
	must(t, err)
	_, err = backup.ExecContext(ctx, "SELECT COUNT(*) FROM data_buckets")
	must(t, err)
	testkit.Fails(t, w.Enable(ctx), "try again")
	must(t, backup.Rollback())
	w.set(databucket.Global(), "42-flag", "1")
	testkit.Equal(t, "status", fmt.Sprint(w.status().Since, w.status().Outdated), fmt.Sprint(since, true))
	must(t, w.Enable(ctx))
	testkit.Equal(t, "status", fmt.Sprint(w.status().Since, w.status().Outdated), fmt.Sprint(since, false))
	testkit.Equal(t, "log", w.log(history.Filter{Player: &soandso}), "global 42-flag ->1")
}

// A backup of one of the two tables can bring back the first format of just that one.
func TestMixedFormats(t *testing.T) {
	t.Parallel()
	w, old := newWorld(t, buckettest.DSN(t)), firstFormat(t)
	w.Do("DROP TRIGGER databucket_history_insert")
	w.Do(old[1])
	w.set(databucket.Global(), "42-flag", "1")
	w.set(databucket.Global(), "43-flag", "1")
	testkit.Equal(t, "outdated", w.status().Outdated, true)
	w.asksForTheUpgrade()
	must(t, w.Enable(t.Context()))
	testkit.Equal(t, "log", w.log(history.Filter{Player: &soandso}), "global 42-flag ->1")
	testkit.Equal(t, "outdated", w.status().Outdated, false)

	w.Do("DROP TABLE databucket_history")
	w.Do(old[0])
	w.Do(old[4])
	w.set(alice, "unrecorded", "1")
	_, err := w.restore(history.Filter{Since: w.now()}, time.Time{}, func() {})
	testkit.Is(t, err, history.ErrNotCovered, "older than its triggers")
	must(t, w.Enable(t.Context()))
	w.set(alice, "k", "1")
	testkit.Equal(t, "log", w.log(history.Filter{}), "client:42 k ->1")
}
