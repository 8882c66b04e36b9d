package history_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

var plain, subtract = history.UndoOptions{}, history.UndoOptions{Subtract: true}

func describe(s history.UndoStep) string {
	return strings.TrimSpace(fmt.Sprint(s.Record.Key, " ", show(s.Now), ">", show(s.Then), " ", s.Outcome, " ", strings.Join(s.LeftPaths, " ")))
}

func (w world) plan(f history.Filter, o history.UndoOptions) *history.Undo {
	w.t.Helper()
	u, err := w.PlanUndo(w.t.Context(), f, o)
	must(w.t, err)
	w.t.Cleanup(func() { must(w.t, u.Close()) })
	return u
}

func (w world) apply(u *history.Undo, op history.Operation) string {
	w.t.Helper()
	var steps []string
	_, err := u.Apply(w.t.Context(), op, func(s history.UndoStep) { steps = append(steps, describe(s)) })
	must(w.t, err)
	return strings.Join(steps, ", ")
}

// undo plans and applies, checks that the two agree, and returns the plan.
func (w world) undo(f history.Filter, o history.UndoOptions) string {
	w.t.Helper()
	return w.undoAs(w.begin("undo"), f, o)
}

func (w world) undoAs(op history.Operation, f history.Filter, o history.UndoOptions) string {
	w.t.Helper()
	var steps, writes []string
	o.Show = func(s history.UndoStep) error {
		if steps = append(steps, describe(s)); s.Outcome.Writes() {
			writes = append(writes, describe(s))
		}
		return nil
	}
	testkit.Equal(w.t, "applied", w.apply(w.plan(f, o), op), strings.Join(writes, ", "))
	return strings.Join(steps, ", ")
}

// put stores a state, written as show writes it.
func (w world) put(key, state string) {
	w.t.Helper()
	if state == "-" {
		w.Do("DELETE FROM data_buckets WHERE `key` = ?", key)
		return
	}
	value, expires, _ := strings.Cut(state, "@")
	w.Do("INSERT INTO data_buckets (`key`, value, expires, character_id) VALUES (?, ?, ?, 42) ON DUPLICATE KEY UPDATE value = ?, expires = ?",
		key, value, "0"+expires, value, "0"+expires)
}

// state is the opposite of put.
func (w world) state(key string) string {
	return w.Text("SELECT COALESCE(MAX(CONCAT(value, IF(expires, CONCAT('@', expires), ''))), '-') FROM data_buckets WHERE `key` = ?", key)
}

// during returns the filter for what happens while change runs.
func (w world) during(change func()) history.Filter {
	w.t.Helper()
	since := w.now()
	change()
	return history.Filter{Since: since, Until: w.now()}
}

func (w world) values() string {
	return w.Text("SELECT GROUP_CONCAT(`key`, '=', value ORDER BY `key`, character_id SEPARATOR ' ') FROM data_buckets")
}

