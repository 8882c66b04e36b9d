package zonecache

import (
	"maps"
	"slices"
	"sync"

	"github.com/databucket/databucket/internal/core"
)

// maxOpenGaps bounds the list. A gap that is left out comes back with its next read.
const maxOpenGaps = 4096

// Gaps is a list of keys to read again, with one background reader that runs only
// while the list has any.
type Gaps struct {
	// Read takes all the keys that are waiting.
	Read func([]core.RowKey)

	mu   sync.Mutex
	keys map[core.RowKey]struct{}
	idle chan struct{} // nil unless the reader is running
}

// Add never waits. It returns a channel that is closed once the reader has nothing left.
func (g *Gaps) Add(k core.RowKey) (idle <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.keys == nil {
		g.keys = map[core.RowKey]struct{}{}
	}
	if len(g.keys) < maxOpenGaps {
		g.keys[k] = struct{}{}
	}
	if g.idle == nil {
		g.idle = make(chan struct{})
		go func() {
			for keys := g.take(); len(keys) > 0; keys = g.take() {
				g.Read(keys)
			}
		}()
	}
	return g.idle
}

// take empties the list. If it is empty already, the reader must stop.
func (g *Gaps) take() []core.RowKey {
	g.mu.Lock()
	defer g.mu.Unlock()
	keys := slices.Collect(maps.Keys(g.keys))
	if g.keys = nil; len(keys) == 0 {
		close(g.idle)
		g.idle = nil
	}
	return keys
}
