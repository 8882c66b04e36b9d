package web

import (
	"context"
	"strings"

	"github.com/databucket/databucket/internal/admin"
)

// changeable reads the subject of a form that changes one player or owner.
func (v *visit) changeable() (subject, error) {
	s, err := v.subject()
	if err == nil && s.Player == nil && !s.One() {
		err = notFound("Whose buckets?", "This form is for one player or owner. Search for them, and start from their page.")
	}
	if err == nil {
		err = v.require(s.needs())
	}
	return s, err
}

func (v *visit) showRestore() error {
	s, err := v.changeable()
	if err != nil {
		return err
	}
	screen := struct {
		About   subject
		At      string
		History historyState
		Keys    keyChoices
	}{About: s, At: v.text("at")}
	if exact, err := v.instant("exact"); err == nil && screen.At == "" {
		screen.At = v.inField(exact)
	}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	if screen.Keys, err = v.keyChoices(s, admin.Likely); err != nil {
		return err
	}
	return v.render("restore", "Restore "+s.Title, screen)
}

func (v *visit) planRestore() error {
	s, err := v.changeable()
	if err != nil {
		return err
	}
	r := admin.Restoring{Key: v.form.Get("key")}
	row, _, _ := strings.Cut(r.Key, ".")
	s = v.choose(s, append(v.tickedKeys(), r.Key, row)...)
	// The field has whole seconds. If it was not touched, the moment that the timeline gave is meant.
	if r.At, err = v.instant("exact"); err != nil || r.At.IsZero() || !untouched(v.text("at"), v.inField(r.At)) {
		r.At, err = v.instant("at")
	}
	switch {
	case err != nil:
		return v.refuse(v.showRestore, err)
	case r.At.IsZero():
		return v.refuse(v.showRestore, mistake("Choose the moment to go back to."))
	}
	a := v.Admin
	r.Target = s.Target
	return v.propose(proposal{title: "Restore " + s.Title + " to " + r.At.In(v.now.Location()).Format("2 Jan 2006 15:04:05 MST"), about: s, words: restoring, form: v.showRestore,
		plan: func(ctx context.Context, progress admin.Progress) (*admin.Plan, error) {
			return a.PlanRestore(ctx, r, progress)
		}})
}
