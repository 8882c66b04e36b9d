package web

import (
	"net/http"
	"time"

	"github.com/databucket/databucket/history"
)

// The page shows times in whole seconds, so "From" and "To" each include the
// second that they name. A history.Filter is exact, and leaves its Since out. This
// file converts between the two. A time with a fraction is taken as it is.

// grain is the smallest difference between two records' times.
const grain = time.Microsecond

// justBefore gives the Since of a filter that includes the time t.
func justBefore(t time.Time) time.Time { return t.Add(-grain) }

func isWholeSecond(t time.Time) bool { return !t.IsZero() && t.Nanosecond() == 0 }

// window reads the fields "since" and "until" into a filter.
func (v *visit) window(f *history.Filter) (err error) {
	if f.Since, err = v.instant("since"); err != nil {
		return err
	}
	if f.Until, err = v.instant("until"); err != nil {
		return err
	}
	if isWholeSecond(f.Since) {
		f.Since = justBefore(f.Since)
	}
	f.Until = history.Through(f.Until)
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return mistake("“From” must not be after “To”.")
	}
	return nil
}

// ends is the opposite of window.
func ends(f history.Filter) (from, to time.Time) {
	from, to = f.Since, f.Until
	if next := from.Add(grain); isWholeSecond(next) {
		from = next
	}
	if isWholeSecond(to.Add(grain)) {
		to = to.Truncate(time.Second)
	}
	return from, to
}

// windowFields spells a filter's times for an address.
func windowFields(f history.Filter) []string {
	from, to := ends(f)
	return []string{"since", exactly(from), "until", exactly(to)}
}

// wholeSeconds widens a filter to the seconds of its two ends.
func wholeSeconds(f history.Filter) history.Filter {
	f.Since, f.Until = justBefore(f.Since.Add(grain).Truncate(time.Second)), history.Through(f.Until.Truncate(time.Second))
	return f
}

// pinTimes sends the reader to an address whose times mean the same in every
// zone and at every hour, so that it can be passed on. It reports whether it did.
func (v *visit) pinTimes(f history.Filter) bool {
	from, to := ends(f)
	if v.r.Method != http.MethodGet || v.form.Get("since") == exactly(from) && v.form.Get("until") == exactly(to) {
		return false
	}
	return v.redirect(v.here(append(windowFields(f), v.carried()...)...)) == nil
}

// timeField returns what a form's field shows for the time in the address, or
// the text itself if that is no time.
func (v *visit) timeField(text string) string {
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return v.inField(t)
	}
	return text
}

// untouched reports whether a field came back as it showed a time. Browsers leave out ":00" seconds.
func untouched(typed, shown string) bool { return typed == shown || typed+":00" == shown }
