package databucket

import "context"

// Incr adds delta to an integer bucket and returns the sum, atomically across
// all zones. An absent or expired bucket counts as 0. A live one keeps its
// expiry: an [Expiry] applies only when Incr creates the bucket, which makes a
// daily counter one call. A JSON number under a nested key stays a number.
//
// Text that is no 64-bit integer is [ErrNotInteger], and overflow is
// [ErrInvalidValue]; both leave the bucket as it was. It costs what [Store.Set] does.
func (s *Store) Incr(ctx context.Context, scope Scope, key string, delta int64, opts ...WriteOption) (int64, error) {
	var sum int64
	err := s.writeValue(ctx, scope, key, "", opts, func(a attempt, w write) (after row, err error) {
		sum, after, err = s.repo.incr(ctx, a, w, delta)
		return after, err
	})
	if err != nil {
		return 0, keyError("incr", scope, key, err)
	}
	return sum, nil
}

// SetIfAbsent stores a value unless a live bucket exists. Of all the zones
// that try at once, exactly one wins. It costs one statement for a loaded
// owner, and otherwise two to win.
func (s *Store) SetIfAbsent(ctx context.Context, scope Scope, key, value string, opts ...WriteOption) (won bool, err error) {
	err = s.writeValue(ctx, scope, key, value, opts, func(a attempt, w write) (row, error) {
		return s.repo.modify(ctx, a, func(d *draft) error {
			_, exists := d.get(w.path)
			won = !exists
			if exists {
				return nil
			}
			return d.set(w)
		})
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
	err = s.writeValue(ctx, scope, key, new, opts, func(a attempt, w write) (after row, err error) {
		if a.blind() && !w.nested() && (old != new || s.table.inspected) {
			swapped, after, err = s.repo.swap(ctx, a, w, old)
			return after, err
		}
		return s.repo.modify(ctx, a, func(d *draft) error {
			value, exists := d.get(w.path)
			swapped = exists && value == old
			if !swapped {
				return nil
			}
			return d.set(w)
		})
	})
	return swapped && err == nil, keyError("compare and swap", scope, key, err)
}

// Take reads a bucket and deletes it. Of all the zones that try at once,
// exactly one gets the value. It costs one statement for a loaded owner, and
// otherwise two.
func (s *Store) Take(ctx context.Context, scope Scope, key string, opts ...DeleteOption) (value string, ok bool, err error) {
	err = s.remove(ctx, scope, key, opts, func(a attempt, t target) (row, error) {
		return s.repo.modify(ctx, a, func(d *draft) error {
			value, ok = d.take(t.path)
			return nil
		})
	})
	if err != nil {
		return "", false, keyError("take", scope, key, err)
	}
	return value, ok, nil
}
