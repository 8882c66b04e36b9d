package databucket

// grant records the tokens that the database has given for some arrivals, and
// dates their reads anew: nothing that was read before the holds may be kept.
func (c *cache) grant(arrivals []arrival, tokens []uint64) {
	c.mu.Lock()
	defer c.unlock()
	for i := range arrivals {
		a, o := &arrivals[i], arrivals[i].owner
		if a.ownerLeftLocked() {
			continue
		}
		// The replies to two Acquires can cross. The larger token is the later one.
		if old := o.hold; old == nil || old.token < tokens[i] || old.token == tokens[i] && old.lost.Load() {
			c.changeHoldsLocked(o, func() { o.hold = &hold{scope: o.scope, token: tokens[i], replaced: old} })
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

// endAcquireLocked takes a hold back if every Acquire that gave it has failed.
// Nobody will unload an owner that failed to arrive.
func (c *cache) endAcquireLocked(o *owner, h *hold, succeeded bool) {
	if succeeded {
		h.replaced = nil
		return
	}
	h.acquires--
	for o.hold != nil && o.hold.acquires == 0 {
		c.changeHoldsLocked(o, func() { o.hold = o.hold.replaced })
	}
}

// holdsOn returns the holds that a write to scope depends on: its own, and for
// a bot its client's. It takes no lock, and the caller must not change the list.
func (c *cache) holdsOn(scope Scope) []*hold {
	if o := c.findOwner(scope); o != nil {
		return o.currentHolds()
	}
	return nil
}

func (o *owner) currentHolds() []*hold {
	if holds := o.holds.Load(); holds != nil {
		return *holds
	}
	return nil
}

// heldOwners returns the holds that the store does not know to be lost.
func (c *cache) heldOwners() (holds []*hold) {
	c.mu.Lock()
	defer c.unlock()
	for o := range c.owners.All() {
		if o.hold != nil && !o.hold.lost.Load() {
			holds = append(holds, o.hold)
		}
	}
	return holds
}

// lose drops the rows of an owner that another store has acquired, and of its
// bots. The hold stays, to refuse their writes. It reports whether this is news.
func (c *cache) lose(h *hold) bool {
	c.mu.Lock()
	defer c.unlock()
	if h.lost.Swap(true) {
		return false
	}
	// After Unload and a new Acquire, the owner has another hold with the same token.
	if o := c.findOwner(h.scope); o != nil && o.hold != nil && o.hold.token == h.token {
		if o.hold != h && o.hold.lost.Swap(true) {
			return false
		}
		c.emptyLocked(o)
		for bot := range o.bots {
			c.emptyLocked(bot)
		}
	}
	return true
}

// A holdView shows a transaction the holds as they were when it began, since it
// may first touch an owner after that has been unloaded or acquired again.
type holdView struct {
	cache  *cache
	before map[Scope][]*hold // of the owners whose holds have changed since
}

func (c *cache) viewHolds() *holdView {
	c.mu.Lock()
	defer c.unlock()
	v := &holdView{cache: c, before: map[Scope][]*hold{}}
	if c.transactions == nil {
		c.transactions = map[*holdView]struct{}{}
	}
	c.transactions[v] = struct{}{}
	return v
}

func (v *holdView) holdsOn(scope Scope) []*hold {
	if !scope.CanCache() {
		return nil
	}
	v.cache.mu.Lock()
	defer v.cache.unlock()
	if holds, changed := v.before[scope]; changed {
		return holds
	}
	return v.cache.holdsOn(scope)
}

func (v *holdView) close() {
	v.cache.mu.Lock()
	defer v.cache.unlock()
	delete(v.cache.transactions, v)
}

// tieLocked gives a bot to a client.
func (c *cache) tieLocked(bot, client *owner) {
	if bot.client != client {
		c.changeHoldsLocked(bot, func() { c.setClientLocked(bot, client) })
	}
}

// setClientLocked belongs inside changeHoldsLocked. client may be nil.
func (c *cache) setClientLocked(bot, client *owner) {
	old := bot.client
	bot.client = client
	if client != nil {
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
func (c *cache) changeHoldsLocked(o *owner, change func()) {
	change()
	c.publishHoldsLocked(o)
	for bot := range o.bots {
		c.publishHoldsLocked(bot)
	}
}

// publishHoldsLocked brings o.holds up to date. Open transactions keep the old ones.
func (c *cache) publishHoldsLocked(o *owner) {
	if old := o.currentHolds(); len(old) > 0 {
		for v := range c.transactions {
			if _, kept := v.before[o.scope]; !kept {
				v.before[o.scope] = old
			}
		}
	}
	o.holds.Store(new(o.ownAndClientHoldsLocked()))
}

func (o *owner) ownAndClientHoldsLocked() (holds []*hold) {
	for ; o != nil; o = o.client {
		if o.hold != nil {
			holds = append(holds, o.hold)
		}
	}
	return holds
}
