package multistate

import "github.com/databucket/databucket"

// An owner is whose buckets a call is about.
type owner struct {
	scope databucket.Scope
	// unheld is for eq.character, whose calls neither need nor check a hold. Its
	// player may be writing in another process, so its reads ask the database.
	unheld  bool
	session *databucket.Session // only a player has one
}

func playerBuckets(h *handle) owner  { return owner{scope: h.player.scope, session: h.player.session} }
func botBuckets(h *handle) owner     { return owner{scope: databucket.Bot(h.object.ID())} }
func accountBuckets(h *handle) owner { return owner{scope: databucket.Account(h.player.AccountID())} }
func npcBuckets(h *handle) owner     { return owner{scope: databucket.NPC(h.object.ID())} }
func zoneBuckets(h *handle) owner    { return owner{scope: h.area.zone} }

func characterBuckets(h *handle) owner {
	return owner{scope: databucket.Client(h.character), unheld: true}
}

func (o owner) readOptions() []databucket.ReadOption {
	if o.unheld {
		return []databucket.ReadOption{databucket.Unheld(), databucket.Fresh()}
	}
	return nil
}

func (o owner) writeOptions(expiry databucket.Expiry) []databucket.WriteOption {
	switch {
	case o.unheld:
		return []databucket.WriteOption{expiry, databucket.Unheld()}
	case expiry == databucket.Expiry{}:
		return nil // which saves a queued call two allocations
	}
	return []databucket.WriteOption{expiry}
}

func (o owner) deleteOptions() []databucket.DeleteOption {
	if o.unheld {
		return []databucket.DeleteOption{databucket.Unheld()}
	}
	return nil
}