func TestUndoRules(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	const day1, day2, day3 = "@4000000001", "@4000000002", "@4000000003"
	big := strings.Repeat("x", 40000)
	for i, c := range []struct {
		old, new, now string
		options       history.UndoOptions
		then, outcome string
	}{
		{"a", "b", "b", plain, "a", "put back"},
		{"-", "b", "b", plain, "-", "put back"},
		{"", "-", "-", plain, "", "put back"},
		{"a" + day1, "a", "a", plain, "a" + day1, "put back"},
		{"a", "b", "B", plain, "B", "changed again"},
		{"a", "b", "b" + day1, plain, "b" + day1, "changed again"},
		{"a", "-", "c", plain, "c", "changed again"},
		{"a", "b", "-", plain, "-", "changed again"},
		{"a", "a@5", "-", plain, "a", "put back"},
		{"a@5", "b", "b", plain, "-", "put back"},
		{"a@5", "-", "c", plain, "c", "nothing to undo"},
		{"-", "a@5", "c", plain, "c", "nothing to undo"},

		{"10", "20", "25", plain, "25", "changed again, and subtracting was not asked for"},
		{"10", "20", "25", subtract, "15", "difference subtracted"},
		{"10", "20", "10", subtract, "0", "difference subtracted"},
		{"10", "20", "9", subtract, "9", "would fall below zero"},
		{"10", "0", "3", subtract, "13", "difference subtracted"},
		{"10", "0", "9223372036854775800", subtract, "9223372036854775800", "would be too large"},
		{"10", "20", "025", subtract, "025", "changed again"},
		{"10", "20", "25.0", subtract, "25.0", "changed again"},
		{"-", "20", "25", subtract, "5", "difference subtracted"},
		{"-", "20", "19", subtract, "19", "would fall below zero"},
		{"50@5", "1", "3", subtract, "2", "difference subtracted"},
		{"500", "-", "2", subtract, "502", "difference subtracted"},
		{"500", "-", "2", plain, "2", "changed again, and subtracting was not asked for"},
		{"500" + day1, "-", "2", subtract, "502", "difference subtracted"},
		{"500", "-", "2" + day1, subtract, "502" + day1, "difference subtracted"},
		{"10", "20", "-", subtract, "-", "changed again"},
		{"10" + day1, "20" + day2, "25" + day2, subtract, "15" + day1, "difference subtracted"},
		{"10" + day1, "20" + day2, "25" + day3, subtract, "15" + day3, "difference subtracted"},
		{"10" + day1, "10" + day2, "15" + day3, subtract, "15" + day3, "changed again"},

		{`{"a":1}`, `{"a":2}`, `{"a":2,"b":1.50}`, plain, `{"a":1,"b":1.50}`, "paths put back"},
		{`{"f":{"air":"1"}}`, `{"f":{}}`, `{"f":{"fire":"1"}}`, plain, `{"f":{"air":"1","fire":"1"}}`, "paths put back"},
		{`{}`, `{"f":{"air":"1"}}`, `{"f":{"air":"1","fire":"1"}}`, plain, `{"f":{"fire":"1"}}`, "paths put back"},
		{`{}`, `{"f":{"air":"1"}}`, `{"f":{"air":"1"},"g":1}`, plain, `{"g":1}`, "paths put back"},
		{`{"a.b":[1]}`, `{"a.b":[1,2]}`, `{"a":{"b":1},"a.b":[1,2]}`, plain, `{"a":{"b":1},"a.b":[1]}`, "paths put back"},
		{`{"a":1,"b":1}`, `{"a":2,"b":2}`, `{"a":2,"b":3}`, plain, `{"a":1,"b":3}`, "some paths changed again b"},
		{`{"a":"x"}`, `{"a":"y"}`, `{"a":"z"}`, subtract, `{"a":"z"}`, "changed again a"},
		{`{"f":{"a":1}}`, `{"f":{"a":2}}`, `{"f":"gone"}`, plain, `{"f":"gone"}`, "changed again f"},
		{`{"a":"10","b":10}`, `{"a":"20","b":20}`, `{"a":"25","b":25}`, subtract, `{"a":"15","b":15}`, "paths put back"},
		{`{"a":10}`, `{"a":20}`, `{"a":5}`, subtract, `{"a":5}`, "would fall below zero a"},
		{`{"a":1}` + day1, `{"a":1}`, `{"a":2}`, plain, `{"a":2}` + day1, "paths put back"},
		{`{ "a":1}`, `{"a":1}`, `{"a":2}`, plain, `{"a":2}`, "nothing to undo"},
		{`{"a":"` + big + `"}`, `{}`, `{"b":"` + big + `"}`, plain, `{"b":"` + big + `"}`, "would be too large"},
		{`{"a":500,"b":1}`, `{"b":1}`, `{"a":2,"b":1}`, subtract, `{"a":502,"b":1}`, "paths put back"},
		{`{"a":500}`, `{}`, `{"a":"0"}`, plain, `{"a":"0"}`, "changed again a"},
		{`{"a":"x"}`, `{}`, `{"a":"0"}`, subtract, `{"a":"0"}`, "changed again a"},
		{`{}`, `{"f":{"a":20}}`, `{"f":{"a":25}}`, subtract, `{"f":{"a":5}}`, "paths put back"},
		{`{"a":500,"b":1}`, "-", `{"a":2}`, subtract, `{"a":502,"b":1}`, "paths put back"},
		{`{"a":500,"b":1}`, "-", `{"a":2}`, plain, `{"a":2}`, "changed again, and subtracting was not asked for a"},
		{"-", `{"a":1}`, `{"a":1,"b":1}`, plain, `{"b":1}`, "paths put back"},
		{"-", `{"a":1}`, `{"a":1}` + day1, plain, "-", "paths put back"},
		{`{"a":1}`, `{"a":2}`, `[2]`, plain, `[2]`, "changed again"},
	} {
		key := fmt.Sprint("case", i)
		w.put(key, c.old)
		f := w.during(func() { w.put(key, c.new) })
		w.put(key, c.now)
		testkit.Equal(t, "plan", w.undo(f, c.options), key+" "+c.now+">"+c.then+" "+c.outcome)
		testkit.Equal(t, key, w.state(key), c.then)
	}
}

