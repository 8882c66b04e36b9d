package databucket

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/writequeue"
	"github.com/databucket/databucket/internal/zonecache"
)

// This file says when memory answers, and how the cache hears of each trip to the
// database. What it keeps of an answer is up to internal/zonecache.
//
// A gap is an ASCII key of a loaded owner for which the cache has no answer, as
// after two replies that crossed. A tick cannot ask the database, so the store
// fills each gap by itself. A write fills its own before it returns. The others
// are filled in the background.

// read answers from the cache if it can, and from the database if it must.
func (s *Store) read(ctx context.Context, scope Scope, key string, o readOptions) (value string, expires uint32, ok bool, err error) {
	e, path, doubted := s.cache.Get(scope.of, key, o.literal)
	if e == nil || doubted && !o.cachedOnly || o.fresh || o.hasNil || s.closed.Load() {
		return s.fetch(ctx, scope, key, o)
	}
	r := e.Row()
	value, ok = r.Value, r.State == core.Present
	if r.Expires != 0 || path != "" {
		value, ok = e.Get(path, s.settings.clock)
	}
	if path != "" && (!ok || len(path) > MaxPathDepth) && s.table().Charsets.CheckPath(path) != nil {
		return s.fetch(ctx, scope, key, o) // for its error; a short path that was found has none
	}
	s.cachedReads.Add(ok)
	if s.settings.log.Enabled(ctx, slog.LevelDebug) {
		s.logRead(ctx, scope, key, "cache", ok)
	}
	return value, r.Expires, ok, nil
}

// fetch asks the database, and tells the cache what it said.
func (s *Store) fetch(ctx context.Context, scope Scope, key string, o readOptions) (value string, expires uint32, ok bool, err error) {
	if o.cachedOnly && !s.closed.Load() {
		t, err := s.checkKey(scope, key, o)
		if err == nil {
			err = s.notCached(t.RowKey)
		}
		return "", 0, false, keyError("get", scope, key, err)
	}
	err = s.call(ctx, func() error {
		t, err := s.checkKey(scope, key, o)
		if err != nil {
			return err
		}
		s.yieldToGap(ctx, t.RowKey)
		request := s.cache.Begin(core.ToRead, t.RowKey)
		r, err := s.backend.Get(ctx, t.RowKey)
		if err != nil {
			s.cache.Finish(request, nil, err)
			return err
		}
		s.cache.Finish(request, []core.Row{r}, nil)
		d := core.NewDraft(r, s.now())
		value, ok = d.Get(t.Path)
		expires = r.Expires
		s.logRead(ctx, scope, key, "database", ok)
		return nil
	})
	return value, expires, ok, keyError("get", scope, key, err)
}

// readMany reads rows as of one moment, and returns the way to their paths.
func (s *Store) readMany(ctx context.Context, scope Scope, keys []core.RowKey, o readOptions) (get func(i int, path string) (string, bool), source string, err error) {
	entries, doubted := s.cache.GetAll(scope.of, keys)
	if len(keys) == 0 || entries != nil && !o.fresh && (!doubted || o.cachedOnly) {
		now := s.settings.clock()
		return func(i int, path string) (string, bool) {
			value, ok := entries[i].Get(path, func() time.Time { return now })
			s.cachedReads.Add(ok)
			return value, ok
		}, "cache", nil
	}
	if o.cachedOnly {
		return nil, "", s.notCached(keys...)
	}
	drafts := make([]core.Draft, len(keys))
	err = s.call(ctx, func() error {
		s.yieldToGap(ctx, keys...)
		rows, err := s.readRows(ctx, s.backend, core.ToRead, keys)
		now := s.now()
		for i, r := range rows {
			drafts[i] = core.NewDraft(r, now)
		}
		return err
	})
	return func(i int, path string) (string, bool) { return drafts[i].Get(path) }, "database", err
}

// readRows is fetch for whole rows.
func (s *Store) readRows(ctx context.Context, from core.Backend, why core.Purpose, keys []core.RowKey) ([]core.Row, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	request := s.cache.Begin(why, keys...)
	rows, err := from.GetMany(ctx, keys)
	s.cache.Finish(request, rows, err)
	return rows, err
}

