package web

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

// fillKeys gives client 42 so many keys, in one statement.
func (s *site) fillKeys(n int) {
	s.Do("INSERT INTO data_buckets (character_id, `key`, value) SELECT 42, CONCAT('k', n), n FROM "+testkit.Numbers(4)+" WHERE n < ? ORDER BY n", n)
}

func TestTicksAndTheReasonGoToOtherPagesAndFilters(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.fillKeys(150)
	first := rook.get("/timeline?of=player:42")
	older := rook.press(first, "Older", first.ticks()[0], "on", "reason", "typed early", "subtract", "1").shows("1 ticked on other pages")
	testkit.Contains(t, older.body, `value="typed early"`, `name="subtract" value="1" checked`)
	filtered := rook.press(older, "Filter", older.ticks()[0], "on", "key", "k7", "since", "1h").shows("2 ticked on other pages", "added as 7")
	testkit.Equal(t, "the CSV's address has ticks", strings.Contains(filtered.find(`href="(/timeline.csv.*?)"`), "ticked"), false)
	preview := rook.press(filtered, "Preview", filtered.ticks()[0], "on").shows("3 changes will be undone", "k149", "k49", "k7")
	rook.press(rook.get(preview.find(`id="back" href="(.*?)"`)), "Preview").shows("3 changes will be undone")
}

func TestAWholeOperationIsUndoneOnlyByItsOwnButton(t *testing.T) {
	t.Parallel()
	aria := newBareSite(t).signIn("Aria", staff.Admin)
	var ids []string
	for id := range 120 {
		ids = append(ids, fmt.Sprint(id+1))
	}
	list := aria.get(aria.apply(aria.post("/many", "names", strings.Join(ids, ","), "key", "k", "value", "1")).find(`id="operation" href="(.*?)"`))
	aria.press(list, "Preview undoing the ticked").is(refused, "Tick the changes")
	aria.press(aria.press(list, "Older", list.ticks()[0], "on"), "Preview undoing the ticked").shows("1 change will be undone")
	aria.apply(aria.press(list, "Preview undoing the ticked", list.ticks()[0], "on"))
	aria.get("/operations").shows("Operation " + list.find(`operation=(\d+)`) + " 1 of 120 undone")
	aria.apply(aria.press(list, "Preview undoing all 120").shows("119 changes will be undone"))
	aria.get("/operations").shows("Operation " + list.find(`operation=(\d+)`) + " Undone")
}

func TestAListsMistakesKeepItsForm(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	aria := s.signIn("Aria", staff.Admin)
	s.set(42, "k", "1")
	for address, show := range map[string]string{"/timeline?key=k": "Filter", "/span?key=k": "Show this span"} {
		list := aria.get(address)
		wrong := aria.press(list, show, list.ticks()[0], "on", "since", "2021-02-02T10:00", "until", "2021-01-01T10:00", "who", "someone").is(refused, "must not be after", "1 ticked")
		testkit.Contains(t, wrong.body, `value="2021-02-02T10:00"`, `value="2021-01-01T10:00"`, `value="someone"`, `value="petition 7"`)
		// An edited filter is shown first, whichever button is pressed.
		mended := aria.press(wrong, "Preview", "since", "1h", "until", "", "who", "").shows("added as 1").lacks("Nothing has been changed yet")
		testkit.Equal(t, "ticked rows", len(mended.findAll(`(tick-\d+)"[^>]* checked`)), 1)

		many := make([]int64, maxTicks)
		for i := range many {
			many[i] = int64(1000 + i*1_000_000)
		}
		tooMany := aria.press(list, "Preview", "ticked", packIDs(many), list.ticks()[0], "on").is(refused, "1,001 changes are ticked", "1,000 ticked on other pages")
		testkit.Contains(t, tooMany.body, `value="petition 7"`)
		testkit.Equal(t, "the ticks fit an address", len(packIDs(many)) < 6000, true)
	}
}

// dateScript makes all records a script's, which began at a time and wrote one row in each period.
func (s *site) dateScript(began time.Time, period time.Duration) {
	first := s.Text("SELECT MIN(id) FROM databucket_history WHERE id > 0")
	s.Do("UPDATE databucket_history SET who = 'script@host', at = CAST(? AS DATETIME(6)) + INTERVAL (id - ?) * ? MICROSECOND WHERE id > 0",
		began.UTC().Format("2006-01-02 15:04:05.999999"), first, period.Microseconds())
}

