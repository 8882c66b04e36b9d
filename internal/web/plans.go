package web

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// This file gives each kind of plan below us the one shape that a change has.

// tally says "3 buckets will be written. 1 bucket will be deleted.", leaving out the counts of 0.
func tally(noun string, future bool, counts ...counted) string {
	var parts []string
	for _, c := range counts {
		verb := "were"
		if future {
			verb = "will be"
		} else if c.n == 1 {
			verb = "was"
		}
		if c.n > 0 {
			parts = append(parts, admin.Count(c.n, noun)+" "+verb+" "+c.what)
		}
	}
	switch {
	case len(parts) > 0:
		return strings.Join(parts, ". ") + "."
	case future:
		return "There is nothing to change."
	}
	return ""
}

type counted struct {
	n    int64
	what string
}

// bucketPlan is for edits and imports.
func (c *change) bucketPlan(ctx context.Context, p *admin.Plan) (plan, error) {
	shaped := plan{Warnings: p.Warnings, close: p.Close, Summary: tally("bucket", true,
		counted{p.Writes.N, "written"}, counted{p.Deletes.N, "deleted"}, counted{p.Conflicts, "left alone"})}
	if n := p.Unchanged + p.Unedited; n > 0 {
		shaped.Summary += " Right already, or not edited: " + admin.Count(n, "bucket") + "."
	}
	if p.Existing > 0 {
		shaped.Warnings = append(shaped.Warnings, "Skipped, because another value is there: "+admin.Count(p.Existing, "bucket")+". To replace those, go back and tick “Overwrite”.")
	}
	if p.Expired > 0 {
		shaped.Warnings = append(shaped.Warnings, "Skipped, because the expiry has passed: "+admin.Count(p.Expired, "row")+".")
	}
	type bucket struct {
		scope databucket.Scope
		key   string
	}
	listed := map[bucket]bool{} // as left; Apply reports them again
	shaped.apply = func(ctx context.Context, label admin.Label) (outcome, error) {
		result, err := p.Apply(ctx, label, c.progress, func(left admin.Change) {
			if !listed[bucket{left.Scope, left.Key}] {
				c.leave(newRow(left.Scope, left.Key, left.Now, left.New, left.Left))
			}
		})
		return outcome{tally("bucket", false, counted{result.Written, "written"}, counted{result.Deleted, "deleted"}), result.Operation}, err
	}
	for ch, err := range p.Changes() {
		if err == nil {
			err = c.list(ctx, newRow(ch.Scope, ch.Key, ch.Now, ch.New, ch.Left), ch.Left == "")
		}
		if err != nil {
			return shaped, err
		}
		if ch.Left != "" {
			listed[bucket{ch.Scope, ch.Key}] = true
		}
	}
	return shaped, nil
}

// undoPlan calls choose with the options that list its steps.
func (c *change) undoPlan(ctx context.Context, a *admin.Admin, options history.UndoOptions, choose func(history.UndoOptions) (*history.Undo, error)) (plan, error) {
	warner := a.NewWarner()
	needsSubtract := false
	options.Show = func(step history.UndoStep) error {
		needsSubtract = needsSubtract || step.Outcome == history.NeedsSubtract
		if step.Outcome.Writes() {
			warner.AddFrom(ctx, step.Record.Scope, ifStored(step.Then, step.Record.At))
		}
		return c.list(ctx, undoRow(step), step.Outcome.Writes())
	}
	undo, err := choose(options)
	if err != nil {
		return plan{}, err
	}
	totals := undo.Totals()
	shaped := plan{close: undo.Close, Summary: tally("change", true, counted{totals.Undone, "undone"}, counted{totals.Left + totals.Skipped, "left alone"})}
	shaped.apply = func(ctx context.Context, label admin.Label) (outcome, error) {
		op, err := a.Begin(ctx, label)
		if err != nil {
			return outcome{}, err
		}
		var steps int64
		totals, err := undo.Apply(ctx, op, func(step history.UndoStep) {
			steps++
			c.progress("undoing", steps)
			if !step.Outcome.Writes() || step.Outcome.Left() {
				c.leave(undoRow(step))
			}
		})
		return outcome{tally("change", false, counted{totals.Undone, "undone"}), a.Recorded(ctx, op)}, err
	}
	shaped.Warnings = warner.Warnings(ctx)
	if needsSubtract {
		shaped.Warnings = append(shaped.Warnings, "Some numbers have changed again since. If they are amounts, such as tokens, go back and tick “Subtract”.")
	}
	return shaped, nil
}

