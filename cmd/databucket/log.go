package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/when"
)

// A recordChoice has the flags with which log and undo choose records.
type recordChoice struct {
	key, prefix, who string
	operation        int64
}

var recordFlags = []string{"key", "prefix", "who", "operation", "since", "until", "player-keys", "former-name"}

func (a *app) addRecordFlags(cmd *cobra.Command) *recordChoice {
	c := new(recordChoice)
	addTextFlag(cmd, &c.key, "key", "only the changes of this `KEY`, which may be a nested path")
	addTextFlag(cmd, &c.prefix, "prefix", "only the keys that start with this `TEXT`")
	addTextFlag(cmd, &c.who, "who", "only the changes by this `NAME`: an author, a database user or user@host; author:NAME and account:NAME say which")
	cmd.Flags().Func("operation", "only the changes of the operation with this `ID`", func(text string) (err error) {
		if c.operation, err = strconv.ParseInt(text, 10, 64); err != nil || c.operation < 1 {
			return errors.New("want an id from `databucket history operations`")
		}
		return nil
	})
	cmd.Flags().String("since", "", "only the changes after this time: "+when.Help)
	cmd.Flags().String("until", "", "only the changes up to this time")
	a.addPlayerFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("key", "prefix")
	return c
}

// filter reads the times, and chooses among a target's records.
func (a *app) filter(cmd *cobra.Command, t admin.Target, c *recordChoice) (f history.Filter, err error) {
	f = t.Filter()
	f.Key, f.Prefix, f.Who, f.Operation = c.key, c.prefix, c.who, c.operation
	now, err := a.connectClock(cmd)
	if err == nil {
		f.Since, err = a.instant(cmd, "since", now)
	}
	if err == nil {
		f.Until, err = a.until(cmd, now)
	}
	if err == nil && !f.Until.IsZero() && !f.Until.After(f.Since) {
		err = errors.New("--until must be after --since")
	}
	if err == nil && f.Since.After(now) {
		a.progress.warn("--since is in the future, by the database's clock")
	}
	return f, err
}

func (a *app) log() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log [SCOPE]",
		Short: "Show who changed what, and when",
		Long:  "Show each change since `databucket history enable`, oldest first, in local time.",
		Example: "  databucket log player:Soandso --since 'yesterday 14:00' --long\n" +
			"  databucket log 'client:*' --key tokens --since 08:38 --until 08:41 -o bad.csv\n  databucket log --follow",
		Args:              takes(0, 1),
		Annotations:       withNames,
		ValidArgsFunction: completeScope,
	}
	choice := a.addRecordFlags(cmd)
	long := cmd.Flags().Bool("long", false, "add each record's id, operation, author and reason")
	follow := cmd.Flags().Bool("follow", false, "go on showing changes as they come, until Ctrl-C")
	output := a.addOutputFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	cmd.MarkFlagsMutuallyExclusive("follow", "output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := a.connectTarget(cmd, args)
		if err != nil {
			return err
		}
		f, err := a.filter(cmd, choosing(t, choice.key).Shown(), choice)
		if err != nil {
			return err
		}
		h, err := a.connectHistory(cmd)
		if err != nil {
			return err
		}
		a.warnOfGaps(cmd.Context(), h, f.Since)
		return output(func(file *os.File) error {
			show, flush := a.recordPrinter(cmd.Context(), file, *long)
			return errors.Join(a.eachRecord(cmd.Context(), h, f, *follow, show, flush), flush())
		})
	}
	return cmd
}

// recordPrinter returns the functions that print records in the chosen format.
func (a *app) recordPrinter(ctx context.Context, file *os.File, long bool) (show func(history.Record) error, flush func() error) {
	if a.csv {
		out := bucketfile.NewRecordSheet(file, a.names)
		return func(r history.Record) error {
			name, err := a.nameOf(ctx, r.Scope)
			if err != nil {
				return err
			}
			return out.Write(r, name)
		}, out.Flush
	}
	first := []string{"WHEN", "WHO"}
	if long {
		first = []string{"ID", "WHEN", "WHO", "OPERATION", "AUTHOR", "REASON"}
	}
	t := &table{out: file, header: append(first, a.named(0, "NAME", "SCOPE", "KEY", "OLD", "NEW")...), values: 2}
	return func(r history.Record) error {
		at := r.At.Format("2006-01-02 15:04:05.000000")
		cells := []string{at, r.Who}
		if long {
			operation := "-"
			if r.Operation != 0 {
				operation = strconv.FormatInt(r.Operation, 10)
			}
			cells = []string{strconv.FormatInt(r.ID, 10), at, r.Who, operation, cmp.Or(r.Author, "-"), cmp.Or(r.Reason, "-")}
		}
		return a.printChange(ctx, t, r.Scope, r.Old, r.New, change{source: sourceOf(r), Key: r.Key, Expired: r.IsPurge()}, cells...)
	}, t.flush
}

func (a *app) eachRecord(ctx context.Context, h *history.History, f history.Filter, follow bool, show func(history.Record) error, flush func() error) error {
	if follow {
		err := h.Follow(ctx, f, show, func() error { return errors.Join(flush(), sqlconn.Sleep(ctx, 500*time.Millisecond)) })
		if ctx.Err() != nil {
			return nil // that is how it ends
		}
		return err
	}
	shown := false
	for r, err := range h.Log(ctx, f) {
		if err == nil {
			shown, err = true, show(r)
		}
		if err != nil {
			return err
		}
	}
	if !shown && f.Scope.Kind() == databucket.KindClient {
		a.progress.note("no changes; most quests keep flags in global keys, which player:%d also shows", f.Scope.ID())
	} else if !shown {
		a.progress.note("no changes")
	}
	return nil
}

// warnOfGaps keeps a short log from passing for a quiet one. An account that
// may only read the records cannot see the triggers, and is told so.
func (a *app) warnOfGaps(ctx context.Context, h *history.History, since time.Time) {
	s, err := h.QuickStatus(ctx)
	if err == nil && (s.Since.IsZero() || since.Before(s.Since)) {
		s.Bytes = 0
		a.progress.note("history is %s", admin.DescribeHistory(s))
	}
}
