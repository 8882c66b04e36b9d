package main

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

// addLabelFlags is for each command that writes buckets.
func (a *app) addLabelFlags(cmd *cobra.Command) {
	addTextFlag(cmd, &a.author, "by", "the `NAME` of the author, for history (default: the system's user)")
	cmd.Flags().StringVar(&a.reason, "reason", "", "why, for history")
}

// label describes this run by its command and some of its arguments.
func (a *app) label(cmd *cobra.Command, args []string) admin.Label {
	author := a.author
	if author == "" {
		author = cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"))
		if u, err := user.Current(); err == nil {
			author = u.Username
		}
	}
	return admin.Label{Author: author, Reason: a.reason, Action: escape(strings.Join(append([]string{cmd.Name()}, args...), " "))}
}

// offerUndo makes the run end by saying how to undo an operation, unless that is 0.
func (a *app) offerUndo(operation int64) {
	if operation != 0 {
		a.undoWith = fmt.Sprint("--operation ", operation)
	}
}

// operate makes the writes of work one operation.
func (a *app) operate(cmd *cobra.Command, args []string, work func(*databucket.Store) error) error {
	operation, err := a.admin.Operate(cmd.Context(), a.label(cmd, args), work)
	a.offerUndo(operation)
	return err
}

// introduce says what an operator must know before a plan is applied. In a dry
// run that includes the changes that would be left, which apply would name.
func (a *app) introduce(plan *admin.Plan) error {
	a.progress.stop()
	a.listGlobalKeys(plan.GlobalKeys)
	a.progress.warn(plan.Warnings...)
	if !a.dryRun || plan.Conflicts == 0 {
		return nil
	}
	for c, err := range plan.Changes() {
		if err != nil {
			return err
		}
		if c.Left != "" {
			a.noteLeft(c)
		}
	}
	return nil
}

func (a *app) noteLeft(c admin.Change) {
	if c.NewKey != "" {
		a.progress.note("left %s: %s", c.Scope, c.Left)
	} else {
		a.progress.note("left %s %q: %s; it is now %s", c.Scope, c.Key, c.Left, cut(stateOf(c.Now).String(), 80))
	}
}

// applyPlan names each change that is left. Its error says how far it got.
func (a *app) applyPlan(cmd *cobra.Command, args []string, plan *admin.Plan) (admin.Result, error) {
	done, err := plan.Apply(cmd.Context(), a.label(cmd, args), a.progress.stages("writing"), a.noteLeft)
	a.offerUndo(done.Operation)
	if err != nil {
		err = fmt.Errorf("changed %s and stopped; run it again to finish: %w", count(done.Written+done.Deleted, "bucket"), err)
	}
	return done, err
}

// resultLeaving is result for work that may have left some things undone, which makes the exit status 2.
func resultLeaving[T any](a *app, text string, object T, left int64, noun string) error {
	if err := result(a, text, object); err != nil || left == 0 {
		return err
	}
	return fmt.Errorf("left the %s above", count(left, noun))
}

// closePlan passes over a failure, which costs only a temporary file.
func closePlan(plan interface{ Close() error }) { _ = plan.Close() }
