package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

func (a *app) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore SCOPE --at TIME",
		Short: "Put buckets back as they were at a time",
		Long: "Put buckets back as they were at a time: deleted ones return, and newer ones go. It shows old\n" +
			"and new, and asks. Each owner is restored completely or not at all, and history records it.\n" +
			"A bucket that changes after the preview is left and named.\n" +
			"It takes back every change since that time, good ones too. To take back only some, use undo.",
		Example: "  databucket restore client:Soandso --key pop.flags.air --at '2026-12-25 14:00'\n" +
			"  databucket restore player:Soandso --at 'yesterday 14:00' --dry-run",
		Args:              takes(1, 1),
		Annotations:       withNames,
		ValidArgsFunction: completeScope,
	}
	var key string
	addTextFlag(cmd, &key, "key", "only this `KEY`, which may be a nested path")
	cmd.Flags().String("at", "", "the time to go back to: "+admin.TimeHelp)
	cmd.Flags().String("until", "", "touch only buckets that changed by this time, and not again after it")
	a.addPlayerKeys(cmd)
	a.addDryRun(cmd)
	a.addLabelFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		f, until := t.Filter(), time.Time{}
		f.Key = key
		now, err := a.connectClock(cmd)
		if err == nil {
			f.Since, err = a.pastInstant(cmd, "at", now)
		}
		if err == nil {
			until, err = a.instant(cmd, "until", now)
		}
		if err != nil {
			return err
		}
		p := a.newPreview(t)
		restore, left, err := a.previewRestore(ctx, p, f, until)
		if err != nil {
			return err
		}
		defer closePlan(restore)
		if n := restore.Repeated(); n > 0 {
			a.progress.warn(fmt.Sprintf("%s changed more than once since that time, and a restore takes back every one of those changes; "+
				"`databucket undo` takes back only those that you choose", count(n, "bucket")))
		}
		action := "restore " + p.changes.Describe("of "+t.String())
		switch {
		case a.dryRun:
			return a.wouldDo(action, map[string]int64{"restored": p.changes.N, "left": left})
		case p.changes.N+left == 0:
			a.progress.note("nothing differs from that time")
		case p.changes.N > 0:
			if err := a.confirm(ctx, action, "restored"); err != nil {
				return err
			}
		}
		return a.applyRestore(ctx, a.label(cmd, []string{args[0], "--at", admin.ExactTime(f.Since)}), restore, left)
	}
	return cmd
}

// previewRestore prints what a restore would do, and counts the buckets that it would leave.
func (a *app) previewRestore(ctx context.Context, p *preview, f history.Filter, until time.Time) (r *history.Restore, left int64, err error) {
	r, err = a.admin.History.Preview(ctx, f, until, func(c history.Change) error {
		action := "restore"
		if c.Left {
			action = "leave: changed again"
			left++
		} else {
			p.willWrite(ctx, c.Scope, c.Key, c.Then, f.Since)
		}
		return p.show(ctx, action, c.Scope, c.Now, c.Then, change{Key: c.Key, Left: c.Left})
	})
	if endErr := p.end(ctx); err == nil && endErr != nil {
		err = errors.Join(endErr, r.Close())
	}
	return r, left, err
}

func (a *app) applyRestore(ctx context.Context, l admin.Label, r *history.Restore, left int64) error {
	op, err := a.admin.Begin(ctx, l)
	if err != nil {
		return err
	}
	restored := a.progress.count("restoring", "bucket")
	err = r.ApplyAs(ctx, op, func(scope databucket.Scope, key string, ok bool) {
		if ok {
			restored.Add(1)
			return
		}
		left++
		a.progress.note("left %s %q: %s", scope, key, admin.ChangedSince)
	})
	a.offerUndo(a.admin.Recorded(ctx, op))
	if op.ID == 0 && restored.Load() > 0 {
		a.progress.warn("this restore is no operation that undo can name; run `databucket history enable`, so that the next one is")
	}
	text := "restored " + count(restored.Load(), "bucket")
	if err != nil {
		return fmt.Errorf("%s and stopped; to finish, run it again with the same instants: %w", text, err)
	}
	if left > 0 {
		text += fmt.Sprintf("; left the %s above that changed again", count(left, "bucket"))
	}
	return result(a, text, map[string]int64{"restored": restored.Load(), "left": left})
}
