package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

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
	a.addChangeFlags(cmd)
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
		var u admin.Undoing
		if len(args) > 0 { // by its id, so that no other player's history keeps a name that must be erased
			args = []string{t.String()}
		}
		if path != "" {
			args = []string{"--file", filepath.Base(path)}
			a.progress.start("checking", nil)
			err = readFile(cmd.Context(), path, func(r io.Reader) (err error) {
				u, err = a.admin.ReadUndoing(cmd.Context(), r)
				return err
			})
		} else if u.Filter, err = a.filter(cmd, t, choice); choice.operation != 0 {
			args = append(args, fmt.Sprint("--operation ", choice.operation))
		}
		if err != nil {
			return fmt.Errorf("nothing was undone: %w", err)
		}
		u.Subtract = *subtract
		err = a.carryOut(cmd, a.undoing(cmd.Context(), args, choosing(t, choice.key), u))
		if a.undoWith != "" && *subtract {
			a.undoWith += " --subtract"
		}
		return err
	}
	return cmd
}

func (a *app) undoing(ctx context.Context, args []string, t admin.Target, u admin.Undoing) job {
	return job{
		args: args, target: t, done: "undone", noun: "change",
		plan: func(t admin.Target, progress admin.Progress) (*admin.Plan, error) {
			u.Target = t
			return a.admin.PlanUndo(ctx, u, progress)
		},
		show: func(p *admin.Plan) error {
			err := a.printPlan(ctx, p, "undo")
			if p.Total()+p.Left+p.Unchanged == 0 {
				a.progress.note("there are no such changes")
			}
			if p.NeedsSubtract > 0 {
				a.progress.note("if those numbers are counters, and not a quest's stage, --subtract can undo %s more", count(p.NeedsSubtract, "change"))
			}
			return err
		},
		action: func(p *admin.Plan) string {
			return fmt.Sprintf("undo %s of %s%s", count(p.Total(), "change"), count(p.Owners, "owner"), p.Writes.KeyList())
		},
		outcome: func(_ *admin.Plan, done admin.Result) (string, counts) {
			text := "undid " + count(done.Total(), "change")
			if done.Unchanged > 0 {
				text += fmt.Sprintf("; skipped %s with nothing to undo", count(done.Unchanged, "change"))
			}
			return text, counts{"undone": done.Total(), "left": done.Left, "skipped": done.Unchanged}
		},
	}
}
