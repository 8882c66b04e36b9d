package databucket

import "errors"

// A flight is one trip to the database whose answer the cache wants: a read,
// a write, a Load or a refresh. It starts before its statement is sent and
// lands after the reply. Every answer enters the cache through settle.
type flight struct {
	owner *owner // nil if the scope is not cached
	key   string // as the caller spelled it
	start uint64
	kind  flightKind
}

type flightKind uint8

const (
	readFlight  flightKind = iota
	writeFlight            // of a plain key
	blindFlight            // a write of any other key, which may equal any cached one
	bulkFlight             // a Load or refresh
)

// landings sums up the flights that have landed on a key.
type landings struct {
	last   uint64 // when the last one landed
	newest uint64 // when the one that started last started
}

type traffic struct {
	landings
	flights, writes int // still under way
}

// settle decides what the cache holds for a key once f brings answer.
//
// Replies arrive in any order, so an answer replaces what is held only if no
// other flight landed while f was away. Otherwise:
//
//	read sent; write sent; write lands; read lands with the old value
//
// The write started later, so it is at least as new as the read needs to be,
// and stays. (Unless a further write is under way: the read's caller may have
// seen that one already, and must not be taken back before it.)
//
//	A sent; B sent; B commits; A commits; A lands; B lands
//	write sent and committed; an outside edit; a Load lands; the write lands
//
// Nothing here says which came last in the database. If the two disagree, the
// key becomes unknown and its next read asks.
func (c *cache) settle(f flight, key string, held, answer row) row {
	o := f.owner
	if len(o.keys) == 0 && len(o.doubts) == 0 && o.whole.last < f.start && o.loaded {
		return answer // a quiet bulk load need not fold its keys
	}
	key = c.match.canonical(key)
	var t traffic
	if known := o.keys[key]; known != nil {
		t = *known
	}
	crossed := max(t.last, o.whole.last) > f.start
	outranked := max(t.newest, o.whole.newest) > f.start
	switch {
	case !c.trusts(o, key):
		return row{}
	case !crossed, held == answer:
		return answer
	case outranked && (f.kind == bulkFlight || f.kind == readFlight && t.writes == 0):
		return held
	default:
		return row{}
	}
}

// begin starts a readFlight or writeFlight for each row. It returns nil if
// none is of a cached scope.
func (c *cache) begin(kind flightKind, keys ...rowKey) []flight {
	var flights []flight
	for i, k := range keys {
		plain := k.scope.CanCache() && c.match.plain(k.key)
		if !plain && (kind == readFlight || !k.scope.CanCache()) {
			continue
		}
		if flights == nil {
			flights = make([]flight, len(keys))
			c.mu.Lock()
			defer c.mu.Unlock()
		}
		if !plain {
			flights[i] = c.start(k.scope, blindFlight)
			continue
		}
		f := c.start(k.scope, kind)
		f.key = k.key
		flights[i] = f
		key := c.match.canonical(k.key)
		t := f.owner.keys[key]
		if t == nil {
			if t = new(traffic); f.owner.keys == nil {
				f.owner.keys = map[string]*traffic{}
			}
			f.owner.keys[key] = t
		}
		if t.flights++; kind == writeFlight {
			t.writes++
		}
	}
	return flights
}

// land ends the flights from begin, with an answer for each, or with an error.
func (c *cache) land(flights []flight, err error, answers ...row) {
	if flights == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, f := range flights {
		if f.owner == nil {
			continue
		}
		o, key := f.owner, c.match.canonical(f.key)
		doubtful := f.kind != readFlight && errors.Is(err, ErrUnknownOutcome)
		if doubtful {
			c.doubt(o, key) // a blindFlight's is everyKey
		}
		switch {
		case err != nil && !doubtful: // nothing changed, and nothing was learned
		case f.kind == blindFlight:
			c.clear(o)
		default:
			var answer row
			if err == nil {
				answer = answers[i]
			}
			c.put(o, f.key, c.settle(f, f.key, o.rows.row(f.key), answer))
			c.stamp(&o.keys[key].landings, f)
		}
		if t := o.keys[key]; t != nil {
			if t.flights--; f.kind == writeFlight {
				t.writes--
			}
			if t.flights == 0 && o.bulkFlights == 0 {
				delete(o.keys, key)
			}
		}
		c.finish(f)
	}
}

