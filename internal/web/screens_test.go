package web

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

func TestSearch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.set(1, "100%: done", "1")
	s.Do("INSERT INTO account VALUES (9000, '21')")
	vela.get("/?q=account:21").shows("soandso83 account:21", "21 account:9000")
	vela.get("/?q=account:%2321").shows("soandso83", "veteran_rewards")
	for text, want := range map[string]string{
		" ANDS ": "Soandso client:42", "soa": "Soaheals bot:7", "soandso8": "account:21", "42": "Soandso client:42", "9999": "client:9999",
		"oken": "Keys tokens", "%": "Keys 100%: done Download", "%: d": "100%: done", "a": "There are more", "😀'\\": "No stored key",
		"player:soandso": "Global keys that name them", "Bot: 7": "spell_tier", "global": "first_kill_nagafen", "zone:*": "nagafen_spawns",
	} {
		vela.get("/?q=" + url.QueryEscape(text)).shows(want)
	}
	sheet := vela.get(vela.get("/?q=heals").shows("There are more").find(`href="(/search.csv.*?)"`)).body
	testkit.Contains(t, sheet, "bot:7,Soaheals,")
	testkit.Equal(t, "lines for 40 bots", strings.Count(sheet, "\n"), 41)
	testkit.Contains(t, vela.get("/search.csv?q=oken").body, ",,tokens")
	vela.get("/?q=k_n").shows("No stored key") // which as a pattern would find tokens
	for _, address := range []string{"/player/Nobody", "/player/0", "/player/*", "/scope/guild:1", "/key", "/timeline?operation=5", "/changes/x"} {
		vela.get(address).is(http.StatusNotFound)
	}
	for _, address := range []string{"/timeline?since=soon", "/timeline?before=x", "/timeline?since=1h&until=2h", "/player/42?after=x", "/?q=%zz", "/?q=%ff",
		"/span?key=k&since=2999-01-01", "/timeline?ticked=-1", "/record/x", "/value?key=k",
		"/key?key=" + strings.Repeat("k", 101), "/buckets.csv?key=%ff"} {
		vela.get(address).is(refused)
	}
}

func TestAPlayersPage(t *testing.T) {
	t.Parallel()
	vela := newSite(t).signIn("Vela", staff.Viewer)
	vela.get("/player/soandso").shows("Soandso In the game", "flags air: 1 earth: 1", "Bot Soaheals", "spell_tier", "Account soandso83", "veteran_rewards",
		"Soandso-zimloro hailed never", "Possible matches", "lockout_42 Plane of Time in 3 days").lacks("Edit").lacks("142")
	testkit.Equal(t, "mentions of the account's bucket", strings.Count(vela.get("/player/42").text(), "veteran_rewards"), 1)
	vela.get("/player/41").shows("Not in the game")
	vela.get("/player/9999").shows("No such character", "no buckets here")
	vela.get("/timeline?of=player:42&key=pop").shows("flags.fire: 0 → 1", "flags.water: added as 1").lacks("earth")
}

func TestAPlayersPageHasEveryKeyThatEndsWithThem(t *testing.T) {
	t.Parallel()
	dsn := sampleDSN(t)
	tap := wiretap.New(t, dsn)
	s := openSite(t, dsn, tap.DSN, "http://gm.test")
	vela := s.signIn("Vela", staff.Viewer)
	s.set(0, "old-SOANDSO", "1")
	s.set(0, "old_142", "1")
	s.Do("DELETE FROM databucket_history WHERE id > 0")
	vela.get("/player/42").shows("old-SOANDSO", "lockout_42").lacks("old_142")

	s.set(0, "new%_42", "1")
	s.Do("DELETE FROM data_buckets WHERE `key` = 'lockout_42'")
	before := len(tap.Sent())
	vela.get("/player/42").shows("old-SOANDSO", "new%_42").lacks("lockout_42")
	for _, statement := range tap.Sent()[before:] {
		if strings.Contains(statement, "FROM data_buckets") && (strings.Contains(statement, "LIKE '%") || strings.HasPrefix(statement, "SELECT `key` FROM")) {
			t.Errorf("all global keys were read again: %s", statement)
		}
	}

	testkit.Must(t, s.history.Disable(t.Context()))
	s.set(0, "unrecorded_42", "1")
	vela.get("/player/42").shows("unrecorded_42")
	testkit.Must(t, s.history.Enable(t.Context()))
	vela.get("/player/42").shows("unrecorded_42")
}

