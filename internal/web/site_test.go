package web

import (
	"bytes"
	"context"
	"html"
	"io"
	"log/slog"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A site is the page on a test's database. Its requests go through no socket.
type site struct {
	testkit.DB
	*Server
	history *history.History
	t       *testing.T
	ahead   atomic.Int64 // how far its clock has been moved
}

// newSite has the sample data, with history on.
func newSite(t *testing.T) *site {
	dsn := sampleDSN(t)
	return openSite(t, dsn, dsn, "http://gm.test")
}

func sampleDSN(t *testing.T) string {
	dsn := buckettest.DSN(t)
	testkit.Must(t, sample.Fill(t.Context(), dsn))
	return dsn
}

// openSite lets the page reach the database by another way than the test does.
func openSite(t *testing.T, dsn, through, address string) *site {
	a, err := admin.Dial(t.Context(), admin.Config{DSN: through, Timeout: time.Minute})
	testkit.Must(t, err)
	testkit.Must(t, a.CheckTable(t.Context()))
	u, err := ParseURL(address)
	testkit.Must(t, err)
	s := &site{DB: testkit.Connect(t, dsn), t: t}
	s.history, err = a.OpenHistory(t.Context())
	testkit.Must(t, err)
	s.Server, err = New(Config{a, u, slog.New(slog.NewTextHandler(t.Output(), nil)), func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }})
	testkit.Must(t, err)
	t.Cleanup(func() {
		testkit.Must(t, s.Close(context.WithoutCancel(t.Context())))
		testkit.Must(t, a.Close())
	})
	return s
}

func (s *site) dump() string { return s.Text("SELECT * FROM data_buckets ORDER BY id") }

// value returns "" for an absent bucket.
func (s *site) value(client int, key string) string {
	return s.Text("SELECT value FROM data_buckets WHERE character_id = ? AND `key` = ?", client, key)
}

// A user is someone with a browser.
type user struct {
	*site
	header http.Header
}

func (s *site) stranger() user { return user{s, http.Header{}} }

func (s *site) signIn(name string, role staff.Role) user {
	s.t.Helper()
	link, err := s.roster.Add(s.t.Context(), name, role)
	testkit.Must(s.t, err)
	u := s.stranger()
	cookie, _, _ := strings.Cut(u.send("POST", SignInLink(s.URL, link), nil).header.Get("Set-Cookie"), ";")
	u.header.Set("Cookie", cookie)
	return u
}

// A reply is one response.
type reply struct {
	t             *testing.T
	address, body string
	status        int
	header        http.Header
}

func (u user) request(method, address, contentType string, body io.Reader) reply {
	address, _, _ = strings.Cut(address, "#")
	request := httptest.NewRequestWithContext(u.t.Context(), method, address, body)
	request.Header = u.header.Clone()
	request.Header.Set("Content-Type", contentType)
	recorder := httptest.NewRecorder()
	u.ServeHTTP(recorder, request)
	return reply{u.t, address, recorder.Body.String(), recorder.Code, recorder.Header()}
}

// send does not follow a redirect.
func (u user) send(method, address string, form url.Values) reply {
	return u.request(method, address, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
}

// follow does what a browser does with redirects and pages that show progress.
func (u user) follow(r reply) reply {
	for {
		switch {
		case r.status == http.StatusSeeOther:
			r = u.send("GET", r.header.Get("Location"), nil)
		case r.header.Get("Refresh") == "1":
			for _, c := range u.changes.current(time.Time{}) {
				testkit.Receive(u.t, "a change's work", c.state().ended)
			}
			r = u.send("GET", r.address, nil)
		default:
			return r
		}
	}
}

func (u user) get(address string) reply { return u.follow(u.send("GET", address, nil)) }

func fields(pairs ...string) url.Values {
	form := url.Values{"reason": {"petition 7"}}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i] == "reason" {
			form.Del("reason")
		}
		form.Add(pairs[i], pairs[i+1])
	}
	return form
}

// post sends a form, with a reason unless it has its own.
func (u user) post(address string, pairs ...string) reply {
	return u.follow(u.send("POST", address, fields(pairs...)))
}

func (u user) upload(content string, pairs ...string) reply {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name, values := range fields(pairs...) {
		testkit.Must(u.t, form.WriteField(name, values[0]))
	}
	file, err := form.CreateFormFile("file", "sheet.csv")
	testkit.Must(u.t, err)
	_, err = io.WriteString(file, content)
	testkit.Must(u.t, err)
	testkit.Must(u.t, form.Close())
	return u.follow(u.request("POST", "/many?how=file", form.FormDataContentType(), &body))
}

// edit opens a form, and sends it.
func (u user) edit(address string, pairs ...string) reply {
	u.t.Helper()
	return u.post(u.get(address).is(http.StatusOK).action(), pairs...)
}

func (u user) apply(preview reply) reply {
	u.t.Helper()
	return u.post(preview.is(http.StatusOK, "Nothing has been changed yet").action())
}

var markup = regexp.MustCompile(`(<[^>]*>|\s)+`)

// text is what a reader sees, with single spaces.
func (r reply) text() string { return html.UnescapeString(markup.ReplaceAllString(r.body, " ")) }

func (r reply) is(status int, texts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: status %d, want %d\n%s", r.address, r.status, status, r.text())
	}
	testkit.Contains(r.t, r.text(), texts...)
	return r
}

func (r reply) shows(texts ...string) reply {
	r.t.Helper()
	return r.is(http.StatusOK, texts...)
}

func (r reply) lacks(text string) reply {
	r.t.Helper()
	if strings.Contains(r.text(), text) {
		r.t.Fatalf("%s has %q:\n%s", r.address, text, r.text())
	}
	return r
}

// findAll returns the group of a pattern in the HTML, at each match.
func (r reply) findAll(pattern string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.body, -1) {
		found = append(found, html.UnescapeString(m[1]))
	}
	return found
}

func (r reply) find(pattern string) string {
	r.t.Helper()
	found := r.findAll(pattern)
	if len(found) == 0 {
		r.t.Fatalf("%s has no %s:\n%s", r.address, pattern, r.body)
	}
	return found[0]
}

// action is the address to which the screen's form is sent.
func (r reply) action() string {
	r.t.Helper()
	return r.find(`method="post" action="(.*?)"`)
}

// ticks are the names of the checkboxes of a list's records.
func (r reply) ticks() []string { return r.findAll(`name="(tick-\d+)"`) }

// press sends a list's form as it stands, with some more fields, by the button with a text.
func (u user) press(list reply, button string, pairs ...string) reply {
	u.t.Helper()
	for _, name := range list.findAll(`name="(tick-\d+)"[^>]* checked`) {
		pairs = append(pairs, name, "on")
	}
	for _, name := range []string{"ticked", "who", "since", "until"} {
		if shown := list.findAll(`name="` + name + `" value="(.*?)"`); len(shown) > 0 {
			pairs = append(pairs, name, shown[0])
		}
	}
	tag := list.find(`(<button[^>]*>)` + button)
	if m := regexp.MustCompile(`name="(\w+)"(?: value="(.*?)")?`).FindStringSubmatch(tag); m != nil {
		pairs = append(pairs, m[1], m[2])
	}
	return u.post(list.action(), pairs...)
}
