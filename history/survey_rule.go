package history

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
)

// A Measure is a way in which an [Item] can stand out. It does when it is four
// times the most that the key had at that time on any of the last seven days.
// One owner's gain does when it is 30 times the average earner's, and twice the
// best on those days. Operations, purges and what has been undone do not count.
type Measure uint8

// The measures, each with the least that can stand out.
const (
	Doublings Measure = iota + 1 // 10 integers that became exactly twice as much
	Deletions                    // 20
	OwnerGain                    // one owner's net gain
	NetAmount                    // of 20 changes, against all that was usually gained or lost
	Changes                      // 100, which is more than a raid
)

const (
	timesTheMost          = 4
	timesTheAverageEarner = 30
	timesTheBestEarner    = 2

	leastDoublings       = 10
	leastDeletions       = 20
	leastChangesOfAmount = 20
	leastChanges         = 100

	leastEvidence = 10 // changes or owners, to know what amounts are usual
	mostEarners   = 5  // that one item names
)

// String returns its name.
func (m Measure) String() string {
	names := [...]string{"invalid", "doublings", "deletions", "owner's gain", "net amount", "changes"}
	if int(m) >= len(names) {
		return names[0]
	}
	return names[m]
}

// A Finding is one way in which an [Item] stands out.
type Finding struct {
	Measure Measure
	// Usual is an estimate of the most on an earlier day, or for OwnerGain of the average earner's.
	Value, Usual float64
	// Filter chooses the shortest span that shows it. Innocent changes by the same writer may be among them.
	Filter Filter
}

// String says it in plain words.
func (f Finding) String() string {
	usual := fmt.Sprintf("at this time of day the most was about %.0f", f.Usual)
	switch f.Measure {
	case Doublings:
		return fmt.Sprintf("%.0f values were doubled; %s", f.Value, usual)
	case OwnerGain:
		owner := f.Filter.Scope.String()
		if f.Filter.Scope == databucket.Global() {
			owner = f.Filter.Key
		}
		return fmt.Sprintf("%s gained %.0f; the average earner gains about %.0f", owner, f.Value, f.Usual)
	case NetAmount:
		return fmt.Sprintf("the total changed by %+.0f; %s", f.Value, usual)
	}
	return fmt.Sprintf("%.0f %s; %s", f.Value, f.Measure, usual)
}

// A usual is what the earlier days say of one family of keys.
type usual struct {
	// The most on any day.
	changes, deletions, doublings, moved, bestEarner float64
	// unseen is how many changes a day the samples could have missed.
	unseen float64
	// Sums over the days.
	amounts                int
	earners, earned        float64
	dailyChanges, dailyNet float64
}

func usualOf(s subject, days []*census) (u usual) {
	for _, day := range days {
		w, part := day.weight, 1/float64(len(days))
		u.unseen += 2 * (w - 1) * part * part
		t := day.tallies[subject{kind: s.kind, family: s.family}]
		if t == nil {
			continue
		}
		u.changes, u.deletions, u.doublings = max(u.changes, w*float64(len(t.changes))), max(u.deletions, w*float64(len(t.deletions))), max(u.doublings, w*float64(len(t.doublings)))
		u.moved, u.amounts = max(u.moved, w*t.gained, w*t.lost), u.amounts+len(t.amounts)
		u.dailyChanges += w * day.share * part * float64(len(t.changes))
		u.dailyNet += w * day.share * part * (t.gained - t.lost)
		for _, e := range t.holders {
			if e.net > 0 {
				// Any owner in a sample has one change there, so only the others show that it had more.
				u.bestEarner = max(u.bestEarner, e.largest+w*max(e.net-e.largest, 0))
				u.earners, u.earned = u.earners+1, u.earned+w*e.net
			}
		}
	}
	return u
}

