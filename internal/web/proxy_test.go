package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
)

func TestALinkForAnotherURLIsNotUsedUp(t *testing.T) {
	t.Parallel()
	dsn := buckettest.DSN(t)
	for i, c := range []struct {
		served, shown, passed string // serve's URL, the browser's, and the path that the proxy leaves
		status                int
	}{
		{"http://127.0.0.1:8080", "https://gm.test", "", http.StatusNotFound}, // its cookie would not be Secure
		{"https://gm.test", "http://gm.test", "", http.StatusNotFound},
		{"https://gm.test", "https://gm.test/gm", "", http.StatusNotFound},
		{"https://gm.test", "https://gm.test/gm", "/gm", http.StatusNotFound},
		{"https://gm.test/gm", "https://gm.test", "", http.StatusNotFound},
		{"https://gm.test/gm", "https://gm.test/gm", "", http.StatusSeeOther},
		{"https://gm.test/gm", "https://gm.test/gm", "/gm", http.StatusSeeOther},
		{"http://127.0.0.1:8080", "http://localhost:9000", "", http.StatusSeeOther},
	} {
		u := openSite(t, dsn, dsn, c.served).stranger()
		secret, err := u.roster.Add(t.Context(), fmt.Sprint("Aria", i), staff.Admin)
		testkit.Must(t, err)
		u.header.Set("Referer", c.shown+signInPath+secret)
		r := u.send("POST", c.passed+signInPath+secret, nil).is(c.status)
		if c.status != http.StatusSeeOther {
			r.is(c.status, "another address", "--url")
			u.get(signInPath + secret).shows("Sign in as Aria")
		}
	}
}

func TestADownloadThatIsCutIsNeverTakenForWhole(t *testing.T) {
	t.Parallel()
	dsn := sampleDSN(t)
	tap := wiretap.New(t, dsn)
	s := openSite(t, dsn, tap.DSN, "http://gm.test")
	vela := s.signIn("Vela", staff.Viewer)
	s.Do("INSERT INTO data_buckets (character_id, `key`, value) SELECT 5000, CONCAT('k', n), n FROM " + testkit.Numbers(3))
	s.Do("INSERT INTO data_buckets (character_id, `key`, value) SELECT 987654321, CONCAT('k', n), n FROM " + testkit.Numbers(3))
	fetch := func(minor int, cut bool) (recorder *httptest.ResponseRecorder, aborted any) {
		request := httptest.NewRequestWithContext(t.Context(), "GET", "/buckets.csv?of=client:*", nil)
		request.Header, request.ProtoMinor, recorder = vela.header, minor, httptest.NewRecorder()
		if cut {
			trap := tap.HoldRequest("987654321") // the last owner's name is asked for, with more of their rows to come
			go func() {
				<-trap.Caught()
				tap.SetDown(true)
				trap.Release()
			}()
			defer tap.SetDown(false)
		}
		defer func() { aborted = recover() }()
		s.ServeHTTP(recorder, request)
		return recorder, nil
	}
	streamed, _ := fetch(1, false)
	whole, _ := fetch(0, false)
	testkit.Contains(t, whole.Body.String(), "client:987654321,,k999")
	testkit.Equal(t, "the file over HTTP/1.0", whole.Body.String(), streamed.Body.String())
	testkit.Equal(t, "its length", whole.Header().Get("Content-Length"), fmt.Sprint(whole.Body.Len()))

	_, aborted := fetch(1, true)
	testkit.Equal[any](t, "a cut over HTTP/1.1", aborted, http.ErrAbortHandler)
	page, _ := fetch(0, true)
	testkit.Equal(t, "a cut over HTTP/1.0", page.Code, http.StatusServiceUnavailable)
	testkit.Equal(t, "it has rows", strings.Contains(page.Body.String(), "client:5000"), false)
}
