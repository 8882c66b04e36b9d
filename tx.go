package databucket

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/databucket/databucket/internal/core"
)

// A Tx reads and writes within [Store.Transact] or [Store.Once]. It always asks
// the database, and sees its own writes. It is for one goroutine, and only
// until the function returns.
type Tx struct {
	call  *txCall
	store *Store
	sql   core.Tx // nil once the function has returned

	keys   []core.RowKey // each spelling that it has locked
	locked []*core.LockedRow
	rows   map[core.RowKey]*core.LockedRow // by canonical key
	// pending are Sets that cannot fail, and whose rows the next statement will lock.
	pending []core.Write

	// The commit checks holds. It checks readHolds too, unless it changes nothing.
	holds, readHolds []*core.Hold
	touched          map[scopeUse]struct{}

	written *core.Commit
	lost    error // the commit's, if its outcome is unknown
}

type scopeUse struct {
	scope  core.ScopeID
	writes bool
}

func newTx(c *txCall, sql core.Tx) *Tx {
	tx := &Tx{call: c, store: c.store, sql: sql, rows: map[core.RowKey]*core.LockedRow{}, touched: map[scopeUse]struct{}{}}
	for _, session := range c.sessions {
		tx.holds = append(tx.holds, session.hold)
	}
	return tx
}

// Get is [Store.Get] within the transaction.
func (tx *Tx) Get(scope Scope, key string, opts ...ReadOption) (value string, ok bool, err error) {
	b, ok, err := tx.Lookup(scope, key, opts...)
	return b.Value, ok, err
}

// Lookup is [Store.Lookup] within the transaction.
func (tx *Tx) Lookup(scope Scope, key string, opts ...ReadOption) (Bucket, bool, error) {
	o := forRead(opts)
	t, err := tx.store.checkKey(scope, key, o)
	if err == nil && o.cachedOnly {
		err = ErrNotCached
	}
	if err == nil {
		err = tx.willRead(t)
	}
	var r *core.LockedRow
	if err == nil {
		r, err = tx.lock(t.RowKey)
	}
	if err != nil {
		return Bucket{}, false, keyError("get", scope, key, err)
	}
	value, ok := r.Draft.Get(t.Path)
	if !ok {
		return Bucket{}, false, nil
	}
	return Bucket{Scope: scope, Key: key, Value: value, Expires: expiryTime(r.Draft.Expires())}, true, nil
}

// List is [Store.List] within the transaction. It locks the buckets, and keeps the
// scope from gaining any. For the global scope that stops all other transactions on
// globals, so keep such a one very short.
//
// It has no [Unheld], and so needs no hold. If the store has one, the commit depends on it.
func (tx *Tx) List(scope Scope, prefix string) iter.Seq2[Bucket, error] {
	return func(yield func(Bucket, error) bool) {
		buckets, err := tx.list(scope, prefix)
		if err != nil {
			yield(Bucket{}, keyError("list", scope, prefix, err))
			return
		}
		for _, b := range buckets {
			if !yield(b, nil) {
				return
			}
		}
	}
}

func (tx *Tx) list(scope Scope, prefix string) (buckets []Bucket, err error) {
	if err := tx.store.checkPrefix(scope, prefix); err != nil {
		return nil, err
	}
	if err := tx.comeAfterQueue(scope.of); err != nil {
		return nil, err
	}
	tx.readHolds = append(tx.readHolds, tx.call.holdsOn(scope.of)...)
	keys, rows, err := tx.lockPrefix(scope.of, prefix)
	for i, r := range rows {
		if r.Draft.Live() {
			buckets = append(buckets, bucketOf(core.KeyedRow{RowKey: keys[i], Row: r.Draft.Row()}))
		}
	}
	if err != nil || len(buckets) > 0 {
		return buckets, err
	}
	return nil, tx.store.checkNoPath(prefix, func(key string) (core.Row, error) {
		r, err := tx.lock(core.RowKey{Scope: scope.of, Key: key})
		if err != nil {
			return core.UnknownRow, err
		}
		return r.Draft.Row(), nil
	})
}

// Top is [Store.Top] within the transaction. It locks nothing, and needs no hold.
func (tx *Tx) Top(kind Kind, key string, n int) ([]Bucket, error) {
	top, err := tx.store.top(kind, key, n, func() ([]core.KeyedRow, error) {
		if _, err := tx.lockAll(nil); err != nil {
			return nil, err
		}
		return tx.sql.Top(core.Kind(kind), key, n, tx.store.now())
	})
	return top, opError("top "+kind.String()+" "+core.Quote(key), err)
}

// Rank is [Store.Rank] within the transaction. It locks nothing, and needs no hold.
func (tx *Tx) Rank(scope Scope, key string) (place int, ok bool, err error) {
	t, err := tx.store.checkKey(scope, key, readOptions{})
	if err = cmp.Or(err, checkRanked(key)); err == nil {
		err = tx.comeAfterQueue(t.Scope)
	}
	if err == nil {
		_, err = tx.lockAll(nil)
	}
	if err == nil {
		place, err = tx.sql.Rank(t.RowKey, tx.store.now())
	}
	return place, place > 0, keyError("rank", scope, key, err)
}

