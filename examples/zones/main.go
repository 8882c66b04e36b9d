// Command zones follows one client and its two bots through two zones, and
// shows what each step costs in queries. It fails if a value is wrong.
//
// It works in a scratch database on the server that DATABUCKET_DSN names, or
// else on a throwaway server.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "zones:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	scratch, err := dbserver.NewMigrated(ctx, os.Getenv("DATABUCKET_DSN"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Drop()) }()

	// A real zone leaves the refresh on. Here it would blur the counts.
	store, err := databucket.Open(ctx, scratch.DSN, databucket.WithRefreshInterval(0))
	if err != nil {
		return err
	}
	defer store.Close()
	fork := store.Fork()
	defer fork.Close()

	story := &story{ctx: ctx}
	story.tell(zone{"qeynos", store, story}, zone{"freeport", fork, story})
	return story.err
}

const absent = "(absent)"

var (
	player = databucket.Client(42)
	cleric = databucket.Bot(7)
	rogue  = databucket.Bot(8)
	global = databucket.Global()
)

type story struct {
	ctx context.Context
	err error // the first failure, which ends it
}

func (s *story) tell(qeynos, freeport zone) {
	fmt.Printf("%-9s %-62s %s\n", "ZONE", "STEP", "QUERIES")
	qeynos.arrive()
	qeynos.set(player, "epic_stage", "1")
	qeynos.set(cleric, "stance", "healer")
	qeynos.get(player, "epic_stage", "1")
	qeynos.get(player, "met_king", absent)
	qeynos.get(rogue, "stance", absent)
	qeynos.leave()

	freeport.arrive()
	freeport.get(player, "epic_stage", "1")
	freeport.get(cleric, "stance", "healer")
	freeport.set(player, "epic_stage", "2")
	freeport.set(player, "met_king", "yes")
	freeport.set(rogue, "stance", "sneaky")
	freeport.leave()

	qeynos.arrive()
	qeynos.get(player, "epic_stage", "2")
	qeynos.get(player, "met_king", "yes")
	qeynos.get(rogue, "stance", "sneaky")

	qeynos.get(global, "boss_dead", absent)
	freeport.set(global, "boss_dead", "1")
	qeynos.get(global, "boss_dead", "1")

	qeynos.set(player, "cooldown", "active", databucket.TTL(2*time.Second))
	qeynos.get(player, "cooldown", "active")
	qeynos.step("three seconds pass", func() error {
		time.Sleep(3 * time.Second)
		return nil
	})
	qeynos.get(player, "cooldown", absent)
	qeynos.leave()

	// With Acquire, a zone that lags behind cannot bring a traded sword back.
	qeynos.acquire()
	qeynos.set(player, "swords", "1")
	freeport.acquire()
	freeport.set(player, "swords", "0")
	qeynos.step("a late save of swords = 1 is refused: ErrNotOwner", func() error {
		if err := qeynos.store.Set(s.ctx, player, "swords", "1"); !errors.Is(err, databucket.ErrNotOwner) {
			return errors.Join(errors.New("the late write was not refused"), err)
		}
		return nil
	})
	qeynos.get(player, "swords", "0")
}

type zone struct {
	name  string
	store *databucket.Store
	*story
}

func (z zone) step(what string, do func() error) {
	if z.err != nil {
		return
	}
	before := z.store.Stats().Queries
	z.err = do()
	if z.err == nil {
		fmt.Printf("%-9s %-62s %7d\n", z.name, what, z.store.Stats().Queries-before)
	}
}

func (z zone) arrive() {
	z.step("client:42 arrives", func() error { return z.store.Load(z.ctx, player) })
	z.step("its two bots spawn", func() error { return z.store.LoadBots(z.ctx, player.ID(), 7, 8) })
}

func (z zone) acquire() {
	z.step("client:42 arrives, and is acquired", func() error { return z.store.Acquire(z.ctx, player) })
}

func (z zone) leave() {
	z.step("client:42 leaves, with its bots", func() error {
		z.store.Unload(player)
		if n := z.store.Stats().Entries; n != 0 {
			return fmt.Errorf("%s still holds %d entries", z.name, n)
		}
		return nil
	})
}

func (z zone) set(scope databucket.Scope, key, value string, opts ...databucket.WriteOption) {
	z.step(fmt.Sprintf("set %s %s = %s", scope, key, value), func() error { return z.store.Set(z.ctx, scope, key, value, opts...) })
}

func (z zone) get(scope databucket.Scope, key, want string) {
	z.step(fmt.Sprintf("get %s %s: %s", scope, key, want), func() error {
		value, ok, err := z.store.Get(z.ctx, scope, key)
		if !ok {
			value = absent
		}
		if err == nil && value != want {
			err = fmt.Errorf("%s: %s %s is %s, want %s", z.name, scope, key, value, want)
		}
		return err
	})
}
