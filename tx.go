package databucket

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/txlink"
)

// A Tx reads and writes within [Store.Transact] or [Store.Once]. It always asks
// the database, and sees its own writes. It is for one goroutine, and only
// until the function returns.
type Tx struct {
	store *Store
	sql   *transaction // nil once the function has returned
	rows  map[rowKey]*lockedRow

	view *holdView
	// The commit checks holds. It checks readHolds too, unless it changes nothing.
	holds, readHolds []*hold
	touched          map[scopeUse]struct{}

	gaps []rowKey // to fill once the transaction has ended

	link       *forkLink    // nil, unless a script runs it
	forkCommit forkRequests // the other stores' parts in its commit
}

type scopeUse struct {
	scope  Scope
	writes bool
}

// Transact runs fn as one serializable transaction over any keys and scopes,
// absent ones included. If fn returns nil, all its writes commit, and only
// then reach the cache, together. If it returns an error or panics, none do.
// Once a statement has failed nothing commits, whatever fn returns, and the
// error has both that failure and fn's own.
//
// After a conflict, or a long wait for a lock, fn runs again from the start. So
// it must have no other effects that cannot be repeated. Every key it touches
// stays locked until it returns: keep it short, and use the Tx, not the Store,
// inside it.
//
// If it commits anything, it depends on this store's hold on every owner that it
// reads or writes. See [Store.Acquire] and [Tx.RequireHold].
func (s *Store) Transact(ctx context.Context, fn func(*Tx) error) error {
	if fn == nil && !s.closed.Load() {
		return opError("transact", errNilFunction)
	}
	var own error
	err := s.transact(ctx, func(tx *Tx) error {
		tx.sql.mayStay = tx.placeholderMayStay
		own = fn(tx)
		return own
	})
	return txError("transact", err, own)
}

var errNilFunction = errors.New("the function is nil")

// txError returns a function's own error as it is, if nothing else went wrong.
func txError(op string, err, own error) error {
	if errors.Is(own, err) {
		return own
	}
	return opError(op, err)
}

func (s *Store) transact(ctx context.Context, fn func(*Tx) error) error {
	return s.call(func() error {
		view := s.cache.viewHolds()
		defer view.close()
		_, err := s.runTx(ctx, view, fn)
		return err
	})
}

// A lostCommit is a commit of unknown outcome. A function's own error never makes
// one, whatever that error wraps.
type lostCommit struct {
	err     error
	request *request // for cache.confirm
	forks   forkRequests
}

// runTx runs fn in a transaction. lost is nil unless its outcome is unknown.
func (s *Store) runTx(ctx context.Context, view *holdView, fn func(*Tx) error) (lost *lostCommit, err error) {
	if mock, ok := s.backend.(*standIn); ok {
		fn = mock.around(fn)
	}
	var gaps []rowKey
	var forks forkRequests
	link := txlink.From[Store, Scope, Bucket](ctx)
	err = s.repo.transact(ctx, func(t *transaction) (err error) {
		tx := &Tx{store: s, sql: t, rows: map[rowKey]*lockedRow{}, view: view, touched: map[scopeUse]struct{}{}, link: link}
		if link != nil {
			link.Reader = txReader{tx}
		}
		defer func() { tx.sql, gaps, forks = nil, append(gaps, tx.gaps...), tx.forkCommit }()
		if err := fn(tx); err != nil {
			tx.commitOnlyPlaceholders()
			return err
		}
		request, err := tx.commit()
		if errors.Is(err, ErrUnknownOutcome) {
			lost = &lostCommit{err, request, tx.forkCommit}
		}
		return err
	})
	if lost == nil {
		s.fillGaps(ctx, gaps)
		forks.fillGaps(ctx)
	}
	reportLostHold(link, err)
	return lost, err
}

// placeholderMayStay is for functions that may leave a key absent, time after
// time. It is false where a C++ zone may have the owner. That zone may have cached
// the key as absent, and its INSERT would then fail on our placeholder.
func (tx *Tx) placeholderMayStay(scope Scope) bool {
	return scope.kind == KindGlobal || scope.kind == KindNPC || cmp.Or(tx.forkOf(scope), tx.store).cache.isFilled(scope)
}

