package writequeue

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
)

// An op is what a write does.
type op uint8

const (
	opSet op = iota
	opIncr
	opDelete
)

func opOf(call core.Call) op {
	switch call {
	case core.Incr:
		return opIncr
	case core.Delete:
		return opDelete
	}
	return opSet
}

// A write is one accepted call on a bucket, or several that have merged.
type write struct {
	core.Write
	Origin
	increments
	now   int64  // the second of the call, which decides whether the row had expired
	place uint64 // among all the writes of its sender's queues
	calls int
	op    op
	extra bool // its bucket had a write waiting, and the two could not merge
}

// An Origin is what a write depends on, and who must hear if it is dropped.
type Origin struct {
	Holds  []*core.Hold
	Client core.ScopeID // for a bot, the client to which it was tied at the call
	Visit  *Visit       // nil but for a session's write
	share  *Share
}

func (o Origin) equal(other Origin) bool {
	return slices.Equal(o.Holds, other.Holds) && o.Client == other.Client && o.Visit == other.Visit && o.share == other.share
}

// increments sums up a series of deltas.
type increments struct {
	sum       int64
	low, high int64 // the least and the greatest that the sum has been, from 0
	mixed     bool  // the deltas are not all equal
}

func oneIncrement(delta int64) increments {
	return increments{sum: delta, low: min(delta, 0), high: max(delta, 0)}
}

func sumFits(a, b int64) bool { return (a+b >= a) == (b >= 0) }

// void reports that the write has been dropped already, and must not commit.
func (w *write) void() bool { return w.share.abandoned.Load() }

// overwrites reports whether the write leaves the same row whatever it finds.
func (w *write) overwrites() bool { return !w.Nested() && w.op != opIncr && !w.Keep }

// checkFits refuses a nested write that is too large even for an empty row.
func (w *write) checkFits() error {
	const mostGrowth = 8 // JSON spells a byte with six at most
	if !w.Nested() || len(w.Path)+len(w.Value) < core.MaxValueSize/mostGrowth {
		return nil
	}
	_, err := w.applyTo(new(core.NewDraft(core.NoRow, 0)))
	return err
}

// applyTo changes a row as the same calls on a Store would have, at their own
// time. It returns how many of the calls fail, and why.
func (w *write) applyTo(d *core.Draft) (failed int, err error) {
	d.Now = w.now
	switch w.op {
	case opIncr:
		return w.addTo(d)
	case opDelete:
		d.Take(w.Path)
	case opSet:
		if err := d.Set(w.Write); err != nil {
			return w.calls, err
		}
	}
	return 0, nil
}

func (w *write) addTo(d *core.Draft) (failed int, err error) {
	text, _ := d.Get(w.Path)
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || sumFits(n, w.low) && sumFits(n, w.high) {
		if _, err := d.Incr(w.Write, w.sum); err != nil {
			return w.calls, err
		}
		return 0, nil
	}
	// The counter overflows on the way. Equal deltas succeed until it is full. Of
	// mixed ones we no longer know which would, so they all fail.
	delta, fit := w.high, int64(0)
	switch {
	case !w.mixed && w.sum > 0:
		delta = w.sum / int64(w.calls)
		fit = (math.MaxInt64 - n) / delta
	case !w.mixed:
		delta = w.sum / int64(w.calls)
		fit = (math.MinInt64 - n) / delta
	case sumFits(n, w.high):
		delta = w.low
	}
	if fit > 0 {
		if _, err := d.Incr(w.Write, fit*delta); err != nil {
			return w.calls, err
		}
	}
	_, err = d.Incr(w.Write, delta)
	return w.calls - int(fit), err
}

// absorb merges the bucket's next call into w, if one write can do what the two
// would. It must decide without knowing the row.
//
// A merge is exact unless it is loose. A loose one differs from the two calls
// only where one of them would overflow the counter or the row: then they
// succeed or fail together.
func (w *write) absorb(next *write, loose bool) (merged bool) {
	switch {
	case !w.equal(next.Origin):
		return false // one may be dropped, and the other not
	case w.overwrites():
		merged = w.absorbIntoValue(next)
	case w.now != next.now || !w.Row().Live(w.now):
		return false // the row may expire between the two
	case w.op == opIncr && next.op == opIncr:
		merged = w.absorbIncr(next.sum, loose)
	case w.op == opDelete:
		merged = next.op == opDelete
	case w.op == opSet && next.op != opDelete && !next.overwrites() && (loose || !w.Nested()):
		merged = w.absorbValue(next)
	}
	if merged {
		w.calls++
	}
	return merged
}

// absorbIntoValue is for a write that leaves a known row.
func (w *write) absorbIntoValue(next *write) bool {
	d := core.NewDraft(core.NoRow, 0)
	for _, each := range [...]*write{w, next} {
		if _, err := each.applyTo(&d); err != nil {
			return false
		}
	}
	if w.op == opDelete {
		w.Key = strings.Clone(next.Key) // the spelling of a new row
	}
	after := d.Row()
	w.op, w.Value, w.Expires = opSet, after.Value, after.Expires
	if next.op == opDelete {
		w.op = opDelete
	}
	return true
}

// absorbValue is for a Set that keeps its row's expiry, and a call that does too.
func (w *write) absorbValue(next *write) bool {
	if next.op == opSet {
		w.Value = next.Value
		return true
	}
	n, err := strconv.ParseInt(w.Value, 10, 64)
	if err != nil || !sumFits(n, next.sum) {
		return false
	}
	w.Value = strconv.FormatInt(n+next.sum, 10)
	return true
}

func (w *write) absorbIncr(delta int64, loose bool) bool {
	mixed := w.mixed || delta != w.sum/int64(w.calls)
	if mixed && !loose || !sumFits(w.sum, delta) {
		return false
	}
	sum := w.sum + delta
	w.increments = increments{sum, min(w.low, sum), max(w.high, sum), mixed}
	return true
}
