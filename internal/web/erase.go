package web

import (
	"context"
	"strings"

	"github.com/databucket/databucket/internal/admin"
)

func (v *visit) erasable() (subject, error) {
	s, err := v.subject()
	if err == nil && s.Player == nil {
		err = notFound("Erase whom?", "Only a player can be erased. Search for them, and start from their page.")
	}
	if former := v.text("former"); err == nil && former != "" {
		target, err := v.Admin.ResolvePlayer(v.ctx, s.Ref, strings.Split(former, ",")...)
		if err != nil {
			return s, blameInput(err)
		}
		s.Target = target
	}
	return s, err
}

func (v *visit) showErase() error {
	s, err := v.erasable()
	if !v.correctable(err) {
		return err
	}
	keys, err := v.keyChoices(s, admin.Certain)
	if err != nil {
		return err
	}
	quest, err := v.questGlobals(s, "")
	if err != nil {
		return err
	}
	return v.render("erase", "Erase "+s.Title, struct {
		About subject
		Keys  keyChoices
		Quest questGlobals
	}{s, keys, quest})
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
	a, target := v.Admin, v.choose(s, v.tickedKeys()...).Target
	return v.propose(proposal{title: "Erase " + s.Ref, about: s, form: v.showErase,
		plan: func(ctx context.Context, progress admin.Progress) (*admin.Plan, error) {
			return a.PlanErasure(ctx, target, progress)
		}})
}
