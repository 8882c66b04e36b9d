package databucket

import (
	"fmt"
	"slices"
	"strings"
)

// ListCached is [Store.List] from memory: a loaded owner's live buckets whose keys
// start with prefix, in the table's key order, as of one moment. It never asks
// the database, so a tick can draw a quest log with it.
//
// It never gives a part of the list. It is [ErrNotCached] if the owner is not
// loaded, or if the cache cannot answer for a key that may have the prefix.
// Keys that are not ASCII are never cached.
func (s *Store) ListCached(scope Scope, prefix string) ([]Bucket, error) {
	buckets, err := s.listCached(scope, prefix)
	return buckets, keyError("list cached", scope, prefix, err)
}

func (s *Store) listCached(scope Scope, prefix string) ([]Bucket, error) {
	if err := s.checkPrefix(scope, prefix); err != nil {
		return nil, err
	}
	entries, err := s.cache.list(scope, prefix)
	if s.closed.Load() {
		return nil, errStoreClosed
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b *entry) int { return s.table.order.compare(a.key(), b.key()) })
	buckets, now := make([]Bucket, 0, len(entries)), s.now()
	for _, e := range entries {
		if e.row().live(now) {
			buckets = append(buckets, Bucket{Scope: scope, Key: e.key(), Value: e.value(), Expires: expiryTime(e.expires)})
		}
	}
	return buckets, nil
}

var (
	errOutdated      = fmt.Errorf("%w: the owner must be read again", ErrNotCached)
	errNotLoaded     = fmt.Errorf("%w: the owner is not loaded", ErrNotCached)
	errMayNotBeASCII = fmt.Errorf("%w: a key that is not ASCII may have the prefix", ErrNotCached)
)

// list returns a loaded owner's entries with a prefix, as of one moment.
func (c *cache) list(scope Scope, prefix string) (entries []*entry, err error) {
	o := c.findOwner(scope)
	if o == nil {
		return nil, errNotLoaded
	}
	o.atOneMoment(func(bool) { entries, err = c.collect(o, prefix) })
	return entries, err
}

func (c *cache) collect(o *owner, prefix string) (entries []*entry, err error) {
	exceptions := o.exceptions.Load()
	switch {
	case exceptions == nil:
		return nil, errNotLoaded
	case strings.ContainsFunc(prefix, isUnprintable):
		return nil, errMayNotBeASCII
	case slices.ContainsFunc(*exceptions, func(o outline) bool { return o.mayStartWith(prefix) }):
		if !o.outdated.Load() {
			return nil, errMayNotBeASCII
		}
		c.onGap(wholeOwner(o.scope))
		return nil, errOutdated
	}
	for e := range o.entries.All() {
		key := e.key()
		if len(key) < len(prefix) || key[:len(prefix)] != prefix && !c.differInCase(key[:len(prefix)], prefix) {
			continue
		}
		if e.state == unknown {
			c.onGap(rowKey{o.scope, key})
			return nil, fmt.Errorf("%w: %s must be read again", ErrNotCached, quote(key))
		}
		entries = append(entries, e)
	}
	return entries, nil
}
