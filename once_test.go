package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func pay(tx *databucket.Tx) error { return errOf(tx.Incr(alice, "gold", 10)) }

func (z zone) once(receipt string, want bool, opts ...databucket.WriteOption) {
	z.t.Helper()
	ran, err := z.Once(z.t.Context(), alice, receipt, pay, opts...)
	must(z.t, err)
	testkit.Equal(z.t, "ran", ran, want)
}

func TestOnce(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(t *testing.T, z zone) {
		refused := errors.New("bags are full")
		is(t, errOf(z.Once(t.Context(), alice, "daily", func(tx *databucket.Tx) error { return errors.Join(pay(tx), refused) })), refused)
		testkit.Equal(t, "table", z.table(), "")
		z.once("daily", true, databucket.TTL(time.Hour))
		z.once("daily", false)
		z.expires(alice, "daily", 3600)
		z.clock.Advance(2 * time.Hour)
		z.once("daily", true)

		var winners atomic.Int32
		z.together(8, func(_ int, s *databucket.Store) error {
			ran, err := s.Once(t.Context(), alice, "quests.epic", pay)
			if ran {
				winners.Add(1)
			}
			return err
		})
		testkit.Equal(t, "winners", winners.Load(), 1)
		z.want(alice, "gold", "30", databucket.Fresh())
	})
}

func TestOnceSettlesALostReply(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithTimeout(2*time.Second))
	z.load(alice)
	z.tap.LoseReply("COMMIT", 0)
	z.once("first", true)
	z.wantAt(0, alice, "gold", "10")
	testkit.Equal(t, "unknown outcomes", z.Stats().UnknownOutcomes, 1)

	// This commit lands, and the database stays away.
	z.tap.LoseReply("COMMIT", 0)
	finish := held(t, z.tap.HoldRequest("'second'"), func() error { return errOf(z.Once(t.Context(), alice, "second", pay)) })
	rerun := z.tap.HoldRequest("START TRANSACTION")
	go func() {
		caught(t, rerun)
		z.tap.SetDown(true)
		rerun.Release()
	}()
	is(t, finish(), databucket.ErrUnknownOutcome)
	z.tap.SetDown(false)
	z.once("second", false)
	z.want(alice, "gold", "20")
}

func TestAClaimNeedsAnExpiryThatHasNotPassed(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for _, passed := range []databucket.Expiry{databucket.TTL(-time.Second), databucket.ExpiresAt(z.clock.Now().Add(-time.Second))} {
		z.costs(0, func() {
			is(t, errOf(z.Once(t.Context(), alice, "daily", pay, passed)), databucket.ErrInvalidExpiry, "has passed")
			is(t, errOf(z.SetIfAbsent(t.Context(), alice, "daily", "me", passed)), databucket.ErrInvalidExpiry, "has passed")
		})
	}
	thisSecond := databucket.ExpiresAt(z.clock.Now())
	z.once("daily", true, thisSecond)
	z.once("daily", false, thisSecond)

	// The time passes while the call is on its way.
	finish := held(t, z.tap.HoldRequest("START"), func() error { return errOf(z.Once(t.Context(), alice, "daily", pay, thisSecond)) })
	z.clock.Advance(time.Second)
	is(t, finish(), databucket.ErrInvalidExpiry)
	z.want(alice, "gold", "10")
}

func TestASlowFunctionDoesNotUseUpItsReceipt(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	must(t, errOf(z.Once(t.Context(), alice, "cooldown", func(*databucket.Tx) error {
		z.clock.Advance(time.Minute)
		return nil
	}, databucket.TTL(2*time.Second))))
	z.expires(alice, "cooldown", 62)
}

func TestOnceSaysWhenItsReceiptCannotTell(t *testing.T) {
	t.Parallel()
	short := databucket.TTL(2 * time.Second)
	purge := func(z zone) { must(z.t, errOf(z.Purge(z.t.Context()))) }
	for name, c := range map[string]struct {
		meanwhile func(zone)
		want      error
		gold      string
	}{
		"only expired":      {func(zone) {}, nil, "10"},
		"purged":            {purge, databucket.ErrUnknownOutcome, "10"},
		"reused":            {func(z zone) { z.once("r", true, short) }, databucket.ErrUnknownOutcome, "20"},
		"purged and reused": {func(z zone) { purge(z); z.once("r", true) }, databucket.ErrUnknownOutcome, "20"},
	} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t)
			ran := false
			z.tap.LoseReply("COMMIT", 0)
			first := z.tap.HoldRequest("START")
			first.Release()
			finish := held(t, z.tap.HoldRequest("START"), func() (err error) {
				ran, err = z.Once(t.Context(), alice, "r", pay, short)
				return err
			})
			z.clock.Advance(3 * time.Second)
			c.meanwhile(z.fork())
			is(t, finish(), c.want)
			testkit.Equal(t, "ran", ran, c.want == nil)
			z.want(alice, "gold", c.gold, databucket.Fresh())
		})
	}
}

func TestOnceRunsAgainIfItsCommitNeverArrived(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.once("old", true, databucket.TTL(time.Second))
	z.clock.Advance(time.Minute)
	for _, receipt := range []string{"new", "old"} {
		commit := z.tap.HoldRequest("COMMIT")
		finish := held(t, commit, func() error {
			ran, err := z.Once(t.Context(), alice, receipt, pay, databucket.TTL(time.Minute))
			if err == nil && !ran {
				err = errors.New("it did not run")
			}
			return err
		})
		z.sql.Do(fmt.Sprint("KILL ", z.processes()[0].ID))
		must(t, finish())
	}
	z.want(alice, "gold", "30")
}

func TestAFunctionsOwnErrorIsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.acquire(alice)
	for _, cause := range []error{databucket.ErrUnknownOutcome, databucket.ErrNotOwner, context.DeadlineExceeded} {
		runs, own := 0, fmt.Errorf("in another call: %w", cause)
		refuse := func(tx *databucket.Tx) error {
			runs++
			must(t, pay(tx))
			return own
		}
		testkit.Equal(t, "Once", errOf(z.Once(t.Context(), alice, "r", refuse)), own)
		testkit.Equal(t, "Transact", z.Transact(t.Context(), refuse), own)
		testkit.Equal(t, "runs", runs, 2)
		z.wantAt(0, alice, "gold", none)
		z.wantHeld(alice, true)
	}
}

// The winner's bucket expires and is purged while a second call is on its way.
func TestAClaimThatArrivesAfterItsExpiryDoesNotWin(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	for _, claim := range []func(databucket.Expiry) (bool, error){
		func(e databucket.Expiry) (bool, error) { return z.Once(ctx, alice, "daily", pay, e) },
		func(e databucket.Expiry) (bool, error) { return z.SetIfAbsent(ctx, alice, "daily", "me", e) },
	} {
		reset := databucket.ExpiresAt(z.clock.Now())
		must(t, errOf(claim(reset)))
		finish := held(t, z.tap.HoldRequest("'daily'"), func() error { return errOf(claim(reset)) })
		z.clock.Advance(time.Second)
		must(t, errOf(z.Purge(ctx)))
		is(t, finish(), databucket.ErrInvalidExpiry)
	}
	z.want(alice, "gold", "10")
}

func TestOnceRefusesAReceiptThatCannotDoItsJob(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	try := func(receipt string) error { return errOf(z.Once(t.Context(), alice, receipt, pay)) }
	z.once("order_aB3x", true)
	z.once("cafe.first", true)
	for _, other := range []string{"order_Ab3X", "order_aB3x ", "café.first", "CAFE.second"} {
		if err := try(other); err == nil && other == "order_aB3x " {
			z.incr(alice, "gold", -10, 20) // this collation does not ignore a trailing space
		} else {
			is(t, err, databucket.ErrInvalidKey, "takes it for the stored key")
		}
	}
	is(t, try("cafe"), databucket.ErrInvalidKey, "JSON object")
	z.set(alice, "event", "{}", databucket.TTL(time.Hour))
	is(t, try("event.paid"), databucket.ErrInvalidExpiry, `"event"`)
	is(t, errOf(z.Once(t.Context(), alice, "late.paid", func(tx *databucket.Tx) error {
		return errors.Join(pay(tx), tx.Set(alice, "late", "{}", databucket.TTL(time.Hour)))
	})), databucket.ErrInvalidExpiry)
	z.want(alice, "gold", "20")
}

func TestAClaimThatHasExpiredWhenItIsConfirmedIsNoWin(t *testing.T) {
	t.Parallel()
	z, won := newZone(t), true
	finish := held(t, z.tap.HoldReply("INSERT INTO data_buckets"), func() (err error) {
		won, err = z.SetIfAbsent(t.Context(), global, "lock", "slow", databucket.TTL(2*time.Second))
		return err
	})
	z.clock.Advance(3 * time.Second)
	z.claim(global, "lock", "quick", true, databucket.TTL(2*time.Second))
	is(t, finish(), databucket.ErrInvalidExpiry)
	testkit.Equal(t, "won", won, false)
}

// Here the server's clock is an hour ahead of the zone's.
func TestAZoneGoesByTheDatabasesClock(t *testing.T) {
	t.Parallel()
	z, ahead := newZone(t), time.Now().Add(time.Hour).Unix()
	pool := testkit.Connect(t, testkit.WithParams(z.sql.DSN, fmt.Sprint("timestamp=", ahead)))
	opened, err := databucket.Open(t.Context(), pool.DSN, databucket.WithLogger(nil))
	must(t, err)
	borrowed, err := databucket.New(pool.DB)
	must(t, err)
	for i, s := range []*databucket.Store{opened, borrowed} {
		z.Store = s
		receipt := fmt.Sprint("daily", i)
		z.once(receipt, true, databucket.TTL(time.Minute))
		testkit.Equal(t, "live for the server", z.sql.Text("SELECT expires - ? BETWEEN 59 AND 120 FROM data_buckets WHERE `key` = ?", ahead, receipt), "1")
		z.sql.Do("UPDATE data_buckets SET expires = ? WHERE `key` = ?", ahead-600, receipt)
		z.want(alice, receipt, none, databucket.Fresh())
		must(t, s.Close())
	}
}

func TestTripsOfOnceAndOfManySets(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "gold", "0")
	z.load(alice)
	z.costs(6, func() { z.once("first", true) })
	z.acquire(alice)
	z.costs(7, func() { z.once("second", true) })
	z.costs(5, func() {
		must(t, z.Transact(t.Context(), func(tx *databucket.Tx) (err error) {
			for i := range 10 {
				err = errors.Join(err, tx.Set(alice, fmt.Sprint("k", i), "v"))
			}
			return err
		}))
	})
}
