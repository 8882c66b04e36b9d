package databucket

import "context"

// Poll is one poll of the watches of the store and its forks.
func (s *Store) Poll(ctx context.Context) error { return s.family.poller.poll(ctx) }
