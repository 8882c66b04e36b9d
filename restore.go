package databucket

import "context"

// Check returns the error that [Store.Restore] would give for b, without
// asking the database, so that a whole file can be vetted before any write.
func (s *Store) Check(b Bucket) error {
	_, err := s.checkBucket(b, s.now())
	return keyError("check", b.Scope, b.Key, err)
}

// Restore stores buckets as [Store.All] and [Store.List] yield them: of any
// scopes, each with its own expiry, and with dots as ordinary characters. It
// writes all or none, so give it about a thousand at a time.
//
// A live bucket is left alone unless overwrite is set, and one that has
// expired on the way is passed over. It returns how many it created or changed.
func (s *Store) Restore(ctx context.Context, buckets []Bucket, overwrite bool) (int64, error) {
	if s.closed.Load() {
		return 0, opError("restore", errStoreClosed)
	}
	var writes []write
	var keys []rowKey
	now := s.now()
	for _, b := range buckets {
		w, err := s.checkBucket(b, now)
		if err != nil {
			return 0, keyError("restore", b.Scope, b.Key, err)
		}
		if w.row().live(now) {
			writes, keys = append(writes, w), append(keys, w.rowKey)
		}
	}
	if len(writes) == 0 {
		return 0, nil
	}
	flights := s.cache.begin(writeFlight, keys...)
	written, err := s.repo.restore(ctx, writes, overwrite)
	s.cache.land(flights, err, make([]row, len(keys))...) // the reply does not say which were written
	return written, opError("restore", err)
}

func (s *Store) checkBucket(b Bucket, now int64) (write, error) {
	return s.checkWriteAt(now, b.Scope, b.Key, b.Value, writeOptions{expiry: ExpiresAt(b.Expires), literal: true})
}
