package databucket

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
	"github.com/databucket/databucket/internal/zonecache"
)

// Load reads all the buckets of clients, bots or zones that arrive, in one
// query for each kind. After it their hits and misses cost no query, and the
// refresh keeps them current until [Store.Unload].
//
// It first drops whatever was cached for them, and a client's old bots, so a
// failed Load leaves nothing stale: its owners are simply not loaded. Global,
// NPC and account scopes are [ErrInvalidScope].
func (s *Store) Load(ctx context.Context, scopes ...Scope) error {
	return s.load(ctx, "load", scopes, func(ids []core.ScopeID) error {
		return s.arrive(ctx, ids, s.cache.BeginLoad(ids, core.ScopeID{}))
	})
}

// LoadBots is [Store.Load] for bots that spawn. It also ties them to their
// client, so that they are dropped when it leaves or arrives again, and so that
// its hold covers them. Where clients have sessions, the client must not have left.
func (s *Store) LoadBots(ctx context.Context, characterID uint64, botIDs ...uint32) error {
	client := Client(characterID)
	if err := client.of.Check(); err != nil {
		return opError("load the bots of "+client.String(), err)
	}
	scopes := make([]Scope, len(botIDs))
	for i, id := range botIDs {
		scopes[i] = Bot(id)
	}
	return s.load(ctx, "load", scopes, func(ids []core.ScopeID) error {
		load := s.cache.BeginLoad(ids, client.of) // first, so that an Unload from now on takes the bots too
		if s.sessions.hasClients.Load() && !s.cache.IsHere(client.of) {
			load.End(false)
			s.Unload(slices.DeleteFunc(slices.Clone(scopes), s.Held)...)
			return core.NotOwner(client.String() + " is not in this zone, so nothing would unload its bots")
		}
		return s.arrive(ctx, ids, load)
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
// From its first Acquire of a client or bot, a store writes only to the clients and
// bots that it holds, and likewise for zones. So a save that comes after Unload is
// ErrNotOwner too. [Unheld] is for a write to a player who may be anywhere. Stores
// that never acquire write to anybody, and C++ zones ignore holds.
//
// It costs two statements more than Load, and needs a table that
// `databucket migrate` makes: without that it is [ErrSchema].
func (s *Store) Acquire(ctx context.Context, scopes ...Scope) error {
	return s.load(ctx, "acquire", scopes, func(ids []core.ScopeID) error {
		if len(ids) != 1 { // each of its statements has a timeout
			return s.acquire(ctx, ids)
		}
		return s.family.arrivals.WhileMoving(ctx, func(ctx context.Context) error { return s.acquireInTurn(ctx, ids) })
	})
}

func (s *Store) acquireInTurn(ctx context.Context, ids []core.ScopeID) error {
	return s.family.arrivals.Pass(ctx, func() error { return s.acquire(ctx, ids) })
}

func (s *Store) acquire(ctx context.Context, ids []core.ScopeID) error {
	load := s.cache.BeginLoad(ids, core.ScopeID{})
	tokens, err := s.backend.TakeHolds(ctx, ids, s.chooseToken)
	if err != nil {
		load.End(false)
		return err
	}
	for _, id := range ids {
		s.holding.rule(id).Store(true)
	}
	load.Grant(tokens)
	return s.arrive(ctx, ids, load)
}

// load checks scopes, and gives them to work sorted and without repeats.
func (s *Store) load(ctx context.Context, op string, scopes []Scope, work func([]core.ScopeID) error) error {
	for _, scope := range scopes {
		if err := checkCacheable(scope); err != nil {
			return opError(op+" "+scope.String(), err)
		}
	}
	err := s.call(ctx, func() error { return work(sorted(idsOf(scopes))) })
	if err != nil && len(scopes) > 0 {
		op += " " + scopes[0].String()
		if len(scopes) > 1 {
			op += fmt.Sprintf(" and %d more", len(scopes)-1)
		}
	}
	return opError(op, err)
}

func sorted(ids []core.ScopeID) []core.ScopeID {
	slices.SortFunc(ids, core.ScopeID.Compare)
	return slices.Compact(ids)
}

func checkCacheable(scope Scope) error {
	err := scope.of.Check()
	if err == nil && !scope.CanCache() {
		err = fmt.Errorf("%w: %s buckets can change in any zone, so they are never cached or held", ErrInvalidScope, scope.Kind())
	}
	return err
}

// arrive reads owners that arrive, in one query for each kind. If it fails, none is loaded.
func (s *Store) arrive(ctx context.Context, ids []core.ScopeID, load *zonecache.Load) (err error) {
	var unanswered []core.RowKey
	for len(ids) > 0 && err == nil && s.family.match() != core.Unsure { // or else nothing can be cached
		kind, n := ids[0].Kind, 1
		for n < len(ids) && ids[n].Kind == kind {
			n++
		}
		var found map[core.ScopeID][]core.KeyedRow
		if found, err = s.backend.Load(ctx, ids[:n]); err == nil {
			unanswered = append(unanswered, load.Accept(kind, found)...)
			s.logLoad(ctx, ids[:n], found)
		}
		ids = ids[n:]
	}
	load.End(err == nil)
	if err == nil {
		s.fillGaps(ctx, unanswered)
	}
	return err
}

func (s *Store) logLoad(ctx context.Context, ids []core.ScopeID, found map[core.ScopeID][]core.KeyedRow) {
	if log := s.settings.log; log.Enabled(ctx, slog.LevelDebug) {
		for _, id := range ids {
			log.DebugContext(ctx, "databucket: load", "scope", id.String(), "entries", len(found[id]))
		}
	}
}

// Unload frees the buckets of owners that leave, and ends this store's hold on
// them. Unloading a client also unloads its bots. Writes that have begun, or are
// in a queue, can still commit until another zone acquires the owner.
func (s *Store) Unload(scopes ...Scope) {
	s.sessions.mu.Lock()
	defer s.sessions.mu.Unlock()
	s.unloadLocked(idsOf(scopes))
}

// unloadLocked needs the lock of the store's sessions. They end with their holds.
func (s *Store) unloadLocked(ids []core.ScopeID) {
	for _, id := range s.cache.WithBots(ids) {
		delete(s.sessions.latest, Scope{id})
	}
	dropped := s.cache.Unload(ids)
	if ctx, log := context.Background(), s.settings.log; log.Enabled(ctx, slog.LevelDebug) {
		log.DebugContext(ctx, "databucket: unload", "scopes", fmt.Sprint(ids), "entries", dropped)
	}
}

// Load is the bulk query. It keeps rows that have expired,
// because a write must know whether to update or to insert.
func (r *repository) Load(ctx context.Context, scopes []core.ScopeID) (map[core.ScopeID][]core.KeyedRow, error) {
	byNumber := make(map[uint64][]core.KeyedRow, len(scopes))
	for part := range slices.Chunk(scopes, r.Table().Server.MaxPacket/50) {
		var selects []string
		for owners := range slices.Chunk(part, sqltable.MaxPerSelect) {
			selects = append(selects, selectOwners(owners))
		}
		_, err := sqlconn.Read(ctx, r.Conn, func(q sqlconn.Reader) (struct{}, error) {
			var ownerNumber uint64
			var key sql.NullString
			var s sqltable.Stored
			dest := []any{&ownerNumber, &key, &s.Value, &s.Expires}
			return struct{}{}, q.Each(func(rows *sql.Rows) error {
				if err := rows.Scan(dest...); err != nil || key.String == "" {
					return err
				}
				owned := byNumber[ownerNumber]
				if owned == nil {
					owned = make([]core.KeyedRow, 0, 32)
				}
				byNumber[ownerNumber] = append(owned, core.KeyedRow{RowKey: core.RowKey{Key: key.String}, Row: s.Row()})
				return nil
			}, strings.Join(selects, " UNION ALL "))
		})
		if err != nil {
			return nil, r.Failed(err)
		}
	}
	found := make(map[core.ScopeID][]core.KeyedRow, len(byNumber))
	for _, scope := range scopes {
		if owned := byNumber[scope.Number()]; owned != nil {
			for i := range owned {
				owned[i].Scope = scope
			}
			found[scope] = owned
		}
	}
	return found, nil
}

// selectOwners tests the other owners' columns in one expression that no index
// can serve, so the optimiser has only the owner's index to consider. Rows with
// two owners or a NULL account fail it, as they fail sqltable.AtRow.
func selectOwners(scopes []core.ScopeID) string {
	ids := make([]string, len(scopes))
	for i, scope := range scopes {
		ids[i] = strconv.FormatUint(scope.ID, 10)
		if scope.Kind == core.Zone {
			ids[i] = "zone_id = " + ids[i] + " AND instance_id = " + strconv.Itoa(int(scope.Instance))
		}
	}
	var owner, where, others string
	switch scopes[0].Kind {
	case core.Client:
		owner, where, others = "character_id", "character_id IN ("+strings.Join(ids, ", ")+")", "bot_id | zone_id | instance_id"
	case core.Bot:
		owner, where, others = "bot_id", "bot_id IN ("+strings.Join(ids, ", ")+")", "character_id | zone_id | instance_id"
	default:
		owner, where, others = "zone_id << 16 | instance_id", "("+strings.Join(ids, " OR ")+")", "character_id | bot_id"
	}
	return "SELECT " + owner + ", `key`, value, expires FROM data_buckets WHERE " + where + " AND (account_id | npc_id | " + others + ") = 0"
}
