package web

import (
	"fmt"
	"slices"
	"time"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// A chart counts a key's changes over time. Its x is in percent and its y in
// pixels, so that it fills any width and its labels keep their size.
type chart struct {
	Bars        []bar
	Ticks       []tick
	Bursts      []burst
	Most, Total int64
	Step        string
}

type bar struct {
	X, Width    string
	Y, Height   int64
	Spike       bool
	Label, Link string
}

type tick struct {
	X, Text string
	Minor   bool
}

// A burst is a run of bars that stand out.
type burst struct {
	From, To moment
	Changes  int64
	Link     string
}

const (
	mostBars              = 72
	chartTop, chartBottom = 22, 168 // as in the template
)

// chartStep returns the shortest round time for a bar.
func chartStep(length time.Duration) time.Duration {
	const s, m, h = time.Second, time.Minute, time.Hour
	for _, step := range []time.Duration{s, 5 * s, 15 * s, 30 * s, m, 5 * m, 10 * m, 30 * m, h, 3 * h, 6 * h, 12 * h} {
		if length <= mostBars*step {
			return step
		}
	}
	return (length/mostBars/(24*h) + 1) * 24 * h
}

// spikeLevel is the count from which a bar stands out: several times that of a usual bar with any changes.
func spikeLevel(counts []int64) int64 {
	const least, times = 10, 4
	busy := slices.DeleteFunc(slices.Sorted(slices.Values(counts)), func(n int64) bool { return n == 0 })
	if len(busy) < 2 {
		return least
	}
	return max(least, times*busy[(len(busy)-2)/2]) // the median of all but the highest
}

// chart needs a filter with Key, Since and Until.
func (v *visit) chart(f history.Filter) (chart, error) {
	length := f.Until.Sub(f.Since)
	step := chartStep(length)
	periods, err := v.Admin.History.Activity(v.ctx, f, step)
	if err != nil {
		return chart{}, err
	}
	counts := make([]int64, (length-1)/step+1)
	c := chart{Step: roughly(step)}
	for _, p := range periods {
		counts[min(int(p.Start.Sub(f.Since)/step), len(counts)-1)] += p.Records
		c.Total += p.Records
	}
	c.Most = slices.Max(counts)
	percent := func(bars float64) string { return fmt.Sprintf("%.2f%%", 100*bars/float64(len(counts))) }
	span := func(from, to time.Time) string {
		return v.to("/span", "key", f.Key, "who", f.Who, "since", exactly(from), "until", exactly(to))
	}
	level, every := spikeLevel(counts), max(1, (len(counts)+2)/6)
	var burstFrom time.Time
	for i, n := range counts {
		from := f.Since.Add(time.Duration(i) * step)
		to := slices.MinFunc([]time.Time{from.Add(step), f.Until}, time.Time.Compare)
		if i%every == 0 && i+every/2 < len(counts) { // a later label would not fit
			c.Ticks = append(c.Ticks, tick{percent(float64(i)), from.In(v.now.Location()).Format(tickLayout(step)), i/every%2 == 1})
		}
		if n == 0 {
			continue
		}
		height := max(2, n*(chartBottom-chartTop)/c.Most)
		c.Bars = append(c.Bars, bar{percent(float64(i)), percent(.8), chartBottom - height, height, n >= level,
			v.moment(from).Local + ": " + admin.Count(n, "change"), span(from, to)})
		if n < level {
			continue
		}
		if i == 0 || counts[i-1] < level {
			c.Bursts, burstFrom = append(c.Bursts, burst{From: v.moment(from)}), from
		}
		b := &c.Bursts[len(c.Bursts)-1]
		b.To, b.Changes, b.Link = v.moment(to), b.Changes+n, span(burstFrom, to)
	}
	return c, nil
}

func tickLayout(step time.Duration) string {
	switch {
	case step < time.Minute:
		return time.TimeOnly
	case step < time.Hour:
		return "15:04"
	case step < 12*time.Hour:
		return "2 Jan 15:04"
	}
	return "2 Jan"
}
