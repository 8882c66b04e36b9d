package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

func (a *app) purge() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge",
		Short: "Delete expired rows, or the buckets of owners that are gone",
		Long: "Delete expired rows, in small steps that are safe beside running zones.\n" +
			"No live bucket is touched, so it asks nothing and suits a nightly job.",
		Example: "  databucket purge\n  databucket purge --orphans --dry-run",
		Args:    takes(0, 0),
	}
	orphans := cmd.Flags().Bool("orphans", false, "instead, ask and delete the buckets of characters, bots and accounts that are gone for good")
	a.addDryRun(cmd)
	a.addLabelFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch err := a.connect(cmd); {
		case err != nil:
			return err
		case *orphans:
			return a.purgeOrphans(cmd)
		case !a.dryRun:
			return a.purgeExpired(cmd)
		}
		n, err := a.admin.CountExpired(cmd.Context())
		if err != nil {
			return err
		}
		return a.wouldDo("delete "+count(n, "expired row"), map[string]int64{"deleted": n})
	}
	return cmd
}

func (a *app) purgeExpired(cmd *cobra.Command) error {
	var n int64
	err := a.operate(cmd, nil, func(store *databucket.Store) (err error) {
		a.progress.start("deleting", func() string { return count(int64(store.Stats().Queries), "step") })
		n, err = store.Purge(cmd.Context())
		return err
	})
	if err != nil {
		return fmt.Errorf("stopped after at least %s; run it again to finish: %w", count(n, "expired row"), err)
	}
	return result(a, "deleted "+count(n, "expired row"), map[string]int64{"deleted": n})
}

func (a *app) purgeOrphans(cmd *cobra.Command) error {
	plan, err := a.admin.PlanOrphans(cmd.Context(), a.progress.stages("looking"))
	if err != nil {
		return err
	}
	defer closePlan(plan)
	if plan.Deletes.N == 0 {
		a.progress.warn(plan.Warnings...)
		return result(a, "no bucket's owner is gone", map[string]int64{"deleted": 0})
	}
	return a.deleteMany(cmd, []string{"--orphans"}, plan, "of "+count(plan.Owners, "missing owner"))
}
