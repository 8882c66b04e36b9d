// Package when reads and spells the times and expiries that people type.
package when

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/words"
)

// Help shows the forms that [Parse] reads.
const Help = "2h (ago), 14:00, 'yesterday 14:00', '2026-12-25 14:00' (local, or add UTC) or RFC 3339"

var (
	monthsTerm  = regexp.MustCompile(`(?i)^(.*[^\d.,+-])?(\d{1,4}) ?(?:months?|mons?|mos?)([^a-z].*)?$`)
	capitalM    = regexp.MustCompile(`\d ?M($|[^A-Za-z])`)
	clockTerm   = regexp.MustCompile(`(?i)\d ?[hs]`)
	unitFirstM  = regexp.MustCompile(`^M\d`)
	namedDay    = regexp.MustCompile(`^(TODAY|YESTERDAY|TOMORROW),?( AT)?( |$)`)
	startsAtDay = regexp.MustCompile(`^\d{4}-`)
)

// A period is a length of time, in which months follow the calendar.
type period struct {
	months int
	rest   time.Duration
}

// parsePeriod reads an expiry that may also have months.
func parsePeriod(text string) (p period, err error) {
	// To many programs a capital M is months, and to quest scripts it is minutes.
	if capitalM.MatchString(text) && !clockTerm.MatchString(text) {
		return p, fmt.Errorf("%q is %w", text, errMonthsOrMinutes)
	}
	if m := monthsTerm.FindStringSubmatch(text); m != nil && !strings.HasPrefix(text, "-") {
		p.months, _ = strconv.Atoi(m[2]) // four digits
		text = strings.TrimSpace(m[1] + m[3])
	}
	expiry, err := databucket.ParseExpiry(text)
	p.rest, _ = expiry.Duration()
	return p, err
}

var errMonthsOrMinutes = errors.New("ambiguous: write mo for months, or min for minutes")

// addMonths stops at the end of a shorter month, where AddDate would go on into the next.
func addMonths(t time.Time, months int) time.Time {
	moved := t.AddDate(0, months, 0)
	if moved.Day() != t.Day() {
		moved = moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

// ParseExpiry reads how long a bucket lives, or until when. The zero time is never.
// It refuses 0, which means never in the table, and at once to [databucket.ParseExpiry].
func ParseExpiry(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(words.Tidy(text)), " ")
	switch strings.ToLower(text) {
	case "never", "forever", "f": // quest scripts write F
		return time.Time{}, nil
	}
	at, found, err := parseStamp(strings.ToUpper(text), now)
	if !found {
		var p period
		switch p, err = parsePeriod(text); {
		case errors.Is(err, errMonthsOrMinutes):
		case err != nil || text == "":
			err = fmt.Errorf("%w %.40q: want 600, H6, 7d, 1h30m, 'tomorrow 20:00', '2030-01-31 20:00' or never", databucket.ErrInvalidExpiry, text)
		case p.months == 0 && p.rest <= 0:
			err = fmt.Errorf("an expiry of %s is ambiguous: write never to keep the bucket, or delete it", text)
		}
		at = addMonths(now, p.months).Add(p.rest)
	}
	if err == nil && !at.After(now) {
		err = fmt.Errorf("%w %.40q: it is not in the future", databucket.ErrInvalidExpiry, text)
	}
	if err != nil {
		return time.Time{}, err
	}
	return at.Truncate(time.Second), nil
}

// Parse reads an age or a time. Its local zone is that of now, and a time of day alone is today's.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(words.Tidy(text)), " ")
	upper, age := strings.ToUpper(text), text
	if strings.HasSuffix(upper, " AGO") {
		age = text[:len(text)-len(" AGO")]
	}
	if upper == "NOW" {
		return now, nil
	}
	if unitFirstM.MatchString(age) {
		return time.Time{}, fmt.Errorf("%q is %w", age, errMonthsOrMinutes)
	}
	p, err := parsePeriod(age)
	if errors.Is(err, errMonthsOrMinutes) {
		return time.Time{}, err
	}
	if err == nil && (p.months > 0 || p.rest > 0) && strings.ContainsFunc(age, unicode.IsLetter) {
		return addMonths(now, -p.months).Add(-p.rest), nil
	}
	if t, found, err := parseStamp(upper, now); found {
		return t, err
	}
	return time.Time{}, fmt.Errorf("%q is no time; want %s", text, Help)
}

