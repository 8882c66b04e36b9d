package databucket

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A Tx reads and writes within [Store.Transact] or [Store.Once]. It always asks
// the database, and sees its own writes. It is for one goroutine, and only
// until the function returns.
type Tx struct {
	store *Store
	sql   *transaction // nil once the function has returned
	rows  map[rowKey]*lockedRow

	view    *holdView
	written map[Scope]struct{}
	holds   []*hold // on the scopes written
	ranSQL  bool    // the game's own, which may have changed anything
	recache []Scope // loaded owners to read again afterwards
}

// Transact runs fn as one serializable transaction over any keys and scopes,
// absent ones included. If fn returns nil, all its writes commit, and only
// then reach the cache, together. If it returns an error or panics, none do.
// Once a statement has failed nothing commits, whatever fn returns, and the
// error has both that failure and fn's own.
//
// After a conflict fn runs again from the start, so it must have no other
// effects that cannot be repeated. Every key it touches stays locked until it
// returns: keep it short, and use the Tx, not the Store, inside it.
func (s *Store) Transact(ctx context.Context, fn func(*Tx) error) error {
	if fn == nil && !s.closed.Load() {
		return opError("transact", errNilFunction)
	}
	var own error
	err := s.transact(ctx, func(tx *Tx) error {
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

// Once is [Store.Transact], unless the bucket receipt is live. It stores that
// bucket in the same transaction, with the expiry that opts give. ran is true
// for exactly the one call whose fn committed.
//
// That makes it safe to repeat, so Once settles a lost reply itself. Only if the
// database stays away for the timeout, or ctx ends, is it [ErrUnknownOutcome],
// and then calling again is safe.
func (s *Store) Once(ctx context.Context, scope Scope, receipt string, fn func(*Tx) error, opts ...WriteOption) (ran bool, err error) {
	// The receipt's value tells this call's commit from any other's.
	w, err := s.table.text.checkWrite(scope, receipt, rand.Text(), forWrite(opts), s.now())
	if fn == nil {
		err = errNilFunction
	}
	if err != nil {
		return false, keyError("once", scope, receipt, err)
	}
	var own error
	committed := false // as the receipt shows, after a lost reply
	err = s.call(func() error {
		view := s.cache.viewHolds()
		defer view.close()
		return s.settle(ctx, view, w.rowKey, func(tx *Tx, r *lockedRow) error {
			own = nil
			ignoringExpiry := draft{base: r.before}
			if value, _ := ignoringExpiry.get(w.path); value == w.value {
				committed = true
				return nil
			}
			_, exists := r.draft.get(w.path)
			ran = !exists
			if exists {
				return nil
			}
			own = fn(tx)
			if own != nil {
				return own
			}
			return tx.set(w)
		})
	})
	if committed {
		return true, nil
	}
	return ran && err == nil, txError("once "+scope.String()+" "+quote(receipt), err, own)
}

// settle runs body with a row locked, and again after a commit of unknown
// outcome. That commit has the same row locked, so once the lock is ours it has
// either happened, which body will see, or never will.
func (s *Store) settle(ctx context.Context, view *holdView, k rowKey, body func(*Tx, *lockedRow) error) error {
	var doubt error
	var unconfirmed *request
	var giveUp time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		request, err := s.runTx(ctx, view, func(tx *Tx) error {
			r, err := tx.lock(k)
			if err != nil {
				return err
			}
			if doubt != nil {
				tx.recache, doubt = s.cache.confirm(unconfirmed), nil
			}
			return body(tx, r)
		})
		if errors.Is(err, ErrUnknownOutcome) {
			doubt, unconfirmed = err, request
		}
		if doubt == nil {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(s.repo.db.pool.Timeout())
		}
		if time.Now().After(giveUp) || sqlconn.Sleep(ctx, pause) != nil {
			return doubt
		}
	}
}

func (s *Store) transact(ctx context.Context, fn func(*Tx) error) error {
	return s.call(func() error {
		view := s.cache.viewHolds()
		defer view.close()
		_, err := s.runTx(ctx, view, fn)
		return err
	})
}

// runTx also returns the cache's request for the last commit that it tried.
func (s *Store) runTx(ctx context.Context, view *holdView, fn func(*Tx) error) (commit *request, err error) {
	var reread []Scope
	err = s.repo.transact(ctx, func(t *transaction) error {
		tx := &Tx{store: s, sql: t, rows: map[rowKey]*lockedRow{}, view: view, written: map[Scope]struct{}{}}
		defer func() { tx.sql, reread = nil, append(reread, tx.recache...) }()
		if err := fn(tx); err != nil {
			return err
		}
		var keys []rowKey
		var rows []row
		for k, r := range tx.rows {
			if r.changed() {
				keys, rows = append(keys, k), append(rows, r.draft.row())
			}
		}
		// The rows stay locked until the commit, so the request need begin no sooner.
		commit = s.cache.beginWrite(keys...)
		err := t.finish(tx.holds, tx.ranSQL)
		if err != nil {
			rows = nil
		}
		tx.recache = append(tx.recache, s.cache.finish(commit, rows, err)...)
		return err
	})
	if !errors.Is(err, ErrUnknownOutcome) {
		s.recache(ctx, reread)
	}
	return commit, err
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
	cache := &tx.store.cache
	request := cache.beginRead(keys...)
	rows, err := tx.sql.lock(keys, reserve, tx.store.now())
	if err != nil {
		cache.finish(request, nil, err)
		return nil, err
	}
	before := make([]row, len(rows))
	for i, r := range rows {
		tx.rows[cache.match.canonical(keys[i])], before[i] = r, r.before
	}
	cache.finish(request, before, nil)
	return rows, nil
}

// lockForWrite is lock for a row whose owner's holds the commit must check.
func (tx *Tx) lockForWrite(k rowKey) (*lockedRow, error) {
	if err := tx.willWrite(k.scope); err != nil {
		return nil, err
	}
	return tx.lock(k)
}

// lockForWrites locks a row for each write. The caller must leave none absent.
func (tx *Tx) lockForWrites(writes []write) ([]*lockedRow, error) {
	keys := make([]rowKey, len(writes))
	for i, w := range writes {
		keys[i] = w.rowKey
		if err := tx.willWrite(w.scope); err != nil {
			return nil, err
		}
	}
	return tx.lockAll(keys, false)
}

func (tx *Tx) willWrite(scope Scope) error {
	if err := tx.check(); err != nil {
		return err
	}
	if _, known := tx.written[scope]; known || !scope.CanCache() {
		return nil
	}
	tx.written[scope] = struct{}{}
	holds := tx.view.holdsOn(scope)
	for _, h := range holds {
		if !slices.Contains(tx.holds, h) {
			tx.holds = append(tx.holds, h)
		}
	}
	return tx.sql.conn.Fail(knownLost(holds))
}

// Get is [Store.Get] within the transaction.
func (tx *Tx) Get(scope Scope, key string, opts ...ReadOption) (value string, ok bool, err error) {
	o := forRead(opts)
	t, err := tx.store.table.text.checkKey(scope, key, o)
	if err == nil && o.cachedOnly {
		err = ErrNotCached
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
	r, err := tx.lockForWrite(w.rowKey)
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
		r, err = tx.lockForWrite(t.rowKey)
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
		r, err = tx.lockForWrite(w.rowKey)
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
	tx.ranSQL = true
	err := statement(tx.sql)
	tx.sql.foreign = err != nil
	return err
}
