package multistate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/txlink"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A transaction is a script's outermost eq.transact or once, which inner ones join.
type transaction struct {
	run
}

// A run is one run of a transaction's function. After a conflict there is another.
type run struct {
	*databucket.Tx
	undo, afterCommit []func()
	receipts          []receipt // of the calls of once whose functions have not returned
	// innerFailure keeps half of an inner transaction from committing, when the
	// script has caught its error.
	innerFailure error
}

type receipt struct {
	scope databucket.Scope
	key   string
}

// CurrentTx returns the transaction that the script has open, or nil. With it
// one of the game's own Lua functions can commit an item together with the
// script's flag. The Tx is valid until that function returns, and reaches each
// player's hold and cache in whichever map it is. The rest of the function counts
// against Config.WaitBudget. L must be one of an [Engine]'s.
func CurrentTx(L *lua.LState) *databucket.Tx {
	if s := stateOf(L); s.tx != nil {
		s.vm.Wait()
		return s.tx.Tx
	}
	return nil
}

// AfterCommit runs f once the script's transaction has committed, and never if
// it rolls back or its outcome is unknown. With none open it runs f now. It is
// for what the game keeps in memory, since a script's function may run again.
//
// After a commit, a panic or a Lua error in f is only logged: the script must
// not take its transaction for failed. If L is a coroutine, it may have yielded
// by then, and f must not use it: a call or an error would damage its stack.
func AfterCommit(L *lua.LState, f func()) {
	s := stateOf(L)
	if s.tx == nil {
		f()
		return
	}
	place := luavm.Caller(L)
	s.tx.afterCommit = append(s.tx.afterCommit, func() {
		if err := s.vm.Catch(f); err != nil {
			err.At = place.String()
			s.logError(err)
		}
	})
}

func (r *run) onRollback(f func()) { r.undo = append(r.undo, f) }

func (r *run) rollBack() {
	for _, undo := range slices.Backward(r.undo) {
		undo()
	}
	*r = run{}
}

// A starter is Store.Transact or Store.Once. It reports whether a run of body has committed.
type starter func(ctx context.Context, body func(*databucket.Tx) error) (committed bool, err error)

// outermost runs body in a new transaction. The last run's effects are kept until
// the end, because Once may learn only later that its commit went through.
func (s *state) outermost(start starter, body func() error) (committed bool, err error) {
	s.vm.Wait()
	t := &transaction{}
	committed, err = start(txlink.Attach(s.storeContext(), s.engine.storeOf), func(tx *databucket.Tx) error {
		t.rollBack()
		t.Tx, s.tx = tx, t
		defer func() { s.tx = nil }()
		if err := body(); err != nil {
			return err
		}
		return t.innerFailure
	})
	if !committed {
		t.rollBack()
	}
	for _, f := range t.afterCommit {
		s.vm.Wait()
		f()
	}
	return committed, err
}

// protect calls a transaction's function, and returns its error as a *luavm.Error.
func (s *state) protect(L *lua.LState, fn *lua.LFunction) ([]lua.LValue, error) {
	results, failure := s.vm.Protect(L, fn)
	s.vm.Wait() // for the commit or the rollback
	if failure == nil {
		return results, nil
	}
	s.tx.failInner(failure)
	return nil, failure
}

func (r *run) failInner(cause error) {
	if r.innerFailure == nil {
		r.innerFailure = fmt.Errorf("the transaction was rolled back, because one inside it failed: %s", cause.Error())
	}
}

// transact is eq.transact.
func (s *state) transact(L *lua.LState) int {
	fn := L.CheckFunction(1)
	var results []lua.LValue
	body := func() (err error) {
		results, err = s.protect(L, fn)
		return err
	}
	var err error
	if s.tx != nil {
		err = body()
	} else {
		_, err = s.outermost(func(ctx context.Context, body func(*databucket.Tx) error) (bool, error) {
			err := s.globalStore().Transact(ctx, body)
			return err == nil, err
		}, body)
	}
	s.answer(L, nil, err)
	for _, result := range results {
		L.Push(result)
	}
	return len(results)
}

func (c bucketCall) once() (lua.LValue, error) {
	fn := c.L.CheckFunction(c.next)
	expiry := c.expiry(c.next + 1)
	if c.tx != nil {
		return c.innerOnce(fn, expiry)
	}
	ran, err := c.outermost(func(ctx context.Context, body func(*databucket.Tx) error) (bool, error) {
		return c.store.Once(ctx, c.scope, c.key, body, c.writeOptions(expiry)...)
	}, func() error { return c.runForReceipt(fn) })
	return lua.LBool(ran), err
}

func (c bucketCall) innerOnce(fn *lua.LFunction, expiry databucket.Expiry) (lua.LValue, error) {
	if err := checkClaim(c.key, expiry); err != nil {
		return nil, err
	}
	running := slices.Contains(c.tx.receipts, receipt{c.scope, c.key})
	if _, exists, err := c.read(c.key); err != nil || exists || running {
		return lua.LFalse, err
	}
	err := c.runForReceipt(fn)
	if err == nil {
		err = c.write(c.key, "1", expiry)
	}
	if err != nil {
		c.tx.failInner(err) // a reward must not commit without its receipt
	}
	return lua.LTrue, err
}

// runForReceipt fails if fn writes the receipt, whose value would be lost. So it
// also stops an inner once that spells the same receipt in another way, which only
// the table's rules can tell.
func (c bucketCall) runForReceipt(fn *lua.LFunction) error {
	t := c.tx
	t.receipts = append(t.receipts, receipt{c.scope, c.key})
	_, err := c.protect(c.L, fn)
	t.receipts = t.receipts[:len(t.receipts)-1]
	if err != nil {
		return err
	}
	if _, written, err := c.read(c.key); err != nil || !written {
		return err
	}
	return fmt.Errorf("once %q: nothing was committed, because its function wrote that receipt; use another key for the value", c.key)
}

// raiseOwn raises the error of a transaction's function again, if err is or has one.
func raiseOwn(L *lua.LState, err error) {
	if own, ok := errors.AsType[*luavm.Error](err); ok {
		own.Raise(L)
	}
}

// outsideTransaction is for work that needs the store. While a transaction is open
// it waits for the commit, and can then only log its failure.
func (s *state) outsideTransaction(L *lua.LState, work func() error) error {
	if s.tx == nil {
		s.vm.Wait()
		return work()
	}
	place := luavm.Caller(L)
	s.tx.afterCommit = append(s.tx.afterCommit, func() {
		if err := work(); err != nil {
			s.warnAt(place, "a call that waited for its transaction failed: "+err.Error())
		}
	})
	return nil
}
