package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/owners"
)

func (a *app) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore SCOPE --at TIME",
		Short: "Put buckets back as they were at a time",
		Long: "Put buckets back as they were at a time: deleted ones return, and newer ones go. It shows old\n" +
			"and new, and asks. Each owner is restored whole or not at all, and history records it.\n" +
			"A bucket that changes after the preview is left and named.",
		Example: "  databucket restore client:Soandso --key epic --at '2026-12-25 14:00'\n" +
			"  databucket restore 'client:*' --key tokens --at 65m --until 55m --dry-run",
		Args:              takes(1, 1),
		ValidArgsFunction: completeScope,
	}
	key := addKeyFlag(cmd)
	cmd.Flags().String("at", "", "the time to go back to: "+timeHelp)
	cmd.Flags().String("until", "", "touch only buckets that changed by this time, and not again after it")
	a.addDryRun(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx := cmd.Context()
		f, now, err := a.connectFilter(cmd, args, *key)
		var until time.Time
		if err == nil {
			f.Since, err = a.pastInstant(cmd, "at", now)
		}
		if err == nil {
			until, err = a.instant(cmd, "until", now)
		}
		if err != nil {
			return err
		}
		restore, changes, left, err := a.preview(ctx, f, until)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, restore.Close()) }()
		action := "restore " + changes.describe("of "+owners.Selection{Scope: f.Scope, Kind: f.Kind}.String())
		switch {
		case a.dryRun:
			return a.wouldDo(action, map[string]int64{"restored": changes.n, "left": left})
		case changes.n+left == 0:
			a.progress.note("nothing differs from that time%s", wholeRowHint(*key))
		case changes.n > 0:
			if err := a.confirm(ctx, action, "restored"); err != nil {
				return err
			}
		}
		return a.apply(ctx, restore, left)
	}
	return cmd
}

// preview prints what a restore would do, and counts the buckets that it would leave.
func (a *app) preview(ctx context.Context, f history.Filter, until time.Time) (r *history.Restore, changes *sample, left int64, err error) {
	t, changes := &table{header: a.named(1, "NAME", "ACTION", "SCOPE", "KEY", "NOW", "THEN"), values: 2}, new(sample)
	seen := a.progress.count("comparing", "bucket")
	r, err = a.history.Preview(ctx, f, until, func(found history.Change) error {
		if seen.Add(1) == 1 && isTerminal(os.Stdout) {
			a.progress.stop() // it would write over the rows
		}
		action := "restore"
		if found.Left {
			action = "leave: changed again"
			left++
		} else {
			changes.add(found.Key)
		}
		c := change{Key: found.Key, Old: stateOf(found.Now), New: stateOf(found.Then), Left: found.Left}
		return a.printChange(ctx, t, found.Scope, c, action)
	})
	if flushErr := t.flush(); err == nil && flushErr != nil {
		err = errors.Join(flushErr, r.Close())
	}
	return r, changes, left, err
}

func (a *app) apply(ctx context.Context, r *history.Restore, left int64) error {
	began, err := a.history.Now(ctx)
	if err != nil {
		return err
	}
	restored := a.progress.count("restoring", "bucket")
	err = r.Apply(ctx, func(scope databucket.Scope, key string, ok bool) {
		if ok {
			restored.Add(1)
			return
		}
		left++
		a.progress.note("left %s %q: it changed after the preview", scope, key)
	})
	text := "restored " + count(restored.Load(), "bucket")
	if ended, nowErr := a.history.Now(context.WithoutCancel(ctx)); restored.Load() > 0 && nowErr == nil {
		a.progress.note("to undo it, restore again with --at %s --until %s", exactly(began), exactly(ended))
	}
	if err != nil {
		return fmt.Errorf("%s and stopped; to finish, run it again with the same instants: %w", text, err)
	}
	if left > 0 {
		text += fmt.Sprintf("; left the %s above that changed again", count(left, "bucket"))
	}
	return result(a, text, map[string]int64{"restored": restored.Load(), "left": left})
}
