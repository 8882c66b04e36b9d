package databucket

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// Once is [Store.Transact], unless the bucket receipt is live. It stores that
// bucket in the same transaction, with the expiry that opts give. ran is true
// for exactly the one call whose fn committed. An expiry that has passed is
// [ErrInvalidExpiry]. Deleting the receipt lets fn run again.
//
// That makes it safe to repeat, so after a lost reply Once looks at the receipt
// to learn what happened. It is [ErrUnknownOutcome] only if the database stays
// away for the timeout, ctx ends, or the receipt's time is up and it may have
// been purged or reused. While the receipt would be live, calling again is safe.
func (s *Store) Once(ctx context.Context, scope Scope, receipt string, fn func(*Tx) error, opts ...WriteOption) (ran bool, err error) {
	options, now := forWrite(opts), s.now()
	// The receipt's value tells this call's commit from any other's.
	w, err := s.table.text.checkWrite(scope, receipt, rand.Text(), options, now)
	if err == nil {
		err = w.checkClaim(now)
	}
	if fn == nil {
		err = errNilFunction
	}
	if err != nil {
		return false, keyError("once", scope, receipt, err)
	}
	call := onceCall{store: s, receipt: w, expiry: options.expiry, fn: fn}
	err = s.call(func() error { return call.run(ctx) })
	return call.ran && err == nil, txError("once "+scope.String()+" "+quote(receipt), err, call.own)
}

// A onceCall is one call of Once.
type onceCall struct {
	store   *Store
	receipt write
	expiry  Expiry
	fn      func(*Tx) error

	// These are of its last transaction.
	ran     bool
	own     error     // what fn returned
	written lockedRow // the receipt's row
}

func (c *onceCall) run(ctx context.Context) error {
	s, scope := c.store, c.receipt.scope
	view := s.cache.viewHolds()
	defer view.close()
	if !c.receipt.unheld && s.settings.needsHold(scope) && len(view.holdsOn(scope)) == 0 {
		return notHeldError{scope}
	}
	var giveUp time.Time
	for {
		lost, err := s.runTx(ctx, view, c.pay)
		if lost == nil {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(s.repo.db.pool.Timeout())
		}
		committed, err := c.retryUntilKnown(ctx, view, lost, giveUp)
		if committed || err != nil {
			return err
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("gave up on commits that did not arrive: %w", context.DeadlineExceeded)
		}
	}
}

// pay runs fn and stores the receipt, unless that is live.
func (c *onceCall) pay(tx *Tx) error {
	c.ran, c.own, tx.sql.mayStay = false, nil, tx.placeholderMayStay
	r, err := tx.lock(c.receipt.rowKey)
	if err != nil {
		return err
	}
	if _, exists := r.draft.get(c.receipt.path); exists {
		return nil
	}
	// A fixed time may have passed during a retry, or the wait for the row. An
	// earlier call's receipt may then have been purged.
	now := c.store.now()
	if c.receipt.expires, err = c.expiry.column(now); err != nil {
		return err
	}
	if err := c.receipt.checkClaim(now); err != nil {
		return err
	}
	if err := tx.willWrite(c.receipt.target); err != nil {
		return err
	}
	if c.own = c.fn(tx); c.own != nil {
		return c.own
	}
	// A TTL counts from now, so that a slow fn cannot use it up.
	if c.receipt.expires, err = c.expiry.column(c.store.now()); err != nil {
		return err
	}
	err = r.draft.set(c.receipt)
	c.ran, c.written = true, *r
	return err
}

// retryUntilKnown finds out whether a commit happened whose reply was lost. That
// commit has the receipt's row locked, so once the lock is ours it has either
// happened or never will.
func (c *onceCall) retryUntilKnown(ctx context.Context, view *holdView, lost *lostCommit, giveUp time.Time) (committed bool, err error) {
	s := c.store
	var found lockedRow
	look := func(tx *Tx) error {
		rows, err := tx.sql.lock([]rowKey{c.receipt.rowKey}, true, 0) // past the cache, which confirm will tell
		if err != nil {
			return err
		}
		r := rows[0]
		ignoringExpiry := draft{base: r.before}
		value, _ := ignoringExpiry.get(c.receipt.path)
		found, committed = *r, value == c.receipt.value
		// The nodes of a cluster share no locks. There, only a commit of our own
		// that has the same row makes sure that the lost one fails.
		tx.sql.mustCommit = !committed && s.table.server.Cluster
		return nil
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if _, err := s.runTx(ctx, view, look); err == nil || committed {
			break
		}
		if time.Now().After(giveUp) || sqlconn.Sleep(ctx, pause) != nil {
			return false, lost.err
		}
	}
	s.fillGaps(ctx, s.cache.confirm(lost.request))
	lost.forks.confirm(ctx)

	// Without our value in it, the row proves that nothing committed only if it is
	// untouched, or if our receipt would still be live. The extra second allows for
	// another zone's clock.
	untouched := c.written.before.state == present && found.id == c.written.id && found.before == c.written.before
	if !committed && !untouched && !c.written.draft.row().live(s.now()+1) {
		return false, fmt.Errorf("the receipt has expired, so it cannot tell whether the function committed: %w", lost.err)
	}
	return committed, nil
}
