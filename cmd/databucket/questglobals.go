package main

import (
	"context"

	"github.com/databucket/databucket/internal/admin"
)

// noteQuestGlobals counts a player's rows in the table that no command covers.
// A failure to look is a warning, since it need not stop the command.
func (a *app) noteQuestGlobals(ctx context.Context, t admin.Target) {
	if t.Player == nil {
		return
	}
	switch rows, _, err := a.admin.QuestGlobals(ctx, t.Player.Client); {
	case err != nil:
		a.progress.warn(err.Error())
	case len(rows) > 0:
		a.progress.note("not covered: the character's %s in quest_globals (charid = %d), which databucket never changes", count(int64(len(rows)), "row"), t.Player.Client.ID())
	}
}