// parseStamp reads a day, a time of day or both, in capitals, and perhaps a zone.
func parseStamp(text string, now time.Time) (t time.Time, found bool, err error) {
	stamp, zoneName := text, ""
	if i := strings.LastIndex(text, " "); i > 0 && isZoneName(text[i+1:], now) {
		stamp, zoneName = text[:i], text[i+1:]
	}
	if zoneName == "UTC" || zoneName == "GMT" || zoneName == "Z" {
		now, zoneName = now.UTC(), ""
	}
	if m := namedDay.FindStringSubmatch(stamp); m != nil {
		now = now.AddDate(0, 0, map[string]int{"YESTERDAY": -1, "TOMORROW": 1}[m[1]])
		stamp = strings.TrimSpace(now.Format(time.DateOnly) + " " + stamp[len(m[0]):])
	} else if stamp != "" && !startsAtDay.MatchString(stamp) {
		stamp = now.Format(time.DateOnly) + " " + stamp
	}
	stamp = strings.Replace(stamp, " ", "T", 1)
	if day, err := time.Parse(time.DateOnly, stamp); err == nil {
		t, err = inZone(day, now.Location(), zoneName, text)
		return t, true, err
	}
	for _, clock := range []string{"15:04:05", "15:04", "3:04:05PM", "3:04:05 PM", "3:04PM", "3:04 PM", "3PM", "3 PM"} {
		if wall, err := time.Parse(time.DateOnly+"T"+clock, stamp); err == nil {
			t, err = inZone(wall, now.Location(), zoneName, text)
			return t, true, err
		}
		for _, offset := range []string{"Z07:00", " Z07:00", "Z0700", " Z0700"} {
			if t, err := time.Parse(time.DateOnly+"T"+clock+offset, stamp); err == nil && zoneName == "" {
				return t, true, nil
			}
		}
	}
	return t, false, nil
}

// isZoneName knows UTC, and the local zone's own short names. Others, such as CST, have several meanings.
func isZoneName(word string, now time.Time) bool {
	for months := 0; months < 12; months += 3 {
		if name, _ := now.AddDate(0, -months, 0).Zone(); name == word {
			return true
		}
	}
	return word == "UTC" || word == "GMT" || word == "Z"
}

// inZone returns the instant at which a zone's clocks show wall. When clocks
// change, that can happen twice or never.
func inZone(wall time.Time, zone *time.Location, zoneName, text string) (time.Time, error) {
	found := map[int]time.Time{}
	for _, near := range []time.Time{wall.AddDate(0, 0, -1), wall.AddDate(0, 0, 1)} {
		_, offset := near.In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if name, actual := t.Zone(); actual == offset && (zoneName == "" || name == zoneName) {
			found[offset] = t
		}
	}
	for _, t := range found {
		if len(found) == 1 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("because the clocks change, %q names %d instants; give the offset, as in %s", text, len(found), wall.Format("2006-01-02T15:04:05")+"+01:00")
}

// Exact spells an instant so that it can be given back.
func Exact(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// HumanExpiry gives the time in the zone of now, and how far off it is.
func HumanExpiry(expires, now time.Time) string {
	if expires.IsZero() {
		return "never"
	}
	left := max(0, expires.Unix()-now.Unix())
	var in string
	switch minutes := left / 60; {
	case minutes >= 24*60:
		in = fmt.Sprintf("%dd %dh", minutes/(24*60), minutes/60%24)
	case minutes >= 60:
		in = fmt.Sprintf("%dh %dm", minutes/60, minutes%60)
	default:
		in = fmt.Sprintf("%dm %ds", minutes, left%60)
	}
	return expires.In(now.Location()).Format("2006-01-02 15:04 MST") + " (in " + in + ")"
}

// Unix spells an expiry as the table does, with 0 for never.
func Unix(expires time.Time) int64 {
	if expires.IsZero() {
		return 0
	}
	return expires.Unix()
}

// FromUnix is the inverse of [Unix].
func FromUnix(expires int64) time.Time {
	if expires == 0 {
		return time.Time{}
	}
	return time.Unix(expires, 0)
}
