package databucket

import (
	"context"

	"github.com/databucket/databucket/internal/sqlconn"
)

// Ping reports whether the store can read its table now, for a readiness probe.
// It costs one small query, and does not show that a write would succeed.
func (s *Store) Ping(ctx context.Context) error {
	return opError("ping", s.call(func() error { return s.repo.ping(ctx) }))
}

func (r *repository) ping(ctx context.Context) error {
	_, err := sqlconn.Select[uint64](ctx, r.client, "SELECT id FROM data_buckets LIMIT 1")
	return r.failed(err)
}