func TestNoRecordIsUndoneTwice(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.put("n", "100")
	bad := w.during(func() { w.put("n", "110") })
	w.put("n", "115")
	undo, redo := w.begin("undo"), w.begin("redo")
	stale := w.plan(bad, subtract)
	testkit.Equal(t, "undo", w.undoAs(undo, bad, subtract), "n 115>105 difference subtracted")
	testkit.Equal(t, "an older plan", w.apply(stale, w.begin("late")), "n 105>105 already undone")
	testkit.Equal(t, "again", w.undo(bad, subtract), "n 105>105 already undone")
	testkit.Equal(t, "marked", w.records(bad)[0].Undone, true)
	testkit.Equal(t, "redo", w.undoAs(redo, history.Filter{Operation: undo.ID}, plain), "n 105>115 put back")
	testkit.Equal(t, "marked", w.records(bad)[0].Undone, false)
	testkit.Equal(t, "undo after the redo", w.undo(bad, plain), "n 115>105 put back")
	testkit.Equal(t, "the redo went with it", w.undo(history.Filter{Operation: redo.ID}, subtract), "n 105>105 already undone")

	// A window without an end also holds the first run's own records.
	open := history.Filter{Since: w.now()}
	w.put("n", "1")
	w.put("n", "2")
	testkit.Equal(t, "window", w.undo(open, subtract), "n 2>1 put back, n 1>105 put back")
	testkit.Equal(t, "window again", w.undo(open, subtract), "n 105>105 made by an undo, n 105>105 already undone, n 105>105 made by an undo, n 105>105 already undone")
	testkit.Equal(t, "values", w.values(), "n=105")
}

// An hour later, "the last two hours" have the undo and no longer the damage.
func TestASpanNeverTakesAnUndosOwnRecords(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.put("n", "10")
	bad := w.during(func() { w.put("n", "20") })
	w.undoAs(history.Operation{}, bad, plain)
	testkit.Equal(t, "later", w.undo(history.Filter{Since: bad.Until}, subtract), "n 10>10 made by an undo")
	testkit.Equal(t, "totals", w.plan(history.Filter{Since: bad.Until}, plain).Totals(), history.UndoTotals{Skipped: 1})
	testkit.Equal(t, "values", w.values(), "n=10")
}

func TestUndosAtOnceSubtractOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.put("gone", "1")
	w.put("n", "100")
	bad := w.during(func() { w.put("gone", "-"); w.put("n", "110") })
	w.put("n", "115")
	var group sync.WaitGroup
	for _, u := range []*history.Undo{w.plan(bad, subtract), w.plan(bad, subtract), w.plan(bad, subtract), w.plan(bad, subtract)} {
		group.Go(func() {
			if _, err := u.Apply(t.Context(), history.Operation{}, nil); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	testkit.Equal(t, "values", w.values(), "gone=1 n=105")
}

func TestUndoAppliesOnlyWhatItPlanned(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	each := func(values ...string) {
		for i, key := range []string{"flag", "json", "left", "n"} {
			w.put(key, values[i])
		}
	}
	each("a", `{"a":1}`, "a", "10")
	bad := w.during(func() { each("b", `{"a":2}`, "b", "20") })
	w.put("left", "c")
	u := w.plan(history.Filter{Since: bad.Since, Until: bad.Until}, subtract)
	testkit.Equal(t, "totals", u.Totals(), history.UndoTotals{Undone: 3, Left: 1, Owners: 1})
	each("c", `{"a":2,"b":1}`, "b", "25")
	totals, err := u.Apply(t.Context(), w.begin("gm"), nil)
	must(t, err)
	testkit.Equal(t, "totals", totals, history.UndoTotals{Undone: 2, Left: 1, Owners: 1})
	testkit.Equal(t, "values", w.values(), `flag=c json={"a":1,"b":1} left=b n=15`)
}

func TestUndoIsAllOrNothingForAnOwnerAndCanBeResumed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	u := w.plan(w.during(w.fillTwoTransactions), plain)
	w.Do("CREATE TRIGGER guard BEFORE DELETE ON data_buckets FOR EACH ROW IF OLD.character_id = 43 AND OLD.`key` = 'z' THEN SIGNAL SQLSTATE '45000'; END IF")
	totals, err := u.Apply(t.Context(), w.begin("gm"), nil)
	testkit.Fails(t, err, "1644")
	testkit.Equal(t, "totals", totals, history.UndoTotals{Undone: 250, Owners: 1})
	testkit.Equal(t, "rows", w.Text("SELECT character_id, COUNT(*) FROM data_buckets GROUP BY 1"), "43|251")
	w.Do("DROP TRIGGER guard")
	totals, err = u.Apply(t.Context(), w.begin("gm"), nil)
	must(t, err)
	testkit.Equal(t, "again", totals, history.UndoTotals{Undone: 251, Skipped: 250, Owners: 1})
}

func TestUndoOfChosenRecords(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, buckettest.DSN(t)), t.Context()
	f := w.during(func() {
		w.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id) VALUES ('a', 1, 42, 0), ('b', 1, 42, 0), ('c', 1, 42, 0), ('two', 1, 42, 7)")
	})
	records := w.records(f)
	byID := func(ids ...int64) string {
		var gone string
		u, err := w.PlanUndoRecords(ctx, ids, history.UndoOptions{Show: func(s history.UndoStep) error {
			if s.Outcome == history.Gone {
				gone += fmt.Sprint(s.Record.ID, " is gone; ")
			}
			return nil
		}})
		must(t, err)
		testkit.Equal(t, "left", int(u.Totals().Left), strings.Count(gone, ";"))
		defer func() { must(t, u.Close()) }()
		return gone + w.apply(u, w.begin("gm"))
	}
	testkit.Equal(t, "none", byID(), "")
	testkit.Equal(t, "the mark", byID(-1), "-1 is gone; ")
	testkit.Equal(t, "one, twice, and one that is erased", byID(records[0].ID, 999, records[0].ID), "999 is gone; a 1>- put back")
	testkit.Equal(t, "except", w.undo(f, history.UndoOptions{Except: []int64{records[1].ID}}),
		"a ->- already undone, c 1>- put back, two 1>1 the row has no single owner, or no key")

	_, err := w.PlanUndo(ctx, history.Filter{Scope: alice}, plain)
	testkit.Is(t, err, history.ErrInvalid, "needs an operation, or a time")
	_, err = w.PlanUndo(ctx, history.Filter{Since: f.Until, Until: f.Since}, plain)
	testkit.Fails(t, err, "ends before it begins")
	_, err = w.PlanUndo(ctx, history.Filter{Operation: 5}, plain)
	testkit.Is(t, err, history.ErrNotFound, "operation 5")
	_, err = w.PlanUndo(ctx, f, history.UndoOptions{Show: func(history.UndoStep) error { return context.Canceled }})
	testkit.Is(t, err, context.Canceled)

	u := w.plan(f, plain)
	must(t, w.Disable(ctx))
	_, err = u.Apply(ctx, history.Operation{}, nil)
	testkit.Is(t, err, history.ErrNotCovered, "not recording")
	_, err = w.PlanUndo(ctx, f, plain)
	testkit.Is(t, err, history.ErrNotCovered, "not recording")
	_, err = w.Prune(ctx, w.now(), nil)
	must(t, err)
	testkit.Equal(t, "after a prune", w.apply(u, history.Operation{}), "->- its record has been erased or pruned")
	testkit.Equal(t, "values", w.values(), "b=1 two=1")
	testkit.Equal(t, "links after a prune", w.Text("SELECT COUNT(*) FROM databucket_history"), "0")
}

func TestAnUndoCreatesNoKeyThatATransactionHasFoundAbsent(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, buckettest.DSN(t)), t.Context()
	w.put("reward", "old")
	u := w.plan(w.during(func() { w.put("reward", "-") }), plain)
	applied, runs := make(chan history.UndoTotals, 1), 0
	apply := sync.OnceFunc(func() {
		go func() {
			totals, err := u.Apply(ctx, history.Operation{}, nil)
			if err != nil {
				t.Error(err)
			}
			applied <- totals
		}()
		testkit.Await(t, "the undo's INSERT", func() bool {
			return len(applied) > 0 || w.Text("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'INSERT%databucket_locks%'") != "0"
		})
	})
	must(t, w.store.Transact(ctx, func(tx *databucket.Tx) error {
		runs++
		if _, found, err := tx.Get(alice, "reward"); found || err != nil {
			return err
		}
		apply()
		return tx.Set(alice, "reward", "new")
	}))
	testkit.Equal(t, "the undo", testkit.Receive(t, "the undo", applied), history.UndoTotals{Left: 1})
	testkit.Equal(t, "the transaction's runs, and its value", fmt.Sprint(runs, " ", w.values()), "1 reward=new")
}

