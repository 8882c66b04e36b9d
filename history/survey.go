package history

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
)

// A Survey is what was written in a span, beside what is usual at that time of day.
type Survey struct {
	Since, Until time.Time
	// Days is how many earlier days say what is usual, up to 7. With 0, nothing stands out.
	Days int
	// Items has those that stand out first, and then the busiest.
	Items []Item
}

// An Item is what one writer did to one key. Purges do not count.
type Item struct {
	Kind databucket.Kind
	// Key has {n} for the numbers in which several keys differ, and a path for a change
	// within a JSON object. It is empty, and Kind is 0, for deletions across many keys.
	Key    string
	Writer string // as [Record.Writer] spells it
	// Operation is 0 for the game's own writes. An operation never stands out.
	Operation       int64
	Changes, Owners int64   // each global key counts as an owner
	Net             float64 // the sum of the changes to integers, other than Unix times
	// These are estimates of the game's average for the key, by all its writers.
	UsualChanges, UsualNet float64

	Filter   Filter // for its records
	Findings []Finding
}

const (
	usualDays = 7
	// An earlier day's span is this much longer at each end, for jobs that are not quite on time.
	usualMargin = 5 * time.Minute
	// leastSample is how many records of an earlier day are read, however few there are now.
	leastSample = 150
)

// Survey sums up the records since a time, or of the last hour if that is zero,
// and finds what stands out: see [Measure]. History must be on, or it is [ErrNotCovered].
//
// It reads only a sample of the earlier days, so its cost hardly depends on how
// many records history has.
func (h *History) Survey(ctx context.Context, since time.Time) (Survey, error) {
	survey, err := h.survey(ctx, since)
	return survey, failed("activity", err, statusGrant)
}

func (h *History) survey(ctx context.Context, since time.Time) (survey Survey, err error) {
	status, err := h.inspect(ctx)
	if err == nil {
		err = status.checkRecording()
	}
	if err != nil {
		return survey, err
	}
	s, err := h.search(ctx, Filter{})
	if err != nil {
		return survey, err
	}
	if survey.Until, err = h.Now(ctx); err != nil {
		return survey, err
	}
	if survey.Since = since; since.IsZero() {
		survey.Since = survey.Until.Add(-time.Hour)
	}
	if !survey.Since.Before(survey.Until) {
		return survey, errBackwardWindow
	}
	span := span{survey.Since, survey.Until}
	present := newCensus(s, true)
	if err := h.eachChange(ctx, span, present.add); err != nil {
		return survey, err
	}
	earlier, err := h.earlierSpans(ctx, status, span)
	if err != nil {
		return survey, err
	}
	var days []*census
	for _, e := range earlier {
		// All the days together then take about as long to read as the present.
		day, err := h.earlierCensus(ctx, s, e, max(leastSample, present.records/int64(len(earlier))))
		if err != nil {
			return survey, err
		}
		day.share = span.length().Seconds() / e.length().Seconds()
		days = append(days, day)
	}
	survey.Days, survey.Items = len(days), present.items(days, span.length())
	slices.SortFunc(survey.Items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(min(len(b.Findings), 1), min(len(a.Findings), 1)), cmp.Compare(b.Changes, a.Changes),
			strings.Compare(a.Key, b.Key), cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Writer, b.Writer), cmp.Compare(a.Operation, b.Operation))
	})
	return survey, nil
}

// A span is the time after since, up to and with until.
type span struct{ since, until time.Time }

func (s span) length() time.Duration { return s.until.Sub(s.since) }

func (s span) condition() string {
	return "r.at > '" + sqlTime(s.since) + "' AND r.at <= '" + sqlTime(s.until) + "' AND r.id > 0"
}

