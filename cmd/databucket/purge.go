package main

import (
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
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
	a.addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.connect(cmd); err != nil {
			return err
		}
		if *orphans {
			j := deleting([]string{"--orphans"}, func(p *admin.Plan) string { return "of " + count(p.Owners, "missing owner") })
			j.plan = func(_ admin.Target, progress admin.Progress) (*admin.Plan, error) {
				return a.admin.PlanOrphans(cmd.Context(), progress)
			}
			return a.carryOut(cmd, j)
		}
		return a.carryOut(cmd, job{
			asks: never,
			plan: func(admin.Target, admin.Progress) (*admin.Plan, error) {
				return a.admin.PlanPurge(cmd.Context(), a.dryRun)
			},
			action: func(p *admin.Plan) string { return "delete " + count(p.Deletes.N, "expired row") },
			outcome: func(_ *admin.Plan, done admin.Result) (string, counts) {
				return "deleted " + count(done.Deleted, "expired row"), counts{"deleted": done.Deleted}
			},
		})
	}
	return cmd
}
