package browser

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

const (
	send  = "main button.primary"
	enter = "\r"
)

func TestEveryScreen(t *testing.T) {
	db := sampleData(t)
	newTab(t, newSite(t, db, db.DSN)).take(
		step{"sign in", signIn}, step{"a lost flag", lostFlag}, step{"an edit", edit}, step{"a restore", restore}, step{"a bad script", badScript},
		step{"a raid", raid}, step{"everyone at once", everyone}, step{"a pattern", pattern},
		step{"a debt", debt}, step{"long text", longText}, step{"an erasure", erasure}, step{"health", health}, step{"sign out", signOut},
	)
}

func (b *tab) value(client int, key string) string {
	return b.Text("SELECT value FROM data_buckets WHERE character_id = ? AND `key` = ?", client, key)
}

func signIn(b *tab) {
	b.openLink(b.link(b.t, "Aria", staff.Admin), "Aria")
	b.screen("signin")
	b.click(send, "Find a player", "Times are in Europe/Berlin")
	b.open("/activity", "Something stands out")
	b.screen("activity")
	b.open("/", "Something stands out", "By events")
	b.screen("incident")
	testkit.Equal(b.t, "the cookies that a script sees", evaluate[string](b, "document.cookie"), "databucket_zone=Europe/Berlin")
	testkit.Equal(b.t, "the style sheet applies", evaluate[string](b, "getComputedStyle(document.body).display"), "flex")
}

func lostFlag(b *tab) {
	b.open("/operations", "None has been recorded")
	b.do(chromedp.KeyEvent("/\bsoa" + enter)) // by keyboard alone; chromedp types the slash though the page cancels it
	b.sees("Characters, bots and accounts", "Soandso client:42")
	b.screen("search")
	b.click("#owners a", "Global keys that name them", "In the game", "air: 1")
	b.screen("player")
	b.screenAt("quest-globals", "#quest-globals")
	b.click(".tabs a:last-child", "newest first", sample.LostFlag)
	evaluate[bool](b, `[...document.querySelectorAll("tbody tr")].find(r => r.innerText.includes("god_vxed")).querySelector("input").click(), true`)
	b.fill("reason", "Petition 1187: the flag vanished")
	b.screen("timeline")
	b.click(send, "1 change will be undone", "added as 1")
	b.screen("preview")
	b.click("#apply", "1 change was undone")
	b.screen("outcome")
	testkit.Equal(b.t, "the flag", b.value(0, sample.LostFlag), "1")
	b.open("/timeline?of=player:42", "Undone")
	b.click("summary")
	b.fill("who", "aria"+enter)
	b.sees("Clear", "Petition 1187")
	b.screen("filter")
}

func edit(b *tab) {
	b.open("/player/42", "epic_stage")
	b.click(`a[href^="/edit?key=epic_stage"]`, "Edit epic_stage")
	b.fill("value", "5", "expires", "7d", "reason", "Petition 1190")
	b.Do("UPDATE data_buckets SET value = 'stuck' WHERE character_id = 42 AND `key` = 'epic_stage'")
	b.click(send, "has changed since", "stuck")
	b.screen("conflict")
	b.click(send, "will be written", "stuck → 5", "in the game")
	b.screen("warning")
	b.click("#apply", "1 bucket was written")
	testkit.Equal(b.t, "the stage", b.value(42, "epic_stage"), "5")

	b.open("/edit?of=player:42", "Add a bucket")
	b.fill("new", "pop.flags.time", "value", "1", "reason", "Petition 1191")
	b.screen("add")
	b.click(send, "will be written")
	b.click("#apply", "was written")
	b.click("main a.primary", "Global keys that name them", "time: 1")
	b.click(`a[href^="/edit?delete=1&key=daily_reward"]`, "Delete daily_reward")
	b.fill("reason", "Petition 1192"+enter)
	b.sees("will be deleted")
	b.click("#apply", "1 bucket was deleted")
	testkit.Equal(b.t, "the reward", b.value(42, "daily_reward"), "")
}

func restore(b *tab) {
	b.open("/timeline?of=player:42", "Restore to before")
	b.click("td.tools a", "Put their buckets back")
	b.fill("reason", "Deleted by mistake")
	b.screen("restore")
	b.click(send, "1 bucket will be restored")
	b.click("#apply", "1 bucket was restored")
	testkit.Equal(b.t, "the reward", b.value(42, "daily_reward"), "claimed")
}

