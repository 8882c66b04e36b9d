package sqlconn

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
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
	One  func(Reader, K) (V, error)
	Many func(Reader, []K) ([]V, error)

	mu        sync.Mutex
	waiting   []*gatheredRead[K, V]
	hasSender bool // one is waiting for a connection, and will take them
}

type gatheredRead[K, V any] struct {
	ctx    context.Context
	client *Client
	key    K
	done   chan struct{}
	value  V
	err    error
}

// Get reads one key: at once if a connection is free, or else together with
// the other reads that are waiting.
func (g *Gatherer[K, V]) Get(ctx context.Context, c *Client, key K) (V, error) {
	var zero V
	if c.pool.trySlot() {
		var value V
		err := c.readWith(ctx, true, func(r Reader) (err error) {
			value, err = g.One(r, key)
			return err
		})
		if err != nil {
			return zero, err
		}
		return value, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.pool.timeout)
	defer cancel()
	r := &gatheredRead[K, V]{ctx: ctx, client: c, key: key, done: make(chan struct{})}
	g.mu.Lock()
	g.waiting = append(g.waiting, r)
	g.summon(c.pool)
	g.mu.Unlock()
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return zero, fmt.Errorf("waiting for a shared read: %w", ctx.Err())
	case <-c.pool.life.Done():
		return zero, c.pool.life.Err()
	}
}

// Waiting returns how many reads are waiting to go out together.
func (g *Gatherer[K, V]) Waiting() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting)
}

// summon starts a sender if reads are waiting for none. It needs g.mu.
func (g *Gatherer[K, V]) summon(p *Pool) {
	if len(g.waiting) > 0 && !g.hasSender {
		g.hasSender = true
		p.spawn(func() { g.send(p) })
	}
}

// send runs under the pool's context, so no caller's cancellation stops it.
func (g *Gatherer[K, V]) send(p *Pool) {
	select {
	case p.slots <- struct{}{}:
	case <-p.life.Done():
		return
	}
	g.mu.Lock()
	batch := slices.DeleteFunc(g.waiting, func(r *gatheredRead[K, V]) bool { return r.ctx.Err() != nil })
	n := min(len(batch), maxGathered)
	batch, g.waiting, g.hasSender = batch[:n], slices.Clone(batch[n:]), false
	g.summon(p)
	g.mu.Unlock()
	if n == 0 {
		p.freeSlot()
		return
	}
	keys := make([]K, n)
	for i, r := range batch {
		keys[i] = r.key
	}
	client, answered := batch[0].client, false
	err := client.withLease(p.life, true, func(l *lease) error {
		var values []V
		err := l.run(p.life, func() (err error) {
			values, err = g.Many(Reader{l.ctx, client, p.db}, keys)
			return err
		})
		if err != nil {
			return err
		}
		answered = true
		for i, r := range batch {
			r.value = values[i]
			close(r.done)
		}
		// Callers in a loop are about to read again. If the connection were free
		// by then, the first of them would take it for a query of one.
		runtime.Gosched()
		return nil
	})
	if !answered {
		for _, r := range batch {
			r.err = err
			close(r.done)
		}
	}
}
