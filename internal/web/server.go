// Package web is the page for game masters: forms and tables on top of
// internal/admin, rendered on the server. See docs/page.md.
//
// Start at routes.go. Every write takes the same way, through change.go: a form
// makes a plan, the plan is shown, and that same plan is applied once.
package web

import (
	"context"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/words"
)

// A Config says what to serve.
type Config struct {
	Admin *admin.Admin
	URL   *url.URL // from ParseURL
	Log   *slog.Logger
	Now   func() time.Time
}

// A Server is the page, as an http.Handler. Close it.
type Server struct {
	Config
	roster    *staff.Roster
	templates map[string]*template.Template
	handler   http.Handler
	work      *background
	changes   changes
	additions additions
	health    shared[[]admin.Finding]
	surveys   [len(surveyRanges)]shared[history.Survey]
	keyEnds   admin.KeyEnds
}

// ParseURL reads the address at which people reach the page. It may have a path.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "" {
		return nil, errors.New("want the page's public address, such as https://gm.example.org or https://example.org/buckets")
	}
	return u, nil
}

// SignInLink is the address that signs in with a link's secret.
func SignInLink(page *url.URL, secret string) string { return page.String() + signInPath + secret }

// New does no I/O.
func New(config Config) (*Server, error) {
	s := &Server{Config: config, roster: config.Admin.Roster(config.Now)}
	s.additions.since, s.additions.last = config.Now(), map[string]lastAddition{}
	var err error
	if s.templates, err = s.parseTemplates(); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	for _, r := range routes {
		mux.Handle(r.pattern, s.guard(r))
	}
	protection := http.NewCrossOriginProtection()
	// A reverse proxy may send another Host than the one that the browser knows.
	if err := protection.AddTrustedOrigin(s.URL.Scheme + "://" + strings.ToLower(s.URL.Host)); err != nil {
		return nil, err
	}
	protection.SetDenyHandler(s.always(problem{http.StatusForbidden, "That form came from another site", "Nothing was changed. Open the page itself, and try again. " +
		"If you did, your server's operator must give `databucket serve` the page's public address as `--url`."}))
	s.handler = protection.Handler(mux)
	s.work = newBackground()
	return s, nil
}

const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	if own := s.ownPath(r.URL.Path); own != r.URL.Path {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = own, ""
	}
	if strings.Index(r.URL.Path, signInPath) > 0 { // a link under a path that our URL lacks
		s.always(errWrongURL).ServeHTTP(w, r)
		return
	}
	s.handler.ServeHTTP(w, r)
}

// ownPath returns a request's path as the routes spell it. Some proxies pass the
// URL's path on, some take it off, and some leave a second slash in its place,
// for which the mux would redirect to an address outside the URL.
func (s *Server) ownPath(requested string) string {
	requested = path.Clean("/" + requested)
	if rest, ok := strings.CutPrefix(requested+"/", s.URL.Path+"/"); ok {
		return path.Clean("/" + rest)
	}
	return requested
}

// always answers anyone with a problem.
func (s *Server) always(p problem) http.Handler {
	return s.guard(route{serve: func(*visit) error { return p }})
}

// grace is how long Serve lets requests, and changes that are being applied, finish.
const grace = 30 * time.Second

// Serve answers on a listener until ctx ends, and then closes the server.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, WriteTimeout: 10 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		err = errors.Join(err, server.Close())
	}
	return errors.Join(err, s.Close(ctx))
}

// Close waits for the changes that are being applied. If ctx ends first, it
// stops them and says so.
func (s *Server) Close(ctx context.Context) error {
	stopped := s.changes.await(ctx)
	s.work.stop()
	s.changes.forget(func(*change) bool { return true })
	if stopped > 0 {
		return fmt.Errorf("stopped %s before the end; `history operations` shows what was written", words.Count(int64(stopped), "change"))
	}
	return nil
}
