package history_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
)

// The model keeps a bucket as flat cells, and shares no code with the package:
// the cell "" is a plain value, and "a" and "b" are the paths f.a and f.b of an object.
type cells struct {
	values  map[string]string // nil: no bucket
	expires int64
}

func (c cells) isPlain() bool { _, ok := c.values[""]; return ok }

func (c cells) same(d cells) bool { return c.String() == d.String() }

func (c cells) text() string {
	if c.isPlain() {
		return c.values[""]
	}
	text, _ := json.Marshal(map[string]map[string]string{"f": c.values}) // strings cannot fail
	return string(text)
}

func (c cells) String() string {
	if c.values == nil {
		return "-"
	}
	return fmt.Sprint(c.text(), "@", c.expires)
}

// A modelChange is one change by a player, with all its undos and redos.
type modelChange struct {
	key      string
	old, new cells        // of the last of them
	place    int          // of the last of them, in time
	flips    int          // how often it has been undone or redone
	deletion *modelChange // the other half, if it is the creation of a rename
}

// A modelRecord is a change as it was after so many flips. It is in effect after an even number more.
type modelRecord struct {
	change *modelChange
	flips  int
}

type model struct {
	rows  map[string]cells
	clock int
}

func (m *model) write(c *modelChange, to cells) modelRecord {
	m.clock++
	c.old, c.new, c.place, m.rows[c.key] = m.rows[c.key], to, m.clock, to
	return modelRecord{c, c.flips}
}

// undo returns the records that it makes, and how many it leaves. Other changes
// can look like a rename, so it is told each key's outcomes, and checks those that say so.
func (m *model) undo(t *testing.T, records []modelRecord, subtract bool, outcomes map[string][]history.Outcome) (made []modelRecord, left int64) {
	var due []*modelChange
	seen := map[*modelChange]bool{}
	for _, r := range records {
		if !seen[r.change] && (r.change.flips-r.flips)%2 == 0 {
			due = append(due, r.change)
		}
		seen[r.change] = true
	}
	slices.SortFunc(due, func(a, b *modelChange) int { return b.place - a.place })
	for _, c := range due {
		then, complete := takeBack(c.old, c.new, m.rows[c.key], subtract)
		if outcomes[c.key][0] == history.HalfOfRename {
			testkit.Equal(t, "half of a rename would be written", then.same(m.rows[c.key]), false)
			then, complete = m.rows[c.key], false
		}
		outcomes[c.key] = outcomes[c.key][1:]
		if !complete {
			left++
		}
		if !then.same(m.rows[c.key]) {
			c.flips++
			made = append(made, m.write(c, then))
		}
	}
	for _, c := range due {
		if c.deletion != nil && c.flips%2 != c.deletion.flips%2 {
			t.Errorf("the renamed bucket %s is lost or doubled", c.key)
		}
	}
	return made, left
}

func takeBack(old, new, now cells, subtract bool) (then cells, complete bool) {
	if now.same(new) {
		return old, true
	}
	fits := func(c cells) bool { return c.values == nil || c.isPlain() == now.isPlain() }
	if now.values == nil || !fits(old) || !fits(new) {
		return now, false
	}
	whole := old.values == nil || new.values == nil
	if whole && len(old.values)+len(new.values) == 0 { // the empty object f is then the only path that changed
		if old.values == nil && len(now.values) == 0 {
			return cells{}, true
		}
		return now, false
	}
	then, complete = cells{maps.Clone(now.values), now.expires}, true
	for _, name := range []string{"", "a", "b"} {
		o, errOld := strconv.Atoi(cmp.Or(old.values[name], "0"))
		n, errNew := strconv.Atoi(cmp.Or(new.values[name], "0"))
		v, errNow := strconv.Atoi(now.values[name])
		switch {
		case now.isPlain() != (name == ""):
		case name != "" && old.values[name] == new.values[name]:
		case name != "" && now.values[name] == new.values[name]:
			then.values[name] = old.values[name]
		case subtract && errOld == nil && errNew == nil && errNow == nil && v-(n-o) >= 0:
			then.values[name] = strconv.Itoa(v - (n - o))
		default:
			complete = false
		}
	}
	maps.DeleteFunc(then.values, func(_, value string) bool { return value == "" })
	switch {
	case !complete && (whole || old.values["a"] != "" && new.values["a"] == "" && old.values["b"] == "" && new.values["b"] == old.values["a"]):
		return now, false
	case old.values == nil && len(then.values) == 0 && len(now.values) > 0:
		return cells{}, true
	case whole:
		return then, true
	}
	if now.expires == new.expires && (complete || !then.same(now)) {
		then.expires = old.expires
	}
	return then, complete && (!then.same(now) || old.expires == new.expires)
}

