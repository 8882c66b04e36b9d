package browser

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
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
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/web"
)

var screenshots = flag.String("screenshots", "", "save a picture of every screen, wide and light, and narrow and dark, in this folder")

func TestMain(m *testing.M) { os.Exit(buckettest.Run(m)) }

// A tab is Chromium on the page, which has a database with the sample data.
type tab struct {
	testkit.DB
	t     *testing.T
	ctx   context.Context
	admin *admin.Admin
	url   string
	link  string // that signs in an admin
}

func newTab(t *testing.T) *tab {
	dsn := buckettest.DSN(t)
	testkit.Must(t, sample.Fill(t.Context(), dsn))
	a, err := admin.Open(t.Context(), admin.Config{DSN: dsn, Timeout: time.Minute})
	testkit.Must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	address, err := web.ParseURL("http://" + listener.Addr().String())
	testkit.Must(t, err)
	server, err := web.New(web.Config{Admin: a, URL: address, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Now: time.Now})
	testkit.Must(t, err)
	served := make(chan error)
	go func() { served <- server.Serve(t.Context(), listener) }()
	t.Cleanup(func() {
		testkit.Must(t, <-served)
		testkit.Must(t, a.Close())
	})
	secret, err := staff.New(a.DB, time.Now).Add(t.Context(), "Aria", staff.Admin)
	testkit.Must(t, err)

	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Env("TZ=Europe/Berlin"))
	if os.Geteuid() == 0 { // Chromium refuses to start otherwise
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stopBrowser() })
	testkit.Must(t, chromedp.Do(ctx, chromedp.EmulateViewport(wide, 800)))
	return &tab{testkit.Connect(t, dsn), t, ctx, a, address.String(), web.SignInLink(address, secret)}
}

const (
	wide, narrow = 1200, 375
	patience     = time.Minute
)

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	testkit.Must(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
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
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		page, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState != "complete" ? "" : `+expression))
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
		if over := evaluate[int](b, "scrollTo(0, 0), document.documentElement.scrollWidth - innerWidth"); over > 0 {
			b.t.Errorf("%s is %d pixels too wide at %d", name, over, look.width)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
			testkit.Must(b.t, err)
			testkit.Must(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, look.width)), picture, 0o600))
		}
	}
}
