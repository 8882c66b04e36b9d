package databucket

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
	"github.com/databucket/databucket/internal/tally"
	"github.com/databucket/databucket/internal/turns"
	"github.com/databucket/databucket/internal/writequeue"
	"github.com/databucket/databucket/internal/zonecache"
)

// A Store is one zone's view of the table. It is safe for concurrent use.
// Make one with [Open], [New] or [Store.Fork], and close it when the zone ends.
type Store struct {
	settings *settings
	family   *family // this store and its forks
	cache    *zonecache.Cache
	closed   atomic.Bool

	// backend serves callers, and background the store's own work. sql is for the
	// scans and sweeps, which only a real database has.
	backend, background core.Backend
	sql                 *sqltable.Client

	holding  holding
	turns    turns.Lines[core.RowKey]
	gaps     zonecache.Gaps
	queue    *writequeue.Queue // each [Queue] has a share of it
	sessions sessionSet

	life    context.Context // ends when Close begins
	end     context.CancelFunc
	closing sync.RWMutex   // orders call and Close
	calls   sync.WaitGroup // those that use the database

	cachedReads     tally.Tally
	lostHolds       atomic.Uint64
	failedRefreshes atomic.Uint64
	lastRefresh     atomic.Pointer[time.Time] // when the last good one began
}

// Open connects to the database that dsn names, as in
// "user:password@tcp(127.0.0.1:3306)/peq", and checks its table. It never
// migrates: a missing or older table is [ErrSchema].
//
// The store owns a small pool, whose connections are strict, autocommitting and
// bounded in time whatever the DSN or the server would have. The DSN's charset
// is honoured. On Galera and Group Replication, statements wait for the
// cluster's writes. What cannot be made safe is refused, with the remedy. It
// logs a warning if the server is older than MySQL 8.0 or MariaDB 10.5, or if
// the account can write to a server that is read-only.
func Open(ctx context.Context, dsn string, opts ...Option) (*Store, error) {
	set, err := newSettings(append([]Option{WithPurgeInterval(defaultPurgeInterval)}, opts...))
	if err != nil {
		return nil, opError("open", err)
	}
	pool, server, err := sqlconn.Dial(ctx, sqlconn.Config{
		DSN: dsn, Timeout: set.timeout, MaxConns: set.maxConns, Log: set.log, Wrap: set.wrapConnector,
	})
	if err != nil {
		return nil, opError("open", err)
	}
	db, err := sqltable.Open(ctx, pool, server)
	if err != nil {
		return nil, opError("open", errors.Join(fmt.Errorf("%s: %w", server.Name, err), pool.Close()))
	}
	// A proxy may refuse these questions, and the store works without the answers.
	concerns, err := pool.NewClient().Concerns(ctx, server)
	for _, c := range concerns {
		set.log.WarnContext(ctx, "databucket: "+c.Problem+"; "+c.Remedy)
	}
	if err != nil {
		set.log.DebugContext(ctx, "databucket: could not check the server's version and the account's privileges", "error", err)
	}
	if db.Table().Match == core.Unsure {
		set.log.WarnContext(ctx, "databucket: nothing will be cached, because the key column's collation has its own rules for ASCII; see `databucket doctor`")
	}
	return newFamily(set, pool, db).start(), nil
}

// New makes a store on the caller's pool, or on sqlmock. Prefer [Open], which sets
// its connections up itself, and so needs fewer round trips and has fewer unknown outcomes.
//
// New does no I/O. The store's first use of the database checks the pool's connections
// and the table. If a call could be wrong on them, each call fails and says what to
// change. For speed, give the DSN interpolateParams=true.
//
// Plain sqlmock suits Load, and Get, Set and Delete of flat keys. A Set is an UPDATE,
// and an INSERT if that matches no row; for a key that a loaded owner lacks, it is the
// INSERT alone. The statements of other calls depend on what is cached: use
// buckettest.Mock for those.
func New(db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, opError("new", errors.New("the pool is nil"))
	}
	set, err := newSettings(opts)
	if err != nil {
		return nil, opError("new", err)
	}
	pool := sqlconn.Borrow(db, cmp.Or(set.timeout, sqlconn.DefaultTimeout))
	if mock, ok := db.Driver().(core.StandIn); ok {
		return newFamily(set, pool, sqltable.Assume(pool)).startOn(mock), nil
	}
	if strings.HasPrefix(fmt.Sprintf("%T", db.Driver()), "*sqlmock.") { // which would take any question for a mistake
		return newFamily(set, pool, sqltable.Assume(pool)).start(), nil
	}
	return newFamily(set, pool, sqltable.OpenLater(pool)).start(), nil
}

