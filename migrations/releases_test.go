package migrations_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/migrations"
)

func TestReleasedMigrationsAreUnedited(t *testing.T) {
	t.Parallel()
	for name, sum := range map[string]string{
		"00001_data_buckets.sql": "b83a93f9a4089e3cd223eda37eb334369d4de639906d112e017376c4deb3510e",
		"00002_holds.sql":        "603995d37579268cc7d31f768da9d38c2b19860ec77787d59b73cf8182952b77",
		"00003_receipts.sql":     "a057aa3b3ec1bf39d3d7a48f08566540227ab07531186365161d195e58ff1907",
	} {
		text, err := os.ReadFile(name)
		must(t, err)
		testkit.Equal(t, name, fmt.Sprintf("%x", sha256.Sum256(text)), sum)
	}
}

// A release is what one of them left in a database, as it read that back itself.
type release struct {
	format    int
	newTables string
	buckets   []string // beyond those of everyRelease
	records   []string
}

var everyRelease = []string{
	"client:42 epic=2", `client:42 pop={"flags":{"air":"1","fire":"7.10"}}`, "client:42 épée=it's ⚔ ", "client:42 empty=",
	"bot:7 stance=healer", "npc:1001 spawns=3", "account:5 bank=100", "zone:202:9 door=open", "global season=winter", "global kills=6",
}

var everyHistory = []string{
	"client:42 epic >1", "client:42 epic 1>2", `client:42 pop >{"flags":{"air":"1"}}`,
	`client:42 pop {"flags":{"air":"1"}}>{"flags":{"air":"1","fire":"7.10"}}`, "client:42 épée >it's ⚔ ", "client:42 empty >",
	"client:42 sword >1", "client:42 sword 1>", "bot:7 stance >healer", "npc:1001 spawns >3", "account:5 bank >100",
	"zone:202:9 door >open", "global season >winter", "global kills >6",
}

var releases = []release{
	{1, "[databucket_holds databucket_receipts databucket_locks]", nil, nil},
	{
		2, "[databucket_receipts databucket_locks]",
		[]string{"client:42 reward=SCNDXIWOWHSNKFRKPDF7QU3HRS", "client:42 gold=10"},
		slices.Concat(everyHistory, []string{"client:42 reward >SCNDXIWOWHSNKFRKPDF7QU3HRS", "client:42 gold >10"}),
	},
	{
		3, "[databucket_locks]",
		[]string{"client:42 reward=4OS27XZY5STMO6J74SSQKMJYVP", "client:42 gold=15"},
		slices.Concat(everyHistory, []string{"client:42 reward >4OS27XZY5STMO6J74SSQKMJYVP", "client:42 gold >10", "client:42 gold 10>15"}),
	},
}

var player = databucket.Client(42)

func (r release) restore(t *testing.T) testkit.DB {
	t.Helper()
	db := testkit.Empty(t)
	dump, err := os.ReadFile(fmt.Sprintf("testdata/format%d.sql", r.format))
	must(t, err)
	for statement := range strings.SplitSeq(string(dump), "\n$$\n") {
		db.Do(statement)
	}
	return db
}

