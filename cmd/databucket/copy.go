package main

import (
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
)

func (a *app) copyScope() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "copy FROM TO",
		Short:   "Copy one scope's live buckets, with their expiries, to another",
		Example: "  databucket copy client:42 client:43",
		Args:    takes(2, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return completeScope(cmd, args[min(1, len(args)):], typed)
		},
	}
	overwrite := cmd.Flags().Bool("overwrite", false, overwriteHelp)
	a.addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		to, err := a.connectScope(cmd, args[1])
		if err != nil {
			return err
		}
		from, err := a.connectScope(cmd, args[0])
		if err != nil {
			return err
		}
		// By ids, so that no other player's history keeps a name that must be erased.
		j := storing([]string{from.String(), to.String()}, "copied", *overwrite)
		j.plan = func(_ admin.Target, progress admin.Progress) (*admin.Plan, error) {
			return a.admin.PlanCopy(cmd.Context(), from, to, *overwrite, progress)
		}
		return a.carryOut(cmd, j)
	}
	return cmd
}
