package databucket

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
	"github.com/databucket/databucket/internal/turns"
	"github.com/databucket/databucket/internal/writequeue"
)

// A family is a store and its forks. They share a pool, and do their background work
// together: refreshes, polls, batches and purges.
type family struct {
	settings *settings
	pool     *sqlconn.Pool
	db       *sqltable.DB
	backends func(*sqltable.Client) (calls, background core.Backend)
	sender   *writequeue.Sender
	poller   poller
	arrivals *turns.Gate // or a rush of players would fill the pool, and time out halfway

	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu       sync.Mutex
	stores   map[*Store]struct{}       // those that are open
	troubled map[core.ScopeID]struct{} // owners whose refresh failed when it read them alone
}

func newFamily(set *settings, pool *sqlconn.Pool, db *sqltable.DB) *family {
	if set.clock == nil {
		set.clock = pool.Now
	}
	f := &family{settings: set, pool: pool, db: db, troubled: map[core.ScopeID]struct{}{}}
	f.life, f.stop = context.WithCancel(context.Background())
	f.arrivals = turns.NewGate(pool.Size(), pool.Timeout(), func(err error) bool { return sqlconn.ServerError(err, sqlconn.LockWait) })
	f.backends = newRowReader(pool, db, set).repositories
	f.sender = writequeue.NewSender(writequeue.Settings{Match: f.match, Now: f.now, Timeout: pool.Timeout(), Conns: pool.Size(), Log: set.log})
	return f
}

// start begins the background work, and returns the first store.
func (f *family) start() *Store {
	first, set := newStore(f), f.settings
	f.stores = map[*Store]struct{}{first: {}}
	f.poller.start = sync.OnceFunc(func() { f.every(set.watchInterval, "a poll failed; watches keep their last values", f.poller.poll) })
	f.every(set.purgeInterval, "a purge failed", f.purgeOld)
	f.every(set.refreshInterval, "", f.refreshAll)
	return first
}

// startOn is start for buckettest.Mock. When a test has played another zone, the stores
// learn of it at once.
func (f *family) startOn(mock core.StandIn) *Store {
	f.backends = func(*sqltable.Client) (calls, background core.Backend) { return mock.Backends() }
	mock.OnChange(func(ctx context.Context) { _ = errors.Join(f.refreshAll(ctx), f.poller.poll(ctx)) }) // a Mock's own reads never fail
	return f.start()
}

// every runs a task until the last store closes, unless interval is 0. Unless warning
// is empty, it logs the first of each run of failures.
func (f *family) every(interval time.Duration, warning string, task func(context.Context) error) {
	if interval == 0 {
		return
	}
	f.tasks.Go(func() {
		// Processes that boot together must not work together. The jitter only shortens
		// a pause, so the interval stays an upper bound.
		timer := time.NewTimer(interval - rand.N(interval/2+1))
		defer timer.Stop()
		for failing := false; ; {
			select {
			case <-f.life.Done():
				return
			case <-timer.C:
			}
			timer.Reset(interval - rand.N(interval/50+1))
			err := task(f.life)
			if err != nil && !failing && warning != "" && f.life.Err() == nil {
				f.settings.log.Warn("databucket: "+warning, "error", err)
			}
			failing = err != nil
		}
	})
}

func (f *family) match() core.Match { return f.db.Table().Match }

// now is the stores' clock, in the table's unit.
func (f *family) now() int64 { return f.settings.clock().Unix() }

// add fails if the last store has gone.
func (f *family) add(fork *Store) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.stores) == 0 {
		return false
	}
	f.stores[fork] = struct{}{}
	return true
}

// remove closes the pool with the last store.
func (f *family) remove(s *Store) error {
	f.mu.Lock()
	delete(f.stores, s)
	last := len(f.stores) == 0
	f.mu.Unlock()
	if !last {
		return nil
	}
	f.stop()
	f.sender.Close()
	f.tasks.Wait()
	return f.pool.Close()
}

func (f *family) open() []*Store {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.stores))
}
