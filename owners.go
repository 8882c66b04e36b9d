package databucket

// An arrival is one owner's part in a Load or Acquire. Several may be under way
// for one owner, and Unload may come between their steps.
type arrival struct {
	bulkRead
	began uint64
	hold  *hold // what grant gave it
}

// ownerLeftLocked reports whether the owner has been unloaded since the arrival began.
func (a *arrival) ownerLeftLocked() bool { return a.owner.leftAt > a.began }

// beginLoad clears owners that arrive, and begins a bulk read of each. Bots are
// tied to client, unless that is the zero Scope. The caller must call endLoad.
func (c *cache) beginLoad(scopes []Scope, client Scope) []arrival {
	c.mu.Lock()
	defer c.unlock()
	for _, scope := range scopes {
		if o := c.findOwner(scope); o != nil {
			for bot := range o.bots {
				if o.hold != nil || bot.hold != nil {
					c.emptyLocked(bot) // it stays tied, since a Load never ends a hold
				} else {
					c.dropLocked(bot)
				}
			}
		}
	}
	arrivals := make([]arrival, len(scopes))
	for i, scope := range scopes {
		o := c.ownerLocked(scope)
		o.pending++
		o.loading++
		if client != (Scope{}) {
			c.tieLocked(o, c.ownerLocked(client))
		}
		read := c.arriveLocked(o)
		arrivals[i] = arrival{bulkRead: read, began: read.asked}
	}
	return arrivals
}

// endLoad ends arrivals. If they failed, their owners are not loaded, unless
// another Load of them has succeeded meanwhile or may yet.
func (c *cache) endLoad(arrivals []arrival, succeeded bool) {
	c.mu.Lock()
	defer c.unlock()
	for _, a := range arrivals {
		o := a.owner
		if !a.ownerLeftLocked() {
			o.loading--
			if succeeded {
				o.succeededAt = c.nextTickLocked()
			}
			if a.hold != nil {
				c.endAcquireLocked(o, a.hold, succeeded)
			}
			switch {
			case o.loading > 0:
			case o.succeededAt < a.began || c.match == matchUnknown:
				c.emptyLocked(o)
			case o.loaded && o.exceptions.Load() == nil:
				// A later Load made this one's rows too old to keep, and then failed.
				c.readAgainLocked(o)
			}
		}
		c.releaseLocked(o)
	}
}

// beginRefresh begins a bulk read of an owner, if it is still loaded. The caller
// must call endRefresh.
func (c *cache) beginRefresh(scope Scope) (r bulkRead, loaded bool) {
	c.mu.Lock()
	defer c.unlock()
	o := c.findOwner(scope)
	if o == nil || !o.loaded {
		return bulkRead{}, false
	}
	o.pending++
	return bulkRead{o, c.nextTickLocked()}, true
}

func (c *cache) endRefresh(reads []bulkRead) {
	c.mu.Lock()
	defer c.unlock()
	for _, r := range reads {
		c.releaseLocked(r.owner)
	}
}

// forgetUnloaded begins a refresh: it forgets the rows of the owners that are
// not loaded, and returns those that are.
func (c *cache) forgetUnloaded() (loaded []Scope) {
	c.mu.Lock()
	defer c.unlock()
	now := c.clock()
	for o := range c.owners.All() {
		c.expireDoubtsLocked(o, now)
		if o.loaded {
			loaded = append(loaded, o.scope)
		} else {
			c.forgetRowsLocked(o)
			c.freeIfIdleLocked(o)
		}
	}
	return loaded
}

// unload forgets owners, their holds and their bots, and returns how many entries went.
func (c *cache) unload(scopes []Scope) (dropped int) {
	c.mu.Lock()
	defer c.unlock()
	for _, scope := range scopes {
		if o := c.findOwner(scope); o != nil {
			dropped += c.dropLocked(o)
		}
	}
	return dropped
}

// scopes returns the owners that the cache knows of, and that match.
func (c *cache) scopes(match func(Scope) bool) (scopes []Scope) {
	c.mu.Lock()
	defer c.unlock()
	for o := range c.owners.All() {
		if match(o.scope) {
			scopes = append(scopes, o.scope)
		}
	}
	return scopes
}

// ownerLocked finds an owner, or adds it. The caller must give it something to remember.
func (c *cache) ownerLocked(scope Scope) *owner {
	o := c.findOwner(scope)
	if o == nil {
		o = &owner{scope: scope}
		c.owners.Add(o, hashOfOwner)
	}
	return o
}

// isIdleLocked reports whether an owner has nothing left to remember.
func (o *owner) isIdleLocked() bool {
	return !o.loaded && o.pending == 0 && o.entries.Len() == 0 && !o.hasDoubts.Load() &&
		o.hold == nil && o.client == nil && len(o.bots) == 0
}

func (c *cache) freeIfIdleLocked(o *owner) {
	if o.isIdleLocked() && c.findOwner(o.scope) == o {
		c.resetEvictableLocked(o)
		c.owners.Remove(hashOfOwner(o), o)
	}
}

// forgetRowsLocked makes every key unknown, and outranks the requests under way.
func (c *cache) forgetRowsLocked(o *owner) {
	c.beginChangeLocked(o)
	o.exceptions.Store(nil)
	for e := range o.entries.All() {
		c.removeLocked(o, e)
	}
	o.stamp = *c.newStampLocked()
	c.resetEvictableLocked(o)
}

// readAgainLocked forgets a loaded owner's rows, and has them read in the background.
func (c *cache) readAgainLocked(o *owner) {
	c.forgetRowsLocked(o)
	o.exceptions.Store(allExceptions)
	o.outdated.Store(true)
	c.onGap(wholeOwner(o.scope))
}

// emptyLocked leaves an owner with no rows, and not loaded.
func (c *cache) emptyLocked(o *owner) {
	o.loaded = false
	c.forgetRowsLocked(o)
}

// arriveLocked starts an owner afresh, as loaded.
func (c *cache) arriveLocked(o *owner) bulkRead {
	c.clearDoubtsLocked(o)
	c.forgetRowsLocked(o)
	o.loaded = true
	return bulkRead{o, c.nextTickLocked()}
}

func (c *cache) dropLocked(o *owner) (dropped int) {
	dropped = o.sizeLocked()
	// The bots go first, so that a write to one has all its holds or none.
	for bot := range o.bots {
		dropped += c.dropLocked(bot)
	}
	c.changeHoldsLocked(o, func() {
		o.hold = nil
		c.setClientLocked(o, nil)
	})
	c.clearDoubtsLocked(o)
	c.emptyLocked(o)
	o.loading, o.leftAt = 0, c.nextTickLocked()
	c.freeIfIdleLocked(o)
	return dropped
}