func TestAnExpiredRowWithNoValueIsAbsent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	const expired = "INSERT INTO data_buckets (`key`, value, expires, character_id) VALUES (?, NULL, 1, 42) ON DUPLICATE KEY UPDATE value = NULL, expires = 1"
	w.put("Flag", "1")
	f := w.during(func() {
		w.Do(expired, "new")
		w.put("new", "")
		w.Do(expired, "flag")
	})
	w.undo(f, plain)
	testkit.Equal(t, "undone", w.values(), "Flag=1")
	w.Do(expired, "flag")
	_, err := w.restore(history.Filter{Since: f.Since}, time.Time{}, func() {})
	must(t, err)
	testkit.Equal(t, "restored", w.values(), "Flag=1")
}

// The connection can spell é, as the one byte of latin1, and cannot spell the die.
func TestUndoKeepsTextThatTheConnectionCannotSpell(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	w, narrow := newWorld(t, dsn), connect(t, testkit.WithParams(dsn, "charset=latin1"))
	w.put("é", `{"a":"🎲"}`)
	f := w.during(func() { w.put("é", `{}`) })
	w.put("é", `{"b":"é"}`)
	testkit.Equal(t, "shown", narrow.undo(f, plain), "\xe9 {\"b\":\"\xe9\"}>{\"a\":\"?\",\"b\":\"\xe9\"} paths put back")
	testkit.Equal(t, "values", w.values(), `é={"a":"🎲","b":"é"}`)
}

func TestTheBadScriptIsUndoneWhileEveryonePlays(t *testing.T) {
	t.Parallel()
	const doubled, players = 3000, 3500
	w := newWorld(t, buckettest.DSN(t))
	w.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT 'tokens', 10 + n % 40, n + 1 FROM "+testkit.Numbers(4)+" WHERE n < ?", players)
	var ledger [players + 1]int64 // what each player should have
	for id := 1; id <= players; id++ {
		ledger[id] = int64(10 + (id-1)%40)
	}
	random := rand.New(rand.NewPCG(1, 1))
	turn := func(ctx context.Context, _ int) error {
		id, amount := 1+random.IntN(players), []int64{1, 5, -3, -30}[random.IntN(4)]
		result, err := w.ExecContext(ctx, "UPDATE data_buckets SET value = value + ? WHERE `key` = 'tokens' AND character_id = ? AND value + ? >= 0", amount, id, amount)
		if err != nil {
			return err
		}
		n, err := result.RowsAffected()
		ledger[id] += n * amount
		return err
	}
	// What the script gave each player, less what has been taken back.
	extra := map[uint64]int64{}
	check := func(when string) {
		t.Helper()
		for id, value := range strings.Split(w.Text("SELECT value FROM data_buckets ORDER BY character_id"), "\n") {
			testkit.Equal(t, fmt.Sprint(when, ", player ", id+1), value, fmt.Sprint(ledger[id+1]+extra[uint64(id+1)]))
		}
	}
	// undo returns the owners that it wrote, and those that it listed as left.
	undo := func(f history.Filter, op history.Operation) (written, left map[uint64]bool) {
		written, left = map[uint64]bool{}, map[uint64]bool{}
		u := w.plan(f, history.UndoOptions{Subtract: true, Show: func(s history.UndoStep) error {
			if s.Outcome.Left() {
				left[s.Record.Scope.ID()] = true
			}
			return nil
		}})
		_, err := u.Apply(t.Context(), op, func(s history.UndoStep) {
			map[bool]map[uint64]bool{true: written, false: left}[s.Outcome.Writes()][s.Record.Scope.ID()] = true
		})
		must(t, err)
		return written, left
	}

	// The script is plain SQL too, and only its author tells it from the players.
	script := testkit.Connect(t, w.DSN)
	script.SetMaxOpenConns(1)
	script.Do("SET @databucket_author = 'script'")
	bad := history.Filter{Kind: databucket.KindClient, Key: "tokens", Since: w.now(), Who: "script"}
	given := map[uint64]int64{}
	stop := w.play(turn)
	for id := 1; id <= doubled; id += 100 {
		script.Do("UPDATE data_buckets FORCE INDEX (`keys`) SET value = value * 2 WHERE `key` = 'tokens' AND character_id BETWEEN ? AND ?", id, id+99)
	}
	stop()
	for _, r := range w.records(bad) {
		var old int64
		_, err := fmt.Sscan(r.Old.Value, &old)
		must(t, err)
		given[r.Scope.ID()], extra[r.Scope.ID()] = old, old
	}
	for n := range 1000 {
		must(t, turn(t.Context(), n))
	}
	check("after the script")

	op := w.begin("gm")
	stop = w.play(turn)
	written, left := undo(bad, op)
	stop()
	testkit.Equal(t, "written or left", len(written)+len(left), len(given))
	if len(left) == 0 || len(written) < doubled/10 {
		t.Fatalf("%d players were written and %d left; want many written, and some who had spent too much", len(written), len(left))
	}
	t.Logf("%d players were written, and %d left", len(written), len(left))
	for id := range written {
		delete(extra, id)
	}
	check("after the undo")

	redo := w.begin("gm")
	stop = w.play(turn)
	rewritten, left := undo(history.Filter{Operation: op.ID}, redo)
	stop()
	testkit.Equal(t, "written or left", fmt.Sprint(len(rewritten), len(left)), fmt.Sprint(len(written), 0))
	for _, r := range w.records(history.Filter{Operation: redo.ID}) {
		testkit.Equal(t, fmt.Sprint(r.Scope, " had been undone"), written[r.Scope.ID()], true)
	}
	extra = given
	check("after undoing the undo")
}

