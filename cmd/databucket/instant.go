package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/when"
)

// connectClock connects, and returns the time by the database's clock, which dates the records.
func (a *app) connectClock(cmd *cobra.Command) (time.Time, error) {
	h, err := a.connectHistory(cmd)
	if err != nil {
		return time.Time{}, err
	}
	return h.Now(cmd.Context())
}

// instant reads a flag's TIME, and says what it understood. An absent flag is the zero time.
func (a *app) instant(cmd *cobra.Command, flag string, now time.Time) (time.Time, error) {
	if !cmd.Flags().Changed(flag) {
		return time.Time{}, nil
	}
	t, err := when.Parse(cmd.Flag(flag).Value.String(), now)
	if err == nil && t.Unix() < 0 {
		err = errors.New("it is before 1970")
	}
	if err != nil {
		return t, fmt.Errorf("--%s: %w", flag, err)
	}
	a.progress.note("--%s is %s (%s)", flag, t.In(now.Location()).Format("2006-01-02 15:04:05 MST"), when.Exact(t))
	return t, nil
}

// until reads --until, which includes all of a second that was typed whole.
func (a *app) until(cmd *cobra.Command, now time.Time) (time.Time, error) {
	t, err := a.instant(cmd, "until", now)
	if t.IsZero() {
		return t, err
	}
	return history.Through(t), err
}

// pastInstant is instant for a flag that must be given, and not be in the future.
func (a *app) pastInstant(cmd *cobra.Command, flag string, now time.Time) (time.Time, error) {
	t, err := a.instant(cmd, flag, now)
	switch {
	case err != nil:
		return t, err
	case t.IsZero():
		return t, fmt.Errorf("--%s is needed: %s", flag, when.Help)
	case t.After(now):
		return t, fmt.Errorf("--%s is in the future, by the database's clock", flag)
	}
	return t, nil
}
