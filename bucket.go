package databucket

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/intercept"
)

// Get returns a bucket's value. An absent or expired bucket is ok == false, an
// empty one is "" and true, and a failure is an error, never a miss.
//
// It costs no query for a loaded owner, hit or miss, and one otherwise.
func (s *Store) Get(ctx context.Context, scope Scope, key string, opts ...ReadOption) (value string, ok bool, err error) {
	value, _, ok, err = s.read(ctx, scope, key, forRead(opts))
	return value, ok, err
}

// Lookup is [Store.Get] with the bucket's expiry. A nested key has its row's.
func (s *Store) Lookup(ctx context.Context, scope Scope, key string, opts ...ReadOption) (Bucket, bool, error) {
	value, expires, ok, err := s.read(ctx, scope, key, forRead(opts))
	if !ok {
		return Bucket{}, false, err
	}
	return Bucket{Scope: scope, Key: key, Value: value, Expires: expiryTime(expires)}, true, nil
}

// read answers from the cache if it can, and from the database if it must.
func (s *Store) read(ctx context.Context, scope Scope, key string, o readOptions) (value string, expires uint32, ok bool, err error) {
	e, path, doubted := s.cache.get(scope, key, o.literal)
	if e == nil || doubted && !o.cachedOnly || o.fresh || o.hasNil || s.closed.Load() {
		return s.fetch(ctx, scope, key, o)
	}
	value, ok = e.value(), e.state == present
	if e.expires != 0 || path != "" {
		value, ok = e.get(path, s.settings.clock)
	}
	if path != "" && (!ok || len(path) > MaxPathDepth) && s.table.text.checkPath(path) != nil {
		return s.fetch(ctx, scope, key, o) // for its error; a short path that was found has none
	}
	s.cachedReads.Add(ok)
	if s.settings.log.Enabled(ctx, slog.LevelDebug) {
		s.logRead(ctx, scope, key, "cache", ok)
	}
	return value, e.expires, ok, nil
}

// fetch asks the database, and tells the cache what it said.
func (s *Store) fetch(ctx context.Context, scope Scope, key string, o readOptions) (value string, expires uint32, ok bool, err error) {
	err = s.call(func() error {
		t, err := s.table.text.checkKey(scope, key, o)
		if err != nil {
			return err
		}
		if o.cachedOnly {
			return s.notCached(t.rowKey)
		}
		request := s.cache.beginRead(t.rowKey)
		r, err := s.backend.get(ctx, t.rowKey)
		if err != nil {
			s.cache.finish(request, nil, err)
			return err
		}
		s.cache.finish(request, []row{r}, nil)
		d := draft{base: r, now: s.now()}
		value, ok = d.get(t.path)
		expires = r.expires
		s.logRead(ctx, scope, key, "database", ok)
		return nil
	})
	return value, expires, ok, keyError("get", scope, key, err)
}

// GetMany returns the live buckets among keys, each under the key as it was
// asked for. It costs no query if the cache knows them all, and otherwise one,
// so the values are of one moment. (Thousands of keys are split into queries
// that fit the server's packet limit.)
func (s *Store) GetMany(ctx context.Context, scope Scope, keys []string, opts ...ReadOption) (map[string]string, error) {
	o := forRead(opts)
	if err := s.checkBatch(scope, o.hasNil); err != nil {
		return nil, opError("get many "+scope.String(), err)
	}
	// Many paths may share a row, which is read and parsed once.
	var rowKeys []rowKey
	rowOf, paths, places := make([]int, len(keys)), make([]string, len(keys)), make(map[rowKey]int, len(keys))
	for i, key := range keys {
		t, err := s.table.text.checkKey(scope, key, o)
		if err != nil {
			return nil, keyError("get many", scope, key, err)
		}
		k := s.table.match.canonical(t.rowKey)
		if _, seen := places[k]; !seen {
			places[k], rowKeys = len(rowKeys), append(rowKeys, k)
		}
		rowOf[i], paths[i] = places[k], t.path
	}
	get, source, err := s.readRows(ctx, scope, rowKeys, o)
	if err != nil {
		return nil, opError("get many "+scope.String(), err)
	}
	values := make(map[string]string, len(keys))
	for i, key := range keys {
		value, ok := get(rowOf[i], paths[i])
		if ok {
			values[key] = value
		}
		s.logRead(ctx, scope, key, source, ok)
	}
	return values, nil
}

// readRows reads rows as of one moment, and returns the way to their paths.
func (s *Store) readRows(ctx context.Context, scope Scope, keys []rowKey, o readOptions) (get func(i int, path string) (string, bool), source string, err error) {
	entries, doubted := s.cache.getAll(scope, keys)
	if len(keys) == 0 || entries != nil && !o.fresh && (!doubted || o.cachedOnly) {
		now := s.settings.clock()
		return func(i int, path string) (string, bool) {
			value, ok := entries[i].get(path, func() time.Time { return now })
			s.cachedReads.Add(ok)
			return value, ok
		}, "cache", nil
	}
	if o.cachedOnly {
		return nil, "", s.notCached(keys...)
	}
	drafts := make([]draft, len(keys))
	err = s.call(func() error {
		rows, err := s.fetchRows(ctx, keys)
		now := s.now()
		for i, r := range rows {
			drafts[i] = draft{base: r, now: now}
		}
		return err
	})
	return func(i int, path string) (string, bool) { return drafts[i].get(path) }, "database", err
}

