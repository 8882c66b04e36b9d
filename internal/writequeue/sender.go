package writequeue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/core"
)

const (
	// maxBatchRows bounds how long a batch keeps rows locked. One owner's bundle
	// is never cut, and so may be larger.
	maxBatchRows = 500

	firstRetryPause = 10 * time.Millisecond
	lastRetryPause  = 500 * time.Millisecond
	// popularFor is how long a scope that zones share is kept out of the players'
	// batches, after a batch has waited for it or found it locked.
	popularFor = 10 * time.Second
	// lookAgainAfter spaces the queries of a sender whose table is missing.
	lookAgainAfter = 250 * time.Millisecond
)

// Settings are those of a store and its forks.
type Settings struct {
	Match   func() core.Match
	Now     func() int64
	Timeout time.Duration
	Conns   int // in the pool; 0 if there is no limit
	Log     *slog.Logger
}

// A Sender decides when the owners of some queues are sent, and with whom.
//
// Owners go together, in batches that wait for no locked row. Those that a batch fails on
// are set aside. After a pause they go together again, in a lane of their own, so
// that they hold up no others. A row that zones take turns at is never free, so one
// such owner at a time may also go alone, and wait for its locks.
type Sender struct {
	Settings
	place    atomic.Uint64         // of the last write that a queue has accepted
	unusable atomic.Pointer[error] // why queues take no writes, until an operator has acted

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	delays   map[time.Duration][]*Share // those that wait for the same timer
	ready    []*owner                   // in line for the first lane
	troubled []*owner                   // and for the other two
	running  [lanes]int
	receipts []*core.Receipt // those that no batch is using
	popular  map[core.ScopeID]popularity

	paused      bool // the database has just failed
	failures    int  // in a row
	lastFailure error
	stuck       chan struct{} // see whenStuck
	lookAt      time.Time     // when to ask again whether unusable still holds
}

type lane uint8

const (
	firstLane lane = iota
	troubledLane
	waitingLane
	lanes
)

// A trouble is an owner's failures since it last committed.
type trouble struct {
	failures int
	busy     bool      // the last one was a locked row
	waitAt   time.Time // from when it may use a connection to wait for that lock
}

type popularity struct{ waitAt, until time.Time }

// NewSender starts nothing until a queue has a write.
func NewSender(settings Settings) *Sender {
	settings.Conns = cmp.Or(settings.Conns, 8)
	s := &Sender{Settings: settings, delays: map[time.Duration][]*Share{}, popular: map[core.ScopeID]popularity{}, stuck: make(chan struct{})}
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

// Close must follow that of its queues.
func (s *Sender) Close() {
	s.mu.Lock()
	s.stop()
	clear(s.delays)
	s.mu.Unlock()
	s.workers.Wait()
}

// Check decides whether queues take writes. A database that does not answer changes nothing.
func (s *Sender) Check(backend core.Backend) {
	if known, refusal := backend.CheckBatches(s.life); refusal != nil {
		s.unusable.Store(&refusal)
	} else if known {
		s.unusable.Store(nil)
	}
}

// refusal lets the queues notice a migration, without making their callers wait.
func (s *Sender) refusal(backend core.Backend) error {
	refusal := s.unusable.Load()
	if refusal == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().After(s.lookAt) && s.life.Err() == nil {
		s.lookAt = time.Now().Add(s.Timeout)
		s.workers.Go(func() {
			s.Check(backend)
			s.change(func() { s.lookAt = time.Now().Add(lookAgainAfter) })
		})
	}
	return *refusal
}

// change runs step under the lock, and then starts the batches that can start.
func (s *Sender) change(step func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	step()
	s.dispatchLocked()
}

func (s *Sender) dispatch() { s.change(func() {}) }

// afterDelay sends a share's writes within its delay. Those with the same delay have
// one timer, and so their writes go in the same batches.
func (s *Sender) afterDelay(share *Share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delay := share.config.Delay
	s.delays[delay] = append(s.delays[delay], share)
	if len(s.delays[delay]) == 1 {
		time.AfterFunc(delay, func() { s.EndDelay(delay) })
	}
}

// EndDelay sends the writes of all the shares that are waiting for a delay.
func (s *Sender) EndDelay(delay time.Duration) {
	s.mu.Lock()
	shares := s.delays[delay]
	delete(s.delays, delay)
	s.mu.Unlock()
	for _, share := range shares {
		share.delayIsOver()
	}
	s.dispatch()
}

func (s *Sender) enqueue(o *owner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o.trouble = trouble{}
	if p, ok := s.popular[o.scope]; ok && time.Now().Before(p.until) {
		o.trouble = trouble{busy: true, waitAt: p.waitAt}
	}
	s.lineUpLocked(o)
}

func (s *Sender) lineUpLocked(owners ...*owner) {
	for _, o := range owners {
		if o.trouble == (trouble{}) {
			s.ready = append(s.ready, o)
		} else {
			s.troubled = append(s.troubled, o)
		}
	}
}

func (s *Sender) dispatchLocked() {
	if s.life.Err() != nil || s.paused {
		return
	}
	for len(s.ready) > 0 && s.running[firstLane] < max(1, s.Conns/2) {
		s.startLocked(firstLane, takeBatch(&s.ready))
	}
	if len(s.troubled) > 0 && s.running[waitingLane] == 0 {
		now := time.Now()
		if i := slices.IndexFunc(s.troubled, func(o *owner) bool { return o.trouble.busy && !now.Before(o.trouble.waitAt) }); i >= 0 {
			s.startLocked(waitingLane, []*owner{s.troubled[i]})
			s.troubled = slices.Delete(s.troubled, i, i+1)
		}
	}
	if len(s.troubled) > 0 && s.running[troubledLane] == 0 {
		s.startLocked(troubledLane, takeBatch(&s.troubled))
	}
}

func takeBatch(line *[]*owner) []*owner {
	n := 0
	for rows := 0; n < len(*line) && rows < maxBatchRows; n++ {
		rows += (*line)[n].size
	}
	owners := slices.Clone((*line)[:n])
	clear((*line)[:n])
	*line = (*line)[n:]
	return owners
}

func (s *Sender) startLocked(l lane, owners []*owner) {
	w := &worker{sender: s, wait: l == waitingLane, receipt: new(core.Receipt)}
	if n := len(s.receipts); n > 0 {
		w.receipt, s.receipts = s.receipts[n-1], s.receipts[:n-1]
	}
	s.running[l]++
	s.workers.Go(func() {
		w.run(owners)
		s.change(func() {
			s.running[l]--
			s.receipts = append(s.receipts, w.receipt)
		})
	})
}

// Running counts the batches under way.
func (s *Sender) Running() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running[firstLane] + s.running[troubledLane] + s.running[waitingLane]
}

