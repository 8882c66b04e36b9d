package zonecache

import (
	"sync/atomic"

	"github.com/databucket/databucket/internal/core"
)

// A Listener tells whether the cache has had an answer about some rows since it
// began. The rows cannot tell, since a new answer may equal the old one.
type Listener struct {
	cache *Cache
	// heard has the canonical keys, and core.WholeOwner of their scopes. The map never changes.
	heard   map[core.RowKey]*atomic.Bool
	stopped atomic.Bool
}

// Listen takes canonical keys. The caller must call Stop.
func (c *Cache) Listen(keys []core.RowKey) *Listener {
	l := &Listener{cache: c, heard: make(map[core.RowKey]*atomic.Bool, 2*len(keys))}
	flags := make([]atomic.Bool, 2*len(keys))
	for i, k := range keys {
		l.heard[k], l.heard[core.WholeOwner(k.Scope)] = &flags[2*i], &flags[2*i+1]
	}
	c.mu.Lock()
	defer c.unlock()
	if c.listeners == nil {
		c.listeners = map[*Listener]struct{}{}
	}
	c.listeners[l] = struct{}{}
	return l
}

// Stop frees the listener, which from then on may have heard anything.
func (l *Listener) Stop() {
	c := l.cache
	l.stopped.Store(true)
	c.mu.Lock()
	defer c.unlock()
	delete(c.listeners, l)
}

// tellListenersLocked comes before readers can see an answer about a canonical key, or a whole owner.
func (c *Cache) tellListenersLocked(k core.RowKey) {
	for l := range c.listeners {
		if heard := l.heard[k]; heard != nil {
			heard.Store(true)
		}
	}
}

// MayHaveHeard is false only if what the caller has just read from the cache was
// there when the listener began, or is unknown. It takes no lock.
func (l *Listener) MayHaveHeard(k core.RowKey) bool {
	return l.heard[k].Load() || l.heard[core.WholeOwner(k.Scope)].Load() || l.stopped.Load()
}