func TestAPlanLeavesNoFileIfTheProcessIsKilled(t *testing.T) {
	w, dir := newWorld(t, buckettest.DSN(t)), t.TempDir()
	t.Setenv("TMPDIR", dir)
	w.plan(w.during(func() { w.put("k", "1") }), plain)
	files, err := os.ReadDir(dir)
	must(t, err)
	testkit.Equal(t, "files", len(files), 0)
}

func TestUndoIsRunAgainAfterAnyReplyIsLost(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	w, tap := newWorld(t, dsn), wiretap.New(t, dsn)
	tapped := open(t, tap.DSN)
	w.put("a", "1")
	w.put("n", "10")
	for skip, caught := 0, true; caught; skip++ {
		f := w.during(func() { w.rename("a", "b"); w.put("n", "20") })
		w.put("n", "25")
		u, err := tapped.PlanUndo(t.Context(), f, subtract)
		must(t, err)
		trap := tap.LoseReply("", skip)
		_, _ = u.Apply(t.Context(), w.begin("gm"), nil) // it may fail
		select {
		case <-trap.Caught():
		default:
			caught = false
			testkit.Equal(t, "it tried many statements", skip > 12, true)
		}
		must(t, u.Close())
		w.undo(f, subtract)
		testkit.Equal(t, fmt.Sprint("after losing reply ", skip), w.values(), "a=1 n=15")
		w.put("n", "10")
	}
}

func TestDeletingRecordsWaitsForNoWriter(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	w.Do("INSERT INTO data_buckets (`key`, character_id) SELECT n, 42 + n % 2 FROM " + testkit.Numbers(1))
	before := w.now()
	zone, err := w.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = zone.ExecContext(t.Context(), "INSERT INTO data_buckets (`key`) VALUES ('open')")
	must(t, err)
	erased, err := w.Erase(t.Context(), history.Operation{}, history.Player{Scopes: []databucket.Scope{alice}}, nil)
	must(t, err)
	pruned, err := w.Prune(t.Context(), before, nil)
	must(t, err)
	testkit.Equal(t, "erased and pruned", fmt.Sprint(erased, pruned), "5 5")
	must(t, zone.Rollback())
}

