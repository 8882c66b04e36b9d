package databucket_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"expvar"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/databucket/databucket"
)

// docs/recipes.md quotes these examples, and a test keeps it true.

func Example_handover() {
	qeynos, done := exampleStore()
	defer done()
	freeport := qeynos.Fork()
	defer freeport.Close()
	player := databucket.Client(42)

	check(qeynos.Acquire(ctx, player))   // the player arrives
	check(freeport.Acquire(ctx, player)) // and moves on, while qeynos lags

	err := qeynos.Set(ctx, player, "sword", "1")
	fmt.Println(errors.Is(err, databucket.ErrNotOwner))
	qeynos.Unload(player)
	// Output: true
}

func Example_trade() {
	zone, done := exampleStore(
		"CREATE TABLE inventory (item_id int PRIMARY KEY, owner bigint)", "INSERT INTO inventory VALUES (1001, 42)")
	defer done()
	seller, buyer := databucket.Client(42), databucket.Client(43)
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
	zone, done := exampleStore()
	defer done()
	player := databucket.Client(42)

	const reset = 6 * time.Hour // in UTC
	next := time.Now().Add(-reset).Truncate(24 * time.Hour).Add(24*time.Hour + reset)
	// A bucket lives through its last second. Only the day's first Incr sets the expiry.
	fmt.Println(zone.Incr(ctx, player, "dailies", 1, databucket.ExpiresAt(next.Add(-time.Second))))
	// Output: 1 <nil>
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

func Example_tick() {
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

func Example_shutdown() {
	zone, done := exampleStore()
	defer done()
	game, stop := context.WithCancel(ctx)
	stop()

	// A cancelled write may be of unknown outcome, so the last saves get a context of their own.
	last, cancel := context.WithTimeout(context.WithoutCancel(game), 30*time.Second)
	defer cancel()
	var saves sync.WaitGroup
	saves.Go(func() { check(zone.Set(last, databucket.Client(42), "camped", "1")) })
	saves.Wait()
	fmt.Println(zone.Close()) // nothing is buffered, so there is nothing to flush
	// Output: <nil>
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
