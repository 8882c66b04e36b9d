package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// Through returns the Until for an end that a person has typed. People see times
// in whole seconds, so a whole second includes all that is shown with it.
func Through(t time.Time) time.Time {
	if t.IsZero() || t.Nanosecond() != 0 {
		return t
	}
	return t.Add(time.Second - time.Microsecond)
}

// A Period is a span of time, and the number of records in it.
type Period struct {
	Start   time.Time
	Records int64
}

// Activity counts records for a chart, in up to 10,000 periods of one step from
// f.Since on. It leaves out purges, and the empty periods.
func (h *History) Activity(ctx context.Context, f Filter, step time.Duration) ([]Period, error) {
	periods, err := h.activity(ctx, f, step)
	return periods, failed("activity", err, logGrant)
}

func (h *History) activity(ctx context.Context, f Filter, step time.Duration) (periods []Period, err error) {
	if f.Until.IsZero() {
		if f.Until, err = h.Now(ctx); err != nil {
			return nil, err
		}
	}
	if f.Since.IsZero() || step < time.Microsecond || f.Until.Sub(f.Since)/step > 10_000 {
		return nil, invalid("it needs a time to start from, and a step that gives at most 10000 periods")
	}
	s, err := h.search(ctx, f)
	if err != nil {
		return nil, err
	}
	s = s.and("NOT (" + isPurge + ")")
	start, length := f.Since.UnixMicro(), step.Microseconds()
	counts := map[int64]int64{}
	if s.path != "" { // only the values say whether the path changed
		err = h.walk(ctx, s, walk{size: pageSize}, func(r Record) bool {
			counts[(r.At.UnixMicro()-start-1)/length]++
			return true
		})
	} else {
		from, args := s.from("")
		var rows []struct{ N, Records int64 }
		rows, err = sqlconn.Select[struct{ N, Records int64 }](ctx, h.db,
			"SELECT ("+micros("at")+" - "+itoa(start)+" - 1) DIV "+itoa(length)+" AS n, COUNT(*) AS records"+from+" GROUP BY n", args...)
		for _, r := range rows {
			counts[r.N] = r.Records
		}
	}
	if err != nil {
		return nil, err
	}
	for _, n := range slices.Sorted(maps.Keys(counts)) {
		periods = append(periods, Period{time.UnixMicro(start + n*length), counts[n]})
	}
	return periods, nil
}

// longestPause is the longest time between two changes of one run of a script.
const longestPause = time.Minute

// Nearby tells of the changes that a span's writers made just outside it.
type Nearby struct {
	Before, After int64
	Since, Until  time.Time // of the span that has those too
}

// Nearby counts the records that f would choose if its span were a minute longer
// at each end, and whose writer also has records within the span. They show that
// the span cuts through the run of a script.
func (h *History) Nearby(ctx context.Context, f Filter) (Nearby, error) {
	n, err := h.nearby(ctx, f)
	return n, failed("log", err, logGrant)
}

func (h *History) nearby(ctx context.Context, f Filter) (Nearby, error) {
	n := Nearby{Since: f.Since, Until: f.Until}
	writesWithin := map[string]bool{}
	outside := func(since, until time.Time, note func(Record)) error {
		near := f
		near.Since, near.Until = since, until
		var lookErr error
		err := h.scan(ctx, near, walk{size: pageSize}, func(r Record) bool {
			within := f
			within.Who = r.Writer()
			if _, known := writesWithin[within.Who]; !known {
				writesWithin[within.Who] = false
				lookErr = h.scan(ctx, within, walk{size: 1}, func(Record) bool { writesWithin[within.Who] = true; return false })
			}
			if writesWithin[within.Who] && !r.IsPurge() {
				note(r)
			}
			return lookErr == nil
		})
		return cmp.Or(err, lookErr)
	}
	if !f.Since.IsZero() {
		err := outside(f.Since.Add(-longestPause), f.Since, func(r Record) {
			if n.Before++; !r.At.After(n.Since) {
				n.Since = r.At.Add(-time.Microsecond)
			}
		})
		if err != nil {
			return n, err
		}
	}
	if f.Until.IsZero() {
		return n, nil
	}
	err := outside(f.Until, f.Until.Add(longestPause), func(r Record) {
		if n.After++; r.At.After(n.Until) {
			n.Until = r.At
		}
	})
	return n, err
}
