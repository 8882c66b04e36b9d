package sqlconn

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"
)

// Background returns a client for work that no caller is waiting for. It counts
// into c's figures. All such clients of a pool together leave one connection to
// the others, unless the pool has only one.
func (c *Client) Background() *Client {
	return &Client{pool: c.pool, background: true, Statements: c.Statements, Retries: c.Retries}
}

// A gate lets background leases at the seats, in the order in which they came.
// It is no channel because its limit changes: the server can refuse connections,
// and the owner of a borrowed pool can resize it.
type gate struct {
	mu      sync.Mutex
	inside  int
	waiting list.List // of chan struct{}, which is closed to let one in
}

// admitBackgroundLocked lets in as many of those that wait as there is room for.
func (p *Pool) admitBackgroundLocked() {
	g, size := &p.gate, p.Size()
	for g.waiting.Len() > 0 && (size == 0 || g.inside < max(1, size-int(p.parked.Load())-1)) {
		g.inside++
		close(g.waiting.Remove(g.waiting.Front()).(chan struct{}))
	}
}

func (p *Pool) enterBackground(ctx context.Context, deadline time.Time) (err error) {
	g, admitted := &p.gate, make(chan struct{})
	g.mu.Lock()
	place := g.waiting.PushBack(admitted)
	p.admitBackgroundLocked()
	g.mu.Unlock()
	if isClosed(admitted) {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case <-admitted:
		return nil
	case <-ctx.Done():
		err = fmt.Errorf("waiting for a connection: %w", ctx.Err())
	case <-p.life.Done():
		err = p.life.Err()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if isClosed(admitted) {
		g.inside--
		p.admitBackgroundLocked()
	} else {
		g.waiting.Remove(place)
	}
	return err
}

func (p *Pool) leaveBackground() {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.gate.inside--
	p.admitBackgroundLocked()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
