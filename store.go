package databucket

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/intercept"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/tally"
	"github.com/databucket/databucket/internal/turns"
)

// A Store is one zone's view of the table. It is safe for concurrent use.
// Make one with [Open], [New] or [Store.Fork], and close it when the zone ends.
type Store struct {
	settings *settings
	table    *table
	family   *family // this store and its forks
	closed   atomic.Bool

	life context.Context // ends when Close begins
	end  context.CancelFunc

	cache   cache
	repo    repository
	backend backend // &repo, but under buckettest.Mock

	tokens tokenSource
	turns  turns.Lines[rowKey]
	gaps   openGaps

	queues queueSet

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
// The store owns a small pool, whose sessions are strict, autocommitting and
// bounded in time whatever the DSN or the server would have. The DSN's charset
// is honoured. On Galera and Group Replication, statements wait for the
// cluster's writes. What cannot be made safe is refused, with the remedy. It
// logs a warning if the server is older than MySQL 8.0 or MariaDB 10.5, or if
// the account can write to a server that is read-only.
func Open(ctx context.Context, dsn string, opts ...Option) (*Store, error) {
	set, err := newSettings(opts)
	if err != nil {
		return nil, opError("open", err)
	}
	pool, server, err := sqlconn.Dial(ctx, sqlconn.Config{
		DSN: dsn, Timeout: set.timeout, MaxConns: set.maxConns, Log: set.log, Wrap: set.wrapConnector,
	})
	if err != nil {
		return nil, opError("open", err)
	}
	table, err := inspect(ctx, pool.NewClient(), server)
	if err != nil {
		return nil, opError("open", errors.Join(fmt.Errorf("%s: %w", server.Name, err), pool.Close()))
	}
	warnOfConcerns(ctx, pool.NewClient(), server, set.log)
	if table.match == matchUnknown {
		set.log.WarnContext(ctx, "databucket: nothing will be cached, because the key column's collation has its own rules for ASCII; see `databucket doctor`")
	}
	return firstStore(pool, table, set), nil
}

// New makes a store on the caller's pool, or on sqlmock. Prefer [Open]: each Set
// of a store from New uses up an id, even on a row that exists, and C++ zones
// lose writes once ids pass 32 bits.
//
// Plain sqlmock suits Load, and Get, Set and Delete of flat keys, which each send
// one statement that stays the same. It does not suit Incr or any other call,
// whose statements depend on what is cached: use buckettest.Mock for those.
//
// New does no I/O, so it cannot arrange or check what it needs:
//   - interpolateParams=true, or each statement costs two round trips;
//   - sql_mode='STRICT_ALL_TABLES', autocommit=1 and no READ UNCOMMITTED, or
//     writes can be lost and reads wrong;
//   - innodb_lock_wait_timeout and lock_wait_timeout below the store's timeout,
//     or a write that waits for a lock is [ErrUnknownOutcome];
//   - rejectReadOnly and a connection lifetime, to follow a switchover;
//   - a utf8mb4 connection to one server, not to a cluster;
//   - the current table, in InnoDB, with an AUTO_INCREMENT id that has room, and
//     a collation that ignores case as EQEmu's do: not a _bin or a language's own.
func New(db *sql.DB, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, opError("new", errors.New("the pool is nil"))
	}
	set, err := newSettings(opts)
	if err != nil {
		return nil, opError("new", err)
	}
	set.mock, _ = db.Driver().(intercept.Database[Scope])
	return firstStore(sqlconn.Borrow(db, cmp.Or(set.timeout, sqlconn.DefaultTimeout)), assumedTable(), set), nil
}

func firstStore(pool *sqlconn.Pool, table *table, set *settings) *Store {
	f := &family{settings: set, db: newDatabase(pool, table, set)}
	s := newStore(f)
	f.start(s)
	return s
}

func newStore(f *family) *Store {
	s := &Store{settings: f.settings, table: f.db.table, family: f}
	s.life, s.end = context.WithCancel(context.Background())
	s.cache.match, s.cache.clock, s.cache.onGap = s.table.match, s.settings.clock, s.fillGapLater
	s.repo.db, s.repo.client = f.db, f.db.pool.NewClient()
	s.backend, s.tokens.start = &s.repo, randomStart()
	if mock := s.settings.mock; mock != nil {
		s.backend = &standIn{mock, &s.repo}
	}
	s.lastRefresh.Store(new(s.settings.clock()))
	return s
}

// Fork returns a store for another zone in this process, with the same pool
// and settings and its own empty cache. A closed store's fork is closed.
func (s *Store) Fork() *Store {
	fork := newStore(s.family)
	fork.closed.Store(s.closed.Load() || !s.family.add(fork))
	return fork
}

// Close stops this store's refresh and frees its cache; later calls fail with
// [ErrClosed]. Calls that have begun may finish, for which it waits up to the
// timeout. Its forks carry on. A pool made by [Open] closes with the last of
// them, and one given to [New] is never closed. Closing again does nothing.
//
// It first closes the store's queues, which have one timeout to commit what is
// waiting. The error says what they left: see [Queue.Close].
func (s *Store) Close() error {
	left := s.queues.close(s.repo.db.pool.Timeout())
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
	case <-time.After(s.repo.db.pool.Timeout()):
	}
	s.cache.unload(s.cache.scopes(func(Scope) bool { return true }))
	return errors.Join(left, opError("close", s.family.remove(s)))
}

// call runs one call that may use the database, unless the store is closed.
// If it finds a hold lost, the cache hears of it.
func (s *Store) call(work func() error) error {
	s.closing.RLock()
	closed := s.closed.Load()
	if !closed {
		s.calls.Add(1)
	}
	s.closing.RUnlock()
	if closed {
		return errStoreClosed
	}
	defer s.calls.Done()
	err := work()
	if lost, ok := errors.AsType[lostHoldError](err); ok {
		s.lose(lost.hold)
	}
	return err
}

func (s *Store) lose(h *hold) {
	if s.cache.lose(h) {
		s.lostHolds.Add(1)
	}
}

// now is the store's clock, in the table's unit.
func (s *Store) now() int64 { return s.settings.clock().Unix() }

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
	stats := Stats{
		Queries:         s.repo.client.Statements.Load(),
		Errors:          s.repo.failures.Load(),
		FailedRefreshes: s.failedRefreshes.Load(),
		RefreshAge:      s.settings.clock().Sub(*s.lastRefresh.Load()),
		Retries:         s.repo.client.Retries.Load(),
		UnknownOutcomes: s.repo.unknownOutcomes.Load(),
		LostHolds:       s.lostHolds.Load(),
	}
	stats.Hits, stats.CachedMisses = s.cachedReads.Totals()
	s.queues.describe(&stats, s.settings.clock())
	stats.Entries, stats.LoadedOwners = s.cache.size()
	return stats
}
