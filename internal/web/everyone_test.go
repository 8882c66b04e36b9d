package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

func (u user) keyPage(key string) reply { return u.get("/key?key=" + url.QueryEscape(key)) }

// forAll goes from a key's page to one of its forms, and sends that.
func (u user) forAll(key, do string, pairs ...string) reply {
	u.t.Helper()
	form := u.get(u.keyPage(key).find(`href="(/everyone\?do=` + do + `.*?)"`))
	if len(form.findAll(`name="literal" value="1" (checked)`)) > 0 {
		pairs = append(pairs, "literal", "1")
	}
	return u.post(form.action(), pairs...)
}

func (u user) undoAll(outcome reply) reply {
	u.t.Helper()
	return u.apply(u.post(outcome.find(`id="operation" href="(.*?)"`), "all", ""))
}

func (s *site) buckets() string {
	return s.Text("SELECT GROUP_CONCAT(`key`, '=', value ORDER BY character_id, bot_id, `key` SEPARATOR ' ') FROM data_buckets")
}

// newGuild has the characters Aria, Bren and Cael, whose ids are 1 to 3.
func newGuild(t *testing.T) *site {
	s := newBareSite(t)
	s.Do(sample.Directories[1])
	s.Do("INSERT INTO character_data (id, account_id, name) VALUES (1, 1, 'Aria'), (2, 1, 'Bren'), (3, 1, 'Cael')")
	return s
}

func TestAddingToEveryoneKeepsWhatIsEarnedMeanwhile(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	aria := s.signIn("Aria", staff.Admin)
	s.Do("INSERT INTO data_buckets (character_id, bot_id, `key`, value) VALUES (0, 7, 'n', '1'), (1, 0, 'n', '10'), (2, 0, 'n', 'text')")
	s.signIn("Rook", staff.Repairer).keyPage("n").shows("3 holders").lacks("For all holders")

	preview := aria.forAll("n", "add", "amount", "100").shows("2 buckets will be written", "1 bucket will be left alone", "10 → 110", "It now holds text").lacks("text →")
	s.set(1, "n", "17")
	outcome := aria.apply(preview).shows("2 buckets were written", "Go to n")
	testkit.Equal(t, "after", s.buckets(), "n=101 n=117 n=text")
	aria.undoAll(outcome)
	aria.apply(aria.forAll("n", "add", "amount", "-3", "of", "bot:*"))
	testkit.Equal(t, "after an undo, and bots alone", s.buckets(), "n=-2 n=17 n=text")

	for _, amount := range []string{"", "0", "1,000", "1.5", "99999999999999999999"} {
		testkit.Contains(t, aria.forAll("n", "add", "amount", amount).is(refused, "whole number").body, `value="`+amount+`"`, `value="petition 7"`)
	}
	aria.forAll("n", "delete", "of", "zone:*").is(refused, "None of those holders")
	aria.forAll("n", "delete", "key", "").is(refused)
	aria.forAll("n", "rename", "to", "n").is(refused, "differs")
	aria.forAll("n", "rename", "to", "{id}-n").is(refused, "both must, or neither")
	aria.get("/everyone?key=n").is(http.StatusNotFound)
}

func TestAKeyOrAPathIsRenamedAndDeletedForEveryone(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	aria := s.signIn("Aria", staff.Admin)
	s.set(1, "pop", `{"air":"1","fire":"2"}`)
	s.set(2, "pop", `{"fire":"3"}`)
	s.set(3, "old.key", "4")
	before := s.buckets()
	aria.keyPage("pop.air").shows("A path in pop , with 1 holder", "client:1 1 never").lacks("client:2")
	for _, c := range []struct{ key, do, to, preview, want string }{
		{"pop.air", "rename", "pop.wind", "renamed to pop.wind", `pop={"fire":"2","wind":"1"} pop={"fire":"3"} old.key=4`},
		{"pop.air", "delete", "", "1 bucket will be deleted", `pop={"fire":"2"} pop={"fire":"3"} old.key=4`},
		{"pop", "rename", "planes", "2 buckets will be renamed", `planes={"air":"1","fire":"2"} planes={"fire":"3"} old.key=4`},
		{"pop", "delete", "", "2 buckets will be deleted", `old.key=4`},
		{"old.key", "rename", "new", "1 bucket will be renamed", `pop={"air":"1","fire":"2"} pop={"fire":"3"} new=4`},
	} {
		outcome := aria.apply(aria.forAll(c.key, c.do, "to", c.to).shows(c.preview))
		outcome.shows("Go to " + cmp.Or(c.to, c.key))
		testkit.Equal(t, c.do+" "+c.key, s.buckets(), c.want)
		aria.undoAll(outcome)
		testkit.Equal(t, "after the undo", s.buckets(), before)
	}
}

