package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) rename() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "rename SCOPE OLD NEW",
		Short:             "Give a bucket another key, but never one that is in use",
		Long:              "Give a whole row another key, with its value and expiry. An owner that has NEW already\nis left and named, and the exit status is 2.",
		Example:           "  databucket rename client:42 epic_flg epic_flag\n  databucket rename 'client:*' tokens event_tokens --dry-run",
		Args:              takes(3, 3),
		ValidArgsFunction: completeScope,
	}
	literal := cmd.Flags().Bool("literal", false, "allow dots in OLD and NEW, as ordinary characters")
	a.addDryRun(cmd)
	a.addPlayerKeys(cmd)
	a.addLabelFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, from, to := cmd.Context(), key{args[1], *literal}, key{args[2], *literal}
		if from.nested() || to.nested() {
			return errors.New("rename moves whole rows, not nested paths; for a row whose key has a dot, give --literal")
		}
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		plan, err := a.admin.PlanRename(ctx, t, from.text, to.text, a.progress.stages("checking"))
		if err != nil {
			return err
		}
		defer closePlan(plan)
		if err := a.introduce(plan); err != nil {
			return err
		}
		action := fmt.Sprintf("rename %s of %s from %q to %q", count(plan.Writes.N, "bucket"), t, from.text, to.text)
		if a.dryRun {
			return a.wouldDo(action, map[string]int64{"renamed": plan.Writes.N, "left": plan.Conflicts})
		}
		if !t.One() {
			if err := a.confirm(ctx, action, "renamed"); err != nil {
				return err
			}
		}
		done, err := a.applyPlan(cmd, args, plan)
		if err != nil {
			return err
		}
		return resultLeaving(a, "renamed "+count(done.Written, "bucket"), map[string]int64{"renamed": done.Written, "left": done.Left}, done.Left, "bucket")
	}
	return cmd
}
