package web

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/words"
)

// A chart counts a key's changes over time. Its x is in percent and its y in
// pixels, so that it fills any width and its labels keep their size.
type chart struct {
	Bars        []bar
	Ticks       []tick
	Bursts      []burst
	Gaps        []band
	Most, Total int64
	Step        string
	OneBar      bool // and so nothing to compare, or to look closer at
}

type bar struct {
	X, Width    string
	Y, Height   int64
	Spike       bool
	Label, Link string
}

type band struct {
	X, Width string
	Gap      shownGap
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

// slots count a filter's records in periods of one length, many to a bar.
type slots struct {
	filter history.Filter
	length time.Duration
	counts []int64
}

func (v *visit) countSlots(f history.Filter, length time.Duration) (slots, error) {
	s := slots{f, length, make([]int64, (f.Until.Sub(f.Since)-1)/length+1)}
	periods, err := v.history.Activity(v.ctx, f, length)
	for _, p := range periods {
		s.counts[min(int(p.Start.Sub(f.Since)/length), len(s.counts)-1)] += p.Records
	}
	return s, err
}

// between chooses the records from one slot up to another.
func (s slots) between(from, to int) history.Filter {
	f := s.filter
	f.Since, f.Until = f.Since.Add(time.Duration(from)*s.length), earlier(f.Until, f.Since.Add(time.Duration(to)*s.length))
	return f
}

// follow returns the last slot of a run that has reached a slot, in the direction -1 or 1.
// A script does not stop where a bar does, and its last few rows make no bar stand out.
// So the run goes on through short pauses while its slots are busy, and takes one more for its remainder.
func (s slots) follow(last, direction int, busy int64) int {
	const longestPause = 5 * time.Second
	reach, lastBusy := max(1, int(longestPause/s.length)), last
	for i := last + direction; i >= 0 && i < len(s.counts) && (i-lastBusy)*direction <= reach; i += direction {
		if s.counts[i] > 0 {
			last = i
		}
		if s.counts[i] >= busy {
			lastBusy = i
		}
	}
	return last
}

func sum(counts []int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// chart needs a filter with Since and Until.
func (v *visit) chart(f history.Filter, h historyState) (*chart, error) {
	step := chartStep(f.Until.Sub(f.Since))
	fine, err := v.countSlots(f, max(time.Second, step/60))
	if err != nil {
		return nil, err
	}
	covered, err := v.coverageOf(f, h)
	if err != nil {
		return nil, err
	}
	perBar := int(step / fine.length)
	var counts []int64
	for bar := range slices.Chunk(fine.counts, perBar) {
		counts = append(counts, sum(bar))
	}
	c := &chart{Step: roughly(step), Total: sum(counts), Most: slices.Max(counts), OneBar: len(counts) == 1}
	percent := func(bars float64) string { return fmt.Sprintf("%.2f%%", 100*bars/float64(len(counts))) }
	level, every := spikeLevel(counts), max(1, (len(counts)+2)/6)
	var burstFrom, burstTo int // slots
	for i, n := range counts {
		first, end := i*perBar, min((i+1)*perBar, len(fine.counts))
		from, _ := ends(fine.between(first, end))
		if i%every == 0 && i+every/2 < len(counts) { // a later label would not fit
			c.Ticks = append(c.Ticks, tick{percent(float64(i)), from.In(v.now.Location()).Format(tickLayout(step)), i/every%2 == 1})
		}
		if n == 0 {
			continue
		}
		height := max(2, n*(chartBottom-chartTop)/c.Most)
		c.Bars = append(c.Bars, bar{percent(float64(i)), percent(.8), chartBottom - height, height, n >= level,
			v.moment(from).Local + ": " + words.Count(n, "change"), v.spanAddress(covered.start(fine.between(first, end)))})
		if n < level {
			continue
		}
		busy := level/int64(perBar) + 1
		if first = fine.follow(first, -1, busy); len(c.Bursts) == 0 || first > burstTo {
			c.Bursts, burstFrom = append(c.Bursts, burst{}), first
		}
		burstTo = fine.follow(end-1, 1, busy) + 1
		run := covered.start(fine.between(burstFrom, burstTo))
		from, to := ends(run)
		c.Bursts[len(c.Bursts)-1] = burst{v.moment(from), v.moment(to), sum(fine.counts[burstFrom:burstTo]), v.spanAddress(run)}
	}
	gaps, err := v.gapsIn(f.Since, f.Until)
	for _, g := range gaps {
		from, to := later(g.From, f.Since), earlier(cmp.Or(g.To, f.Until), f.Until)
		c.Gaps = append(c.Gaps, band{percent(float64(from.Sub(f.Since)) / float64(step)), percent(max(.2, float64(to.Sub(from))/float64(step))), v.showGap(g)})
	}
	return c, err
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