// commit ends the transaction, and tells the cache what it has changed.
func (tx *Tx) commit() (*request, error) {
	var keys []rowKey
	var rows []row
	match := tx.store.table.match
	for k, r := range tx.rows {
		// The cache has no use for a placeholder whose key is not ASCII.
		if r.changed() || tx.sql.keepsPlaceholder(r) && match.isASCII(k.key) {
			if k == match.canonical(r.key) {
				k = r.key // as a new row is spelled
			}
			keys, rows = append(keys, k), append(rows, tx.sql.after(r))
		}
	}
	// The rows stay locked until the commit, so the request need begin no sooner.
	request := tx.store.cache.beginWrite(keys...)
	tx.forkCommit = tx.beginInForks(keys, (*cache).beginWrite)
	err := tx.sql.finish(tx.holds, tx.readHolds)
	if err != nil {
		rows = nil
	}
	tx.gaps = append(tx.gaps, tx.store.cache.finish(request, rows, err)...)
	tx.forkCommit.finish(rows, err)
	return request, err
}

// commitOnlyPlaceholders follows a function that has failed. The buckets are not
// written yet, so unless the game's SQL has run, the placeholders can commit alone.
func (tx *Tx) commitOnlyPlaceholders() {
	t := tx.sql
	for _, r := range t.rows {
		r.draft.replace(r.before)
	}
	if !t.mustCommit && t.conn.Err() == nil && t.ctx.Err() == nil && slices.ContainsFunc(t.rows, t.keepsPlaceholder) {
		tx.holds = nil
		_, _ = tx.commit() // t.conn keeps any failure
	}
}

func (tx *Tx) check() error {
	if tx.sql == nil {
		return fmt.Errorf("the transaction is %w", ErrClosed)
	}
	return tx.sql.conn.Err()
}

// lock takes one row for the rest of the transaction, present or not.
func (tx *Tx) lock(k rowKey) (*lockedRow, error) {
	if err := tx.check(); err != nil {
		return nil, err
	}
	if r := tx.rows[tx.store.table.match.canonical(k)]; r != nil {
		return r, nil
	}
	rows, err := tx.lockAll([]rowKey{k}, true)
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// lockAll also tells the cache what the rows held, which is true whether or not
// the transaction commits.
func (tx *Tx) lockAll(keys []rowKey, reserve bool) ([]*lockedRow, error) {
	forks := tx.beginInForks(keys, (*cache).beginRead)
	cache := &tx.store.cache
	request := cache.beginRead(keys...)
	rows, err := tx.sql.lock(keys, reserve, tx.store.now())
	if err != nil {
		cache.finish(request, nil, err)
		forks.finish(nil, err)
		return nil, err
	}
	before := make([]row, len(rows))
	for i, r := range rows {
		tx.rows[cache.match.canonical(keys[i])], before[i] = r, r.before
	}
	cache.finish(request, before, nil)
	forks.finish(before, nil)
	return rows, nil
}

// lockForWrite is lock for a row whose owner's holds the commit must check.
func (tx *Tx) lockForWrite(t target) (*lockedRow, error) {
	if err := tx.willWrite(t); err != nil {
		return nil, err
	}
	return tx.lock(t.rowKey)
}

// lockForWrites locks a row for each write. The caller must leave none absent.
func (tx *Tx) lockForWrites(writes []write) ([]*lockedRow, error) {
	keys := make([]rowKey, len(writes))
	for i, w := range writes {
		keys[i] = w.rowKey
		if err := tx.willWrite(w.target); err != nil {
			return nil, err
		}
	}
	return tx.lockAll(keys, false)
}

// willWrite makes the transaction depend on the holds that a write needs.
func (tx *Tx) willWrite(t target) error {
	if err := tx.check(); err != nil || t.unheld || !tx.isFirstUse(scopeUse{t.scope, true}) {
		return err
	}
	holds := tx.holdsOn(t.scope)
	tx.holds = append(tx.holds, holds...)
	return tx.sql.conn.Fail(tx.store.settings.checkWritable(t.scope, holds))
}

// willRead makes whatever the transaction commits depend on the holds on an owner.
func (tx *Tx) willRead(t target) error {
	if err := tx.check(); err != nil || t.unheld || !tx.isFirstUse(scopeUse{t.scope, false}) {
		return err
	}
	holds := tx.holdsOn(t.scope)
	tx.readHolds = append(tx.readHolds, holds...)
	if !tx.store.settings.needsHold(t.scope) {
		return nil
	}
	return tx.sql.conn.Fail(requireHeld(t.scope, holds))
}

func (tx *Tx) isFirstUse(use scopeUse) bool {
	_, seen := tx.touched[use]
	tx.touched[use] = struct{}{}
	return !seen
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
		holds, err := tx.holdsOn(scope), checkCacheable(scope)
		if err == nil {
			err = requireHeld(scope, holds)
		}
		if err != nil {
			return opError("require hold "+scope.String(), tx.sql.conn.Fail(err))
		}
		tx.holds = append(tx.holds, holds...)
	}
	return nil
}