func badScript(b *tab) {
	spared := b.value(sample.Doubled, "tokens")
	want := b.Text("SELECT value - old_value FROM data_buckets b JOIN databucket_history h USING (character_id, `key`) WHERE character_id = 42 AND who = ?", sample.Script)
	b.open("/?q=token", "Keys")
	b.click("#keys a", "Changes over time", "stand out")
	b.screen("key")
	b.click("a.burst", "Narrow the span")
	b.click(`button[value*="who=account%3Aevents"]`, "220 changes newest")
	b.open("/", "Something stands out")
	b.click(".incident a.primary", "220 changes newest")
	b.click("input[name^=tick-]")
	b.click("input[name=subtract]")
	b.fill("reason", "The event script doubled tokens")
	b.screen("span")
	b.click(send, "219 changes will be undone")
	b.click("#apply", "219 changes were undone")
	testkit.Equal(b.t, "a doubled balance, and the one that was spared", b.value(42, "tokens")+" "+b.value(sample.Doubled, "tokens"), want+" "+spared)
}

func raid(b *tab) {
	b.open("/many", "Paste names")
	b.fill("names", "Soandso"+enter+"7, 9", "key", "time_access", "value", "1", "reason", "The raid's flag did not drop")
	b.screen("many")
	b.click(send, "3 buckets will be written")
	// A lock keeps the work from ending. stop keeps the page from reloading itself while we look.
	lock, err := b.BeginTx(b.t.Context(), nil)
	testkit.Must(b.t, err)
	_, err = lock.ExecContext(b.t.Context(), "INSERT INTO data_buckets (character_id, `key`, value) VALUES (9, 'time_access', 'x')")
	testkit.Must(b.t, err)
	b.click("#apply")
	b.waitFor(`document.querySelector("#working") && (stop(), document.body.textContent)`, "Applying: 0 of 3")
	b.screen("working")
	testkit.Must(b.t, lock.Rollback())
	b.do(chromedp.Reload())
	b.sees("3 buckets were written")

	sheet := filepath.Join(b.t.TempDir(), "rewards.csv")
	testkit.Must(b.t, os.WriteFile(sheet, []byte("name,key,value\nSoandso,title,the Bold\n"), 0o600))
	b.open("/many?how=file", "Download a list")
	b.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{sheet}))
	b.fill("reason", "Winter contest")
	b.screen("upload")
	b.click(send, "1 bucket will be written")
	b.click("#apply", "1 bucket was written")
	testkit.Equal(b.t, "the title", b.value(42, "title"), "the Bold")

	b.open("/operations", "Import rewards.csv")
	b.screen("operations")
	b.click("td.tools a", "undoing all 1", "Winter contest")
	b.fill("reason", "Wrong winner")
	b.screen("operation")
	b.click("#all", "1 change will be undone")
	b.click("#apply", "1 change was undone")
	testkit.Equal(b.t, "the title", b.value(42, "title"), "")
}

func everyone(b *tab) {
	const total = "SELECT SUM(CAST(value AS SIGNED)) FROM data_buckets WHERE `key` = 'tokens'"
	want := b.Text("SELECT (" + total + ") + 240 * 100 + 7")
	b.open("/key?key=tokens", "For all holders")
	b.click("#everyone a", "Add to a key")
	b.fill("amount", "100", "reason", "Sorry for the downtime")
	b.screen("everyone-add")
	b.click(send, "240 buckets will be written")
	b.screen("everyone-preview")
	b.Do("UPDATE data_buckets SET value = value + 7 WHERE character_id = 42 AND `key` = 'tokens'")
	b.click("#apply", "240 buckets were written")
	evaluate[bool](b, "setTimeout(() => history.go(-2)), true")
	b.sees("Add to a key")
	b.waitFor(`document.querySelector("[name=amount]").value`, "100")
	b.click(send, "Aria has applied “Add 100 to tokens")
	b.screen("everyone-again")
	testkit.Equal(b.t, "all tokens", b.Text(total), want)

	b.open("/key?key=pop.flags.air", "A path in pop")
	b.screen("path")
	b.click(`#everyone a[href*="rename"]`, "Rename a key")
	b.fill("to", "pop.flags.wind", "reason", "The quest was rewritten")
	b.screen("everyone-rename")
	b.click(send, "120 buckets will be renamed", "renamed to pop.flags.wind")
	b.screen("rename-preview")
	b.click("#apply", "120 buckets were renamed")
	testkit.Contains(b.t, b.value(2, "pop"), `"wind":"1"`)
}

