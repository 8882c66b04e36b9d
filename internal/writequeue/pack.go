package writequeue

import (
	"encoding/binary"

	"github.com/databucket/databucket/internal/core"
)

// Increments of different seconds cannot merge, since their row may expire between
// them. In an outage each counter therefore gains a write in every second. Packed,
// such a write takes about ten bytes in place of two hundred.

// packed is a list of writes. Each is a few varints, relative to the one before it.
type packed struct {
	data  []byte
	count int

	shapes    []write        // what writes have in common: all but their numbers and values
	lastShape map[string]int // for each path
	last      struct {
		now, expires int64
		place        uint64
	}
}

func (p *packed) size() int { return len(p.data) + len(p.shapes)*writeSize }

func (p *packed) shapeOf(w *write) int {
	if i, ok := p.lastShape[w.Path]; ok {
		if s := &p.shapes[i]; s.Target == w.Target && s.Keep == w.Keep && s.op == w.op && s.equal(w.Origin) {
			return i
		}
	} else if p.lastShape == nil {
		p.lastShape = map[string]int{}
	}
	p.lastShape[w.Path] = len(p.shapes)
	p.shapes = append(p.shapes, write{Write: core.Write{Target: w.Target, Keep: w.Keep}, Origin: w.Origin, op: w.op})
	return len(p.shapes) - 1
}

func (p *packed) add(w *write) {
	put := func(numbers ...int64) {
		for _, n := range numbers {
			p.data = binary.AppendVarint(p.data, n)
		}
	}
	calls := int64(w.calls)
	if w.mixed {
		calls = -calls
	}
	put(int64(p.shapeOf(w)), w.now-p.last.now, int64(w.Expires)-p.last.expires, int64(w.place-p.last.place), calls)
	switch {
	case w.op != opIncr:
		put(int64(len(w.Value)))
		p.data = append(p.data, w.Value...)
	case w.mixed:
		put(w.sum, w.low-min(w.sum, 0), w.high-max(w.sum, 0)) // which are 0 unless the signs differ
	default:
		put(w.sum)
	}
	p.last.now, p.last.expires, p.last.place = w.now, int64(w.Expires), w.place
	p.count++
}

func (p *packed) all(yield func(*write) bool) {
	if p.count == 0 {
		return
	}
	data := p.data
	next := func() int64 {
		n, size := binary.Varint(data)
		data = data[size:]
		return n
	}
	var w write
	for len(data) > 0 {
		now, expires, place := w.now, int64(w.Expires), w.place
		w = p.shapes[next()]
		w.now, w.Expires, w.place = now+next(), uint32(expires+next()), place+uint64(next())
		calls := next()
		w.calls = int(max(calls, -calls))
		if w.op != opIncr {
			size := next()
			w.Value, data = string(data[:size]), data[size:]
		} else if w.increments = oneIncrement(next()); calls < 0 {
			w.low, w.high, w.mixed = w.low+next(), w.high+next(), true
		}
		if !yield(&w) {
			return
		}
	}
}
