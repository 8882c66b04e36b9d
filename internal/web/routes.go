package web

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/databucket/databucket/internal/staff"
)

// A route is an address, and the least role that may use it. A route for a
// repairer also checks whose buckets are changed: see subject.needs. Each form is
// sent to the address that shows it, so whatever is in the address bar can be passed on.
type route struct {
	pattern string
	role    staff.Role
	serve   func(*visit) error
}

var routes = []route{
	{"GET /static/{file}", staff.Stranger, (*visit).static},
	{"GET /signin/{link}", staff.Stranger, (*visit).showLink},
	{"POST /signin/{link}", staff.Stranger, (*visit).signIn},
	{"GET /signout", staff.Viewer, (*visit).showSignOut},
	{"POST /signout", staff.Viewer, (*visit).signOut},

	{"GET /{$}", staff.Viewer, (*visit).search},
	{"GET /player/{who}", staff.Viewer, (*visit).player},
	{"GET /scope/{scope}", staff.Viewer, (*visit).scope},
	{"GET /key", staff.Viewer, (*visit).key},
	{"GET /value", staff.Viewer, (*visit).wholeBucket},
	{"GET /record/{id}", staff.Viewer, (*visit).wholeRecord},
	{"GET /span", staff.Viewer, (*visit).span},
	{"GET /timeline", staff.Viewer, (*visit).timeline},
	{"GET /operations", staff.Viewer, (*visit).operations},
	{"GET /activity", staff.Viewer, (*visit).showActivity},
	{"GET /health", staff.Viewer, (*visit).showHealth},
	{"GET /buckets.csv", staff.Viewer, (*visit).bucketsCSV},
	{"GET /search.csv", staff.Viewer, (*visit).searchCSV},
	{"GET /timeline.csv", staff.Viewer, (*visit).timelineCSV},
	{"GET /operations.csv", staff.Viewer, (*visit).operationsCSV},
	{"GET /left.csv", staff.Viewer, (*visit).leftCSV},
	{"GET /health.csv", staff.Viewer, (*visit).healthCSV},
	{"GET /changes/{id}", staff.Viewer, (*visit).showChange},
	{"GET /changes/{id}/rows.csv", staff.Viewer, (*visit).changeCSV},

	{"GET /edit", staff.Repairer, (*visit).showEdit},
	{"POST /edit", staff.Repairer, (*visit).planEdit},
	{"POST /timeline", staff.Repairer, (*visit).planUndo},
	{"POST /span", staff.Repairer, (*visit).planSpan},
	{"GET /restore", staff.Repairer, (*visit).showRestore},
	{"POST /restore", staff.Repairer, (*visit).planRestore},
	{"POST /changes/{id}", staff.Repairer, (*visit).applyChange},

	{"GET /many", staff.Admin, (*visit).showMany},
	{"POST /many", staff.Admin, (*visit).planMany},
	{"GET /everyone", staff.Admin, (*visit).showEveryone},
	{"POST /everyone", staff.Admin, (*visit).planEveryone},
	{"GET /erase", staff.Admin, (*visit).showErase},
	{"POST /erase", staff.Admin, (*visit).planErase},

	{"/", staff.Viewer, func(*visit) error { return notFound("There is no such page", "Check the address, or search.") }},
}

// guard is the only way to a route's function.
func (s *Server) guard(to route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := s.newVisit(w, r)
		var err error
		if to.role != staff.Stranger {
			err = v.identify()
		}
		if err == nil {
			err = v.require(to.role)
		}
		if err == nil {
			err = v.readForm()
		}
		if err == nil {
			err = to.serve(v)
		}
		if err != nil {
			v.fail(err)
		}
	})
}

var errSignedOut = problem{http.StatusUnauthorized, "You are not signed in",
	"Open your sign-in link, and then come back to this address. If you have none, ask your server's operator for one."}

func (v *visit) identify() error {
	cookie, err := v.r.Cookie(v.sessionCookie("").Name)
	if err != nil {
		return errSignedOut
	}
	v.member, err = v.roster.BySession(v.ctx, cookie.Value)
	if errors.Is(err, staff.ErrBadSecret) {
		return errSignedOut
	}
	if err == nil {
		v.history, err = v.Admin.OpenHistory(v.ctx)
	}
	return err
}

func (v *visit) require(role staff.Role) error {
	if v.member.Role >= role {
		return nil
	}
	return problem{http.StatusForbidden, fmt.Sprintf("That needs the %s role", role), fmt.Sprintf("Your role is %s. A viewer reads. A repairer changes one player. "+
		"An admin changes many players and other globals, and may erase. Send this page's address to someone who has the role.", v.member.Role)}
}