func TestAPatternIsGivenToPastedNamesAndHasAPage(t *testing.T) {
	t.Parallel()
	s := newGuild(t)
	aria := s.signIn("Aria", staff.Admin)
	s.set(0, "3-vxed_stage", "other")
	s.set(3, "3-vxed", "scoped")
	const others = "3-vxed_stage=other"
	aria.apply(aria.post("/many", "names", "bren\nAria", "key", "{id}-vxed", "value", "1", "expires", "3d").shows("2 buckets will be written", "2-vxed", "Bren is 2, Aria is 1"))
	aria.apply(aria.post("/many", "names", "3", "key", "{name}-zim", "value", "2"))
	testkit.Equal(t, "granted", s.buckets(), "1-vxed=1 2-vxed=1 "+others+" Cael-zim=2 3-vxed=scoped")
	aria.apply(aria.post("/many", "names", "Aria", "key", "{id}-vxed", "value", "1", "expires", "never"))
	testkit.Equal(t, "those that expire", s.Text("SELECT `key` FROM data_buckets WHERE expires > 0"), "2-vxed")
	aria.post("/many", "names", "Aria", "key", "{id}", "value", "1").is(refused, "must name one flag")

	const wider = `everyone’s, see <a href="(.*?)"`
	page := aria.get(aria.keyPage("2-vxed").find(wider)).shows("{id}-vxed", "with 2 holders", "Aria 1-vxed 1", "Bren 2-vxed 1", "Changes over time").lacks("scoped").lacks("No change")
	sheet := aria.get(page.find(`href="(/buckets.csv.*?)"`)).body
	testkit.Equal(t, "lines of its CSV", strings.Count(sheet, "\n"), 3)
	aria.get(page.find(`href="([^"]*)">Timeline</a>\s*<a class="button"`)).shows("1-vxed", "2-vxed").lacks("scoped")
	aria.get(aria.keyPage("Cael-zim").find(wider)).shows("{name}-zim", "Cael Cael-zim 2").lacks("No change")
	aria.keyPage("{n}-vxed").shows("see {id}-vxed").lacks("Nobody has")
	testkit.Contains(t, aria.get("/?q={id}-vxed").body, `href="/key?key=%7Bid%7D-vxed"`)

	aria.apply(aria.forAll("{id}-vxed", "rename", "to", "{name}_vxed"))
	aria.apply(aria.forAll("{name}-zim", "delete"))
	testkit.Equal(t, "at the end", s.buckets(), others+" Aria_vxed=1 Bren_vxed=1 3-vxed=scoped")
}

func TestAPatternsHoldersComeInPages(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.Do("INSERT INTO data_buckets (`key`, value) SELECT CONCAT(n + 100, '-flag'), 1 FROM " + testkit.Numbers(3) + " WHERE n < 101")
	first := vela.keyPage("{id}-flag").shows("over 100 holders", "199-flag").lacks("200-flag")
	vela.get(first.find(`rel="next" href="(.*?)"`)).shows("with 101 holders", "200-flag", "First page").lacks("199-flag")
}

func TestAPathsChartHasOnlyThatPath(t *testing.T) {
	t.Parallel()
	s := newBareSite(t)
	vela := s.signIn("Vela", staff.Viewer)
	s.Do(`INSERT INTO data_buckets (character_id, ` + "`key`" + `, value) SELECT n + 1, 'pop', '{"air":"1","fire":"0"}' FROM ` + testkit.Numbers(2))
	s.Do("DELETE FROM databucket_history WHERE id > 0")
	s.Do(`UPDATE data_buckets SET value = '{"air":"1","fire":"1"}'`)
	vela.keyPage("pop.fire").shows("100 changes stand out")
	vela.keyPage("pop.air").shows("No change to this key").lacks("stand out")
}

func TestQuestGlobalsAreShownAndNeverChanged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	aria := s.signIn("Aria", staff.Admin)
	s.Do("INSERT INTO quest_globals VALUES (42, 7, 0, '<old>', '', 1600000000), (0, 0, 0, 'everyones', '1', NULL)")
	aria.get("/player/42").shows("Quest globals", "no history", "pop_poj_tribunal 1 never any NPC, any zone", "flame in 2 days", "zone 201", "<old> empty Expired", "NPC 7").lacks("everyones")
	aria.get("/player/42?prefix=POP_poj_tria").shows("flame").lacks("tribunal")
	aria.get("/player/41").lacks("Quest globals")
	aria.get("/erase?of=player:42").shows("3 rows in quest_globals")
	aria.apply(aria.post("/erase?of=player:42", "confirm", "Soandso"))
	testkit.Equal(t, "after an erasure", s.Text("SELECT COUNT(*) FROM quest_globals WHERE charid = 42"), "3")
}
