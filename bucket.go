package databucket

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// A Bucket is one stored value.
type Bucket struct {
	Scope      Scope
	Key, Value string
	Expires    time.Time // zero: never
}

func bucketOf(r core.KeyedRow) Bucket {
	return Bucket{Scope: Scope{r.Scope}, Key: r.Key, Value: r.Value, Expires: expiryTime(r.Expires)}
}

// Limits, checked before any SQL is sent. Nothing is ever truncated.
const (
	// MaxKeyLength is the most characters in a row's key: a key up to its first dot.
	MaxKeyLength = core.MaxKeyLength
	// MaxValueSize is the most bytes in a value, or in a nested key's whole row.
	MaxValueSize = core.MaxValueSize
	// MaxPathDepth is the most member names after a row's key.
	MaxPathDepth = core.MaxPathDepth
)

// Get returns a bucket's value. An absent or expired bucket is ok == false, an
// empty one is "" and true, and a failure is an error, never a miss.
//
// It costs no query for a loaded owner, hit or miss, and one for a global, NPC or account.
// For any other owner it costs one, and then none for that key until the next refresh.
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

// GetMany returns the live buckets among keys, each under the key as it was
// asked for. It costs no query if the cache knows them all, and otherwise one,
// so the values are of one moment. (Thousands of keys are split into queries
// that fit the server's packet limit.)
func (s *Store) GetMany(ctx context.Context, scope Scope, keys []string, opts ...ReadOption) (map[string]string, error) {
	o := forRead(opts)
	if err := s.checkMany(scope, o.hasNil); err != nil {
		return nil, opError("get many "+scope.String(), err)
	}
	// Many paths may share a row, which is read and parsed once.
	var rowKeys []core.RowKey
	rowOf, paths, places := make([]int, len(keys)), make([]string, len(keys)), make(map[core.RowKey]int, len(keys))
	for i, key := range keys {
		t, err := s.checkKey(scope, key, o)
		if err != nil {
			return nil, keyError("get many", scope, key, err)
		}
		k := s.family.match().Canonical(t.RowKey)
		if _, seen := places[k]; !seen {
			places[k], rowKeys = len(rowKeys), append(rowKeys, k)
		}
		rowOf[i], paths[i] = places[k], t.Path
	}
	get, source, err := s.readMany(ctx, scope, rowKeys, o)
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

// Set stores a value. It clears the bucket's expiry unless given an [Expiry] or
// [KeepExpiry]. It costs one statement on a row that exists or for a loaded
// owner, and otherwise two. (All such counts are for a store from [Open].)
//
// A nested key changes only its own path and keeps the row's expiry, which
// costs one statement for a loaded owner and otherwise two. It is
// [ErrPathConflict] if it would replace an object or an array, or pass through
// anything but objects.
func (s *Store) Set(ctx context.Context, scope Scope, key, value string, opts ...WriteOption) error {
	return keyError("set", scope, key, s.write(ctx, scope, key, value, forWrite(opts), &core.Attempt{
		Call: core.Set, Edit: func(a *core.Attempt, d *core.Draft) error { return d.Set(a.Write) },
	}))
}

// Delete removes a bucket, and reports whether a live one existed. A nested key
// removes its path and all below it; deleting the last top-level member also
// deletes the row.
func (s *Store) Delete(ctx context.Context, scope Scope, key string, opts ...DeleteOption) (existed bool, err error) {
	a := core.Attempt{Call: core.Delete, Edit: func(a *core.Attempt, d *core.Draft) error {
		_, a.OK = d.Take(a.Path)
		return nil
	}}
	err = s.write(ctx, scope, key, "", forDelete(opts), &a)
	return a.OK && err == nil, keyError("delete", scope, key, err)
}

// SetMany is [Store.Set] for every pair in values, all or none, in one short
// transaction. Two keys that name one bucket, as a and A do in most tables, are
// [ErrInvalidKey] if their values differ.
func (s *Store) SetMany(ctx context.Context, scope Scope, values map[string]string, opts ...WriteOption) error {
	o, now := forWrite(opts), s.now()
	if err := s.checkMany(scope, o.hasNil); err != nil || len(values) == 0 {
		return opError("set many "+scope.String(), err)
	}
	writes := make([]core.Write, 0, len(values))
	for key, value := range values {
		w, err := s.checkWrite(scope, key, value, o, now)
		if err != nil {
			return keyError("set many", scope, key, err)
		}
		writes = append(writes, w)
	}
	return opError("set many "+scope.String(), s.transact(ctx, func(tx *Tx) error { return tx.setAll(writes) }))
}

// write checks a write of one key, and makes it. a says what it does to the row.
// Its Edit defines the call, though repository.Write has a quicker way for most flat keys.
func (s *Store) write(ctx context.Context, scope Scope, key, value string, o writeOptions, a *core.Attempt) error {
	return s.call(ctx, func() (err error) {
		a.Now = s.now()
		if a.Write, err = s.checkWrite(scope, key, value, o, a.Now); err != nil {
			return err
		}
		if a.Call == core.SetIfAbsent {
			if err := core.CheckClaim(a.Row(), a.Now); err != nil {
				return err
			}
		}
		if a.Holds, err = s.holdsForWrite(a.Target); err != nil {
			return err
		}
		if err := s.afterQueue(ctx, a.Scope); err != nil {
			return err
		}
		return s.writeThrough(ctx, a)
	})
}

// setAll locks the rows of some writes together, and applies them.
func (tx *Tx) setAll(writes []core.Write) error {
	// A row comes before the paths in it, whatever the order of the caller's map.
	slices.SortFunc(writes, func(a, b core.Write) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Key, b.Key))
	})
	rows, err := tx.lockForWrites(writes)
	if err != nil {
		return err
	}
	type bucket struct {
		row  *core.LockedRow
		path string
	}
	seen := make(map[bucket]core.Write, len(writes))
	for i, w := range writes {
		b := bucket{rows[i], w.Path}
		if other, ok := seen[b]; ok && other.Row() != w.Row() {
			return fmt.Errorf("%s: %w: %s is the same bucket, with another value", core.Quote(w.Key+w.Path), ErrInvalidKey, core.Quote(other.Key+other.Path))
		}
		seen[b] = w
		if err := rows[i].Draft.Set(w); err != nil {
			return fmt.Errorf("%s: %w", core.Quote(w.Key+w.Path), err)
		}
	}
	return nil
}

