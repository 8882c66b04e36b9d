package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
)

func (a *app) copyScope() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "copy FROM TO",
		Short:   "Copy one scope's live buckets, with their expiries, to another",
		Long:    "Copy one scope's live buckets, with their expiries, to another. Between two players, the global\nkeys get the id or name of TO, and bots are not copied.",
		Example: "  databucket copy client:42 client:43\n  databucket copy player:Soandso player:Tavish --dry-run",
		Args:    takes(2, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return completeScope(cmd, args[min(1, len(args)):], typed)
		},
	}
	overwrite := cmd.Flags().Bool("overwrite", false, overwriteHelp)
	a.addPlayerFlags(cmd)
	a.addChosenKeys(cmd)
	a.addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		from, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		if err := a.admin.CheckTyped(ctx, args[1]); err != nil {
			return err
		}
		to, err := a.admin.Resolve(ctx, args[1])
		if err != nil {
			return err
		}
		// By ids, so that no other player's history keeps a name that must be erased.
		j := storing([]string{from.String(), to.String()}, "copied", *overwrite)
		j.target, j.plan = from, func(from admin.Target, progress admin.Progress) (*admin.Plan, error) {
			switch {
			case from.Player != nil || to.Player != nil:
				return a.admin.PlanCopyPlayer(ctx, from, to, *overwrite, progress)
			case !from.One():
				return nil, fmt.Errorf("%s is many owners, and this needs one", from)
			case !to.One():
				return nil, fmt.Errorf("%s is many owners, and this needs one", to)
			}
			return a.admin.PlanCopy(ctx, from.Scope, to.Scope, *overwrite, progress)
		}
		return a.carryOut(cmd, j)
	}
	return cmd
}
