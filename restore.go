package databucket

import (
	"context"
	"fmt"
	"slices"
)

// Check returns the error that [Store.Restore] would give for b, without
// asking the database, so that a whole file can be vetted before any write.
func (s *Store) Check(b Bucket) error {
	_, err := s.checkBuckets("check", []Bucket{b})
	return err
}

// checkBuckets returns the writes for buckets, less those that have expired.
func (s *Store) checkBuckets(op string, buckets []Bucket) ([]write, error) {
	if s.closed.Load() {
		return nil, opError(op, errStoreClosed)
	}
	writes, now := make([]write, 0, len(buckets)), s.now()
	for _, b := range buckets {
		w, err := s.table.text.checkWrite(b.Scope, b.Key, b.Value, writeOptions{expiry: ExpiresAt(b.Expires), literal: true}, now)
		if err != nil {
			return nil, keyError(op, b.Scope, b.Key, err)
		}
		if w.row().live(now) {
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
			if next := writes[i].row(); next != r.draft.row() && (overwrite || !r.draft.live()) {
				r.draft.replace(next)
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

// Replace makes a scope hold exactly these buckets, in one transaction. It takes
// them as [Store.Restore] does, but each one's Scope must be scope or zero. Rows
// that stay keep their ids, which C++ zones hold on to.
func (s *Store) Replace(ctx context.Context, scope Scope, buckets []Bucket) error {
	op := "replace " + scope.String()
	if err := scope.check(); err != nil {
		return opError(op, err)
	}
	own := make([]Bucket, len(buckets))
	for i, b := range buckets {
		if b.Scope != scope && b.Scope != (Scope{}) {
			return opError(op, fmt.Errorf("%w: %s is a bucket of %s", ErrInvalidScope, quote(b.Key), b.Scope))
		}
		own[i], own[i].Scope = b, scope
	}
	writes, err := s.checkBuckets("replace", own)
	if err != nil {
		return err
	}
	s.sortWrites(writes)
	err = s.transact(ctx, func(tx *Tx) error {
		if err := tx.lockScope(scope, writes); err != nil {
			return err
		}
		for _, r := range tx.rows {
			if r.before != placeholder { // on which others may be waiting
				r.draft.replace(row{state: absent})
			}
		}
		return tx.setAll(writes)
	})
	if err == nil {
		s.afterSweep(ctx, []Scope{scope}, "", 0, nil) // the cache may have keys that the table lost earlier
	}
	return opError(op, err)
}

// lockScope locks every row of a scope, and the rows of some writes to it.
//
// Of two such calls, one must wait for the other. Usually they meet on a row. A
// scope with no rows has none to meet on, and in a crowd its rows come and go too
// fast. There they lock the empty key, which no bucket has. A cluster needs that
// always. Otherwise a call only waits for that key if it exists, which uses no id.
func (tx *Tx) lockScope(scope Scope, writes []write) error {
	if err := tx.willWrite(target{rowKey: wholeOwner(scope)}); err != nil {
		return err
	}
	emptyKey := []rowKey{wholeOwner(scope)}
	// After any conflict it is this key that must stay. The others are only safe to
	// create while it is locked.
	defer func() { tx.sql.contended = emptyKey }()
	locked, err := tx.sql.lock(emptyKey, tx.store.table.server.Cluster, 0)
	if err != nil {
		return err
	}
	keys := make([]rowKey, len(writes))
	for i, w := range writes {
		keys[i] = w.rowKey
	}
	if locked[0].id != 0 {
		return tx.lockListed(scope, keys)
	}
	// A crowd that waited for rows here would deadlock. So at the first row that is
	// locked, the call starts again and waits for the empty key.
	tx.sql.noWait = true
	if err = tx.lockWithoutTurn(scope, keys); rowIsBusy(err) {
		tx.sql.conn.Restart()
	}
	return err
}

// lockWithoutTurn is lockScope for a call that has found no empty key.
func (tx *Tx) lockWithoutTurn(scope Scope, keys []rowKey) error {
	if err := tx.lockListed(scope, keys); err != nil {
		return err
	}
	hasRows := slices.ContainsFunc(tx.sql.rows, func(r *lockedRow) bool { return r.before.state == present })
	if _, err := tx.sql.lock([]rowKey{wholeOwner(scope)}, !hasRows, 0); err != nil {
		return err
	}
	return tx.lockListed(scope, nil)
}

// lockListed locks keys and those that the scope has, until a listing shows no
// new one. A write that commits after that has none of these rows, and so counts
// as later than this transaction.
func (tx *Tx) lockListed(scope Scope, keys []rowKey) error {
	for ; ; keys = nil {
		stored, err := tx.sql.keysOf(scope, "")
		if err != nil {
			return err
		}
		keys = slices.DeleteFunc(append(keys, stored...), func(k rowKey) bool { return tx.rows[tx.store.table.match.canonical(k)] != nil })
		if len(keys) == 0 {
			return nil
		}
		if _, err := tx.lockAll(keys, true); err != nil {
			return err
		}
	}
}
