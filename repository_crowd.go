package databucket

import (
	"maps"
	"sync"
)

// crowdedKeys has the keys whose creation has lately ended in a deadlock. That
// happens when a row is deleted while a crowd waits for it, and it would happen
// again after each deletion. So transactions leave a placeholder in such a row.
type crowdedKeys struct {
	mu       sync.Mutex
	lastUsed map[rowKey]int64 // Unix seconds
}

const (
	crowdSeconds   = 10 // a key is forgotten when it has not been used for so long
	maxCrowdedKeys = 1000
)

func (c *crowdedKeys) add(k rowKey, now int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastUsed == nil {
		c.lastUsed = map[rowKey]int64{}
	}
	maps.DeleteFunc(c.lastUsed, func(_ rowKey, used int64) bool { return now > used+crowdSeconds })
	if len(c.lastUsed) < maxCrowdedKeys {
		c.lastUsed[k] = now
	}
}

// use reports whether k is crowded, and if so keeps it crowded.
func (c *crowdedKeys) use(k rowKey, now int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	used, known := c.lastUsed[k]
	if !known || now > used+crowdSeconds {
		return false
	}
	c.lastUsed[k] = now
	return true
}