// beginLoad clears owners that arrive, and starts a flight for each. Bots are
// tied to client unless it is 0.
func (c *cache) beginLoad(scopes []Scope, client uint64) []flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, scope := range scopes {
		c.dropBots(scope)
	}
	flights := make([]flight, len(scopes))
	for i, scope := range scopes {
		o := c.owner(scope)
		c.reset(o)
		o.loaded = true
		if client != 0 {
			c.tie(o, client)
		}
		flights[i] = c.start(scope, bulkFlight)
	}
	return flights
}

// beginRefresh starts a flight for an owner, if it is still loaded.
func (c *cache) beginRefresh(scope Scope) (f flight, loaded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o := c.owners[scope]; o == nil || !o.loaded {
		return flight{}, false
	}
	return c.start(scope, bulkFlight), true
}

// landBulk ends a Load or refresh of one owner with all of its rows.
func (c *cache) landBulk(f flight, rows []keyedRow) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.finish(f)
	o := f.owner
	if o.whole.newest > f.start {
		return // the owner left, came again or was re-read while f was away
	}
	// A stored key that is not plain may equal a plain one that we would
	// otherwise call absent.
	complete := c.trusts(o, everyKey)
	for _, r := range rows {
		complete = complete && c.match.plain(r.key)
	}
	old, next := o.rows, newRowTable(o.scope, len(rows), complete, c.match)
	merge := func(key string, answer row) {
		e, held := old.entry(key), old.otherwise()
		if e != nil {
			held = e.row()
		}
		r := c.settle(f, key, held, answer)
		switch {
		case r == next.otherwise() && answer == r:
		case e != nil && r == held:
			next = next.put(e) // with its parsed JSON
		default:
			next = next.put(newEntry(key, r))
		}
	}
	for _, r := range rows {
		if complete || c.match.plain(r.key) {
			merge(r.key, r.row)
		}
	}
	missing := func(key string) {
		if key != everyKey && next.entry(key) == nil {
			merge(key, next.otherwise())
		}
	}
	for e := range old.all() {
		missing(e.key())
	}
	for key := range o.keys {
		missing(key)
	}
	for key := range o.doubts {
		missing(key)
	}
	c.replace(o, next)
	c.stamp(&o.whole, f)
}

// abandon ends a bulk flight that failed. A failed Load leaves its owner not
// loaded; a failed refresh leaves it as it was.
func (c *cache) abandon(f flight, load bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o := f.owner; load && o.whole.newest < f.start {
		c.clear(o)
		c.tie(o, 0)
		o.loaded = false
	}
	c.finish(f)
}

// The methods below need c.mu.

func (c *cache) start(scope Scope, kind flightKind) flight {
	o := c.owner(scope)
	if o.flights++; kind == bulkFlight {
		o.bulkFlights++
	}
	c.tick++
	return flight{owner: o, start: c.tick, kind: kind}
}

func (c *cache) stamp(l *landings, f flight) {
	c.tick++
	l.last, l.newest = c.tick, max(l.newest, f.start)
}

func (c *cache) finish(f flight) {
	o := f.owner
	if f.kind == bulkFlight {
		if o.bulkFlights--; o.bulkFlights == 0 {
			for key, t := range o.keys {
				if t.flights == 0 {
					delete(o.keys, key)
				}
			}
		}
	}
	if o.flights--; o.flights == 0 {
		o.keys = nil
		c.tidy(o)
	}
}
