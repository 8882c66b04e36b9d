package databucket

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqltable"
)

// List yields the scope's live buckets whose keys start with prefix, in the
// table's key order. The prefix is plain text, compared as the table compares
// keys. Keys are those of whole rows: read one that has a dot with [Literal].
// A prefix that leads into a row of JSON is [ErrInvalidKey].
//
// It reads the database a page at a time and keeps no connection in between,
// so the loop may use the store. It is no snapshot. An error ends it.
func (s *Store) List(ctx context.Context, scope Scope, prefix string) iter.Seq2[Bucket, error] {
	return s.pages(ctx, func(after *core.KeyedRow) ([]core.KeyedRow, error) {
		if err := s.checkPrefix(scope, prefix); err != nil {
			return nil, err
		}
		page, err := s.sql.ListPage(ctx, scope.of, prefix, after, s.now())
		if after == nil && len(page) == 0 && err == nil {
			err = s.checkNoPath(prefix, s.askFor(ctx, scope))
		}
		return page, err
	}, func(err error) error { return keyError("list", scope, prefix, err) })
}

// Holders yields the live bucket with one key of every owner of a kind, in the
// order of their ids. The key is a whole row's, so a dot does not nest. It
// reads as [Store.List] does, and only that key's part of the index.
func (s *Store) Holders(ctx context.Context, kind Kind, key string) iter.Seq2[Bucket, error] {
	return s.pages(ctx, func(after *core.KeyedRow) ([]core.KeyedRow, error) {
		if err := s.checkHolders(kind, key); err != nil {
			return nil, err
		}
		page, err := s.sql.HoldersPage(ctx, core.Kind(kind), key, after, s.now())
		if after == nil && len(page) == 0 && err == nil {
			err = s.checkNoPath(key, func(row string) (core.Row, error) {
				rows, err := s.sql.HoldersPage(ctx, core.Kind(kind), row, nil, s.now())
				return append(rows, core.KeyedRow{})[0].Row, err
			})
		}
		return page, err
	}, func(err error) error { return opError("holders "+kind.String()+" "+core.Quote(key), err) })
}

// Top returns the n of [Store.Holders] with the largest values, as 64-bit
// integers: the largest first, and equal ones in the order of their owners' ids.
// It passes over other text. It costs one query.
//
// It reads whole rows, so a ranked counter must be a flat key such as "kills". The
// nested "stats.kills" is [ErrInvalidKey].
func (s *Store) Top(ctx context.Context, kind Kind, key string, n int) (top []Bucket, err error) {
	err = s.call(ctx, func() error {
		top, err = s.top(kind, key, n, func() ([]core.KeyedRow, error) { return s.sql.Top(ctx, core.Kind(kind), key, n, s.now()) })
		return err
	})
	return top, opError("top "+kind.String()+" "+core.Quote(key), err)
}

func (s *Store) top(kind Kind, key string, n int, query func() ([]core.KeyedRow, error)) ([]Bucket, error) {
	if err := cmp.Or(s.checkHolders(kind, key), checkRanked(key)); err != nil || n == 0 {
		return nil, err
	}
	if n < 0 {
		return nil, fmt.Errorf("%w: n is %d", ErrInvalidValue, n)
	}
	rows, err := query()
	if err != nil {
		return nil, err
	}
	top := make([]Bucket, len(rows))
	for i, r := range rows {
		top[i] = bucketOf(r)
	}
	return top, nil
}

// Rank returns the place of one owner's bucket in [Store.Top] for its kind, from
// 1. Equal values have different places, in the order of their owners' ids. A
// bucket that is absent, or is no 64-bit integer, is ok == false.
//
// It costs one query, which reads every holder of the key. As for Top, that must be flat.
func (s *Store) Rank(ctx context.Context, scope Scope, key string) (place int, ok bool, err error) {
	err = s.call(ctx, func() error {
		t, err := s.checkKey(scope, key, readOptions{})
		if err = cmp.Or(err, checkRanked(key)); err == nil {
			place, err = s.sql.Rank(ctx, t.RowKey, s.now())
		}
		return err
	})
	return place, place > 0, keyError("rank", scope, key, err)
}

func checkRanked(key string) error {
	if strings.Contains(key, ".") {
		return fmt.Errorf("%w: a nested key cannot be ranked; keep the counter under a key with no dot", ErrInvalidKey)
	}
	return nil
}

// checkNoPath follows a call on whole rows that has found nothing. If its key or
// prefix leads into a row of JSON, the caller meant what is inside that row.
func (s *Store) checkNoPath(key string, read func(row string) (core.Row, error)) error {
	name, path := core.SplitKey(key, false)
	if name == "" || path == "" {
		return nil
	}
	r, err := read(name)
	if d := core.NewDraft(r, s.now()); err == nil && d.HasMembers("") {
		err = fmt.Errorf("%w: this call takes whole rows, and that is a path in the row %s; use Get or Delete on it", ErrInvalidKey, core.Quote(name))
	}
	return err
}

func (s *Store) askFor(ctx context.Context, scope Scope) func(key string) (core.Row, error) {
	return func(key string) (core.Row, error) { return s.backend.Get(ctx, core.RowKey{Scope: scope.of, Key: key}) }
}

// pages yields the buckets of each page that read returns, until one is short.
func (s *Store) pages(ctx context.Context, read func(after *core.KeyedRow) ([]core.KeyedRow, error), name func(error) error) iter.Seq2[Bucket, error] {
	return func(yield func(Bucket, error) bool) {
		var after *core.KeyedRow
		for {
			var page []core.KeyedRow
			err := s.call(ctx, func() (err error) {
				page, err = read(after)
				return err
			})
			if err != nil {
				yield(Bucket{}, name(err))
				return
			}
			for _, r := range page {
				if !yield(bucketOf(r), nil) {
					return
				}
			}
			if len(page) < sqltable.PageSize {
				return
			}
			after = &page[len(page)-1]
		}
	}
}

func (s *Store) checkHolders(kind Kind, key string) error {
	if kind < KindGlobal || kind > KindZone {
		return fmt.Errorf("%w: there is no kind %d", ErrInvalidScope, kind)
	}
	_, err := s.checkKey(Global(), key, readOptions{literal: true})
	return err
}

// All yields every live bucket of every scope, from one snapshot, in the order
// of their ids. It keeps a connection until the loop ends, however slow that is.
//
// A row that no scope and key can name (it has two owners, a NULL account or
// no key) yields an error that wraps [ErrInvalidScope] or [ErrInvalidKey] and
// gives its id; the loop may go on. Any other error ends it.
func (s *Store) All(ctx context.Context) iter.Seq2[Bucket, error] {
	return func(yield func(Bucket, error) bool) {
		err := s.call(ctx, func() error {
			return s.sql.All(ctx, s.now(), func(r core.KeyedRow, err error) bool { return yield(bucketOf(r), opError("all", err)) })
		})
		if err != nil {
			yield(Bucket{}, opError("all", err))
		}
	}
}
