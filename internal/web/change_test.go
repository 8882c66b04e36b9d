package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

const (
	editStage = "/edit?of=player:42&key=epic_stage"
	refused   = http.StatusUnprocessableEntity
)

func (s *site) set(client int, key, value string) {
	s.Do("INSERT INTO data_buckets (character_id, `key`, value) VALUES (?, ?, ?) ON DUPLICATE KEY UPDATE value = ?", client, key, value, value)
}

func TestAnEditIsAnOperationUnderTheSignedInName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	preview := rook.edit(editStage, "value", "5", "expires", "7d").shows("4 → 5", "expires: never →", "Soandso is in the game", "petition 7")
	testkit.Equal(t, "the value after a preview", s.value(42, "epic_stage"), "4")
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() { rook.send("POST", preview.address, nil) })
	}
	group.Wait()
	rook.get(preview.address).shows("1 bucket was written", "#reload")
	s.set(42, "epic_stage", "4") // so that the plan would fit again
	rook.apply(preview).shows("1 bucket was written")
	testkit.Equal(t, "the value", s.value(42, "epic_stage"), "4")
	testkit.Equal(t, "the records", s.Text("SELECT author, reason, new_value FROM databucket_history WHERE operation > 0"), "Rook|petition 7|5")
	rook.get("/player/42").shows("epic_stage 4 in 7 days")
	rook.get("/operations").shows("Rook Edit epic_stage of Soandso petition 7 Operation", "1 Undo")
	rook.get("/?q=" + s.Text("SELECT MAX(operation) FROM databucket_history")).shows("Rook Edit epic_stage of Soandso")

	rook.apply(rook.edit("/edit?of=player:42&key=pop.flags.air&nested=1", "value", "0").shows("pop.flags.air 1 → 0"))
	rook.apply(rook.edit("/edit?of=player:42&key=pop.mavuin&nested=1&delete=1").shows("1 bucket will be deleted"))
	rook.apply(rook.edit("/edit?of=player:42", "new", "pop.flags.time", "value", "1"))
	testkit.Equal(t, "pop", s.value(42, "pop"), `{"flags":{"air":"0","earth":"1","fire":"1","time":"1","water":"1"}}`)
	rook.edit("/edit?of=player:42&key=pop", "value", `{"flags":`).shows("was JSON")
}

func TestAnEditOfAValueThatHasChangedIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	shown := rook.get(editStage).action()
	s.set(42, "epic_stage", "theirs")
	again := rook.post(shown, "value", "mine", "expires", "3d").is(refused, "has changed", "It now holds: theirs", "Value mine")
	testkit.Contains(t, again.body, `value="petition 7"`, `value="3d"`)

	// And between the preview and its answer.
	preview := rook.post(again.action(), "value", "mine").shows("theirs → mine")
	s.set(42, "epic_stage", "later")
	outcome := rook.apply(preview).shows("Nothing was changed", "Left alone 1", "later → mine")
	form := rook.get(outcome.find(backLink)).shows("It now holds: later", "Value mine")
	testkit.Contains(t, form.body, `value="petition 7"`)
	testkit.Equal(t, "the value", s.value(42, "epic_stage"), "later")

	rook.edit("/edit?of=player:42", "new", "EPIC_stage", "value", "mine").is(refused, "exists already", "later", "Value mine")
}

// After Back, a browser loads the form's address again, and puts the old text into it.
func TestAnEditThatIsSentAgainAfterBackIsRefused(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	s.set(42, "epic_stage", "4")
	for _, meanwhile := range []string{"value = value + 7", "expires = 4000000000"} {
		form := rook.get(editStage)
		rook.apply(rook.post(form.action(), "value", "100"))
		s.Do("UPDATE data_buckets SET " + meanwhile)
		before := s.dump()
		again := rook.get(form.address).shows("has changed since you opened this form")
		rook.post(again.action(), "value", "100").is(refused, "has changed since it was shown")
		testkit.Equal(t, "the table", s.dump(), before)
		s.set(42, "epic_stage", "100")
	}
}

