package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket"
)

const timeHelp = "2h (ago), '2026-12-25 14:00' (local) or RFC 3339"

// parseAge reads a duration above 0, which must have its unit.
func parseAge(text string) (time.Duration, bool) {
	expiry, _ := databucket.ParseExpiry(text) // whose failure has no duration
	age, _ := expiry.Duration()
	return age, age > 0 && strings.ContainsFunc(text, unicode.IsLetter)
}

// parseInstant reads a TIME. Its local zone is that of now.
func parseInstant(text string, now time.Time) (time.Time, error) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	if age, ok := parseAge(strings.TrimSuffix(text, " AGO")); ok {
		return now.Add(-age), nil
	}
	stamp := strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, stamp); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		wall, err := time.Parse(layout, stamp)
		if err != nil {
			continue
		}
		// When clocks change, a time of day can come twice or never.
		found := map[int]time.Time{}
		for _, near := range []time.Time{wall.AddDate(0, 0, -1), wall.AddDate(0, 0, 1)} {
			_, offset := near.In(now.Location()).Zone()
			t := wall.Add(-time.Duration(offset) * time.Second).In(now.Location())
			if _, actual := t.Zone(); actual == offset {
				found[offset] = t
			}
		}
		for _, t := range found {
			if len(found) == 1 {
				return t, nil
			}
		}
		return time.Time{}, fmt.Errorf("the clocks changed around %q, so it names %d instants; add the offset, as in %s", text, len(found), wall.Format("2006-01-02T15:04:05+01:00"))
	}
	return time.Time{}, fmt.Errorf("%q is no time; want %s", text, timeHelp)
}

// instant reads a flag's TIME, and says what it understood. An absent flag is the zero time.
func (a *app) instant(cmd *cobra.Command, flag string, now time.Time) (time.Time, error) {
	if !cmd.Flags().Changed(flag) {
		return time.Time{}, nil
	}
	t, err := parseInstant(cmd.Flag(flag).Value.String(), now)
	if err == nil && t.Unix() < 0 {
		err = errors.New("it is before 1970")
	}
	if err != nil {
		return t, fmt.Errorf("--%s: %w", flag, err)
	}
	a.progress.note("--%s is %s (%s)", flag, t.In(now.Location()).Format("2006-01-02 15:04:05 MST"), exactly(t))
	return t, nil
}

// exactly spells an instant so that it can be given back.
func exactly(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
