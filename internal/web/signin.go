package web

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/databucket/databucket/internal/staff"
)

// sessionCookie is Lax and not Strict, so that an address in a chat opens signed in.
func (s *Server) sessionCookie(secret string) *http.Cookie {
	cookie := &http.Cookie{
		Name: "databucket_session", Value: secret, Path: cmp.Or(s.URL.EscapedPath(), "/"), MaxAge: int(staff.SessionLifetime.Seconds()),
		HttpOnly: true, Secure: s.URL.Scheme == "https", SameSite: http.SameSiteLaxMode,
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
	return v.render("signin", "Sign in", member)
}

func (v *visit) signIn() error {
	session, err := v.roster.SignIn(v.ctx, v.r.PathValue("link"))
	if errors.Is(err, staff.ErrBadSecret) && v.identify() == nil { // the button was pressed twice
		return v.redirect(v.to("/"))
	}
	if err != nil {
		return explainLink(err)
	}
	http.SetCookie(v.w, v.sessionCookie(session))
	return v.redirect(v.to("/"))
}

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
