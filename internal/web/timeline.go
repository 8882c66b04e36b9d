package web

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/words"
)

// historyState is what a screen must say about history.
type historyState struct {
	On, Outdated bool
	Since        moment
	Problems     []string

	since time.Time // from which it has no gap
}

func (v *visit) historyState() (historyState, error) {
	status, err := v.history.QuickStatus(v.ctx)
	if err != nil && !databaseIsAway(err) && v.ctx.Err() == nil { // a missing privilege must not hide the buckets
		return historyState{Problems: []string{sentence(describe(err))}}, nil
	}
	return historyState{!status.Since.IsZero(), status.Outdated, v.moment(status.Since), status.Problems, status.Since}, err
}

type timelineScreen struct {
	recordList
	Heading              heading
	Operation            *shownOperation
	Left                 rowList // by the operation, if that is an undo
	Filtered, MayUndoAll bool
}

func (v *visit) timeline() error {
	s, err := v.subject()
	if err != nil {
		return err
	}
	shown, err := v.keyEnds.Narrow(v.ctx, v.Admin, s.Shown())
	if err != nil {
		return err
	}
	f, err := v.filter(shown)
	if err == nil && v.pinTimes(f) {
		return nil
	}
	screen := timelineScreen{Heading: v.heading(s, "timeline")}
	for _, field := range filterFields {
		screen.Filtered = screen.Filtered || v.form.Get(field) != ""
	}
	if err == nil {
		err = v.readRecords(&screen.recordList, f, pageRows)
	}
	if !v.correctable(err) {
		return err
	}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	title := "Timeline of " + s.Title
	if f.Operation != 0 {
		op, err := v.history.Operation(v.ctx, f.Operation)
		if errors.Is(err, history.ErrNotFound) {
			return notFound("There is no such operation", "It changed nothing, or its records have been pruned. See the list under Operations.")
		}
		if err != nil {
			return err
		}
		screen.Operation, title = new(v.showOperation(op)), fmt.Sprint("Operation ", op.ID)
		if screen.Left, err = v.rowList(v.leftBy(op.ID), leftRows, v.to("/left.csv", "operation", fmt.Sprint(op.ID))); err != nil {
			return err
		}
	}
	for i, r := range screen.Records {
		screen.Records[i].Possible = s.isPossible(r.Scope, r.Key)
	}
	if err := v.offerUndo(&screen, s, f); err != nil {
		return err
	}
	v.finishList(&screen.recordList)
	return v.render("timeline", title, screen)
}

// offerUndo gives a checkbox only to those records that the reader's form would be allowed to undo.
func (v *visit) offerUndo(screen *timelineScreen, s subject, f history.Filter) (err error) {
	if !screen.History.On || v.member.Role < staff.Repairer {
		return nil
	}
	isAdmin := v.member.Role >= staff.Admin
	if screen.MayUndo = v.mayChange(s); !screen.MayUndo {
		if screen.MayUndo, err = v.areOnePlayers(screen, f); err != nil {
			return err
		}
	}
	screen.MayUndoAll = screen.MayUndo && screen.Operation != nil && s.Ref == "" && !screen.Filtered
	limit := reach{admin: v.Admin, target: s.Target}
	for i := range screen.Records {
		r := &screen.Records[i]
		if s.Player != nil && r.Scope == s.Player.Account {
			r.Timeline = v.to("/timeline", "of", r.Scope.String(), "key", r.Key) // other characters share it
			continue
		}
		mine := screen.MayUndo
		if mine && !isAdmin {
			if mine, err = limit.includes(v.ctx, r.Scope, r.Key); err != nil {
				return err
			}
		}
		r.Tickable = mine && !r.Undone && !r.IsPurge()
		if mine && screen.Heading.MayChange {
			r.Restore = v.to("/restore", "of", s.Ref, "key", f.Key, "exact", exactly(justBefore(r.At)))
		}
	}
	return nil
}

// areOnePlayers reports whether a list that is about no one player has only one player's records, on all its pages.
func (v *visit) areOnePlayers(screen *timelineScreen, f history.Filter) (bool, error) {
	limit := reach{admin: v.Admin}
	for _, r := range screen.Records {
		if ok, err := limit.includes(v.ctx, r.Scope, r.Key); !ok {
			return false, err
		}
	}
	if len(screen.Records) == 0 || screen.next == 0 && v.text("before") == "" {
		return len(screen.Records) > 0, nil
	}
	if f.Operation == 0 { // its other pages may be all of history
		return false, nil
	}
	for r, err := range v.history.Log(v.ctx, f) {
		if err != nil {
			return false, err
		}
		if ok, err := limit.includes(v.ctx, r.Scope, r.Key); !ok {
			return false, err
		}
	}
	return true, nil
}

// planUndo is the timeline's form: for the ticked records, or for a whole operation.
func (v *visit) planUndo() error {
	return v.sent(v.timeline, func(ticks []int64) error {
		s, err := v.subject()
		if err != nil {
			return err
		}
		operation, err := v.id("operation")
		if err != nil {
			return err
		}
		u := admin.Undoing{Records: ticks, Subtract: v.text("subtract") != ""}
		p := proposal{title: "Undo " + words.Count(int64(len(ticks)), "change"), about: s, words: undoing, form: v.timeline}
		switch {
		case v.form.Has("all") && operation != 0:
			u.Records, u.Filter.Operation, p.title = nil, operation, fmt.Sprint("Undo operation ", operation)
		case len(ticks) == 0:
			return v.refuse(p.form, mistake("Tick the changes that you want to undo."))
		case s.Ref != "":
			p.title += " of " + s.Title
		}
		p.plan = undoPlanner(v.Admin, u)
		return v.propose(p)
	})
}

func undoPlanner(a *admin.Admin, u admin.Undoing) planner {
	return func(ctx context.Context, progress admin.Progress) (*admin.Plan, error) {
		return a.PlanUndo(ctx, u, progress)
	}
}
