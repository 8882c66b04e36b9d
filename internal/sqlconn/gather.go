package sqlconn

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxGathered keeps a shared query well below any packet limit.
const maxGathered = 256

// A Gatherer collects the reads that find every connection busy, from all of a
// pool's clients, and sends them as one query on the next free connection.
//
// A batch is closed before its query is sent, so no read is answered by a query
// older than itself.
type Gatherer[K, V any] struct {
	// One reads a single key, and Many returns a value for each of several.
	// Both should be small queries that lock nothing.
	One  func(Reader, K) (V, error)
	Many func(Reader, []K) ([]V, error)

	senders atomic.Int32 // those that are waiting for a connection, or using one

	mu        sync.Mutex
	waiting   []*readGroup[K, V] // oldest first
	hasSender bool               // a sender is waiting for a connection, and will take them
}

// A readGroup is reads that began at nearly the same time. They share a timer and
// a channel, which for each read would be a quarter of its cost. A batch is
// usually one group.
type readGroup[K, V any] struct {
	client *Client // of the first read
	opened time.Time
	timer  *time.Timer

	// The Gatherer's mu guards these.
	keys    []K
	callers int // those that have not given up

	finished sync.Once
	done     chan struct{}
	values   []V
	err      error
}

func newReadGroup[K, V any](c *Client) *readGroup[K, V] {
	group := &readGroup[K, V]{client: c, opened: time.Now(), done: make(chan struct{}), keys: make([]K, 0, 16)}
	group.timer = time.AfterFunc(c.pool.timeout, func() {
		group.finish(nil, fmt.Errorf("waiting for a shared read: %w", c.pool.timedOut()))
	})
	return group
}

// openFor is how long others may join, and so the most of its timeout that a read loses.
func (r *readGroup[K, V]) openFor() time.Duration { return r.client.pool.timeout / 1000 }

// finish wakes the callers. The timer and the sender both call it, and the first counts.
func (r *readGroup[K, V]) finish(values []V, err error) {
	r.finished.Do(func() {
		r.values, r.err = values, err
		close(r.done)
	})
}

// Get reads one key: at once if a connection is free, or else together with
// the other reads that are waiting.
func (g *Gatherer[K, V]) Get(ctx context.Context, c *Client, key K) (value V, err error) {
	if c.background { // a batch would take a connection that it may not have
		return Read(ctx, c, func(r Reader) (V, error) { return g.One(r, key) })
	}
	// While reads are being shared, one that went alone would take the connection
	// that the next batch needs.
	if !g.Sharing() && c.pool.trySeat() {
		return quickly(ctx, c, g.One, key)
	}
	if err := ctx.Err(); err != nil {
		return value, err
	}
	group, place := g.join(c, key)
	select {
	case <-group.done:
		if err = group.err; err == nil {
			value = group.values[place]
		}
	case <-ctx.Done():
		err = fmt.Errorf("waiting for a shared read: %w", ctx.Err())
	}
	if err != nil {
		g.mu.Lock()
		group.callers--
		g.mu.Unlock()
	}
	return value, err
}

// join adds a read to those that are waiting, and returns where its value will be.
func (g *Gatherer[K, V]) join(c *Client, key K) (group *readGroup[K, V], place int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n := len(g.waiting); n > 0 {
		group = g.waiting[n-1]
	}
	if group == nil || len(group.keys) == maxGathered || time.Since(group.opened) > group.openFor() {
		group = newReadGroup[K, V](c)
		g.waiting = append(g.waiting, group)
	}
	group.keys = append(group.keys, key)
	group.callers++
	g.startSenderLocked(c.pool)
	return group, len(group.keys) - 1
}

// Waiting returns how many reads are waiting to go out together.
func (g *Gatherer[K, V]) Waiting() (reads int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, group := range g.waiting {
		reads += group.callers
	}
	return reads
}

// Sharing reports whether a read would join others even if a connection were free.
// That goes on for a moment after the last batch has been answered.
func (g *Gatherer[K, V]) Sharing() bool { return g.senders.Load() > 0 }

// startSenderLocked starts a sender if reads are waiting and have none.
func (g *Gatherer[K, V]) startSenderLocked(p *Pool) {
	if len(g.waiting) > 0 && !g.hasSender {
		g.hasSender = true
		g.senders.Add(1)
		p.spawn(func() { g.send(p) })
	}
}

// takeBatch closes a batch. Reads that do not fit get the next sender.
func (g *Gatherer[K, V]) takeBatch(p *Pool) (batch []*readGroup[K, V], keys []K) {
	g.mu.Lock()
	defer g.mu.Unlock()
	taken := 0
	for _, group := range g.waiting {
		if group.callers > 0 && len(keys)+len(group.keys) > maxGathered {
			break
		}
		if group.callers > 0 {
			batch, keys = append(batch, group), append(keys, group.keys...)
		} else {
			group.timer.Stop()
		}
		taken++
	}
	g.waiting, g.hasSender = slices.Delete(g.waiting, 0, taken), false
	g.startSenderLocked(p)
	return batch, keys
}

// takeSharedSeat waits for a place in p.sharing, and then for a seat.
func (p *Pool) takeSharedSeat() error {
	for _, tokens := range [...]chan struct{}{p.sharing, p.seats} {
		select {
		case tokens <- struct{}{}:
		case <-p.life.Done():
			return p.life.Err()
		}
	}
	return nil
}

// send runs under the pool's context, so no caller's cancellation stops it.
func (g *Gatherer[K, V]) send(p *Pool) {
	growStack(0)
	var values []V
	err := p.takeSharedSeat()
	// Callers that the last batch has woken may be about to read again.
	runtime.Gosched()
	batch, keys := g.takeBatch(p)
	if err == nil {
		if len(batch) == 0 {
			p.freeSeat()
		} else {
			values, err = quickly(p.life, batch[0].client, g.Many, keys)
		}
		defer func() { <-p.sharing }()
	}
	// Callers in a loop are about to read again. After a batch of several, this
	// sender still counts until they have had a chance to, so that they share again.
	// After a single read it must not, or that caller would never go alone again.
	if len(keys) > 1 {
		defer g.senders.Add(-1)
		defer runtime.Gosched()
	} else {
		g.senders.Add(-1)
	}
	for _, group := range batch {
		group.timer.Stop()
		group.finish(values, err)
		if err == nil {
			values = values[len(group.keys):]
		}
	}
}
