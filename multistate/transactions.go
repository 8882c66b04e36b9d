package multistate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A transaction is a script's outermost eq.transact or once, which inner ones join.
type transaction struct {
	run
	// What the last run has changed in Lua and in Data(). An error leaves that as it is,
	// as under pcall. But the script never hears of a run that is given up for another.
	journal  luavm.Journal
	undoData []func()
	// A ranking must come after the queued writes to its key. See awaitRanked.
	awaited []ranking
	behind  []core.ScopeID // the owners to wait for before the next run
}

type ranking struct {
	kind databucket.Kind
	key  string
}

var errBehind = errors.New("the transaction must run again, after some queued writes")

// A run is one run of a transaction's function. After a conflict there is another.
type run struct {
	*databucket.Tx
	undo, afterCommit []func()
	receipts          []receipt // of the calls of once whose functions have not returned
	// innerFailure keeps half of an inner transaction from committing, when the
	// script has caught its error.
	innerFailure error
}

// CurrentTx returns the transaction that the script has open, or nil. With it
// one of the game's own Lua functions can commit an item together with the
// script's flag. The Tx is valid until that function returns. The rest of
// the function counts against Config.WaitBudget. L must be one of an [Engine]'s.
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

// forgetRun leaves no trace of the last run, so that a hand-in finds its items again.
func (s *state) forgetRun(t *transaction) {
	t.rollBack()
	s.vm.Undo(&t.journal)
	for _, undo := range slices.Backward(t.undoData) {
		undo()
	}
	t.undoData = nil
}

// A starter is Store.Transact or Store.Once. It reports whether a run of body has committed.
type starter func(ctx context.Context, body func(*databucket.Tx) error) (committed bool, err error)

// outermost runs body in a new transaction. The last run's effects are kept until
// the end, because Once may learn only later that its commit went through.
func (s *state) outermost(start starter, body func() error) (committed bool, err error) {
	s.vm.Wait()
	t := &transaction{}
	runOnce := func(tx *databucket.Tx) (err error) {
		s.forgetRun(t)
		t.Tx, s.tx = tx, t
		defer func() { s.tx = nil }()
		s.vm.Record(&t.journal, func() { err = body() })
		if t.behind != nil { // even if the script has caught that error
			return errBehind
		}
		return cmp.Or(err, t.innerFailure)
	}
	for again := true; again; {
		committed, err = start(s.storeContext(), runOnce)
		behind := t.behind != nil
		if behind {
			err, t.behind = s.engine.backlog.await(s.storeContext(), t.behind...), nil
		}
		again = behind && err == nil || s.shouldTryAgain(err)
	}
	if !committed && err == nil { // another caller has stored the receipt, perhaps after a run of ours
		s.forgetRun(t)
	} else if !committed {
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
			err := s.engine.store.Transact(ctx, body)
			return err == nil, err
		}, body)
	}
	s.answer(L, nil, err)
	for _, result := range results {
		L.Push(result)
	}
	return len(results)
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