func TestValuesGoThroughTheFormUnharmed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	for _, value := range []string{"a\r\nb\nc\rd", "\nfirst", " 7.10 ", "nul\x00", "", strings.Repeat("é", 32767)} {
		s.set(42, "epic_stage", value)
		// A browser drops a text area's first newline, and sends each other one as CR LF.
		typed := strings.ReplaceAll(rook.get(editStage).find(`(?s)<textarea.*?>\n(.*)</textarea>`), "\n", "\r\n")
		rook.apply(rook.edit(editStage, "value", typed, "expires", fmt.Sprint(1000+len(value), "h")))
		testkit.Equal(t, "the value", s.Text("SELECT HEX(value) FROM data_buckets WHERE character_id = 42 AND `key` = 'epic_stage'"), fmt.Sprintf("%X", value))
	}
	rook.apply(rook.edit(editStage, "value", "two\r\nlines"))
	testkit.Equal(t, "typed lines", s.value(42, "epic_stage"), "two\nlines")
}

func TestSpaceAroundATypedValueIsDropped(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	aria := s.signIn("Aria", staff.Admin)
	for _, c := range [][3]string{{"4", "50\r\n", "50"}, {"4", "\u00a0 a b\t", "a b"}, {" 4", " 5 ", " 5 "}, {"50\n", "50", "50"}} {
		s.set(42, "epic_stage", c[0])
		aria.apply(aria.edit(editStage, "value", c[1]))
		testkit.Equal(t, "the value", s.buckets(), "epic_stage="+c[2])
	}
	aria.apply(aria.post("/many", "names", "42", "key", "epic_stage", "value", "6 "))
	aria.apply(aria.upload("scope\nclient:43\n", "key", "k", "value", " 7"))
	testkit.Equal(t, "the values", s.buckets(), "epic_stage=6 k=7")
}

func TestNoKeyIsStoredWithAPlaceholder(t *testing.T) {
	t.Parallel()
	s := newGuild(t)
	aria := s.signIn("Aria", staff.Admin)
	s.set(1, "{ID}-k", "1")
	for _, key := range []string{"{ID}-k", "{n}-k", "{ name }-k", "{char_id}-k", "pop.{id}", "{id}-{Name}"} {
		aria.post("/many", "names", "Aria", "key", key, "value", "1").is(refused, "in place of {")
		aria.forAll("{ID}-k", "rename", "to", key+"2").is(refused, "in place of {")
	}
	aria.edit("/edit?of=player:1", "scope", "global", "new", "{id}-k", "value", "1").is(refused, "in place of {id}")
	aria.upload("Aria\n", "key", "{id}-k", "value", "1").is(refused, "in place of {id}")

	aria.apply(aria.edit("/edit?of=player:1&key={ID}-k", "value", "2")).shows("1 bucket was written")
	aria.apply(aria.post("/many", "names", "Aria", "key", "{ID}-k", "delete", "1")).shows("1 bucket was deleted")
}

