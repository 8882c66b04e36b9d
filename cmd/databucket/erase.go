package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
)

func (a *app) erase() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase player:NAME",
		Short: "Delete a player's buckets, history records and holds, for good",
		Long: "Delete a player's buckets, history records and holds, for a privacy request. That covers the client, its bots,\n" +
			"and the global keys that you choose or that match your patterns, but not its account. It asks first, and it cannot be undone.\n" +
			"If it leaves a global key that may be the player's, it names it, and the exit status is 2.",
		Example:           "  databucket erase player:Soandso --dry-run\n  databucket erase player:42 --key 42-god_vxed --reason 'request 17'",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"player:"}, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
	}
	a.addPlayerFlags(cmd)
	a.addChosenKeys(cmd)
	a.addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		return a.carryOut(cmd, job{
			target: t, done: "erased",
			plan: func(t admin.Target, progress admin.Progress) (*admin.Plan, error) {
				return a.admin.PlanErasure(cmd.Context(), t, progress)
			},
			show: func(*admin.Plan) error {
				a.noteQuestGlobals(cmd.Context(), t)
				a.progress.warn("an erasure cannot be undone")
				return nil
			},
			action: func(p *admin.Plan) string {
				return fmt.Sprintf("erase %s, %s and any holds of %s", p.Deletes.Describe(""), count(p.Records, "history record"), t)
			},
			outcome: func(p *admin.Plan, done admin.Result) (string, counts) {
				object := counts{"deleted": done.Deleted, "records": done.Records, "left": int64(len(p.Unchosen))}
				if !a.dryRun {
					object["holds"] = done.Holds
				}
				return fmt.Sprintf("erased %s, %s and %s", count(done.Deleted, "bucket"), count(done.Records, "history record"), count(done.Holds, "hold")), object
			},
		})
	}
	return cmd
}
