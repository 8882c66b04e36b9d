package history_test

import (
	"errors"
	"fmt"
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

func (w world) begin(author string) history.Operation {
	w.t.Helper()
	op, err := w.Begin(w.t.Context(), author, "because of "+author, "test")
	must(w.t, err)
	return op
}

// as returns a store whose writes are op's.
func (w world) as(op history.Operation) *databucket.Store {
	w.t.Helper()
	store, err := databucket.Open(w.t.Context(), w.DSN, databucket.WithRefreshInterval(0), databucket.WithLogger(nil), databucket.WithTimeout(patience), databucket.WithConnector(op.Connector))
	must(w.t, err)
	w.t.Cleanup(func() { must(w.t, store.Close()) })
	return store
}

func (w world) records(f history.Filter) (records []history.Record) {
	w.t.Helper()
	for r, err := range w.Log(w.t.Context(), f) {
		must(w.t, err)
		records = append(records, r)
	}
	return records
}

func TestOperationsAreListedNewestFirst(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, testkit.WithParams(buckettest.DSN(t), "charset=latin1")), t.Context()
	first, idle, second := w.begin("Zoë '🎲'"), w.begin("idle"), w.begin("gm")
	early := w.as(first)
	must(t, early.SetMany(ctx, alice, map[string]string{"a": "1", "b": "1"}))
	w.set(alice, "c", "1")
	must(t, w.as(second).Set(ctx, bob, "a", "1"))
	must(t, early.Set(ctx, alice, "a", "2"))

	var listed []string
	for cursor := int64(0); ; {
		page, err := w.Operations(ctx, cursor, 1)
		must(t, err)
		if len(page) == 0 {
			break
		}
		op := page[0]
		listed, cursor = append(listed, fmt.Sprint(op.ID, "|", op.Author, "|", op.Reason, "|", op.Command, "|", op.Records)), op.Cursor
	}
	testkit.Equal(t, "operations", strings.Join(listed, "\n"),
		fmt.Sprintf("%d|gm|because of gm|test|1\n%d|Zoë '🎲'|because of Zoë '🎲'|test|3", second.ID, first.ID))
	_, err := w.Operation(ctx, idle.ID)
	testkit.Is(t, err, history.ErrNotFound)
	testkit.Equal(t, "log", w.log(history.Filter{Operation: second.ID}), "client:43 a ->1")
	testkit.Equal(t, "by author", len(w.records(history.Filter{Who: "ZOË '🎲'"})), 3)

	_, err = w.Begin(ctx, "gm", strings.Repeat("é", 501), "")
	testkit.Fails(t, err, "reason has 501 characters")
	_, err = w.Begin(ctx, "\xff", "", "")
	testkit.Fails(t, err, "author is not UTF-8")
	must(t, w.Disable(ctx))
	testkit.Equal(t, "id with history off", w.begin("gm").ID, 0)
}

func TestAnOperationSaysHowMuchOfItIsUndone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	bonus, undo := w.begin("bonus"), w.begin("undo")
	must(t, w.as(bonus).SetMany(t.Context(), alice, map[string]string{"a": "1", "b": "1", "c": "1"}))
	check := func(want string) {
		t.Helper()
		listed, err := w.Operations(t.Context(), 0, 10)
		must(t, err)
		var got string
		for _, op := range listed {
			got += fmt.Sprint(op.Author, " ", op.Undone, "/", op.Records, " ")
		}
		testkit.Equal(t, "operations", got, want)
	}
	check("bonus 0/3 ")
	w.undoAs(undo, history.Filter{Operation: bonus.ID}, plain)
	check("undo 0/3 bonus 3/3 ")
	w.undoAs(w.begin("redo"), history.Filter{Operation: undo.ID, Key: "a"}, plain)
	check("redo 0/1 undo 1/3 bonus 2/3 ")
}

