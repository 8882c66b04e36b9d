package databucket

import "context"

// WaitingReads is how many reads are waiting to go out together.
func (s *Store) WaitingReads() int { return s.repo.db.reads.Waiting() }

// RefreshFamily is one background refresh of the store and its forks.
func (s *Store) RefreshFamily(ctx context.Context) error {
	return s.family.refresh(ctx, s.family.open(), s.repo.db.pool.Timeout())
}
