package databucket

import (
	"context"
	"fmt"

	"github.com/databucket/databucket/internal/core"
)

// Check returns the error that [Store.Restore] would give for b, without
// asking the database, so that a whole file can be vetted before any write.
func (s *Store) Check(b Bucket) error {
	_, err := s.checkBuckets("check", []Bucket{b})
	return err
}

// checkBuckets returns the writes for buckets, less those that have expired.
func (s *Store) checkBuckets(op string, buckets []Bucket) ([]core.Write, error) {
	if s.closed.Load() {
		return nil, opError(op, core.ErrStoreClosed)
	}
	writes, now := make([]core.Write, 0, len(buckets)), s.now()
	for _, b := range buckets {
		w, err := s.checkWrite(b.Scope, b.Key, b.Value, writeOptions{expiry: ExpiresAt(b.Expires), literal: true}, now)
		if err != nil {
			return nil, keyError(op, b.Scope, b.Key, err)
		}
		if w.Row().Live(now) {
			writes = append(writes, w)
		}
	}
	return writes, nil
}

// Restore stores buckets as [Store.All] and [Store.List] yield them: of any
// scopes, each with its own expiry, and with dots as ordinary characters. It
// writes all or none, so give it about a thousand at a time.
//
// A live bucket is left alone unless overwrite is set, and one that has
// expired on the way is passed over. It returns how many it created or changed.
func (s *Store) Restore(ctx context.Context, buckets []Bucket, overwrite bool) (int64, error) {
	writes, err := s.checkBuckets("restore", buckets)
	if err != nil || len(writes) == 0 {
		return 0, err
	}
	var written int64
	err = s.transact(ctx, func(tx *Tx) error {
		written = 0
		rows, err := tx.lockForWrites(writes)
		for i, r := range rows {
			if next := writes[i].Row(); next != r.Draft.Row() && (overwrite || !r.Draft.Live()) {
				r.Draft.Replace(next)
				written++
			}
		}
		return err
	})
	if err != nil {
		return 0, opError("restore", err)
	}
	return written, nil
}

// Replace makes a scope contain exactly these buckets, in one transaction. It takes
// them as [Store.Restore] does, but each one's Scope must be scope or zero. Rows
// that stay keep their ids, by which C++ zones update them.
func (s *Store) Replace(ctx context.Context, scope Scope, buckets []Bucket) error {
	op := "replace " + scope.String()
	if err := scope.of.Check(); err != nil {
		return opError(op, err)
	}
	own := make([]Bucket, len(buckets))
	for i, b := range buckets {
		if b.Scope != scope && b.Scope != (Scope{}) {
			return opError(op, fmt.Errorf("%w: %s is a bucket of %s", ErrInvalidScope, core.Quote(b.Key), b.Scope))
		}
		own[i], own[i].Scope = b, scope
	}
	writes, err := s.checkBuckets("replace", own)
	if err != nil {
		return err
	}
	err = s.transact(ctx, func(tx *Tx) error {
		if err := tx.willWrite(core.Target{RowKey: core.WholeOwner(scope.of)}); err != nil {
			return err
		}
		_, rows, err := tx.lockPrefix(scope.of, "")
		if err != nil {
			return err
		}
		for _, r := range rows {
			r.Draft.Replace(core.NoRow)
		}
		return tx.setAll(writes)
	})
	if err == nil {
		s.afterSweep(ctx, []core.ScopeID{scope.of}, "", 0, nil) // the cache may have keys that the table lost earlier
	}
	return opError(op, err)
}