func openStore(t *testing.T, db testkit.DB) *databucket.Store {
	t.Helper()
	store, err := databucket.Open(t.Context(), db.DSN, databucket.WithRefreshInterval(0), databucket.WithLogger(nil))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func TestEachReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	for _, r := range releases {
		t.Run(fmt.Sprint("format ", r.format), func(t *testing.T) {
			t.Parallel()
			db, ctx := r.restore(t), t.Context()
			tables := strings.Fields(strings.Replace(db.Text("SHOW TABLES"), "databucket_version", "", 1))
			contents := func() (all string) {
				for _, table := range tables {
					all += db.Text("SELECT * FROM " + table + " ORDER BY 1")
				}
				return all
			}
			before := contents()
			plan, err := migrations.Inspect(ctx, db.DB)
			must(t, err)
			testkit.Equal(t, "plan", fmt.Sprint(plan.Steps, plan.NewTables), "[] "+r.newTables)

			must(t, migrations.Up(ctx, db.DB))
			testkit.Equal(t, "the old tables", contents(), before)
			testkit.Equal(t, "versions", db.Text("SELECT version_id FROM databucket_version ORDER BY id"), "0\n1\n2\n3\n4")
			store := openStore(t, db)
			var buckets []string
			for b, err := range store.All(ctx) {
				must(t, err)
				buckets = append(buckets, fmt.Sprintf("%s %s=%s", b.Scope, b.Key, b.Value))
				if b.Key == "season" {
					testkit.Equal(t, "the year of its expiry", b.Expires.Year(), 2096)
				}
			}
			testkit.Equal(t, "buckets", strings.Join(buckets, "\n"), strings.Join(slices.Concat(everyRelease, r.buckets), "\n"))

			// The reward is paid only if the release had not paid it.
			must(t, store.Acquire(ctx, player))
			ran, err := store.Once(ctx, player, "reward", func(*databucket.Tx) error { return nil })
			must(t, err)
			testkit.Equal(t, "Once ran", ran, r.format == 1)
			if r.records != nil {
				must(t, store.Set(ctx, player, "epic", "3"))
				testkit.Equal(t, "history", records(t, db), strings.Join(r.records, "\n")+"\nclient:42 epic 2>3")
			}
		})
	}
}

func records(t *testing.T, db testkit.DB) string {
	t.Helper()
	h, err := history.Open(t.Context(), db.DSN, testkit.Patience)
	must(t, err)
	defer func() { must(t, h.Close()) }()
	must(t, h.Enable(t.Context())) // which upgrades an older history
	var lines []string
	for r, err := range h.Log(t.Context(), history.Filter{}) {
		must(t, err)
		lines = append(lines, fmt.Sprintf("%s %s %s>%s", r.Scope, r.Key, r.Old.Value, r.New.Value))
	}
	return strings.Join(lines, "\n")
}

// Format 3 left an expired row with no value for each absent key that a transaction had read.
func TestOldPlaceholdersAreExpiredRows(t *testing.T) {
	t.Parallel()
	db, ctx := releases[2].restore(t), t.Context()
	const placeholders = "SELECT `key` FROM data_buckets WHERE value IS NULL ORDER BY id"
	testkit.Equal(t, "placeholders", db.Text(placeholders), "closed\nbanned")
	must(t, migrations.Up(ctx, db.DB))
	store := openStore(t, db)
	must(t, store.Acquire(ctx, player))
	_, found, err := store.Get(ctx, player, "banned")
	must(t, err)
	testkit.Equal(t, "found", found, false)
	ran, err := store.Once(ctx, databucket.Global(), "closed", func(*databucket.Tx) error { return nil })
	must(t, err)
	testkit.Equal(t, "Once ran", ran, true)
	_, err = store.Purge(ctx)
	must(t, err)
	testkit.Equal(t, "placeholders after Purge", db.Text(placeholders), "")
	testkit.Equal(t, "receipts", db.Text("SELECT COUNT(*) FROM data_buckets WHERE `key` = 'closed' AND expires = 0"), "1")
}

// A zone that was started too early does what it can, and the rest once the database is migrated.
func TestAZoneRunsThroughTheUpgrade(t *testing.T) {
	t.Parallel()
	for _, r := range releases {
		t.Run(fmt.Sprint("format ", r.format), func(t *testing.T) {
			t.Parallel()
			db, ctx := r.restore(t), t.Context()
			store := openStore(t, db)
			if r.format == 1 {
				testkit.Is(t, store.Acquire(ctx, player), databucket.ErrSchema, "migrate")
				must(t, store.Load(ctx, player))
			} else {
				must(t, store.Acquire(ctx, player))
			}
			must(t, store.Set(ctx, player, "pop.flags.air", "2"))
			must(t, store.Set(ctx, player, "new", "1"))
			_, err := store.Purge(ctx)
			must(t, err)

			must(t, migrations.Up(ctx, db.DB))
			must(t, store.Set(ctx, player, "newer", "1"))
			must(t, store.Acquire(ctx, player))
			_, err = store.Once(ctx, player, "gift", func(*databucket.Tx) error { return nil })
			must(t, err)
			value, _, err := store.Get(ctx, player, "pop.flags.air")
			must(t, err)
			testkit.Equal(t, "value", value, "2")
		})
	}
}
