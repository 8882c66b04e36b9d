package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for readers' zones, on hosts that have no database of them

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/when"
)

// A visit is one request.
type visit struct {
	*Server
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
	history *history.History // nil for a stranger
	member  staff.Member     // zero for a stranger
	now     time.Time        // in the reader's zone
	form    url.Values       // the address's query, and a POST's fields
	// mistake is what was wrong with the form that is being shown again.
	mistake string
}

func (s *Server) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	v := &visit{Server: s, w: w, r: r, ctx: r.Context(), now: s.Now().UTC()}
	if cookie, err := r.Cookie("databucket_zone"); err == nil { // from page.js
		if zone, err := time.LoadLocation(cookie.Value); err == nil {
			v.now = v.now.In(zone)
		}
	}
	return v
}

var errTooLarge = problem{http.StatusRequestEntityTooLarge, "That is too much to send",
	fmt.Sprintf("A form takes %d MB, and a file %d MB. Nothing was changed. Go back, and send it in parts.", maxForm>>20, maxUpload>>20)}

func (v *visit) readForm() error {
	limit := int64(maxForm)
	if v.r.Pattern == "POST /many" && v.r.URL.Query().Get("how") == "file" {
		limit += maxUpload
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit)
	err := v.r.ParseForm()
	if err == nil {
		err = v.r.ParseMultipartForm(limit)
	}
	v.form = v.r.Form
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return mistake("The address or form could not be read: %v", err)
	}
	v.loadDraft()
	return nil
}

// text returns a field in which spaces at the ends mean nothing.
func (v *visit) text(field string) string { return strings.TrimSpace(v.form.Get(field)) }

// id returns a field that holds the id of a record or an operation, or 0 if it is empty.
func (v *visit) id(field string) (int64, error) {
	if v.text(field) == "" {
		return 0, nil
	}
	return parseID(v.text(field))
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, mistake("%q is no id. An id is a whole number above 0.", text)
	}
	return id, nil
}

// instant returns a field that holds a time, or the zero time if it is empty.
func (v *visit) instant(field string) (time.Time, error) {
	if v.text(field) == "" {
		return time.Time{}, nil
	}
	t, err := when.Parse(v.text(field), v.now)
	if err != nil {
		return t, mistake("%v", err)
	}
	return t, nil
}

// to returns the address of a path, with those pairs of fields and values that are not empty.
func (s *Server) to(path string, pairs ...string) string {
	return s.with(path, url.Values{}, pairs...)
}

// with is to, starting from a query. An empty value takes its field away. What a
// reader had typed into a form stays behind.
func (s *Server) with(path string, from url.Values, pairs ...string) string {
	query := url.Values{}
	for field, values := range from {
		if len(values) > 0 && values[0] != "" && field != "draft" && !slices.Contains(carriedFields, field) {
			query[field] = values
		}
	}
	for i := 0; i < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	// A query may hold colons, and an address in a chat reads better with them.
	return (&url.URL{Path: s.URL.Path + path, RawQuery: strings.ReplaceAll(query.Encode(), "%3A", ":")}).String()
}

// here returns this page's address, with some fields changed.
func (v *visit) here(pairs ...string) string { return v.with(v.r.URL.Path, v.r.URL.Query(), pairs...) }

func (v *visit) redirect(address string) error {
	http.Redirect(v.w, v.r, address, http.StatusSeeOther)
	return nil
}