func TestUndoLeavesABucketThatHasExpiredAndBegunAfresh(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	const (
		earn   = "UPDATE data_buckets SET value = ?, expires = 4000000000"
		remove = "DELETE FROM data_buckets WHERE value <> ?"
	)
	for _, owner := range []string{"0", "42"} {
		create := "INSERT INTO data_buckets (`key`, value, expires, character_id) VALUES ('Dailé', ?, 4000000000, " + owner + ")"
		for _, c := range []struct {
			old, new, now string
			later         []string
			inTime        bool // the later changes come before the expiry
			want          string
		}{
			{"10", "20", "15", []string{earn}, false, "15"},
			{"10", "20", "15", []string{remove, create}, false, "15"},
			{`{"a":1}`, `{"a":1,"b":1}`, `{"b":1}`, []string{earn}, false, `{"b":1}`},
			{"10", "20", "25", []string{earn}, true, "15"},
		} {
			w.Do("DELETE FROM data_buckets")
			w.Do(create, c.old)
			w.Do("UPDATE data_buckets SET expires = 1000000000")
			op := w.begin("script")
			w.Do("UPDATE data_buckets SET value = ?", c.new)
			bad := w.Text("SELECT MAX(id) FROM databucket_history")
			for _, statement := range c.later {
				w.Do(statement, c.now)
			}
			w.Do("UPDATE databucket_history SET at = '2001-01-01', operation = IF(id = ?, ?, NULL) WHERE id = ? OR id > ? AND ?", bad, op.ID, bad, bad, c.inTime)
			w.Do(earn, "0") // a bucket that lives on is no new one
			w.Do(earn, c.now)
			plan := w.undo(history.Filter{Operation: op.ID}, subtract)
			testkit.Equal(t, plan, w.Text("SELECT value FROM data_buckets"), c.want)
			testkit.Equal(t, plan, strings.HasSuffix(plan, "changed again"), !c.inTime)
		}
	}
}

// pastChanges gives a bucket some states, all in 2001. An expiry of 1000000000 came after them, and one of 900000000 before.
func (w world) pastChanges(key string, states ...string) history.Filter {
	w.t.Helper()
	op := w.begin("script")
	for _, state := range states {
		state, chosen := strings.CutPrefix(state, "!")
		w.put(key, state)
		w.Do("UPDATE databucket_history SET at = '2001-01-01', operation = IF(?, ?, NULL) ORDER BY id DESC LIMIT 1", chosen, op.ID)
	}
	return history.Filter{Operation: op.ID}
}

func TestUndoSeesWhatAnExpiryHides(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	for i, c := range []struct{ states, want string }{ // ! marks the changes to undo
		{"100 !100@1000000000", "100"},
		{"100 !100@900000000 -", "100"}, // purged
		{"100 !100@1000000000 100@1000000001", "100"},
		{"100 !100@1000000000 !500@1000000000", "100"},
		{"100 !100@1000000000 500@1000000000", ""},
		{"100 !100@1000000000 -", ""},
		{"10 !20 20@900000000 15", "15"},
		{"10 !20 !30 30@900000000 - 25", "25"},
		{"5@900000000 10 !20 25", "15"},
	} {
		key := fmt.Sprint("k", i)
		plan := w.undo(w.pastChanges(key, strings.Fields(c.states)...), subtract)
		testkit.Equal(t, c.states+": "+plan, w.Text("SELECT COALESCE(MAX(value), '') FROM data_buckets WHERE expires = 0 AND `key` = ?", key), c.want)
		testkit.Equal(t, c.states+": "+plan, strings.HasSuffix(plan, "changed again"), c.want == "" || strings.HasSuffix(c.states, " "+c.want))
	}
}

func TestUndoChecksExpiriesWhenItApplies(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	for i, c := range []struct{ planned, meanwhile, want string }{
		{"10 !20 25", "25@900000000 15", "15"},             // it expired, and began afresh
		{"100 !100@1000000000", "500@1000000000", ""},      // it changed, and then expired
		{"100 !100@1000000000 !500@1000000000", "", "100"}, // the later change is undone too
		{"10 !20 !20@1000000000", "", "10"},                // the undo itself finds it expired
		{"10 !20 25 !25@1000000000", "", "15"},
	} {
		key := fmt.Sprint("k", i)
		u := w.plan(w.pastChanges(key, strings.Fields(c.planned)...), subtract)
		testkit.Equal(t, c.planned+": left by the plan", u.Totals().Left, 0)
		w.pastChanges(key, strings.Fields(c.meanwhile)...)
		applied := w.apply(u, w.begin("gm"))
		testkit.Equal(t, c.planned+": "+applied, w.Text("SELECT COALESCE(MAX(value), '') FROM data_buckets WHERE expires = 0 AND `key` = ?", key), c.want)
		testkit.Equal(t, c.planned+": "+applied, strings.HasSuffix(applied, "changed again"), c.meanwhile != "")
	}
}

