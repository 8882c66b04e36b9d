package web

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

// newBareSite has history on, and no data.
func newBareSite(t *testing.T) *site {
	dsn := buckettest.DSN(t)
	s := openSite(t, dsn, dsn, "http://gm.test")
	testkit.Must(t, s.Admin.History.Enable(t.Context()))
	return s
}

func TestTheSessionReachesThePublicAddressItself(t *testing.T) {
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
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.set(0, "raid_42", `{"a":"1"}`)
	s.set(0, "world", `{"x_42":"1"}`)
	const global = "/edit?of=player:42&scope=global"
	rook.apply(rook.edit(global+"&nested=1&key=raid_42.a", "value", "2"))
	rook.apply(rook.edit(global, "scope", "global", "new", "raid_42.b.c", "value", "3"))
	testkit.Equal(t, "the row", s.value(0, "raid_42"), `{"a":"2","b":{"c":"3"}}`)
	rook.edit(global+"&nested=1&key=world.x_42", "value", "2").is(refused, "only if it begins or ends")
	rook.edit(global+"&key=raid_42.a", "value", "2").is(refused, "only if it begins or ends") // a row with that very key
}

func TestAfterATakenKeyAnotherCanBeAdded(t *testing.T) {
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.set(42, "taken", "1")
	s.set(42, "too", "2")
	const add = "/edit?of=player:42"
	was := rook.edit(add, "new", "taken", "value", "v").is(refused, "exists already").find(`name="was" value="(.*?)"`)
	rook.post(add, "was", was, "new", "free", "value", "v").shows("free added as v")
	rook.post(add, "was", was, "new", "", "value", "v").is(refused, "Give the new bucket a key").lacks("exists already")
	rook.post(add, "was", was, "new", "too", "value", "v").is(refused, "exists already", "It now holds: 2")
	rook.post(add, "was", was, "new", "taken", "value", "v").shows("1 → v")
}

func TestAnEditKeepsLineEndsOrWarns(t *testing.T) {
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
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	long := strings.Repeat("é", shownBytes)
	s.set(42, "epic_stage", long+"older"+long)
	rook.apply(rook.edit(editStage, "value", long+"newer"+long).shows("…éé", "éolderé", "énewer"))
	rook.get("/timeline").shows("éolderé", "énewer").lacks("\uFFFD")
}

func TestARestoreDoesNotCountWhatItLeaves(t *testing.T) {
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.set(42, "pop", `{"air":"1"}`)
	then, err := s.Admin.History.Now(t.Context())
	testkit.Must(t, err)
	s.set(42, "pop", "plain")
	rook.post("/restore?of=player:42", "at", exactly(then), "key", "pop.air").shows("1 bucket will be left alone", "no place for that path").lacks("will be restored")
}

func TestANestedKeyLeadsToItsRow(t *testing.T) {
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
	aria := newBareSite(t).signIn("Aria", staff.Admin)
	aria.upload("scope,value\nclient:1,v\n").is(refused, "fill in “Key”").lacks("--")
	aria.upload("scope,key\nclient:1,k\n").is(refused, "fill in “Value”").lacks("--")
	aria.upload("scope,key,value\nclient:1,k,v\n", "value", "w").is(refused, "“Value” would not be used").lacks("--")
	aria.upload("scope,key,value\nclient:1,a.b,v\n").shows("not nested", "To nest").lacks("--")
	aria.upload("scope,key,value\nclient:1,k, give --key\n").is(refused, `" give --key"`)
}

func TestPastedNamesHaveAFormsLimit(t *testing.T) {
	aria := newBareSite(t).signIn("Aria", staff.Admin)
	aria.post("/many", "names", "1"+strings.Repeat(" ", maxForm), "key", "k", "value", "v").is(http.StatusRequestEntityTooLarge)
}

func TestAKilledServerLeavesNoPreviewOnDisk(t *testing.T) {
	var rows rowFile
	testkit.Must(t, rows.add(row{Key: "k"}))
	if _, err := os.Stat(rows.file.Name()); !os.IsNotExist(err) {
		t.Errorf("%s has a name on disk: %v", rows.file.Name(), err)
	}
	testkit.Must(t, rows.remove())
}