func TestTheChartShowsTheBadScript(t *testing.T) {
	t.Parallel()
	vela := newSite(t).signIn("Vela", staff.Viewer)
	page := vela.get("/key?key=tokens").shows("240 holders", "Top values")
	testkit.Equal(t, "bursts", len(page.findAll(`class="burst" href="(.*?)"`)), 1)
	span := vela.get(page.find(`class="burst" href="(.*?)"`)).shows(sample.Script, "×2")
	vela.get(span.address + "&who=events").shows(fmt.Sprint(sample.Doubled, " changes")).lacks("zone@")
	vela.get("/span?key=tokens&since=0001-01-02").shows("stand out")
}

func TestListsComeInPages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.Do("INSERT INTO data_buckets (character_id, `key`, value) SELECT 5000, CONCAT('k', n), n FROM " + testkit.Numbers(3) + " WHERE n < 240")
	for _, c := range []struct{ address, row, csv string }{
		{"/player/5000", `href="(/key\?.*?)"`, "/buckets.csv?of=player:5000"},
		{"/key?key=tokens", `href="(/timeline\?key=tokens&amp;of.*?)"`, "/buckets.csv?key=tokens"},
		{"/timeline?of=player:5000", `href="(/key\?.*?)"`, "/timeline.csv?of=player:5000"},
	} {
		seen, sizes := map[string]bool{}, []int{}
		for next := []string{c.address}; len(next) > 0; {
			page := vela.get(next[0]).shows()
			for _, row := range page.findAll(c.row) {
				seen[row] = true
			}
			sizes, next = append(sizes, len(page.findAll(c.row))), page.findAll(`rel="next" href="(.*?)"`)
		}
		testkit.Equal(t, c.address, fmt.Sprint(sizes, len(seen)), "[100 100 40] 240")
		testkit.Equal(t, c.csv, strings.Count(vela.get(c.csv).shows().body, "\n"), 241)
	}
}

func TestTimesAreInTheReadersZoneAndAddressesInNone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.Do("UPDATE databucket_history SET at = '2021-07-01 03:00:00' WHERE `key` = ?", sample.LostFlag)
	vela.header.Set("Cookie", vela.header.Get("Cookie")+"; databucket_zone=Asia/Tokyo")
	page := vela.get("/timeline?of=player:42&since=2021-07-01T11:59&until=2021-07-01T12:01&who=").shows("1 Jul 2021 12:00:00", "Times are in Asia/Tokyo")
	testkit.Equal(t, "the address", page.address, "/timeline?of=player:42&since=2021-07-01T02:59:00Z&until=2021-07-01T03:01:00Z")
	s.signIn("Ute", staff.Viewer).get(page.address).shows("1 Jul 2021 03:00:00", "Times are in UTC")
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const text = `=<b id="x">'&{{1}}`
	aria := s.signIn(text, staff.Admin)
	s.Do("UPDATE character_data SET name = ? WHERE id = 42", text)
	s.set(42, "json", `{"<b id=\"x\">":"<b id=\"x\">"}`)
	preview := aria.edit("/edit?of=player:42", "new", text, "value", text, "reason", text)
	pages := []reply{preview, aria.apply(preview)}
	key := url.QueryEscape(text)
	for _, address := range []string{"/", "/?q=" + key, "/player/42", "/timeline", "/key?key=" + key, "/span?key=" + key, "/operations",
		"/edit?of=player:42&key=" + key, "/erase?of=player:42", "/restore?of=player:42&key=" + key, "/player/" + key} {
		pages = append(pages, aria.get(address))
	}
	for _, page := range pages {
		if _, screen, _ := strings.Cut(page.body, "<main"); strings.Contains(page.body, "<b id") || !strings.Contains(screen, "&lt;b") {
			t.Errorf("%s:\n%s", page.address, page.body)
		}
	}
	for _, address := range []string{"/buckets.csv?of=player:42", "/timeline.csv?of=player:42", "/operations.csv"} {
		if sheet := aria.get(address).body; strings.Contains(sheet, `,"=<b`) || !strings.Contains(sheet, `,"'=<b`) {
			t.Errorf("%s:\n%s", address, sheet)
		}
	}
}

