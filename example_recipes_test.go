package databucket_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"expvar"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/databucket/databucket"
)

// docs/recipes.md quotes these examples, and a test keeps it true.

// strictZones opens two zones as a game would, but for a shorter watch interval.
func strictZones(setup ...string) (qeynos, freeport *databucket.Store, done func()) {
	dsn, drop := exampleDSN(setup...)
	qeynos, err := databucket.Open(ctx, dsn, databucket.WithStrictHolds(), databucket.WithWatchInterval(10*time.Millisecond))
	check(err)
	freeport = qeynos.Fork()
	return qeynos, freeport, func() {
		check(errors.Join(qeynos.Close(), freeport.Close()))
		drop()
	}
}

func Example_handover() {
	dsn, done := exampleDSN()
	defer done()
	player := databucket.Client(42)

	qeynos, err := databucket.Open(ctx, dsn, databucket.WithStrictHolds())
	check(err)
	defer qeynos.Close()
	freeport := qeynos.Fork()
	defer freeport.Close()

	check(qeynos.Acquire(ctx, player))   // the player arrives
	check(freeport.Acquire(ctx, player)) // and moves on, while qeynos lags

	fmt.Println(errors.Is(qeynos.Set(ctx, player, "sword", "1"), databucket.ErrNotOwner))
	qeynos.Unload(player) // a save that comes later still is refused too
	fmt.Println(errors.Is(qeynos.Set(ctx, player, "sword", "1"), databucket.ErrNotOwner))
	// Output:
	// true
	// true
}

type gameZone struct {
	store *databucket.Store
	queue *databucket.Queue

	mu      sync.Mutex // never held across SQL
	players map[databucket.Scope]bool
}

func newGameZone(store *databucket.Store) *gameZone {
	return &gameZone{store: store, queue: store.NewQueue(databucket.QueueConfig{}), players: map[databucket.Scope]bool{}}
}

// run ticks until ctx ends, and then commits what is still queued.
func (z *gameZone) run(ctx context.Context) error {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			z.tick()
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
			defer cancel()
			return errors.Join(z.queue.Close(last), z.store.Close())
		}
	}
}

// tick never waits for SQL.
func (z *gameZone) tick() {
	z.mu.Lock()
	defer z.mu.Unlock()
	for player := range z.players {
		if !z.store.Held(player) { // another zone has the player: disconnect them
			delete(z.players, player)
			z.store.Unload(player)
		} else if err := z.queue.Incr(player, "ticks_played", 1); err != nil {
			slog.Warn("a tick was not counted", "error", err) // such as ErrQueueFull, in a long outage
		}
	}
}

