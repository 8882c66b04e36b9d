package main

import (
	"fmt"

	"github.com/spf13/cobra"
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
	a.addDryRun(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		to, err := a.connectScope(cmd, args[1])
		if err != nil {
			return err
		}
		from, err := a.connectScope(cmd, args[0])
		if err != nil {
			return err
		}
		if from == to {
			return fmt.Errorf("FROM and TO are both %s", from)
		}
		if err := a.checkCharset(ctx); err != nil {
			return err
		}
		found := a.progress.count("checking", "bucket")
		for b, err := range a.store.List(ctx, from, "") {
			found.Add(1)
			if err == nil {
				err = a.store.Check(b)
			}
			if err != nil {
				return fmt.Errorf("nothing was copied: %w", err)
			}
		}
		if found.Load() == 0 {
			return fmt.Errorf("%w in %s", errAbsent, from)
		}
		a.warnIfNobody(ctx, to)
		w := a.newWriter("copying", *overwrite)
		for b, err := range a.store.List(ctx, from, "") {
			b.Scope = to
			if err == nil {
				err = w.add(ctx, b)
			}
			if err != nil {
				return w.finish(ctx, err)
			}
		}
		return w.finish(ctx, nil)
	}
	return cmd
}