func TestBadFormsSayWhyAndKeepWhatWasTyped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	aria, before := s.signIn("Aria", staff.Admin), s.dump()
	for want, form := range map[string][]string{
		"Give a reason": {"reason", " ", "new", "k"},
		"limit is 200":  {"reason", strings.Repeat("é", 201), "new", "k"},
		"one line":      {"reason", "a\x1b[2J", "new", "k"},
		"a key":         {"new", ""},
		"limit is 100":  {"new", strings.Repeat("k", 101)},
		"never to keep": {"new", "k", "expires", "0"},
		"2020-01-01":    {"new", "k", "expires", "2020-01-01"},
		"ambiguous":     {"new", "k", "expires", "6M"},
		"soon":          {"new", "k", "expires", "soon"},
		"nested key":    {"new", "pop.x", "expires", "1d"},
	} {
		aria.edit("/edit?of=player:42", append(form, "value", "typed text")...).is(refused, want, "typed text")
	}
	aria.edit(editStage, "value", strings.Repeat("v", 65536)).is(refused, "65535")
	aria.edit(editStage, "value", strings.Repeat("v", maxForm)).is(http.StatusRequestEntityTooLarge, "1 MB")
	aria.upload(strings.Repeat("v", maxUpload+1)).is(http.StatusRequestEntityTooLarge, "10 MB")
	aria.upload("name,key,value\nSoandso,k,1\nNobody,k,1\n").is(refused, "line 3", "Nobody")
	aria.post("/many", "names", "Nobody, 1 Alwyn 60", "key", "k", "value", "1").is(refused, "“Nobody”, “1 Alwyn 60”")
	aria.post("/many", "names", strings.Repeat("42\n", maxNames+1), "key", "k", "value", "1").is(refused, "1,000 names")
	aria.post("/many", "names", "42", "key", "k").is(refused, "give a value")
	aria.post("/timeline?of=player:42").is(refused, "Tick the changes")
	aria.post("/timeline?of=player:42", "tick-999999", "on").shows("1 change will be left alone", "erased or pruned")
	aria.post("/restore?of=player:42", "at", "2020-01-01T10:00").is(refused, "does not cover", "only from ").lacks("Z.")
	aria.post("/erase?of=player:42", "confirm", "Alwyn").is(refused, "Type “Soandso”")
	aria.post("/span?key=tokens").is(refused, "both of its ends")
	testkit.Equal(t, "the table", s.dump(), before)
}

func TestUndoAndRestoreAnswerAPetition(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook := s.signIn("Rook", staff.Repairer)
	timeline := rook.get("/timeline?of=player:Soandso&who=editor").shows("42-god_vxed global deleted; it was 1 editor@10.0.0.9").lacks("tokens global")
	tokens := s.value(42, "tokens")
	rook.apply(rook.post("/timeline?of=player:42", timeline.ticks()[0], "on").shows("42-god_vxed added as 1")).shows("1 change was undone")
	testkit.Equal(t, "the flag and tokens", s.value(0, sample.LostFlag)+" "+s.value(42, "tokens"), "1 "+tokens)
	rook.get(timeline.address).shows("Undone")

	// The link's moment is finer than the form's field, and two changes are in one second.
	s.set(42, "epic_stage", "5")
	s.set(42, "epic_stage", "6")
	form := rook.get(rook.get("/timeline?of=player:42").find(`href="(/restore\?exact.*?)"`))
	rook.apply(rook.post("/restore?of=player:42", "at", form.find(`name="at" value="(.*?)"`), "exact", form.find(`name="exact" value="(.*?)"`)).shows("6 → 5")).shows("1 bucket was restored")

	rook.apply(rook.post("/restore?of=player:42", "at", "10h", "key", "pop.flags.fire").shows("flags.fire: 1 → 0").lacks("water"))
	testkit.Equal(t, "pop", s.value(42, "pop"), `{"flags":{"air":"1","earth":"1","fire":"0","water":"1"},"mavuin":"2"}`)
	rook.post("/restore?of=player:42", "at", "40h").shows("changed more than once")
}

