package owners_test

import (
	"database/sql"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/testkit"
)

func TestARowHasOneOwner(t *testing.T) {
	noAccount := sql.Null[uint64]{Valid: true}
	for want, row := range map[databucket.Scope]owners.Row{
		databucket.Global():   {Account: noAccount},
		databucket.Account(7): {Account: sql.Null[uint64]{V: 7, Valid: true}},
		databucket.Client(7):  {Account: noAccount, Character: 7},
		databucket.NPC(7):     {Account: noAccount, NPC: 7},
		databucket.Bot(7):     {Account: noAccount, Bot: 7},
		databucket.Zone(7, 8): {Account: noAccount, Zone: 7, Instance: 8},
	} {
		testkit.Equal(t, "scope", row.Scope(), want)
		testkit.Equal(t, "values", owners.Values(want), row.Values())
	}
	for want, row := range map[string]owners.Row{
		"account_id is NULL":           {Character: 7},
		"both client:7 and bot:8":      {Account: noAccount, Character: 7, Bot: 8},
		"instance 8 and no zone":       {Account: noAccount, Character: 7, Instance: 8},
		"npc id, 4294967297, is above": {Account: noAccount, NPC: 1<<32 + 1},
		"instance, 65536, is above":    {Account: noAccount, Zone: 7, Instance: 1 << 16},
	} {
		_, err := core.ScopeRow(row).Owner()
		testkit.Fails(t, err, want)
		testkit.Equal(t, "scope", row.Scope(), databucket.Scope{})
	}
}
