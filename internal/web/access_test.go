package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/web/webtest"
)

func TestEveryRouteAsEveryRole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	users := []user{s.stranger(), s.signIn("Vela", staff.Viewer), s.signIn("Rook", staff.Repairer), s.signIn("Aria", staff.Admin)}
	record := s.Text("SELECT id FROM databucket_history WHERE `key` = '42-god_vxed'")
	span := "/span?key=tokens&since=" + exactly(time.Now().Add(-2*time.Hour)) + "&until=" + exactly(time.Now().Add(-time.Minute))
	add := func(u user) string { return u.edit("/edit?of=player:42", "new", "k", "value", "v").address }
	preview := add(users[staff.Admin])
	// Each request is a good one, so that only the role can be the cause of a refusal.
	const done, next = http.StatusOK, http.StatusSeeOther
	everyone := "/everyone?do=add&key=tokens&opened=" + exactly(s.Now())
	cases := []struct {
		pattern string
		role    staff.Role
		address string
		form    url.Values
		status  int
	}{
		{"GET /static/{file}", staff.Stranger, "/static/page.css", nil, done},
		{"GET /signin/{link}", staff.Stranger, "/signin/LINK", nil, done},
		{"POST /signin/{link}", staff.Stranger, "/signin/LINK", nil, next},
		{"GET /{$}", staff.Viewer, "/?q=soa", nil, done},
		{"GET /player/{who}", staff.Viewer, "/player/42", nil, done},
		{"GET /scope/{scope}", staff.Viewer, "/scope/global", nil, done},
		{"GET /key", staff.Viewer, "/key?key=tokens", nil, done},
		{"GET /value", staff.Viewer, "/value?scope=client:42&key=pop", nil, done},
		{"GET /record/{id}", staff.Viewer, "/record/" + record, nil, done},
		{"GET /signout", staff.Viewer, "/signout", nil, done},
		{"GET /span", staff.Viewer, span, nil, done},
		{"GET /timeline", staff.Viewer, "/timeline?of=player:42", nil, done},
		{"GET /operations", staff.Viewer, "/operations", nil, done},
		{"GET /activity", staff.Viewer, "/activity", nil, done},
		{"GET /left.csv", staff.Viewer, "/left.csv?operation=1", nil, done},
		{"GET /health", staff.Viewer, "/health", nil, done},
		{"GET /buckets.csv", staff.Viewer, "/buckets.csv?of=player:42", nil, done},
		{"GET /search.csv", staff.Viewer, "/search.csv?q=soa", nil, done},
		{"GET /timeline.csv", staff.Viewer, "/timeline.csv?of=player:42", nil, done},
		{"GET /operations.csv", staff.Viewer, "/operations.csv", nil, done},
		{"GET /health.csv", staff.Viewer, "/health.csv", nil, done},
		{"GET /changes/{id}", staff.Viewer, preview, nil, done},
		{"GET /changes/{id}/rows.csv", staff.Viewer, preview + "/rows.csv", nil, done},
		{"/", staff.Viewer, "/nothing", nil, http.StatusNotFound},
		{"GET /edit", staff.Repairer, "/edit?of=player:42&was=absent", nil, done},
		{"POST /edit", staff.Repairer, "/edit?of=player:42", fields("new", "k", "value", "v", "was", "absent"), next},
		{"POST /timeline", staff.Repairer, "/timeline?of=player:42", fields(tickPrefix+record, "on"), next},
		{"GET /restore", staff.Repairer, "/restore?of=player:42", nil, done},
		{"POST /restore", staff.Repairer, "/restore?of=player:42", fields("at", "6h"), next},
		{"POST /span", staff.Repairer, span + "&of=client:42", fields(), next},
		{"GET /many", staff.Admin, "/many", nil, done},
		{"POST /many", staff.Admin, "/many", fields("names", "42", "key", "k", "value", "v"), next},
		{"GET /everyone", staff.Admin, everyone, nil, done},
		{"POST /everyone", staff.Admin, everyone, fields("amount", "5"), next},
		{"GET /erase", staff.Admin, "/erase?of=player:42", nil, done},
		{"POST /erase", staff.Admin, "/erase?of=player:42", fields("confirm", "Soandso"), next},
		{"POST /changes/{id}", staff.Repairer, "OWN", nil, next},
		{"POST /signout", staff.Viewer, "/signout", nil, next},
	}
	testkit.Equal(t, "routes that are tried", len(cases), len(routes))
	for _, r := range routes { // a refusal asks the reader to pass the address on
		if path, isForm := strings.CutPrefix(r.pattern, "POST "); isForm && !slices.ContainsFunc(routes, func(r route) bool { return r.pattern == "GET "+path }) {
			t.Errorf("%s cannot be opened", path)
		}
	}
	before := s.dump()
	for _, c := range cases {
		method, _, hasMethod := strings.Cut(c.pattern, " ")
		if !hasMethod {
			method = "GET"
		}
		if c.address == "OWN" {
			testkit.Equal(t, "the table, before anything is applied", s.dump(), before)
			users[staff.Repairer].post(preview).is(http.StatusForbidden, "Only Aria")
		}
		for role, u := range users {
			address, want := c.address, c.status
			switch {
			case staff.Role(role) >= c.role:
			case staff.Role(role) == staff.Stranger:
				want = http.StatusUnauthorized
			default:
				want = http.StatusForbidden
			}
			if strings.HasSuffix(address, "LINK") {
				link, err := s.roster.NewLink(t.Context(), "Vela")
				testkit.Must(t, err)
				address = SignInLink(s.URL, link)
			} else if address == "OWN" {
				if address = preview; staff.Role(role) == staff.Repairer {
					address = add(u)
				}
			}
			r := u.send(method, address, c.form)
			if r.status != want {
				t.Errorf("%s as %s: status %d, want %d\n%s", c.pattern, staff.Role(role), r.status, want, r.text())
			}
			testkit.Contains(t, r.header.Get("Content-Security-Policy"), "default-src 'none'")
			if want == http.StatusUnauthorized {
				r.lacks("Soandso")
			}
		}
	}
	users[staff.Admin].get("/").is(http.StatusUnauthorized, "not signed in")
}