func TestASpanIsUndoneExceptForTheInnocent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	aria := s.signIn("Aria", staff.Admin)
	s.Do("CREATE TABLE ledger AS SELECT character_id AS id, value + 0 AS tokens FROM data_buckets WHERE `key` = 'tokens'")
	earn := func(where string) {
		s.Do("UPDATE data_buckets SET value = value + 5 WHERE `key` = 'tokens' AND character_id " + where)
		s.Do("UPDATE ledger SET tokens = tokens + 5 WHERE id " + where)
	}
	now := func() string { return s.Text("SELECT DATE_FORMAT(UTC_TIMESTAMP(6), '%Y-%m-%dT%H:%i:%s.%fZ')") }
	since := now()
	earn("= 1")
	for range 3 { // more than a page
		s.Do("UPDATE data_buckets SET value = value * 2 WHERE `key` = 'tokens'")
	}
	earn("= 2")
	page := aria.get("/span?key=tokens&since="+since+"&until="+now()).shows("722 changes", "×2")
	earn("> 100")
	older := aria.press(page, "Older", page.ticks()[0], "on").shows("1 ticked on other pages")
	onOlder := older.ticks()
	testkit.Equal(t, "rows on the second page", len(onOlder), 722-spanRows)
	form := []string{onOlder[len(onOlder)-1], "on"}

	without := aria.press(older, "Preview", form...).shows("tick “Subtract”", "Left alone")
	testkit.Contains(t, aria.get(without.address+"/rows.csv?rows=left").body, "client:240,", "changed again")
	preview := aria.press(older, "Preview", append(form, "subtract", "1")...).shows("720 changes will be undone", "1 to 100 of 720")
	aria.get(preview.address + "?from=701").shows("701 to 720 of 720")
	testkit.Equal(t, "lines of the preview's CSV", strings.Count(aria.get(preview.address+"/rows.csv").body, "\n"), 721)
	aria.apply(preview).shows("720 changes were undone")
	testkit.Equal(t, "wrong balances", s.Text("SELECT COUNT(*) FROM data_buckets JOIN ledger ON ledger.id = character_id WHERE `key` = 'tokens' AND value <> tokens"), "0")
}

func TestManyAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	aria := s.signIn("Aria", staff.Admin)
	const holders = "SELECT GROUP_CONCAT(character_id ORDER BY character_id) FROM data_buckets WHERE `key` = 'raid'"
	aria.apply(aria.post("/many", "names", "\uFEFFsoandso\r\n 7, 42 ;9\r\n\r\n", "key", "raid", "value", "1")).shows("3 buckets were written")
	testkit.Equal(t, "the raid", s.Text(holders), "7,9,42")
	aria.apply(aria.post("/many", "names", "7", "key", "raid", "delete", "1")).shows("1 bucket was deleted")
	testkit.Equal(t, "the raid", s.Text(holders), "9,42")

	s.set(1, "raid", "=1+1")
	s.set(2, "raid", "1")
	sheet := aria.get("/buckets.csv?key=raid").body
	testkit.Contains(t, sheet, "'=1+1", "client:42,Soandso,raid,1,0,1")
	s.set(1, "raid", "earned") // not edited
	s.set(2, "raid", "earned")
	preview := aria.upload(strings.ReplaceAll(sheet, "raid,1,", "raid,2,")).shows("2 buckets will be written", "Left alone 1")
	s.set(9, "raid", "earned")
	aria.apply(preview).shows("1 bucket was written", "Left alone 2")
	testkit.Equal(t, "the values", s.Text("SELECT GROUP_CONCAT(value ORDER BY character_id) FROM data_buckets WHERE `key` = 'raid'"), "earned,earned,earned,2")
	aria.upload("Soandso\n", "key", "raid", "value", "3").shows("nothing to change", "“Overwrite”")
}

func TestAPastedListNamesItsFaultsAndOffersTheRest(t *testing.T) {
	t.Parallel()
	aria := newSite(t).signIn("Aria", staff.Admin)
	preview := aria.post("/many", "names", "Soandso\nSoandos\n7\nsoandso\n9999", "key", "raid", "value", "1").
		shows("no such character: “Soandos”, “9999”", "more than once, and taken once: “soandso”", "2 buckets will be written")
	aria.apply(preview).shows("2 buckets were written", "Soandos")
	aria.post("/many", "names", "42 43 44", "key", "k", "value", "1").shows("3 buckets will be written")
}

func TestAnEditKeepsAnExpiryUnlessOneIsTyped(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	aria := s.signIn("Aria", staff.Admin)
	expires := func() string { return s.Text("SELECT expires FROM data_buckets") }
	s.set(42, "epic_stage", "1")
	aria.apply(aria.edit(editStage, "value", "2", "expires", "tomorrow 20:00"))
	typed := expires()
	testkit.Equal(t, "the hour", s.Text("SELECT expires % 86400 FROM data_buckets"), "72000")
	aria.apply(aria.edit(editStage, "value", "3"))
	aria.apply(aria.post("/many", "names", "42", "key", "epic_stage", "value", "4"))
	aria.apply(aria.upload(strings.Replace(aria.get("/buckets.csv").body, "epic_stage,4,", "epic_stage,5,", 1)))
	testkit.Equal(t, "the bucket", s.value(42, "epic_stage")+" "+expires(), "5 "+typed)
	aria.apply(aria.edit(editStage, "value", "5", "expires", "forever"))
	testkit.Equal(t, "the expiry", expires(), "0")
}

