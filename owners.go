package databucket

import "slices"

// beginLoad clears owners that arrive, and begins a bulk read of each. Bots are
// tied to client, unless that is the zero Scope.
func (c *cache) beginLoad(scopes []Scope, client Scope) []bulkRead {
	c.mu.Lock()
	defer c.unlock()
	for _, scope := range scopes {
		if o := c.findOwner(scope); o != nil {
			for bot := range o.bots {
				if o.hold != nil {
					c.empty(bot) // its writes stay covered by the hold
				} else {
					c.drop(bot)
				}
			}
		}
	}
	reads := make([]bulkRead, len(scopes))
	for i, scope := range scopes {
		o := c.owner(scope)
		o.pending++
		if client != (Scope{}) {
			c.tie(o, c.owner(client))
		}
		reads[i] = c.arrive(o)
	}
	return reads
}

// grant records the holds that the database has given for some bulk reads, and
// dates those anew: nothing that was read before the holds may be kept.
func (c *cache) grant(reads []bulkRead, holds []*hold) (renewed []bool) {
	c.mu.Lock()
	defer c.unlock()
	renewed = make([]bool, len(reads))
	for i, r := range reads {
		if o := r.owner; o.leftAt < r.asked {
			renewed[i] = o.hold != nil
			c.setHold(o, holds[i])
			reads[i] = c.arrive(o)
		}
	}
	return renewed
}

// revoke takes back a hold whose Acquire went on to fail.
func (c *cache) revoke(h *hold) {
	c.mu.Lock()
	defer c.unlock()
	if o := c.findOwner(h.scope); o != nil && o.hold == h {
		c.setHold(o, nil)
		c.tidy(o)
	}
}

// failLoad leaves owners not loaded, unless a later Load has begun.
func (c *cache) failLoad(reads []bulkRead) {
	c.mu.Lock()
	defer c.unlock()
	for _, r := range reads {
		if o := r.owner; o.loadedAt == r.asked {
			c.empty(o)
			c.tidy(o)
		}
	}
}

// beginRefresh begins a bulk read of an owner, if it is still loaded.
func (c *cache) beginRefresh(scope Scope) (r bulkRead, loaded bool) {
	c.mu.Lock()
	defer c.unlock()
	o := c.findOwner(scope)
	if o == nil || !o.loaded() {
		return bulkRead{}, false
	}
	o.pending++
	return bulkRead{o, c.nextTick()}, true
}

// abandon ends bulk reads that have no answer.
func (c *cache) abandon(reads []bulkRead) {
	c.mu.Lock()
	defer c.unlock()
	for _, r := range reads {
		c.release(r.owner)
	}
}

// forgetUnloaded begins a refresh: it forgets the rows of the owners that are
// not loaded, and returns those that are.
func (c *cache) forgetUnloaded() (loaded []Scope) {
	c.mu.Lock()
	defer c.unlock()
	for o := range c.owners.All() {
		if o.unconfirmed != nil && c.clock().Sub(o.unconfirmed.latest) > unconfirmedFor {
			c.endUnconfirmed(o)
		}
		if o.loaded() {
			loaded = append(loaded, o.scope)
		} else {
			c.forgetRows(o)
			c.tidy(o)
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
			dropped += c.drop(o)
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

// holdsOn returns the holds that a write to scope depends on: its own, and for
// a bot its client's.
func (c *cache) holdsOn(scope Scope) []*hold {
	if !scope.CanCache() {
		return nil
	}
	c.mu.Lock()
	defer c.unlock()
	return c.findOwner(scope).holds()
}

// lose drops the rows of an owner that another store has acquired, and of its
// bots. The hold stays, to refuse their writes. It reports whether this is news.
func (c *cache) lose(h *hold) bool {
	c.mu.Lock()
	defer c.unlock()
	if h.lost.Swap(true) {
		return false
	}
	if o := c.findOwner(h.scope); o != nil && o.hold == h {
		c.empty(o)
		for bot := range o.bots {
			c.empty(bot)
		}
	}
	return true
}

// A holdView shows a transaction the holds as they were when it began, since it
// may first write to an owner after that has been unloaded or acquired again.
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
	v.cache.mu.Lock()
	defer v.cache.unlock()
	if holds, changed := v.before[scope]; changed {
		return holds
	}
	return v.cache.findOwner(scope).holds()
}

func (v *holdView) close() {
	v.cache.mu.Lock()
	defer v.cache.unlock()
	delete(v.cache.transactions, v)
}

// The functions below need c.mu.

// owner finds an owner, or adds it. The caller must give it something to remember.
func (c *cache) owner(scope Scope) *owner {
	o := c.findOwner(scope)
	if o == nil {
		o = &owner{scope: scope}
		c.owners.Add(o, hashOfOwner)
	}
	return o
}

// tidy frees an owner that has nothing left to remember.
func (c *cache) tidy(o *owner) {
	idle := !o.loaded() && o.pending == 0 && o.entries.Len() == 0 && o.unconfirmed == nil &&
		o.hold == nil && o.client == nil && len(o.bots) == 0
	if idle && c.findOwner(o.scope) == o {
		c.uncount(o)
		c.owners.Remove(hashOfOwner(o), o)
	}
}

// forgetRows makes every key unknown, and outranks the requests under way. Only
// the marks of unconfirmed writes stay.
func (c *cache) forgetRows(o *owner) {
	c.beginChange()
	o.exceptions.Store(nil)
	for e := range o.entries.All() {
		if !e.stamp.isUnconfirmed() {
			c.remove(o, e)
		}
	}
	o.stamp = *c.now()
	c.uncount(o)
}

// empty leaves an owner with no rows, and not loaded.
func (c *cache) empty(o *owner) {
	o.loadedAt = 0
	c.forgetRows(o)
}

// arrive starts an owner afresh, as loaded.
func (c *cache) arrive(o *owner) bulkRead {
	c.endUnconfirmed(o)
	c.forgetRows(o)
	o.loadedAt = c.nextTick()
	return bulkRead{o, o.loadedAt}
}

func (c *cache) drop(o *owner) (dropped int) {
	dropped = o.size()
	c.setHold(o, nil)
	c.tie(o, nil)
	for bot := range o.bots {
		dropped += c.drop(bot)
	}
	c.endUnconfirmed(o)
	c.empty(o)
	o.leftAt = c.nextTick()
	c.tidy(o)
	return dropped
}

func (o *owner) holds() (holds []*hold) {
	for ; o != nil; o = o.client {
		if o.hold != nil {
			holds = append(holds, o.hold)
		}
	}
	return holds
}

func (c *cache) setHold(o *owner, h *hold) {
	c.keepViews(o)
	for bot := range o.bots {
		c.keepViews(bot)
	}
	o.hold = h
}

// tie gives a bot to a client, or with nil to none.
func (c *cache) tie(bot, client *owner) {
	old := bot.client
	if old == client {
		return
	}
	c.keepViews(bot)
	bot.client = client
	if client != nil {
		if client.bots == nil {
			client.bots = map[*owner]struct{}{}
		}
		client.bots[bot] = struct{}{}
	}
	if old != nil {
		delete(old.bots, bot)
		c.tidy(old)
	}
}

// keepViews comes before any change to the holds on an owner.
func (c *cache) keepViews(o *owner) {
	holds := o.holds()
	if len(holds) == 0 {
		return
	}
	for v := range c.transactions {
		if _, kept := v.before[o.scope]; !kept {
			v.before[o.scope] = slices.Clone(holds)
		}
	}
}
