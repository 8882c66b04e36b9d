package databucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

// Once is [Store.Transact], unless the bucket receipt is live. It stores that
// bucket in the same transaction, with the expiry that opts give. ran is true
// for exactly the one call whose fn committed. Deleting the receipt lets fn run again.
//
// That makes it safe to repeat, so after a lost reply Once looks at the receipt
// to learn what happened. It is [ErrUnknownOutcome] only if the database stays
// away for the timeout, ctx ends, or the receipt's time is up and it may have
// been purged or reused. While the receipt would be live, calling again is safe.
//
// It refuses a receipt that could not do its job. One that the table takes for
// another, as most take "Ab3" for "aB3", or that has members of its own, is
// [ErrInvalidKey]. One whose expiry has passed, or that is nested in a row which
// expires, is [ErrInvalidExpiry].
func (s *Store) Once(ctx context.Context, scope Scope, receipt string, fn func(*Tx) error, opts ...WriteOption) (ran bool, err error) {
	return s.newTxCall().once(ctx, scope, receipt, fn, forWrite(opts))
}

func (c *txCall) once(ctx context.Context, scope Scope, receipt string, fn func(*Tx) error, o writeOptions) (ran bool, err error) {
	once := onceCall{txCall: c, expiry: o.expiry, fn: fn}
	err = c.call(ctx, func() (err error) {
		now := c.store.now()
		// The receipt's value tells this call's commit from any other's.
		if once.receipt, err = c.store.checkWrite(scope, receipt, rand.Text(), o, now); err != nil {
			return err
		}
		if fn == nil {
			return errNilFunction
		}
		if err := core.CheckClaim(once.receipt.Row(), now); err != nil {
			return err
		}
		if !o.unheld && len(c.holdsOn(scope.of)) == 0 {
			if err := c.storeOf(scope.of).checkHolds(scope.of, nil); err != nil {
				return err
			}
		}
		c.behind = append(c.behind, scope.of)
		return once.runUntilKnown(ctx)
	})
	return once.ran && err == nil, functionError("once "+scope.String()+" "+core.Quote(receipt), err, once.own)
}

// A onceCall is one call of Once.
type onceCall struct {
	*txCall
	receipt core.Write
	expiry  Expiry
	fn      func(*Tx) error

	// These are of its last run.
	ran bool
	own error // what fn returned
}

var errNeverArrived = fmt.Errorf("gave up on commits that did not arrive: %w", context.DeadlineExceeded)

func (c *onceCall) runUntilKnown(ctx context.Context) error {
	var giveUp time.Time
	for {
		arrived := true
		err := c.run(ctx, c.pay, func(lost error) error {
			if giveUp.IsZero() {
				giveUp = time.Now().Add(c.store.timeout())
			}
			committed, err := c.findOutcome(ctx, lost, giveUp)
			if arrived = committed || err != nil; !arrived {
				return errNeverArrived
			}
			return err
		})
		if arrived || time.Now().After(giveUp) {
			return err
		}
	}
}

// pay runs fn and stores the receipt, unless that is live.
func (c *onceCall) pay(tx *Tx) error {
	c.ran, c.own = false, nil
	r, err := tx.lock(c.receipt.RowKey)
	if err == nil {
		err = cmp.Or(tx.sql.Renew(r), c.checkRow(r))
	}
	if err != nil {
		return err
	}
	if _, exists := r.Draft.Get(c.receipt.Path); exists {
		return nil
	}
	// A fixed time may have passed during a retry, or the wait for the row. An
	// earlier call's receipt may then have been purged.
	if err := cmp.Or(c.setExpiry(), tx.willWrite(c.receipt.Target)); err != nil {
		return err
	}
	if c.own = c.fn(tx); c.own != nil {
		return c.own
	}
	// A TTL counts from now, so that a slow fn cannot use it up.
	if err := cmp.Or(tx.renewExpired(), c.checkRow(r), c.setExpiry()); err != nil {
		return err
	}
	c.receipt.Keep, c.ran = false, true
	return r.Draft.Set(c.receipt)
}

func (c *onceCall) setExpiry() (err error) {
	now := c.store.now()
	if c.receipt.Expires, err = c.expiry.column(now); err != nil {
		return err
	}
	return core.CheckClaim(c.receipt.Row(), now)
}

// checkRow refuses a row in which the receipt would be mistaken for another, or would not last.
func (c *onceCall) checkRow(r *core.LockedRow) error {
	switch d, want := &r.Draft, c.receipt; {
	case !d.Live():
	case r.Key.Key != want.Key:
		return fmt.Errorf("%w: the table takes it for the stored key %s; use receipts that differ in more than case and accents, such as hexadecimal ids",
			ErrInvalidKey, core.Quote(r.Key.Key))
	case d.HasMembers(want.Path):
		return fmt.Errorf("%w: it is a JSON object and no receipt; choose another key, or a path within this one", ErrInvalidKey)
	case want.Nested() && d.Expires() != 0:
		return fmt.Errorf("%w: the receipt would go when its row, %s, expires; give it a flat key, or a row that never expires", ErrInvalidExpiry, core.Quote(want.Key))
	}
	return nil
}

// findOutcome finds out whether a commit happened whose reply was lost. That commit
// has the receipt locked, so once the lock is ours it has either happened or never will.
func (c *onceCall) findOutcome(ctx context.Context, lost error, giveUp time.Time) (committed bool, err error) {
	look := func(tx core.Tx) error {
		rows, err := tx.Lock([]core.RowKey{c.receipt.RowKey}, 0) // at a time when nothing has expired
		if err != nil {
			return err
		}
		value, _ := rows[0].Draft.Get(c.receipt.Path)
		if committed = value == c.receipt.Value; !committed {
			tx.Fence()
		}
		return tx.Commit(nil, nil, func() error { return nil })
	}
	for pause := time.Millisecond; c.store.background.Transact(ctx, look) != nil && !committed; pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(giveUp) || sqlconn.Sleep(ctx, pause) != nil {
			return false, lost
		}
	}
	// Without our value in it, the row proves that nothing committed only if our receipt
	// would still be live. The extra second allows for another zone's clock.
	if !committed && !c.receipt.Row().Live(c.store.now()+1) {
		return false, fmt.Errorf("the receipt has expired, so it cannot tell whether the function committed: %w", lost)
	}
	return committed, nil
}
