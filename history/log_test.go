package history_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

// keys lists the keys of a filter's records, and checks that paging and counting agree.
func (w world) keys(f history.Filter) string {
	w.t.Helper()
	records, paged := w.records(f), []history.Record{}
	for cursor, first := int64(0), true; first || cursor != 0; first = false {
		page, next, err := w.Page(w.t.Context(), f, cursor, 2)
		must(w.t, err)
		testkit.Equal(w.t, "an empty page after the first", len(page) == 0 && !first, false)
		paged, cursor = append(paged, page...), next
	}
	slices.Reverse(paged)
	testkit.Equal(w.t, "pages", fmt.Sprint(paged), fmt.Sprint(records))
	n, err := w.CountRecords(w.t.Context(), f)
	must(w.t, err)
	testkit.Equal(w.t, "count", int(n), len(records))
	var keys []string
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	distinct, err := w.Keys(w.t.Context(), f)
	must(w.t, err)
	testkit.Equal(w.t, "distinct keys", fmt.Sprint(distinct), fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(keys)))))
	return strings.Join(keys, " ")
}

func TestFilters(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("n", 40)
	w := newWorld(t, buckettest.DSN(t))
	w.set(alice, "mine", "1")
	w.set(bob, "42-his", "1")
	middle := w.during(func() {
		w.set(databucket.Bot(7), "bots", "1")
		w.set(databucket.Account(42), "a%count", "1")
	})
	for _, key := range []string{"42-vxed", "420-vxed", "42x", "lock_42", "lock_142", "lockx42", "SOANDSO-z", "42_Soandso", "q_42_x", "é-Zoë", long + "-x", "x-" + long, long + "n-x"} {
		w.set(databucket.Global(), key, "1")
	}
	patterns := func(keys ...string) *history.Player { return &history.Player{Keys: keys} }
	who := w.Text("SELECT USER()")
	user, _, _ := strings.Cut(who, "@")
	for want, f := range map[string]history.Filter{
		"mine bots 42-vxed lock_42 SOANDSO-z 42_Soandso": {Player: &soandso},
		"lock_42":             {Player: &soandso, Prefix: "LOCK"},
		"bots":                {Player: &soandso, Since: middle.Since, Until: middle.Until},
		"42-vxed 420-vxed":    {Key: "{id}-VXED"},
		"lock_42 lockx42":     {Player: &history.Player{Globals: []string{"LOCK_42", "lockx42", "lock*", "42", "mine"}}},
		"mine " + long + "-x": {Player: &history.Player{Scopes: []databucket.Scope{alice}, Globals: append(make([]string, 150), long+"-x")}},
		"lock_142":            {Key: "lock_1{n}"},
		"q_42_x":              {Player: patterns("*_42_*")},
		"42x é-Zoë":           {Player: patterns("42x", "*-Zoë")},
		long + "-x x-" + long: {Player: patterns(long+"-*", "*-"+long)},
		"":                    {Player: &history.Player{}},
		"bots a%count":        middle,
		"mine 42-his":         {Until: middle.Since, Who: who},
		"a%count":             {Prefix: "a%", Who: user},
		"lock_42 lock_142":    {Prefix: "lock_"},
		"42-his":              {Kind: databucket.KindClient, Prefix: "42"},
	} {
		testkit.Equal(t, fmt.Sprintf("%+v", f), w.keys(f), want)
	}
	testkit.Equal(t, "part of a name", w.keys(history.Filter{Who: user[:2]}), "")

	for why, f := range map[string]history.Filter{
		"both a player":          {Player: &soandso, Scope: bob},
		"does not name a player": {Player: patterns("*")},
		"cannot be a player's":   {Player: &history.Player{Scopes: []databucket.Scope{{}}}},
	} {
		_, _, err := w.Page(t.Context(), f, 0, 10)
		testkit.Is(t, err, history.ErrInvalid, why)
	}
	_, _, err := w.Page(t.Context(), history.Filter{}, 0, 0)
	testkit.Fails(t, err, "1 to 1000")
}

func TestAWordThatCouldMeanTwoWritersIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	user, _, _ := strings.Cut(w.Text("SELECT USER()"), "@")
	must(t, w.as(w.begin(user)).Set(t.Context(), alice, "namesake", "1"))
	testkit.Equal(t, "one writer so far", w.keys(history.Filter{Who: user}), "namesake")
	must(t, w.as(w.begin("gm")).Set(t.Context(), alice, "staff", "1"))
	game := w.during(func() { w.set(alice, "game", "1") })
	for _, f := range []history.Filter{{}, game, {Key: "namesake"}} {
		f.Who = user
		_, err := w.CountRecords(t.Context(), f)
		testkit.Is(t, err, history.ErrInvalid, `"author:`+user+`" or "account:`+user+`"`)
	}
	for _, r := range w.records(history.Filter{}) {
		testkit.Equal(t, r.Writer(), w.keys(history.Filter{Who: r.Writer()}), r.Key)
	}
	testkit.Equal(t, "an author alone", w.keys(history.Filter{Who: "gm"}), "staff")
}

func TestAPurgeIsNoDeletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t, buckettest.DSN(t))
	for _, state := range []string{"1@5", "-", "1@4000000000", "-", "1", "-", "1@5", "2"} {
		w.put("k", state)
	}
	for i, r := range w.records(history.Filter{}) {
		testkit.Equal(t, fmt.Sprint("record ", i), r.IsPurge(), i == 1)
	}
}

func TestDiff(t *testing.T) {
	t.Parallel()
	state := func(value string) history.State { return history.State{Exists: true, Value: value} }
	got := history.Diff(history.State{}, state(`{"flags":{"air":"1"}}`))
	testkit.Equal(t, "of a new row", fmt.Sprint(got), fmt.Sprint([]history.PathChange{{Path: "flags.air", New: state("1")}}))
	testkit.Equal(t, "of text", len(history.Diff(state("1"), state(`{"a":1}`))), 0)
}

func TestErase(t *testing.T) {
	t.Parallel()
	w, ctx := connect(t, buckettest.DSN(t)), t.Context()
	n, err := w.Erase(ctx, history.Operation{}, soandso, nil)
	must(t, err)
	testkit.Equal(t, "with no table", n, 0)
	must(t, w.Enable(ctx))
	start := w.now()
	w.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT n, 'private', 42 FROM " + testkit.Numbers(3) + " WHERE n < 600")
	w.undo(w.during(func() { w.set(databucket.Global(), "lock_Soandso", "private") }), plain)
	w.set(databucket.Global(), "lock_43", "1")
	op := w.begin("gm")
	_, err = w.as(op).Delete(ctx, alice, "0")
	must(t, err)
	w.Do("DELETE FROM data_buckets WHERE character_id = 42")

	var steps []int64
	n, err = w.Erase(ctx, op, soandso, func(n int64) { steps = append(steps, n) })
	must(t, err)
	testkit.Equal(t, "deleted", fmt.Sprint(n, steps), "1202 [500 1000 1202]")
	testkit.Equal(t, "log", w.log(history.Filter{}), "global lock_43 ->1")
	testkit.Equal(t, "traces", w.Text("SELECT COUNT(*) FROM databucket_history WHERE character_id = 42 OR CONCAT_WS(' ', `key`, key_head, old_value, new_value) REGEXP 'private|Soandso'"), "0")
	listed, err := w.Operations(ctx, 0, 10)
	must(t, err)
	testkit.Equal(t, "operations", fmt.Sprint(len(listed), listed[0].ID, listed[0].Records), fmt.Sprint(1, op.ID, 0))
	testkit.Equal(t, "its undo", w.undo(history.Filter{Operation: op.ID}, plain), "")
	_, err = w.restore(history.Filter{Player: &soandso, Since: start}, time.Time{}, func() {})
	must(t, err)
	testkit.Equal(t, "values", w.values(), "lock_43=1")
}

func TestTextThatTheTableCannotSpellMatchesNoKey(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	testkit.Connect(t, dsn).Do("ALTER TABLE data_buckets CONVERT TO CHARACTER SET latin1")
	w := newWorld(t, dsn)
	w.set(databucket.Global(), "a??", `{"b":1}`)
	for text, want := range map[string]string{"a日本": "", "A??": `global a?? ->{"b":1}`} {
		for _, f := range []history.Filter{{Key: text}, {Key: text + ".b"}, {Prefix: text}, {Player: &history.Player{Keys: []string{text + "*"}}}} {
			testkit.Equal(t, fmt.Sprint(f), w.log(f), want)
		}
	}
}
