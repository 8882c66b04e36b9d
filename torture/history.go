package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

var errNotLinearizable = errors.New("not linearizable")

// A register is the model of one bucket.
type register struct {
	value   int64
	present bool
}

// step returns the bucket after q, and the reply that q must give.
func (r register) step(q Request) (register, Reply) {
	written := register{q.Value, true}
	switch q.Op {
	case "set":
		return written, Reply{}
	case "delete":
		return register{}, Reply{OK: r.present}
	case "take":
		return register{}, Reply{Value: r.value, OK: r.present}
	case "incr":
		return register{r.value + q.Value, true}, Reply{Value: r.value + q.Value}
	case "claim", "swap":
		if q.Op == "claim" && !r.present || q.Op == "swap" && r == (register{q.Old, true}) {
			return written, Reply{OK: true}
		}
		return r, Reply{}
	}
	return r, Reply{Value: r.value, OK: r.present}
}

var model = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, output any) (bool, any) {
		next, want := state.(register).step(input.(Request))
		got := output.(Reply)
		return got.Unknown || got == want, next
	},
	DescribeOperation: func(input, output any) string { return fmt.Sprintf("%+v: %+v", input, output) },
}

// A history is the calls of one round, by bucket.
type history struct {
	start time.Time
	mu    sync.Mutex
	calls map[string][]porcupine.Operation
}

func newHistory() *history {
	return &history{start: time.Now(), calls: map[string][]porcupine.Operation{}}
}

// call makes a call and records it. A write that plainly failed is left out, so
// the check fails if it happened after all. One of unknown outcome never
// returns, so it may take effect at any later time, or not at all.
func (h *history) call(p *process, q Request) Reply {
	op := porcupine.Operation{Input: q, Call: int64(time.Since(h.start))}
	reply := p.do(q)
	op.Output, op.Return = reply, int64(time.Since(h.start))
	if reply.Unknown {
		op.Return = math.MaxInt64
	}
	if reply.Err == "" || reply.Unknown && q.Op != "get" && q.Op != "fresh" {
		h.mu.Lock()
		defer h.mu.Unlock()
		bucket := q.Scope + " " + q.Key
		h.calls[bucket] = append(h.calls[bucket], op)
	}
	return reply
}

// check returns how many calls it found linearizable.
func (h *history) check(keep bool) (calls int, err error) {
	for bucket, ops := range h.calls {
		switch porcupine.CheckOperationsTimeout(model, ops, 5*time.Minute) {
		case porcupine.Ok:
			calls += len(ops)
		case porcupine.Unknown:
			return 0, fmt.Errorf("%s: the checker could not decide %d calls in time", bucket, len(ops))
		case porcupine.Illegal:
			err := fmt.Errorf("%s: %w", bucket, errNotLinearizable)
			if keep {
				err = errors.Join(err, draw(ops))
			}
			return 0, err
		}
	}
	return calls, nil
}

// draw saves a picture of a history, and says where.
func draw(ops []porcupine.Operation) error {
	file, err := os.CreateTemp("", "torture-*.html")
	if err != nil {
		return err
	}
	_, info := porcupine.CheckOperationsVerbose(model, ops, time.Minute)
	return errors.Join(porcupine.Visualize(model, info, file), file.Close(), errors.New("see "+file.Name()))
}