// enter waits for SQL, so it belongs on the goroutine of the player's connection.
func (z *gameZone) enter(ctx context.Context, player databucket.Scope) error {
	if err := z.store.Acquire(ctx, player); err != nil {
		return err
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	z.players[player] = true
	return nil
}

// leave does too. Send the player to the next zone once it has returned.
func (z *gameZone) leave(ctx context.Context, player databucket.Scope) error {
	z.mu.Lock()
	delete(z.players, player)
	z.mu.Unlock()
	defer z.store.Unload(player)
	return z.queue.Flush(ctx, player)
}

func Example_tickLoop() {
	first, second, done := strictZones()
	defer done()
	reader := first.Fork()
	defer reader.Close()
	qeynos, freeport, player := newGameZone(first), newGameZone(second), databucket.Client(42)

	// The test makes these ticks itself, so that it knows their number.
	check(qeynos.enter(ctx, player))
	qeynos.tick()
	qeynos.tick()
	check(qeynos.leave(ctx, player))
	qeynos.tick()
	check(freeport.enter(ctx, player))
	fmt.Println(freeport.queue.Get(player, "ticks_played"))

	freeport.tick()
	game, stop := context.WithCancel(ctx)
	stop()
	fmt.Println(freeport.run(game))
	ticks, _, err := databucket.Key[int64]("ticks_played").Get(ctx, reader, player)
	fmt.Println(ticks >= 3, err) // run may have made one more
	// Output:
	// 2 true <nil>
	// <nil>
	// true <nil>
}

func Example_cachedOnly() {
	zone, done := exampleStore()
	defer done()
	player := databucket.Client(42)

	switch _, flagged, err := zone.Get(ctx, player, "pvp", databucket.CachedOnly()); {
	case errors.Is(err, databucket.ErrNotCached):
		fmt.Println("not known yet: decide in a later tick")
	case err != nil:
		fmt.Println(err)
	default:
		fmt.Println(flagged)
	}
	// Output: not known yet: decide in a later tick
}

func Example_worldEvent() {
	qeynos, freeport, done := strictZones()
	defer done()

	event, err := freeport.Watch(ctx, databucket.Global(), "event")
	check(err)
	defer event.Stop()

	check(qeynos.Set(ctx, databucket.Global(), "event", "double_xp", databucket.TTL(2*time.Hour)))

	<-event.Changed() // a tick would not wait, and would only call Value
	fmt.Println(event.Value())
	// Output: double_xp true
}

func Example_mail() {
	qeynos, freeport, done := strictZones()
	defer done()
	player := databucket.Client(42)

	check(freeport.Acquire(ctx, player))
	mailbox, err := freeport.Watch(ctx, player, "mail")
	check(err)
	defer mailbox.Stop() // when the player leaves

	check(qeynos.Set(ctx, player, "mail.1001", "Meet me at the docks.", databucket.Unheld()))

	<-mailbox.Changed()
	fmt.Println(mailbox.Value())
	fmt.Println(freeport.Take(ctx, player, "mail.1001"))
	// Output:
	// {"1001":"Meet me at the docks."} true
	// Meet me at the docks. true <nil>
}

func Example_questLog() {
	zone, _, done := strictZones()
	defer done()
	player := databucket.Client(42)
	check(zone.Acquire(ctx, player))

	check(zone.SetMany(ctx, player, map[string]string{"quest_rats": "3", "quest_epic": "1", "gold": "80"}))

	quests, err := zone.ListCached(player, "quest_")
	check(err) // on ErrNotCached, draw it in a later tick, or use List on another goroutine
	for _, b := range quests {
		fmt.Println(b.Key, b.Value)
	}
	// Output:
	// quest_epic 1
	// quest_rats 3
}

func Example_guild() {
	zone, _, done := strictZones()
	defer done()
	player, queue := databucket.Client(42), zone.NewQueue(databucket.QueueConfig{})
	check(zone.Acquire(ctx, player))
	check(zone.Set(ctx, player, "gold", "80"))

	global, guild := databucket.Global(), "guild_7_"
	bank, err := zone.Watch(ctx, global, guild+"bank") // to show it in a tick
	check(err)
	defer bank.Stop()

	check(queue.Incr(global, guild+"xp", 25)) // from a tick, in any number of zones

	check(zone.Transact(ctx, func(tx *databucket.Tx) error { // a deposit
		left, err := tx.Incr(player, "gold", -50)
		if err != nil || left < 0 {
			return errors.Join(err, errors.New("the player cannot pay"))
		}
		_, err = tx.Incr(global, guild+"bank", 50)
		return err
	}))

	<-bank.Changed()
	fmt.Println(bank.Value())
	check(queue.Close(ctx))
	fmt.Println(zone.Get(ctx, global, guild+"xp"))
	// Output:
	// 50 true
	// 25 true <nil>
}

func Example_trade() {
	zone, _, done := strictZones(
		"CREATE TABLE inventory (item_id int PRIMARY KEY, owner bigint)", "INSERT INTO inventory VALUES (1001, 42)")
	defer done()
	seller, buyer := databucket.Client(42), databucket.Client(43)
	check(zone.Acquire(ctx, seller, buyer))
	check(zone.Set(ctx, buyer, "gold", "80"))

	err := zone.Transact(ctx, func(tx *databucket.Tx) error {
		result, err := tx.Exec("UPDATE inventory SET owner = ? WHERE item_id = ? AND owner = ?", buyer.ID(), 1001, seller.ID())
		if err != nil {
			return err
		}
		if moved, _ := result.RowsAffected(); moved == 0 {
			return errors.New("the sword is gone")
		}
		if left, err := tx.Incr(buyer, "gold", -50); err != nil || left < 0 {
			return errors.Join(err, errors.New("the buyer cannot pay"))
		}
		_, err = tx.Incr(seller, "gold", 50)
		return err
	})
	fmt.Println(err)
	// Output: <nil>
}

func Example_rewardOnce() {
	zone, done := exampleStore()
	defer done()
	player := databucket.Client(42)

	for range 2 {
		fmt.Println(zone.Once(ctx, player, "epic_reward", func(tx *databucket.Tx) error {
			_, err := tx.Incr(player, "gold", 1000)
			return err
		}))
	}
	// Output:
	// true <nil>
	// false <nil>
}

func Example_dailyReset() {
	dsn, done := exampleDSN()
	defer done()
	sixOClock := time.Date(2030, 5, 2, 6, 0, 0, 0, time.UTC)
	zone, err := databucket.Open(ctx, dsn, databucket.WithClock(func() time.Time { return sixOClock }))
	check(err)
	defer zone.Close()
	player := databucket.Client(42)

	claim := func(now time.Time) (bool, error) {
		const reset = 6 * time.Hour // in UTC
		day := now.UTC().Add(-reset).Format(time.DateOnly)
		return zone.Once(ctx, player, "daily_"+day, func(tx *databucket.Tx) error {
			_, err := tx.Incr(player, "gold", 100)
			return err
		}, databucket.TTL(48*time.Hour))
	}

	// The first two calls began just before the reset, and reach the store after it.
	for _, now := range []time.Time{sixOClock.Add(-time.Millisecond), sixOClock.Add(-time.Nanosecond), sixOClock, sixOClock} {
		fmt.Println(claim(now))
	}
	// Output:
	// true <nil>
	// false <nil>
	// true <nil>
	// false <nil>
}

func Example_leaderboard() {
	zone, done := exampleStore()
	defer done()

	const Kills databucket.Key[int64] = "kills"
	check(Kills.Set(ctx, zone, databucket.Client(42), 9))
	check(Kills.Set(ctx, zone, databucket.Client(43), 10))

	top, err := zone.Top(ctx, databucket.KindClient, string(Kills), 10)
	check(err)
	for _, b := range top {
		fmt.Println(b.Scope, b.Value)
	}
	// Output:
	// client:43 10
	// client:42 9
}

func Example_myRank() {
	zone, done := exampleStore()
	defer done()
	player := databucket.Client(42)
	check(zone.Set(ctx, player, "kills", "9"))
	check(zone.Set(ctx, databucket.Client(43), "kills", "10"))

	place, ranked, err := zone.Rank(ctx, player, "kills")
	check(err)
	if ranked {
		fmt.Println("you are number", place)
	}
	// Output: you are number 2
}

func Example_metrics() {
	zone, done := exampleStore()
	defer done()

	metrics := expvar.Func(func() any { return zone.Stats() }) // for expvar.Publish
	fmt.Println(strings.Contains(metrics.String(), `"UnknownOutcomes":0`))
	// Output: true
}

// traced stands for a tracing package's connector.
type traced struct{ driver.Connector }

func Example_tracing() {
	dsn, done := exampleDSN()
	defer done()

	zone, err := databucket.Open(ctx, dsn, databucket.WithConnector(func(c driver.Connector) driver.Connector {
		return traced{c}
	}))
	check(err)
	fmt.Println(zone.Close())
	// Output: <nil>
}
