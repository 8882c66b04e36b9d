package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/history"
)

func (a *app) historyCommands() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history {enable | disable | status | prune}",
		Short:   "Record every change, for log and restore",
		Long:    "Record every change, whoever makes it, for log and restore. Each of these is safe to repeat.",
		Example: "  databucket history enable\n  databucket history prune --older-than 30d",
		RunE: func(*cobra.Command, []string) error {
			return errors.New("want history enable, disable, status or prune")
		},
	}
	thenStatus := func(name, short string, change func(*history.History, context.Context) error) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Args: takes(0, 0), RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := a.connectHistory(cmd)
			if err == nil && change != nil {
				err = change(a.history, cmd.Context())
			}
			if err != nil {
				return err
			}
			return a.printStatus(cmd.Context())
		}}
	}
	cmd.AddCommand(
		thenStatus("enable", "Start recording, or mend history", (*history.History).Enable),
		thenStatus("disable", "Stop recording, and keep the records", (*history.History).Disable),
		thenStatus("status", "Say since when history is whole, and its size", nil), a.prune())
	return cmd
}

func describeStatus(s history.Status) string {
	state := "off"
	if len(s.Problems) > 0 {
		state = "not whole: " + strings.Join(s.Problems, "; ")
	} else if !s.Since.IsZero() {
		state = "on, and whole since " + s.Since.Format(time.RFC3339Nano)
	}
	if s.Bytes == 0 {
		return state
	}
	return fmt.Sprintf("%s; about %s in %s", state, count(s.Records, "record"), humanize.Bytes(uint64(s.Bytes)))
}

const mendHistory = "run `databucket history enable` to mend it, or `databucket history disable`"

func (a *app) printStatus(ctx context.Context) error {
	s, err := a.history.Status(ctx)
	if err != nil {
		return err
	}
	object := struct {
		Enabled  bool     `json:"enabled"`
		Since    string   `json:"since,omitempty"`
		Problems []string `json:"problems"`
		Records  int64    `json:"records"`
		Bytes    int64    `json:"bytes"`
	}{Enabled: !s.Since.IsZero(), Problems: append([]string{}, s.Problems...), Records: s.Records, Bytes: s.Bytes}
	if object.Enabled {
		object.Since = exactly(s.Since)
	}
	if len(s.Problems) > 0 {
		defer a.progress.note(mendHistory)
	}
	return result(a, escape("history is "+describeStatus(s)), object)
}

func (a *app) prune() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "prune --older-than AGE",
		Short:   "Delete old records, in small steps",
		Example: "  databucket history prune --older-than 30d",
		Args:    takes(0, 0),
	}
	cmd.Flags().String("older-than", "", "an age such as 30d, or a time")
	a.addDryRun(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		before, err := a.connectHistory(cmd)
		if err == nil {
			before, err = a.pastInstant(cmd, "older-than", before)
		}
		if err != nil {
			return err
		}
		if a.dryRun {
			n, err := a.history.Count(cmd.Context(), before)
			if err != nil {
				return err
			}
			return a.wouldDo("delete "+count(n, "record"), map[string]int64{"deleted": n})
		}
		n, err := a.history.Prune(cmd.Context(), before, a.progress.count("pruning", "record").Store)
		if err != nil {
			return fmt.Errorf("stopped after %s; run it again to finish: %w", count(n, "record"), err)
		}
		return result(a, "deleted "+count(n, "record"), map[string]int64{"deleted": n})
	}
	return cmd
}

// pastInstant is instant for a flag that must be given, and not be in the future.
func (a *app) pastInstant(cmd *cobra.Command, flag string, now time.Time) (time.Time, error) {
	t, err := a.instant(cmd, flag, now)
	switch {
	case err != nil:
		return t, err
	case t.IsZero():
		return t, fmt.Errorf("--%s is needed: %s", flag, timeHelp)
	case t.After(now):
		return t, fmt.Errorf("--%s is in the future, by the database's clock", flag)
	}
	return t, nil
}
