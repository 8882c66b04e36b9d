package databucket

import (
	"context"

	"github.com/databucket/databucket/internal/intercept"
)

// Incr adds delta to an integer bucket and returns the sum, atomically across
// all zones. An absent or expired bucket counts as 0. A live one keeps its
// expiry: an [Expiry] applies only when Incr creates the bucket, which makes a
// daily counter one call. A JSON number under a nested key stays a number.
//
// Text that is no 64-bit integer is [ErrNotInteger], and overflow is
// [ErrInvalidValue]; both leave the bucket as it was. It costs what [Store.Set] does.
func (s *Store) Incr(ctx context.Context, scope Scope, key string, delta int64, opts ...WriteOption) (int64, error) {
	var sum int64
	err := s.writeValue(ctx, scope, key, "", opts, change{
		call: intercept.Incr,
		edit: func(d *draft, w write) (err error) {
			sum, err = d.incr(w, delta)
			return err
		},
		shortcut: func(a *attempt) (after row, done bool, err error) {
			sum, done, err = s.repo.incr(ctx, a, delta)
			return row{}, done, err
		},
	})
	if err != nil {
		return 0, keyError("incr", scope, key, err)
	}
	return sum, nil
}

// SetIfAbsent stores a value unless a live bucket exists. Of all the zones
// that try at once, exactly one wins. It costs one statement for a loaded
// owner, and otherwise two to win. An expiry that has passed is [ErrInvalidExpiry].
func (s *Store) SetIfAbsent(ctx context.Context, scope Scope, key, value string, opts ...WriteOption) (won bool, err error) {
	err = s.writeValue(ctx, scope, key, value, opts, change{
		call: intercept.SetIfAbsent,
		edit: func(d *draft, w write) error {
			_, exists := d.get(w.path)
			won = !exists
			if exists {
				return nil
			}
			// If a fixed time has passed during the call, the winner's row may have been purged.
			if !forWrite(opts).expiry.relative {
				if err := w.checkClaim(s.now()); err != nil {
					return err
				}
			}
			return d.set(w)
		},
	})
	return won && err == nil, keyError("set if absent", scope, key, err)
}

// CompareAndSwap is [Store.Set] if the bucket is live and holds exactly the
// bytes of old. An absent bucket matches nothing, not even "". A flat key costs
// one statement.
func (s *Store) CompareAndSwap(ctx context.Context, scope Scope, key, old, new string, opts ...WriteOption) (swapped bool, err error) {
	if err := s.table.text.checkValue(old); err != nil {
		return false, keyError("compare and swap", scope, key, err)
	}
	err = s.writeValue(ctx, scope, key, new, opts, change{
		call: intercept.CompareAndSwap,
		edit: func(d *draft, w write) error {
			value, exists := d.get(w.path)
			swapped = exists && value == old
			if !swapped {
				return nil
			}
			return d.set(w)
		},
		shortcut: func(a *attempt) (after row, done bool, err error) {
			// A caller's own pool may not count an UPDATE that changes nothing.
			if !a.blind() || old == new && !s.table.inspected {
				return row{}, false, nil
			}
			swapped, after, err = s.repo.swap(ctx, a, old)
			return after, true, err
		},
	})
	return swapped && err == nil, keyError("compare and swap", scope, key, err)
}

// Take reads a bucket and deletes it. Of all the zones that try at once,
// exactly one gets the value. It costs one statement for a loaded owner, and
// otherwise two.
func (s *Store) Take(ctx context.Context, scope Scope, key string, opts ...DeleteOption) (value string, ok bool, err error) {
	err = s.remove(ctx, scope, key, opts, change{
		call: intercept.Take,
		edit: func(d *draft, w write) error {
			value, ok = d.take(w.path)
			return nil
		},
	})
	if err != nil {
		return "", false, keyError("take", scope, key, err)
	}
	return value, ok, nil
}