func undoRow(step history.UndoStep) row {
	r := newRow(step.Record.Scope, step.Record.Key, step.Now, step.Then, step.Outcome.String())
	switch {
	case step.Outcome == history.Reverted:
		r.Note = ""
	case step.Outcome == history.NeedsSubtract:
		r.Note = "the number has changed again since"
	case len(step.LeftPaths) > 0:
		r.Note += ": " + clip(strings.Join(step.LeftPaths, ", "), shownBytes)
	}
	if !step.Outcome.Writes() {
		r.New = step.Record.Old // what an undo would have liked to put there
	}
	return r
}

// ifStored returns the time from which a bucket comes back, or zero if none does.
func ifStored(s history.State, from time.Time) time.Time {
	if !s.Exists {
		return time.Time{}
	}
	return from
}

func (c *change) restorePlan(ctx context.Context, a *admin.Admin, filter history.Filter) (plan, error) {
	warner := a.NewWarner()
	var buckets, left int64
	restore, err := a.History.Preview(ctx, filter, filter.Until, func(ch history.Change) error {
		if ch.Left {
			left++
			return c.list(ctx, newRow(ch.Scope, ch.Key, ch.Now, ch.Then, "the value now has no place for that path"), false)
		}
		buckets++
		warner.AddFrom(ctx, ch.Scope, ifStored(ch.Then, filter.Since))
		var note string
		if ch.Times > 1 {
			note = fmt.Sprintf("takes back %d changes", ch.Times)
		}
		return c.list(ctx, newRow(ch.Scope, ch.Key, ch.Now, ch.Then, note), true)
	})
	if err != nil {
		return plan{}, err
	}
	shaped := plan{close: restore.Close, Summary: tally("bucket", true, counted{buckets, "restored"}, counted{left, "left alone"})}
	shaped.apply = func(ctx context.Context, label admin.Label) (outcome, error) {
		op, err := a.Begin(ctx, label)
		if err != nil {
			return outcome{}, err
		}
		var visited, restored int64
		err = restore.ApplyAs(ctx, op, func(scope databucket.Scope, key string, ok bool) {
			visited++
			c.progress("restoring", visited)
			if ok {
				restored++
			} else {
				c.leave(row{Scope: scope.String(), Key: key, Unread: true, Note: admin.ChangedSince})
			}
		})
		return outcome{tally("bucket", false, counted{restored, "restored"}), a.Recorded(ctx, op)}, err
	}
	shaped.Warnings = warner.Warnings(ctx)
	if n := restore.Repeated(); n > 0 {
		shaped.Warnings = append(shaped.Warnings, admin.Count(n, "bucket")+" changed more than once since then, and a restore takes back all of it, "+
			"also what was earned. To take back single changes, undo them on the timeline.")
	}
	return shaped, nil
}

func (c *change) erasePlan(ctx context.Context, a *admin.Admin, player *admin.Player) (plan, error) {
	erasure, err := a.PlanErase(ctx, player, c.progress)
	if err != nil {
		return plan{}, err
	}
	shaped, err := c.bucketPlan(ctx, erasure.Plan)
	shaped.Irreversible = true
	both := func(buckets, records int64) string {
		return admin.Count(buckets, "bucket") + " and " + admin.Count(records, "history record")
	}
	shaped.Summary = both(erasure.Deletes.N, erasure.Records) + " will be erased."
	if len(erasure.GlobalKeys) > 0 { // some may be only in history, and so in no row
		shaped.Warnings = append(shaped.Warnings, "These global keys seem to name them, and go too, with their history: "+strings.Join(erasure.GlobalKeys, ", "))
	}
	shaped.apply = func(ctx context.Context, label admin.Label) (outcome, error) {
		erased, err := erasure.Apply(ctx, label, c.progress)
		return outcome{Summary: both(erased.Buckets, erased.Records) + " were erased."}, err
	}
	return shaped, err
}
