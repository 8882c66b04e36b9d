package web

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/staff"
)

var surveyRanges = [...]struct {
	name, words string
	length      time.Duration
}{{"1h", "hour", time.Hour}, {"6h", "6 hours", 6 * time.Hour}, {"24h", "24 hours", 24 * time.Hour}}

// An activity is a survey as it is shown.
type activity struct {
	Last      string
	Ready     bool
	At        moment
	Days      int64
	Incidents []incident
	Items     []shownItem
	More      int64
}

// An incident is one way in which a writer's changes to a key stand out.
type incident struct {
	Key, Writer, What string
	Owner             *owner
	From, To          moment
	Span              string
	MayUndo           bool
}

type shownItem struct {
	Key, Kind, Writer string
	Operation         bool
	Changes, Owners   int64
	Net, Usual        string
	Link              string
}

// surveyLifetime keeps a small server's survey fresh, and a busy one's from keeping the database busy.
// It is long enough for a page of progress to fetch what it has waited for.
func surveyLifetime(took time.Duration) time.Duration { return min(5*took, 5*time.Minute) }

// activity has all that stands out in one of the surveyRanges, and the busiest few of the rest.
// It is not Ready if the survey takes longer than the reader should wait.
func (v *visit) activity(state historyState, which, rows int, wait time.Duration) (*activity, error) {
	last, h := surveyRanges[which], v.history
	r := v.surveys[which].get(v.Server, surveyLifetime, func(ctx context.Context) (history.Survey, error) {
		now, err := h.Now(ctx)
		if err != nil {
			return history.Survey{}, err
		}
		return h.Survey(ctx, now.Add(-last.length))
	})
	a := &activity{Last: last.words}
	if v.linger(r.ended, wait); !r.hasEnded() {
		return a, nil
	}
	survey, err := v.surveys[which].result(r)
	if err != nil {
		return nil, err
	}
	a.Ready, a.At, a.Days = true, v.moment(survey.Until), int64(survey.Days)
	for _, item := range survey.Items {
		for _, finding := range item.Findings {
			if len(a.Incidents) < pageRows {
				shown, err := v.showIncident(item, finding)
				shown.MayUndo = shown.MayUndo && state.covers(finding.Filter)
				if a.Incidents = append(a.Incidents, shown); err != nil {
					return nil, err
				}
			}
		}
		if len(a.Items) < rows {
			a.Items = append(a.Items, v.showItem(item, survey.Days > 0))
		}
	}
	a.More = int64(len(survey.Items) - len(a.Items))
	return a, nil
}

func (v *visit) showIncident(item history.Item, finding history.Finding) (incident, error) {
	f := finding.Filter
	from, to := ends(f)
	shown := incident{Key: item.Key, Writer: writerName(item.Writer), What: sentence(finding.String()), From: v.moment(from), To: v.moment(to), Span: v.spanAddress(f)}
	shown.MayUndo = v.member.Role >= staff.Admin || v.member.Role >= staff.Repairer && isPersonal(f.Scope)
	if f.Scope == (databucket.Scope{}) || f.Scope == databucket.Global() {
		return shown, nil
	}
	o, err := v.oneOwner(f.Scope)
	shown.Owner = &o
	return shown, err
}

func (v *visit) showItem(item history.Item, knowsUsual bool) shownItem {
	shown := shownItem{Key: item.Key, Writer: writerName(item.Writer), Operation: item.Operation != 0,
		Changes: item.Changes, Owners: item.Owners, Net: signed(item.Net), Link: v.spanAddress(item.Filter)}
	if item.Kind != 0 {
		shown.Kind = item.Kind.String()
	}
	if shown.Operation {
		shown.Link = v.to("/timeline", "operation", fmt.Sprint(item.Operation))
	} else if knowsUsual && item.Key != "" {
		shown.Usual = strings.TrimSuffix(humanize.Commaf(math.Round(item.UsualChanges))+", "+signed(item.UsualNet), ", ")
	}
	return shown
}

// writerName leaves out the "author:" or "account:" that a filter needs.
func writerName(writer string) string {
	_, name, _ := strings.Cut(writer, ":")
	return name
}

// signed is "" for 0.
func signed(amount float64) string {
	switch amount = math.Round(amount); {
	case amount > 0:
		return "+" + humanize.Commaf(amount)
	case amount < 0:
		return "−" + humanize.Commaf(-amount)
	}
	return ""
}

func (v *visit) showActivity() (err error) {
	var screen struct {
		History  historyState
		Ranges   []link
		Activity *activity
	}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	var which int
	for i, r := range surveyRanges {
		if r.name == v.text("last") {
			which = i
		}
	}
	for i, r := range surveyRanges {
		screen.Ranges = append(screen.Ranges, link{r.name, v.here("last", r.name), i == which})
	}
	if screen.History.On {
		if screen.Activity, err = v.activity(screen.History, which, spanRows, patience); err != nil {
			return err
		}
		if !screen.Activity.Ready {
			v.reloadSoon()
		}
	}
	return v.render("activity", "Activity", screen)
}
