package databucket

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
)

var errStoreClosed = fmt.Errorf("the store is %w", ErrClosed)

// Open connects to the database that dsn names, as in
// "user:password@tcp(127.0.0.1:3306)/peq", and checks its table. It never
// migrates: a missing or older table is [ErrSchema].
//
// The store owns a small pool, whose sessions are strict, autocommitting and
// bounded in time whatever the DSN or the server would have. The DSN's charset
// is honoured. On Galera, Open makes reads wait for the cluster's writes.
func Open(ctx context.Context, dsn string, opts ...Option) (*Store, error) {
	set, err := newSettings(opts)
	if err != nil {
		return nil, opError("open", err)
	}
	db, table, err := connect(ctx, dsn, &set)
	if err != nil {
		return nil, opError("open", err)
	}
	return firstStore(newPool(db, true, table, &set)), nil
}

// New makes a store on the caller's pool, or on sqlmock. It does no I/O, so it
// cannot check what it needs:
//   - interpolateParams=true, or each statement costs two round trips;
//   - sql_mode='STRICT_ALL_TABLES' and autocommit=1, or writes can be lost;
//   - no clientFoundRows, or claims and increments misreport;
//   - a utf8mb4 connection to one server, not to Galera;
//   - the current table, in InnoDB, with a collation that ignores case as
//     EQEmu's do: not a _bin or a language's own.
//
// Prefer [Open], which arranges or detects all of these.
func New(db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, opError("new", errors.New("the pool is nil"))
	}
	set, err := newSettings(opts)
	if err != nil {
		return nil, opError("new", err)
	}
	set.timeout = cmp.Or(set.timeout, defaultTimeout)
	return firstStore(newPool(db, false, assumedTable(), &set)), nil
}

// Fork returns a store for another zone in this process, with the same pool
// and settings and its own empty cache. A closed store's fork is closed.
func (s *Store) Fork() *Store {
	fork := newStore(s.repo.pool)
	fork.closed.Store(s.closed.Load() || !s.repo.retain(fork))
	return fork
}

// Close stops this store's refresh and frees its cache; later calls fail with
// [ErrClosed]. Its forks carry on. A pool made by [Open] closes with the last
// of them, and one given to [New] is never closed. Closing again does nothing.
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	s.cache.unloadAll()
	return opError("close", s.repo.release(s))
}

func firstStore(p *pool) *Store {
	s := newStore(p)
	p.stores[s] = struct{}{}
	if p.refreshInterval > 0 {
		p.spawn(p.refreshForever)
	}
	return s
}

func newStore(p *pool) *Store {
	s := &Store{settings: p.settings, table: p.table}
	s.repo.pool = p
	s.cache.match = p.table.match
	s.refreshes.lastGood.Store(new(s.clock()))
	return s
}
