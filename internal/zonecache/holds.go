package zonecache

import (
	"slices"

	"github.com/databucket/databucket/internal/core"
)

// An ownHold is an owner's hold, with what it takes to undo an Acquire that fails.
type ownHold struct {
	*core.Hold
	acquires int      // those that gave this hold, and have not failed
	replaced *ownHold // what the store had before, until one of them succeeds
}

// Grant records the tokens that the database has given for a Load's owners, and
// dates their reads anew: nothing that was read before the holds may be kept.
func (l *Load) Grant(tokens []uint64) {
	c := l.cache
	c.mu.Lock()
	defer c.unlock()
	for i := range l.arrivals {
		a, o := &l.arrivals[i], l.arrivals[i].owner
		if a.ownerLeftLocked() {
			continue
		}
		// The replies to two Acquires can cross. The larger token is the later one.
		if old := o.hold; old == nil || old.Token < tokens[i] || old.Token == tokens[i] && old.Life().Err() != nil {
			if old != nil {
				o.releaseHoldLocked(core.LostHoldError{Hold: old.Hold})
			}
			c.changeHoldsLocked(o, func() { o.hold = &ownHold{Hold: core.NewHold(o.scope, tokens[i]), replaced: old} })
			for bot := range o.bots {
				if bot.loaded {
					c.readAgainLocked(bot) // LoadBots has overtaken this Acquire
				}
			}
		}
		o.hold.acquires++
		a.hold, a.bulkRead = o.hold, c.arriveLocked(o)
	}
}

// releaseHoldLocked ends the sessions that depend on an owner's hold: its own, and its bots'.
func (o *owner) releaseHoldLocked(cause error) {
	o.pinned = false
	if o.hold != nil {
		o.hold.End(cause)
	}
	for bot := range o.bots {
		bot.releaseHoldLocked(cause)
	}
}

// Pin keeps an owner loaded for as long as its hold lasts, and returns that hold.
// It returns nil if the owner has none that is good.
func (c *Cache) Pin(scope core.ScopeID) *core.Hold {
	c.mu.Lock()
	defer c.unlock()
	o := c.findOwner(scope)
	if o == nil || o.hold == nil || o.hold.Life().Err() != nil {
		return nil
	}
	o.pinned = true
	if !o.loaded {
		o.loaded = true
		c.emptyLocked(o)
	}
	return o.hold.Hold
}

// endAcquireLocked takes a hold back if every Acquire that gave it has failed.
// Nobody will unload an owner that failed to arrive.
func (c *Cache) endAcquireLocked(o *owner, h *ownHold, succeeded bool) {
	if succeeded {
		h.replaced = nil
		return
	}
	h.acquires--
	for o.hold != nil && o.hold.acquires == 0 {
		c.changeHoldsLocked(o, func() { o.hold = o.hold.replaced })
	}
}

// HoldsOn returns the holds that a write to scope depends on: its own, and for
// a bot its client's. It takes no lock, and the caller must not change the list.
func (c *Cache) HoldsOn(scope core.ScopeID) []*core.Hold {
	if o := c.findOwner(scope); o != nil {
		return o.currentHolds()
	}
	return nil
}

func (o *owner) currentHolds() []*core.Hold {
	if holds := o.holds.Load(); holds != nil {
		return *holds
	}
	return nil
}

// Holds returns the holds that the store does not know to be lost.
func (c *Cache) Holds() (holds []*core.Hold) {
	c.mu.Lock()
	defer c.unlock()
	for o := range c.owners.All() {
		if o.hold != nil && !o.hold.Lost() {
			holds = append(holds, o.hold.Hold)
		}
	}
	return holds
}

// Lose drops the rows of an owner that another store has acquired, and of its
// bots. The hold stays, to refuse their writes. It reports whether this is news.
func (c *Cache) Lose(h *core.Hold) bool {
	c.mu.Lock()
	defer c.unlock()
	if !h.Lose() {
		return false
	}
	// After Unload and a new Acquire, the owner has another hold with the same token.
	if o := c.findOwner(h.Scope); o != nil && o.hold != nil && o.hold.Token == h.Token {
		if o.hold.Hold != h && !o.hold.Lose() {
			return false
		}
		o.releaseHoldLocked(core.LostHoldError{Hold: h})
		c.emptyLocked(o)
		for bot := range o.bots {
			c.emptyLocked(bot)
		}
	}
	return true
}

