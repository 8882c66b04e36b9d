package databucket

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

type queuedKind uint8

const (
	queuedSet queuedKind = iota
	queuedIncr
	queuedDelete
)

// A queuedWrite is one accepted call on a bucket, or several that have merged.
type queuedWrite struct {
	write
	increments
	holds  []*hold
	client Scope  // for a bot, the client whose hold covered it at the call
	now    int64  // the second of the call, which decides whether the row had expired
	place  uint64 // among all the writes of its queue
	calls  int
	kind   queuedKind
	extra  bool // its bucket had a write waiting, and the two could not merge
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

// overwrites reports whether the write leaves the same row whatever it finds.
func (w *queuedWrite) overwrites() bool { return !w.nested() && w.kind != queuedIncr && !w.keep }

// checkFits refuses a nested write that is too large even for an empty row.
func (w *queuedWrite) checkFits() error {
	const mostGrowth = 8 // JSON spells a byte with six at most
	if !w.nested() || len(w.path)+len(w.value) < MaxValueSize/mostGrowth {
		return nil
	}
	_, err := w.applyTo(&draft{base: row{state: absent}})
	return err
}

// applyTo changes a row as the same calls on a Store would have, at their own
// time. It returns how many of the calls fail, and why.
func (w *queuedWrite) applyTo(d *draft) (failed int, err error) {
	d.now = w.now
	switch w.kind {
	case queuedIncr:
		return w.addTo(d)
	case queuedDelete:
		d.take(w.path)
	case queuedSet:
		if err := d.set(w.write); err != nil {
			return w.calls, err
		}
	}
	return 0, nil
}

func (w *queuedWrite) addTo(d *draft) (failed int, err error) {
	text, _ := d.get(w.path)
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || sumFits(n, w.low) && sumFits(n, w.high) {
		if _, err := d.incr(w.write, w.sum); err != nil {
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
		if _, err := d.incr(w.write, fit*delta); err != nil {
			return w.calls, err
		}
	}
	_, err = d.incr(w.write, delta)
	return w.calls - int(fit), err
}

// absorb merges the bucket's next call into w, if one write can do what the two
// would. It must decide without knowing the row.
//
// A merge is exact unless it is loose. A loose one differs from the two calls
// only where one of them would overflow the counter or the row: then they
// succeed or fail together.
func (w *queuedWrite) absorb(next *queuedWrite, loose bool) (merged bool) {
	switch {
	case !slices.Equal(w.holds, next.holds) || w.client != next.client:
		return false // one may be dropped, and the other not
	case w.overwrites():
		merged = w.absorbIntoValue(next)
	case w.now != next.now || !w.row().live(w.now):
		return false // the row may expire between the two
	case w.kind == queuedIncr && next.kind == queuedIncr:
		merged = w.absorbIncr(next.sum, loose)
	case w.kind == queuedDelete:
		merged = next.kind == queuedDelete
	case w.kind == queuedSet && next.kind != queuedDelete && !next.overwrites() && (loose || !w.nested()):
		merged = w.absorbValue(next)
	}
	if merged {
		w.calls++
	}
	return merged
}

// absorbIntoValue is for a write that leaves a known row.
func (w *queuedWrite) absorbIntoValue(next *queuedWrite) bool {
	d := draft{base: row{state: absent}}
	for _, each := range [...]*queuedWrite{w, next} {
		if _, err := each.applyTo(&d); err != nil {
			return false
		}
	}
	if w.kind == queuedDelete {
		w.key = strings.Clone(next.key) // the spelling of a new row
	}
	after := d.row()
	w.kind, w.value, w.expires = queuedSet, after.value, after.expires
	if next.kind == queuedDelete {
		w.kind = queuedDelete
	}
	return true
}

// absorbValue is for a Set that keeps its row's expiry, and a call that does too.
func (w *queuedWrite) absorbValue(next *queuedWrite) bool {
	if next.kind == queuedSet {
		w.value = next.value
		return true
	}
	n, err := strconv.ParseInt(w.value, 10, 64)
	if err != nil || !sumFits(n, next.sum) {
		return false
	}
	w.value = strconv.FormatInt(n+next.sum, 10)
	return true
}

func (w *queuedWrite) absorbIncr(delta int64, loose bool) bool {
	mixed := w.mixed || delta != w.sum/int64(w.calls)
	if mixed && !loose || !sumFits(w.sum, delta) {
		return false
	}
	sum := w.sum + delta
	w.increments = increments{sum, min(w.low, sum), max(w.high, sum), mixed}
	return true
}