func TestUndoAgainstAModel(t *testing.T) {
	t.Parallel()
	keys := []string{"j", "k", "n"}
	for seed := range uint64(3) {
		w, random := newWorld(t, buckettest.DSN(t)), rand.New(rand.NewPCG(seed, 26))
		m := model{rows: map[string]cells{}}
		type step struct {
			window  history.Filter
			op      history.Operation
			records []modelRecord
		}
		var steps []step
		var undone, redone, left int64
		for n := range 200 {
			s := step{window: history.Filter{Since: w.now()}}
			change := func(key string, to cells) {
				if !to.same(m.rows[key]) {
					s.records = append(s.records, m.write(&modelChange{key: key}, to))
				}
			}
			set := func(key string, to cells) {
				w.put(key, to.String())
				change(key, to)
			}
			key, other := keys[random.IntN(3)], keys[random.IntN(3)]
			now, value := m.rows[key], []string{"0", "5", "10", "20", "40", "x"}[random.IntN(6)]
			switch choice := random.IntN(14); {
			case choice < 5 && (key == "n" || now.isPlain()):
				set(key, cells{map[string]string{"": value}, now.expires})
			case choice < 5:
				values := map[string]string{}
				maps.Copy(values, now.values)
				values[[]string{"a", "b"}[random.IntN(2)]] = value
				if choice == 0 {
					delete(values, "a")
				}
				set(key, cells{values, now.expires})
			case choice == 5 && now.values != nil:
				set(key, cells{now.values, []int64{0, 4e9, 4e9 + 1}[random.IntN(3)]})
			case choice == 6:
				set(key, cells{})
			case choice < 9 && now.values != nil && m.rows[other].values == nil:
				w.Do("UPDATE data_buckets SET `key` = ? WHERE `key` = ?", other, key)
				change(key, cells{})
				change(other, now)
				s.records[1].change.deletion = s.records[0].change
			case choice >= 9 && n > 0:
				// One recent step, by its operation if it has one, or a window of several.
				from := max(0, n-1-random.IntN(8))
				to := min(n-1, from+max(0, random.IntN(6)-2))
				f := history.Filter{Since: steps[from].window.Since, Until: steps[to].window.Until}
				var records []modelRecord
				for _, earlier := range steps[from : to+1] {
					records = append(records, earlier.records...)
				}
				if from == to && steps[from].op.ID != 0 && len(records) > 0 {
					f = history.Filter{Operation: steps[from].op.ID}
				} else {
					records = slices.DeleteFunc(records, func(r modelRecord) bool { return r.flips > 0 })
				}
				var planned []string
				outcomes := map[string][]history.Outcome{}
				options := history.UndoOptions{Subtract: random.IntN(2) > 0, Show: func(s history.UndoStep) error {
					planned = append(planned, show(s.Record.Old)+">"+show(s.Record.New)+" "+describe(s))
					if s.Outcome != history.AlreadyUndone && s.Outcome != history.MadeByUndo {
						outcomes[s.Record.Key] = append(outcomes[s.Record.Key], s.Outcome)
					}
					return nil
				}}
				u := w.plan(f, options)
				made, wantLeft := m.undo(t, records, options.Subtract, outcomes)
				s.op, s.records = w.begin("gm"), made
				w.apply(u, s.op)
				testkit.Equal(t, fmt.Sprint("seed ", seed, ", step ", n, ": undone and left in ", planned), fmt.Sprint(u.Totals().Undone, u.Totals().Left), fmt.Sprint(len(made), wantLeft))
				undone, left = undone+int64(len(made)), left+wantLeft
				if f.Operation != 0 {
					redone += int64(len(made))
				}
			}
			s.window.Until = w.now()
			steps = append(steps, s)
			var want []string
			for _, key := range keys {
				if m.rows[key].values != nil {
					want = append(want, key+"|"+m.rows[key].String())
				}
			}
			testkit.Equal(t, fmt.Sprint("seed ", seed, ", step ", n), w.Text("SELECT `key`, CONCAT(value, '@', expires) FROM data_buckets ORDER BY 1"), strings.Join(want, "\n"))
		}
		if undone < 20 || redone == 0 || left < 5 {
			t.Errorf("seed %d tries too little: %d undone, %d of them undos, and %d left", seed, undone, redone, left)
		}
	}
}