func retryPause(failures int) time.Duration {
	pause := min(firstRetryPause<<min(failures, 10), lastRetryPause)
	return pause/2 + rand.N(pause/2)
}

// committed follows a batch that has gone through. An owner that was sent alone stays
// popular, since it cannot tell whether it had to wait.
func (s *Sender) committed(owners []*owner, waited bool) {
	s.unusable.Store(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures, s.lastFailure = 0, nil
	if waited {
		s.notePopularLocked(owners[0])
	}
}

func (s *Sender) notePopularLocked(o *owner) {
	if o.scope.CanCache() {
		return
	}
	if len(s.popular) >= DefaultLimit {
		clear(s.popular)
	}
	s.popular[o.scope] = popularity{o.trouble.waitAt, time.Now().Add(popularFor)}
}

// retryAll puts owners back in line after a failure that is none of theirs, and pauses all lanes.
func (s *Sender) retryAll(owners []*owner, cause error) {
	first := false
	s.change(func() {
		s.lineUpLocked(owners...)
		first, s.lastFailure = s.failures == 0, cause
		if !s.paused {
			s.paused = true
			time.AfterFunc(retryPause(s.failures), func() { s.change(func() { s.paused = false }) })
			s.failures++
		}
		if errors.Is(cause, core.ErrSchema) {
			s.unusable.Store(&cause)
			close(s.stuck)
			s.stuck = make(chan struct{})
		}
	})
	if first && s.life.Err() == nil {
		s.Log.Warn("databucket: queued writes cannot commit, and will be sent again", "error", cause)
	}
}

// setAside takes owners out of line for a while, after a failure of their own. They
// come back together.
func (s *Sender) setAside(owners []*owner, cause error, waited bool) {
	s.mu.Lock()
	s.lastFailure = cause
	fewest := math.MaxInt
	var lasting []core.ScopeID
	for _, o := range owners {
		t := &o.trouble
		if waited { // in vain, so the row is stuck and not merely popular
			t.waitAt = time.Now().Add(s.Timeout)
		} else if t.waitAt.IsZero() {
			t.waitAt = time.Now().Add(s.patience(o.scope))
		}
		if t.busy = errors.Is(cause, core.ErrBusy); t.busy {
			s.notePopularLocked(o)
		}
		fewest = min(fewest, t.failures)
		if t.failures++; t.failures == 10 {
			lasting = append(lasting, o.scope)
		}
	}
	time.AfterFunc(retryPause(fewest), func() { s.change(func() { s.lineUpLocked(owners...) }) })
	s.mu.Unlock()
	if len(lasting) > 0 {
		s.Log.Warn("databucket: some owners' queued writes cannot commit, and will be sent again", "scope", lasting[0].String(), "owners", len(lasting), "error", cause)
	}
}

// patience is how long an owner keeps trying without waiting for its locks. A player's
// row is seldom popular. In a small pool, a batch that waits would hold up all others.
func (s *Sender) patience(scope core.ScopeID) time.Duration {
	if scope.CanCache() || s.Conns <= 2 {
		return s.Timeout
	}
	return 0
}

// whenStuck returns a channel that is closed when a batch next fails for a missing
// table. Waiting does not migrate a database.
func (s *Sender) whenStuck() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stuck
}

func (s *Sender) whyStuck() error {
	if refusal := s.unusable.Load(); refusal != nil {
		return *refusal
	}
	return core.ErrSchema
}

func (s *Sender) noteFailure(cause error) { s.change(func() { s.lastFailure = cause }) }

// withLastFailure does not wrap that, since it is no outcome of the caller's writes.
func (s *Sender) withLastFailure(why error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastFailure == nil {
		return why
	}
	return fmt.Errorf("%w; the last failure was: %s", why, s.lastFailure.Error())
}
