package databucket

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// This file has what a store knows of its queues, and what a queue uses of the
// store's cache, holds and transactions.

// A queueSet is the open queues of one store.
type queueSet struct {
	dropped atomic.Uint64 // by closed queues too
	closing sync.Once

	mu     sync.Mutex
	open   map[*Queue]struct{}
	closed bool
}

// add fails once the store has begun to close.
func (s *queueSet) add(q *Queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	if s.open == nil {
		s.open = map[*Queue]struct{}{}
	}
	s.open[q] = struct{}{}
	return true
}

func (s *queueSet) remove(q *Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, q)
}

func (s *queueSet) all() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

// close closes all the queues at once, within one timeout. Only the first call
// reports what they left; any other waits for it.
func (s *queueSet) close(timeout time.Duration) (err error) {
	s.closing.Do(func() {
		s.mu.Lock()
		s.closed = true
		s.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		queues := s.all()
		errs := make([]error, len(queues))
		var closed sync.WaitGroup
		for i, q := range queues {
			closed.Go(func() {
				errs[i] = q.Close(ctx)
				q.stop() // in case another Close, with more patience, is under way
			})
		}
		closed.Wait()
		err = errors.Join(errs...)
	})
	return err
}

// describe adds the queues' figures to stats.
func (s *queueSet) describe(stats *Stats, now time.Time) {
	stats.DroppedWrites = s.dropped.Load()
	for _, q := range s.all() {
		q.mu.Lock()
		stats.QueuedWrites += q.backlog.calls
		for _, o := range q.backlog.owners {
			for _, b := range [...]*bundle{o.sealed, o.open} {
				if b != nil {
					stats.QueueAge = max(stats.QueueAge, now.Sub(b.since))
				}
			}
		}
		q.mu.Unlock()
	}
}

func (q *Queue) timeout() time.Duration { return q.store.repo.db.pool.Timeout() }

// takeWaitingSlot lets a batch wait for a lock. All the queues of a store and its
// forks may use half of the pool for that.
func (q *Queue) takeWaitingSlot() bool {
	if int(q.store.family.waitingBatches.Add(1)) > max(1, q.store.settings.maxConns/2) {
		q.freeWaitingSlot()
		return false
	}
	return true
}

func (q *Queue) freeWaitingSlot() { q.store.family.waitingBatches.Add(-1) }

func deletionAsWrite(o readOptions) writeOptions {
	return writeOptions{literal: o.literal, unheld: o.unheld, hasNil: o.hasNil}
}

// cachedRow returns what CachedOnly would go by, even if it has expired.
func (q *Queue) cachedRow(k rowKey) row {
	if e, _, _ := q.store.cache.get(k.scope, k.key, true); e != nil {
		return e.row()
	}
	return row{}
}

// transact runs a transaction. If its outcome is unknown, call confirm once it
// can no longer commit: that brings its rows into the cache.
func (q *Queue) transact(body func(*Tx) error) (confirm func() error, err error) {
	s := q.store
	var commit *request
	err = s.call(func() error {
		view := s.cache.viewHolds()
		defer view.close()
		lost, err := s.runTx(q.life, view, body)
		if lost != nil {
			commit = lost.request
		}
		return err
	})
	once := sync.OnceFunc(func() { s.cache.confirm(commit) })
	return func() error {
		if commit == nil {
			return nil
		}
		once()
		return s.call(func() error {
			_, err := s.fetchRows(q.life, commit.keys)
			return err
		})
	}, err
}

// lock takes a batch's rows, and makes the commit depend on its holds.
func (b *batch) lock(tx *Tx, _ bool) ([]*lockedRow, error) {
	tx.holds = b.holds
	return tx.lockAll(b.keys(), false)
}

// rehearse writes a batch's rows, and rolls them back.
func (q *Queue) rehearse(b *batch) error {
	_, err := q.transact(func(tx *Tx) error {
		locked, err := b.lock(tx, false)
		if err == nil {
			b.apply(locked)
			tx.holds = []*hold{{scope: Client(1), token: math.MaxUint64}} // nobody has this hold, so the commit fails last
		}
		return err
	})
	return err
}
