package databucket

import (
	"context"
	"fmt"
	"strconv"
)

// Incr adds delta to an integer bucket and returns the sum, atomically across
// all zones. An absent or expired bucket counts as 0. A live one keeps its
// expiry: an [Expiry] applies only when Incr creates the bucket, which makes a
// daily counter one call.
//
// Text that is no 64-bit integer is [ErrNotInteger], and overflow is
// [ErrInvalidValue]; both leave the bucket as it was. A plain key costs one
// statement.
func (s *Store) Incr(ctx context.Context, scope Scope, key string, delta int64, opts ...WriteOption) (int64, error) {
	var sum int64
	var done bool
	w, err := s.checkWrite(scope, key, strconv.FormatInt(delta, 10), forWrite(opts))
	if err == nil && !w.nested() {
		err = s.writeThrough(w.rowKey, func() (r row, err error) {
			sum, done, r, err = s.repo.incr(ctx, w, delta)
			return r, err
		})
	}
	if err == nil && !done {
		err = s.transact(ctx, func(tx *Tx) (err error) {
			sum, err = tx.incr(w, delta)
			return err
		})
	}
	if err != nil {
		return 0, keyError("incr", scope, key, err)
	}
	return sum, nil
}

func (tx *Tx) incr(w write, delta int64) (int64, error) {
	text, ok, err := tx.get(w.target)
	if err != nil {
		return 0, err
	}
	var n int64
	if ok {
		if n, err = strconv.ParseInt(text, 10, 64); err != nil {
			return 0, fmt.Errorf("%w: it holds %s", ErrNotInteger, quote(text))
		}
	}
	if low, high := addable(delta); n < low || n > high {
		return 0, fmt.Errorf("%w: %d + %d overflows 64 bits", ErrInvalidValue, n, delta)
	}
	w.value, w.keep = strconv.FormatInt(n+delta, 10), true
	if err := tx.set(w); err != nil {
		return 0, err
	}
	return n + delta, nil
}

// SetIfAbsent stores a value unless a live bucket exists. Of all the zones
// that try at once, exactly one wins. A plain key costs one statement.
func (s *Store) SetIfAbsent(ctx context.Context, scope Scope, key, value string, opts ...WriteOption) (won bool, err error) {
	w, err := s.checkWrite(scope, key, value, forWrite(opts))
	switch {
	case err != nil:
	case w.nested():
		won, err = s.setIf(ctx, w, func(_ string, ok bool) bool { return !ok })
	default:
		err = s.writeThrough(w.rowKey, func() (r row, err error) {
			if won, err = s.repo.claim(ctx, w); won {
				r = w.row()
			}
			return r, err
		})
	}
	return won, keyError("set if absent", scope, key, err)
}

// CompareAndSwap is [Store.Set] if the bucket is live and holds exactly the
// bytes of old. An absent bucket matches nothing, not even "". A plain key
// costs one statement.
func (s *Store) CompareAndSwap(ctx context.Context, scope Scope, key, old, new string, opts ...WriteOption) (swapped bool, err error) {
	w, err := s.checkWrite(scope, key, new, forWrite(opts))
	if err == nil {
		err = s.table.checkValue(old)
	}
	switch {
	case err != nil:
	case w.nested():
		swapped, err = s.setIf(ctx, w, func(value string, ok bool) bool { return ok && value == old })
	default:
		err = s.writeThrough(w.rowKey, func() (r row, err error) {
			if swapped, err = s.repo.swap(ctx, w, old); swapped && !w.keep {
				r = w.row()
			}
			return r, err
		})
	}
	return swapped, keyError("compare and swap", scope, key, err)
}

func (s *Store) setIf(ctx context.Context, w write, condition func(value string, ok bool) bool) (met bool, err error) {
	err = s.transact(ctx, func(tx *Tx) error {
		value, ok, err := tx.get(w.target)
		if met = err == nil && condition(value, ok); met {
			return tx.set(w)
		}
		return err
	})
	return met && err == nil, err
}

// Take reads a bucket and deletes it. Of all the zones that try at once,
// exactly one gets the value.
func (s *Store) Take(ctx context.Context, scope Scope, key string, opts ...DeleteOption) (value string, ok bool, err error) {
	t, err := s.checkKey(scope, key, forDelete(opts).literal)
	if err == nil {
		value, ok, err = s.take(ctx, t)
	}
	return value, ok, keyError("take", scope, key, err)
}

func (s *Store) take(ctx context.Context, t target) (value string, ok bool, err error) {
	err = s.transact(ctx, func(tx *Tx) (err error) {
		value, ok, err = tx.take(t)
		return err
	})
	if err != nil {
		return "", false, err
	}
	return value, ok, nil
}
