package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
)

// An Erasure is the plan to delete all that is kept of a player: buckets, holds
// and history records. Nothing can undo it.
type Erasure struct {
	*Plan
	Records int64 // in history, at the preview

	target Target
}

// Erased is what [Erasure.Apply] deleted.
type Erased struct {
	Buckets int64 `json:"deleted"`
	Records int64 `json:"records"`
	Holds   int64 `json:"holds"`
}

// PlanErase plans to erase a player. The account's buckets stay. Its GlobalKeys
// also has the keys that are only in history.
func (a *Admin) PlanErase(ctx context.Context, player *Player, progress Progress) (*Erasure, error) {
	e := &Erasure{target: Target{Player: player}}
	var err error
	e.Plan, err = a.plan(ctx, e.target, func(p *planner) error {
		keyless, err := p.addDeletion(ctx, Deletion{Target: e.target, Force: true}, progress)
		if p.Deletes.N += keyless; err != nil {
			return err
		}
		if p.oddStay, err = a.countInNoScope(ctx, player); err != nil {
			return err
		}
		// What the client and its bots get while the question is open must go too, and so must their rows with no key.
		p.finish = func(ctx context.Context, store *databucket.Store) (total int64, err error) {
			for _, scope := range e.target.playerScopes() {
				n, err := store.DeletePrefix(ctx, scope, "")
				if total += n; err != nil {
					return total, err
				}
				n, err = a.deleteKeyless(ctx, scope)
				if total += n; err != nil {
					return total, err
				}
			}
			return total, nil
		}
		for r, err := range a.History.Log(ctx, e.target.Filter()) {
			if sqlconn.ServerError(err, sqlconn.NoTable) {
				break
			}
			if err != nil {
				return err
			}
			e.Records++
			if r.Scope == databucket.Global() && !slices.Contains(p.GlobalKeys, r.Key) {
				p.GlobalKeys = append(p.GlobalKeys, r.Key)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if player.InGame {
		e.Warnings = append(e.Warnings, "a character who is playing will soon have buckets again: erase after the character has left")
	}
	return e, nil
}

// deleteKeyless deletes a scope's rows whose key is NULL. It finds them without
// locks, because a DELETE may scan a small table, and wait for other owners' rows.
func (a *Admin) deleteKeyless(ctx context.Context, scope databucket.Scope) (deleted int64, err error) {
	keyless := "`key` IS NULL AND " + One(scope).Where()
	ids, err := sqlconn.Select[uint64](ctx, a.DB, "SELECT id FROM data_buckets WHERE "+keyless)
	if err != nil {
		return 0, err
	}
	for _, id := range ids {
		result, err := a.DB.Exec(ctx, sqlconn.Statement{Query: fmt.Sprintf("DELETE FROM data_buckets WHERE id = %d AND %s", id, keyless)})
		if deleted += result.Rows; err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}

// countInNoScope counts the rows that name a player, and have a second owner or a NULL account.
func (a *Admin) countInNoScope(ctx context.Context, p *Player) (int64, error) {
	keys, args := p.keyCondition()
	names := fmt.Sprintf("character_id = %d OR (character_id, npc_id, bot_id, zone_id) = (0, 0, 0, 0) AND %s", p.Client.ID(), keys)
	if len(p.Bots) > 0 {
		names += " OR bot_id IN " + idList(p.Bots, databucket.Scope.ID)
	}
	return number(ctx, a.DB, "SELECT COUNT(*) FROM data_buckets WHERE (account_id IS NULL OR "+hasTwoOwners+") AND ("+names+")", args...)
}

// Apply erases. If it is stopped, plan and apply it again.
func (e *Erasure) Apply(ctx context.Context, l Label, progress Progress) (done Erased, err error) {
	a := e.admin
	l.Action = "erase " + e.target.String() // the note that history keeps must not have the name
	op, err := a.Begin(ctx, l)
	if err != nil {
		return done, err
	}
	// The holds go first, so that a zone which has one cannot write after the deletion.
	if done.Holds, err = a.deleteHolds(ctx, e.target.playerScopes()); err != nil {
		return done, err
	}
	result, err := e.applyAs(ctx, op, progress, nil)
	if done.Buckets = result.Deleted; err != nil {
		return done, err
	}
	// The records go last, because deleting the buckets has made some.
	done.Records, err = a.History.Erase(ctx, op, *e.target.Filter().Player, func(n int64) { progress.report("erasing records", n) })
	return done, err
}

// deleteHolds goes one by one, because for a list MariaDB scans a small table, and waits for other owners' holds.
func (a *Admin) deleteHolds(ctx context.Context, scopes []databucket.Scope) (deleted int64, err error) {
	for _, scope := range scopes {
		result, err := a.DB.Exec(ctx, sqlconn.Statement{Query: fmt.Sprintf("DELETE FROM databucket_holds WHERE kind = '%s' AND owner = %d", scope.Kind(), scope.ID())})
		if sqlconn.ServerError(err, sqlconn.NoTable) {
			break
		}
		if deleted += result.Rows; err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}
