package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
)

func (a *app) rename() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "rename SCOPE OLD NEW",
		Short:             "Give a bucket another key, but never one that is in use",
		Long:              "Give a bucket or a nested path another key, with its value and expiry. An owner that has NEW already\nis left and named, and the exit status is 2.",
		Example:           "  databucket rename client:42 epic_flg epic_flag\n  databucket rename 'client:*' tokens event_tokens --dry-run",
		Args:              takes(3, 3),
		ValidArgsFunction: completeScope,
	}
	literal := cmd.Flags().Bool("literal", false, "take dots in OLD and NEW as ordinary characters, not as nested paths")
	a.addPlayerFlags(cmd)
	a.addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, from, to := cmd.Context(), args[1], args[2]
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		j := job{
			args: args, target: choosing(t, from), done: "renamed",
			plan: func(t admin.Target, progress admin.Progress) (*admin.Plan, error) {
				return a.admin.PlanRenameKey(ctx, admin.Holders{Target: t, Key: from, Literal: *literal}, to, progress)
			},
			action: func(p *admin.Plan) string {
				return fmt.Sprintf("rename %s of %s from %q to %q", count(p.Writes.N, "bucket"), t, from, to)
			},
			outcome: func(_ *admin.Plan, done admin.Result) (string, counts) {
				return "renamed " + count(done.Written, "bucket"), counts{"renamed": done.Written, "left": done.Left}
			},
		}
		if t.One() {
			j.asks = never
		}
		return a.carryOut(cmd, j)
	}
	return cmd
}
