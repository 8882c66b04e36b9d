package admin

import (
	"context"
	"fmt"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

// recording is newFixture with history on.
func recording(t *testing.T, statements ...string) fixture {
	f := newFixture(t, statements...)
	h, err := f.OpenHistory(t.Context())
	testkit.Must(t, err)
	testkit.Must(t, h.Enable(t.Context()))
	return f
}

func (f fixture) everything() string {
	return f.sql.Text("SELECT GROUP_CONCAT(`key`, '=', value, IF(expires, CONCAT('@', expires), '') ORDER BY character_id, bot_id, `key` SEPARATOR ' ') FROM data_buckets")
}

// applyAndUndo applies a plan, and checks that undoing its one operation puts everything back. It returns what the plan made.
func (f fixture) applyAndUndo(plan *Plan, err error) string {
	f.t.Helper()
	ctx, before := f.t.Context(), f.everything()
	done, err := f.keep(plan, err).Apply(ctx, Label{Author: "gm"}, nil, nil)
	testkit.Must(f.t, err)
	testkit.Equal(f.t, "the result, against the preview", fmt.Sprint(done.Total(), done.Left), fmt.Sprint(plan.Total(), plan.Left))
	after := f.everything()
	if done.Operation != 0 {
		f.apply(f.keep(f.PlanUndo(ctx, Undoing{Filter: history.Filter{Operation: done.Operation}}, nil)))
	}
	testkit.Equal(f.t, "after the undo", f.everything(), before)
	for c, err := range plan.Changes() {
		if testkit.Must(f.t, err); c.Left != "" {
			after += fmt.Sprintf("; %s %s: %s", c.Scope, c.Key, c.Left)
		}
	}
	return after
}

const insert = "INSERT INTO data_buckets (`key`, value, character_id, bot_id, expires) VALUES "

func TestAddingToAndDeletingFromAllHolders(t *testing.T) {
	t.Parallel()
	f, ctx := recording(t, insert+`('n', '1', 0, 0, 0), ('n', '2', 0, 7, 4000000000), ('N', 'x', 1, 0, 0), ('p', '{"a":1,"b":"1"}', 1, 0, 0), `+
		`('p', '{"b":"2"}', 2, 0, 0), ('p.b', '3', 3, 0, 0)`), t.Context()
	const rest = ` p={"a":1,"b":"1"} p={"b":"2"} p.b=3`
	testkit.Equal(t, "any kind", f.applyAndUndo(f.PlanAdd(ctx, Holders{Key: "n"}, 5, nil)), "n=6 n=7@4000000000 N=x"+rest+"; client:1 N: "+databucket.ErrNotInteger.Error())
	const plain = "n=1 n=2@4000000000 N=x "
	testkit.Equal(t, "a path", f.applyAndUndo(f.PlanAdd(ctx, Holders{Key: "p.a"}, -3, nil)), plain+`p={"a":-2,"b":"1"} p={"b":"2"} p.b=3`)
	testkit.Equal(t, "literally", f.applyAndUndo(f.PlanAdd(ctx, Holders{Key: "p.b", Literal: true}, 1, nil)), plain+`p={"a":1,"b":"1"} p={"b":"2"} p.b=4`)
	testkit.Equal(t, "deleting a path", f.applyAndUndo(f.PlanDeleteKey(ctx, Holders{Key: "p.b"}, nil)), plain+`p={"a":1} p.b=3`)
	testkit.Equal(t, "deleting", " "+f.applyAndUndo(f.PlanDeleteKey(ctx, Holders{Key: "n"}, nil)), rest)

	plan := f.keep(f.PlanAdd(ctx, Holders{Key: "p.b"}, 10, nil))
	f.sql.Do(`UPDATE data_buckets SET value = '{"b":"5","c":1}' WHERE character_id = 1 AND value LIKE '{%'`)
	f.sql.Do("DELETE FROM data_buckets WHERE character_id = 2")
	f.apply(plan)
	testkit.Equal(t, "after play", f.everything(), plain+`p={"b":"15","c":1} p.b=3`)

	for key, want := range map[string]error{"none": ErrAbsent, "p.none": ErrAbsent, "": databucket.ErrInvalidKey, ".a": databucket.ErrInvalidKey} {
		_, err := f.PlanDeleteKey(ctx, Holders{Key: key}, nil)
		testkit.Is(t, err, want)
	}
}

func TestRenamingANestedKey(t *testing.T) {
	t.Parallel()
	const a, n, p, x = `a={"k":1}`, "n=7", `p={"f":{"air":1.50,"fire":"1"},"t":"<é>"}`, `x={}@4000000000`
	f := recording(t, insert+`('a', '{"k":1}', 1, 0, 0), ('n', '7', 1, 0, 0), ('p', '{"f":{"air":1.50,"fire":"1"},"t":"<é>"}', 1, 0, 0), ('x', '{}', 1, 0, 4000000000)`)
	same := func(key, why string) string {
		return a + " " + n + " " + p + " " + x + "; client:1 " + key + ": " + why
	}
	for _, c := range [][3]string{
		{"p.f.air", "p.f.wind", a + " " + n + ` p={"f":{"fire":"1","wind":1.50},"t":"<é>"} ` + x},
		{"p.f", "a.g.h", `a={"g":{"h":{"air":1.50,"fire":"1"}},"k":1} ` + n + ` p={"t":"<é>"} ` + x},
		{"p.t", "p.t.u", a + " " + n + ` p={"f":{"air":1.50,"fire":"1"},"t":{"u":"<é>"}} ` + x},
		{"a.k", "b", "b=1 " + n + " " + p + " " + x},
		{"n", "a.n", `a={"k":1,"n":"7"} ` + p + " " + x},
		{"x", "y.x", a + " " + n + " " + p + ` y={"x":{}}@4000000000`},
		{"n", "m", a + " m=7 " + p + " " + x},
		{"p.f.air", "p.t", same("p.f.air", KeyTaken)},
		{"p.t", "n", same("p.t", KeyTaken)},
		{"p.t", "x.t", same("p.t", otherExpiry)},
		{"p.t", "n.t", same("p.t", databucket.ErrPathConflict.Error()+": the new key leads through a value that is no JSON object")},
	} {
		testkit.Equal(t, c[0]+" to "+c[1], f.applyAndUndo(f.PlanRenameKey(t.Context(), Holders{Key: c[0]}, c[1], nil)), c[2])
	}
	var shown string
	for c, err := range f.keep(f.PlanRenameKey(t.Context(), Holders{Key: "p.f.air"}, "p.f.wind", nil)).Changes() {
		testkit.Must(t, err)
		shown += c.Key + " to " + c.NewKey + c.Note
	}
	testkit.Equal(t, "the preview", shown, "p.f.air to p.f.wind")
}

// Each time that a batch has been written, a player ahead of it and one behind it earn.
func TestAddingToEveryoneLosesNoIncrement(t *testing.T) {
	t.Parallel()
	const holders = 1000
	f, ctx := recording(t, "INSERT INTO data_buckets (`key`, value, character_id) SELECT 'tokens', 10, n + 1 FROM "+testkit.Numbers(3)), t.Context()
	zone, err := databucket.Open(ctx, f.sql.DSN, databucket.WithLogger(nil))
	testkit.Must(t, err)
	defer func() { testkit.Must(t, zone.Close()) }()

	// This player's zone never pauses, so it also meets the batches' locks.
	playing, stop := context.WithCancel(ctx)
	defer stop()
	earnedAllAlong := make(chan int64, 1)
	go func() {
		var n int64
		for ; playing.Err() == nil; n++ {
			if _, err := zone.Incr(ctx, databucket.Client(uint64(1+n*7919%holders)), "tokens", 1); err != nil {
				t.Error(err)
				break
			}
		}
		earnedAllAlong <- n
	}()
	var earned, reports int64
	progress := func(_ string, done int64) {
		if reports++; done%(holders/10) != 0 {
			return
		}
		for _, id := range []int64{done, 1 + (done+batchSteps)%holders} {
			_, err := zone.Incr(ctx, databucket.Client(uint64(id)), "tokens", 1)
			testkit.Must(t, err)
			earned++
		}
	}
	done, err := f.keep(f.PlanAdd(ctx, Holders{Key: "tokens"}, 1_000_000, progress)).Apply(ctx, Label{}, progress, nil)
	stop()
	earned += <-earnedAllAlong
	testkit.Must(t, err)
	testkit.Equal(t, "written, left and reports of progress", fmt.Sprint(done.Written, done.Left, reports), fmt.Sprint(holders, 0, 2*holders))
	testkit.Equal(t, "bonuses and earnings", f.sql.Text("SELECT MIN(value DIV 1000000), MAX(value DIV 1000000), SUM(CAST(value AS SIGNED) % 1000000 - 10) FROM data_buckets"), fmt.Sprint("1|1|", earned))
}
