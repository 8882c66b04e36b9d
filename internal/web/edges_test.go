package web

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

// newBareSite has history on, and no data.
func newBareSite(t *testing.T) *site {
	dsn := buckettest.DSN(t)
	s := openSite(t, dsn, dsn, "http://gm.test")
	testkit.Must(t, s.history.Enable(t.Context()))
	return s
}

func TestTheSessionReachesThePublicAddressItself(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	s := openSite(t, dsn, dsn, "https://example.test/gm/")
	jar, err := cookiejar.New(nil)
	testkit.Must(t, err)
	jar.SetCookies(s.URL.JoinPath("signin", "link"), []*http.Cookie{s.sessionCookie("secret")})
	for path, want := range map[string]int{"/gm": 1, "/gm/": 1, "/gm/player/42": 1, "/": 0, "/gmail": 0} {
		testkit.Equal(t, "cookies for "+path, len(jar.Cookies(&url.URL{Scheme: "https", Host: s.URL.Host, Path: path})), want)
	}
}

func TestAGlobalKeysRowSaysWhoseItsPathsAre(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.set(0, "42_raid", `{"a":"1"}`)
	s.set(0, "world", `{"x_42":"1"}`)
	const global = "/edit?of=player:42&scope=global"
	rook.apply(rook.edit(global+"&nested=1&key=42_raid.a", "value", "2"))
	rook.apply(rook.edit(global, "scope", "global", "new", "42_raid.b.c", "value", "3"))
	testkit.Equal(t, "the row", s.value(0, "42_raid"), `{"a":"2","b":{"c":"3"}}`)
	rook.edit(global+"&nested=1&key=world.x_42", "value", "2").is(refused, "may be someone else’s")
}

func TestAfterATakenKeyAnotherCanBeAdded(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.set(42, "taken", "1")
	s.set(42, "too", "2")
	const add = "/edit?of=player:42"
	again := rook.edit(add, "new", "taken", "value", "v").is(refused, "exists already").action()
	rook.post(again, "new", "free", "value", "v").shows("free added as v")
	rook.post(again, "new", "", "value", "v").is(refused, "Give the new bucket a key").lacks("exists already")
	rook.post(again, "new", "too", "value", "v").is(refused, "exists already", "It now holds: 2")
	rook.post(again, "new", "taken", "value", "v").shows("1 → v")
}

func TestAnEditKeepsLineEndsOrWarns(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	const warning = "cannot hold"
	s.set(42, "epic_stage", "a\r\nb\r\nc")
	rook.apply(rook.edit(editStage, "value", "a\r\nb\r\nd").lacks(warning))
	testkit.Equal(t, "the value", s.value(42, "epic_stage"), "a\r\nb\r\nd")
	for _, odd := range []string{"a\r\nb\nc", "a\rb", "a\x00b"} {
		s.set(42, "epic_stage", odd)
		rook.edit(editStage, "value", asTyped(odd)+"d").shows(warning)
		rook.edit(editStage, "value", asTyped(odd), "expires", "1d").shows("will be written").lacks(warning)
	}
}

func TestAChangeFarIntoALongValueIsShown(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	long := strings.Repeat("é", shownBytes)
	s.set(42, "epic_stage", long+"older"+long)
	rook.apply(rook.edit(editStage, "value", long+"newer"+long).shows("…éé", "éolderé", "énewer"))
	rook.get("/timeline").shows("éolderé", "énewer").lacks("\uFFFD")
}

func TestARestoreDoesNotCountWhatItLeaves(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.set(42, "pop", `{"air":"1"}`)
	then, err := s.history.Now(t.Context())
	testkit.Must(t, err)
	s.set(42, "pop", "plain")
	rook.post("/restore?of=player:42", "at", exactly(then), "key", "pop.air").shows("1 bucket will be left alone", "no place for it").lacks("will be restored")
}

func TestANestedKeyLeadsToItsRow(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.set(42, "pop", `{"flags":{"air":"1"}}`)
	testkit.Contains(t, vela.get("/?q=pop.flags.air").lacks("No stored key").body, `href="/key?key=pop"`)
	testkit.Contains(t, vela.get("/key?key=pop.flags.air").lacks("Nobody has").lacks("0 holders").body, `href="/key?key=pop"`)
	for _, text := range []string{"other.flags", ".pop", url.QueryEscape("😀.x")} {
		vela.get("/?q=" + text).shows("No stored key")
	}
}

