package sqlconn

import (
	"sync"
	"sync/atomic"
	"time"
)

// Now returns the time by the database's clock, or by this machine's until a
// session has said what that is. It sends nothing, and takes no lock.
func (p *Pool) Now() time.Time { return p.clock.now() }

// A clock follows the server's. Between readings it runs on the monotonic
// clock, so that setting this machine's time has no effect on it.
type clock struct {
	mu   sync.Mutex // orders corrections
	last atomic.Pointer[reading]
}

// A reading is the server's time at one moment of this process.
type reading struct{ server, local time.Time }

// stepBackAfter is how far ahead the clock must be before it is set back. A step
// back can revive what has just expired, which slight drift is not worth.
const stepBackAfter = 100 * time.Millisecond

func (c *clock) now() time.Time {
	if r := c.last.Load(); r != nil {
		return r.server.Add(time.Since(r.local))
	}
	return time.Now()
}

// correct takes what the server's clock showed at some moment between sent and
// received, and reports whether ours had to move.
//
// It moves only as far as the answer proves it wrong. So a slow or stalled round
// trip, which proves little, cannot spoil what a quick one has found.
func (c *clock) correct(server, sent, received time.Time) (moved bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	believed := received.Round(0)
	if r := c.last.Load(); r != nil {
		believed = r.server.Add(received.Sub(r.local))
	}
	earliest, latest := server, server.Add(received.Sub(sent))
	switch {
	case believed.Before(earliest):
		believed, moved = earliest, true
	case believed.After(latest.Add(stepBackAfter)):
		believed, moved = latest, true
	}
	c.last.Store(&reading{server: believed, local: received})
	return moved
}