// Each record's value or owner says whose it must be.
func TestLabelsStayWithTheirOperation(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, buckettest.DSN(t)), t.Context()
	start := w.now()
	var group sync.WaitGroup
	for n := range uint64(12) {
		scope, write, undo := databucket.Client(n+1), w.begin(fmt.Sprint("write ", n+1)), w.begin(fmt.Sprint("undo ", n+1))
		store := w.as(write)
		group.Go(func() {
			defer store.Close()
			for i := range 3 {
				if err := store.Set(ctx, scope, strconv.Itoa(i), "1"); err != nil {
					t.Error(err)
				}
			}
			plan, err := w.PlanUndo(ctx, history.Filter{Operation: write.ID}, history.UndoOptions{})
			if err == nil {
				_, err = plan.Apply(ctx, undo, nil)
				err = errors.Join(err, plan.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	records := w.records(history.Filter{})
	testkit.Equal(t, "records", len(records), 72)
	for _, r := range records {
		testkit.Equal(t, "author", r.Author, fmt.Sprint(map[bool]string{true: "write ", false: "undo "}[r.New.Exists], r.Scope.ID()))
	}
	// The pool's connections have all had labels by now.
	w.set(alice, "k", "1")
	_, err := w.restore(history.Filter{Since: start}, time.Time{}, func() {})
	must(t, err)
	for _, r := range w.records(history.Filter{Scope: alice}) {
		testkit.Equal(t, "label", fmt.Sprint(r.Operation, r.Author, r.Reason), "0")
	}
}

func TestAnyToolCanLabelAndNoLabelStopsAWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.SetMaxOpenConns(1)
	w.Do("INSERT INTO data_buckets (`key`, value) VALUES ('k', 'start')")
	for i, c := range []struct{ set, want string }{
		{"@databucket_reason = NULL", "0||"},
		{"@databucket_author = 'editor', @databucket_reason = 'ticket 7'", "0|editor|ticket 7"},
		{"@databucket_operation = 1234567890, @databucket_author = 7", "1234567890|7|"},
		{"@databucket_operation = '99', @databucket_author = _latin1 X'5a6feb'", "99|Zoë|"},
		{"@databucket_author = 'Zoë 🎲'", "0|Zoë 🎲|"},
		{"@databucket_author = REPEAT('é', 70000), @databucket_reason = 1.5", "0|" + strings.Repeat("é", 100) + "|1.5"},
		{"@databucket_operation = 'deploy', @databucket_reason = 'kept'", "0||kept"},
		{"@databucket_reason = 'kept', @databucket_command = X'ff80'", "0||kept"},
		{"@databucket_reason = NULL", "0||"},
	} {
		w.Do("SET @databucket_operation = NULL, @databucket_author = NULL, @databucket_reason = NULL, @databucket_command = NULL")
		w.Do("SET " + c.set)
		w.Do("UPDATE data_buckets SET value = ?", i)
		r := w.records(history.Filter{})[i+1]
		testkit.Equal(t, c.set, fmt.Sprint(r.Operation, "|", r.Author, "|", r.Reason), c.want)
	}
}

func TestPruneSplitsNoOperation(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, buckettest.DSN(t)), t.Context()
	endless, earlier, overlapping, running := w.as(w.begin("endless")), w.as(w.begin("earlier")), w.as(w.begin("overlapping")), w.as(w.begin("running"))
	var cutoff time.Time
	for i, store := range []*databucket.Store{endless, earlier, overlapping, running, overlapping, running, endless} {
		if i == 5 {
			cutoff = w.now()
		}
		must(t, store.Set(ctx, alice, "k", strconv.Itoa(i)))
	}
	w.Do("UPDATE databucket_history SET at = at - INTERVAL 25 HOUR WHERE new_value = '0'")
	n, err := w.Count(ctx, cutoff)
	must(t, err)
	deleted, err := w.Prune(ctx, cutoff, nil)
	must(t, err)
	testkit.Equal(t, "counted and deleted", fmt.Sprint(n, deleted), "2 2")
	testkit.Equal(t, "kept", w.Text("SELECT GROUP_CONCAT(new_value ORDER BY id) FROM databucket_history WHERE id > 0"), "2,3,4,5,6")
}
