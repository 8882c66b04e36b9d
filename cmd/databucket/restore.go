package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/when"
)

func (a *app) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore SCOPE --at TIME",
		Short: "Put buckets back as they were at a time",
		Long: "Put buckets back as they were at a time: deleted ones return, and newer ones go. It shows old\n" +
			"and new, and asks. Each owner is restored completely or not at all, and history records it.\n" +
			"A bucket that changes after the preview is left and named, and the exit status is 2.\n" +
			"It takes back every change since that time, good ones too. To take back only some, use undo.",
		Example: "  databucket restore client:Soandso --key pop.flags.air --at '2026-12-25 14:00'\n" +
			"  databucket restore player:Soandso --at 'yesterday 14:00' --dry-run",
		Args:              takes(1, 1),
		Annotations:       withNames,
		ValidArgsFunction: completeScope,
	}
	var key string
	addTextFlag(cmd, &key, "key", "only this `KEY`, which may be a nested path")
	cmd.Flags().String("at", "", "the time to go back to: "+when.Help)
	cmd.Flags().String("until", "", "touch only buckets that changed by this time, and not again after it")
	a.addPlayerFlags(cmd)
	a.addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		r := admin.Restoring{Key: key}
		now, err := a.connectClock(cmd)
		if err == nil {
			r.At, err = a.pastInstant(cmd, "at", now)
		}
		if err == nil {
			r.Until, err = a.until(cmd, now)
		}
		if err != nil {
			return err
		}
		return a.carryOut(cmd, job{
			args: []string{t.String(), "--at", when.Exact(r.At)}, target: choosing(t, key), done: "restored",
			plan: func(t admin.Target, progress admin.Progress) (*admin.Plan, error) {
				r.Target = t
				return a.admin.PlanRestore(cmd.Context(), r, progress)
			},
			show:   func(p *admin.Plan) error { return a.showRestore(cmd.Context(), p) },
			action: func(p *admin.Plan) string { return "restore " + p.Writes.Describe("of "+t.String()) },
			outcome: func(_ *admin.Plan, done admin.Result) (string, counts) {
				return "restored " + count(done.Written, "bucket"), counts{"restored": done.Written, "left": done.Left}
			},
		})
	}
	return cmd
}

func (a *app) showRestore(ctx context.Context, p *admin.Plan) error {
	err := a.printPlan(ctx, p, "restore")
	if p.Total()+p.Left == 0 {
		a.progress.note("nothing differs from that time")
	}
	if p.Repeated > 0 {
		a.progress.warn(count(p.Repeated, "bucket") + " changed more than once since that time, and a restore takes back every one of those changes; " +
			"`databucket undo` takes back only those that you choose")
	}
	return err
}
