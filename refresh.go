package databucket

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/zonecache"
)

// refreshBatch is the most owners that one refresh query reads.
const refreshBatch = 100

// Refresh re-reads the loaded owners and forgets what was cached for any
// other, which is how outside writes arrive. It runs in the background too:
// see [WithRefreshInterval]. An owner that cannot be read keeps what it had.
// If the store has holds, one more query finds those that it has lost.
func (s *Store) Refresh(ctx context.Context) error {
	return opError("refresh", s.call(ctx, func() error { return s.family.refresh(ctx, forCalls, []*Store{s}, s.patience()) }))
}

// A backendOf chooses the backend through which a query that several stores share goes.
type backendOf func(*Store) core.Backend

func forCalls(s *Store) core.Backend     { return s.backend }
func inBackground(s *Store) core.Backend { return s.background }

// refreshAll is the background refresh of a store and its forks. A zone has few
// clients, and a hundred small queries cost the database far more than six large
// ones for the same rows.
func (f *family) refreshAll(ctx context.Context) error {
	return f.refresh(ctx, inBackground, f.open(), f.pool.Timeout())
}

// refresh returns one of the failures, if any store had one.
func (f *family) refresh(ctx context.Context, from backendOf, stores []*Store, patience time.Duration) (err error) {
	began := f.settings.clock()
	residents := map[core.ScopeID][]*Store{}
	for _, s := range stores {
		for _, scope := range s.cache.ForgetUnloaded() {
			residents[scope] = append(residents[scope], s)
		}
	}
	failures, away := f.reread(ctx, from, residents, patience)
	if !away {
		findLostHolds(ctx, from, stores, failures, patience)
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
func findLostHolds(ctx context.Context, from backendOf, stores []*Store, failures map[*Store]error, patience time.Duration) {
	holder := map[*core.Hold]*Store{}
	for _, s := range stores {
		for _, h := range s.cache.Holds() {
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
	lost, err := from(holder[holds[0]]).FindLost(ctx, holds)
	for _, h := range lost {
		holder[h].lose(h)
	}
	for _, s := range holder {
		if err != nil && failures[s] == nil {
			failures[s] = err
		}
	}
}

// reread reads owners again for the stores that have them loaded, and returns
// the failures of each store.
//
// A batch that fails is halved and tried again after the others, until the owner
// at fault stands alone. From then on that owner is read last and by itself.
// But if the table gives no sign of life within patience, it is away: all fail.
func (f *family) reread(ctx context.Context, from backendOf, residents map[core.ScopeID][]*Store, patience time.Duration) (failures map[*Store]error, away bool) {
	failures = map[*Store]error{}
	fail := func(batch []core.ScopeID, err error) {
		for _, scope := range batch {
			for _, s := range residents[scope] {
				failures[s] = err
			}
		}
	}
	for queue := f.batches(residents); len(queue) > 0; {
		batch := queue[0]
		queue = queue[1:]
		err := rereadBatch(ctx, from, batch, residents, failures)
		switch {
		case err == nil:
		case len(batch)+len(queue) > 1 && !residents[batch[0]][0].sql.Reachable(ctx, err, patience):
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

func (f *family) noteTrouble(scope core.ScopeID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.troubled) == maxTroubled {
		clear(f.troubled)
	}
	f.troubled[scope] = struct{}{}
}

// batches cuts owners into queries, each of one kind. Troubled owners come
// last, and are troubled no longer unless they fail again.
func (f *family) batches(residents map[core.ScopeID][]*Store) [][]core.ScopeID {
	f.mu.Lock()
	defer f.mu.Unlock()
	var batches, alone [][]core.ScopeID
	for _, scope := range slices.SortedFunc(maps.Keys(residents), core.ScopeID.Compare) {
		last := len(batches) - 1
		_, troubled := f.troubled[scope]
		switch {
		case troubled:
			delete(f.troubled, scope)
			alone = append(alone, []core.ScopeID{scope})
		case last >= 0 && len(batches[last]) < refreshBatch && batches[last][0].Kind == scope.Kind:
			batches[last] = append(batches[last], scope)
		default:
			batches = append(batches, []core.ScopeID{scope})
		}
	}
	return append(batches, alone...)
}

// rereadBatch reads the owners that are still loaded in one query. A store
// whose further query fails has that put in failures.
func rereadBatch(ctx context.Context, from backendOf, batch []core.ScopeID, residents map[core.ScopeID][]*Store, failures map[*Store]error) error {
	wanted := map[*Store][]core.ScopeID{}
	for _, scope := range batch {
		for _, s := range residents[scope] {
			wanted[s] = append(wanted[s], scope)
		}
	}
	reads := make(map[*Store]zonecache.Refresh, len(wanted))
	var scopes []core.ScopeID
	for s, own := range wanted {
		reads[s], own = s.cache.BeginRefresh(own)
		scopes = append(scopes, own...)
	}
	if len(scopes) == 0 {
		return nil
	}
	found, err := from(residents[scopes[0]][0]).Load(ctx, sorted(scopes))
	unanswered := map[*Store][]core.RowKey{}
	for s, read := range reads {
		unanswered[s] = read.End(found, err)
	}
	for s, keys := range unanswered {
		if _, err := s.readRows(ctx, s.background, core.ToRead, keys); err != nil {
			failures[s] = err
		}
	}
	return err
}
