package multistate

import (
	"context"
	"errors"
	"time"

	"github.com/databucket/databucket"
)

// A timeout has two causes. The database may be hung, and then the tick must not wait for
// it again. Or another map's long transaction, such as a raid's payout, has the row or the
// last connection. That one ends within its budget, so the call only has to wait longer.

// A progress is the last answer that any script's transaction has had.
type progress struct {
	state *state
	at    time.Time
}

// stillBusy is how long after an answer a transaction counts as getting on.
const stillBusy = time.Second

func (s *state) noteProgress() { s.engine.progress.Store(&progress{s, time.Now()}) }

func (s *state) anotherMapIsBusy() bool {
	last := s.engine.progress.Load()
	return last != nil && last.state != s && time.Since(last.at) < stillBusy
}

// shouldTryAgain is true of a call that has changed nothing, and was only kept waiting by another map.
func (s *state) shouldTryAgain(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, databucket.ErrUnknownOutcome) &&
		s.tx == nil && s.ctx.Err() == nil && !s.vm.Spent() && s.anotherMapIsBusy()
}

func (s *state) noteTimeout(err error) {
	if errors.Is(err, context.DeadlineExceeded) && s.engine.ticking && !s.anotherMapIsBusy() {
		s.engine.timedOut.Store(true)
	}
}

// givenUp is the context of calls that must not wait. What the cache answers never looks at it.
var givenUp = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// storeContext keeps a hung database from costing a tick one timeout for each of its calls.
func (s *state) storeContext() context.Context {
	if s.engine.timedOut.Load() {
		return givenUp
	}
	return s.ctx
}
