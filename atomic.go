package databucket

import (
	"context"

	"github.com/databucket/databucket/internal/core"
)

// Incr adds delta to an integer bucket and returns the sum, atomically across
// all zones. An absent or expired bucket counts as 0. A live one keeps its
// expiry: an [Expiry] applies only when Incr creates the bucket, which makes a
// daily counter one call. A JSON number under a nested key stays a number.
//
// Text that is no 64-bit integer is [ErrNotInteger], and overflow is
// [ErrInvalidValue]; both leave the bucket as it was. It costs what [Store.Set] does.
func (s *Store) Incr(ctx context.Context, scope Scope, key string, delta int64, opts ...WriteOption) (int64, error) {
	a := core.Attempt{Call: core.Incr, Delta: delta, Edit: func(a *core.Attempt, d *core.Draft) (err error) {
		a.Sum, err = d.Incr(a.Write, a.Delta)
		return err
	}}
	if err := s.write(ctx, scope, key, "", forWrite(opts), &a); err != nil {
		return 0, keyError("incr", scope, key, err)
	}
	return a.Sum, nil
}

// SetIfAbsent stores a value unless a live bucket exists. Of all the zones
// that try at once, exactly one wins. It costs one statement for a loaded
// owner, and otherwise two to win. An expiry that has passed is [ErrInvalidExpiry],
// also if it passes before the database has confirmed the claim.
func (s *Store) SetIfAbsent(ctx context.Context, scope Scope, key, value string, opts ...WriteOption) (won bool, err error) {
	var claim core.Row
	a := core.Attempt{Call: core.SetIfAbsent, Edit: func(a *core.Attempt, d *core.Draft) error {
		_, exists := d.Get(a.Path)
		if a.OK = !exists; exists {
			return nil
		}
		// If the time has passed during the call, the winner's row may have been purged.
		err := core.CheckClaim(a.Row(), s.now())
		if err == nil {
			err = d.Set(a.Write)
		}
		claim = core.Stored("", d.Expires())
		return err
	}}
	if err = s.write(ctx, scope, key, value, forWrite(opts), &a); err == nil && a.OK {
		err = core.CheckClaim(claim, s.now()) // or else another zone may have won by now
	}
	return a.OK && err == nil, keyError("set if absent", scope, key, err)
}

// CompareAndSwap is [Store.Set] if the bucket is live and has exactly the
// bytes of old. An absent bucket matches nothing, not even "". A flat key costs
// one statement.
func (s *Store) CompareAndSwap(ctx context.Context, scope Scope, key, old, new string, opts ...WriteOption) (swapped bool, err error) {
	a := core.Attempt{Call: core.CompareAndSwap, Old: old, Edit: func(a *core.Attempt, d *core.Draft) error {
		value, exists := d.Get(a.Path)
		if a.OK = exists && value == a.Old; !a.OK {
			return nil
		}
		return d.Set(a.Write)
	}}
	if err = s.table().Charsets.CheckValue(old); err == nil {
		err = s.write(ctx, scope, key, new, forWrite(opts), &a)
	}
	return a.OK && err == nil, keyError("compare and swap", scope, key, err)
}

// Take reads a bucket and deletes it. Of all the zones that try at once,
// exactly one gets the value. It costs one statement for a loaded owner, and
// otherwise two.
func (s *Store) Take(ctx context.Context, scope Scope, key string, opts ...DeleteOption) (value string, ok bool, err error) {
	err = s.write(ctx, scope, key, "", forDelete(opts), &core.Attempt{Call: core.Take, Edit: func(a *core.Attempt, d *core.Draft) error {
		value, ok = d.Take(a.Path)
		return nil
	}})
	if err != nil {
		return "", false, keyError("take", scope, key, err)
	}
	return value, ok, nil
}
