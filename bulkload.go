package databucket

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// Load reads all the buckets of clients, bots or zones that arrive, in one
// query for each kind. After it their hits and misses cost no query, and the
// refresh keeps them current until [Store.Unload].
//
// It first drops whatever was cached for them, and a client's old bots, so a
// failed Load leaves nothing stale: its owners are simply not loaded. Global,
// NPC and account scopes are [ErrInvalidScope].
func (s *Store) Load(ctx context.Context, scopes ...Scope) error {
	return s.load("load", scopes, func(scopes []Scope) error {
		return s.fill(ctx, s.cache.beginLoad(scopes, Scope{}))
	})
}

// LoadBots is [Store.Load] for bots that spawn. It also ties them to their
// client, so that they are dropped when it leaves or arrives again, and so that
// its hold covers them.
func (s *Store) LoadBots(ctx context.Context, characterID uint64, botIDs ...uint32) error {
	client := Client(characterID)
	if err := client.check(); err != nil {
		return opError("load the bots of "+client.String(), err)
	}
	scopes := make([]Scope, len(botIDs))
	for i, id := range botIDs {
		scopes[i] = Bot(id)
	}
	return s.load("load", scopes, func(scopes []Scope) error {
		return s.fill(ctx, s.cache.beginLoad(scopes, client))
	})
}

// Acquire is [Store.Load] that also shuts out the owners' last zone: once it
// returns, no write that another store began while holding one of them can
// commit. It needs no leave from that zone, which may be dead, and waits only
// for a commit that is already under way.
//
// Until [Store.Unload], each write of this store to those owners, and to the
// bots tied to them, commits only if no other store has acquired them since. If
// one has, the write is [ErrNotOwner] and changes nothing; the store drops the
// owner's cache, and refuses its writes until Unload or a new Acquire. Load
// keeps a hold. Stores that have not acquired an owner, and C++ zones, write to
// it as before.
//
// It costs one statement more than Load, and needs a table that
// `databucket migrate` makes: without that it is [ErrSchema].
func (s *Store) Acquire(ctx context.Context, scopes ...Scope) error {
	return s.load("acquire", scopes, func(scopes []Scope) error {
		reads, holds := s.cache.beginLoad(scopes, Scope{}), newHolds(scopes)
		if err := s.repo.takeHolds(ctx, holds); err != nil {
			s.cache.failLoad(reads)
			s.cache.abandon(reads)
			return err
		}
		renewed := s.cache.grant(reads, holds)
		err := s.fill(ctx, reads)
		for i, h := range holds {
			// Nobody will unload an owner that failed to arrive, and so end its hold.
			if err != nil && !renewed[i] {
				s.cache.revoke(h)
			}
		}
		return err
	})
}

// load checks scopes, and gives work a sorted copy without repeats.
func (s *Store) load(op string, scopes []Scope, work func([]Scope) error) error {
	for _, scope := range scopes {
		err := scope.check()
		if err == nil && !scope.CanCache() {
			err = fmt.Errorf("%w: %s buckets can change in any zone, so they are never cached", ErrInvalidScope, scope.kind)
		}
		if err != nil {
			return opError(op+" "+scope.String(), err)
		}
	}
	err := s.call(func() error { return work(slices.Compact(slices.SortedFunc(slices.Values(scopes), compareScopes))) })
	if err != nil && len(scopes) > 0 {
		op += " " + scopes[0].String()
		if len(scopes) > 1 {
			op += fmt.Sprintf(" and %d more", len(scopes)-1)
		}
	}
	return opError(op, err)
}

// fill reads owners that arrive, sorted by kind. If it fails, none is loaded.
func (s *Store) fill(ctx context.Context, reads []bulkRead) error {
	if s.table.match == matchUnknown {
		s.cache.failLoad(reads) // nothing can be cached
		s.cache.abandon(reads)
		return nil
	}
	for rest := reads; len(rest) > 0; {
		var scopes []Scope
		for _, r := range rest {
			if r.owner.scope.kind == rest[0].owner.scope.kind {
				scopes = append(scopes, r.owner.scope)
			}
		}
		found, err := s.repo.load(ctx, scopes)
		if err != nil {
			s.cache.failLoad(reads)
			s.cache.abandon(rest)
			return err
		}
		s.cache.finishBulk(rest[:len(scopes)], found)
		rest = rest[len(scopes):]
		if log := s.settings.log; log.Enabled(ctx, slog.LevelDebug) {
			for _, scope := range scopes {
				log.DebugContext(ctx, "databucket: load", "scope", scope.String(), "entries", len(found[scope]))
			}
		}
	}
	return nil
}

// Unload frees the buckets of owners that leave, and ends this store's hold on
// them. A client takes its bots along. Unless zones use [Store.Acquire], finish
// an owner's writes before another zone loads it.
func (s *Store) Unload(scopes ...Scope) {
	dropped := s.cache.unload(scopes)
	if ctx, log := context.Background(), s.settings.log; log.Enabled(ctx, slog.LevelDebug) {
		log.DebugContext(ctx, "databucket: unload", "scopes", fmt.Sprint(scopes), "entries", dropped)
	}
}

// Refresh re-reads the loaded owners and forgets what was cached for any
// other, which is how outside writes arrive. It runs in the background too:
// see [WithRefreshInterval]. An owner that cannot be read keeps what it had.
func (s *Store) Refresh(ctx context.Context) error {
	return opError("refresh", s.call(func() error { return s.family.refresh(ctx, []*Store{s}, s.patience()) }))
}

// recache makes the reads of loaded owners free again, after a write that left
// some of their keys unknown. If it fails they are still right: they ask the
// database until the next refresh.
func (s *Store) recache(ctx context.Context, scopes []Scope) {
	if len(scopes) == 0 {
		return
	}
	residents := map[Scope][]*Store{}
	for _, scope := range scopes {
		residents[scope] = []*Store{s}
	}
	s.family.reread(ctx, residents, s.patience())
}

// patience is how much longer than the timeout an outage may keep a caller waiting.
func (s *Store) patience() time.Duration { return s.repo.db.pool.Timeout() / 12 }
