package admin

import (
	"context"
	"fmt"

	"github.com/databucket/databucket"
)

// PlanCopyPlayer is [Admin.PlanCopy] for two players. Each global key that from has
// gets to's id or name. Bots are named in a warning, and not copied.
func (a *Admin) PlanCopyPlayer(ctx context.Context, from, to Target, overwrite bool, progress Progress) (*Plan, error) {
	switch {
	case from.Player == nil || to.Player == nil:
		return nil, refusal(fmt.Errorf("only one of %s and %s is a player; give player: for both, or for neither", from, to))
	case from.Player.Client == to.Player.Client:
		return nil, refusal(fmt.Errorf("FROM and TO are both %s", from))
	}
	source := *from.Player
	source.Bots = nil
	q := Query{Target: from}
	q.Target.Player = &source
	return a.plan(ctx, Target{}, func(p *planner) (err error) {
		if err := a.checkCharset(ctx, q, "`key`", "value"); err != nil {
			return err
		}
		if p.Unchosen, err = a.Unchosen(ctx, q); err != nil {
			return err
		}
		if p.Warnings = append(p.Warnings, source.Doubts...); len(from.Player.Bots) > 0 {
			p.warn("%s not copied; to copy a bot, give bot:ID for FROM and TO", ListOwners(from.Player.Bots, "is", "are"))
		}
		return a.proposeCopies(ctx, p, q, progress, "of "+from.String(), overwrite, func(b *databucket.Bucket) (err error) {
			if b.Scope == databucket.Global() {
				p.Taken = append(p.Taken, b.Key)
				b.Key, err = source.Rekey(b.Key, to.Player)
			} else {
				b.Scope = to.Player.Client
			}
			if err != nil {
				return err
			}
			return a.store.Check(*b)
		})
	})
}
