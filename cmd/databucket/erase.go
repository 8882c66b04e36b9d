package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) erase() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase player:NAME",
		Short: "Delete a player's buckets, history records and holds, for good",
		Long: "Delete a player's buckets, history records and holds, for a privacy request. That covers the client, its bots,\n" +
			"and the global keys that name it, but not its account. It asks first, and it cannot be undone.",
		Example:           "  databucket erase player:Soandso --dry-run\n  databucket erase player:42 --reason 'request 17'",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"player:"}, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
	}
	a.addPlayerKeys(cmd)
	a.addDryRun(cmd)
	a.addLabelFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		if t.Player == nil {
			return errors.New("erase takes player:NAME or player:ID; for other scopes, use delete")
		}
		e, err := a.admin.PlanErase(ctx, t.Player, a.progress.stages("counting"))
		if err != nil {
			return err
		}
		defer closePlan(e)
		e.Warnings = append(e.Warnings, "an erasure cannot be undone")
		if err := a.introduce(e.Plan); err != nil {
			return err
		}
		action := fmt.Sprintf("erase %s, %s and any holds of %s", e.Deletes.Describe(""), count(e.Records, "history record"), t)
		if a.dryRun {
			return a.wouldDo(action, map[string]int64{"deleted": e.Deletes.N, "records": e.Records})
		}
		if err := a.confirm(ctx, action, "erased"); err != nil {
			return err
		}
		done, err := e.Apply(ctx, a.label(cmd, nil), a.progress.stages("erasing"))
		if err != nil {
			return fmt.Errorf("the erasure is not complete; run it again to finish: %w", err)
		}
		return result(a, fmt.Sprintf("erased %s, %s and %s", count(done.Buckets, "bucket"), count(done.Records, "history record"), count(done.Holds, "hold")), done)
	}
	return cmd
}