// items judges the census of the present by those of the earlier days.
func (c *census) items(days []*census, length time.Duration) (items []Item) {
	explained := map[string]int{} // by writer: the deletions that stand out under one key
	for s, t := range c.tallies {
		if s.family == "" {
			continue
		}
		u := usualOf(s, days)
		item := t.item(s, u)
		if len(days) > 0 && s.operation == 0 {
			item.Findings = t.findings(item.Filter, u, length)
		}
		if slices.ContainsFunc(item.Findings, func(f Finding) bool { return f.Measure == Deletions }) {
			explained[s.writer] += len(t.deletions)
		}
		items = append(items, item)
	}
	// Keys that have a player's name in them are each a family of their own.
	for s, t := range c.tallies {
		if s.family != "" || len(days) == 0 || s.operation != 0 {
			continue
		}
		if u := usualOf(s, days); u.isExceeded(len(t.deletions)-explained[s.writer], leastDeletions, u.deletions) {
			item := t.item(s, u)
			item.Net, item.UsualNet = 0, 0 // the sum of different keys means nothing
			n := float64(len(t.deletions))
			item.Findings = []Finding{{Deletions, n, u.deletions, t.deletions.core(n, length).narrow(item.Filter)}}
			items = append(items, item)
		}
	}
	return items
}

func (t *tally) item(s subject, u usual) Item {
	key := t.key
	if t.several {
		key = digits.ReplaceAllString(key, anyNumber)
	}
	return Item{Kind: s.kind, Key: key, Writer: s.writer, Operation: s.operation, Changes: t.all.n, Owners: int64(len(t.holders)), Net: t.net,
		UsualChanges: u.dailyChanges, UsualNet: u.dailyNet, Filter: t.all.narrow(Filter{Kind: s.kind, Key: key, Who: s.writer, Operation: s.operation})}
}

func (r run) narrow(f Filter) Filter {
	f.Since, f.Until = r.first.Add(-time.Microsecond), r.last
	return f
}

func (u usual) isExceeded(n, least int, most float64) bool {
	return n >= least && float64(n) >= timesTheMost*(most+u.unseen)
}

// findings leaves out a measure that would only say again what another has said.
func (t *tally) findings(f Filter, u usual, length time.Duration) (found []Finding) {
	count := func(m Measure, s series, least int, most float64) {
		if n := float64(len(s)); u.isExceeded(len(s), least, most) {
			found = append(found, Finding{m, n, most, s.core(n, length).narrow(f)})
		}
	}
	net := t.gained - t.lost
	amount := func() {
		if len(found) == 0 && len(t.amounts) >= leastChangesOfAmount && u.amounts >= leastEvidence && math.Abs(net) > timesTheMost*u.moved {
			found = append(found, Finding{NetAmount, net, u.moved, t.amounts.core(net, length).narrow(f)})
		}
	}
	if count(Deletions, t.deletions, leastDeletions, u.deletions); net < 0 {
		amount()
	}
	if count(Doublings, t.doublings, leastDoublings, u.doublings); len(found) == 0 {
		found = t.greatEarners(f, u)
	}
	if amount(); len(found) == 0 {
		count(Changes, t.changes, leastChanges, u.changes)
	}
	return found
}

func (t *tally) greatEarners(f Filter, u usual) (found []Finding) {
	earners := slices.DeleteFunc(slices.Collect(maps.Keys(t.holders)), func(h holder) bool { return t.holders[h].net <= 0 })
	slices.SortFunc(earners, func(a, b holder) int {
		return cmp.Or(cmp.Compare(t.holders[b].net, t.holders[a].net), cmp.Compare(a.scope.ID(), b.scope.ID()), strings.Compare(a.key, b.key))
	})
	best, rest := earners[:min(mostEarners, len(earners))], earners[min(mostEarners, len(earners)):]
	var average float64
	switch {
	case len(rest) >= leastEvidence: // the present is not a sample, and so says it better
		for _, h := range rest {
			average += t.holders[h].net / float64(len(rest))
		}
	case u.amounts >= leastEvidence && u.earners > 0:
		average = u.earned / u.earners
	default:
		return nil
	}
	for _, h := range best {
		e, own := t.holders[h], f
		if own.Kind, own.Scope = 0, h.scope; h.key != "" && !strings.Contains(f.Key, ".") {
			own.Key = h.key
		}
		if e.net >= timesTheAverageEarner*average && e.net >= timesTheBestEarner*u.bestEarner {
			found = append(found, Finding{OwnerGain, e.net, average, e.narrow(own)})
		}
	}
	return found
}
