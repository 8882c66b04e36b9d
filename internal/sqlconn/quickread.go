package sqlconn

import (
	"context"
	"time"
)

// quickly returns query(request) through a quickRead, for a caller that has a seat.
func quickly[Q, A any](ctx context.Context, c *Client, query func(Reader, Q) (A, error), request Q) (A, error) {
	var answer A
	work := func(r Reader) (err error) {
		answer, err = query(r, request)
		return err
	}
	err := c.withLease(ctx, true, func(l *lease) error {
		return c.pool.repeatAfterLockWaits(func() error { return l.quickRead(ctx, work) })
	})
	if err != nil {
		var zero A
		return zero, err
	}
	return answer, nil
}

// quickRead is for a query so small that handing it to another goroutine would
// add a tenth to its time. So work runs on the caller's goroutine, and the only
// way to leave early is to close the socket.
//
// That has a price: the server may go on waiting for a table lock, outside the
// pool's count, and the next call must connect again. Callers who give up once
// tend to do it often, so after the first, quick reads run as other reads do,
// until none has given up for a timeout.
func (l *lease) quickRead(ctx context.Context, work func(Reader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	pool, sent := l.client.pool, time.Since(l.client.pool.opened)
	if sent < time.Duration(pool.noQuickReadsUntil.Load()) {
		err := l.read(ctx, work)
		if l.abandoned != nil {
			pool.pauseQuickReads()
		}
		return err
	}
	bounded, cancel := context.WithDeadline(ctx, l.deadline())
	defer cancel()
	defer context.AfterFunc(pool.life, cancel)()
	err := l.readFromPrimary(bounded, work)
	if err == nil || bounded.Err() == nil {
		return err
	}
	pool.pauseQuickReads()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case pool.Closed():
		return pool.life.Err()
	}
	return pool.timedOutWith(err)
}

func (p *Pool) pauseQuickReads() { p.noQuickReadsUntil.Store(int64(time.Since(p.opened) + p.timeout)) }
