package history_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/dbserver"
)

// A tool gives a bonus as one operation, and later takes exactly that back.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	database, err := dbserver.NewMigrated(ctx, os.Getenv("DATABUCKET_TEST_DSN")) // your program has its own DSN
	check(err)
	defer func() { check(database.Drop()) }()
	dsn := database.DSN

	h, err := history.Open(ctx, dsn, 0)
	check(err)
	defer func() { check(h.Close()) }()
	check(h.Enable(ctx))

	// The operation has a store of its own, so no other write gets its label.
	bonus, err := h.Begin(ctx, "Firiona", "winter event", "bonus")
	check(err)
	store, err := databucket.Open(ctx, dsn, databucket.WithConnector(bonus.Connector))
	check(err)
	_, err = store.Incr(ctx, databucket.Client(42), "tokens", 100)
	check(err)
	check(store.Close())

	plan, err := h.PlanUndo(ctx, history.Filter{Operation: bonus.ID}, history.UndoOptions{
		Subtract: true,
		Show: func(s history.UndoStep) error {
			_, err := fmt.Println(s.Record.Scope, s.Record.Key, s.Now.Value, s.Outcome)
			return err
		},
	})
	check(err)
	defer func() { check(plan.Close()) }()
	undo, err := h.Begin(ctx, "Firiona", "the event was cancelled", "undo")
	check(err)
	totals, err := plan.Apply(ctx, undo, nil)
	check(err)
	fmt.Println(totals.Undone, "undone")
	// Output:
	// client:42 tokens 100 put back
	// 1 undone
}
