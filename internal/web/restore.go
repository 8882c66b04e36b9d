package web

import "context"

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
	}{About: s, At: v.text("at")}
	if exact, err := v.instant("exact"); err == nil && screen.At == "" {
		screen.At = v.inField(exact)
	}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	return v.render("restore", "Restore "+s.Title, screen)
}

func (v *visit) planRestore() error {
	s, err := v.changeable()
	if err != nil {
		return err
	}
	f := s.Filter()
	f.Key = v.form.Get("key")
	// The field has whole seconds. If it was not touched, the moment that the timeline gave is meant.
	if f.Since, err = v.instant("exact"); err != nil || f.Since.IsZero() || !untouched(v.text("at"), v.inField(f.Since)) {
		f.Since, err = v.instant("at")
	}
	switch {
	case err != nil:
		return v.refuse(v.showRestore, err)
	case f.Since.IsZero():
		return v.refuse(v.showRestore, mistake("Choose the moment to go back to."))
	}
	a := v.Admin
	return v.propose(proposal{title: "Restore " + s.Title + " to " + f.Since.In(v.now.Location()).Format("2 Jan 2006 15:04:05 MST"), about: s, form: v.showRestore,
		plan: func(ctx context.Context, c *change) (plan, error) { return c.restorePlan(ctx, a, f) }})
}
