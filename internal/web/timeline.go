package web

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/staff"
)

// historyState is what a screen must say about history.
type historyState struct {
	On, Outdated bool
	Since        moment
	Problems     []string
}

func (v *visit) historyState() (historyState, error) {
	status, err := v.Admin.History.QuickStatus(v.ctx)
	if err != nil && !databaseIsAway(err) && v.ctx.Err() == nil { // a missing privilege must not hide the buckets
		return historyState{Problems: []string{sentence(err.Error())}}, nil
	}
	return historyState{!status.Since.IsZero(), status.Outdated, v.moment(status.Since), status.Problems}, err
}

// databaseNow is by the clock that dates the records, rounded up to a second.
func (v *visit) databaseNow() (time.Time, error) {
	now, err := v.Admin.History.Now(v.ctx)
	return now.Truncate(time.Second).Add(time.Second), err
}

// filter reads the fields that choose records.
func (v *visit) filter(s subject) (f history.Filter, err error) {
	f = s.Filter()
	f.Key, f.Who = v.form.Get("key"), v.text("who")
	if f.Operation, err = v.id("operation"); err != nil {
		return f, err
	}
	if f.Since, err = v.instant("since"); err != nil {
		return f, err
	}
	if f.Until, err = v.instant("until"); err != nil {
		return f, err
	}
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return f, mistake("“From” must be before “To”.")
	}
	return f, nil
}

// pinTimes sends the reader to an address whose times mean the same in every
// zone and at every hour, so that it can be passed on. It reports whether it did.
func (v *visit) pinTimes(f history.Filter) bool {
	since, until := exactly(f.Since), exactly(f.Until)
	if v.r.Method != http.MethodGet || v.form.Get("since") == since && v.form.Get("until") == until {
		return false
	}
	return v.redirect(v.here("since", since, "until", until)) == nil
}

type shownRecord struct {
	ID, Operation       int64
	At                  moment
	Who, Author, Reason string
	Owner               owner
	Key                 string
	Diff                diff
	Undone, Ticked      bool
	Restore             string // to the moment before it
}

// records returns a page of them, from the cursor in the field "before", and the next page's cursor.
func (v *visit) records(f history.Filter, limit int, ticked []int64) (shown []shownRecord, next int64, err error) {
	cursor, err := v.id("before")
	if err != nil {
		return nil, 0, err
	}
	records, next, err := v.Admin.History.Page(v.ctx, f, cursor, limit)
	if err = unlessNeverOn(err); err != nil {
		return nil, 0, blameInput(err)
	}
	ownerOf, err := ownersOf(v, records, func(r history.Record) databucket.Scope { return r.Scope })
	for _, r := range records {
		shown = append(shown, shownRecord{ID: r.ID, Operation: r.Operation, At: v.moment(r.At), Who: r.Who, Author: r.Author, Reason: r.Reason,
			Owner: ownerOf(r.Scope), Key: r.Key, Diff: v.diff(r.Old, r.New), Undone: r.Undone, Ticked: slices.Contains(ticked, r.ID),
			Restore: exactly(r.At.Add(-time.Microsecond))})
	}
	return shown, next, err
}

func (v *visit) timeline() error {
	s, err := v.subject()
	if err != nil {
		return err
	}
	f, err := v.filter(s)
	if err != nil || v.pinTimes(f) {
		return err
	}
	ticked, err := v.ids("record")
	if err != nil {
		return err
	}
	screen := struct {
		Heading                  heading
		History                  historyState
		Operation                *shownOperation
		Records                  []shownRecord
		Since, Until             string
		Filtered, MayUndo        bool
		Older, Newest, CSV, Undo string
	}{Heading: v.heading(s, "timeline"), Since: v.inField(f.Since), Until: v.inField(f.Until),
		Filtered: f.Key != "" || f.Who != "" || !f.Since.IsZero() || !f.Until.IsZero(),
		MayUndo:  v.mayChange(s) || s.Ref == "" && v.member.Role >= staff.Repairer,
		CSV:      v.with("/timeline.csv", v.r.URL.Query(), "before", ""), Undo: v.with("/undo", v.r.URL.Query()),
		Newest: v.with("/timeline", v.r.URL.Query(), "before", "")}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	title := "Timeline of " + s.Title
	if f.Operation != 0 {
		op, err := v.Admin.History.Operation(v.ctx, f.Operation)
		if errors.Is(err, history.ErrNotFound) {
			return notFound("There is no such operation", "It changed nothing, or its records have been pruned. See the list under Operations.")
		}
		if err != nil {
			return err
		}
		screen.Operation, title = &shownOperation{op, v.moment(op.At)}, fmt.Sprint("Operation ", op.ID)
	}
	var next int64
	if screen.Records, next, err = v.records(f, pageRows, ticked); err != nil {
		return err
	}
	if next != 0 {
		screen.Older = v.with("/timeline", v.r.URL.Query(), "before", fmt.Sprint(next))
	}
	return v.render("timeline", title, screen)
}