func (s *Store) checkKey(scope Scope, key string, o readOptions) (core.Target, error) {
	name, path := core.SplitKey(key, o.literal)
	t := core.Target{RowKey: core.RowKey{Scope: scope.of, Key: name}, Path: path, Unheld: o.unheld}
	if o.hasNil {
		return t, errNilOption
	}
	if err := s.checkPrefix(scope, name); err != nil {
		return t, err
	}
	if name == "" {
		return t, fmt.Errorf("%w: it is empty, or starts with a dot", ErrInvalidKey)
	}
	return t, s.table().Charsets.CheckPath(path)
}

func (s *Store) checkPrefix(scope Scope, prefix string) error {
	if err := scope.of.Check(); err != nil {
		return err
	}
	return s.table().Charsets.CheckKey(prefix)
}

func (s *Store) checkWrite(scope Scope, key, value string, o writeOptions, now int64) (core.Write, error) {
	t, err := s.checkKey(scope, key, readOptions{literal: o.literal, unheld: o.unheld, hasNil: o.hasNil})
	w := core.Write{Target: t, Value: value, Keep: o.keep, JSON: o.json}
	if err != nil {
		return w, err
	}
	if w.Nested() && !o.expiry.never() {
		return w, fmt.Errorf("%w: a nested key shares the expiry of its row, %s", ErrInvalidExpiry, core.Quote(w.Key))
	}
	if w.Expires, err = o.expiry.column(now); err != nil {
		return w, err
	}
	return w, s.table().Charsets.CheckValue(value)
}

// checkMany is for calls that must fail even when they are given no keys.
func (s *Store) checkMany(scope Scope, hasNilOption bool) error {
	switch {
	case s.closed.Load():
		return core.ErrStoreClosed
	case hasNilOption:
		return errNilOption
	}
	return scope.of.Check()
}