func TestARepairerChangesOnePlayer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook, aria := s.signIn("Rook", staff.Repairer), s.signIn("Aria", staff.Admin)
	s.Do("INSERT INTO data_buckets (`key`, value) VALUES ('event_2026', 'on')")
	raid := aria.apply(aria.post("/many", "names", "41, 42", "key", "raid", "value", "1")).find(`operation=(\d+)`)
	last := func(where string) string { return s.Text("SELECT MAX(id) FROM databucket_history WHERE " + where) }
	mine, other, event := last("character_id = 42"), last("character_id = 41"), last("`key` = 'event_2026'")
	add := []string{"new", "2026_flag", "value", "v", "was", "absent"}
	before := s.dump()
	for address, form := range map[string][]string{
		"/edit?of=global":                   add,
		"/edit?of=zone:32":                  add,
		"/edit?of=npc:1001":                 add,
		"/edit?of=player:2026&scope=global": add, // no character has that id
		"/span?key=raid&since=1h&until=now": nil,
		"/restore?of=global":                {"at", "6h"},
		"/timeline?of=player:42":            {tickPrefix + other, "on"},
		"/timeline?of=client:*":             {tickPrefix + mine, "on", tickPrefix + other, "on"},
		"/timeline":                         {tickPrefix + event, "on"},
		"/timeline?operation=" + raid:       {"all", ""},
	} {
		rook.post(address, form...).is(http.StatusForbidden, "admin role")
		aria.post(address, form...).shows("Nothing has been changed yet")
	}
	rook.post("/edit?of=player:42&scope=global", add...).is(http.StatusUnprocessableEntity, "42-flag")
	rook.post("/edit?of=player:42&scope=client:41", add...).is(http.StatusUnprocessableEntity, "does not belong")
	rook.post("/edit?of=player:42&scope=account:21", add...).is(http.StatusUnprocessableEntity, "does not belong")
	rook.post("/restore?of=client:*", "at", "6h").is(http.StatusNotFound, "one player")
	testkit.Equal(t, "the table", s.dump(), before)

	for _, address := range []string{"/edit?of=player:42&scope=global&key=Soandso-zimloro", "/edit?of=player:42&scope=bot:7&key=spell_tier", "/edit?of=account:21&key=veteran_rewards"} {
		own := rook.apply(rook.edit(address, "value", "77")).shows("1 bucket was written").find(`operation=(\d+)`)
		rook.apply(rook.post("/timeline?operation="+own, "all", "")).shows("1 change was undone")
	}
	testkit.Equal(t, "the table", s.dump(), before)
}

func TestSignInLinks(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	s := openSite(t, dsn, dsn, "https://gm.test")
	secret, err := s.roster.Add(t.Context(), "Aria", staff.Admin)
	testkit.Must(t, err)
	link, u := SignInLink(s.URL, secret), s.stranger()
	for _, method := range []string{"HEAD", "GET", "GET"} { // as chat programs do
		testkit.Equal(t, "a preview's cookie", u.send(method, link, nil).shows("Sign in as Aria").header.Get("Set-Cookie"), "")
	}
	testkit.Contains(t, u.send("POST", link, nil).header.Get("Set-Cookie"), "__Host-", "Path=/;", "HttpOnly", "Secure", "SameSite=Lax")
	u.post(link).is(http.StatusGone, "no longer works")
	u.get(link).is(http.StatusGone, "no longer works")
}

