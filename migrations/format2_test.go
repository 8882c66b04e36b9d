package migrations_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/migrations"
)

// Format 2 has the first two migrations, and no table for receipts.
func TestFormat2OpensAndUpgrades(t *testing.T) {
	db, ctx, client := testkit.Empty(t), t.Context(), databucket.Client(42)
	second, err := os.ReadFile("00002_holds.sql")
	must(t, err)
	testkit.Equal(t, "the released migration", fmt.Sprintf("%x", sha256.Sum256(second)), "603995d37579268cc7d31f768da9d38c2b19860ec77787d59b73cf8182952b77")
	provider, err := goose.NewProvider(goose.DialectMySQL, db.DB, os.DirFS("."), goose.WithTableName("databucket_version"))
	must(t, err)
	_, err = provider.UpTo(ctx, 2)
	must(t, err)

	store, err := databucket.Open(ctx, db.DSN, databucket.WithRefreshInterval(0))
	must(t, err)
	defer store.Close()
	must(t, store.Acquire(ctx, client))
	must(t, store.Set(ctx, client, "flag", "1"))
	_, err = store.Purge(ctx)
	must(t, err)
	const everything = "SELECT * FROM data_buckets, databucket_holds"
	before := db.Text(everything)
	plan, err := migrations.Inspect(ctx, db.DB)
	must(t, err)
	testkit.Equal(t, "plan", fmt.Sprint(plan.Steps, plan.NewTables), "[] [databucket_receipts databucket_locks]")

	must(t, migrations.Up(ctx, db.DB))
	testkit.Equal(t, "rows", db.Text(everything), before)
	testkit.Equal(t, "receipts", db.Text("SELECT COUNT(*) FROM databucket_receipts"), "0")
	must(t, store.Set(ctx, client, "flag", "2"))
}
