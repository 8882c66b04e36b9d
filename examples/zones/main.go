// Command zones follows one client and its two bots through two zones, and
// shows what each step costs in queries. Then come a late save that is refused,
// mail, 1,000 queued kills and a world event. It fails if a value is wrong.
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
	"strconv"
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

	// A real zone leaves the refresh on, which here would add to the counts. It leaves
	// the log on too, which here would only warn that the account is an administrator's.
	store, err := databucket.Open(ctx, scratch.DSN, databucket.WithStrictHolds(), databucket.WithRefreshInterval(0), databucket.WithLogger(nil))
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

	// A zone that lags behind cannot bring a traded sword back, before or after it lets go.
	qeynos.set(player, "swords", "1")
	freeport.arrive()
	freeport.set(player, "swords", "0")
	qeynos.saveLate()
	qeynos.leave()
	qeynos.saveLate()
	freeport.get(player, "swords", "0")

	// Mail is meant for a player that another zone holds.
	qeynos.step("mail to client:42, with Unheld", func() error {
		return qeynos.store.Set(s.ctx, player, "mail", "hello", databucket.Unheld())
	})
	freeport.step("a refresh", func() error { return freeport.store.Refresh(s.ctx) })
	freeport.get(player, "mail", "hello")

	freeport.fight()
	freeport.get(player, "kills", strconv.Itoa(kills))
	freeport.awaitEvent(qeynos)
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
	z.step("client:42 arrives, and is acquired", func() error { return z.store.Acquire(z.ctx, player) })
	z.step("its two bots spawn", func() error { return z.store.LoadBots(z.ctx, player.ID(), 7, 8) })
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

func (z zone) saveLate() {
	z.step("a late save of swords = 1 is refused: ErrNotOwner", func() error {
		if err := z.store.Set(z.ctx, player, "swords", "1"); !errors.Is(err, databucket.ErrNotOwner) {
			return errors.Join(errors.New("the late write was not refused"), err)
		}
		return nil
	})
}

const kills = 1000

// fight counts kills as a tick does, without waiting for the database.
func (z zone) fight() {
	// A real zone leaves Delay alone. Here the queue waits for Close, so that the counts stay apart.
	queue := z.store.NewQueue(databucket.QueueConfig{Delay: time.Hour})
	z.step("1,000 kills are queued, and read back", func() error {
		for range kills {
			if err := queue.Incr(player, "kills", 1); err != nil {
				return err
			}
		}
		if value, _, err := queue.Get(player, "kills"); value != strconv.Itoa(kills) {
			return errors.Join(fmt.Errorf("the queue reads %q kills", value), err)
		}
		return nil
	})
	z.step("the queue commits them", func() error { return queue.Close(z.ctx) })
}

// awaitEvent watches a global until another zone sets it.
func (z zone) awaitEvent(other zone) {
	var event *databucket.Watch
	z.step("watch global event", func() (err error) {
		event, err = z.store.Watch(z.ctx, global, "event")
		return err
	})
	other.set(global, "event", "invasion")
	z.step("the next poll brings the event: invasion", func() error {
		defer event.Stop()
		select {
		case <-event.Changed():
		case <-time.After(time.Minute):
		case <-z.ctx.Done():
		}
		if value, _ := event.Value(); value != "invasion" {
			return errors.Join(fmt.Errorf("the watch has %q", value), event.Err())
		}
		return nil
	})
}
