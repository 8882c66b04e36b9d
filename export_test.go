package databucket

import "context"

// WaitingReads is how many reads are waiting to go out together.
func (s *Store) WaitingReads() int { return s.repo.db.reads.Waiting() }

// SharingReads reports whether the next read would go out with others.
func (s *Store) SharingReads() bool { return s.repo.db.reads.Sharing() }

// RefreshFamily is one background refresh of the store and its forks.
func (s *Store) RefreshFamily(ctx context.Context) error {
	return s.family.refresh(ctx, s.family.open(), s.repo.db.pool.Timeout())
}

// OwnsToken reports whether the store made a token of databucket_holds.
func (s *Store) OwnsToken(token uint64) bool { return s.tokens.isOwn(token) }

// NewestToken is the largest that the store has made so far.
func (s *Store) NewestToken() uint64 { return s.tokens.start + s.tokens.issued.Load() }

// BusyConnections counts those with a statement whose caller has gone, too.
func (s *Store) BusyConnections() int { return s.repo.db.pool.DB().Stats().InUse }

// BatchesUnderWay counts those that have not yet given their receipt back.
func (q *Queue) BatchesUnderWay() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.schedule.batches
}