// Get is [Store.Get] within the transaction.
func (tx *Tx) Get(scope Scope, key string, opts ...ReadOption) (value string, ok bool, err error) {
	o := forRead(opts)
	t, err := tx.store.table.text.checkKey(scope, key, o)
	if err == nil && o.cachedOnly {
		err = ErrNotCached
	}
	if err == nil {
		err = tx.willRead(t)
	}
	var r *lockedRow
	if err == nil {
		r, err = tx.lock(t.rowKey)
	}
	if err != nil {
		return "", false, keyError("get", scope, key, err)
	}
	value, ok = r.draft.get(t.path)
	return value, ok, nil
}

// Set is [Store.Set] within the transaction.
func (tx *Tx) Set(scope Scope, key, value string, opts ...WriteOption) error {
	w, err := tx.store.table.text.checkWrite(scope, key, value, forWrite(opts), tx.store.now())
	if err == nil {
		err = tx.set(w)
	}
	return keyError("set", scope, key, err)
}

func (tx *Tx) set(w write) error {
	r, err := tx.lockForWrite(w.target)
	if err != nil {
		return err
	}
	return r.draft.set(w)
}

// Delete is [Store.Delete] within the transaction.
func (tx *Tx) Delete(scope Scope, key string, opts ...DeleteOption) (existed bool, err error) {
	t, err := tx.store.table.text.checkKey(scope, key, forDelete(opts))
	var r *lockedRow
	if err == nil {
		r, err = tx.lockForWrite(t)
	}
	if err == nil {
		_, existed = r.draft.take(t.path)
	}
	return existed, keyError("delete", scope, key, err)
}

// Incr is [Store.Incr] within the transaction.
func (tx *Tx) Incr(scope Scope, key string, delta int64, opts ...WriteOption) (sum int64, err error) {
	w, err := tx.store.table.text.checkWrite(scope, key, "", forWrite(opts), tx.store.now())
	var r *lockedRow
	if err == nil {
		r, err = tx.lockForWrite(w.target)
	}
	if err == nil {
		sum, err = r.draft.incr(w, delta)
	}
	return sum, keyError("incr", scope, key, err)
}

// Exec runs a statement on the game's own InnoDB tables, in this transaction.
// It commits with the buckets, or alone if there are none. If it loses a
// deadlock the function runs again, and after any other failure nothing commits.
//
// Never send DDL, COMMIT, ROLLBACK, LOCK TABLES or SET, which end the
// transaction or outlive it, nor a write to data_buckets, which the cache and
// the holds would miss. On a store from [Open], RowsAffected counts the rows
// that an UPDATE matched, changed or not.
func (tx *Tx) Exec(query string, args ...any) (sql.Result, error) {
	var result sql.Result
	err := tx.runSQL(func(t *transaction) (err error) {
		result, err = t.conn.Exec(t.ctx, query, args...)
		return err
	})
	return result, opError("exec", err)
}

// Select is sqlx's Select in this transaction: it scans a query's rows into
// dest, a pointer to a slice. The rules of [Tx.Exec] apply. It locks nothing
// unless the query says so: read what decides a write with FOR UPDATE.
func (tx *Tx) Select(dest any, query string, args ...any) error {
	return opError("select", tx.runSQL(func(t *transaction) error {
		to := reflect.ValueOf(dest)
		if to.Kind() != reflect.Pointer || to.IsNil() {
			return t.conn.Fail(fmt.Errorf("dest is %T, not a pointer to a slice", dest))
		}
		// The query may outlive this call, and so must not have dest itself.
		rows, err := sqlconn.Read(t.ctx, t.conn, func(q sqlconn.Reader) (reflect.Value, error) {
			rows := reflect.New(to.Type().Elem())
			return rows, q.Select(rows.Interface(), query, args...)
		})
		if err == nil {
			to.Elem().Set(rows.Elem())
		}
		return err
	}))
}

func (tx *Tx) runSQL(statement func(*transaction) error) error {
	if err := tx.check(); err != nil {
		return err
	}
	if mock := tx.store.settings.mock; mock != nil {
		defer mock.PassSQL()()
	}
	tx.sql.mustCommit = true // the statement may change anything
	err := statement(tx.sql)
	tx.sql.callerSQLFailed = err != nil
	return err
}
