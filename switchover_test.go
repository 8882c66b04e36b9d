package databucket_test

import (
	"errors"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// One switchover serves every case, because a pair of servers is slow to start.
func TestSwitchover(t *testing.T) {
	t.Parallel()
	pair := testkit.Pair(t)
	busy := openZone(t, pair.DSN)
	busy.seed(global)
	busy.together(8, func(_ int, s *databucket.Store) error { return errOf(s.Incr(t.Context(), global, "n", 1)) })

	var afterwards []func()
	for _, open := range []func(*testing.T, string, ...databucket.Option) zone{openZone} {
		for _, prepare := range []func(zone, databucket.Scope) (write, check func()){readsItsOwnWrite, refreshesASoldSword, watchesForwards} {
			z, player := open(t, pair.DSN, byHand), databucket.Client(uint64(100+len(afterwards)))
			write, check := prepare(z, player)
			// This keeps the zone's connection busy, so that the write opens a new one and
			// meets no error. The old one is then the last to go back to the pool.
			finish := held(t, z.tap.HoldReply("SELECT"), func() error { return errOf2(z.Get(t.Context(), global, "k")) })
			afterwards = append(afterwards, func() {
				z.tap.Redirect(pair.Replica.Addr)
				write()
				must(t, finish())
				check()
			})
		}
	}

	must(t, pair.Demote(t.Context()))
	for _, write := range everyWrite(t.Context(), busy.Store, global) {
		err := write()
		testkit.Fails(t, err, "read-only")
		testkit.Equal(t, "unknown", errors.Is(err, databucket.ErrUnknownOutcome), false)
	}
	busy.together(8, func(_ int, s *databucket.Store) error { return errOf2(s.Get(t.Context(), global, "n")) })

	must(t, pair.Promote(t.Context()))
	for _, goOn := range afterwards {
		goOn()
	}
	busy.tap.Redirect(pair.Replica.Addr)
	busy.incr(global, "n", 1, 9)
	busy.together(8, func(_ int, s *databucket.Store) error {
		if value, _, err := s.Get(t.Context(), global, "n"); value != "9" {
			return errors.Join(err, errors.New("a read stayed on the old primary"))
		}
		return nil
	})
}

func readsItsOwnWrite(z zone, player databucket.Scope) (write, check func()) {
	account := databucket.Account(player.ID())
	z.set(account, "gold", "1")
	return func() { z.set(account, "gold", "2") }, func() { z.want(account, "gold", "2") }
}

func refreshesASoldSword(z zone, player databucket.Scope) (write, check func()) {
	z.set(player, "sword", "1")
	z.load(player)
	return func() { z.del(player, "sword", true) }, func() {
		z.refresh()
		z.want(player, "sword", none)
	}
}

func watchesForwards(z zone, player databucket.Scope) (write, check func()) {
	account := databucket.Account(player.ID())
	z.set(account, "event", "dawn")
	w := z.watch(account, "event")
	write = func() {
		z.set(account, "event", "noon")
		z.poll()
		shows(z.t, w, "noon", true)
	}
	return write, func() {
		z.poll()
		shows(z.t, w, "noon", false)
	}
}