// earlierSpans returns the same time on the earlier days for which history has every record.
func (h *History) earlierSpans(ctx context.Context, status findings, now span) (spans []span, err error) {
	gaps, err := h.gaps(ctx, status)
	if err != nil {
		return nil, err
	}
	oldest, err := one[int64](ctx, h.db, "SELECT "+micros("MIN(at)")+" FROM "+table)
	const day = 24 * time.Hour
	step := max(1, int((now.length()+day-usualMargin)/day))
	for n := 1; n <= usualDays; n++ {
		// By the calendar, so that a daily job is found across a change of summer time.
		s := span{now.since.Local().AddDate(0, 0, -n*step).Add(-usualMargin), now.until.Local().AddDate(0, 0, -n*step).Add(usualMargin)}
		if s.until.After(now.since) {
			s.until = now.since
		}
		overlaps := func(g Gap) bool { return !g.From.IsZero() && g.From.Before(s.until) && g.To.After(s.since) }
		if s.since.UnixMicro() >= oldest && !slices.ContainsFunc(gaps, overlaps) {
			spans = append(spans, s)
		}
	}
	return spans, err
}

// earlierCensus counts about so many of the game's changes in a span. A large purge or
// operation would crowd them out of a sample, so it then takes a larger one.
func (h *History) earlierCensus(ctx context.Context, s search, earlier span, wanted int64) (day *census, err error) {
	for size := wanted; ; size *= 10 {
		day = newCensus(s, false)
		day.weight, err = h.sample(ctx, earlier, size, day.add)
		if err != nil || day.weight == 1 || 2*day.records >= wanted || size == 100*wanted {
			return day, err
		}
	}
}

// sample visits about so many records of a span, and returns how many each stands for.
// It goes by id, and not by time, so that it finds a job that took only a second.
func (h *History) sample(ctx context.Context, s span, size int64, visit func(Record)) (weight float64, err error) {
	all, err := one[struct{ Records, Lowest, Highest int64 }](ctx, h.db, "SELECT COUNT(*) AS records, COALESCE(MIN(id), 0) AS lowest, "+
		"COALESCE(MAX(id), 0) AS highest FROM "+table+" AS r FORCE INDEX (by_time) WHERE "+s.condition())
	if err != nil || all.Records == 0 {
		return 1, err
	}
	if all.Records <= size {
		return 1, h.eachChange(ctx, s, visit)
	}
	// One id at random from each stretch, since a fixed stride could fall in step with a script.
	random, stride := rand.New(rand.NewPCG(uint64(all.Lowest), 0)), float64(all.Highest-all.Lowest+1)/float64(size)
	ids := make([]int64, size)
	for i := range ids {
		ids[i] = all.Lowest + int64((float64(i)+random.Float64())*stride)
	}
	var found int64
	for part := range slices.Chunk(slices.Compact(ids), pageSize) {
		records, err := h.changes(ctx, "PRIMARY", "r."+idIn(part)+" AND "+s.condition())
		if err != nil {
			return 0, err
		}
		for _, r := range records {
			visit(r)
		}
		found += int64(len(records))
	}
	return float64(all.Records) / float64(max(found, 1)), nil
}

// eachChange visits all the records of a span, in the order of their times.
func (h *History) eachChange(ctx context.Context, s span, visit func(Record)) error {
	for rest := "TRUE"; ; {
		records, err := h.changes(ctx, "by_time", s.condition()+" AND "+rest+" ORDER BY r.at, r.id LIMIT "+itoa(pageSize))
		for _, r := range records {
			visit(r)
		}
		if len(records) < pageSize {
			return err
		}
		last := records[pageSize-1]
		rest = fmt.Sprintf("(r.at > '%[1]s' OR r.at = '%[1]s' AND r.id > %[2]d)", sqlTime(last.At), last.ID)
	}
}

// changes returns the rows r that meet a condition. A note comes as a record with no
// bucket on either side. Undone says only that an undo has dealt with the record.
func (h *History) changes(ctx context.Context, index, condition string) ([]Record, error) {
	return readWith(ctx, h.db, shownColumn, "(SELECT link.id FROM "+table+" AS link WHERE link.id = -1 - r.id) IS NOT NULL",
		" FROM "+table+" AS r FORCE INDEX ("+index+") WHERE "+condition)
}
