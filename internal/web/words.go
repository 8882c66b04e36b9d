package web

import (
	"math/big"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/when"
	"github.com/databucket/databucket/internal/words"
)

// A moment is a time, spelled for the reader.
type moment struct {
	Exact    string // for machines and addresses
	Local    string
	Relative string
}

// exactly spells a time so that it means the same in every zone. The zero time is "".
func exactly(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return when.Exact(t)
}

// inField spells a time for a form's field.
func (v *visit) inField(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.In(v.now.Location()).Format("2006-01-02T15:04:05")
}

func (v *visit) moment(t time.Time) moment {
	t = t.In(v.now.Location())
	layout := "2 Jan 15:04:05"
	if t.Year() != v.now.Year() {
		layout = "2 Jan 2006 15:04:05"
	}
	relative := "just now"
	switch gap := t.Sub(v.now); {
	case gap >= time.Minute:
		relative = "in " + roughly(gap)
	case gap >= time.Second:
		relative = "in under a minute"
	case gap <= -time.Minute:
		relative = roughly(-gap) + " ago"
	}
	return moment{exactly(t), t.Format(layout), relative}
}

// roughly spells a duration in one unit.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	unit, noun := time.Second, "second"
	switch {
	case d >= 2*day || d == day:
		unit, noun = day, "day"
	case d >= 2*time.Hour || d == time.Hour:
		unit, noun = time.Hour, "hour"
	case d >= time.Minute:
		unit, noun = time.Minute, "minute"
	}
	return words.Count(int64(d.Round(unit)/unit), noun)
}

// clip shortens text to about so many bytes.
func clip(text string, most int) string {
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

var codeSpan = regexp.MustCompile("\\B`([^`]+)`\\B")

// splitAtTicks returns text and `code` by turns. A tick within a word stays, because names and keys have those: Di`zok.
func splitAtTicks(text string) (parts []string) {
	from := 0
	for _, at := range codeSpan.FindAllStringSubmatchIndex(text, -1) {
		parts, from = append(parts, text[from:at[0]], text[at[2]:at[3]]), at[1]
	}
	return append(parts, text[from:])
}

// clipBoth shortens two values, and keeps the place where they first differ.
func clipBoth(old, new string) (string, string) {
	same := 0
	for same < min(len(old), len(new)) && old[same] == new[same] {
		same++
	}
	if max(len(old), len(new)) > shownBytes && same > shownBytes/2 && old != new {
		from := same - shownBytes/10
		for from > 0 && !utf8.RuneStart(old[from]) {
			from--
		}
		old, new = "…"+old[from:], "…"+new[from:]
	}
	return clip(old, shownBytes), clip(new, shownBytes)
}

// A difference is one line of what a change did.
type difference struct {
	Path     string
	Old, New history.State
	Note     string // such as +5
}

// A diff is what a change did: for a JSON object, path by path.
type diff struct {
	Lines     []difference
	MorePaths int64
	Expiry    string         // if that changed
	Expired   *expiredBucket // in place of all those
	Clipped   bool
	Whole     string // the address that shows what was clipped
}

type expiredBucket struct {
	Value string
	At    moment
}

func (v *visit) diff(old, new history.State) diff {
	paths := history.Diff(old, new)
	if len(paths) == 0 && (old.Exists != new.Exists || old.Value != new.Value || old.Expires.Equal(new.Expires)) {
		paths = []history.PathChange{{Old: old, New: new}}
	}
	d := diff{MorePaths: int64(max(0, len(paths)-shownPaths)), Clipped: len(paths) > shownPaths}
	for _, p := range paths[:min(len(paths), shownPaths)] {
		note := arithmetic(p.Old.Value, p.New.Value)
		d.Clipped = d.Clipped || max(len(p.Path), len(p.Old.Value), len(p.New.Value)) > shownBytes
		p.Old.Value, p.New.Value = clipBoth(p.Old.Value, p.New.Value)
		d.Lines = append(d.Lines, difference{clip(p.Path, shownBytes), p.Old, p.New, note})
	}
	when := func(s history.State) string {
		if s.Expires.IsZero() {
			return "never"
		}
		return v.moment(s.Expires).Local
	}
	switch {
	case !new.Exists || old.Expires.Equal(new.Expires):
	case old.Exists:
		d.Expiry = when(old) + " → " + when(new)
	default:
		d.Expiry = when(new)
	}
	return d
}

// arithmetic says how one integer became another, so that a doubling stands out among earnings.
func arithmetic(old, new string) string {
	const longest = len("-9223372036854775808")
	if len(old) > longest || len(new) > longest {
		return ""
	}
	var from, to, change big.Int
	_, fromOK := from.SetString(old, 10)
	_, toOK := to.SetString(new, 10)
	if !fromOK || !toOK || change.Sub(&to, &from).Sign() == 0 {
		return ""
	}
	var factor string
	if from.Sign() > 0 && change.Sign() > 0 && from.BitLen() > 1 { // everything is a multiple of 1
		if times, rest := big.NewInt(0).QuoRem(&to, &from, big.NewInt(0)); rest.Sign() == 0 {
			factor = ", ×" + times.String()
		}
	}
	if change.Sign() > 0 {
		return "+" + humanize.BigComma(&change) + factor
	}
	return "−" + humanize.BigComma(change.Abs(&change))
}
