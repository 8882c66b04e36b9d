package admin

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A QuestGlobal is a row of EQEmu's older table quest_globals. We never write
// that table, and history does not record it.
type QuestGlobal struct {
	Name, Value string
	NPC, Zone   int64     // 0 is any
	Expires     time.Time // zero: never; it may have passed
}

// QuestGlobals returns a character's own rows, by name. readable is false if the
// database has no such table, or this account may not read it.
func (a *Admin) QuestGlobals(ctx context.Context, client databucket.Scope) (globals []QuestGlobal, readable bool, err error) {
	if client.Kind() != databucket.KindClient || client.ID() == 0 { // 0 has the rows that are everyone's
		return nil, false, refusal(fmt.Errorf("%w: %s is no character", databucket.ErrInvalidScope, client))
	}
	rows, err := sqlconn.Select[struct {
		Name, Value string
		NPC, Zone   int64
		Expires     sql.NullInt64
	}](ctx, a.db, "SELECT name, COALESCE(value, '') AS value, npcid AS npc, zoneid AS zone, expdate AS expires FROM quest_globals WHERE charid = ? ORDER BY name, npcid, zoneid", client.ID())
	if cannotRead(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading quest_globals: %w", err)
	}
	for _, r := range rows {
		g := QuestGlobal{Name: r.Name, Value: r.Value, NPC: r.NPC, Zone: r.Zone}
		if r.Expires.Valid {
			g.Expires = time.Unix(r.Expires.Int64, 0)
		}
		globals = append(globals, g)
	}
	return globals, true, nil
}
