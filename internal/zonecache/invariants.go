package zonecache

import (
	"errors"
	"fmt"
	"slices"
)

// CheckInvariants tests the list in the comment on Cache, by its numbers. Model tests
// call it after every step.
func (c *Cache) CheckInvariants() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	evictable := 0
	for o := range c.owners.All() {
		evictable += o.evictable
		for number, holds := range map[int]bool{
			1: o.scope.CanCache() && !o.isIdleLocked(),
			2: c.hasDistinctASCIIKeys(o),
			3: o.loaded == (o.exceptions.Load() != nil) || o.loaded && o.loading > 0,
			4: o.version.Load()%2 == 0,
			6: c.isTiedBothWays(o),
			7: slices.Equal(o.currentHolds(), o.ownAndClientHoldsLocked()),
			8: o.pending > 0 || o.pending == 0 && len(o.writing) == 0 && o.loading == 0,
			9: o.hasDoubts.Load() == (len(o.doubts.byKey)+len(o.doubts.byOutline) > 0),
		} {
			if !holds {
				err = errors.Join(err, fmt.Errorf("%s breaks the cache's invariant %d", o.scope, number))
			}
		}
	}
	if evictable != c.evictable {
		err = errors.Join(err, fmt.Errorf("the cache breaks its invariant 5: %d is not %d", c.evictable, evictable))
	}
	return err
}

func (c *Cache) hasDistinctASCIIKeys(o *owner) bool {
	for e := range o.entries.All() {
		if !c.match().IsASCII(e.key()) || c.findEntry(&o.entries, e.key()) != e {
			return false
		}
	}
	return true
}

func (c *Cache) isTiedBothWays(o *owner) bool {
	for bot := range o.bots {
		if bot.client != o || c.findOwner(bot.scope) != bot {
			return false
		}
	}
	if o.client == nil {
		return true
	}
	_, listed := o.client.bots[o]
	return listed && c.findOwner(o.client.scope) == o.client
}
