package sqlconn

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// A Client uses a pool, and counts what it sends.
type Client struct {
	pool       *Pool
	background bool

	Statements, Retries *atomic.Uint64
}

// NewClient returns another user of the pool.
func (p *Pool) NewClient() *Client {
	return &Client{pool: p, Statements: new(atomic.Uint64), Retries: new(atomic.Uint64)}
}

// takeSeat waits until c may use a connection.
func (c *Client) takeSeat(ctx context.Context, deadline time.Time) error {
	if !c.background {
		return c.pool.takeSeat(ctx, deadline)
	}
	if err := c.pool.enterBackground(ctx, deadline); err != nil {
		return err
	}
	err := c.pool.takeSeat(ctx, deadline)
	if err != nil {
		c.pool.leaveBackground()
	}
	return err
}

func (c *Client) freeSeat() {
	c.pool.freeSeat()
	if c.background {
		c.pool.leaveBackground()
	}
}

// withLease calls use with a lease, and ends the lease afterwards. hasSeat says
// that the caller has taken a seat already.
//
// If the server has no room for another connection, or a new one leads to a
// replica, the pool shrinks, and use is called again when one of the connections
// that we have is free.
func (c *Client) withLease(ctx context.Context, hasSeat bool, use func(*lease) error) error {
	pool, began := c.pool, time.Now()
	deadline := began.Add(pool.timeout)
	var err error
	for ; ; hasSeat = false {
		if !hasSeat {
			if waitErr := c.takeSeat(ctx, deadline); waitErr != nil {
				return combine(waitErr, err) // which says why the pool has shrunk
			}
		}
		err = func() error {
			l := &lease{client: c, began: began}
			defer l.end()
			return use(l)
		}()
		if err == nil || !tooManyConnections(err) && !errors.Is(err, errReplica) {
			return markTimeout(err)
		}
		pool.shrink()
		pause := min(10*time.Millisecond+time.Since(began)/4, 500*time.Millisecond)
		if time.Until(deadline) < pause {
			return fmt.Errorf("%w: %w", pool.timedOut(), err)
		}
		if cause := Sleep(ctx, pause); cause != nil {
			return fmt.Errorf("%w, after: %w", cause, err)
		}
	}
}
