package multistate

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
)

// An access is the way from a state to one owner's buckets: through the state's
// transaction if one is open, and otherwise through the engine's store.
//
// Inside a transaction nothing may use the store. That takes a second connection,
// and waits for ever once each of the pool's is in a map's transaction.
type access struct {
	*state
	owner
}

// requireHold comes before each call in a transaction, since Tx.List asks for no hold.
func (a access) requireHold() error {
	if kind := a.scope.Kind(); a.tx == nil || a.unheld || kind != databucket.KindClient && kind != databucket.KindBot {
		return nil
	}
	return a.tx.RequireHold(a.scope)
}

func (a access) read(key string) (value string, ok bool, err error) {
	if a.tx != nil {
		return a.tx.Get(a.scope, key, a.readOptions()...)
	}
	if a.engine.backlog.has(a.scope, key) {
		if value, ok, known := a.preview(key); known {
			return value, ok, nil
		}
		if err := a.engine.backlog.await(a.storeContext(), owners.ID(a.scope)); err != nil {
			return "", false, err
		}
	}
	return a.engine.store.Get(a.storeContext(), a.scope, key, a.readOptions()...)
}

// preview answers from memory, with the queued writes applied.
func (a access) preview(key string) (value string, ok, known bool) {
	if a.unheld {
		return "", false, false
	}
	// After a write of unknown outcome the store asks the database, and the queue would not.
	if a.scope.CanCache() {
		if _, _, err := a.engine.store.Get(a.storeContext(), a.scope, key); err != nil {
			return "", false, false
		}
	}
	value, ok, err := a.engine.queue.Get(a.scope, key)
	return value, ok, err == nil
}

// exists asks the database. A failure is false.
func (a access) exists(key string) (ok bool) {
	if a.tx != nil {
		_, ok, _ = a.read(key)
	} else {
		_, ok, _ = a.engine.store.Get(a.storeContext(), a.scope, key, databucket.Fresh())
	}
	return ok
}

func (a access) lookup(key string) (databucket.Bucket, bool, error) {
	if a.tx != nil {
		return a.tx.Lookup(a.scope, key, a.readOptions()...)
	}
	if err := a.engine.backlog.awaitKey(a.storeContext(), a.scope, key); err != nil {
		return databucket.Bucket{}, false, err
	}
	return a.engine.store.Lookup(a.storeContext(), a.scope, key, a.readOptions()...)
}

func (a access) write(key, value string, expiry databucket.Expiry) error {
	if a.tx != nil {
		return a.tx.Set(a.scope, key, value, a.writeOptions(expiry)...)
	}
	return a.engine.store.Set(a.storeContext(), a.scope, key, value, a.writeOptions(expiry)...)
}

func (a access) remove(key string) (existed bool, err error) {
	if a.tx != nil {
		return a.tx.Delete(a.scope, key, a.deleteOptions()...)
	}
	return a.engine.store.Delete(a.storeContext(), a.scope, key, a.deleteOptions()...)
}

func (a access) add(key string, delta int64, expiry databucket.Expiry) (sum int64, err error) {
	if a.tx != nil {
		return a.tx.Incr(a.scope, key, delta, a.writeOptions(expiry)...)
	}
	return a.engine.store.Incr(a.storeContext(), a.scope, key, delta, a.writeOptions(expiry)...)
}

func (a access) writeIfAbsent(key, value string, expiry databucket.Expiry) (won bool, err error) {
	if a.tx == nil {
		return a.engine.store.SetIfAbsent(a.storeContext(), a.scope, key, value, a.writeOptions(expiry)...)
	}
	if err := checkClaim(key, expiry); err != nil {
		return false, err
	}
	if _, exists, err := a.read(key); err != nil || exists {
		return false, err
	}
	return true, a.write(key, value, expiry)
}

// checkClaim does in a transaction what a store does for SetIfAbsent and Once.
func checkClaim(key string, expiry databucket.Expiry) error {
	if d, _ := expiry.Duration(); d < 0 {
		return fmt.Errorf("claim %q: %w: it has passed, so it would keep nobody out", key, databucket.ErrInvalidExpiry)
	}
	return nil
}

// writeIfEqual lets "" match an absent bucket, because that is how a script reads one.
func (a access) writeIfEqual(key, old, value string, expiry databucket.Expiry) (swapped bool, err error) {
	if a.tx == nil {
		swapped, err = a.engine.store.CompareAndSwap(a.storeContext(), a.scope, key, old, value, a.writeOptions(expiry)...)
	} else if current, exists, err := a.read(key); err != nil {
		return false, err
	} else if exists && current == old {
		return true, a.write(key, value, expiry)
	}
	if err != nil || swapped || old != "" {
		return swapped, err
	}
	return a.writeIfAbsent(key, value, expiry)
}

func (a access) readAndRemove(key string) (value string, err error) {
	if a.tx == nil {
		value, _, err = a.engine.store.Take(a.storeContext(), a.scope, key, a.deleteOptions()...)
	} else if value, _, err = a.read(key); err == nil {
		_, err = a.remove(key)
	}
	return value, err
}

func (a access) withPrefix(prefix string) (buckets []databucket.Bucket, err error) {
	if a.tx != nil {
		return collect(a.tx.List(a.scope, prefix))
	}
	if a.session != nil {
		if buckets, err := a.session.List(prefix); err == nil { // from memory, with what is queued
			return buckets, nil
		}
	}
	if err := a.engine.backlog.await(a.storeContext(), owners.ID(a.scope)); err != nil {
		return nil, err
	}
	if !a.unheld {
		if buckets, err := a.engine.store.ListCached(a.scope, prefix); !errors.Is(err, databucket.ErrNotCached) {
			return buckets, err
		}
	}
	return collect(a.engine.store.List(a.storeContext(), a.scope, prefix))
}

func collect(list iter.Seq2[databucket.Bucket, error]) (buckets []databucket.Bucket, err error) {
	for b, err := range list {
		if err != nil {
			return nil, err
		}
		buckets = append(buckets, b)
	}
	return buckets, nil
}

func (a access) topClients(key string, n int) ([]databucket.Bucket, error) {
	if err := a.awaitRanked(databucket.KindClient, key); err != nil {
		return nil, err
	}
	if a.tx != nil {
		return a.tx.Top(databucket.KindClient, key, n)
	}
	return a.engine.store.Top(a.storeContext(), databucket.KindClient, key, n)
}

func (a access) place(key string) (place int, ok bool, err error) {
	if err := a.awaitRanked(a.scope.Kind(), key); err != nil {
		return 0, false, err
	}
	if a.tx != nil {
		return a.tx.Rank(a.scope, key)
	}
	return a.engine.store.Rank(a.storeContext(), a.scope, key)
}

// awaitRanked waits for every owner's queued writes to a key. A transaction
// must not wait for a queue, so it ends, waits, and runs again.
func (a access) awaitRanked(kind databucket.Kind, key string) error {
	queued := a.engine.backlog.ownersOf(kind, key)
	if a.tx == nil {
		return a.engine.backlog.await(a.storeContext(), queued...)
	}
	if len(queued) == 0 || slices.Contains(a.tx.awaited, ranking{kind, key}) {
		return nil
	}
	a.tx.awaited, a.tx.behind = append(a.tx.awaited, ranking{kind, key}), append(a.tx.behind, queued...)
	return errBehind
}
