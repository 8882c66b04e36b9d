package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A state is a history.State in JSON, where nil is no bucket.
type state struct {
	Value   string `json:"value"`
	Expires int64  `json:"expires"`
}

// A change is a line of log, or of restore's preview.
type change struct {
	At    string `json:"at,omitempty"`
	Who   string `json:"who,omitempty"`
	Scope string `json:"scope"`
	Name  string `json:"name,omitempty"`
	Key   string `json:"key"`
	Old   *state `json:"old"`
	New   *state `json:"new"`
	Left  bool   `json:"left,omitempty"`
}

func stateOf(s history.State) *state {
	switch {
	case !s.Exists:
		return nil
	case s.Expires.IsZero():
		return &state{Value: s.Value}
	}
	return &state{s.Value, s.Expires.Unix()}
}

// String quotes a value that could pass for no bucket, or hide a space.
func (s *state) String() string {
	if s == nil {
		return "(absent)"
	}
	text := s.Value
	if text == "" || strings.TrimSpace(text) != text || strings.ContainsAny(text[:1], `("`) {
		text = strconv.Quote(text)
	}
	if s.Expires != 0 {
		text += " (until " + time.Unix(s.Expires, 0).Format(time.DateTime) + ")"
	}
	return text
}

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
			name, err := a.nameOf(ctx, r.Scope)
			c := change{At: exactly(r.At), Who: r.Who, Scope: r.Scope.String(), Name: name, Key: r.Key, Old: stateOf(r.Old), New: stateOf(r.New)}
			shown = true
			if a.json {
				return errors.Join(err, writeJSON(os.Stdout, c))
			}
			return errors.Join(err, t.row(a.named(2, name, r.At.Format("2006-01-02 15:04:05.000000"), c.Who, c.Scope, c.Key, c.Old.String(), c.New.String())...))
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
