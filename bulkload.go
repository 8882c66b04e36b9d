package databucket

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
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
		return s.arrive(ctx, s.cache.beginLoad(scopes, Scope{}))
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
		return s.arrive(ctx, s.cache.beginLoad(scopes, client))
	})
}

// Acquire is [Store.Load] that also shuts out the owners' last zone: once it
// returns, no write that another store began while holding one of them can
// commit. It needs no reply from that zone, which may be dead, and waits only
// for a commit that is already under way.
//
// Until [Store.Unload], each write of this store to those owners, and to the
// bots tied to them, commits only if no other store has acquired them since. If
// one has, the write is [ErrNotOwner] and changes nothing; the store drops the
// owner's cache, and refuses its writes until Unload or a new Acquire. The
// refresh finds a lost hold too. The store's own Loads and Acquires keep a hold.
//
// Stores that do not hold an owner write to it as before, and so does this one
// after Unload: [WithStrictHolds] forbids that. C++ zones ignore holds.
//
// It costs two statements more than Load, and needs a table that
// `databucket migrate` makes: without that it is [ErrSchema].
func (s *Store) Acquire(ctx context.Context, scopes ...Scope) error {
	return s.load("acquire", scopes, func(scopes []Scope) error {
		arrivals := s.cache.beginLoad(scopes, Scope{})
		tokens, err := s.backend.takeHolds(ctx, scopes, &s.tokens)
		if err != nil {
			s.cache.endLoad(arrivals, false)
			return err
		}
		s.cache.grant(arrivals, tokens)
		return s.arrive(ctx, arrivals)
	})
}

// Held reports whether this store holds an owner, or a bot through its client.
// It never waits, and so says only what the store knows: it learns of a loss from
// its next write to that owner, or the next refresh.
func (s *Store) Held(scope Scope) bool {
	return requireHeld(scope, s.cache.holdsOn(scope)) == nil && !s.closed.Load()
}

func checkCacheable(scope Scope) error {
	err := scope.check()
	if err == nil && !scope.CanCache() {
		err = fmt.Errorf("%w: %s buckets can change in any zone, so they are never cached or held", ErrInvalidScope, scope.kind)
	}
	return err
}

// load checks scopes, and gives work a sorted copy without repeats.
func (s *Store) load(op string, scopes []Scope, work func([]Scope) error) error {
	for _, scope := range scopes {
		if err := checkCacheable(scope); err != nil {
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

// arrive reads owners that arrive, sorted by kind. If it fails, none is loaded.
func (s *Store) arrive(ctx context.Context, arrivals []arrival) error {
	unanswered, err := s.readArrivals(ctx, arrivals)
	s.cache.endLoad(arrivals, err == nil)
	s.fillGaps(ctx, unanswered)
	return err
}

func (s *Store) readArrivals(ctx context.Context, arrivals []arrival) (unanswered []rowKey, err error) {
	if s.table.match == matchUnknown {
		return nil, nil // nothing can be cached
	}
	for len(arrivals) > 0 {
		var reads []bulkRead
		var scopes []Scope
		for _, a := range arrivals {
			if scope := a.owner.scope; scope.kind == arrivals[0].owner.scope.kind {
				reads, scopes = append(reads, a.bulkRead), append(scopes, scope)
			}
		}
		found, err := s.backend.load(ctx, scopes)
		if err != nil {
			return nil, err
		}
		unanswered = append(unanswered, s.cache.acceptBulk(reads, found)...)
		arrivals = arrivals[len(scopes):]
		if log := s.settings.log; log.Enabled(ctx, slog.LevelDebug) {
			for _, scope := range scopes {
				log.DebugContext(ctx, "databucket: load", "scope", scope.String(), "entries", len(found[scope]))
			}
		}
	}
	return unanswered, nil
}

// Unload frees the buckets of owners that leave, and ends this store's hold on
// them. Unloading a client also unloads its bots.
//
// A write that begins after Unload is bound to no hold, and can land after the
// next zone has acquired the owner. Use [WithStrictHolds], which refuses it, or
// finish an owner's writes first.
func (s *Store) Unload(scopes ...Scope) {
	dropped := s.cache.unload(scopes)
	if ctx, log := context.Background(), s.settings.log; log.Enabled(ctx, slog.LevelDebug) {
		log.DebugContext(ctx, "databucket: unload", "scopes", fmt.Sprint(scopes), "entries", dropped)
	}
}

// Refresh re-reads the loaded owners and forgets what was cached for any
// other, which is how outside writes arrive. It runs in the background too:
// see [WithRefreshInterval]. An owner that cannot be read keeps what it had.
// If the store has holds, one more query finds those that it has lost.
func (s *Store) Refresh(ctx context.Context) error {
	return opError("refresh", s.call(func() error { return s.family.refresh(ctx, []*Store{s}, s.patience()) }))
}
