package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// PlanErasure plans to delete all that is kept of a player: buckets, holds and
// history records. Nothing can undo that, so of the global keys it takes only the
// [Certain] ones. The account's buckets stay. If it is stopped, plan and apply it again.
func (a *Admin) PlanErasure(ctx context.Context, t Target, progress Progress) (*Plan, error) {
	if t.Player == nil {
		return nil, refusal(errors.New("only a player can be erased; for other scopes, use delete"))
	}
	t = Target{Player: t.Player, least: Certain}
	return a.plan(ctx, t, func(p *planner) error {
		keyless, err := p.addDeletion(ctx, Deletion{Target: t, Force: true}, progress)
		if p.Deletes.N += keyless; err != nil {
			return err
		}
		if p.oddStay, err = a.countInNoScope(ctx, t); err != nil {
			return err
		}
		keys, err := a.GlobalKeys(ctx, t)
		if err != nil {
			return err
		}
		p.Taken, p.Irreversible = p.sortOut(keys), true
		p.run = func(run *application, ctx context.Context) error { return run.erase(ctx, t) }
		if t.Player.InGame {
			p.warn("a character who is playing will soon have buckets again: erase after the character has left")
		}
		p.Records, err = a.history.CountRecords(ctx, history.Filter{Player: &history.Player{Scopes: t.playerScopes(), Globals: p.Taken}})
		return err
	})
}

func (a *application) erase(ctx context.Context, t Target) (err error) {
	admin, scopes := a.admin, t.playerScopes()
	a.op.Command = "erase " + t.String() // the note that history keeps must not have the name
	// The holds go first, so that a zone which has one cannot write after the deletion.
	if a.result.Holds, err = admin.deleteHolds(ctx, scopes); err != nil {
		return err
	}
	// It is planned again, because what the player got while the question was open must go too.
	again, err := admin.PlanErasure(ctx, t, nil)
	if err != nil {
		return err
	}
	if err := errors.Join(a.write(ctx, again), again.Close()); err != nil {
		return err
	}
	for _, scope := range scopes {
		n, err := admin.deleteKeyless(ctx, scope)
		if a.result.Deleted += n; err != nil {
			return err
		}
	}
	// The records go last, because deleting the buckets has made some.
	a.result.Records, err = admin.history.Erase(ctx, a.op, history.Player{Scopes: scopes, Globals: again.Taken},
		func(n int64) { a.progress.report("erasing records", n) })
	return err
}

// deleteKeyless deletes a scope's rows whose key is empty or NULL. It finds them without
// locks, because a DELETE may scan a small table, and wait for other owners' rows.
func (a *Admin) deleteKeyless(ctx context.Context, scope databucket.Scope) (int64, error) {
	ids, err := sqlconn.Select[uint64](ctx, a.db, "SELECT id FROM data_buckets WHERE COALESCE(LENGTH(`key`), 0) = 0 AND "+One(scope).Where())
	if len(ids) == 0 {
		return 0, err
	}
	result, err := a.db.Exec(ctx, sqlconn.Statement{Query: layout.DeleteByID("data_buckets", ids)})
	return result.Rows, err
}

// countInNoScope counts the rows that name a player, and have a second owner or a NULL account.
func (a *Admin) countInNoScope(ctx context.Context, t Target) (int64, error) {
	t.least = Likely
	keys, args := t.keyCondition()
	names := fmt.Sprintf("character_id = %d OR (character_id, npc_id, bot_id, zone_id) = (0, 0, 0, 0) AND %s", t.Player.Client.ID(), keys)
	if len(t.Player.Bots) > 0 {
		names += " OR bot_id IN " + idList(t.Player.Bots, databucket.Scope.ID)
	}
	return number(ctx, a.db, "SELECT COUNT(*) FROM data_buckets WHERE (account_id IS NULL OR "+hasTwoOwners+") AND ("+names+")", args...)
}

// deleteHolds goes one by one, because for a list MariaDB scans a small table, and waits for other owners' holds.
func (a *Admin) deleteHolds(ctx context.Context, scopes []databucket.Scope) (deleted int64, err error) {
	for _, scope := range scopes {
		result, err := a.db.Exec(ctx, sqlconn.Statement{Query: fmt.Sprintf("DELETE FROM databucket_holds WHERE kind = '%s' AND owner = %d", scope.Kind(), scope.ID())})
		if sqlconn.ServerError(err, sqlconn.NoTable) {
			break
		}
		if deleted += result.Rows; err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}
