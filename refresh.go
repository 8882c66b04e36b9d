package databucket

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// refreshBatch is the most owners that one refresh query reads.
const refreshBatch = 100

// A family is a store and its forks. They share a database, and refresh
// together: a zone has few clients, and a hundred small queries cost the
// database far more than six large ones for the same rows.
type family struct {
	settings *settings
	db       *database
	poller   poller

	waitingBatches atomic.Int32 // those of queues that may be waiting for a lock

	stop       context.CancelFunc
	background sync.WaitGroup

	mu       sync.Mutex
	stores   map[*Store]struct{} // those that are open
	troubled map[Scope]struct{}  // owners whose query failed when it read them alone
}

func (f *family) start(first *Store) {
	f.stores, f.troubled = map[*Store]struct{}{first: {}}, map[Scope]struct{}{}
	var ctx context.Context
	ctx, f.stop = context.WithCancel(context.Background())
	f.poller.start = sync.OnceFunc(func() { f.background.Go(func() { f.poller.pollUntil(ctx, f.settings) }) })
	if f.settings.refreshInterval > 0 {
		f.background.Go(func() { f.refreshUntil(ctx) })
	}
}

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

// remove closes the database with the last store.
func (f *family) remove(s *Store) error {
	f.mu.Lock()
	delete(f.stores, s)
	last := len(f.stores) == 0
	f.mu.Unlock()
	if !last {
		return nil
	}
	f.stop()
	f.background.Wait()
	return f.db.pool.Close()
}

func (f *family) refreshUntil(ctx context.Context) {
	// Processes that boot together must not refresh together. The jitter only
	// shortens a pause, so the interval stays an upper bound.
	interval := f.settings.refreshInterval
	ticker := time.NewTicker(interval - rand.N(interval/2+1))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		ticker.Reset(interval - rand.N(interval/50+1))
		_ = f.refresh(ctx, f.open(), f.db.pool.Timeout()) // which logs and counts its failures
	}
}

func (f *family) open() []*Store {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.stores))
}

// refresh returns one of the failures, if any store had one.
func (f *family) refresh(ctx context.Context, stores []*Store, patience time.Duration) (err error) {
	began := f.settings.clock()
	residents := map[Scope][]*Store{}
	for _, s := range stores {
		for _, scope := range s.cache.forgetUnloaded() {
			residents[scope] = append(residents[scope], s)
		}
	}
	failures, away := f.reread(ctx, backend.load, residents, patience)
	if !away {
		findLostHolds(ctx, stores, failures, patience)
	}
	for _, s := range stores {
		switch {
		case s.closed.Load():
		case failures[s] != nil:
			s.failedRefreshes.Add(1)
		default:
			s.lastRefresh.Store(&began)
		}
		if failures[s] != nil {
			err = failures[s]
		}
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		f.settings.log.WarnContext(ctx, "databucket: refresh failed; loaded owners keep their last values", "error", err)
	}
	return err
}

// findLostHolds tells stores which of their holds are lost, so that a zone which
// only reads learns of it too. A store whose holds it cannot read gets a failure.
func findLostHolds(ctx context.Context, stores []*Store, failures map[*Store]error, patience time.Duration) {
	holder := map[*hold]*Store{}
	for _, s := range stores {
		for _, h := range s.cache.heldOwners() {
			holder[h] = s
		}
	}
	holds := slices.Collect(maps.Keys(holder))
	if len(holds) == 0 {
		return
	}
	if len(failures) > 0 { // the database may be away, and has had its timeout
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	lost, err := holder[holds[0]].backend.findLost(ctx, holds)
	for _, h := range lost {
		holder[h].lose(h)
	}
	for _, s := range holder {
		if err != nil && failures[s] == nil {
			failures[s] = err
		}
	}
}

// A loadFunc is backend.load or backend.loadAgain.
type loadFunc func(backend, context.Context, []Scope) (map[Scope][]keyedRow, error)

// reread reads owners again for the stores that have them loaded, and returns
// the failures of each store.
//
// A batch that fails is halved and tried again after the others, until the owner
// at fault stands alone. From then on that owner is read last and by itself.
// But if the table gives no sign of life within patience, it is away: all fail.
func (f *family) reread(ctx context.Context, load loadFunc, residents map[Scope][]*Store, patience time.Duration) (failures map[*Store]error, away bool) {
	failures = map[*Store]error{}
	fail := func(batch []Scope, err error) {
		for _, scope := range batch {
			for _, s := range residents[scope] {
				failures[s] = err
			}
		}
	}
	for queue := f.batches(residents); len(queue) > 0; {
		batch := queue[0]
		queue = queue[1:]
		reader := residents[batch[0]][0]
		err := rereadBatch(ctx, load, reader.backend, batch, residents, failures)
		switch {
		case err == nil:
		case len(batch)+len(queue) > 1 && !reader.repo.reachable(ctx, err, patience):
			fail(slices.Concat(append(queue, batch)...), err)
			return failures, true
		case len(batch) > 1:
			queue = append(queue, batch[:len(batch)/2], batch[len(batch)/2:])
		default:
			fail(batch, err)
			f.noteTrouble(batch[0])
		}
	}
	return failures, false
}

// maxTroubled bounds family.troubled, whose owners may have left.
const maxTroubled = 1000

func (f *family) noteTrouble(scope Scope) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.troubled) == maxTroubled {
		clear(f.troubled)
	}
	f.troubled[scope] = struct{}{}
}

// batches cuts owners into queries, each of one kind. Troubled owners come
// last, and are troubled no longer unless they fail again.
func (f *family) batches(residents map[Scope][]*Store) [][]Scope {
	f.mu.Lock()
	defer f.mu.Unlock()
	var batches, alone [][]Scope
	for _, scope := range slices.SortedFunc(maps.Keys(residents), compareScopes) {
		last := len(batches) - 1
		_, troubled := f.troubled[scope]
		switch {
		case troubled:
			delete(f.troubled, scope)
			alone = append(alone, []Scope{scope})
		case last >= 0 && len(batches[last]) < refreshBatch && batches[last][0].kind == scope.kind:
			batches[last] = append(batches[last], scope)
		default:
			batches = append(batches, []Scope{scope})
		}
	}
	return append(batches, alone...)
}

// rereadBatch reads the owners that are still loaded in one query. A store
// whose further query fails has that put in failures.
func rereadBatch(ctx context.Context, load loadFunc, from backend, batch []Scope, residents map[Scope][]*Store, failures map[*Store]error) error {
	reads := map[*Store][]bulkRead{}
	var scopes []Scope
	for _, scope := range batch {
		for _, s := range residents[scope] {
			if r, loaded := s.cache.beginRefresh(scope); loaded {
				reads[s], scopes = append(reads[s], r), append(scopes, scope)
			}
		}
	}
	if len(scopes) == 0 {
		return nil
	}
	found, err := load(from, ctx, slices.Compact(scopes))
	unanswered := map[*Store][]rowKey{}
	for s, own := range reads {
		if err == nil {
			if keys := s.cache.acceptBulk(own, found); len(keys) > 0 {
				unanswered[s] = keys
			}
		}
		s.cache.endRefresh(own)
	}
	for s, keys := range unanswered {
		if err := s.readAgain(ctx, keys, s.cache.beginRead(keys...)); err != nil {
			failures[s] = err
		}
	}
	return err
}
