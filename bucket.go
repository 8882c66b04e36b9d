package databucket

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// A Store is one zone's view of the table. It is safe for concurrent use.
// Make one with [Open], [New] or [Store.Fork], and close it when the zone ends.
type Store struct {
	*settings
	table  *table
	closed atomic.Bool

	cache     cache
	repo      repository
	refreshes refreshes
	reads     readCounts
}

// A Bucket is one stored value.
type Bucket struct {
	Scope      Scope
	Key, Value string
	Expires    time.Time // zero: never
}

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
	name, path := splitKey(key, o.literal)
	e := s.cache.get(scope, name)
	if e == nil || o.fresh || s.closed.Load() {
		return s.fetch(ctx, scope, key, o)
	}
	if r := e.row(); r.state == present && (r.expires == 0 || r.live(s.now())) {
		if value, ok = r.value, true; path != "" {
			value, ok = e.document().get(path)
		}
	}
	if path != "" && (!ok || len(path) > MaxPathDepth) && s.table.checkPath(path) != nil {
		return s.fetch(ctx, scope, key, o) // for its error; a short path that was found has none
	}
	s.reads.add(ok)
	if s.log.Enabled(ctx, slog.LevelDebug) {
		s.logRead(ctx, scope, key, "cache", ok)
	}
	return value, e.expires, ok, nil
}

// fetch asks the database, and tells the cache what it said.
func (s *Store) fetch(ctx context.Context, scope Scope, key string, o readOptions) (value string, expires uint32, ok bool, err error) {
	t, err := s.checkKey(scope, key, o.literal)
	if err != nil {
		return "", 0, false, keyError("get", scope, key, err)
	}
	flight := s.cache.begin(readFlight, t.rowKey)
	r, err := s.repo.get(ctx, t.rowKey)
	s.cache.land(flight, err, r)
	if err != nil {
		return "", 0, false, keyError("get", scope, key, err)
	}
	value, ok = r.get(t.path, s.now())
	s.logRead(ctx, scope, key, "database", ok)
	return value, r.expires, ok, nil
}

// Set stores a value, in one statement for a plain key. It clears the bucket's
// expiry unless given an [Expiry] or [KeepExpiry].
//
// A nested key changes only its own path and keeps the row's expiry, in a
// short transaction. It is [ErrPathConflict] if it would replace an object or
// an array, or pass through anything but objects.
func (s *Store) Set(ctx context.Context, scope Scope, key, value string, opts ...WriteOption) error {
	w, err := s.checkWrite(scope, key, value, forWrite(opts))
	switch {
	case err != nil:
	case w.nested():
		err = s.transact(ctx, func(tx *Tx) error { return tx.set(w) })
	default:
		err = s.writeThrough(w.rowKey, func() (row, error) { return s.repo.set(ctx, w) })
	}
	return keyError("set", scope, key, err)
}

// Delete removes a bucket, and reports whether a live one existed. A nested key
// removes its path and all below it; the last top-level member takes the row
// along.
func (s *Store) Delete(ctx context.Context, scope Scope, key string, opts ...DeleteOption) (existed bool, err error) {
	t, err := s.checkKey(scope, key, forDelete(opts).literal)
	switch {
	case err != nil:
	case t.nested():
		_, existed, err = s.take(ctx, t)
	default:
		err = s.writeThrough(t.rowKey, func() (r row, err error) {
			existed, err = s.repo.delete(ctx, t.rowKey, s.now())
			return row{state: absent}, err
		})
	}
	return existed, keyError("delete", scope, key, err)
}

// writeThrough runs a write, and then tells the cache what the row has become.
func (s *Store) writeThrough(k rowKey, statement func() (row, error)) error {
	flight := s.cache.begin(writeFlight, k)
	r, err := statement()
	s.cache.land(flight, err, r)
	return err
}

func (s *Store) logRead(ctx context.Context, scope Scope, key, source string, found bool) {
	if s.log.Enabled(ctx, slog.LevelDebug) {
		s.log.DebugContext(ctx, "databucket: read", "scope", scope.String(), "key", key, "source", source, "found", found)
	}
}