func TestWithoutHistoryOrEQEmusTables(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	s := openSite(t, dsn, dsn, "http://gm.test")
	aria := s.signIn("Aria", staff.Admin)
	for _, address := range []string{"/", "/timeline", "/timeline?of=player:42", "/key?key=k", "/span?key=k", "/operations", "/restore?of=player:42"} {
		aria.get(address).shows("History is off", "databucket history enable")
	}
	aria.get("/?q=42").shows("no table of names", "client:42")
	aria.get("/player/Soandso").is(http.StatusNotFound, "give the id")
	aria.apply(aria.edit("/edit?of=player:42&scope=global", "new", "42-flag", "value", "1").shows("History is off, so this cannot be undone")).shows("1 bucket was written").lacks("undo")
	aria.get("/player/42").shows("Player 42", "42-flag").lacks("in the game")
	aria.post("/many", "names", "Soandso", "key", "k", "value", "1").is(refused, "give the id")
	aria.get("/timeline.csv").shows("id,at")
	aria.apply(aria.post("/erase?of=player:42", "confirm", "player 42", keyTick("42-flag"), "on")).shows("1 bucket and 0 history records were erased")

	testkit.Must(t, s.history.Enable(t.Context()))
	aria.get("/timeline").shows("No change has been recorded").lacks("History is off")
}

func TestHealthIsSharedForAMinute(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	vela.get("/health").shows("OK two owners none")
	s.Do("INSERT INTO data_buckets (`key`, value, character_id, bot_id) VALUES ('odd', '1', 1, 1)")
	vela.get("/health").shows("OK two owners none")
	s.ahead.Store(int64(healthLifetime + time.Second))
	page := vela.get("/health").shows("Problem two owners 1 row", "Remedy:")
	sheet := vela.get(page.find(`href="(/health.csv)"`)).body
	testkit.Contains(t, sheet, "state,check,found,remedy", "\nproblem,two owners,", "\nok,history,")
	testkit.Equal(t, "lines", strings.Count(sheet, "\n"), strings.Count(page.body, "<tr>"))
	vela.get("/timeline").shows("odd no valid owner")
}

func TestHealthWarnsWhileHistoryIsOff(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	testkit.Must(t, s.history.Disable(t.Context()))
	s.signIn("Vela", staff.Viewer).get("/health").shows("Warning history").lacks("No problem was found")
}

func TestWhileTheDatabaseIsAway(t *testing.T) {
	t.Parallel()
	dsn := sampleDSN(t)
	tap := wiretap.New(t, dsn)
	aria := openSite(t, dsn, tap.DSN, "http://gm.test").signIn("Aria", staff.Admin)
	preview := aria.edit(editStage, "value", "5")
	tap.SetDown(true)
	testkit.Equal(t, "Refresh", aria.get("/player/42").is(http.StatusServiceUnavailable, "not answering").header.Get("Refresh"), "5")
	// An earlier press of the button may have applied it.
	aria.apply(preview).is(http.StatusServiceUnavailable, "did not get through").lacks("Nothing was changed")
	aria.get("/static/page.css").shows()
	tap.SetDown(false)
	aria.get("/player/42").shows("Soandso")

	// A write whose reply is lost may have landed, so the page must not say that it has not.
	tap.LoseReply("COMMIT", 0)
	aria.apply(preview).shows("stopped before the end", "may still commit", "See or undo").lacks("Nothing was changed")
	testkit.Equal(t, "the value", aria.value(42, "epic_stage"), "5")
}

func TestArithmetic(t *testing.T) {
	t.Parallel()
	for change, want := range map[[2]string]string{
		{"10", "20"}: "+10, ×2", {"1", "5"}: "+4", {"0", "5"}: "+5", {"2000", "5"}: "−1,995", {"7", "007"}: "", {"", "5"}: "", {"7.10", "7.20"}: "",
		{"-9223372036854775808", "9223372036854775807"}: "+18,446,744,073,709,551,615",
	} {
		testkit.Equal(t, fmt.Sprint(change), arithmetic(change[0], change[1]), want)
	}
}

func TestOnlyStringsThatANestedKeyReachesHaveAForm(t *testing.T) {
	t.Parallel()
	var keys []string
	tree := makeTree("k", `{"a":{"":"x"},"b.c":"x","list":["x"],"n":1.50,"none":null}`, func(key string) string { keys = append(keys, key); return key })
	testkit.Equal(t, "keys", fmt.Sprint(keys), "[k.a.]")
	testkit.Equal(t, "a number and a null", tree.Members[3].Text+" "+tree.Members[4].Text, "1.50 null")
	large := makeTree("k", "["+strings.Repeat("1,", treeNodes)+"1]", nil)
	testkit.Equal(t, "branches of a large value", len(large.Members), 0)
}
