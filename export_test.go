package databucket

import (
	"context"
	"errors"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// WaitingReads is how many reads are waiting to go out together.
func (s *Store) WaitingReads() int { return s.backend.(*repository).reader.waiting.Waiting() }

// SharingReads reports whether the next read would go out with others.
func (s *Store) SharingReads() bool { return s.backend.(*repository).reader.waiting.Sharing() }

// RefreshFamily is one background refresh of the store and its forks.
func (s *Store) RefreshFamily(ctx context.Context) error { return s.family.refreshAll(ctx) }

// Poll is one poll of the watches of the store and its forks.
func (s *Store) Poll(ctx context.Context) error { return s.family.poller.poll(ctx) }

// PurgeInterval is that of the background purge.
func (s *Store) PurgeInterval() time.Duration { return s.settings.purgeInterval }

// OwnsToken reports whether the store made a token of databucket_holds.
func (s *Store) OwnsToken(token uint64) bool { return s.holding.tokens.IsOwn(token) }

// NewestToken is at least as large as all that the store has made so far, and smaller than the next.
func (s *Store) NewestToken() uint64 { return s.holding.tokens.Next() }

// BusyConnections counts those with a statement whose caller has gone, too.
func (s *Store) BusyConnections() int { return s.family.pool.DB().Stats().InUse }

// CheckInvariants is for the model tests, which call it after every step.
func (s *Store) CheckInvariants() error {
	return errors.Join(s.cache.CheckInvariants(), s.queue.CheckInvariants())
}

// BatchesUnderWay counts those that have not yet given their receipt back.
func (q *Queue) BatchesUnderWay() int { return q.store.family.sender.Running() }

// AwaitRereads returns once the store has read again what it had no answer for.
func (s *Store) AwaitRereads() { <-s.gaps.Add(core.RowKey{Key: "no gap"}) }

// EndDelay acts as the timer of the queues that have this delay.
func (s *Store) EndDelay(delay time.Duration) { s.family.sender.EndDelay(delay) }