func TestASpanHasAllOfAScript(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.Do("INSERT INTO data_buckets (character_id, `key`, value) SELECT n + 1, 'tokens', 1 FROM " + testkit.Numbers(3) + " WHERE n < 300")
	hour := time.Now().Add(-2 * time.Hour).Truncate(time.Hour)

	s.dateScript(hour, 10*time.Millisecond)
	span := func(from, to time.Duration) reply {
		return vela.get("/span?key=tokens&since=" + exactly(hour.Add(from)) + "&until=" + exactly(hour.Add(to)))
	}
	span(0, 2*time.Second).shows("300 changes newest").lacks("in the minute")
	cut := span(time.Second, time.Second).shows("100 changes newest", "100 in the minute before and 100 in the minute after")
	vela.get(cut.find(`href="([^"]*)">Include them`)).shows("300 changes newest")

	for _, period := range []time.Duration{10 * time.Millisecond, 2 * time.Second} {
		for _, inFirstBar := range []time.Duration{5, 295} {
			s.dateScript(hour.Add(-inFirstBar*period), period)
			vela.get(vela.get("/key?key=tokens").shows("300 changes stand out").find(`class="burst" href="(.*?)"`)).shows("300 changes newest")
		}
	}
}

func TestAPlayersTimelineHasTheirAccount(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.Do("UPDATE data_buckets SET value = 'lost' WHERE account_id = 21")
	list := rook.get("/timeline?of=player:42&key=veteran_rewards").shows("soandso83", "lost")
	testkit.Equal(t, "ticks for the account, among the player's", len(list.ticks()), 0)
	list = rook.get(list.find(`href="([^"]*)">Undo on the account`))
	rook.apply(rook.press(list, "Preview", list.ticks()[0], "on")).shows("1 change was undone")
}

func TestAPurgeIsNobodysDeletion(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	s.Do("INSERT INTO data_buckets (character_id, `key`, value, expires) VALUES (42, 'cooldown', 'x', 1600000000)")
	s.Do("DELETE FROM data_buckets")
	s.signIn("Vela", staff.Viewer).get("/timeline").shows("expired on 13 Sep 2020", "cleared away; it was x").lacks("deleted")
}

func TestAViewerCanReadAllOfALongValue(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	long := strings.Repeat("é", 30_000)
	s.set(42, "k", "first"+long+"old end")
	s.set(42, "k", "second"+long+"new end")
	const link = `href="([^"]*)">Show all of it`
	vela.get(vela.get("/player/42").lacks("new end").find(link)).shows("second" + long + "new end")
	vela.get(vela.get("/timeline").lacks("new end").find(link)).shows("first"+long+"old end", "second"+long+"new end")
}

func TestAGapIsShownWhereItLies(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.set(42, "k", "before")
	testkit.Must(t, s.history.Disable(t.Context()))
	s.set(42, "k", "unseen")
	vela.get("/timeline").shows("History has been off since")
	testkit.Must(t, s.history.Enable(t.Context()))
	s.set(42, "k", "after")
	_, below, _ := strings.Cut(vela.get("/timeline?of=player:42").text(), "unseen → after")
	between, _, _ := strings.Cut(below, "added as before")
	testkit.Contains(t, between, "History was off from about")
	vela.get("/timeline?of=player:7").shows("History was off")
	vela.get("/key?key=k").shows("History was off")
	vela.get("/span?key=k&since=1h").shows("History was off", "an undo cannot begin earlier")
	vela.get("/span?key=k").shows("1 change newest").lacks("History was off")

	s.fillKeys(pageRows - 1) // so that the gap lies between two pages
	first := vela.get("/timeline").shows("unseen → after").lacks("History was off")
	vela.get(first.find(`rel="next" href="(.*?)"`)).shows("History was off")
}

func TestAChartsLinksHaveTheChangesBeforeAGap(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.Do("INSERT INTO data_buckets (character_id, `key`, value) SELECT n + 1, 'k', '1' FROM " + testkit.Numbers(2))
	const burst = `class="burst" href="(.*?)"`
	vela.get(vela.keyPage("k").find(burst)).shows("100 changes newest").lacks("cannot begin earlier")
	testkit.Must(t, s.history.Disable(t.Context()))
	testkit.Must(t, s.history.Enable(t.Context()))
	page := vela.keyPage("k").shows("100 changes stand out")
	vela.get(page.find(burst)).shows("100 changes newest")
	vela.get(page.find(`<a href="([^"]*)"><title>`)).shows("100 changes newest")
}