func TestWhatAnUndoLeftCanBeHadAgain(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, buckettest.DSN(t)), t.Context()
	each := func(values ...string) {
		w.set(databucket.Global(), "lock_Soandso", values[0])
		w.put("json", values[1])
		w.set(bob, "fine", values[2])
		w.set(bob, "late", values[3])
	}
	each("410", `{"a":1,"n":10}`, "1", "10")
	bad := w.during(func() { each("820", `{"a":2,"n":20}`, "2", "20") })
	each("3", `{"a":2,"n":4}`, "2", "20")
	u, op := w.plan(bad, subtract), w.begin("gm")
	w.set(bob, "late", "9")
	w.apply(u, op)
	each("5000", "{}", "1", "5000")
	left := func() (lines []string) {
		for s, err := range w.Left(ctx, op.ID) {
			must(t, err)
			lines = append(lines, s.Record.Key+" "+s.Why())
		}
		return lines
	}
	const late = "late would fall below zero: has 9, owes 10"
	testkit.Equal(t, "left", strings.Join(left(), "|"), "lock_Soandso would fall below zero: has 3, owes 410|json some paths changed again: n has 4, owes 10|"+late)
	listed, err := w.Operation(ctx, op.ID)
	must(t, err)
	testkit.Equal(t, "records and left", fmt.Sprint(listed.Records, listed.Left), "2 3")

	_, err = w.Erase(ctx, history.Operation{}, soandso, nil)
	must(t, err)
	testkit.Equal(t, "after an erasure", strings.Join(left(), "|"), late)
	testkit.Equal(t, "traces", w.Text("SELECT COUNT(*) FROM databucket_history WHERE character_id = 42 OR `key` LIKE '%Soandso'"), "0")
}

func TestUndoSubtractsNothingFromWhatARestoreHasSet(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	each := func(n string) { w.put("n", n); w.put("pop", `{"n":`+n+`}`) }
	each("100")
	bad := w.during(func() { each("130") })
	early := w.plan(bad, subtract)
	restore := w.during(func() {
		_, err := w.restore(history.Filter{Since: bad.Since}, time.Time{}, func() {})
		must(t, err)
	})
	const left = `n 100>100 changed again by a restore, pop {"n":100}>{"n":100} changed again by a restore n`
	testkit.Equal(t, "planned after it", w.undo(bad, subtract), left)
	testkit.Equal(t, "planned before it", w.apply(early, w.begin("gm")), left)

	w.undo(restore, plain)
	each("135")
	w.undo(bad, subtract)
	testkit.Equal(t, "once the restore is undone", w.values(), `n=105 pop={"n":105}`)
}

// Players wait for a transaction's locks, and far from the database each statement is a round trip.
func TestRepairsOfManyBucketsHoldTheirLocksForFewStatements(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	w, tap := newWorld(t, dsn), wiretap.New(t, dsn)
	tapped := connect(t, tap.DSN)
	w.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT CONCAT(n, '-pts'), 10, n % 2 * n FROM " + testkit.Numbers(3) + " WHERE n < 500")
	var counted int
	check := func(what, want string, most int) {
		t.Helper()
		sent, longest, length := tap.Sent()[counted:], 0, 0
		counted += len(sent)
		for _, statement := range sent {
			if length++; strings.HasPrefix(statement, "START") {
				length = 0
			} else if strings.HasPrefix(statement, "COMMIT") {
				longest = max(longest, length)
			}
		}
		if longest == 0 || longest > 40 || len(sent) > most {
			t.Errorf("%s: %d statements, and %d in one transaction; want at most %d and 40", what, len(sent), longest, most)
		}
		testkit.Equal(t, what, w.Text("SELECT RIGHT(`key`, 3), value, COUNT(*) FROM data_buckets GROUP BY 1, 2"), want)
	}
	bad := w.during(func() { w.Do("UPDATE data_buckets SET value = value * 2") })
	w.Do("UPDATE data_buckets SET value = value + 1")
	tapped.undo(bad, subtract)
	check("undo", "pts|11|500", 100)

	_, err := tapped.restore(history.Filter{Since: bad.Since}, time.Time{}, func() {})
	must(t, err)
	check("restore", "pts|10|500", 100)

	tapped.undo(w.during(func() { w.Do("UPDATE data_buckets SET `key` = REPLACE(`key`, 'pts', 'new') ORDER BY id LIMIT 100") }), plain)
	check("undo of a rename", "pts|10|500", 200)
}
