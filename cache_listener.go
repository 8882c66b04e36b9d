package databucket

import "sync/atomic"

// A listener tells whether the cache has had an answer about some rows since it
// began. The rows cannot tell, since a new answer may equal the old one.
type listener struct {
	// heard has the canonical keys, and wholeOwner of their scopes. The map never changes.
	heard   map[rowKey]*atomic.Bool
	stopped atomic.Bool
}

// listen takes canonical keys. The caller must call stopListening.
func (c *cache) listen(keys []rowKey) *listener {
	l := &listener{heard: make(map[rowKey]*atomic.Bool, 2*len(keys))}
	flags := make([]atomic.Bool, 2*len(keys))
	for i, k := range keys {
		l.heard[k], l.heard[wholeOwner(k.scope)] = &flags[2*i], &flags[2*i+1]
	}
	c.mu.Lock()
	defer c.unlock()
	if c.listeners == nil {
		c.listeners = map[*listener]struct{}{}
	}
	c.listeners[l] = struct{}{}
	return l
}

func (c *cache) stopListening(l *listener) {
	l.stopped.Store(true)
	c.mu.Lock()
	defer c.unlock()
	delete(c.listeners, l)
}

// tellListenersLocked comes before readers can see an answer about a canonical key, or a whole owner.
func (c *cache) tellListenersLocked(k rowKey) {
	for l := range c.listeners {
		if heard := l.heard[k]; heard != nil {
			heard.Store(true)
		}
	}
}

// mayHaveHeard is false only if what the caller has just read from the cache was
// there when the listener began, or is unknown. It takes no lock.
func (l *listener) mayHaveHeard(k rowKey) bool {
	return l.heard[k].Load() || l.heard[wholeOwner(k.scope)].Load() || l.stopped.Load()
}