func (s *Store) logRead(ctx context.Context, scope Scope, key, source string, found bool) {
	if log := s.settings.log; log.Enabled(ctx, slog.LevelDebug) {
		log.DebugContext(ctx, "databucket: read", "scope", scope.String(), "key", key, "source", source, "found", found)
	}
}

// ListCached is [Store.List] from memory: a loaded owner's live buckets whose keys
// start with prefix, in the table's key order, as of one moment. It never asks
// the database, so a tick can draw a quest log with it.
//
// It never gives a part of the list. It is [ErrNotCached] if the owner is not
// loaded, or if the cache cannot answer for a key that may have the prefix.
// Keys that are not ASCII are never cached.
func (s *Store) ListCached(scope Scope, prefix string) ([]Bucket, error) {
	buckets, err := s.listFrom(scope, prefix, func(prefix string) ([]core.KeyedRow, error) { return s.cache.List(scope.of, prefix) })
	return buckets, keyError("list cached", scope, prefix, err)
}

// listFrom takes a source of rows in memory.
func (s *Store) listFrom(scope Scope, prefix string, source func(prefix string) ([]core.KeyedRow, error)) ([]Bucket, error) {
	if err := s.checkPrefix(scope, prefix); err != nil {
		return nil, err
	}
	rows, err := source(prefix)
	if s.closed.Load() {
		return nil, core.ErrStoreClosed
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b core.KeyedRow) int { return s.table().Order.Compare(a.Key, b.Key) })
	buckets, now := make([]Bucket, 0, len(rows)), s.now()
	for _, r := range rows {
		if r.Live(now) {
			buckets = append(buckets, bucketOf(r))
		}
	}
	if len(buckets) == 0 {
		err = s.checkNoPath(prefix, func(key string) (core.Row, error) {
			rows, _ := source(key) // what is not cached gives no reason to refuse
			rows = slices.DeleteFunc(rows, func(r core.KeyedRow) bool { return len(r.Key) != len(key) })
			return append(rows, core.KeyedRow{})[0].Row, nil
		})
	}
	return buckets, err
}

// stalledTurn is how long one write may keep the others to its row from starting.
const stalledTurn = 100 * time.Millisecond

// writeThrough runs a write, and then tells the cache what the row has become.
func (s *Store) writeThrough(ctx context.Context, a *core.Attempt) (err error) {
	// The database takes writes to one row one at a time, but their replies do
	// not say in which order. If they overlapped all the time, a loaded owner's
	// key would never be known. Taking turns only avoids gaps: it guards nothing.
	if s.cache.IsFilled(a.Scope) {
		endTurn := s.turns.Wait(ctx, s.family.match().Canonical(a.RowKey), min(stalledTurn, s.timeout()/40), s.timeout()/2)
		defer endTurn()
	}
	var answers []core.Row
	if request := (storeCache{s}).Begin(core.ToWrite, []core.RowKey{a.RowKey}); request != nil {
		defer func() { // also if the function of an Update panics
			request.Finish(answers, err)
			request.FillGaps(ctx)
		}()
	}
	a.Guess, a.Loaded = s.cache.Guess(a.RowKey)
	after, err := s.backend.Write(ctx, a)
	if err == nil || after.State != core.Unknown { // a write that was refused for what the row contains has still read it
		answers = []core.Row{after}
	}
	return err
}

// A storeCache is a store's cache as the engines see it: a [core.Cache] and a
// [writequeue.Host]. Writes go through it too, because it fills the gaps that they leave,
// and reads again after an unknown outcome.
type storeCache struct{ store *Store }

func (c storeCache) Begin(why core.Purpose, keys []core.RowKey) core.Request {
	if r := c.store.cache.Begin(why, keys...); r != nil {
		return &cacheRequest{store: c.store, request: r, keys: keys}
	}
	return nil
}

func (c storeCache) Cached(k core.RowKey) core.Row { return c.store.cache.Row(k) }

func (c storeCache) Listen(keys []core.RowKey) writequeue.Listener { return c.store.cache.Listen(keys) }

func (c storeCache) Lose(h *core.Hold) { c.store.lose(h) }

