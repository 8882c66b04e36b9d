package web

import (
	"cmp"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

func (v *visit) spanSubject() (subject, error) {
	s, err := v.subject()
	if err == nil && s.Player != nil {
		err = notFound("A span is about one owner, or many", "For a whole player, use their timeline.")
	}
	return s, err
}

// spanFilter reads what a span is about, and its two ends. The end is always a past
// time, so that no change comes into the span after the reader has looked at it.
func (v *visit) spanFilter(s subject, h historyState) (history.Filter, error) {
	if v.form.Get("key") == "" && v.text("who") == "" {
		return history.Filter{}, mistake("A span needs a key, or “Who”.")
	}
	f, err := v.filter(s.Target)
	if err != nil {
		return f, err
	}
	now, err := v.history.Now(v.ctx)
	if f.Until.IsZero() || f.Until.After(now) {
		f.Until = now
	}
	if f.Since.IsZero() {
		f.Since = justBefore(f.Until.Add(-chartRanges[0].length).Truncate(chartStep(chartRanges[0].length)))
		f = coverage{since: h.since}.start(f)
	}
	if err == nil && !f.Since.Before(f.Until) {
		err = mistake("“From” must be in the past.")
	}
	return f, err
}

// covers reports whether a span can be undone as one: a gap in it or after it may hide what an undo must know.
func (h historyState) covers(f history.Filter) bool { return !f.Since.Before(h.since) }

// A coverage is the time from which history has no gap, and that of the last record before it.
type coverage struct{ since, lastBefore time.Time }

// coverageOf looks among a filter's records.
func (v *visit) coverageOf(f history.Filter, h historyState) (coverage, error) {
	c := coverage{since: h.since}
	if h.covers(f) {
		return c, nil
	}
	f.Until = earlier(f.Until, h.since)
	last, _, err := v.history.Page(v.ctx, f, 0, 1)
	if len(last) > 0 {
		c.lastBefore = last[0].At
	}
	return c, err
}

// start begins a span that the page suggests no earlier than an undo can, unless it would lose records by that.
func (c coverage) start(f history.Filter) history.Filter {
	if f.Until.After(c.since) && !c.lastBefore.After(f.Since) {
		f.Since = later(f.Since, c.since)
	}
	return f
}

// spanAddress leads to the span that has a filter's records.
func (v *visit) spanAddress(f history.Filter) string {
	var of string
	switch {
	case f.Scope != databucket.Scope{}:
		of = f.Scope.String()
	case f.Kind != 0:
		of = f.Kind.String() + ":*"
	}
	return v.to("/span", append(windowFields(f), "of", of, "key", f.Key, "who", f.Who)...)
}

type spanScreen struct {
	recordList
	Key     string
	About   subject
	Chart   *chart
	Nearby  history.Nearby
	Widen   *jump  // to the span that has the nearby changes too
	Covered *jump  // to the part that history has whole
	Singly  string // the same records on the timeline, if they cannot be undone as a span
}

// span lists a key's changes between two times, for the innocent ones to be ticked off.
func (v *visit) span() error {
	s, err := v.spanSubject()
	if err != nil {
		return err
	}
	state, err := v.historyState()
	if err != nil {
		return err
	}
	f, err := v.spanFilter(s, state)
	if err == nil && v.pinTimes(f) {
		return nil
	}
	readable := err == nil
	if !v.correctable(err) {
		return err
	}
	screen := spanScreen{Key: v.form.Get("key"), About: s}
	screen.History = state
	screen.MayUndo = screen.History.On && v.mayChange(s)
	if screen.History.On && readable {
		if err := v.readSpan(&screen, f); !v.correctable(err) {
			return err
		}
	}
	v.finishList(&screen.recordList)
	return v.render("span", "Changes to "+cmp.Or(screen.Key, "any key"), screen)
}

func (v *visit) readSpan(screen *spanScreen, f history.Filter) (err error) {
	if err := v.readRecords(&screen.recordList, f, spanRows); err != nil {
		return err
	}
	for i := range screen.Records {
		r := &screen.Records[i]
		if r.Tickable = screen.MayUndo; f.Who == "" {
			r.Only = v.jump(screen.MayUndo, r.Who, "who", r.Writer(), "before", "")
		}
	}
	if covered := screen.History.since; !screen.History.covers(f) {
		screen.Singly = v.with("/timeline", v.r.URL.Query(), "before", "")
		if f.Until.After(covered) {
			screen.Covered = v.jump(screen.MayUndo, "Start there", "since", exactly(covered), "before", "")
		}
	}
	if screen.Chart, err = v.chart(f, screen.History); err != nil {
		return err
	}
	if screen.Nearby, err = v.history.Nearby(v.ctx, f); screen.Nearby.Before+screen.Nearby.After > 0 {
		f.Since, f.Until = screen.Nearby.Since, screen.Nearby.Until
		screen.Widen = v.jump(screen.MayUndo, "Include them", append(windowFields(f), "before", "")...)
	}
	return err
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func (v *visit) planSpan() error {
	return v.sent(v.span, func(spared []int64) error {
		if v.text("since") == "" || v.text("until") == "" {
			return mistake("A span needs both of its ends. Choose it again from the key's page.")
		}
		s, err := v.spanSubject()
		if err == nil {
			err = v.require(s.needs())
		}
		if err != nil {
			return err
		}
		f, err := v.spanFilter(s, historyState{})
		if err != nil {
			return v.refuse(v.span, err)
		}
		u := admin.Undoing{Target: s.Target, Filter: f, Except: spared, Subtract: v.text("subtract") != ""}
		return v.propose(proposal{title: "Undo a span of changes to " + cmp.Or(f.Key, "any key"), about: s, words: undoing, form: v.span, plan: undoPlanner(v.Admin, u)})
	})
}