// Set is [Store.Set] within the transaction.
func (tx *Tx) Set(scope Scope, key, value string, opts ...WriteOption) error {
	w, err := tx.store.checkWrite(scope, key, value, forWrite(opts), tx.store.now())
	if err == nil {
		err = tx.set(w)
	}
	return keyError("set", scope, key, err)
}

func (tx *Tx) set(w core.Write) error {
	if err := tx.willWrite(w.Target); err != nil {
		return err
	}
	if !w.Nested() {
		tx.pending = append(tx.pending, w)
		return nil
	}
	r, err := tx.lock(w.RowKey)
	if err != nil {
		return err
	}
	return r.Draft.Set(w)
}

// Delete is [Store.Delete] within the transaction.
func (tx *Tx) Delete(scope Scope, key string, opts ...DeleteOption) (existed bool, err error) {
	w, r, err := tx.lockForWrite(scope, key, forDelete(opts))
	if err == nil {
		_, existed = r.Draft.Take(w.Path)
	}
	return existed, keyError("delete", scope, key, err)
}

// Incr is [Store.Incr] within the transaction.
func (tx *Tx) Incr(scope Scope, key string, delta int64, opts ...WriteOption) (sum int64, err error) {
	w, r, err := tx.lockForWrite(scope, key, forWrite(opts))
	if err == nil {
		sum, err = r.Draft.Incr(w, delta)
	}
	return sum, keyError("incr", scope, key, err)
}

// RequireHold lets the transaction commit only if this store holds these owners,
// whatever else it touches. It is for one that changes a player's rows in the
// game's own tables, and none of their buckets. An owner that the store has not
// acquired, or has lost, is [ErrNotOwner], here or at the commit. After any
// error from it, nothing commits.
func (tx *Tx) RequireHold(scopes ...Scope) error {
	if err := tx.check(); err != nil {
		return opError("require hold", err)
	}
	for _, scope := range scopes {
		holds, err := tx.call.holdsOn(scope.of), checkCacheable(scope)
		if err == nil && len(holds) == 0 {
			err = core.NotOwner("this zone has not acquired " + scope.String())
		}
		if err = cmp.Or(err, core.KnownLost(holds)); err != nil {
			return opError("require hold "+scope.String(), tx.sql.Fail(err))
		}
		tx.holds = append(tx.holds, holds...)
	}
	return nil
}

// Exec runs a statement on the game's own InnoDB tables, in this transaction.
// It commits with the buckets, or alone if there are none. If it loses a
// deadlock the function runs again, and after any other failure nothing commits.
//
// Never send DDL, COMMIT, ROLLBACK, LOCK TABLES or SET, which end the
// transaction or outlive it, nor a write to data_buckets, which the cache and
// the holds would miss. On a store from [Open], RowsAffected counts the rows
// that an UPDATE matched, changed or not.
func (tx *Tx) Exec(query string, args ...any) (result sql.Result, err error) {
	if _, err = tx.lockAll(nil); err == nil {
		result, err = tx.sql.Exec(query, args...)
	}
	return result, opError("exec", err)
}

// Select is sqlx's Select in this transaction: it scans a query's rows into
// dest, a pointer to a slice. The rules of [Tx.Exec] apply. It locks nothing
// unless the query says so: read what decides a write with FOR UPDATE.
func (tx *Tx) Select(dest any, query string, args ...any) error {
	if _, err := tx.lockAll(nil); err != nil {
		return opError("select", err)
	}
	if to := reflect.ValueOf(dest); to.Kind() != reflect.Pointer || to.IsNil() {
		return opError("select", tx.sql.Fail(fmt.Errorf("dest is %T, not a pointer to a slice", dest)))
	}
	return opError("select", tx.sql.Select(dest, query, args...))
}

func (tx *Tx) check() error {
	if tx.sql == nil {
		return fmt.Errorf("the transaction is %w", ErrClosed)
	}
	return tx.sql.Err()
}

// willWrite makes the transaction depend on the holds that a write needs.
func (tx *Tx) willWrite(t core.Target) error {
	if err := tx.comeAfterQueue(t.Scope); err != nil || t.Unheld || !tx.isFirstUse(scopeUse{t.Scope, true}) {
		return err
	}
	holds := tx.call.holdsOn(t.Scope)
	tx.holds = append(tx.holds, holds...)
	return tx.sql.Fail(tx.call.storeOf(t.Scope).checkHolds(t.Scope, holds))
}

