package sqltable_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/migrations"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var alice = core.ScopeID{Kind: core.Client, ID: 42}

func open(t *testing.T) (*sqltable.Client, testkit.DB) {
	t.Helper()
	db := testkit.Connect(t, buckettest.DSN(t))
	pool, server, err := sqlconn.Dial(t.Context(), sqlconn.Config{DSN: db.DSN, Timeout: testkit.Patience})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, pool.Close()) })
	table, err := sqltable.Open(t.Context(), pool, server)
	testkit.Must(t, err)
	return table.NewClient(), db
}

// store returns a body that makes rows what the map says.
func store(rows map[string]core.Row) func(core.Tx) error {
	return func(tx core.Tx) error {
		for key, row := range rows {
			locked, err := tx.Lock([]core.RowKey{{Scope: alice, Key: key}}, testkit.Epoch)
			if err != nil {
				return err
			}
			locked[0].Draft.Replace(row)
		}
		return tx.Commit(nil, nil, func() error { return nil })
	}
}

func TestACommitChangesRowsInPlace(t *testing.T) {
	t.Parallel()
	c, db := open(t)
	db.Do("INSERT INTO data_buckets (`key`, character_id, value) VALUES ('kept', 42, '1'), ('gone', 42, '1')")
	testkit.Must(t, c.Transact(t.Context(), store(map[string]core.Row{
		"KEPT": core.Stored("2", 7), "gone": core.NoRow, "new": core.Stored("3", 0), "never": core.NoRow,
	})))
	testkit.Equal(t, "table", db.Text("SELECT id, `key`, value, expires FROM data_buckets ORDER BY id"), "1|kept|2|7\n3|new|3|0")
}

func TestSpellingsOfAnAbsentKeyShareARow(t *testing.T) {
	t.Parallel()
	c, _ := open(t)
	testkit.Must(t, c.Transact(t.Context(), func(tx core.Tx) error {
		rows, err := tx.Lock([]core.RowKey{{Scope: alice, Key: "cafe"}, {Scope: alice, Key: "CAFÉ"}, {Scope: alice, Key: "thé"}}, 0)
		testkit.Must(t, err)
		testkit.Equal(t, "shared", fmt.Sprint(rows[0] == rows[1], rows[0] == rows[2]), "true false")
		return tx.Commit(nil, nil, nil)
	}))
}

func TestALockTableThatHasLostRowsIsRefused(t *testing.T) {
	t.Parallel()
	c, db := open(t)
	db.Do("TRUNCATE databucket_locks")
	testkit.Is(t, c.Transact(t.Context(), store(map[string]core.Row{"k": core.Stored("1", 0)})), core.ErrSchema, "lost rows", "migrate")
}

func TestAReceiptSaysWhetherItsBatchCommitted(t *testing.T) {
	t.Parallel()
	c, _ := open(t)
	for _, commits := range []bool{true, false} {
		var receipt core.Receipt
		write := store(map[string]core.Row{"k": core.Stored("1", 0)})
		testkit.Must(t, c.Batch(t.Context(), &receipt, false, write))
		next := receipt
		if !commits {
			next.Batch++ // as if its COMMIT never arrived
		}
		committed, err := c.Outcome(t.Context(), &next)
		testkit.Must(t, err)
		testkit.Equal(t, "committed", committed, commits)
	}
}

func TestABatchWaitsForNoTransaction(t *testing.T) {
	t.Parallel()
	c, _ := open(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	done := errors.New("done")
	testkit.Is(t, c.Transact(ctx, func(tx core.Tx) error {
		_, err := tx.Lock([]core.RowKey{{Scope: alice, Key: "k"}}, 0)
		testkit.Must(t, err)
		testkit.Is(t, c.Batch(ctx, new(core.Receipt), false, store(map[string]core.Row{"k": core.Stored("1", 0)})), core.ErrBusy)
		return done
	}), done)
}

func TestAFreshLockTableIsNotScanned(t *testing.T) {
	t.Parallel()
	db := testkit.Empty(t)
	testkit.Must(t, migrations.Up(t.Context(), db.DB))
	plan := db.Text("EXPLAIN FORMAT=TRADITIONAL SELECT slot FROM databucket_locks FORCE INDEX (PRIMARY) WHERE slot IN (517, 518) FOR UPDATE")
	testkit.Contains(t, plan, "|range|")
}
