package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/sqlconn"
)

func (a *app) log() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "log [SCOPE]",
		Short:             "Show who changed what, and when",
		Long:              "Show each change since `databucket history enable`, oldest first, in local time.",
		Example:           "  databucket log client:Soandso --key epic\n  databucket log 'client:*' --key tokens --since 2h --names\n  databucket log --follow",
		Args:              takes(0, 1),
		ValidArgsFunction: completeScope,
	}
	key := addKeyFlag(cmd)
	cmd.Flags().String("since", "", "only changes after this time: "+timeHelp)
	follow := cmd.Flags().Bool("follow", false, "go on showing changes as they come, until Ctrl-C")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		f, now, err := a.connectFilter(cmd, args, *key)
		if err == nil {
			f.Since, err = a.instant(cmd, "since", now)
		}
		if err != nil {
			return err
		}
		a.warnOfGaps(cmd, f.Since)
		t, shown := &table{header: a.named(2, "NAME", "WHEN", "WHO", "SCOPE", "KEY", "OLD", "NEW"), values: 2}, false
		show := func(r history.Record) error {
			shown = true
			c := change{At: exactly(r.At), Who: r.Who, Key: r.Key, Old: stateOf(r.Old), New: stateOf(r.New)}
			return a.printChange(ctx, t, r.Scope, c, r.At.Format("2006-01-02 15:04:05.000000"), r.Who)
		}
		if *follow {
			err = a.history.Follow(ctx, f, show, func() error { return errors.Join(t.flush(), sqlconn.Sleep(ctx, 500*time.Millisecond)) })
			if ctx.Err() != nil {
				err = nil // that is how it ends
			}
			return errors.Join(err, t.flush())
		}
		for r, err := range a.history.Log(ctx, f) {
			if err == nil {
				err = show(r)
			}
			if err != nil {
				return errors.Join(err, t.flush())
			}
		}
		if !shown {
			a.progress.note("no changes%s", wholeRowHint(*key))
		}
		return t.flush()
	}
	return cmd
}

func wholeRowHint(key string) string {
	if row, _, nested := strings.Cut(key, "."); nested {
		return fmt.Sprintf("; history is of whole rows, so for a nested path give --key %q", row)
	}
	return ""
}

// warnOfGaps keeps a short log from passing for a quiet one. An account that
// may only read the records cannot see the triggers, and is told so.
func (a *app) warnOfGaps(cmd *cobra.Command, since time.Time) {
	s, err := a.history.Status(cmd.Context())
	if err == nil && (s.Since.IsZero() || since.Before(s.Since)) {
		s.Bytes = 0
		a.progress.note("history is %s", describeStatus(s))
	}
}

// connectFilter reads the SCOPE of log or restore, connects, and returns the database's time.
func (a *app) connectFilter(cmd *cobra.Command, args []string, key string) (history.Filter, time.Time, error) {
	s, err := a.connectSelection(cmd, args)
	if err != nil {
		return history.Filter{}, time.Time{}, err
	}
	now, err := a.connectHistory(cmd)
	return history.Filter{Scope: s.Scope, Kind: s.Kind, Key: key}, now, err
}