func pattern(b *tab) {
	b.open("/many", "Paste names")
	b.fill("names", "7 9 7"+enter+"Soandos", "key", "{id}-god_vxed", "value", "1", "reason", "Vxed did not flag them")
	b.click(send, "2 buckets will be written", "9-god_vxed", "no such character: “Soandos”", "taken once: “7”")
	b.screen("grant-preview")
	b.click("#apply", "2 buckets were written")
	b.open("/key?key=7-god_vxed", "For everyone’s")
	b.click(`.heading a[href*="%7Bid"]`, "A pattern of global keys, with 42 holders")
	b.screen("pattern")
	b.screenAt("pattern-holders", "#holders")
	b.click("#everyone a.danger", "Delete a key")
	b.fill("reason", "A new season")
	b.screen("everyone-delete")
	b.click(send, "42 buckets will be deleted")
	b.click("#apply", "42 buckets were deleted")
	testkit.Equal(b.t, "a flag", b.value(0, "9-god_vxed"), "")
}

func debt(b *tab) {
	for _, tokens := range []int{410, 820, 3} {
		b.Do("UPDATE data_buckets SET value = ? WHERE character_id = 8 AND `key` = 'tokens'", tokens)
	}
	b.open("/timeline?of=player:8", "410 → 820")
	b.click("tbody tr:nth-child(2) input")
	b.click("input[name=subtract]")
	b.fill("reason", "Doubled, and spent since")
	b.click(send, "has 3, owes 410")
	b.screen("debt")
}

func longText(b *tab) {
	name := "Aria_the_Lead_Game_Master_of_the_European_Evening_Shift_and_more"
	b.do(chromedp.Navigate(b.link(b.t, name, staff.Admin)))
	b.click(send, "Find a player")
	b.Do("INSERT INTO data_buckets (character_id, `key`, value) VALUES (42, ?, ?)", "a"+strings.Repeat("_long", 19), strings.Repeat("line\n", 12_000))
	b.open("/player/42", "Show all of it")
	b.screen("long-player")
	b.click(`a[href^="/value"]`, "60,000 bytes")
	b.screen("whole")
	b.back("Show all of it")
	b.click(`a[href^="/edit?delete=1&key=a_long"]`, "Delete a_long")
	if top := evaluate[int](b, `Math.round(document.querySelector("main button.primary").getBoundingClientRect().top + scrollY)`); top > 1000 {
		b.t.Errorf("the button is %d pixels down", top)
	}
	b.fill("reason", "https://forum.example.org/petitions/"+strings.Repeat("0123456789", 16))
	b.screen("long-delete")
	b.click(send, "will be deleted")
	b.screen("long-preview")
	b.click("#apply", "was deleted")
	b.screen("long-outcome")
	b.click("#operation", "undoing all 1")
	b.screen("long-operation")
	for screen, path := range map[string]string{"home": "/", "timeline": "/timeline?of=player:42", "operations": "/operations"} {
		b.open(path, "forum.example.org")
		b.screen("long-" + screen)
	}
}

func erasure(b *tab) {
	b.open("/player/42", "Erase…")
	b.click("a.button.danger", "privacy request")
	b.fill("confirm", "Soandso", "reason", "Privacy request 12")
	b.screen("erase")
	b.click(send, "will be erased")
	b.click("#apply", "were erased")
	testkit.Equal(b.t, "the tokens", b.value(42, "tokens"), "")
}

func health(b *tab) {
	b.Do("INSERT INTO data_buckets (`key`, value, expires) VALUES ('old', '1', 1000)")
	b.open("/health", "expired backlog", "databucket purge")
	b.screen("health")
	testkit.Must(b.t, b.history.Disable(b.t.Context()))
	b.open("/", "History is off")
	b.screen("home")
	testkit.Must(b.t, b.history.Enable(b.t.Context()))
	b.Do("UPDATE data_buckets SET value = 4 WHERE character_id = 8 AND `key` = 'tokens'")
	b.open("/timeline?of=player:8", "History was off")
	b.screen("gap")
}

func signOut(b *tab) {
	b.click(".me a", "operator can let you back in")
	b.screen("signout")
	b.click(send, "You are not signed in")
	b.screen("problem")
}
