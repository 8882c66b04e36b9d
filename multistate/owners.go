package multistate

import (
	"slices"

	"github.com/databucket/databucket"
)

// An owner is a scope, with the store that has its cache and its hold.
type owner struct {
	store *databucket.Store
	scope databucket.Scope
	// unheld is for eq.character, whose calls neither need nor check a hold. Its
	// player may be writing in another process, so its reads ask the database.
	unheld bool
}

// A player's and a bot's calls go to the store of the map that the player is
// in now, whichever state makes them. Any other store's cache would go stale.
func playerBuckets(h *handle) owner { return owner{store: h.player.area.store, scope: h.player.scope} }

func botBuckets(h *handle) owner {
	return owner{store: h.player.area.store, scope: databucket.Bot(h.object.ID())}
}

func accountBuckets(h *handle) owner {
	return owner{store: h.player.area.store, scope: databucket.Account(h.player.AccountID())}
}

func npcBuckets(h *handle) owner {
	return owner{store: h.area.store, scope: databucket.NPC(h.object.ID())}
}

func zoneBuckets(h *handle) owner { return owner{store: h.area.store, scope: h.area.zone} }

func characterBuckets(h *handle) owner {
	o := owner{store: h.state.globalStore(), scope: databucket.Client(h.character), unheld: true}
	if p := h.state.engine.players[h.character]; p != nil {
		o.store = p.area.store
	}
	return o
}

// storeOf returns the store of the map that has a scope's owner, or nil.
func (e *Engine) storeOf(scope databucket.Scope) *databucket.Store {
	if scope.Kind() == databucket.KindClient {
		if p := e.players[scope.ID()]; p != nil {
			return p.area.store
		}
		return nil
	}
	if scope.Kind() == databucket.KindBot {
		for _, p := range e.players {
			if slices.ContainsFunc(p.bots, func(bot Object) bool { return uint64(bot.ID()) == scope.ID() }) {
				return p.area.store
			}
		}
		return nil
	}
	if i := slices.IndexFunc(e.areas, func(a *area) bool { return a.zone == scope }); i >= 0 {
		return e.areas[i].store
	}
	return nil
}

func (o owner) readOptions() []databucket.ReadOption {
	if o.unheld {
		return []databucket.ReadOption{databucket.Unheld(), databucket.Fresh()}
	}
	return nil
}

func (o owner) writeOptions(expiry databucket.Expiry) []databucket.WriteOption {
	if o.unheld {
		return []databucket.WriteOption{expiry, databucket.Unheld()}
	}
	return []databucket.WriteOption{expiry}
}

func (o owner) deleteOptions() []databucket.DeleteOption {
	if o.unheld {
		return []databucket.DeleteOption{databucket.Unheld()}
	}
	return nil
}
