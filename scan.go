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
		top, err = s.repo.top(ctx, s.repo.client, kind, key, n, s.now())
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

// DeletePrefix deletes the buckets that [Store.List] would yield, and returns
// how many there were. An empty prefix deletes the whole scope.
//
// Like DeleteInstance and Purge it works in small steps that each commit, so
// after an error the count says how far it got, and it can be run again. It is
// not atomic: a reader can see it half done, and the cache changes only at its
// end. To delete all or nothing, use [Store.Transact] or [Store.Replace].
func (s *Store) DeletePrefix(ctx context.Context, scope Scope, prefix string) (int64, error) {
	var n int64
	err := s.call(func() error {
		if err := s.checkPrefix(scope, prefix); err != nil {
			return err
		}
		holds, err := s.holdsForWrite(scope, false)
		if err != nil {
			return err
		}
		n, err = s.repo.deletePrefix(ctx, holds, scope, prefix, s.now())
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

// afterSweep tells the cache that any key with a prefix may have changed.
func (s *Store) afterSweep(ctx context.Context, scopes []Scope, prefix string, deleted int64, err error) {
	keys, owners := make([]rowKey, len(scopes)), make([]rowKey, len(scopes))
	for i, scope := range scopes {
		keys[i], owners[i] = everyKeyWith(scope, prefix), wholeOwner(scope)
	}
	if errors.Is(err, ErrUnknownOutcome) {
		s.cache.finish(s.cache.beginWrite(keys...), nil, err)
	}
	if err != nil && deleted == 0 {
		return
	}
	s.cache.finish(s.cache.beginWrite(keys...), make([]row, len(keys)), nil)
	if err == nil {
		s.fillGaps(ctx, owners)
		return
	}
	for _, k := range owners {
		s.fillGapLater(k) // the database may be away, and has had its timeout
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
