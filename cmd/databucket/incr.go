package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
)

func (a *app) incr() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "incr SCOPE KEY [DELTA]",
		Short: "Add to a counter atomically, and print the sum",
		Long: "Add to a counter atomically, and print the sum. With many owners, such as 'client:*', it asks, and then adds to\n" +
			"the value that each holder of KEY has at that moment. With global or '*', KEY may be a pattern of global keys, such as '{id}-tokens'.",
		Example:           "  databucket incr global kills 5\n  databucket incr client:42 tokens -1\n  databucket incr 'client:*' tokens 100 --reason 'downtime'",
		Args:              takes(2, 3),
		ValidArgsFunction: completeScope,
	}
	w := a.addWriteFlags(cmd, "if this creates the counter, expire it after this long")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		delta := int64(1)
		if len(args) == 3 {
			if delta, err = strconv.ParseInt(args[2], 10, 64); err != nil {
				return fmt.Errorf("DELTA must be a whole number of 64 bits, not %q", args[2])
			}
		}
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		holders := admin.Holders{Target: t, Key: args[1], Literal: w.literal}
		if !t.One() && t.Player == nil || holders.IsPattern() {
			return w.addToHolders(cmd, args, holders, delta)
		}
		return w.run(cmd, args, admin.Edit{Add: &delta, KeepExpiry: true}, func(_ *admin.Plan, done admin.Result) (string, counts) {
			sum, _ := strconv.ParseInt(done.Value, 10, 64) // a dry run has none
			return done.Value, counts{"sum": sum}
		})
	}
	return cmd
}

func (w *singleWrite) addToHolders(cmd *cobra.Command, args []string, holders admin.Holders, delta int64) error {
	t := holders.Target
	if cmd.Flags().Changed("ttl") {
		return errors.New("--ttl is for a counter that incr creates, and for many holders it creates none")
	}
	err := w.carryOut(cmd, job{
		args: []string{args[0], args[1], strconv.FormatInt(delta, 10)}, done: "added",
		plan: func(_ admin.Target, progress admin.Progress) (*admin.Plan, error) {
			return w.admin.PlanAdd(cmd.Context(), holders, delta, progress)
		},
		action: func(p *admin.Plan) string {
			return fmt.Sprintf("add %d to %s", delta, p.Writes.Describe("of "+t.String()))
		},
		outcome: func(_ *admin.Plan, done admin.Result) (string, counts) {
			return fmt.Sprintf("added %d to %s", delta, count(done.Written, "bucket")), counts{"written": done.Written, "left": done.Left}
		},
	})
	if w.undoWith != "" {
		w.undoWith += " --subtract" // players will have earned by then
	}
	return err
}