func TestADebtIsNamedAndCanBeHadAgain(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	aria := s.signIn("Aria", staff.Admin)
	for _, tokens := range []string{"410", "820", "3"} {
		s.set(42, "tokens", tokens)
	}
	s.set(7, "tokens", "1")
	list := aria.get("/timeline")
	const debt = "has 3, owes 410"
	preview := aria.press(list, "Preview", list.ticks()[0], "on", list.ticks()[2], "on", "subtract", "1").shows(debt, "Not undone: 410 → 820").lacks("+407")
	operation := aria.apply(preview).shows(debt).find(`id="operation" href="(.*?)"`)
	s.ahead.Store(int64(2 * changeLifetime))
	testkit.Contains(t, aria.get(aria.get(operation).shows(debt).find(`href="(/left.csv.*?)"`)).body, "client:42", debt)
}

func TestARefusalAtApplyIsNotInDoubt(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	aria := s.signIn("Aria", staff.Admin)
	preview := aria.edit(editStage, "value", "5")
	s.Do("CREATE TRIGGER frozen BEFORE INSERT ON data_buckets FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'the table is frozen'")
	aria.apply(preview).shows("Nothing was changed", "the table is frozen").lacks("may or may not")
}

func TestLongWorkShowsProgressAndOutlivesItsRequest(t *testing.T) {
	t.Parallel()
	dsn := sampleDSN(t)
	tap := wiretap.New(t, dsn)
	s := openSite(t, dsn, tap.DSN, "http://gm.test")
	aria := s.signIn("Aria", staff.Admin)

	trap := tap.HoldRequest("data_buckets")
	address := aria.send("POST", "/many", fields("names", "1, 2, 3", "key", "raid", "value", "1")).header.Get("Location")
	testkit.Receive(t, "the trap", trap.Caught())
	aria.send("GET", address, nil).shows("Working out the preview")
	trap.Release()
	aria.get(address).shows("3 buckets will be written")

	trap = tap.HoldRequest("COMMIT")
	aria.send("POST", address, nil).is(http.StatusSeeOther)
	testkit.Receive(t, "the trap", trap.Caught())
	for range 2 {
		testkit.Equal(t, "Refresh", aria.send("GET", address, nil).shows("Applying: 0 of 3").header.Get("Refresh"), "1")
	}
	aria.get("/operations").shows("At work now: Aria: Set raid")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	testkit.Equal(t, "changes that a shutdown waits for", s.changes.await(ended), 1)
	trap.Release()
	testkit.Must(t, s.Close(t.Context()))
	testkit.Equal(t, "what is written after a shutdown", s.value(3, "raid"), "1")
}

func TestPreviewsAreForgotten(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	rook, aria := s.signIn("Rook", staff.Repairer), s.signIn("Aria", staff.Admin)
	hers, first := aria.edit(editStage, "value", "hers"), rook.edit(editStage, "value", "first")
	for range maxPreviews {
		rook.edit(editStage, "value", "more")
	}
	rook.apply(first).is(http.StatusNotFound, "preview is gone")
	rook.get(hers.address).shows("Only Aria can apply it")
	rook.get(editStage + "&draft=" + url.QueryEscape(strings.TrimPrefix(hers.address, "/changes/"))).shows("Value 4")
	s.ahead.Store(int64(changeLifetime + time.Second))
	aria.apply(hers).is(http.StatusNotFound, "preview is gone")
	testkit.Equal(t, "the value", s.value(42, "epic_stage"), "4")
}
