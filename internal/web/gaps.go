package web

import (
	"slices"
	"time"

	"github.com/databucket/databucket/history"
)

// A shownGap is a time in which history was off.
type shownGap struct{ From, To *moment }

func (v *visit) showGap(g history.Gap) (shown shownGap) {
	if !g.From.IsZero() {
		shown.From = new(v.moment(g.From))
	}
	if !g.To.IsZero() {
		shown.To = new(v.moment(g.To))
	}
	return shown
}

// gapsIn returns the gaps that overlap the time between two ends, of which either may be zero. They are newest first.
func (v *visit) gapsIn(since, until time.Time) ([]history.Gap, error) {
	gaps, err := v.history.Gaps(v.ctx)
	if err != nil && !databaseIsAway(err) { // historyState tells of a missing privilege
		return nil, nil
	}
	slices.Reverse(gaps)
	return slices.DeleteFunc(gaps, func(g history.Gap) bool {
		return !g.To.IsZero() && !g.To.After(since) || !until.IsZero() && !g.From.Before(until)
	}), err
}

// placeGaps puts each gap above the record before it, on the page that has that record.
func (v *visit) placeGaps(list *recordList, f history.Filter, cursor int64) error {
	if cursor != 0 {
		above, err := v.history.Records(v.ctx, []int64{cursor})
		if err != nil {
			return unlessNeverOn(err)
		}
		if len(above) > 0 {
			f.Until = above[0].At
		}
	}
	gaps, err := v.gapsIn(f.Since, f.Until)
	for _, g := range gaps {
		if i := slices.IndexFunc(list.Records, func(r shownRecord) bool { return !r.At.After(g.From) }); i >= 0 {
			list.Records[i].GapsAbove = append(list.Records[i].GapsAbove, v.showGap(g))
		} else if list.next == 0 {
			list.GapsBelow = append(list.GapsBelow, v.showGap(g))
		}
	}
	return err
}
