package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

func (a *app) undo() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo {--operation ID | SCOPE --since TIME | --file FILE}",
		Short: "Take back some changes, and keep all others",
		Long: "Take back the changes that log would show, newest first, and keep all others. It shows its plan, and asks.\n" +
			"A change that cannot be taken back without harming a later one is left and named, and the exit status is 2.\n" +
			"It cannot know what else a change led to, such as an item that was bought.",
		Example: "  databucket undo --operation 4821937465\n  databucket undo player:Soandso --key 42-god_vxed --since 2h\n" +
			"  databucket undo --file bad.csv --subtract --reason 'tokens were doubled'",
		Args:              takes(0, 1),
		Annotations:       withNames,
		ValidArgsFunction: completeScope,
	}
	choice := a.addRecordFlags(cmd)
	var path string
	addTextFlag(cmd, &path, "file", "undo the records in this `FILE` from log --json or log --csv; - is standard input")
	subtract := cmd.Flags().Bool("subtract", false, "where a whole number has changed again, take off the difference; never use it on a quest's stage")
	a.addDryRun(cmd)
	a.addLabelFlags(cmd)
	for _, name := range recordFlags {
		cmd.MarkFlagsMutuallyExclusive("file", name)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case path != "" && len(args) > 0:
			return errors.New("--file says which records to undo, so it takes no SCOPE")
		case path == "" && choice.operation == 0 && (len(args) == 0 || !cmd.Flags().Changed("since")):
			return errors.New("say what to undo: --operation ID, or SCOPE --since TIME, or --file FILE; '*' is every scope")
		}
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		plan, err := a.chooseUndo(cmd, t, choice, path)
		if err != nil {
			return fmt.Errorf("nothing was undone: %w", err)
		}
		undo, err := a.previewUndo(cmd.Context(), t, plan, *subtract)
		if err != nil {
			return err
		}
		defer closePlan(undo)
		if path != "" {
			args = []string{"--file", filepath.Base(path)}
		} else if choice.operation != 0 {
			args = append(args, fmt.Sprint("--operation ", choice.operation))
		}
		err = a.confirmUndo(cmd.Context(), a.label(cmd, args), undo)
		if a.undoWith != "" && *subtract {
			a.undoWith += " --subtract"
		}
		return err
	}
	return cmd
}

// An undoPlanner plans the undo of the records that the command line chose.
type undoPlanner func(history.UndoOptions) (*history.Undo, error)

func (a *app) chooseUndo(cmd *cobra.Command, t admin.Target, choice *recordChoice, path string) (undoPlanner, error) {
	ctx, h := cmd.Context(), a.admin.History
	if path == "" {
		f, err := a.filter(cmd, t, choice)
		if err == nil && f.Operation == 0 {
			a.warnOfGaps(ctx, f.Since)
		}
		return func(o history.UndoOptions) (*history.Undo, error) { return h.PlanUndo(ctx, f, o) }, err
	}
	var ids []int64
	a.progress.start("checking", nil)
	err := readFile(ctx, path, func(r io.Reader) (err error) {
		ids, err = a.admin.ReadRecordIDs(ctx, r)
		return err
	})
	return func(o history.UndoOptions) (*history.Undo, error) { return h.PlanUndoRecords(ctx, ids, o) }, err
}

func describeStep(s history.UndoStep) string {
	switch {
	case s.Outcome == history.Partly:
		return "undo, but leave " + strings.Join(s.LeftPaths, ", ")
	case s.Outcome == history.Subtracted:
		return "subtract"
	case s.Outcome.Writes():
		return "undo"
	case s.Outcome.Left():
		return "leave: " + s.Outcome.String()
	}
	return "skip: " + s.Outcome.String()
}

// A shownUndo is an undo, with what its preview has shown.
type shownUndo struct {
	*history.Undo
	keys   admin.Sample
	partly int64 // steps that undo some paths and leave others
}

func (a *app) previewUndo(ctx context.Context, t admin.Target, plan undoPlanner, subtract bool) (shownUndo, error) {
	p := a.newPreview(t)
	outcomes := map[history.Outcome]int64{}
	undo, err := plan(history.UndoOptions{Subtract: subtract, Show: func(s history.UndoStep) error {
		r, action := s.Record, describeStep(s)
		if s.Outcome.Writes() {
			p.willWrite(ctx, r.Scope, r.Key, s.Then, r.At)
		}
		outcomes[s.Outcome]++
		return p.show(ctx, action, r.Scope, s.Now, s.Then, change{source: sourceOf(r), Action: action, Key: r.Key, Left: s.Outcome.Left()})
	}})
	if endErr := p.end(ctx); err == nil && endErr != nil {
		err = errors.Join(endErr, undo.Close())
	}
	if n := outcomes[history.NeedsSubtract]; err == nil && n > 0 {
		a.progress.note("if those numbers are counters, and not a quest's stage, --subtract can undo %s more", count(n, "change"))
	}
	return shownUndo{undo, p.changes, outcomes[history.Partly]}, err
}

func (a *app) confirmUndo(ctx context.Context, l admin.Label, undo shownUndo) error {
	totals := undo.Totals()
	action := fmt.Sprintf("undo %s of %s%s", count(totals.Undone, "change"), count(totals.Owners, "owner"), undo.keys.KeyList())
	if totals.Left > 0 {
		action += " and leave " + count(totals.Left, "change")
	}
	switch {
	case a.dryRun:
		return a.wouldDo(action, map[string]int64{"undone": totals.Undone, "left": totals.Left, "skipped": totals.Skipped})
	case totals == history.UndoTotals{}:
		a.progress.note("there are no such changes")
	case totals.Undone > 0:
		if err := a.confirm(ctx, action, "undone"); err != nil {
			return err
		}
		var err error
		if totals, err = a.applyUndo(ctx, l, undo); err != nil {
			// A time such as 2h moves on, and might then have this undo's records without those that it undid.
			return fmt.Errorf("undid %s and stopped; to finish, run it again with the same instants: %w", count(totals.Undone, "change"), err)
		}
	}
	text := "undid " + count(totals.Undone, "change")
	if totals.Skipped > 0 {
		text += fmt.Sprintf("; skipped %s with nothing to undo", count(totals.Skipped, "change"))
	}
	return resultLeaving(a, text, map[string]int64{"undone": totals.Undone, "left": totals.Left, "skipped": totals.Skipped}, totals.Left, "change")
}

// applyUndo returns the totals of the plan and of its application together.
func (a *app) applyUndo(ctx context.Context, l admin.Label, undo shownUndo) (history.UndoTotals, error) {
	op, err := a.admin.Begin(ctx, l)
	if err != nil {
		return history.UndoTotals{}, err
	}
	planned, seen := undo.Totals(), a.progress.count("undoing", "change")
	done, err := undo.Apply(ctx, op, func(s history.UndoStep) {
		if seen.Add(1); s.Outcome.Left() {
			a.progress.note("%s %q, record %d: %s", s.Record.Scope, s.Record.Key, s.Record.ID, describeStep(s))
		}
	})
	a.offerUndo(a.admin.Recorded(ctx, op))
	// A step that the plan undoes only partly is among those that Apply visits, and counts there.
	done.Left, done.Skipped = done.Left+planned.Left-undo.partly, done.Skipped+planned.Skipped
	return done, err
}
