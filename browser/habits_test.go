package browser

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

// These are what browsers and people do that no test without a browser can show.
func TestHabits(t *testing.T) {
	db := sampleData(t)
	newTab(t, newSite(t, db, db.DSN)).take(
		step{"a slow double click", slowDoubleClick}, step{"a second page on the host", secondPage}, step{"Back to a timeline", backToTicks},
		step{"Back to an edit", backToEdit}, step{"ticks on two pages", ticksOnTwoPages}, step{"from a tick to Reason", tickToReason},
	)
}

// doubleClick presses a button again while the answer to the first press is on its way.
func (b *tab) doubleClick(selector string, texts ...string) {
	b.t.Helper()
	var forms atomic.Int32
	served := make(chan struct{})
	b.answering.Store(new(func(r *http.Request) {
		if r.Method == http.MethodPost && forms.Add(1) == 1 {
			close(served)
			<-r.Context().Done() // the browser has given it up
		}
	}))
	defer b.answering.Store(nil)
	at := evaluate[[]float64](b, `(box => [box.x + 9, box.y + 9])(document.querySelector("`+selector+`").getBoundingClientRect())`)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	testkit.Receive(b.t, "the first press", served)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	b.sees(texts...)
	testkit.Equal(b.t, "forms sent", forms.Load(), 2)
}

func slowDoubleClick(b *tab) {
	b.openLink(b.link(b.t, "Aria", staff.Admin), "Aria")
	b.doubleClick(send, "Find a player", "Aria")

	b.open("/edit?of=player:42&key=epic_stage", "Edit epic_stage")
	b.fill("value", "9", "reason", "Petition 1")
	b.click(send, "will be written")
	b.doubleClick("#apply", "1 bucket was written")
	testkit.Equal(b.t, "records", b.Text("SELECT COUNT(*) FROM databucket_history WHERE reason = 'Petition 1'"), "1")
}

func secondPage(b *tab) {
	db := emptyData(b.t)
	other := newSite(b.t, db, db.DSN)
	b.do(chromedp.Navigate(other.link(b.t, "Rook", staff.Repairer)))
	b.click(send, "Find a player", "Rook")
	b.open("/", "Find a player", "Aria")
	b.do(chromedp.Navigate(other.url))
	b.sees("Find a player", "Rook")
}

// tickedKeys are the keys of the ticked rows.
const tickedKeys = `[...document.querySelectorAll("tr:has(:checked) .key code")].map(key => key.innerText).join()`

func (b *tab) tick(key string) {
	b.t.Helper()
	b.click(`tr:has(a[href$="key=` + key + `"]) input`)
}

func backToTicks(b *tab) {
	b.open("/timeline?of=player:42", "newest first")
	b.tick(sample.LostFlag)
	b.fill("reason", "Petition 2")
	b.click(send, "1 change will be undone")
	b.Do("UPDATE data_buckets SET value = 'new' WHERE `key` = 'Soandso-zimloro'")
	b.back("Soandso-zimloro")
	b.waitFor(`"[" + `+tickedKeys+` + "]"`, "["+sample.LostFlag+"]")
	b.click(send, "1 change will be undone", sample.LostFlag)
	b.click("#apply", "1 change was undone")

	// Now the repair is the newest record, and the record that was ticked has no box.
	evaluate[bool](b, "setTimeout(() => history.go(-2)), true")
	b.sees("Undone")
	b.click(send, "Tick the changes")
	testkit.Equal(b.t, "the flag", b.value(0, sample.LostFlag), "1")
}

func backToEdit(b *tab) {
	b.open("/edit?of=player:42&key=tokens", "Edit tokens")
	b.fill("value", "100", "reason", "Petition 3")
	b.click(send, "will be written")
	b.click("#apply", "1 bucket was written")
	b.Do("UPDATE data_buckets SET value = value + 7 WHERE character_id = 42 AND `key` = 'tokens'")
	evaluate[bool](b, "setTimeout(() => history.go(-2)), true")
	b.sees("has changed since you opened this form")
	b.waitFor(`document.querySelector("textarea").value`, "100")
	b.screen("stale")
	b.click(send, "has changed since it was shown", "107")
	testkit.Equal(b.t, "the tokens", b.value(42, "tokens"), "107")
}

func ticksOnTwoPages(b *tab) {
	b.Do("INSERT INTO data_buckets (character_id, `key`, value) SELECT 5, CONCAT('k', n), n FROM " + testkit.Numbers(3) + " WHERE n < 150 ORDER BY n")
	b.open("/timeline?of=player:5", "newest first")
	b.tick("k149")
	b.click("#older", "1 ticked on other pages")
	b.tick("k0")
	b.fill("reason", "Petition 4"+enter)
	b.sees("2 changes will be undone", "k149", "k0")
	b.back("1 ticked on other pages")
	b.waitFor(tickedKeys, "k0")
}

func tickToReason(b *tab) {
	b.open("/timeline?of=player:5", "newest first")
	b.tick("k149")
	b.do(chromedp.KeyEvent("\t"))
	b.screen("onward")
	evaluate[bool](b, "document.activeElement.click(), true")
	b.waitFor(`document.activeElement.name ?? ""`, "reason")
}
