package databucket

import (
	"context"
	"errors"
	"iter"
)

// List yields the scope's live buckets whose keys start with prefix, in the
// table's key order. The prefix is plain text, compared as the table compares
// keys. Keys are those of whole rows: read one that has a dot with [Literal].
//
// It reads the database a page at a time and holds no connection in between,
// so the loop may use the store. It is no snapshot. An error ends it.
func (s *Store) List(ctx context.Context, scope Scope, prefix string) iter.Seq2[Bucket, error] {
	return func(yield func(Bucket, error) bool) {
		var after *string
		for {
			var page []keyedRow
			err := s.checkPrefix(scope, prefix)
			if err == nil {
				page, err = s.repo.page(ctx, scope, prefix, after, s.now())
			}
			if err == nil && after != nil && len(page) == pageSize && page[pageSize-1].key == *after {
				err = errors.New("the connection's character set cannot spell a stored key")
			}
			if err != nil {
				yield(Bucket{}, keyError("list", scope, prefix, err))
				return
			}
			for _, r := range page {
				if !yield(r.bucket(scope), nil) {
					return
				}
			}
			if len(page) < pageSize {
				return
			}
			after = &page[pageSize-1].key
		}
	}
}

// All yields every live bucket of every scope, from one snapshot, in the order
// of their ids. It holds a connection until the loop ends.
//
// A row that no scope and key can name (it has two owners, a NULL account or
// no key) yields an error that wraps [ErrInvalidScope] or [ErrInvalidKey] and
// gives its id; the loop may go on. Any other error ends it.
func (s *Store) All(ctx context.Context) iter.Seq2[Bucket, error] {
	return func(yield func(Bucket, error) bool) {
		err := errStoreClosed
		if !s.closed.Load() {
			err = s.repo.all(ctx, s.now(), func(scope Scope, r keyedRow, odd error) bool {
				return yield(r.bucket(scope), opError("all", odd))
			})
		}
		if err != nil {
			yield(Bucket{}, opError("all", err))
		}
	}
}

func (s *Store) checkPrefix(scope Scope, prefix string) error {
	if err := s.checkScope(scope); err != nil {
		return err
	}
	return s.table.checkKeyText(prefix)
}

func (r keyedRow) bucket(scope Scope) Bucket {
	return Bucket{Scope: scope, Key: r.key, Value: r.value, Expires: expiryTime(r.expires)}
}
