package web

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// planUndo is the timeline's form: for the ticked records, or for a whole operation.
func (v *visit) planUndo() error {
	s, err := v.subject()
	if err != nil {
		return err
	}
	ids, err := v.ids("record")
	if err != nil {
		return err
	}
	f, err := v.filter(s)
	if err != nil {
		return err
	}
	a, options := v.Admin, history.UndoOptions{Subtract: v.text("subtract") != ""}
	p := proposal{title: "Undo " + admin.Count(int64(len(ids)), "change"), about: s, form: v.timeline, draft: "/timeline"}
	whole := len(ids) == 0
	switch {
	case whole && f.Operation == 0:
		return v.refuse(p.form, mistake("Tick the changes that you want to undo."))
	case whole:
		p.title = fmt.Sprint("Undo operation ", f.Operation)
	case s.Ref != "":
		p.title += " of " + s.Title
	}
	p.plan = func(ctx context.Context, c *change) (plan, error) {
		return c.undoPlan(ctx, a, options, func(o history.UndoOptions) (*history.Undo, error) {
			if whole {
				return a.History.PlanUndo(ctx, f, o)
			}
			return a.History.PlanUndoRecords(ctx, ids, o)
		})
	}
	return v.propose(p)
}

// spanFilter reads a key and the two ends of a span. The end is always a past
// time, so that no change comes into the span after the reader has looked at it.
func (v *visit) spanFilter() (history.Filter, error) {
	f, err := v.filter(subject{})
	if err != nil {
		return f, err
	}
	if f.Key, err = v.keyName(); err != nil {
		return f, err
	}
	now, err := v.Admin.History.Now(v.ctx)
	if f.Until.IsZero() || f.Until.After(now) {
		f.Until = now
	}
	if f.Since.IsZero() {
		f.Since = f.Until.Add(-chartRanges[0].length).Truncate(chartStep(chartRanges[0].length))
	}
	if err == nil && !f.Since.Before(f.Until) {
		err = mistake("“From” must be in the past.")
	}
	return f, err
}

// span lists a key's changes between two times, for the innocent ones to be ticked off.
func (v *visit) span() error {
	f, err := v.spanFilter()
	if err != nil || v.pinTimes(f) {
		return err
	}
	spared, err := v.ids("spare")
	if err != nil {
		return err
	}
	screen := struct {
		Key, Since, Until string
		History           historyState
		Chart             chart
		Records           []shownRecord
		Elsewhere         []int64 // ticked on other pages
		Next              int64
		CSV, Action       string
	}{Key: f.Key, Since: v.inField(f.Since), Until: v.inField(f.Until), CSV: v.with("/timeline.csv", v.r.URL.Query(), "before", ""),
		Action: v.to("/span", "key", f.Key, "who", f.Who, "since", exactly(f.Since), "until", exactly(f.Until))}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	if screen.History.On {
		if screen.Chart, err = v.chart(f); err != nil {
			return err
		}
		if screen.Records, screen.Next, err = v.records(f, spanRows, spared); err != nil {
			return err
		}
	}
	screen.Elsewhere = slices.DeleteFunc(spared, func(id int64) bool {
		return slices.ContainsFunc(screen.Records, func(r shownRecord) bool { return r.ID == id })
	})
	return v.render("span", "Changes to "+f.Key, screen)
}

func (v *visit) planSpan() error {
	// Turning the page sends the form too, which is how the ticks go along.
	if v.form.Has("turn") {
		v.form.Set("before", v.text("turn"))
		return v.span()
	}
	if v.text("since") == "" || v.text("until") == "" {
		return mistake("A span needs both of its ends. Choose it again from the key's page.")
	}
	f, err := v.spanFilter()
	if err != nil {
		return err
	}
	spared, err := v.ids("spare")
	if err != nil {
		return err
	}
	a, options := v.Admin, history.UndoOptions{Subtract: v.text("subtract") != "", Except: spared}
	return v.propose(proposal{title: "Undo a span of changes to " + f.Key, form: v.span, draft: "/span",
		plan: func(ctx context.Context, c *change) (plan, error) {
			return c.undoPlan(ctx, a, options, func(o history.UndoOptions) (*history.Undo, error) { return a.History.PlanUndo(ctx, f, o) })
		}})
}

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
	if f.Since, err = v.instant("exact"); err != nil || f.Since.IsZero() || strings.TrimSuffix(v.inField(f.Since), ":00") != v.text("at") && v.inField(f.Since) != v.text("at") {
		f.Since, err = v.instant("at")
	}
	switch {
	case err != nil:
		return v.refuse(v.showRestore, err)
	case f.Since.IsZero():
		return v.refuse(v.showRestore, mistake("Choose the moment to go back to."))
	}
	a := v.Admin
	return v.propose(proposal{title: "Restore " + s.Title + " to " + f.Since.In(v.now.Location()).Format("2 Jan 2006 15:04:05 MST"), about: s, form: v.showRestore, draft: "/restore",
		plan: func(ctx context.Context, c *change) (plan, error) { return c.restorePlan(ctx, a, f) }})
}
