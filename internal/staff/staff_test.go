package staff

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func newRoster(t *testing.T) (*Roster, testkit.DB, *testkit.Clock) {
	db, clock := testkit.Empty(t), new(testkit.Clock)
	pool, _, err := sqlconn.Dial(t.Context(), sqlconn.Config{DSN: db.DSN, MaxConns: 4, Timeout: time.Minute})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, pool.Close()) })
	return New(pool.NewClient(), clock.Now), db, clock
}

func TestALinkWorksOnce(t *testing.T) {
	t.Parallel()
	r, db, _ := newRoster(t)
	link, err := r.Add(t.Context(), "Aria", Repairer)
	testkit.Must(t, err)
	_, err = r.BySession(t.Context(), link)
	testkit.Is(t, err, ErrBadSecret)

	var wins atomic.Int32
	var session string
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if s, err := r.SignIn(t.Context(), link, ""); err == nil && wins.Add(1) == 1 {
				session = s
			} else if !errors.Is(err, ErrBadSecret) {
				t.Errorf("a second sign-in: %v", err)
			}
		})
	}
	group.Wait()
	m, err := r.BySession(t.Context(), session)
	testkit.Must(t, err)
	testkit.Equal(t, "the member", m.Name+" "+m.Role.String(), "Aria repairer")
	testkit.Equal(t, "signed in", m.SignedIn.Unix(), testkit.Epoch)
	_, err = r.SignIn(t.Context(), session, "")
	testkit.Is(t, err, ErrBadSecret)
	testkit.Equal(t, "what is stored", db.Text("SELECT hash FROM databucket_staff_secrets"), db.Text("SELECT SHA2(?, 256)", session))
}

func TestSecretsEnd(t *testing.T) {
	t.Parallel()
	r, _, clock := newRoster(t)
	ctx := t.Context()
	must := func(secret string, err error) string {
		t.Helper()
		testkit.Must(t, err)
		return secret
	}
	works := func(what string, want bool) func(Member, error) {
		return func(_ Member, err error) {
			t.Helper()
			testkit.Equal(t, what+" works", err == nil, want)
			testkit.Equal(t, what+" is refused", errors.Is(err, ErrBadSecret), !want)
		}
	}
	works("a session before there is a table", false)(r.BySession(ctx, "x"))
	first := must(r.Add(ctx, "Aria", Admin))
	second := must(r.NewLink(ctx, "aria"))
	works("a replaced link", false)(r.ByLink(ctx, first))
	clock.Advance(LinkLifetime)
	works("a link in its last second", true)(r.ByLink(ctx, second))
	clock.Advance(time.Second)
	works("an old link", false)(r.ByLink(ctx, second))

	signIn := func() string { return must(r.SignIn(ctx, must(r.NewLink(ctx, "Aria")), "")) }
	phone, desk := signIn(), signIn()
	testkit.Must(t, r.SignOut(ctx, phone))
	works("a session that has signed out", false)(r.BySession(ctx, phone))
	works("the other session", true)(r.BySession(ctx, desk))
	clock.Advance(SessionLifetime + time.Second)
	works("an old session", false)(r.BySession(ctx, desk))

	session, link := signIn(), must(r.NewLink(ctx, "Aria"))
	testkit.Must(t, r.Remove(ctx, "Aria"))
	must(r.Add(ctx, "Aria", Viewer))
	works("a removed member's session", false)(r.BySession(ctx, session))
	works("a removed member's link", false)(r.ByLink(ctx, link))
}

func TestBadNamesAndRoles(t *testing.T) {
	t.Parallel()
	r, _, _ := newRoster(t)
	testkit.Is(t, r.Remove(t.Context(), "Aria"), ErrNoMember, "Aria")
	_, err := r.Add(t.Context(), "Aria", Viewer)
	testkit.Must(t, err)
	for name, want := range map[string]string{"ARIA": "already", "": "1 to 64", strings.Repeat("é", 65): "has 65", "a\x1b[0m": "cannot be shown", "Bo" + " ": "space"} {
		_, err := r.Add(t.Context(), name, Admin)
		testkit.Fails(t, err, want)
	}
	_, err = r.NewLink(t.Context(), "Bo")
	testkit.Is(t, err, ErrNoMember, "Bo")
	members, err := r.List(t.Context())
	testkit.Must(t, err)
	testkit.Equal(t, "members", len(members), 1)
	testkit.Equal(t, "the role", members[0].Role, Viewer)
	for _, text := range []string{"", "stranger", "root"} {
		_, err := ParseRole(text)
		testkit.Fails(t, err, "viewer, repairer or admin")
	}
}

func TestOneAttemptSentManyTimesIsOneSession(t *testing.T) {
	t.Parallel()
	r, db, _ := newRoster(t)
	link, err := r.Add(t.Context(), "Aria", Repairer)
	testkit.Must(t, err)
	sessions := make([]string, 4)
	var group sync.WaitGroup
	for i := range sessions {
		group.Go(func() { sessions[i], _ = r.SignIn(t.Context(), link, "form") })
	}
	group.Wait()
	for _, session := range sessions {
		testkit.Equal(t, "what is stored", db.Text("SELECT hash FROM databucket_staff_secrets"), hash(session))
	}
}

func TestNamesThatDifferInAnEmojiAreTwo(t *testing.T) {
	t.Parallel()
	for _, collation := range []string{nameCollation, "utf8mb4_general_ci"} {
		r, db, _ := newRoster(t)
		_, err := r.Add(t.Context(), "Aria 🐶", Viewer)
		testkit.Must(t, err)
		db.Do("ALTER TABLE databucket_staff MODIFY name varchar(64) COLLATE " + collation + " NOT NULL")
		testkit.Is(t, r.Remove(t.Context(), "Aria 🐱"), ErrNoMember)
		_, err = r.Add(t.Context(), "Aria 🐱", Admin)
		testkit.Must(t, err)
		_, err = r.Add(t.Context(), "ARIA 🐱", Admin)
		testkit.Fails(t, err, "already")
		testkit.Must(t, r.Remove(t.Context(), "aria 🐶"))
		testkit.Equal(t, "who is left", db.Text("SELECT name, role FROM databucket_staff"), "Aria 🐱|admin")
	}
}
