package databucket

import (
	"context"
	"errors"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/zonecache"
)

// Transact runs fn as one serializable transaction over any keys and scopes,
// absent ones included. If fn returns nil, all its writes commit, and only
// then reach the cache, together. If it returns an error or panics, none do.
// Once a call on the Tx has failed in the database, nothing commits, whatever
// fn returns, and the error has both that failure and fn's own.
//
// fn may run more than once: after a conflict or a long wait for a lock, when it
// renews an expired bucket, and when it comes to an owner whose writes are still in
// one of the store's queues. A call on the Tx then fails, and fn starts again. So it
// must return such errors, and have no other effects that cannot be repeated.
//
// Until it returns, other transactions wait for the owners and the global keys that it
// has touched. Keep it short, and use the Tx, not the Store, inside it.
//
// If it commits anything, it depends on this store's hold on every owner that it
// reads or writes. See [Store.Acquire] and [Tx.RequireHold].
func (s *Store) Transact(ctx context.Context, fn func(*Tx) error) error {
	return s.newTxCall().transact(ctx, fn)
}

var errNilFunction = errors.New("the function is nil")

// functionError returns a function's own error as it is, if nothing else went wrong.
func functionError(op string, err, own error) error {
	if errors.Is(own, err) {
		return own
	}
	return opError(op, err)
}

// A txCall is one call that runs a transaction, however many runs that takes.
type txCall struct {
	store *Store
	view  *zonecache.HoldView
	// A transaction over the owners of several forks checks each one's holds, and tells
	// each one's cache. The forks are those of its sessions.
	sessions []*Session

	marks  map[*family]uint64 // the queued writes up to these came before the call
	behind []core.ScopeID     // the owners with such writes that the last run came to
}

func (s *Store) newTxCall(sessions ...*Session) *txCall {
	c := &txCall{store: s, sessions: sessions, marks: map[*family]uint64{s.family: s.family.sender.Mark()}}
	for _, session := range sessions {
		f := session.store.family
		c.marks[f], c.behind = f.sender.Mark(), append(c.behind, session.scope.of)
	}
	return c
}

// transact is for the store's own functions, which create no claims.
func (s *Store) transact(ctx context.Context, fn func(*Tx) error) error {
	c := s.newTxCall()
	return c.call(ctx, func() error { return c.run(ctx, fn, nil) })
}

func (c *txCall) transact(ctx context.Context, fn func(*Tx) error) error {
	var own error
	err := c.call(ctx, func() error {
		if fn == nil {
			return errNilFunction
		}
		return c.run(ctx, func(tx *Tx) error {
			if own = fn(tx); own != nil {
				return own
			}
			return tx.renewExpired()
		}, nil)
	})
	return functionError("transact", err, own)
}

// call binds the transaction to the holds as they are now.
func (c *txCall) call(ctx context.Context, work func() error) error {
	if err := c.checkSessions(); err != nil {
		return err
	}
	c.view = c.store.cache.ViewHolds()
	defer c.view.Close()
	return c.store.call(ctx, func() error {
		err := work()
		if lost, ok := errors.AsType[core.LostHoldError](err); ok {
			c.storeOf(lost.Hold.Scope).lose(lost.Hold)
		}
		return err
	})
}

// run runs fn until it commits or fails. If the reply to its commit is lost, settle, unless
// nil, can say what became of that. The caches hear of the commit only then.
func (c *txCall) run(ctx context.Context, fn func(*Tx) error, settle func(lost error) error) error {
	for round := 0; ; round++ {
		if err := c.catchUp(ctx, round); err != nil {
			return err
		}
		var tx *Tx
		err := c.store.backend.Transact(ctx, func(sql core.Tx) error {
			tx = newTx(c, sql)
			defer func() { tx.sql = nil }()
			if err := fn(tx); err != nil {
				return err
			}
			return tx.commit()
		})
		switch {
		case len(c.behind) > 0:
			continue
		case tx == nil || tx.written == nil:
			return err
		case tx.lost != nil:
			if settle != nil {
				err = settle(err)
			}
			tx.written.End(err)
		}
		tx.written.FillGaps(ctx)
		return err
	}
}

// catchUp lets the queued writes commit that a run must come after. It cannot do so within
// the transaction, whose connection may be the only one, and whose locks they may need.
func (c *txCall) catchUp(ctx context.Context, round int) error {
	if err := c.checkSessions(); err != nil {
		return err
	}
	byStore := map[*Store][]core.ScopeID{}
	for _, scope := range c.behind {
		byStore[c.storeOf(scope)] = append(byStore[c.storeOf(scope)], scope)
	}
	c.behind = nil
	for s, scopes := range byStore {
		if round > 1 { // a function that pays a whole raid would otherwise start again for each player
			s.queue.Hurry()
		}
		if err := s.queue.Await(ctx, scopes, c.marks[s.family]); err != nil {
			return err
		}
	}
	return nil
}

// checkSessions also runs once the holds are locked. An Enter that ends a session after that
// waits for the commit, although its store keeps the same token.
func (c *txCall) checkSessions() error {
	for _, session := range c.sessions {
		if err := session.Err(); err != nil {
			return err
		}
	}
	return nil
}

// storeOf returns the store that has an owner's hold, cache and queued writes.
func (c *txCall) storeOf(scope core.ScopeID) *Store {
	for _, s := range c.sessions {
		if s.scope.of == scope || s.scope.of == s.store.cache.ClientOf(scope) {
			return s.store
		}
	}
	return c.store
}

// holdsOn needs no view of another store, whose sessions the commit checks.
func (c *txCall) holdsOn(scope core.ScopeID) []*core.Hold {
	if s := c.storeOf(scope); s != c.store {
		return s.cache.HoldsOn(scope)
	}
	return c.view.HoldsOn(scope)
}
