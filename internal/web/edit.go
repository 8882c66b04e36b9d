package web

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/when"
)

// An editing is the bucket that the edit form is about, as it is now.
type editing struct {
	About          subject
	Scope          databucket.Scope
	Key            string
	Nested         bool
	Adding, Delete bool
	Now            history.State
}

// readEditing takes an existing key from the address, where a browser alters no
// byte of it. A new key is typed, and its dots nest as they do in the game.
func (v *visit) readEditing() (e editing, err error) {
	if e.About, err = v.changeable(); err != nil {
		return e, err
	}
	e.Key, e.Nested, e.Delete = v.form.Get("key"), v.text("nested") != "", v.text("delete") != ""
	if e.Adding = e.Key == ""; e.Adding {
		e.Key, e.Nested, e.Delete = v.text("new"), true, false
	}
	if e.Scope = e.About.Scope; e.About.Player != nil {
		e.Scope = e.About.Player.Client
	}
	if text := v.text("scope"); text != "" {
		if e.Scope, err = databucket.ParseScope(text); err != nil {
			return e, mistake("%s", describe(err))
		}
	}
	if e.Key == "" {
		return e, nil
	}
	e.Now, err = v.lookUp(e.Scope, e.Key, e.Nested)
	return e, err
}

func (v *visit) lookUp(scope databucket.Scope, key string, nested bool) (history.State, error) {
	now, err := v.Admin.Lookup(v.ctx, scope, key, nested)
	return now, blameInput(err)
}

// seal stands for the value and the expiry that a form showed. It is in the form's
// address, as "was". After Back a browser loads that address again and puts the
// old text into it, and a hidden field would vouch for a value that nobody has seen.
func seal(s history.State) string {
	if !s.Exists {
		return "absent"
	}
	sum := sha256.Sum256([]byte(exactly(s.Expires) + " " + s.Value))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// conflicts reports whether the bucket is not as the form showed it. Adding a key
// that is free never conflicts: what the form showed was of a key that was tried before.
func (e editing) conflicts(was string) bool {
	return was != seal(e.Now) && (e.Now.Exists || !e.Adding)
}

func (v *visit) showEdit() error {
	e, err := v.readEditing()
	if _, isMistake := asMistake(err); err != nil && (!isMistake || !e.Adding) { // a new key may be the mistake that is being shown
		return err
	}
	was := v.text("was")
	if was == "" && v.r.Method == http.MethodGet {
		return v.redirect(v.here("was", seal(e.Now)))
	}
	screen := struct {
		editing
		Owner          owner
		Owners         []choice
		Value, Shown   string
		Conflict       bool
		Expires        *moment
		Action, Afresh string
	}{editing: e, Value: asTyped(e.Now.Value), Shown: clip(e.Now.Value, databucket.MaxValueSize)}
	switch {
	case v.form.Has("reason"): // the form has been sent, so the reader is shown both values, and may choose
		screen.Value, screen.Conflict, was = asTyped(v.form.Get("value")), e.conflicts(was), seal(e.Now)
	case e.conflicts(was):
		screen.Afresh = v.here("was", "")
	}
	if !e.Now.Expires.IsZero() {
		screen.Expires = new(v.moment(e.Now.Expires))
	}
	scopes := []databucket.Scope{e.Scope}
	if p := e.About.Player; p != nil && e.Adding {
		scopes = append(append([]databucket.Scope{p.Client}, p.Bots[:min(len(p.Bots), pageRows)]...), databucket.Global())
	}
	ownerOf, err := ownersOf(v, scopes, func(s databucket.Scope) databucket.Scope { return s })
	if err != nil {
		return err
	}
	screen.Owner, screen.Action = ownerOf(e.Scope), v.here("was", was)
	for _, scope := range scopes {
		screen.Owners = append(screen.Owners, choice{scope.String(), ownerOf(scope).Name, scope == e.Scope})
	}
	return v.render("edit", e.title(), screen)
}

type choice struct {
	Value, Text string
	Chosen      bool
}

func (e editing) title() string {
	switch {
	case e.Adding:
		return "Add a bucket to " + e.About.Title
	case e.Delete:
		return "Delete " + e.Key + " of " + e.About.Title
	}
	return "Edit " + e.Key + " of " + e.About.Title
}

func (v *visit) planEdit() error {
	e, err := v.readEditing()
	if err != nil {
		return v.refuse(v.showEdit, err)
	}
	if err := checkNewKey(e.Key, false); err != nil && e.Adding {
		return v.refuse(v.showEdit, err)
	}
	row, _, _ := strings.Cut(e.Key, ".")
	if !e.Nested {
		row = e.Key
	}
	e.About = v.choose(e.About, row)
	switch {
	case e.Key == "":
		return v.refuse(v.showEdit, mistake("Give the new bucket a key."))
	case !e.About.Has(e.Scope, row) && e.Scope == databucket.Global() && e.About.Player != nil:
		return v.refuse(v.showEdit, mistake("That global key may be someone else’s. One that is %s’s looks like %d-flag, unless your server’s operator has set other patterns. An admin can change any global key.", e.About.Title, e.About.Player.Client.ID()))
	case !e.About.Has(e.Scope, row):
		return v.refuse(v.showEdit, mistake("A bucket of %s does not belong to %s.", e.Scope, e.About.Title))
	case !v.form.Has("was"):
		return mistake("The form does not say which value it showed. Open it again.")
	case e.conflicts(v.form.Get("was")):
		return v.refuse(v.showEdit, mistake("Nothing was changed."))
	}
	edit := admin.Edit{Scope: e.Scope, Key: e.Key, Nested: e.Nested, Was: &e.Now}
	if !e.Delete {
		edit.New = history.State{Exists: true, Value: typedValue(e.Now.Value, v.form.Get("value"))}
		if edit.New.Expires, edit.KeepExpiry, err = v.expiry(); err != nil {
			return v.refuse(v.showEdit, err)
		}
	}
	a, title := v.Admin, e.title()
	if e.Adding {
		title = "Add " + e.Key + " to " + e.About.Title
	}
	return v.propose(proposal{title: title, about: e.About, path: e.Key[len(row):], words: writing, notes: editNotes(e.Now.Value, edit.New), form: v.showEdit,
		plan: func(ctx context.Context, _ admin.Progress) (*admin.Plan, error) { return a.PlanEdits(ctx, edit) }})
}

func editNotes(old string, new history.State) (notes []string) {
	if new.Exists && strings.HasPrefix(old, "{") && json.Valid([]byte(old)) && !json.Valid([]byte(new.Value)) {
		notes = append(notes, "The value was JSON, and the new one is not. Scripts will find none of its nested keys.")
	}
	if new.Exists && new.Value != old && withLineEndsOf(old, old) != old {
		notes = append(notes, "The value has odd line ends or bytes that a form cannot hold, and this edit changes those too.")
	}
	return notes
}

// expiry reads the field "expires". Empty keeps the expiry that a bucket has.
func (v *visit) expiry() (at time.Time, keep bool, err error) {
	if v.text("expires") == "" {
		return time.Time{}, true, nil
	}
	if at, err = when.ParseExpiry(v.text("expires"), v.now); err != nil {
		return at, false, mistake("%s", describe(err))
	}
	return at, false, nil
}
