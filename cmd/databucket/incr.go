package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/admin"
)

func (a *app) incr() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "incr SCOPE KEY [DELTA]",
		Short:             "Add to a counter atomically, and print the sum",
		Example:           "  databucket incr global kills 5\n  databucket incr client:42 tokens -1",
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
		return w.run(cmd, args, admin.Edit{Add: &delta, KeepExpiry: true}, func(_ *admin.Plan, done admin.Result) (string, counts) {
			sum, _ := strconv.ParseInt(done.Value, 10, 64) // a dry run has none
			return done.Value, counts{"sum": sum}
		})
	}
	return cmd
}
