package databucket

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
)

// List yields the scope's live buckets whose keys start with prefix, in the
// table's key order. The prefix is plain text, compared as the table compares
// keys. Keys are those of whole rows: read one that has a dot with [Literal].
//
// It reads the database a page at a time and holds no connection in between,
// so the loop may use the store. It is no snapshot. An error ends it.
func (s *Store) List(ctx context.Context, scope Scope, prefix string) iter.Seq2[Bucket, error] {
	return s.pages(func(after *Bucket) ([]Bucket, error) {
		if err := s.checkPrefix(scope, prefix); err != nil {
			return nil, err
		}
		return s.repo.listPage(ctx, scope, prefix, after, s.now())
	}, func(err error) error { return keyError("list", scope, prefix, err) })
}

// Holders yields the live bucket with one key of every owner of a kind, in the
// order of their ids. The key is a whole row's, so a dot does not nest. It
// reads as [Store.List] does, and only that key's part of the index.
func (s *Store) Holders(ctx context.Context, kind Kind, key string) iter.Seq2[Bucket, error] {
	return s.pages(func(after *Bucket) ([]Bucket, error) {
		if err := s.checkHolders(kind, key); err != nil {
			return nil, err
		}
		return s.repo.holdersPage(ctx, kind, key, after, s.now())
	}, func(err error) error { return opError("holders "+kind.String()+" "+quote(key), err) })
}

// Top returns the n of [Store.Holders] with the largest values, as 64-bit
// integers: the largest first, and equal ones in the order of their owners' ids.
// It passes over other text. It costs one query.
//
// It reads whole rows, so a ranked counter must be a flat key: "kills", and not
// the nested "stats.kills".
func (s *Store) Top(ctx context.Context, kind Kind, key string, n int) ([]Bucket, error) {
	var top []Bucket
	err := s.call(func() (err error) {
		if err := s.checkHolders(kind, key); err != nil || n == 0 {
			return err
		}
		if n < 0 {
			return fmt.Errorf("%w: n is %d", ErrInvalidValue, n)
		}
		top, err = s.repo.top(ctx, kind, key, n, s.now())
		return err
	})
	return top, opError("top "+kind.String()+" "+quote(key), err)
}

// pages yields the buckets of each page that read returns, until one is short.
func (s *Store) pages(read func(after *Bucket) ([]Bucket, error), name func(error) error) iter.Seq2[Bucket, error] {
	return func(yield func(Bucket, error) bool) {
		var after *Bucket
		for {
			var page []Bucket
			err := s.call(func() (err error) {
				page, err = read(after)
				return err
			})
			if err != nil {
				yield(Bucket{}, name(err))
				return
			}
			for _, b := range page {
				if !yield(b, nil) {
					return
				}
			}
			if len(page) < pageSize {
				return
			}
			after = &page[pageSize-1]
		}
	}
}

func (s *Store) checkPrefix(scope Scope, prefix string) error {
	if err := scope.check(); err != nil {
		return err
	}
	return s.table.text.checkKeyText(prefix)
}

func (s *Store) checkHolders(kind Kind, key string) error {
	if kind < KindGlobal || kind > KindZone {
		return fmt.Errorf("%w: there is no kind %d", ErrInvalidScope, kind)
	}
	_, err := s.table.text.checkKey(Global(), key, readOptions{literal: true})
	return err
}

// All yields every live bucket of every scope, from one snapshot, in the order
// of their ids. It holds a connection until the loop ends, however slow that is.
//
// A row that no scope and key can name (it has two owners, a NULL account or
// no key) yields an error that wraps [ErrInvalidScope] or [ErrInvalidKey] and
// gives its id; the loop may go on. Any other error ends it.
func (s *Store) All(ctx context.Context) iter.Seq2[Bucket, error] {
	return func(yield func(Bucket, error) bool) {
		err := s.call(func() error {
			return s.repo.all(ctx, s.now(), func(b Bucket, err error) bool { return yield(b, opError("all", err)) })
		})
		if err != nil {
			yield(Bucket{}, opError("all", err))
		}
	}
}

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
	return opError(op, s.transact(ctx, func(tx *Tx) error {
		if err := tx.lockScope(scope); err != nil {
			return err
		}
		for _, r := range tx.rows {
			r.draft.replace(row{state: absent})
		}
		return tx.setAll(writes)
	}))
}

