package databucket_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// exampleDSN names a database with an empty table, in which setup has run. An
// example has no test to fail, so one that is not done in time panics.
func exampleDSN(setup ...string) (dsn string, done func()) {
	deadline := time.AfterFunc(2*time.Minute, func() { panic("an example is still waiting") })
	scratch, err := dbserver.NewMigrated(ctx, os.Getenv("DATABUCKET_TEST_DSN"))
	check(err)
	db, err := sql.Open("mysql", scratch.DSN)
	check(err)
	for _, statement := range setup {
		check(errOf(db.ExecContext(ctx, statement)))
	}
	check(db.Close())
	return scratch.DSN, func() {
		deadline.Stop()
		check(scratch.Drop())
	}
}

// exampleStore is databucket.Open on such a database.
func exampleStore(setup ...string) (store *databucket.Store, done func()) {
	dsn, drop := exampleDSN(setup...)
	store, err := databucket.Open(ctx, dsn)
	check(err)
	return store, func() {
		check(store.Close())
		drop()
	}
}

func Example() {
	zone, done := exampleStore()
	defer done()
	player := databucket.Client(42)

	check(zone.Load(ctx, player)) // the player arrives
	defer zone.Unload(player)
	check(zone.Set(ctx, player, "met_king", "yes"))

	fmt.Println(zone.Get(ctx, player, "met_king"))
	fmt.Println(zone.Get(ctx, player, "met_queen"))
	fmt.Println(zone.Stats().Queries, "queries")
	// Output:
	// yes true <nil>
	//  false <nil>
	// 2 queries
}

func ExampleSession() {
	zone, done := exampleStore()
	defer done()

	session, err := zone.Enter(ctx, databucket.Client(42)) // shuts out the player's last zone
	check(err)
	check(session.Incr("kills", 1))   // queued: it never waits
	fmt.Println(session.Get("kills")) // from memory, with what is queued
	check(session.Leave(ctx))         // commits what is queued

	fmt.Println(zone.Get(ctx, session.Scope(), "kills"))
	// Output:
	// 1 true <nil>
	// 1 true <nil>
}

func ExampleStore_Fork() {
	qeynos, done := exampleStore()
	defer done()
	freeport := qeynos.Fork()
	defer freeport.Close()

	check(qeynos.Set(ctx, databucket.Global(), "boss_dead", "1", databucket.TTL(6*time.Hour)))
	fmt.Println(freeport.Get(ctx, databucket.Global(), "boss_dead"))
	// Output: 1 true <nil>
}

func ExampleStore_Set_nested() {
	store, done := exampleStore()
	defer done()
	account := databucket.Account(9)

	check(store.Set(ctx, account, "pop.flags.air", "1"))
	check(store.Set(ctx, account, "pop.flags.earth", "2"))
	fmt.Println(store.Get(ctx, account, "pop.flags.air"))
	fmt.Println(store.Get(ctx, account, "pop"))
	// Output:
	// 1 true <nil>
	// {"flags":{"air":"1","earth":"2"}} true <nil>
}

func ExampleStore_Incr() {
	store, done := exampleStore()
	defer done()

	for range 2 { // the day runs from the first turn-in
		fmt.Println(store.Incr(ctx, databucket.Client(42), "turn_ins", 1, databucket.TTL(24*time.Hour)))
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
}

func ExampleStore_SetIfAbsent() {
	store, done := exampleStore()
	defer done()

	for _, guild := range []string{"Early Birds", "Latecomers"} {
		won, err := store.SetIfAbsent(ctx, databucket.Global(), "first_kill", guild)
		fmt.Println(guild, won, err)
	}
	// Output:
	// Early Birds true <nil>
	// Latecomers false <nil>
}

func ExampleStore_Transact() {
	store, done := exampleStore()
	defer done()
	buyer, seller := databucket.Client(1), databucket.Client(2)
	check(store.Set(ctx, buyer, "gold", "50"))

	for range 2 {
		fmt.Println(store.Transact(ctx, func(tx *databucket.Tx) error {
			left, err := tx.Incr(buyer, "gold", -30)
			if err != nil {
				return err
			}
			if left < 0 {
				return errors.New("too poor")
			}
			_, err = tx.Incr(seller, "gold", 30)
			return err
		}))
	}
	fmt.Println(store.Get(ctx, buyer, "gold"))
	// Output:
	// <nil>
	// too poor
	// 20 true <nil>
}

func ExampleStore_List() {
	store, done := exampleStore()
	defer done()
	check(store.SetMany(ctx, databucket.Global(), map[string]string{"score_ann": "7", "score_bo": "9", "motd": "hi"}))

	for bucket, err := range store.List(ctx, databucket.Global(), "score_") {
		check(err)
		fmt.Println(bucket.Key, bucket.Value)
	}
	// Output:
	// score_ann 7
	// score_bo 9
}

func ExampleParseExpiry() {
	for _, text := range []string{"H24", "1h30m", "F"} {
		expiry, err := databucket.ParseExpiry(text)
		check(err)
		fmt.Println(expiry.Duration())
	}
	// Output:
	// 24h0m0s true
	// 1h30m0s true
	// 0s false
}

func ExampleComparison_Match() {
	fmt.Println(databucket.Between.Match("7", "5|10"), databucket.AnyOf.Match("elf", "gnome|troll"))
	// Output: true false
}
