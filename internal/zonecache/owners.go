package zonecache

import "github.com/databucket/databucket/internal/core"

// A Load brings owners in, with or without holds. Several may be under way for one
// owner, and Unload may come between their steps.
type Load struct {
	cache    *Cache
	arrivals []arrival
}

// An arrival is one owner's part in a Load.
type arrival struct {
	bulkRead
	began uint64
	hold  *ownHold // what Grant gave it
}

// ownerLeftLocked reports whether the owner has been unloaded since the arrival began.
func (a *arrival) ownerLeftLocked() bool { return a.owner.leftAt > a.began }

// BeginLoad clears owners that arrive, and begins a bulk read of each. Bots are
// tied to client, unless that is the zero scope. The caller must call End.
func (c *Cache) BeginLoad(scopes []core.ScopeID, client core.ScopeID) *Load {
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
		if client != (core.ScopeID{}) {
			c.tieLocked(o, c.ownerLocked(client))
		}
		read := c.arriveLocked(o)
		arrivals[i] = arrival{bulkRead: read, began: read.asked}
	}
	return &Load{c, arrivals}
}

// Accept takes in the rows that one query found for the owners of one kind. It
// returns the keys that the caller should read again.
func (l *Load) Accept(kind core.Kind, found map[core.ScopeID][]core.KeyedRow) []core.RowKey {
	var reads []bulkRead
	for _, a := range l.arrivals {
		if a.owner.scope.Kind == kind {
			reads = append(reads, a.bulkRead)
		}
	}
	l.cache.mu.Lock()
	defer l.cache.unlock()
	return l.cache.acceptBulkLocked(reads, found)
}

// End ends a Load. If it failed, its owners are not loaded, unless
// another Load of them has succeeded meanwhile or may yet.
func (l *Load) End(succeeded bool) {
	c := l.cache
	c.mu.Lock()
	defer c.unlock()
	for _, a := range l.arrivals {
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
			case o.succeededAt < a.began || c.match() == core.Unsure:
				c.emptyLocked(o)
			case o.loaded && o.exceptions.Load() == nil:
				// A later Load made this one's rows too old to keep, and then failed.
				c.readAgainLocked(o)
			}
		}
		c.releaseLocked(o)
	}
}

// A Refresh is a bulk read of owners that are loaded.
type Refresh struct {
	cache *Cache
	reads []bulkRead
}

// BeginRefresh returns those of some owners that are still loaded. The caller must call End.
func (c *Cache) BeginRefresh(scopes []core.ScopeID) (r Refresh, loaded []core.ScopeID) {
	c.mu.Lock()
	defer c.unlock()
	r.cache = c
	for _, scope := range scopes {
		if o := c.findOwner(scope); o != nil && o.loaded {
			o.pending++
			r.reads, loaded = append(r.reads, bulkRead{o, c.nextTickLocked()}), append(loaded, scope)
		}
	}
	return r, loaded
}

// End takes what the query found, or its failure. It returns the keys that the
// caller should read again.
func (r Refresh) End(found map[core.ScopeID][]core.KeyedRow, err error) (unanswered []core.RowKey) {
	c := r.cache
	c.mu.Lock()
	defer c.unlock()
	if err == nil {
		unanswered = c.acceptBulkLocked(r.reads, found)
	}
	for _, read := range r.reads {
		c.releaseLocked(read.owner)
	}
	return unanswered
}

// ForgetUnloaded begins a refresh: it forgets the rows of the owners that are
// not loaded, and returns those that are.
func (c *Cache) ForgetUnloaded() (loaded []core.ScopeID) {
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

// Unload forgets owners, their holds and their bots, and returns how many entries went.
func (c *Cache) Unload(scopes []core.ScopeID) (dropped int) {
	c.mu.Lock()
	defer c.unlock()
	for _, scope := range scopes {
		if o := c.findOwner(scope); o != nil {
			dropped += c.dropLocked(o)
		}
	}
	return dropped
}

// IsHere reports whether an owner is loaded, arriving or held.
func (c *Cache) IsHere(scope core.ScopeID) bool {
	c.mu.Lock()
	defer c.unlock()
	o := c.findOwner(scope)
	return o != nil && (o.loaded || o.loading > 0 || o.hold != nil)
}

// Scopes returns the owners that the cache knows of, and that match.
func (c *Cache) Scopes(match func(core.ScopeID) bool) (scopes []core.ScopeID) {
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
func (c *Cache) ownerLocked(scope core.ScopeID) *owner {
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

func (c *Cache) freeIfIdleLocked(o *owner) {
	if o.isIdleLocked() && c.findOwner(o.scope) == o {
		c.resetEvictableLocked(o)
		c.owners.Remove(hashOfOwner(o), o)
	}
}

// forgetRowsLocked makes every key unknown, and outranks the requests under way.
func (c *Cache) forgetRowsLocked(o *owner) {
	c.beginChangeLocked(o)
	o.exceptions.Store(nil)
	for e := range o.entries.All() {
		c.removeLocked(o, e)
	}
	o.stamp = *c.newStampLocked()
	c.resetEvictableLocked(o)
}

// readAgainLocked forgets a loaded owner's rows, and has them read in the background.
func (c *Cache) readAgainLocked(o *owner) {
	c.forgetRowsLocked(o)
	o.exceptions.Store(allExceptions)
	o.outdated.Store(true)
	c.onGap(core.WholeOwner(o.scope))
}

// emptyLocked leaves an owner with no rows, and unless it is pinned, not loaded.
func (c *Cache) emptyLocked(o *owner) {
	if o.pinned && c.match() != core.Unsure {
		c.readAgainLocked(o)
		return
	}
	o.loaded = false
	c.forgetRowsLocked(o)
}

// arriveLocked starts an owner afresh, as loaded.
func (c *Cache) arriveLocked(o *owner) bulkRead {
	c.clearDoubtsLocked(o)
	c.forgetRowsLocked(o)
	o.loaded = true
	return bulkRead{o, c.nextTickLocked()}
}

func (c *Cache) dropLocked(o *owner) (dropped int) {
	dropped = o.sizeLocked()
	// The bots go first, so that a write to one has all its holds or none.
	for bot := range o.bots {
		dropped += c.dropLocked(bot)
	}
	o.releaseHoldLocked(core.NotOwner("this zone has unloaded " + o.scope.String()))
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