// lockScope locks every row of a scope, so that of two calls one waits for the
// other, and then finds that one's rows. A scope with no rows has nothing to
// wait on, so there it locks the empty key, which no bucket has.
func (tx *Tx) lockScope(scope Scope) error {
	if err := tx.willWrite(scope); err != nil {
		return err
	}
	for lockedAny := false; ; {
		keys, err := tx.sql.keysOf(scope)
		if err != nil {
			return err
		}
		var more []rowKey
		for _, k := range keys {
			if tx.rows[tx.store.table.match.canonical(k)] == nil {
				more = append(more, k)
			}
		}
		switch {
		case len(more) > 0:
			rows, err := tx.lockAll(more, true)
			if err != nil {
				return err
			}
			for _, r := range rows {
				lockedAny = lockedAny || r.before.state == present
			}
		case lockedAny:
			return nil
		default:
			if _, err := tx.sql.lock([]rowKey{{scope, ""}}, true, 0); err != nil {
				return err
			}
			lockedAny = true
		}
	}
}

// DeletePrefix deletes the buckets that [Store.List] would yield, and returns
// how many there were. An empty prefix deletes the whole scope.
//
// Like DeleteInstance and Purge it works in small steps that each commit, so
// after an error the count says how far it got, and it can be run again.
func (s *Store) DeletePrefix(ctx context.Context, scope Scope, prefix string) (int64, error) {
	var n int64
	err := s.call(func() (err error) {
		if err := s.checkPrefix(scope, prefix); err != nil {
			return err
		}
		n, err = s.repo.deletePrefix(ctx, s.cache.holdsOn(scope), scope, prefix, s.now())
		s.afterSweep(ctx, []Scope{scope}, prefix, n, err)
		return err
	})
	return n, keyError("delete prefix", scope, prefix, err)
}

// DeleteInstance deletes every row of a zone instance that has ended, and
// returns how many were live. It refuses 0, which nearly every row has.
func (s *Store) DeleteInstance(ctx context.Context, instanceID uint16) (int64, error) {
	var n int64
	err := s.call(func() (err error) {
		if instanceID == 0 {
			return fmt.Errorf("%w: every bucket outside an instance has instance 0", ErrInvalidScope)
		}
		inInstance := func(scope Scope) bool { return scope.instance == instanceID }
		var holds []*hold
		for _, scope := range s.cache.scopes(inInstance) {
			holds = append(holds, s.cache.holdsOn(scope)...)
		}
		n, err = s.repo.deleteInstance(ctx, holds, instanceID, s.now())
		s.afterSweep(ctx, s.cache.scopes(inInstance), "", n, err)
		return err
	})
	return n, opError("delete instance "+strconv.Itoa(int(instanceID)), err)
}

// afterSweep tells the cache of a sweep, unless it failed before deleting anything.
func (s *Store) afterSweep(ctx context.Context, scopes []Scope, prefix string, deleted int64, err error) {
	if err != nil && deleted == 0 && !errors.Is(err, ErrUnknownOutcome) {
		return
	}
	keys := make([]rowKey, len(scopes))
	for i, scope := range scopes {
		keys[i] = everyKeyWith(scope, prefix)
	}
	s.cache.finish(s.cache.beginWrite(keys...), make([]row, len(keys)), err)
	if !errors.Is(err, ErrUnknownOutcome) {
		s.recache(ctx, scopes)
	}
}

// Purge deletes expired rows, and returns how many. Nothing else ever does, so
// run it now and then from one place. A row must have expired by the clocks of
// both the store and the database, and one that is renewed meanwhile stays.
// It also deletes the receipts that no [Queue] has used for a week.
func (s *Store) Purge(ctx context.Context) (int64, error) {
	var n int64
	err := s.call(func() (err error) {
		if n, err = s.repo.purge(ctx, s.now()); err == nil {
			s.purgeReceipts(ctx)
		}
		return err
	})
	return n, opError("purge", err)
}