func newStore(f *family) *Store {
	s := &Store{settings: f.settings, family: f, sql: f.db.NewClient()}
	s.life, s.end = context.WithCancel(context.Background())
	s.cache = zonecache.New(f.match, s.settings.clock, s.fillGapLater)
	s.gaps.Read = s.fillGapsInBackground
	s.backend, s.background = f.backends(s.sql)
	s.queue = f.sender.NewQueue(storeCache{s}, s.background)
	s.holding.tokens = core.NewTokens()
	s.holding.clients.Store(s.settings.strictHolds)
	s.lastRefresh.Store(new(s.settings.clock()))
	return s
}

// Fork returns a store for another zone in this process, with the same pool
// and settings and its own empty cache. A closed store's fork is closed.
func (s *Store) Fork() *Store {
	fork := newStore(s.family)
	if s.closed.Load() || !s.family.add(fork) {
		fork.closed.Store(true)
		_ = fork.queue.Close() // it has no write, and will now take none
	}
	return fork
}

// Close stops this store's refresh and frees its cache; later calls fail with
// [ErrClosed]. Calls that have begun may finish, for which it waits up to the
// timeout. Its forks carry on. A pool made by [Open] closes with the last of
// them, and one given to [New] is never closed. Closing again does nothing.
//
// It first ends the store's sessions and closes its queues, which have one timeout
// to commit what is waiting. The error says what they left: see [Queue.Close].
func (s *Store) Close() error {
	s.sessions.endAll()
	left := opError("close the queue", s.queue.Close())
	s.closing.Lock()
	wasClosed := s.closed.Swap(true)
	s.closing.Unlock()
	if wasClosed {
		return left
	}
	s.end()
	s.family.poller.endAll(s)
	finished := make(chan struct{})
	go func() {
		s.calls.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(s.timeout()):
	}
	s.cache.Unload(s.cache.Scopes(func(core.ScopeID) bool { return true }))
	return errors.Join(left, opError("close", s.family.remove(s)))
}

// call runs one call that may use the database, unless the store is closed.
// If it finds a hold lost, the cache hears of it.
func (s *Store) call(ctx context.Context, work func() error) error {
	s.closing.RLock()
	closed := s.closed.Load()
	if !closed {
		s.calls.Add(1)
	}
	s.closing.RUnlock()
	if closed {
		return core.ErrStoreClosed
	}
	defer s.calls.Done()
	if err := s.sql.Failed(s.sql.Ready(ctx)); err != nil {
		return err
	}
	err := work()
	if lost, ok := errors.AsType[core.LostHoldError](err); ok {
		s.lose(lost.Hold)
	}
	return err
}

func (s *Store) lose(h *core.Hold) {
	if s.cache.Lose(h) {
		s.lostHolds.Add(1)
	}
}

// now is the store's clock, in the table's unit.
func (s *Store) now() int64 { return s.settings.clock().Unix() }

func (s *Store) table() *sqltable.Table { return s.family.db.Table() }

func (s *Store) timeout() time.Duration { return s.family.pool.Timeout() }

// Ping reports whether the store can read its table now, for a readiness probe.
// It costs one small query, and does not show that a write would succeed.
func (s *Store) Ping(ctx context.Context) error {
	return opError("ping", s.call(ctx, func() error { return s.sql.Ping(ctx) }))
}

// Stats describes one store. Each fork has its own.
type Stats struct {
	Hits         uint64 // reads that the cache answered with a value
	CachedMisses uint64 // reads that the cache answered as absent
	Queries      uint64 // statements sent; one that forks share counts for one of them
	Errors       uint64 // trips to the database that failed, refreshes included

	Entries      int // rows and misses held in memory
	LoadedOwners int

	FailedRefreshes uint64
	RefreshAge      time.Duration // since the last good refresh began, or the store was made

	Retries         uint64 // writes and transactions run again, as after a deadlock or a first wait for a lock
	UnknownOutcomes uint64 // writes that were sent and not confirmed, even if their outcome was found out later
	LostHolds       uint64 // holds that a write or a refresh found taken by another store

	QueuedWrites  int           // calls that the store's queues have accepted, and not yet committed
	QueueAge      time.Duration // of the oldest of those
	DroppedWrites uint64        // calls that its queues accepted, and then dropped
}

// Stats returns the store's figures. It walks the cache, so call it for
// metrics and not in every tick.
func (s *Store) Stats() Stats {
	counts := s.backend.Counts()
	stats := Stats{
		Queries:         counts.Queries,
		Errors:          counts.Errors,
		FailedRefreshes: s.failedRefreshes.Load(),
		RefreshAge:      s.settings.clock().Sub(*s.lastRefresh.Load()),
		Retries:         counts.Retries,
		UnknownOutcomes: counts.UnknownOutcomes,
		LostHolds:       s.lostHolds.Load(),
	}
	stats.Hits, stats.CachedMisses = s.cachedReads.Totals()
	stats.QueuedWrites, stats.QueueAge, stats.DroppedWrites = s.queue.Figures(s.settings.clock())
	stats.Entries, stats.LoadedOwners = s.cache.Size()
	return stats
}
