package web

import (
	"testing"
	"time"

	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

// home asks again until the page has a fresh survey.
func (u user) home() (r reply) {
	u.t.Helper()
	u.ahead.Add(int64(surveyLifetime(time.Hour)))
	testkit.Await(u.t, "the survey", func() bool {
		r = u.get("/")
		return len(r.findAll(`id="(surveying)"`)) == 0
	})
	return r
}

const undoLink = `href="([^"]*)#reason">Undo…`

func TestAnIncidentIsOneClickFromItsUndo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	aria := s.signIn("Aria", staff.Admin)
	home := s.signIn("Rook", staff.Repairer).home().shows("Something stands out", "By events", "See the span")
	testkit.Equal(t, "undos offered to a repairer", len(home.findAll(undoLink)), 0)

	span := aria.get(aria.home().find(undoLink)).shows("220 changes newest", sample.Script).lacks("zone@")
	aria.apply(aria.press(span, "Preview", "subtract", "1")).shows("220 changes were undone")
	aria.home().shows("Nothing stands out", "Aria staff")
	aria.get("/activity?last=6h").shows("The last 6 hours", sample.LostFlag)
}

func TestAnIncidentBeforeAGapIsUndoneOnTheTimeline(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	aria := s.signIn("Aria", staff.Admin)
	testkit.Must(t, s.history.Disable(t.Context()))
	testkit.Must(t, s.history.Enable(t.Context()))
	home := aria.home().shows("Something stands out")
	testkit.Equal(t, "undos offered", len(home.findAll(undoLink)), 0)
	span := aria.get(home.find(`href="([^"]*)">See the span`)).shows("220 changes newest", "cannot begin earlier")
	testkit.Contains(t, span.body, "disabled>Preview")
	list := aria.get(span.find(`id="singly" href="(.*?)"`)).lacks("zone@")
	aria.apply(aria.press(list, "Preview", list.ticks()[0], "on", "subtract", "1")).shows("1 change was undone")
}

func TestOtherIncidentsLeadToTheirSpans(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook, aria := s.signIn("Rook", staff.Repairer), s.signIn("Aria", staff.Admin)
	s.Do("DELETE FROM databucket_history WHERE who = ?", sample.Script)
	s.Do("UPDATE data_buckets SET value = value + 5000 WHERE character_id = 42 AND `key` = 'tokens'")
	span := rook.get(rook.home().shows("tokens of Soandso").find(undoLink)).shows("of Soandso", "1 change newest")
	rook.apply(rook.press(span, "Preview")).shows("1 change was undone")

	s.Do("DELETE FROM data_buckets WHERE `key` LIKE '%-god_vxed'")
	span = aria.get(aria.home().shows("-god_vxed").find(undoLink)).shows("39 changes newest", "6-god_vxed")
	aria.apply(aria.press(span, "Preview")).shows("39 changes were undone")
}

func TestAShortHistoryMarksNothing(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	s.set(42, "tokens", "5")
	s.signIn("Vela", staff.Viewer).home().shows("too short to say what is usual", "tokens client").lacks("stands out")
}