// willRead makes whatever the transaction commits depend on the holds on an owner.
func (tx *Tx) willRead(t core.Target) error {
	if err := tx.comeAfterQueue(t.Scope); err != nil || t.Unheld || !tx.isFirstUse(scopeUse{t.Scope, false}) {
		return err
	}
	holds := tx.call.holdsOn(t.Scope)
	tx.readHolds = append(tx.readHolds, holds...)
	return tx.sql.Fail(tx.call.storeOf(t.Scope).checkHolds(t.Scope, holds))
}

func (tx *Tx) isFirstUse(use scopeUse) bool {
	_, seen := tx.touched[use]
	tx.touched[use] = struct{}{}
	return !seen
}

// comeAfterQueue ends this run if an owner has writes in a queue from before the call.
func (tx *Tx) comeAfterQueue(scope core.ScopeID) error {
	c := tx.call
	s := c.storeOf(scope)
	if err := tx.check(); err != nil || !s.queue.Has(scope, c.marks[s.family]) {
		return err
	}
	c.behind = append(c.behind, scope)
	return tx.sql.Fail(core.ErrAgain)
}

func (tx *Tx) lockForWrite(scope Scope, key string, o writeOptions) (w core.Write, r *core.LockedRow, err error) {
	if w, err = tx.store.checkWrite(scope, key, "", o, tx.store.now()); err == nil {
		err = tx.willWrite(w.Target)
	}
	if err == nil {
		r, err = tx.lock(w.RowKey)
	}
	return w, r, err
}

// lockForWrites locks a row for each write. The caller must leave none absent.
func (tx *Tx) lockForWrites(writes []core.Write) ([]*core.LockedRow, error) {
	keys := make([]core.RowKey, len(writes))
	for i, w := range writes {
		keys[i] = w.RowKey
		if err := tx.willWrite(w.Target); err != nil {
			return nil, err
		}
	}
	return tx.lockAll(keys)
}

// lock takes one row for the rest of the transaction, and keeps it absent if it is.
func (tx *Tx) lock(k core.RowKey) (*core.LockedRow, error) {
	rows, err := tx.lockAll([]core.RowKey{k})
	if err != nil {
		return nil, err
	}
	if rows[0].Draft.State() == core.Absent {
		err = tx.sql.KeepAbsent()
	}
	return rows[0], err
}

func (tx *Tx) lockPrefix(scope core.ScopeID, prefix string) (keys []core.RowKey, rows []*core.LockedRow, err error) {
	if _, err = tx.lockAll(nil); err == nil {
		keys, err = tx.sql.Keys(scope, prefix)
	}
	if err == nil {
		rows, err = tx.lockAll(keys)
	}
	return keys, rows, err
}

// lockAll returns a row for each key. It locks those that it lacks in one trip, together
// with the rows of the pending Sets, which it then applies.
func (tx *Tx) lockAll(keys []core.RowKey) ([]*core.LockedRow, error) {
	if err := tx.check(); err != nil {
		return nil, err
	}
	match, first := tx.store.family.match(), len(tx.keys)
	want := func(k core.RowKey) {
		if _, known := tx.rows[match.Canonical(k)]; !known {
			tx.rows[match.Canonical(k)], tx.keys = nil, append(tx.keys, k)
		}
	}
	for _, w := range tx.pending {
		want(w.RowKey)
	}
	for _, k := range keys {
		want(k)
	}
	if more := tx.keys[first:]; len(more) > 0 {
		rows, err := core.LockRows(tx.sql, more, tx.store.now(), func(i int) core.Cache { return tx.cacheOf(first + i) })
		if err != nil {
			return nil, tx.sql.Fail(err)
		}
		for i, r := range rows {
			tx.rows[match.Canonical(more[i])], tx.locked = r, append(tx.locked, r)
		}
	}
	for _, w := range tx.pending {
		_ = tx.rows[match.Canonical(w.RowKey)].Draft.Set(w) // a flat key's never fails
	}
	tx.pending = nil
	rows := make([]*core.LockedRow, len(keys))
	for i, k := range keys {
		rows[i] = tx.rows[match.Canonical(k)]
	}
	return rows, nil
}

func (tx *Tx) cacheOf(place int) core.Cache { return storeCache{tx.call.storeOf(tx.keys[place].Scope)} }

// renewExpired follows a caller's function, which may have made claims: see core.Tx.Renew.
func (tx *Tx) renewExpired() error {
	if _, err := tx.lockAll(nil); err != nil {
		return err
	}
	return tx.sql.Renew(slices.DeleteFunc(slices.Clone(tx.locked), func(r *core.LockedRow) bool { return !r.Draft.Live() })...)
}

// commit ends the transaction, and tells the caches what it has changed if that is known.
func (tx *Tx) commit() error {
	if _, err := tx.lockAll(nil); err != nil {
		return err
	}
	tx.written = core.BeginCommit(tx.keys, tx.locked, tx.store.family.match(), tx.cacheOf)
	err := tx.sql.Commit(tx.holds, tx.readHolds, tx.call.checkSessions)
	if errors.Is(err, ErrUnknownOutcome) {
		tx.lost = err
	} else {
		tx.written.End(err)
	}
	return err
}
