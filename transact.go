package databucket

import (
	"context"
	"errors"
	"fmt"
)

// A Tx reads and writes within [Store.Transact]. It always asks the database,
// and sees its own writes. It is for one goroutine, and only until the
// function returns.
type Tx struct {
	store *Store
	sql   *transaction // nil once the function has returned
	byKey map[rowKey]*txRow
	byID  map[uint64]*txRow // two keys may be one row
	rows  []*txRow
}

type txRow struct {
	*lockedRow
	keys []rowKey
	now  int64 // when it was locked: it does not expire halfway through
}

// Transact runs fn as one serializable transaction over any keys and scopes,
// absent ones included. If fn returns nil, all its writes commit, and only
// then reach the cache. If it returns an error or panics, none do.
//
// After a conflict fn runs again from the start, so it must have no other
// effects that cannot be repeated. Every key it touches stays locked until it
// returns: keep it short, and use the Tx, not the Store, inside it.
func (s *Store) Transact(ctx context.Context, fn func(*Tx) error) error {
	if s.closed.Load() {
		return opError("transact", errStoreClosed)
	}
	var own error
	err := s.transact(ctx, func(tx *Tx) error {
		own = fn(tx)
		return own
	})
	if errors.Is(err, own) {
		return own
	}
	return opError("transact", err)
}

func (s *Store) transact(ctx context.Context, fn func(*Tx) error) error {
	return s.repo.transact(ctx, func(t *transaction) error {
		tx := &Tx{store: s, sql: t, byKey: map[rowKey]*txRow{}, byID: map[uint64]*txRow{}}
		defer func() { tx.sql = nil }()
		if err := fn(tx); err != nil {
			return err
		}
		return tx.finish()
	})
}

// finish commits, and tells the cache of every row that was locked. Those that
// were only read matter too: a lost claim shows that the cache may be stale.
func (tx *Tx) finish() error {
	var locked []*lockedRow
	var keys [2][]rowKey // by readFlight and writeFlight
	var rows [2][]row
	for _, r := range tx.rows {
		locked = append(locked, r.lockedRow)
		kind := readFlight
		if r.changed {
			kind = writeFlight
		}
		for _, k := range r.keys {
			keys[kind], rows[kind] = append(keys[kind], k), append(rows[kind], r.row)
		}
	}
	// The rows are locked until the next statement, so the flights need start no sooner.
	cache := &tx.store.cache
	reads, writes := cache.begin(readFlight, keys[readFlight]...), cache.begin(writeFlight, keys[writeFlight]...)
	var err error
	if len(keys[writeFlight]) == 0 {
		err = tx.sql.rollback() // drops the placeholders, and cannot end in doubt
	} else {
		err = tx.sql.flushAndCommit(locked)
	}
	cache.land(writes, err, rows[writeFlight]...)
	cache.land(reads, err, rows[readFlight]...)
	return err
}

func (tx *Tx) lock(k rowKey) (*txRow, error) {
	if tx.sql == nil {
		return nil, fmt.Errorf("the transaction is %w", ErrClosed)
	}
	if r := tx.byKey[k]; r != nil {
		return r, tx.sql.err
	}
	locked, err := tx.sql.lock(k)
	if err != nil {
		return nil, err
	}
	r := tx.byID[locked.id]
	if r == nil {
		r = &txRow{lockedRow: locked, now: tx.store.now()}
		tx.byID[locked.id], tx.rows = r, append(tx.rows, r)
	}
	tx.byKey[k], r.keys = r, append(r.keys, k)
	return r, nil
}

// Get is [Store.Get] within the transaction.
func (tx *Tx) Get(scope Scope, key string, opts ...ReadOption) (value string, ok bool, err error) {
	t, err := tx.store.checkKey(scope, key, forRead(opts).literal)
	if err == nil {
		value, ok, err = tx.get(t)
	}
	return value, ok, keyError("get", scope, key, err)
}

// Set is [Store.Set] within the transaction.
func (tx *Tx) Set(scope Scope, key, value string, opts ...WriteOption) error {
	w, err := tx.store.checkWrite(scope, key, value, forWrite(opts))
	if err == nil {
		err = tx.set(w)
	}
	return keyError("set", scope, key, err)
}

// Delete is [Store.Delete] within the transaction.
func (tx *Tx) Delete(scope Scope, key string, opts ...DeleteOption) (existed bool, err error) {
	t, err := tx.store.checkKey(scope, key, forDelete(opts).literal)
	if err == nil {
		_, existed, err = tx.take(t)
	}
	return existed, keyError("delete", scope, key, err)
}

// Incr is [Store.Incr] within the transaction.
func (tx *Tx) Incr(scope Scope, key string, delta int64, opts ...WriteOption) (sum int64, err error) {
	w, err := tx.store.checkWrite(scope, key, "", forWrite(opts))
	if err == nil {
		sum, err = tx.incr(w, delta)
	}
	return sum, keyError("incr", scope, key, err)
}

func (tx *Tx) get(t target) (value string, ok bool, err error) {
	r, err := tx.lock(t.rowKey)
	if err != nil {
		return "", false, err
	}
	value, ok = r.get(t.path, r.now)
	return value, ok, nil
}

func (tx *Tx) set(w write) error {
	r, err := tx.lock(w.rowKey)
	if err != nil {
		return err
	}
	next, err := r.with(w, r.now)
	if err == nil && w.nested() {
		err = tx.store.table.checkValue(next.value)
	}
	if err == nil {
		r.row, r.changed = next, true
	}
	return err
}

func (tx *Tx) take(t target) (value string, ok bool, err error) {
	if value, ok, err = tx.get(t); ok {
		r := tx.byKey[t.rowKey]
		r.row, r.changed = r.without(t.path), true
	}
	return value, ok, err
}
