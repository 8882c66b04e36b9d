package databucket

import "sync"

// maxLoose caps the entries that no Load paid for: those of owners that are
// not loaded, and the misses of owners whose table is not complete.
const maxLoose = 4096

// A cache is one zone's memory of its owners' rows. It knows no SQL. Answers
// from the database reach it only through the flights of flight.go.
type cache struct {
	tables directory // each owner's rows, for readers, who do not take mu
	match  keyMatch

	_ [64]byte // keeps writers off the readers' cache line

	mu      sync.Mutex // never held across SQL
	owners  map[Scope]*owner
	tick    uint64 // orders the starts and landings of flights
	loose   int
	doubted int                           // how many doubts the owners hold in all
	wary    bool                          // too many doubts to remember: cache loaded owners only
	bots    map[uint64]map[Scope]struct{} // by their client's id
}

// An owner is a client, bot or zone that is loaded, has entries or doubts, or
// has a flight under way.
type owner struct {
	cache *cache
	scope Scope
	rows  *rowTable // nil: every key is unknown

	loaded bool
	client uint64 // a bot's client, or 0
	loose  int

	// Writes of unknown outcome may commit at any time, so their keys stay
	// unknown until the next Load. everyKey stands for all of them.
	doubts map[string]struct{}

	flights, bulkFlights int
	whole                landings            // of what concerned every key
	keys                 map[string]*traffic // by canonical key, while a flight cares
}

const everyKey = ""

// get returns the entry that answers for a row, or nil if the database must.
// Only valid scopes and keys ever have one.
func (c *cache) get(scope Scope, key string) *entry {
	rows, _ := c.tables.find(scope)
	if rows == nil {
		return nil
	}
	hash, plain := hashKey(key)
	if !plain {
		return nil
	}
	switch e, _, _ := rows.find(key, hash); {
	case e == nil && rows.complete:
		return absentEntry
	case e == nil || e.state == unknown:
		return nil
	default:
		return e
	}
}

// getAll returns every row's entry as of one moment, or nil if any is unknown.
func (c *cache) getAll(keys []rowKey) []*entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	var entries []*entry
	for _, k := range keys {
		e := c.get(k.scope, k.key)
		if e == nil {
			return nil
		}
		entries = append(entries, e)
	}
	return entries
}

// unload forgets owners and their bots, and returns how many entries went.
func (c *cache) unload(scopes []Scope) (dropped int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, scope := range scopes {
		dropped += c.drop(scope)
	}
	return dropped
}

func (c *cache) unloadAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.owners {
		c.drop(o.scope)
	}
}

// invalidate follows a write that may have changed any row of the owners that
// match. It returns those that are loaded.
func (c *cache) invalidate(match func(Scope) bool, doubtful bool) (loaded []Scope) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.owners {
		if !match(o.scope) {
			continue
		}
		if doubtful {
			c.doubt(o, everyKey)
		}
		if o.loaded {
			loaded = append(loaded, o.scope)
		}
		c.clear(o)
		c.tidy(o)
	}
	return loaded
}

// dropUnloaded begins a refresh: it forgets the rows of the owners that are not
// loaded, and returns those that are.
func (c *cache) dropUnloaded() (loaded []Scope) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.owners {
		if o.loaded {
			loaded = append(loaded, o.scope)
		} else {
			c.clear(o)
			c.tidy(o)
		}
	}
	return loaded
}

func (c *cache) size() (entries, loaded int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.owners {
		entries += o.rows.size()
		if o.loaded {
			loaded++
		}
	}
	return entries, loaded
}

// The methods below need c.mu.

func (c *cache) owner(scope Scope) *owner {
	o := c.owners[scope]
	if o == nil {
		o = &owner{cache: c, scope: scope}
		if c.owners == nil {
			c.owners = map[Scope]*owner{}
		}
		c.owners[scope] = o
	}
	return o
}

// tidy frees an owner that has nothing left to remember.
func (c *cache) tidy(o *owner) {
	if !o.loaded && o.flights == 0 && len(o.doubts) == 0 && o.rows == nil {
		delete(c.owners, o.scope)
	}
}

func (c *cache) publish(o *owner, rows *rowTable) {
	if rows != o.rows {
		o.rows = rows
		c.tables.set(o.scope, rows)
	}
}

// replace swaps all of an owner's rows.
func (c *cache) replace(o *owner, rows *rowTable) {
	c.publish(o, rows)
	c.loose -= o.loose
	o.loose = 0
}

// clear makes every key of o unknown, and outranks the flights under way.
func (c *cache) clear(o *owner) {
	c.replace(o, nil)
	c.tick++
	o.whole = landings{last: c.tick, newest: c.tick}
}

// reset is clear for an owner that arrives or leaves.
func (c *cache) reset(o *owner) {
	c.clear(o)
	c.doubted -= len(o.doubts)
	o.doubts = nil
}

func (c *cache) drop(scope Scope) (dropped int) {
	dropped = c.dropBots(scope)
	if o := c.owners[scope]; o != nil {
		dropped += o.rows.size()
		c.reset(o)
		c.tie(o, 0)
		o.loaded = false
		c.tidy(o)
	}
	return dropped
}

func (c *cache) dropBots(scope Scope) (dropped int) {
	if scope.kind == KindClient {
		for bot := range c.bots[scope.id] {
			dropped += c.drop(bot)
		}
	}
	return dropped
}

// tie gives a bot to a client, or with 0 to none.
func (c *cache) tie(bot *owner, client uint64) {
	if old := c.bots[bot.client]; old != nil {
		if delete(old, bot.scope); len(old) == 0 {
			delete(c.bots, bot.client)
		}
	}
	if bot.client = client; client == 0 {
		return
	}
	if c.bots == nil {
		c.bots = map[uint64]map[Scope]struct{}{}
	}
	if c.bots[client] == nil {
		c.bots[client] = map[Scope]struct{}{}
	}
	c.bots[client][bot.scope] = struct{}{}
}

func (c *cache) doubt(o *owner, key string) {
	if !o.loaded && c.doubted >= maxLoose {
		// No Unload is coming to free this doubt, and there are too many.
		c.wary = true
		return
	}
	if o.doubts == nil {
		o.doubts = map[string]struct{}{}
	}
	c.doubted -= len(o.doubts)
	o.doubts[key] = struct{}{}
	c.doubted += len(o.doubts)
}

// trusts reports whether a canonical key may be cached.
func (c *cache) trusts(o *owner, key string) bool {
	_, one := o.doubts[key]
	_, all := o.doubts[everyKey]
	return !one && !all && (o.loaded || !c.wary)
}

// put records what is known of one row.
func (c *cache) put(o *owner, key string, r row) {
	rows := o.rows
	if rows.row(key) == r {
		return
	}
	if rows.row(key).state == unknown && (!o.loaded || r.state == absent && rows.otherwise().state == unknown) {
		if c.loose >= maxLoose {
			c.dropLoose()
			rows = o.rows
		}
		o.loose++
		c.loose++
	}
	if rows == nil {
		rows = newRowTable(o.scope, 1, false, c.match)
	}
	c.publish(o, rows.put(newEntry(key, r)))
}

func (c *cache) dropLoose() {
	for _, o := range c.owners {
		switch {
		case o.loose == 0:
		case o.loaded:
			c.replace(o, o.rows.without(absent))
		default:
			c.replace(o, nil)
			c.tidy(o)
		}
	}
}
