package databucket

import (
	"context"
	"database/sql"
	"fmt"
	"sync"

	"github.com/jmoiron/sqlx"
)

// A pool is what a store shares with its forks. Cached reads never touch it.
type pool struct {
	*settings
	db    *sqlx.DB
	table *table
	owned bool // Open made db, so its connections have their own timeouts

	// slots has room for a token for each connection. Waiting here and not in
	// database/sql lets a wait time out, and lets waiting reads go together.
	// It is nil if db has no limit.
	slots chan struct{}

	shared   sharedReads
	prepared preparedRead

	life context.Context // ends with the last store
	end  context.CancelFunc

	mu     sync.Mutex
	stores map[*Store]struct{} // those that are open
	tasks  sync.WaitGroup
}

func newPool(db *sql.DB, owned bool, table *table, set *settings) *pool {
	p := &pool{settings: set, db: sqlx.NewDb(db, "mysql"), table: table, owned: owned, stores: map[*Store]struct{}{}}
	p.life, p.end = context.WithCancel(context.Background())
	if n := db.Stats().MaxOpenConnections; n > 0 {
		p.slots = make(chan struct{}, n)
	}
	if table.match == matchUnknown {
		set.log.Warn("databucket: nothing will be cached, because the key column's collation has its own rules for ASCII; see `databucket doctor`")
	}
	return p
}

// retain adds a fork, unless the last store has gone.
func (p *pool) retain(s *Store) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.stores) == 0 {
		return false
	}
	p.stores[s] = struct{}{}
	return true
}

func (p *pool) release(s *Store) error {
	p.mu.Lock()
	delete(p.stores, s)
	last := len(p.stores) == 0
	p.mu.Unlock()
	if !last {
		return nil
	}
	p.end()
	p.tasks.Wait()
	p.discard(p.prepared.stmt.Swap(nil))
	if p.owned {
		return p.db.Close()
	}
	return nil
}

// spawn runs a task that the last Close waits for. After that it runs none.
func (p *pool) spawn(task func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.stores) > 0 {
		p.tasks.Go(task)
	}
	return len(p.stores) > 0
}

// A lease is the right to one connection, with the context for its statement.
type lease struct {
	ctx    context.Context
	cancel context.CancelFunc
	slots  chan struct{}
}

func (l lease) end() {
	l.cancel()
	if l.slots != nil {
		<-l.slots
	}
}

// bound limits one statement to the timeout. Open's connections do that
// themselves, more cheaply than a timer and the driver's watcher goroutine.
func (p *pool) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.owned {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, p.timeout)
}

// tryLease succeeds if a connection is free now.
func (p *pool) tryLease(ctx context.Context) (lease, bool) {
	if p.slots != nil {
		select {
		case p.slots <- struct{}{}:
		default:
			return lease{}, false
		}
	}
	ctx, cancel := p.bound(ctx)
	return lease{ctx, cancel, p.slots}, true
}

// lease waits for a connection. The wait and the statement share one timeout.
func (p *pool) lease(ctx context.Context) (lease, error) {
	if l, ok := p.tryLease(ctx); ok {
		return l, nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	select {
	case p.slots <- struct{}{}:
		return lease{ctx, cancel, p.slots}, nil
	case <-ctx.Done():
		defer cancel()
		return lease{}, fmt.Errorf("waiting for a connection: %w", ctx.Err())
	}
}