type cacheRequest struct {
	store      *Store
	request    *zonecache.Request
	keys, gaps []core.RowKey
}

func (r *cacheRequest) Finish(answers []core.Row, err error) {
	r.gaps = r.store.cache.Finish(r.request, answers, err)
	if answers == nil && errors.Is(err, ErrUnknownOutcome) {
		r.store.readAfterDoubt(r.keys)
	}
}

func (r *cacheRequest) FillGaps(ctx context.Context) { r.store.fillGaps(ctx, r.gaps) }

// fillGaps reads keys again, or whole owners. If that fails the cache is still
// right: reads of a gap ask the database.
func (s *Store) fillGaps(ctx context.Context, gaps []core.RowKey) {
	if len(gaps) > 0 && s.tryFillGaps(ctx, gaps) != nil && ctx.Err() != nil {
		for _, k := range gaps {
			s.fillGapLater(k) // the caller has gone, but the database may be there
		}
	}
}

func (s *Store) tryFillGaps(ctx context.Context, gaps []core.RowKey) error {
	residents := map[core.ScopeID][]*Store{}
	for _, k := range gaps {
		if k == core.WholeOwner(k.Scope) {
			residents[k.Scope] = []*Store{s}
		}
	}
	failures, away := s.family.reread(ctx, inBackground, residents, s.patience())
	// One owner's trouble must not keep the others' keys from being read.
	if away || failures[s] != nil && !s.sql.Reachable(ctx, failures[s], s.patience()) {
		// No read of a tick asks for an owner again that has only been doubted.
		time.AfterFunc(pauseInOutage, func() { s.readOwnersLater(gaps) })
		return failures[s]
	}
	keys := slices.DeleteFunc(slices.Clone(gaps), func(k core.RowKey) bool { return !s.cache.IsGap(k) })
	_, err := s.readRows(ctx, s.background, core.ToFill, s.cache.WithWholeCommits(keys))
	return errors.Join(failures[s], err)
}

// patience is how much longer than the timeout an outage may keep a caller waiting.
func (s *Store) patience() time.Duration { return s.timeout() / 12 }

// readAfterDoubt follows a write of unknown outcome, so that a tick soon sees what became
// of it. If the write is still waiting in the server, it has ended one timeout later.
func (s *Store) readAfterDoubt(keys []core.RowKey) {
	s.readOwnersLater(keys)
	time.AfterFunc(s.timeout(), func() { s.readOwnersLater(keys) })
}

func (s *Store) readOwnersLater(keys []core.RowKey) {
	for _, k := range keys {
		if s.cache.IsFilled(k.Scope) {
			s.fillGapLater(core.WholeOwner(k.Scope))
		}
	}
}

const (
	// pauseAfterFailure keeps ticks from hammering a database that is away.
	pauseAfterFailure = 100 * time.Millisecond
	pauseInOutage     = 500 * time.Millisecond
	// maxYield is how long a read stands back for the background reader.
	maxYield = 250 * time.Millisecond
)

// fillGapLater never waits.
func (s *Store) fillGapLater(k core.RowKey) { s.gaps.Add(k) }

func (s *Store) fillGapsInBackground(gaps []core.RowKey) {
	if s.call(s.life, func() error { return s.tryFillGaps(s.life, gaps) }) != nil {
		_ = sqlconn.Sleep(s.life, pauseAfterFailure) // or until Close
	}
}

// yieldToGap lets the background reader go first where answers have crossed. While a row
// keeps changing, reads that overlap would keep crossing, and leave a tick with no answer.
func (s *Store) yieldToGap(ctx context.Context, keys ...core.RowKey) {
	if i := slices.IndexFunc(keys, s.cache.HasCrossed); i >= 0 {
		select {
		case <-s.gaps.Add(keys[i]):
		case <-ctx.Done():
		case <-time.After(min(maxYield, s.patience())):
		}
	}
}

// notCached is the answer to a read with CachedOnly that the cache cannot serve.
func (s *Store) notCached(keys ...core.RowKey) error {
	for _, k := range keys {
		if s.cache.IsGap(k) {
			s.fillGapLater(k)
		}
	}
	return ErrNotCached
}
