package writequeue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// The defaults of a [Config].
const (
	DefaultDelay = 100 * time.Millisecond
	DefaultLimit = 10_000
)

// ErrClosed is core.ErrClosed from a queue.
var ErrClosed = fmt.Errorf("the queue is %w", core.ErrClosed)

// A Config is databucket.QueueConfig.
type Config struct {
	Delay   time.Duration
	Limit   int
	Dropped func(scope core.ScopeID, key string, err error)
}

// A Share is one databucket.Queue's part of its store's [Queue]. It has its own settings,
// hears only of its own drops, and closes by itself.
type Share struct {
	queue  *Queue
	config Config

	closed    atomic.Bool
	abandoned atomic.Bool   // Close has dropped its writes, so those in the backlog are void
	finished  chan struct{} // closed when Close has accounted for every write
	reports   atomic.Uint64 // how often Dropped has returned

	// Queue.mu guards these.
	buckets    int     // those that it has made wait
	delayed    bool    // the sender will make its open bundles due
	unreported []*use  // they have drops, of which Dropped is being told in this order
	losses     lossLog // what no Flush has reported yet
}

// NewShare returns one that is closed if the queue is.
func (q *Queue) NewShare(config Config) *Share {
	config.Delay, config.Limit = cmp.Or(config.Delay, DefaultDelay), cmp.Or(config.Limit, DefaultLimit)
	s := &Share{queue: q, config: config, finished: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		s.closed.Store(true)
		close(s.finished)
	} else {
		q.shares = append(q.shares, s)
		q.backlog.largestLimit = max(q.backlog.largestLimit, config.Limit)
	}
	return s
}

// Closed reports whether Close has begun.
func (s *Share) Closed() bool { return s.closed.Load() }

// delayIsOver puts the share's owners in line.
func (s *Share) delayIsOver() {
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	s.delayed = false
	for _, o := range q.backlog.owners {
		if o.open.useBy(s) != nil {
			q.makeDueLocked(o)
		}
	}
}

// Close closes all the shares at once, within one timeout. Only the first call reports
// what they left; any other waits for it.
func (q *Queue) Close() (err error) {
	q.closing.Do(func() {
		q.mu.Lock()
		q.closed = true
		shares := slices.Clone(q.shares)
		q.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), q.sender.Timeout)
		defer cancel()
		errs := make([]error, len(shares))
		var closed sync.WaitGroup
		for i, s := range shares {
			closed.Go(func() {
				errs[i] = s.Close(ctx)
				s.abandon(context.DeadlineExceeded) // in case another Close, with more patience, is under way
			})
		}
		closed.Wait()
		err = errors.Join(errs...)
	})
	return err
}

// Close is databucket.Queue.Close.
func (s *Share) Close(ctx context.Context) error {
	q := s.queue
	q.mu.Lock()
	if s.closed.Swap(true) {
		q.mu.Unlock()
		return s.awaitFinished(ctx)
	}
	f := s.beginFlushLocked(nil)
	q.mu.Unlock()
	why := f.run(ctx)
	s.abandon(why)
	f.stuck = nil
	if why == nil {
		close(s.finished)
	} else {
		go func() {
			_ = f.run(context.WithoutCancel(ctx)) // which cannot give up
			close(s.finished)
		}()
		s.awaitDropped(ctx)
	}
	left := f.end()
	err := f.lost.err()
	if left > 0 {
		err = errors.Join(fmt.Errorf("%s left, and Dropped has not returned: %w", countWrites(left), ErrClosed), err)
	}
	if err != nil && why != nil && !errors.Is(err, why) {
		err = fmt.Errorf("%w: %w", why, err)
	}
	return err
}

// abandon drops what a closed share has left. Those writes stay in their bundles, which may
// have other shares' too. Each batch leaves them out, unless its commit has been sent.
func (s *Share) abandon(why error) {
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.abandoned.Swap(true) {
		return
	}
	q.shares = slices.DeleteFunc(q.shares, func(other *Share) bool { return other == s })
	for _, o := range q.backlog.owners {
		for _, b := range o.bundles() {
			u := b.useBy(s)
			if u == nil {
				continue
			}
			cause := fmt.Errorf("%w: %w", ErrClosed, why)
			if b.committing != nil {
				cause = fmt.Errorf("%w; then %w", core.ErrUnknownOutcome, cause)
			}
			if b == o.sealed {
				o.forgetSeen()
			}
			var dropped drops
			for _, list := range b.rows {
				list.row.preview = nil
				for w := range list.all {
					if w.share == s {
						dropped.add(w, w.calls, cause)
					}
				}
			}
			b.uses = slices.DeleteFunc(b.uses, func(other *use) bool { return other == u })
			q.endUseLocked(u, dropped)
		}
	}
}

// stuckAfter is how long one call of Dropped may keep Close waiting past its context.
const stuckAfter = time.Second

// awaitDropped goes on waiting after ctx has ended, since that is when Dropped
// hears of what is left. But Dropped may be waiting for the caller of Close.
func (s *Share) awaitDropped(ctx context.Context) {
	if s.awaitFinished(ctx) == nil {
		return
	}
	for giveUp := time.Now().Add(s.queue.sender.Timeout); ; {
		reports := s.reports.Load()
		select {
		case <-s.finished:
			return
		case <-time.After(stuckAfter):
		}
		if s.reports.Load() == reports || time.Now().After(giveUp) {
			return
		}
	}
}

func (s *Share) awaitFinished(ctx context.Context) error {
	select {
	case <-s.finished:
	case <-ctx.Done():
	}
	select {
	case <-s.finished:
		return nil
	default:
		return ctx.Err()
	}
}