func TestAnUploadSpeaksOfTheFormAndNotOfFlags(t *testing.T) {
	t.Parallel()
	aria := newBareSite(t).signIn("Aria", staff.Admin)
	aria.upload("scope,value\nclient:1,v\n").is(refused, "fill in “Key”").lacks("--")
	aria.upload("scope,key\nclient:1,k\n").is(refused, "fill in “Value”").lacks("--")
	aria.upload("scope,key,value\nclient:1,k,v\n", "value", "w").is(refused, "Leave “Value” empty").lacks("--")
	aria.upload("scope,key,value\nclient:1,a.b,v\n").shows("not nested", "To nest").lacks("--")
	aria.upload("scope,key,value\nclient:1,k, give --key\n").is(refused, `" give --key"`)
}

func TestPastedNamesHaveAFormsLimit(t *testing.T) {
	t.Parallel()
	aria := newBareSite(t).signIn("Aria", staff.Admin)
	aria.post("/many", "names", "1"+strings.Repeat(" ", maxForm), "key", "k", "value", "v").is(http.StatusRequestEntityTooLarge)
}

func TestAPlayersCSVHasTheirAccountAsTheirPageDoes(t *testing.T) {
	t.Parallel()
	vela := newSite(t).signIn("Vela", staff.Viewer)
	sheet := vela.get(vela.get("/player/42").shows("veteran_rewards").find(`href="(/buckets.csv.*?)"`)).body
	testkit.Contains(t, sheet, "client:42,Soandso,tokens,", "account:21,soandso83,veteran_rewards,")
}

func TestAChangesCSVSaysWhatItsPageDoes(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.set(42, "epic_stage", "4")
	preview := rook.edit(editStage, "value", "4", "expires", "2100-01-01")
	testkit.Contains(t, rook.get(preview.address+"/rows.csv").body, "epic_stage,4,4,never,'2100-01-01T00:00:00Z,")

	then, err := s.history.Now(t.Context())
	testkit.Must(t, err)
	s.set(42, "epic_stage", "5")
	preview = rook.post("/restore?of=player:42", "at", exactly(then))
	s.set(42, "epic_stage", "6")
	rook.apply(preview).shows("Left alone 1")
	testkit.Contains(t, rook.get(preview.address+"/rows.csv?rows=left").body, "epic_stage,,,,,it changed") // and not that it is absent
}

func TestMessagesAreInAGameMastersWords(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	aria := s.signIn("Aria", staff.Admin)
	preview := aria.post("/many", "names", "7, 42, 9999", "key", "k", "value", "1")
	playing := s.Text("SELECT name FROM character_data WHERE id = 7") + ", Soandso are in the game"
	aria.apply(preview.shows(playing)).shows(playing)
	aria.apply(aria.edit("/edit?of=player:9999&key=k", "value", "1").shows("client:9999 is not in")).lacks("is not in")
	aria.edit("/edit?of=player:42", "new", "pop.x", "value", "1").shows("Add pop.x to Soandso")
	aria.post("/restore?of=player:42", "at", "2020-01-01T10:00").is(refused, "History does not cover").lacks("restore:")

	s.set(0, "42-Di`zok", "1")
	s.set(0, "42-Vah`Shir", "1")
	erasure := aria.post("/erase?of=player:42", "confirm", "Soandso", keyTick("42-Di`zok"), "on", keyTick("42-Vah`Shir"), "on")
	testkit.Contains(t, erasure.find(`These global keys(.*)`), "42-Di`zok", "42-Vah`Shir")
	testkit.Contains(t, erasure.body, "<code>#reload data_buckets_cache global</code>")

	aria.get("/operations").shows("Undo…")
	testkit.Must(t, s.history.Disable(t.Context()))
	aria.get("/operations").shows("Set k").lacks("Undo…")
}

func TestAnErasureThatStopsAsksToBeRepeated(t *testing.T) {
	t.Parallel()
	dsn := sampleDSN(t)
	tap := wiretap.New(t, dsn)
	aria := openSite(t, dsn, tap.DSN, "http://gm.test").signIn("Aria", staff.Admin)
	erase := func() reply { return aria.post("/erase?of=player:42", "confirm", "Soandso") }
	preview := erase()
	tap.LoseReply("COMMIT", 0)
	aria.apply(preview).shows("The database stopped answering", "Erase them again")
	aria.apply(erase()).shows("were erased").lacks("stopped")
	testkit.Equal(t, "records", aria.Text("SELECT COUNT(*) FROM databucket_history WHERE character_id = 42"), "0")
}
