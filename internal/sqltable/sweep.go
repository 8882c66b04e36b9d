package sqltable

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

const (
	// sweepStep is the most rows that one statement of a sweep locks.
	sweepStep = 100
	// sweepPage is the most ids that a sweep has in memory.
	sweepPage = 20000
)

// DeletePrefix returns how many live rows it has deleted.
func (c *Client) DeletePrefix(ctx context.Context, holds []*core.Hold, scope core.ScopeID, prefix string, now int64) (int64, error) {
	if err := c.CheckHolds(ctx, holds); err != nil {
		return 0, err // even if there is nothing to delete
	}
	return c.sweepCountingLive(ctx, holds, hasPrefix+" AND "+inScope, prefixArgs(scope, prefix), now)
}

// DeleteInstance does too. [Client.EndHolds] must come first.
func (c *Client) DeleteInstance(ctx context.Context, instance uint16, now int64) (int64, error) {
	return c.sweepCountingLive(ctx, nil, "instance_id = ?", []any{int64(instance)}, now)
}

// sweepCountingLive deletes expired rows too, but does not count them, since to
// the caller they were absent already.
func (c *Client) sweepCountingLive(ctx context.Context, holds []*core.Hold, where string, args []any, now int64) (int64, error) {
	args = append(args, now-1)
	if _, err := c.sweep(ctx, holds, where+" AND "+expired, args, nil); err != nil {
		return 0, err
	}
	return c.sweep(ctx, holds, where+" AND "+Live, args, nil)
}

// Purge deletes the rows that have been expired for age, and calls pause between its
// steps unless that is nil. It goes by the earlier of the two clocks, so that a store
// whose clock is ahead cannot delete rows that others still read.
func (c *Client) Purge(ctx context.Context, now int64, age time.Duration, pause func()) (int64, error) {
	serverNow, err := sqlconn.Select[int64](ctx, c.Conn, "SELECT UNIX_TIMESTAMP()")
	if err != nil {
		return 0, c.Failed(err)
	}
	return c.sweep(ctx, nil, WasExpired, []any{slices.Min(append(serverNow, now)) - int64(age/time.Second) - 1}, pause)
}

// sweep deletes the rows that match.
//
// A DELETE over a range would lock a secondary index first, and then the rows. A
// C++ zone's UPDATE by id locks them in the other order. The two would deadlock,
// and the C++ zone does not retry. So the ids are read without locks, and then
// deleted by primary key if they still match.
func (c *Client) sweep(ctx context.Context, holds []*core.Hold, where string, args []any, pause func()) (deleted int64, err error) {
	for {
		ids, err := sqlconn.Select[uint64](ctx, c.Conn, "SELECT id FROM data_buckets WHERE "+where+" LIMIT "+strconv.Itoa(sweepPage), args...)
		if err != nil {
			return deleted, c.Failed(err)
		}
		n, err := c.deleteIDs(ctx, holds, ids, where, args, pause)
		if deleted += n; err != nil || len(ids) < sweepPage {
			return deleted, err
		}
	}
}

func (c *Client) deleteIDs(ctx context.Context, holds []*core.Hold, ids []uint64, where string, args []any, pause func()) (deleted int64, err error) {
	slices.Sort(ids)
	for step := range slices.Chunk(ids, sweepStep) {
		n, err := c.ExecHeld(ctx, holds, sqlconn.Statement{Query: layout.DeleteByID("data_buckets", step) + " AND " + where, Args: args, ManyRows: len(step) > 1})
		if deleted += n; err != nil {
			return deleted, c.Failed(err)
		}
		if pause != nil {
			pause()
		}
	}
	return deleted, nil
}