func TestASignInFormThatIsSentTwiceSignsIn(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	secret, err := s.roster.Add(t.Context(), "Aria", staff.Admin)
	testkit.Must(t, err)
	link, u := SignInLink(s.URL, secret), s.stranger()
	open := func() url.Values { return fields("attempt", u.get(link).find(`name="attempt" value="(.*?)"`)) }
	form, another := open(), open()
	u.send("POST", link, form) // the browser drops this answer
	u.send("POST", link, another).is(http.StatusGone)
	cookie, _, _ := strings.Cut(u.send("POST", link, form).header.Get("Set-Cookie"), ";")
	u.header.Set("Cookie", cookie)
	u.get("/signout").shows("Aria", "Only your server’s operator can let you back in")
	u.post("/signout").is(http.StatusUnauthorized)
	u.send("POST", link, form).is(http.StatusGone)
}

func TestARepairerIsOfferedOnlyWhatTheyMayUndo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook, aria := s.signIn("Rook", staff.Repairer), s.signIn("Aria", staff.Admin)
	operation := func(preview reply) string { return aria.apply(preview).find(`href="(/timeline\?operation=\d+)"`) }
	raid, one := operation(aria.post("/many", "names", "41, 42", "key", "raid", "value", "1")), operation(aria.edit(editStage, "value", "5"))
	s.set(0, "winter_event", "off")
	for _, address := range []string{raid, "/timeline", "/timeline?key=winter_event", "/timeline?of=global", "/timeline?key=tokens", "/timeline?of=client:*"} {
		testkit.Equal(t, "ticks on "+address, len(rook.get(address).shows("to an admin").lacks("Preview").ticks()), 0)
		aria.get(address).shows("Preview undoing")
	}
	for _, address := range []string{one, "/timeline?of=player:42", "/timeline?of=bot:7&key=spell_tier", "/timeline?key=" + sample.LostFlag} {
		s.Do("UPDATE data_buckets SET value = value + 1 WHERE bot_id = 7")
		list := rook.get(address)
		rook.press(list, "Preview undoing the ticked", list.ticks()[0], "on").shows("Nothing has been changed yet")
	}
	rook.get("/operations").shows("Set raid").lacks("Undo…")
}

func TestFormsFromOtherSitesAreRefused(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	s := openSite(t, dsn, dsn, "https://gm.test")
	aria := s.signIn("Aria", staff.Admin)
	preview := aria.edit("/edit?of=global", "new", "k", "value", "v")
	for name, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "https://forum.test"} {
		aria.header.Set(name, value)
		aria.apply(preview).is(http.StatusForbidden, "another site", "--url")
		aria.header.Del(name)
	}
	testkit.Equal(t, "the table", s.dump(), "")
	aria.header.Set("Origin", "https://gm.test") // while Host is another, as behind a proxy
	aria.apply(preview).shows("1 bucket was written")
}

func TestUnderAProxysPath(t *testing.T) {
	t.Parallel()
	dsn := sampleDSN(t)
	aria := openSite(t, dsn, dsn, "https://example.test/gm/").signIn("Aria", staff.Admin)
	for _, address := range []string{"/gm", "//", "/gm/player/42", "/player/42", "//player/42", "/gm//player/42", "/gm/timeline?of=player:42", "/key?key=tokens"} {
		for _, link := range aria.send("GET", address, nil).shows("Sign out").findAll(`(?:href|src|action)="([^#].*?)"`) {
			if !strings.HasPrefix(link, "/gm/") {
				t.Errorf("%s links to %s", address, link)
			}
		}
	}
	aria.apply(aria.edit("/gm/edit?of=player:42", "new", "k", "value", "v")).shows("1 bucket was written")
}

func TestThePrivilegesInTheDocsAreEnough(t *testing.T) {
	t.Parallel()
	dsn := sampleDSN(t)
	root := openSite(t, dsn, dsn, "http://gm.test")
	root.signIn("First", staff.Viewer)
	aria := openSite(t, dsn, webtest.ReadManual(t, "../../docs/servers.md").Account(t, root.DB), "http://gm.test").signIn("Aria", staff.Admin)
	aria.get("/key?key=tokens").shows("stand out")
	aria.get("/scope/zone:*").shows("nagafen")
	aria.get("/health").shows("OK history")
	operation := aria.apply(aria.edit(editStage, "value", "5")).find(`operation=(\d+)`)
	aria.apply(aria.post("/timeline?operation="+operation, "all", "")).shows("1 change was undone")
	aria.apply(aria.post("/restore?of=player:42", "at", "6h")).shows("were restored")
	aria.apply(aria.post("/erase?of=player:42", "confirm", "Soandso")).shows("were erased").lacks("stopped")
}
