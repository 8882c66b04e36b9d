package admin

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/testkit"
)

// An earning is one bucket that the game adds to.
type earning struct {
	scope databucket.Scope
	key   string
}

// A town has Bank, who is repaired, among others whose keys look like Bank's.
type town struct {
	fixture
	random       *rand.Rand
	own, others  []earning
	want         map[earning]State // of the others
	othersWrites int
}

func newTown(t *testing.T, seed uint64) *town {
	w := &town{random: rand.New(rand.NewPCG(seed, 26)), want: map[earning]State{}, fixture: newFixture(t,
		"CREATE TABLE character_data (id int PRIMARY KEY, account_id int, name varchar(64))",
		"INSERT INTO character_data VALUES (4, 4, 'Bank'), (42, 4, 'Banker'), (14, 5, 'Bänk_'), (12, 6, 'Ban')",
		"CREATE TABLE bot_data (bot_id int PRIMARY KEY, owner_id int, name varchar(64))", "INSERT INTO bot_data VALUES (42, 4, 'A'), (4, 42, 'Bank')")}
	w.own = []earning{{databucket.Client(4), "tokens"}, {databucket.Bot(42), "tokens"}}
	for _, key := range strings.Fields("4-epic 4_epic 0-4-0-pop Bank-title") {
		w.own = append(w.own, earning{databucket.Global(), key})
	}
	for _, scope := range []databucket.Scope{databucket.Client(42), databucket.Client(14), databucket.Bot(4), databucket.Account(4), databucket.NPC(4), databucket.Zone(4, 4)} {
		w.others = append(w.others, earning{scope, "tokens"}, earning{scope, "4-epic"})
	}
	for _, key := range strings.Fields("42-epic 14-epic 4xepic 12-stage_4 12-4-epic event_phase_4 0-42-0-pop 0-14-0-4 guild_7_bank bank_hours Banker-title Bänk_-title 42-*_4 tokens") {
		w.others = append(w.others, earning{databucket.Global(), key})
	}
	return w
}

// play lets some owners earn, and renews what they earn.
func (w *town) play() {
	for range 3 {
		e, other := w.own[w.random.IntN(len(w.own))], w.random.IntN(3) > 0
		if other {
			e = w.others[w.random.IntN(len(w.others))]
		}
		next := State{Exists: true, Value: fmt.Sprint(w.random.Int32()), Expires: time.Unix(4e9+w.random.Int64N(1e6), 0)}
		testkit.Must(w.t, w.store.Set(w.t.Context(), e.scope, e.key, next.Value, databucket.ExpiresAt(next.Expires)))
		if other {
			w.want[e], w.othersWrites = next, w.othersWrites+1
		}
	}
}

// check fails unless the others have exactly the buckets and the records that they made.
func (w *town) check(h *history.History, after string) {
	got, records := map[earning]State{}, 0
	for b, err := range w.Buckets(w.t.Context(), Query{}, nil) {
		testkit.Must(w.t, err)
		if e := (earning{b.Scope, b.Key}); !slices.Contains(w.own, e) {
			got[e] = State{Exists: true, Value: b.Value, Expires: b.Expires}
		}
	}
	if !maps.EqualFunc(got, w.want, sameState) {
		w.t.Fatalf("after %s the others have\n%v, want\n%v", after, got, w.want)
	}
	for r, err := range h.Log(w.t.Context(), history.Filter{}) {
		testkit.Must(w.t, err)
		if !slices.Contains(w.own, earning{r.Scope, r.Key}) {
			testkit.Equal(w.t, "after "+after+", whether a record of "+r.Key+" is touched", r.Undone || r.Operation != 0, false)
			records++
		}
	}
	testkit.Equal(w.t, "after "+after+", the others' records", records, w.othersWrites)
}

func TestRepairsOfOnePlayerChangeNobodyElse(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w, ctx := newTown(t, seed), t.Context()
			h, err := w.OpenHistory(ctx)
			testkit.Must(t, errors.Join(err, w.CheckTable(ctx)))
			testkit.Must(t, h.Enable(ctx))
			bank, err := w.Resolve(ctx, "player:Bank")
			testkit.Must(t, err)
			var times []time.Time
			var backups []string // of everyone
			past := func() time.Time { return times[w.random.IntN(len(times))] }
			backup := func() io.Reader { return strings.NewReader(backups[w.random.IntN(len(backups))]) }
			repairs := map[string]func() (*Plan, error){
				"restore": func() (*Plan, error) { return w.PlanRestore(ctx, Restoring{Target: bank, At: past()}, nil) },
				"undo": func() (*Plan, error) {
					return w.PlanUndo(ctx, Undoing{Target: bank, Filter: history.Filter{Since: past()}, Subtract: w.random.IntN(2) == 0}, nil)
				},
				"overwrite": func() (*Plan, error) {
					return w.PlanImport(ctx, backup(), ImportOptions{Only: bank, Overwrite: true}, nil)
				},
				"replace": func() (*Plan, error) {
					return w.PlanImport(ctx, backup(), ImportOptions{Only: bank, Replace: true}, nil)
				},
				"delete": func() (*Plan, error) { return w.PlanDelete(ctx, Deletion{Target: bank, Force: true}, nil) },
				"erase":  func() (*Plan, error) { return w.PlanErasure(ctx, bank.Choose("4-epic", "Bank-title"), nil) },
			}
			order := slices.Repeat(slices.Sorted(maps.Keys(repairs)), 4)
			w.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			changed := map[string]int64{}
			for _, name := range order {
				now, err := h.Now(ctx)
				testkit.Must(t, err)
				w.play()
				testkit.Must(t, w.store.Set(ctx, databucket.Client(4), "tokens", fmt.Sprint(len(times))))
				var file strings.Builder
				lines := bucketfile.NewJSONLines(&file)
				_, err = w.Export(ctx, Target{}, func(b databucket.Bucket) error { return lines.Write(b, "") }, nil)
				testkit.Must(t, errors.Join(err, lines.Flush()))
				times, backups = append(times, now), append(backups, file.String())
				w.play()
				plan := w.keep(repairs[name]())
				w.play()
				done, err := plan.Apply(ctx, Label{Author: "gm"}, func(string, int64) { w.play() }, nil)
				testkit.Must(t, err)
				changed[name] += done.Total()
				w.check(h, name)
			}
			for name := range repairs {
				testkit.Equal(t, name+" changed something", changed[name] > 0, true)
			}
		})
	}
}
