package browser

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/web"
)

// A site is the page on a port of its own.
type site struct {
	testkit.DB
	admin   *admin.Admin
	history *history.History
	server  *web.Server
	url     string // the public one
	listen  string
	// answering, if it is set, is called when a request has been served and before the browser has the answer.
	answering atomic.Pointer[func(*http.Request)]
}

func sampleData(t *testing.T) testkit.DB {
	dsn := buckettest.DSN(t)
	testkit.Must(t, sample.Fill(t.Context(), dsn))
	return testkit.Connect(t, dsn)
}

func listen(t *testing.T) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	return listener
}

func connect(t *testing.T, dsn string) *admin.Admin {
	a, err := admin.Dial(t.Context(), admin.Config{DSN: dsn, Timeout: patience})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, a.Close()) })
	return a
}

// newSite serves a database, which the page reaches by a DSN of its own.
func newSite(t *testing.T, db testkit.DB, dsn string) *site {
	listener := listen(t)
	return newSiteAt(t, db, dsn, listener, "http://"+listener.Addr().String())
}

func newSiteAt(t *testing.T, db testkit.DB, dsn string, listener net.Listener, url string) *site {
	address, err := web.ParseURL(url)
	testkit.Must(t, err)
	s := &site{DB: db, admin: connect(t, db.DSN), url: url, listen: listener.Addr().String()}
	s.history, err = s.admin.OpenHistory(t.Context())
	testkit.Must(t, err)
	s.server, err = web.New(web.Config{Admin: connect(t, dsn), URL: address, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Now: time.Now})
	testkit.Must(t, err)
	front := &httptest.Server{Listener: listener, Config: &http.Server{Handler: s, ReadHeaderTimeout: patience}}
	front.Start()
	t.Cleanup(func() {
		front.Close()
		testkit.Must(t, s.server.Close(context.WithoutCancel(t.Context())))
	})
	return s
}

// ServeHTTP relies on a redirect staying in the server's buffer until it returns.
func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.server.ServeHTTP(w, r)
	if answering := s.answering.Load(); answering != nil {
		(*answering)(r)
	}
}

// link adds a member, and returns their sign-in link.
func (s *site) link(t *testing.T, name string, role staff.Role) string {
	secret, err := s.admin.Roster(time.Now).Add(t.Context(), name, role)
	testkit.Must(t, err)
	return web.SignInLink(s.server.URL, secret)
}
