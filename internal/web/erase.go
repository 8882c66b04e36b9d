package web

import (
	"context"
	"strings"
)

func (v *visit) erasable() (subject, error) {
	s, err := v.subject()
	if err == nil && s.Player == nil {
		err = notFound("Erase whom?", "Only a player can be erased. Search for them, and start from their page.")
	}
	return s, err
}

func (v *visit) showErase() error {
	s, err := v.erasable()
	if err != nil {
		return err
	}
	return v.render("erase", "Erase "+s.Title, s)
}

func (v *visit) planErase() error {
	s, err := v.erasable()
	if err != nil {
		return err
	}
	if !strings.EqualFold(v.text("confirm"), s.Title) {
		return v.refuse(v.showErase, mistake("Type “%s” to show that this is the player you mean.", s.Title))
	}
	// The title stays in the list of operations, so it does not have the name.
	a := v.Admin
	return v.propose(proposal{title: "Erase " + s.Ref, about: s, form: v.showErase,
		plan: func(ctx context.Context, c *change) (plan, error) { return c.erasePlan(ctx, a, s.Player) }})
}
