package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/when"
)

func (a *app) historyCommands() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history {enable | disable | status | activity | operations | prune}",
		Short:   "Record every change, for log, undo and restore",
		Long:    "Record every change, whoever makes it, for log, undo and restore. Each of these is safe to repeat.",
		Example: "  databucket history enable\n  databucket history operations\n  databucket history prune --older-than 30d",
		RunE: func(*cobra.Command, []string) error {
			return errors.New("want history enable, disable, status, activity, operations or prune")
		},
	}
	var check bool
	thenStatus := func(name, short string, change func(*history.History, context.Context) error) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Args: takes(0, 0), RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := a.connectHistory(cmd)
			if err == nil {
				err = a.admin.CheckTable(cmd.Context())
			}
			if err == nil && change != nil {
				a.progress.start("working", nil)
				err = change(h, cmd.Context())
			}
			if err != nil {
				return err
			}
			return a.printStatus(cmd.Context(), h, check)
		}}
	}
	status := thenStatus("status", "Say since when history has no gaps, and its size", nil)
	status.Flags().BoolVar(&check, "check", false, checkHelp)
	cmd.AddCommand(
		thenStatus("enable", "Start recording, or repair or upgrade history", (*history.History).Enable),
		thenStatus("disable", "Stop recording, and keep the records", (*history.History).Disable),
		status, a.activity(), a.operations(), a.prune())
	return cmd
}

func (a *app) printStatus(ctx context.Context, h *history.History, check bool) error {
	s, err := h.Status(ctx)
	if err != nil {
		return err
	}
	object := struct {
		Enabled  bool     `json:"enabled"`
		Since    string   `json:"since,omitempty"`
		Problems []string `json:"problems"`
		Warnings []string `json:"warnings,omitempty"`
		Records  int64    `json:"records"`
		Bytes    int64    `json:"bytes"`
	}{Enabled: !s.Since.IsZero(), Problems: append([]string{}, s.Problems...), Warnings: s.Warnings, Records: s.Records, Bytes: s.Bytes}
	if object.Enabled {
		object.Since = when.Exact(s.Since)
	}
	if s.Outdated {
		object.Warnings = append(object.Warnings, admin.OutdatedHistory+"; run `databucket history enable`")
	}
	if err := result(a, escape("history is "+admin.DescribeHistory(s)), object); err != nil {
		return err
	}
	a.progress.warn(object.Warnings...)
	if len(s.Problems) > 0 {
		a.progress.note(admin.RepairHistory)
	}
	if n := len(s.Problems) + len(object.Warnings); check && n > 0 {
		return fmt.Errorf("found %s", count(int64(n), "problem"))
	}
	return nil
}

func (a *app) operations() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "operations",
		Short:   "List the runs that changed buckets, newest first",
		Example: "  databucket history operations --top 20",
		Args:    takes(0, 0),
	}
	top := cmd.Flags().Int("top", 0, "only so many")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("top") && *top < 1 {
			return errors.New("--top needs a number above 0")
		}
		h, err := a.connectHistory(cmd)
		if err != nil {
			return err
		}
		t := &table{header: []string{"ID", "WHEN", "AUTHOR", "RECORDS", "UNDONE", "COMMAND", "REASON"}}
		const pageSize = 100
		for cursor, shown := int64(0), 0; ; {
			limit := pageSize
			if *top > 0 {
				limit = min(limit, *top-shown)
			}
			page, err := h.Operations(cmd.Context(), cursor, limit)
			for _, op := range page {
				err, cursor = errors.Join(err, a.printOperation(t, op)), op.Cursor
			}
			if shown += len(page); err == nil && shown == 0 {
				a.progress.note("no operations")
			}
			if err != nil || len(page) < limit || shown == *top {
				return errors.Join(err, t.flush())
			}
		}
	}
	return cmd
}

func (a *app) printOperation(t *table, op history.Operation) error {
	if !a.json {
		return t.row(strconv.FormatInt(op.ID, 10), op.At.Format(time.DateTime), op.Author, humanize.Comma(op.Records), humanize.Comma(op.Undone), op.Command, op.Reason)
	}
	return bucketfile.WriteJSON(os.Stdout, struct {
		ID      int64  `json:"id"`
		At      string `json:"at"`
		Who     string `json:"who"`
		Author  string `json:"author"`
		Reason  string `json:"reason"`
		Command string `json:"command"`
		Records int64  `json:"records"`
		Undone  int64  `json:"undone"`
	}{op.ID, when.Exact(op.At), op.Who, op.Author, op.Reason, op.Command, op.Records, op.Undone})
}

func (a *app) prune() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "prune --older-than AGE",
		Short:   "Delete old records, in small steps",
		Long:    "Delete old records, in small steps. To keep less than a day it asks, or needs --yes.",
		Example: "  databucket history prune --older-than 30d\n  databucket history prune --older-than 6mo --dry-run",
		Args:    takes(0, 0),
	}
	cmd.Flags().String("older-than", "", "an age such as 30d or 6mo, or a time")
	a.addDryRun(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		h, err := a.connectHistory(cmd)
		if err != nil {
			return err
		}
		now, err := h.Now(ctx)
		if err != nil {
			return err
		}
		before, err := a.pastInstant(cmd, "older-than", now)
		if err != nil {
			return err
		}
		kept := now.Sub(before)
		if asks := kept < 24*time.Hour && !a.yes; asks || a.dryRun {
			n, err := h.Count(ctx, before)
			if err != nil {
				return err
			}
			if a.dryRun {
				return a.wouldDo("delete "+count(n, "record"), counts{"deleted": n})
			}
			if err := a.confirm(ctx, fmt.Sprintf("delete %s for good, and keep only the last %s of history", count(n, "record"), kept.Round(time.Second)), "pruned"); err != nil {
				return err
			}
		}
		n, err := h.Prune(ctx, before, a.progress.count("pruning", "record").Store)
		if err != nil {
			return fmt.Errorf("stopped after %s; run it again to finish: %w", count(n, "record"), err)
		}
		return result(a, "deleted "+count(n, "record"), counts{"deleted": n})
	}
	return cmd
}