// A HoldView shows a transaction the holds as they were when it began, since it
// may first touch an owner after that has been unloaded or acquired again.
type HoldView struct {
	cache  *Cache
	before map[core.ScopeID][]*core.Hold // of the owners whose holds have changed since
}

// ViewHolds returns a view, which the caller must close.
func (c *Cache) ViewHolds() *HoldView {
	c.mu.Lock()
	defer c.unlock()
	v := &HoldView{cache: c, before: map[core.ScopeID][]*core.Hold{}}
	if c.transactions == nil {
		c.transactions = map[*HoldView]struct{}{}
	}
	c.transactions[v] = struct{}{}
	return v
}

// HoldsOn is [Cache.HoldsOn] as of the view.
func (v *HoldView) HoldsOn(scope core.ScopeID) []*core.Hold {
	if !scope.CanCache() {
		return nil
	}
	v.cache.mu.Lock()
	defer v.cache.unlock()
	if holds, changed := v.before[scope]; changed {
		return holds
	}
	return v.cache.HoldsOn(scope)
}

// Close frees the view.
func (v *HoldView) Close() {
	v.cache.mu.Lock()
	defer v.cache.unlock()
	delete(v.cache.transactions, v)
}

// ClientOf returns the client to which a bot is tied, or else the zero scope. It takes no lock.
func (c *Cache) ClientOf(scope core.ScopeID) core.ScopeID {
	if scope.Kind == core.Bot {
		if o := c.findOwner(scope); o != nil {
			if id := o.clientID.Load(); id != 0 {
				return core.ScopeID{Kind: core.Client, ID: id}
			}
		}
	}
	return core.ScopeID{}
}

// WithBots adds to some scopes the bots that are tied to them.
func (c *Cache) WithBots(scopes []core.ScopeID) []core.ScopeID {
	c.mu.Lock()
	defer c.unlock()
	all := slices.Clone(scopes)
	for _, scope := range scopes {
		if o := c.findOwner(scope); o != nil {
			for bot := range o.bots {
				all = append(all, bot.scope)
			}
		}
	}
	return all
}

// tieLocked gives a bot to a client.
func (c *Cache) tieLocked(bot, client *owner) {
	if bot.client != client {
		c.changeHoldsLocked(bot, func() { c.setClientLocked(bot, client) })
	}
}

// setClientLocked belongs inside changeHoldsLocked. client may be nil.
func (c *Cache) setClientLocked(bot, client *owner) {
	old := bot.client
	bot.client = client
	if client == nil {
		bot.clientID.Store(0)
	} else {
		bot.clientID.Store(client.scope.ID)
		if client.bots == nil {
			client.bots = map[*owner]struct{}{}
		}
		client.bots[bot] = struct{}{}
	}
	if old != nil {
		delete(old.bots, bot)
		c.freeIfIdleLocked(old)
	}
}

// changeHoldsLocked wraps every change to an owner's hold or client.
func (c *Cache) changeHoldsLocked(o *owner, change func()) {
	change()
	c.publishHoldsLocked(o)
	for bot := range o.bots {
		c.publishHoldsLocked(bot)
	}
}

// publishHoldsLocked brings o.holds up to date. Open transactions keep the old ones.
func (c *Cache) publishHoldsLocked(o *owner) {
	if old := o.currentHolds(); len(old) > 0 {
		for v := range c.transactions {
			if _, kept := v.before[o.scope]; !kept {
				v.before[o.scope] = old
			}
		}
	}
	o.holds.Store(new(o.ownAndClientHoldsLocked()))
}

func (o *owner) ownAndClientHoldsLocked() (holds []*core.Hold) {
	for ; o != nil; o = o.client {
		if o.hold != nil {
			holds = append(holds, o.hold.Hold)
		}
	}
	return holds
}
