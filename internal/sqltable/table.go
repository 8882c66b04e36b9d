// Package sqltable is the SQL for data_buckets and for the tables of ours beside
// it: reads of many rows, locking transactions, holds, batches, scans and the
// check of the schema. It knows no cache. The SQL for one row is in the root package.
//
// A caller's transaction locks slots, then rows, then holds. A batch locks its receipt,
// its rows, the slots of the rows that it creates, and its holds. If the two deadlock,
// one runs again.
package sqltable

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A DB is what a store shares with its forks.
type DB struct {
	pool  *sqlconn.Pool
	table atomic.Pointer[Table]
	look  chan struct{} // full while a call examines the table
}

// A Table is what a store must know of data_buckets and its server.
type Table struct {
	Charsets core.Charsets
	Match    core.Match
	Order    *core.Order
	Server   sqlconn.Server
	// HasReceipts says that the table which batches need was there.
	HasReceipts bool
	known       bool
}

// usual is EQEmu's table on an ordinary server.
var usual = Table{
	Charsets: core.Charsets{Key: "utf8mb4", Value: "utf8mb4", Conn: "utf8mb4"},
	Order:    core.OrderOf("utf8mb4_general_ci"),
	Server:   sqlconn.Server{MaxPacket: 1 << 20, ReadCommitted: true},
}

func newDB(pool *sqlconn.Pool, table Table) *DB {
	db := &DB{pool: pool, look: make(chan struct{}, 1)}
	db.table.Store(&table)
	return db
}

// Open examines the table now, or says why it cannot be used.
func Open(ctx context.Context, pool *sqlconn.Pool, server sqlconn.Server) (*DB, error) {
	table, err := inspect(ctx, pool.NewClient(), server)
	return newDB(pool, table), err
}

// OpenLater leaves that to [DB.Ready]. Until then no two keys are taken to be equal.
func OpenLater(pool *sqlconn.Pool) *DB {
	table := usual
	table.Match = core.Unsure
	return newDB(pool, table)
}

// Assume is for a mock, which has no table to examine.
func Assume(pool *sqlconn.Pool) *DB {
	table := usual
	table.known = true
	return newDB(pool, table)
}

// Table never waits.
func (db *DB) Table() *Table { return db.table.Load() }

// Ready examines the caller's sessions and table, unless that has succeeded before.
func (db *DB) Ready(ctx context.Context) error {
	if db.Table().known {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, db.pool.Timeout())
	defer cancel()
	select {
	case db.look <- struct{}{}:
		defer func() { <-db.look }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if db.Table().known {
		return nil
	}
	server, err := db.pool.Examine(ctx)
	if err != nil {
		return err
	}
	table, err := inspect(ctx, db.pool.NewClient(), server)
	if err == nil {
		db.table.Store(&table)
	}
	return err
}

// A Client is one store's way to the tables.
type Client struct {
	*DB
	Conn *sqlconn.Client

	failures, unknownOutcomes *atomic.Uint64
}

// NewClient returns a client with figures of its own.
func (db *DB) NewClient() *Client {
	return &Client{db, db.pool.NewClient(), new(atomic.Uint64), new(atomic.Uint64)}
}

// Background returns a client that counts into c's figures, and that always leaves
// a connection for the calls that wait.
func (c *Client) Background() *Client {
	return &Client{c.DB, c.Conn.Background(), c.failures, c.unknownOutcomes}
}

// Counts implements [core.Backend].
func (c *Client) Counts() core.Counts {
	return core.Counts{
		Queries: c.Conn.Statements.Load(), Retries: c.Conn.Retries.Load(),
		Errors: c.failures.Load(), UnknownOutcomes: c.unknownOutcomes.Load(),
	}
}

// Ping reads the table.
func (c *Client) Ping(ctx context.Context) error { return c.Failed(c.ping(ctx)) }

func (c *Client) ping(ctx context.Context) error {
	_, err := sqlconn.Select[uint64](ctx, c.Conn, "SELECT id FROM data_buckets LIMIT 1")
	return err
}

// Reachable is for a query that has failed with cause. It reports whether the table
// still answers, in which case the trouble was that query's own.
func (c *Client) Reachable(ctx context.Context, cause error, timeout time.Duration) bool {
	if sqlconn.NeverConnected(cause) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := c.ping(ctx)
	return ctx.Err() == nil && !sqlconn.Unavailable(err)
}
