package browser

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

var screenshots = flag.String("screenshots", "", "save a picture of every screen, wide and light, and narrow and dark, in this folder")

func TestMain(m *testing.M) { os.Exit(buckettest.Run(m)) }

// A tab is Chromium on a site.
type tab struct {
	*site
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T, s *site) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Env("TZ=Europe/Berlin"))
	// Back then loads a page again and refills its form, as it does whenever the page has left that cache.
	options = append(options, chromedp.Flag("disable-back-forward-cache", true))
	if os.Geteuid() == 0 { // Chromium refuses to start otherwise
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stopBrowser() })
	testkit.Must(t, chromedp.Do(ctx, chromedp.EmulateViewport(wide, 800)))
	return &tab{s, t, ctx}
}

// A step is one subtest. Steps share a browser, because starting one is most of the time.
type step struct {
	name string
	run  func(*tab)
}

func (b *tab) take(steps ...step) {
	t := b.t
	defer func() { b.t = t }()
	for _, s := range steps {
		t.Run(s.name, func(t *testing.T) {
			b.t = t
			s.run(b)
		})
	}
}

// openLink waits for the reload with which a browser's first page learns the reader's zone.
func (b *tab) openLink(link, name string) {
	b.t.Helper()
	evaluate[string](b, "location = "+strconv.Quote(link))
	b.waitFor(`performance.getEntriesByType("navigation")[0].type == "reload" ? document.body.innerText : ""`, "Sign in as "+name)
}

func (b *tab) signIn() {
	b.t.Helper()
	b.openLink(b.link(b.t, "Aria", staff.Admin), "Aria")
	b.click(send, "Find a player")
}

// back presses Back, and waits for the page before.
func (b *tab) back(texts ...string) {
	b.t.Helper()
	evaluate[bool](b, "setTimeout(() => history.back()), true")
	b.sees(texts...)
}

const (
	wide, narrow = 1200, 375
	patience     = testkit.Patience
)

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	testkit.Must(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	testkit.Must(b.t, err)
	return result
}

// sees waits, past any page of progress, for one with the first text. That must have all of them.
func (b *tab) sees(texts ...string) {
	b.t.Helper()
	b.waitFor(`document.querySelector("#working") ? "" : document.body.innerText.replace(/\s+/g, " ")`, texts...)
}

// waitFor takes an error for a page that is on its way.
func (b *tab) waitFor(expression string, texts ...string) {
	b.t.Helper()
	var page string
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	poll := time.NewTicker(50 * time.Millisecond)
	defer poll.Stop()
	for ; ctx.Err() == nil; <-poll.C {
		if shown, err := chromedp.Run(ctx, chromedp.Evaluate[string](`document.readyState != "complete" ? "" : `+expression)); err == nil {
			page = shown
		}
		if strings.Contains(page, texts[0]) {
			break
		}
	}
	testkit.Contains(b.t, page, texts...)
}

func (b *tab) open(path string, texts ...string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.url + path))
	b.sees(texts...)
}

// click takes a CSS selector. The first of the texts must be new on the page that follows.
func (b *tab) click(selector string, texts ...string) {
	b.t.Helper()
	// The bar at the bottom of a list covers what is scrolled only just into view.
	evaluate[bool](b, "document.querySelector("+strconv.Quote(selector)+").scrollIntoView({block: 'center'}), true")
	b.do(chromedp.Click(chromedp.CSS(selector)))
	if len(texts) > 0 {
		b.sees(texts...)
	}
}

// fill types into the fields of these names, in place of what they have.
func (b *tab) fill(pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		field := "main [name=" + pairs[i] + "]"
		evaluate[bool](b, "document.querySelector("+strconv.Quote(field)+").value = '', true")
		b.do(chromedp.SendKeys(chromedp.CSS(field), pairs[i+1]))
	}
}

// screen checks that the page fits a phone and that every field has a label, and saves its pictures.
func (b *tab) screen(name string) {
	b.t.Helper()
	b.screenAt(name, "body")
}

// screenAt is screen, with pictures that begin at an element.
func (b *tab) screenAt(name, selector string) {
	b.t.Helper()
	testkit.Equal(b.t, name+": fields without a label", evaluate[string](b,
		`[...document.querySelectorAll("input:not([type=hidden]), textarea, select")].filter(f => !f.labels.length && !f.ariaLabel).map(f => f.name).join()`), "")
	for _, look := range []struct {
		width  int64
		scheme string
	}{{narrow, "dark"}, {wide, "light"}} {
		b.do(chromedp.EmulateViewport(look.width, 800), chromedp.Func(func(ctx context.Context, t *chromedp.Target) error {
			_, err := cdp.Call(ctx, t, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}})
			return err
		}))
		if over := evaluate[int](b, "document.querySelector("+strconv.Quote(selector)+").scrollIntoView(), document.documentElement.scrollWidth - innerWidth"); over > 0 {
			b.t.Errorf("%s is %d pixels too wide at %d", name, over, look.width)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
			testkit.Must(b.t, err)
			testkit.Must(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, look.width)), picture, 0o600))
		}
	}
}
