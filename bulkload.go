package databucket

import (
	"cmp"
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
	return s.load(ctx, scopes, 0)
}

// LoadBots is [Store.Load] for bots that spawn. It also ties them to their
// client, so that they are dropped when it leaves or arrives again.
func (s *Store) LoadBots(ctx context.Context, characterID uint64, botIDs ...uint32) error {
	if err := s.checkScope(Client(characterID)); err != nil {
		return opError("load the bots of "+Client(characterID).String(), err)
	}
	scopes := make([]Scope, len(botIDs))
	for i, id := range botIDs {
		scopes[i] = Bot(id)
	}
	return s.load(ctx, scopes, characterID)
}

func (s *Store) load(ctx context.Context, scopes []Scope, client uint64) error {
	if s.closed.Load() {
		return opError("load", errStoreClosed)
	}
	for _, scope := range scopes {
		err := scope.check()
		if err == nil && !scope.CanCache() {
			err = fmt.Errorf("%w: %s buckets can change in any zone, so they are never cached", ErrInvalidScope, scope.kind)
		}
		if err != nil {
			return opError("load "+scope.String(), err)
		}
	}
	if len(scopes) == 0 || s.table.match == matchUnknown {
		return nil
	}
	if err := s.fill(ctx, s.cache.beginLoad(sortScopes(scopes), client), true); err != nil {
		name := scopes[0].String()
		if len(scopes) > 1 {
			name += fmt.Sprintf(" and %d more", len(scopes)-1)
		}
		return opError("load "+name, err)
	}
	return nil
}

// Unload frees the buckets of owners that leave. A client takes its bots
// along. Finish an owner's writes before another zone loads it.
func (s *Store) Unload(scopes ...Scope) {
	dropped := s.cache.unload(scopes)
	if ctx := context.Background(); s.log.Enabled(ctx, slog.LevelDebug) {
		s.log.DebugContext(ctx, "databucket: unload", "scopes", fmt.Sprint(scopes), "entries", dropped)
	}
}

// Refresh re-reads the loaded owners and forgets what was cached for any
// other, which is how outside writes arrive. It runs in the background too:
// see [WithRefreshInterval]. If it fails, loaded owners keep what they had.
func (s *Store) Refresh(ctx context.Context) error {
	if s.closed.Load() {
		return opError("refresh", errStoreClosed)
	}
	return opError("refresh", s.repo.refresh(ctx, []*Store{s}))
}

// fill reads the owners of flights, which are sorted by kind, and lands them
// all or none. They may be of other forks' caches.
func (s *Store) fill(ctx context.Context, flights []flight, load bool) error {
	var found [KindZone + 1]map[Scope][]keyedRow
	for rest := flights; len(rest) > 0; {
		kind := rest[0].owner.scope.kind
		var scopes []Scope
		for ; len(rest) > 0 && rest[0].owner.scope.kind == kind; rest = rest[1:] {
			scopes = append(scopes, rest[0].owner.scope)
		}
		var err error
		if found[kind], err = s.repo.load(ctx, slices.Compact(scopes), s.now()); err != nil {
			for _, f := range flights {
				f.owner.cache.abandon(f, load)
			}
			return err
		}
	}
	for _, f := range flights {
		scope := f.owner.scope
		rows := found[scope.kind][scope]
		f.owner.cache.landBulk(f, rows)
		if load && s.log.Enabled(ctx, slog.LevelDebug) {
			s.log.DebugContext(ctx, "databucket: load", "scope", scope.String(), "entries", len(rows))
		}
	}
	return nil
}

// sortScopes returns a sorted copy without repeats.
func sortScopes(scopes []Scope) []Scope {
	scopes = slices.Clone(scopes)
	slices.SortFunc(scopes, compareScopes)
	return slices.Compact(scopes)
}

func compareScopes(a, b Scope) int {
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.id, b.id), cmp.Compare(a.instance, b.instance))
}