func (s *Store) fetchRows(ctx context.Context, keys []rowKey) ([]row, error) {
	request := s.cache.beginRead(keys...)
	rows, err := s.backend.getMany(ctx, keys)
	s.cache.finish(request, rows, err)
	return rows, err
}

// Set stores a value. It clears the bucket's expiry unless given an [Expiry] or
// [KeepExpiry]. It costs one statement on a row that exists or for a loaded
// owner, and otherwise two.
//
// A nested key changes only its own path and keeps the row's expiry, which
// costs one statement for a loaded owner and otherwise two. It is
// [ErrPathConflict] if it would replace an object or an array, or pass through
// anything but objects.
func (s *Store) Set(ctx context.Context, scope Scope, key, value string, opts ...WriteOption) error {
	err := s.writeValue(ctx, scope, key, value, opts, change{
		call:     intercept.Set,
		edit:     (*draft).set,
		shortcut: func(a *attempt) (row, bool, error) { return s.repo.set(ctx, a) },
	})
	return keyError("set", scope, key, err)
}

// Delete removes a bucket, and reports whether a live one existed. A nested key
// removes its path and all below it; deleting the last top-level member also
// deletes the row.
func (s *Store) Delete(ctx context.Context, scope Scope, key string, opts ...DeleteOption) (existed bool, err error) {
	err = s.remove(ctx, scope, key, opts, change{
		call: intercept.Delete,
		edit: func(d *draft, w write) error {
			_, existed = d.take(w.path)
			return nil
		},
		shortcut: func(a *attempt) (after row, done bool, err error) {
			existed, after, err = s.repo.delete(ctx, a)
			return after, true, err
		},
	})
	return existed && err == nil, keyError("delete", scope, key, err)
}

// SetMany is [Store.Set] for every pair in values, all or none, in one short
// transaction. Two keys that name one bucket, as a and A do in most tables, are
// [ErrInvalidKey] if their values differ.
func (s *Store) SetMany(ctx context.Context, scope Scope, values map[string]string, opts ...WriteOption) error {
	o, now := forWrite(opts), s.now()
	if err := s.checkBatch(scope, o.hasNil); err != nil || len(values) == 0 {
		return opError("set many "+scope.String(), err)
	}
	writes := make([]write, 0, len(values))
	for key, value := range values {
		w, err := s.table.text.checkWrite(scope, key, value, o, now)
		if err != nil {
			return keyError("set many", scope, key, err)
		}
		writes = append(writes, w)
	}
	s.sortWrites(writes)
	return opError("set many "+scope.String(), s.transact(ctx, func(tx *Tx) error { return tx.setAll(writes) }))
}

// sortWrites puts writes in the one order that all zones use, so that two
// batches do not deadlock.
func (s *Store) sortWrites(writes []write) {
	canonical := make(map[rowKey]string, len(writes))
	for _, w := range writes {
		canonical[w.rowKey] = s.table.match.canonical(w.rowKey).key
	}
	slices.SortStableFunc(writes, func(a, b write) int {
		return cmp.Or(compareScopes(a.scope, b.scope), strings.Compare(canonical[a.rowKey], canonical[b.rowKey]), strings.Compare(a.path, b.path))
	})
}

// setAll locks the rows of sorted writes together, and applies them.
func (tx *Tx) setAll(writes []write) error {
	rows, err := tx.lockForWrites(writes)
	if err != nil {
		return err
	}
	type bucket struct {
		row  *lockedRow
		path string
	}
	seen := make(map[bucket]write, len(writes))
	for i, w := range writes {
		b := bucket{rows[i], w.path}
		if other, ok := seen[b]; ok && other.row() != w.row() {
			return fmt.Errorf("%s: %w: %s is the same bucket, with another value", quote(w.key+w.path), ErrInvalidKey, quote(other.key+other.path))
		}
		seen[b] = w
		if err := rows[i].draft.set(w); err != nil {
			return fmt.Errorf("%s: %w", quote(w.key+w.path), err)
		}
	}
	return nil
}

// checkBatch is for calls that must fail even when they are given no keys.
func (s *Store) checkBatch(scope Scope, hasNilOption bool) error {
	switch {
	case s.closed.Load():
		return errStoreClosed
	case hasNilOption:
		return errNilOption
	}
	return scope.check()
}

func (s *Store) logRead(ctx context.Context, scope Scope, key, source string, found bool) {
	if log := s.settings.log; log.Enabled(ctx, slog.LevelDebug) {
		log.DebugContext(ctx, "databucket: read", "scope", scope.String(), "key", key, "source", source, "found", found)
	}
}
