package multistate

import (
	"context"
	"errors"
	"fmt"

	"github.com/databucket/databucket"
)

// An access is the way from a state to one owner's buckets: through the state's
// transaction if one is open, and otherwise through the owner's store.
//
// Inside a transaction nothing may use the store. That takes a second connection,
// and waits for ever once each of the pool's is in a map's transaction.
type access struct {
	*state
	owner
}

// givenUp is the context of calls that must not wait. What the cache answers never looks at it.
var givenUp = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// storeContext keeps a hung database from costing a tick one timeout for each of its calls.
func (s *state) storeContext() context.Context {
	if s.engine.timedOut.Load() {
		return givenUp
	}
	return s.ctx
}

// checkHold comes before each call. A store writes to an owner that it does not
// hold, unless it is strict, and ours are forks of whatever the game has opened.
func (a access) checkHold(writes bool) error {
	kind := a.scope.Kind()
	switch {
	case !a.engine.config.Acquire || a.unheld || kind != databucket.KindClient && kind != databucket.KindBot:
		return nil
	case a.tx != nil:
		return a.tx.RequireHold(a.scope)
	case writes && !a.store.Held(a.scope):
		return fmt.Errorf("its map has not acquired %s, or has lost it to another zone; only eq.character can write to it", a.scope)
	}
	return nil
}

func (a access) read(key string) (value string, ok bool, err error) {
	if a.tx != nil {
		return a.tx.Get(a.scope, key, a.readOptions()...)
	}
	return a.store.Get(a.storeContext(), a.scope, key, a.readOptions()...)
}

// exists asks the database. A failure is false.
func (a access) exists(key string) (ok bool) {
	if a.tx != nil {
		_, ok, _ = a.read(key)
	} else {
		_, ok, _ = a.store.Get(a.storeContext(), a.scope, key, databucket.Fresh())
	}
	return ok
}

func (a access) lookup(key string) (databucket.Bucket, bool, error) {
	if a.tx != nil {
		return a.tx.Lookup(a.scope, key, a.readOptions()...)
	}
	return a.store.Lookup(a.storeContext(), a.scope, key, a.readOptions()...)
}

func (a access) write(key, value string, expiry databucket.Expiry) error {
	if a.tx != nil {
		return a.tx.Set(a.scope, key, value, a.writeOptions(expiry)...)
	}
	return a.store.Set(a.storeContext(), a.scope, key, value, a.writeOptions(expiry)...)
}

func (a access) remove(key string) (existed bool, err error) {
	if a.tx != nil {
		return a.tx.Delete(a.scope, key, a.deleteOptions()...)
	}
	return a.store.Delete(a.storeContext(), a.scope, key, a.deleteOptions()...)
}

func (a access) add(key string, delta int64, expiry databucket.Expiry) (sum int64, err error) {
	if a.tx != nil {
		return a.tx.Incr(a.scope, key, delta, a.writeOptions(expiry)...)
	}
	return a.store.Incr(a.storeContext(), a.scope, key, delta, a.writeOptions(expiry)...)
}

func (a access) writeIfAbsent(key, value string, expiry databucket.Expiry) (won bool, err error) {
	if a.tx == nil {
		return a.store.SetIfAbsent(a.storeContext(), a.scope, key, value, a.writeOptions(expiry)...)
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
		swapped, err = a.store.CompareAndSwap(a.storeContext(), a.scope, key, old, value, a.writeOptions(expiry)...)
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
		value, _, err = a.store.Take(a.storeContext(), a.scope, key, a.deleteOptions()...)
	} else if value, _, err = a.read(key); err == nil {
		_, err = a.remove(key)
	}
	return value, err
}

func (a access) withPrefix(prefix string) (buckets []databucket.Bucket, err error) {
	list := a.store.List(a.storeContext(), a.scope, prefix)
	if a.tx != nil {
		list = a.tx.List(a.scope, prefix)
	} else if !a.unheld {
		if buckets, err := a.store.ListCached(a.scope, prefix); !errors.Is(err, databucket.ErrNotCached) {
			return buckets, err
		}
	}
	for b, err := range list {
		if err != nil {
			return nil, err
		}
		buckets = append(buckets, b)
	}
	return buckets, nil
}

func (a access) topClients(key string, n int) ([]databucket.Bucket, error) {
	if a.tx != nil {
		return a.tx.Top(databucket.KindClient, key, n)
	}
	return a.store.Top(a.storeContext(), databucket.KindClient, key, n)
}

func (a access) place(key string) (place int, ok bool, err error) {
	if a.tx != nil {
		return a.tx.Rank(a.scope, key)
	}
	return a.store.Rank(a.storeContext(), a.scope, key)
}
