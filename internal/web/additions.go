package web

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

// Adding to all holders is the one change that no bucket's state can hold back: sent
// twice, it adds twice. So its form says when it was opened, and it is refused if
// anyone has added to the key since. That time is in the form's address, as "opened",
// for the reason that seal gives.

// additions remember the last addition to each key, also with history off.
type additions struct {
	since time.Time // they know of none before

	mu   sync.Mutex
	last map[string]lastAddition
}

type lastAddition struct {
	deed  string    // as in "Aria has applied …"
	ended time.Time // never, while it is at work
}

// An addition is one that a form asks for.
type addition struct {
	all    *additions
	key    string // in one spelling
	opened time.Time
}

// addition takes a form that does not say when it was opened for an old one.
func (v *visit) addition(key string) *addition {
	opened, _ := time.Parse(time.RFC3339Nano, v.text("opened"))
	return &addition{&v.additions, strings.ToLower(strings.TrimRight(key, " ")), opened}
}

// check returns a mistake if another addition has come first.
func (a *addition) check() error {
	a.all.mu.Lock()
	defer a.all.mu.Unlock()
	return a.checkLocked()
}

func (a *addition) checkLocked() error {
	if last := a.all.last[a.key]; last.ended.After(a.opened) {
		return mistake("Since the form was opened, %s. To add more on top of that, preview again.", last.deed)
	}
	if a.all.since.After(a.opened) {
		return mistake("The page’s program was restarted after the form was opened. Unless this addition is under Operations already, preview again.")
	}
	return nil
}

// begin is check, and then holds other additions back. Call end with the outcome. A nil addition is any other change.
func (a *addition) begin(title, by string) (end func(time.Time, admin.Result, error), err error) {
	if a == nil {
		return func(time.Time, admin.Result, error) {}, nil
	}
	a.all.mu.Lock()
	defer a.all.mu.Unlock()
	if err := a.checkLocked(); err != nil {
		return nil, err
	}
	before := a.all.last[a.key]
	deed := func(verb string) string { return by + " " + verb + " “" + title + "”" }
	a.all.last[a.key] = lastAddition{deed("has begun"), never}
	return func(now time.Time, r admin.Result, err error) {
		a.all.mu.Lock()
		defer a.all.mu.Unlock()
		switch {
		case r.Total() == 0 && !inDoubt(err):
			a.all.last[a.key] = before
		case err != nil:
			a.all.last[a.key] = lastAddition{deed("may have applied some or all of"), now}
		default:
			a.all.last[a.key] = lastAddition{deed("has applied"), now}
		}
	}, nil
}

// inDoubt reports whether a change that ended with an error may have written more than its result says.
func inDoubt(err error) bool {
	return errors.Is(err, databucket.ErrUnknownOutcome) || databaseIsAway(err)
}
