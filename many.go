package databucket

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// GetMany returns the live buckets among keys, each under the key as it was
// asked for. It costs no query if the cache knows them all, and otherwise one,
// so the values are of one moment. (Thousands of keys are split into queries
// that fit the server's packet limit.)
func (s *Store) GetMany(ctx context.Context, scope Scope, keys []string, opts ...ReadOption) (map[string]string, error) {
	if err := s.checkScope(scope); err != nil {
		return nil, opError("get many "+scope.String(), err)
	}
	o := forRead(opts)
	rowKeys := make([]rowKey, len(keys))
	for i, key := range keys {
		t, err := s.checkKey(scope, key, o.literal)
		if err != nil {
			return nil, keyError("get many", scope, key, err)
		}
		rowKeys[i] = t.rowKey
	}
	values := make(map[string]string, len(keys))
	var entries []*entry
	if scope.CanCache() && !o.fresh {
		entries = s.cache.getAll(rowKeys)
	}
	if len(entries) == len(keys) {
		now := s.now()
		for i, e := range entries {
			value, ok := e.row().get("", now)
			if path := keys[i][len(rowKeys[i].key):]; ok && path != "" {
				value, ok = e.document().get(path)
			}
			if s.reads.add(ok); ok {
				values[keys[i]] = value
			}
			s.logRead(ctx, scope, keys[i], "cache", ok)
		}
		return values, nil
	}
	flights := s.cache.begin(readFlight, rowKeys...)
	rows, err := s.repo.getMany(ctx, rowKeys)
	s.cache.land(flights, err, rows...)
	if err != nil {
		return nil, opError("get many "+scope.String(), err)
	}
	now := s.now()
	for i, r := range rows {
		value, ok := r.get(keys[i][len(rowKeys[i].key):], now)
		if ok {
			values[keys[i]] = value
		}
		s.logRead(ctx, scope, keys[i], "database", ok)
	}
	return values, nil
}

// SetMany is [Store.Set] for every pair in values, all or none. Plain keys
// cost one statement, or a transaction of several if they exceed the server's
// packet limit. Two keys that differ only in case name one bucket, and are
// [ErrInvalidKey] if their values differ.
func (s *Store) SetMany(ctx context.Context, scope Scope, values map[string]string, opts ...WriteOption) error {
	if err := s.checkScope(scope); err != nil || len(values) == 0 {
		return opError("set many "+scope.String(), err)
	}
	writes, err := s.checkWrites(scope, values, forWrite(opts))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(writes, write.nested) {
		return opError("set many "+scope.String(), s.transact(ctx, func(tx *Tx) error {
			for _, w := range writes {
				if err := tx.set(w); err != nil {
					return fmt.Errorf("%s: %w", quote(w.key+w.path), err)
				}
			}
			return nil
		}))
	}
	keys, rows := make([]rowKey, len(writes)), make([]row, len(writes))
	for i, w := range writes {
		if keys[i] = w.rowKey; !w.keep {
			rows[i] = w.row()
		}
	}
	flights := s.cache.begin(writeFlight, keys...)
	err = s.repo.setMany(ctx, writes)
	s.cache.land(flights, err, rows...)
	return opError("set many "+scope.String(), err)
}

// checkWrites returns the writes in the one order that all zones use, so that
// two batches do not deadlock.
func (s *Store) checkWrites(scope Scope, values map[string]string, o writeOptions) ([]write, error) {
	byBucket := make(map[string]write, len(values))
	now := s.now()
	for key, value := range values {
		w, err := s.checkWriteAt(now, scope, key, value, o)
		if err != nil {
			return nil, keyError("set many", scope, key, err)
		}
		bucket := w.key
		if s.table.match.plain(w.key) {
			bucket = s.table.match.canonical(w.key)
		}
		bucket += w.path
		if other, ok := byBucket[bucket]; ok && other.value != value {
			return nil, keyError("set many", scope, key, fmt.Errorf("%w: %s is the same bucket, with another value", ErrInvalidKey, quote(other.key+other.path)))
		}
		byBucket[bucket] = w
	}
	writes := make([]write, 0, len(byBucket))
	for _, bucket := range slices.Sorted(maps.Keys(byBucket)) {
		writes = append(writes, byBucket[bucket])
	}
	return writes, nil
}
