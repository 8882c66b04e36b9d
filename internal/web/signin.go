package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/databucket/databucket/internal/staff"
)

// sessionCookie is Lax and not Strict, so that an address in a chat opens signed in.
func (s *Server) sessionCookie(secret string) *http.Cookie {
	cookie := &http.Cookie{
		Name: "databucket_session", Value: secret, Path: cmp.Or(s.URL.EscapedPath(), "/"), MaxAge: int(staff.SessionLifetime.Seconds()),
		HttpOnly: true, Secure: s.URL.Scheme == "https", SameSite: http.SameSiteLaxMode,
	}
	if port := s.URL.Port(); port != "" { // all the ports of a host share their cookies
		cookie.Name += "_" + port
	}
	if cookie.Secure && cookie.Path == "/" {
		cookie.Name = "__Host-" + cookie.Name // which another host of the domain cannot set
	}
	return cookie
}

func explainLink(err error) error {
	if errors.Is(err, staff.ErrBadSecret) {
		return problem{http.StatusGone, "This link no longer works", "A sign-in link works once, and for one day. Ask your server's operator for a new one."}
	}
	return err
}

// showLink uses nothing up, because chat programs fetch the links that they show.
func (v *visit) showLink() error {
	member, err := v.roster.ByLink(v.ctx, v.r.PathValue("link"))
	if err != nil {
		return explainLink(err)
	}
	return v.render("signin", "Sign in", struct {
		staff.Member
		Attempt string
	}{member, rand.Text()})
}

const signInPath = "/signin/"

var errWrongURL = problem{http.StatusNotFound, "This page is set up for another address",
	"Your link has not been used up. Your server's operator must give `databucket serve` the same `--url` as the link was made with."}

// fitsURL reports whether the browser has the link under our URL's scheme and path, as far
// as it says. The session's cookie and every address depend on those, and not on the host.
func (v *visit) fitsURL() bool {
	shown, err := url.Parse(v.r.Referer())
	if err != nil {
		return true
	}
	base, isLink := strings.CutSuffix(shown.Path, v.r.URL.Path)
	return !isLink || shown.Scheme == v.URL.Scheme && base == v.URL.Path
}

func (v *visit) signIn() error {
	if !v.fitsURL() {
		return errWrongURL
	}
	session, err := v.roster.SignIn(v.ctx, v.r.PathValue("link"), v.text("attempt"))
	if errors.Is(err, staff.ErrBadSecret) && v.identify() == nil { // in another tab
		return v.redirect(v.to("/"))
	}
	if err != nil {
		return explainLink(err)
	}
	http.SetCookie(v.w, v.sessionCookie(session))
	return v.redirect(v.to("/"))
}

func (v *visit) showSignOut() error { return v.render("signout", "Sign out", nil) }

func (v *visit) signOut() error {
	expired := v.sessionCookie("")
	expired.MaxAge = -1
	cookie, err := v.r.Cookie(expired.Name)
	if err == nil {
		err = v.roster.SignOut(v.ctx, cookie.Value)
	}
	if err != nil {
		return err
	}
	http.SetCookie(v.w, expired)
	return v.redirect(v.to("/"))
}
