package main

import (
	"errors"
	"fmt"

	"github.com/databucket/databucket"
)

// A visit is the player's time in one zone.
type visit struct {
	zone
	session *databucket.Session
}

func (z zone) enter() visit {
	v := visit{zone: z}
	z.step("client:42 enters", func() (err error) {
		v.session, err = z.store.Enter(z.ctx, player)
		return err
	})
	z.step("its two bots spawn", func() error { return z.store.LoadBots(z.ctx, player.ID(), 7, 8) })
	return v
}

func (v visit) leave() {
	v.step("client:42 leaves with its bots, and its writes commit", func() error {
		if err := v.session.Leave(v.ctx); err != nil {
			return err
		}
		if n := v.store.Stats().Entries; n != 0 {
			return fmt.Errorf("the zone still has %d entries", n)
		}
		return nil
	})
}

// set does not wait for the database, and neither does get.
func (v visit) set(key, value string, opts ...databucket.WriteOption) {
	v.step(fmt.Sprintf("set %s %s = %s", player, key, value), func() error { return v.session.Set(key, value, opts...) })
}

func (v visit) get(key, want string) {
	v.expect(player, key, want, func() (string, bool, error) { return v.session.Get(key) })
}

func (v visit) flush() {
	v.step("the queued writes commit", func() error { return v.session.Flush(v.ctx) })
}

// sellSword waits for its commit, as anything of value should.
func (v visit) sellSword() {
	v.step("its sword is sold for 10 gold, in a transaction", func() error {
		return v.session.Transact(v.ctx, func(tx *databucket.Tx) error {
			_, swordErr := tx.Incr(player, "swords", -1)
			_, goldErr := tx.Incr(player, "gold", 10)
			return errors.Join(swordErr, goldErr)
		})
	})
}

func (v visit) claimReward(outcome string, wantPaid bool) {
	v.step("a reward of 100 gold "+outcome, func() error {
		paid, err := v.session.Once(v.ctx, "epic_reward", func(tx *databucket.Tx) error {
			_, err := tx.Incr(player, "gold", 100)
			return err
		})
		if err == nil && paid != wantPaid {
			return fmt.Errorf("paid is %t", paid)
		}
		return err
	})
}

// saveLate is refused at once if the zone knows that the visit is over, or else at the commit.
func (v visit) saveLate() {
	v.step("the last visit's save of swords = 1 is refused: ErrNotOwner", func() error {
		err := v.session.Set("swords", "1")
		if err == nil {
			err = v.session.Flush(v.ctx)
		}
		if !errors.Is(err, databucket.ErrNotOwner) {
			return errors.Join(errors.New("it was not"), err)
		}
		return nil
	})
}

func (v visit) leaveLate() {
	v.step("the last visit leaves, and the new one goes on", func() error { return v.session.Leave(v.ctx) })
}

const kills = 1000

func (v visit) fight() {
	v.step("1,000 kills are counted, as in a tick", func() error {
		for range kills {
			if err := v.session.Incr("kills", 1); err != nil {
				return err
			}
		}
		return nil
	})
}
