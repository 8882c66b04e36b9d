package layout_test

import (
	"database/sql"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestARowHasOneOwner(t *testing.T) {
	noAccount := sql.Null[uint64]{Valid: true}
	for want, row := range map[databucket.Scope]layout.ScopeRow{
		databucket.Global():   {Account: noAccount},
		databucket.Account(7): {Account: sql.Null[uint64]{V: 7, Valid: true}},
		databucket.Client(7):  {Account: noAccount, Character: 7},
		databucket.NPC(7):     {Account: noAccount, NPC: 7},
		databucket.Bot(7):     {Account: noAccount, Bot: 7},
		databucket.Zone(7, 8): {Account: noAccount, Zone: 7, Instance: 8},
	} {
		got, err := row.Owner()
		testkit.Must(t, err)
		testkit.Equal(t, "owner", got, layout.Owner{Kind: layout.Kind(want.Kind()), ID: want.ID(), Instance: want.InstanceID()})
	}
	for want, row := range map[string]layout.ScopeRow{
		"account_id is NULL":           {Character: 7},
		"both client:7 and bot:8":      {Account: noAccount, Character: 7, Bot: 8},
		"instance 8 and no zone":       {Account: noAccount, Character: 7, Instance: 8},
		"npc id, 4294967297, is above": {Account: noAccount, NPC: 1<<32 + 1},
		"instance, 65536, is above":    {Account: noAccount, Zone: 7, Instance: 1 << 16},
	} {
		_, err := row.Owner()
		testkit.Fails(t, err, want)
	}
}

func TestKeyCollation(t *testing.T) {
	db := testkit.Connect(t, buckettest.DSN(t))
	for _, step := range []struct{ change, want string }{
		{"DO 0", "utf8mb4_general_ci"},
		{"ALTER TABLE data_buckets MODIFY `key` varchar(100) CHARACTER SET latin1 COLLATE latin1_bin", "latin1_bin"},
		{"ALTER TABLE data_buckets MODIFY `key` varbinary(100)", "binary"},
		{"DROP TABLE data_buckets", ""},
	} {
		db.Do(step.change)
		got, err := layout.KeyCollation(t.Context(), sqlx.NewDb(db.DB, "mysql"))
		testkit.Must(t, err)
		testkit.Equal(t, "collation", got, step.want)
	}
}
