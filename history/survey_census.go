package history

import (
	"strings"
	"time"

	"github.com/databucket/databucket"
)

// A census counts the records of one span, or a sample of them.
type census struct {
	tallies map[subject]*tally
	records int64 // that it has counted
	// byWriter keeps writers apart. Without it, only the game's writes are counted.
	byWriter   bool
	ignoreCase bool
	weight     float64 // how many records each one stands for
	share      float64 // the length of the present span, over that of this one
}

func newCensus(s search, byWriter bool) *census {
	return &census{tallies: map[subject]*tally{}, byWriter: byWriter, ignoreCase: strings.HasSuffix(s.collation, "_ci")}
}

// A subject is what one tally counts.
type subject struct {
	kind      databucket.Kind
	family    string // of keys that differ only in their numbers; "" is the deletions of all keys
	writer    string
	operation int64
}

// A holder is one bucket of a family: its owner's, or a global key.
type holder struct {
	scope databucket.Scope
	key   string // of a global
}

// A tally sums up the changes of one subject.
type tally struct {
	key     string // the first that it saw
	several bool   // it has seen other numbers in the key
	all     run
	net     float64
	holders map[holder]*earnings

	// The rest leaves out what has been undone, which is neither usual nor a reason for alarm.
	changes, deletions, doublings series
	amounts                       series // the changes of an integer, by their differences
	gained, lost                  float64
}

// earnings are one holder's changes of an integer.
type earnings struct {
	run
	net, largest float64
}

// A run is some changes, and the times of the first and the last.
type run struct {
	n           int64
	first, last time.Time
}

func (r *run) add(at time.Time) {
	if r.n++; r.n == 1 {
		r.first = at
	}
	r.last = at
}

// A series is some events, in the order of their times.
type series []event

type event struct {
	micros int64
	size   float64
}

func (s *series) add(at time.Time, size float64) { *s = append(*s, event{at.UnixMicro(), size}) }

// core finds the run of a script among ordinary play: the stretch that is furthest
// ahead of half the average pace at which the series reached its total.
func (s series) core(total float64, length time.Duration) run {
	pace := .5 / float64(length.Microseconds())
	var best, lead float64
	var begin, first, last int
	for i, e := range s {
		if i > 0 {
			lead -= pace * float64(e.micros-s[i-1].micros)
		}
		if lead <= 0 {
			begin, lead = i, 0
		}
		if lead += e.size / total; lead > best {
			best, first, last = lead, begin, i
		}
	}
	return run{int64(last - first + 1), time.UnixMicro(s[first].micros), time.UnixMicro(s[last].micros)}
}

func (c *census) add(r Record) {
	old := r.Old.asOf(r.At)
	if !old.Exists && !r.New.Exists || r.Key == "" || r.Scope == (databucket.Scope{}) || r.Operation != 0 && !c.byWriter {
		return
	}
	c.records++
	var s subject
	if c.byWriter {
		s.writer, s.operation = r.Writer(), r.Operation
	}
	if !r.New.Exists {
		c.tallyOf(s, "").add(r, old, r.New)
	}
	count := func(path string, old, new State) {
		row := r.Key
		if c.ignoreCase {
			row = strings.ToLower(row)
		}
		s.kind, s.family = r.Scope.Kind(), digits.ReplaceAllString(row+path, anyNumber)
		t := c.tallyOf(s, r.Key+path)
		t.several = t.several || !strings.EqualFold(t.key, r.Key+path)
		t.add(r, old, new)
	}
	var paths []PathChange
	if strings.HasPrefix(old.Value, "{") && r.New.Exists && !strings.Contains(r.Key, ".") {
		paths = Diff(old, r.New)
	}
	for _, p := range paths {
		count("."+p.Path, p.Old, p.New)
	}
	if len(paths) == 0 {
		count("", old, r.New)
	}
}

func (c *census) tallyOf(s subject, key string) *tally {
	if c.tallies[s] == nil {
		c.tallies[s] = &tally{key: key, holders: map[holder]*earnings{}}
	}
	return c.tallies[s]
}

func (t *tally) add(r Record, old, new State) {
	h := holder{scope: r.Scope}
	if r.Scope == databucket.Global() {
		h.key = r.Key
	}
	if t.holders[h] == nil {
		t.holders[h] = &earnings{}
	}
	before, wasAmount := old.amount()
	after, isAmount := new.amount()
	isAmount = isAmount && wasAmount && !looksLikeATime(before, r.At) && !looksLikeATime(after, r.At)
	difference := float64(after) - float64(before)
	if t.all.add(r.At); isAmount {
		t.net += difference
	}
	if r.Undone {
		return
	}
	if t.changes.add(r.At, 1); !new.Exists {
		t.deletions.add(r.At, 1)
	}
	if !isAmount {
		return
	}
	if before > 1 && after-before == before { // from 1 to 2 is a quest's next stage
		t.doublings.add(r.At, 1)
	}
	t.amounts.add(r.At, difference)
	t.gained, t.lost = t.gained+max(difference, 0), t.lost+max(-difference, 0)
	e := t.holders[h]
	e.add(r.At)
	e.net, e.largest = e.net+difference, max(e.largest, difference)
}

// looksLikeATime reports whether a number is a Unix time, in seconds or milliseconds, within five years of now.
func looksLikeATime(n int64, now time.Time) bool {
	const years = 5 * 365 * 24 * 3600
	near := func(seconds int64) bool { return seconds > now.Unix()-years && seconds < now.Unix()+years }
	return near(n) || near(n/1000)
}
