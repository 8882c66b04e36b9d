package turns

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// A Gate lets a crowd through a few at a time. Its callers wait for as long as any of
// them gets on, so a long line makes nobody fail, and an outage makes all fail in time.
type Gate struct {
	places   chan struct{} // nil if there is no limit
	patience time.Duration
	answered func(error) bool          // tells a failure that is the caller's own from an outage
	passed   atomic.Pointer[time.Time] // when work last had an answer
}

// NewGate lets size callers work at once, or with 0 all.
func NewGate(size int, patience time.Duration, answered func(error) bool) *Gate {
	// A little more lets a step that has the same timeout give its own, better error.
	g := &Gate{patience: max(patience, patience+patience/25), answered: answered}
	if size > 0 {
		g.places = make(chan struct{}, size)
	}
	return g
}

// ErrStalled is the failure of a call for which the gate's patience has run out.
var ErrStalled error = stalledError{}

type stalledError struct{}

func (stalledError) Error() string { return "nothing has got through within the timeout" }

func (stalledError) Unwrap() error { return context.DeadlineExceeded }

// WhileMoving runs a whole call, of which Pass is a step. It ends the call's context
// once no work has had an answer for the gate's patience.
func (g *Gate) WhileMoving(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var check func()
	check = func() {
		if passed := g.passed.Load(); passed != nil && time.Since(*passed) < g.patience && ctx.Err() == nil {
			time.AfterFunc(g.patience-time.Since(*passed), check)
		} else {
			cancel(ErrStalled)
		}
	}
	first := time.AfterFunc(g.patience, check)
	defer first.Stop()
	err := call(ctx)
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), ErrStalled) {
		return ErrStalled
	}
	return err
}

// Pass runs work when it is the caller's turn.
func (g *Gate) Pass(ctx context.Context, work func() error) error {
	if g.places != nil {
		select {
		case g.places <- struct{}{}:
			defer func() { <-g.places }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := work()
	if err == nil || g.answered(err) {
		g.passed.Store(new(time.Now()))
	}
	return err
}
