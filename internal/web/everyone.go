package web

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
)

// holderKinds are those that the form for all of a key's holders can be narrowed to.
var holderKinds = []struct {
	kind databucket.Kind
	noun string
}{
	{databucket.KindClient, "character"}, {databucket.KindBot, "bot"}, {databucket.KindAccount, "account"},
	{databucket.KindNPC, "NPC"}, {databucket.KindZone, "zone"},
}

var errNoSuchAction = notFound("Do what?", "The address must say whether to add, rename or delete. Start from the key's page.")

func (v *visit) showEveryone() error {
	screen := struct {
		Key, Do, Action string
		Tabs            []link
		Kinds           []choice
		LiteralRows     int64 // whose own key looks like a path or a pattern
	}{Key: v.form.Get("key"), Do: v.text("do"), Action: v.here("literal", "")}
	var title string
	for _, tab := range [][2]string{{"add", "Add to"}, {"rename", "Rename"}, {"delete", "Delete"}} {
		if screen.Tabs = append(screen.Tabs, link{tab[1], v.here("do", tab[0]), tab[0] == screen.Do}); tab[0] == screen.Do {
			title = tab[1] + " a key, for all its holders"
		}
	}
	if title == "" {
		return errNoSuchAction
	}
	if screen.Do == "add" {
		if v.text("opened") == "" && v.r.Method == http.MethodGet {
			return v.redirect(v.here("opened", exactly(v.now)))
		}
		// Once the form has been sent, the reader is told what came first, and may choose.
		if err := v.addition(screen.Key).check(); err != nil && v.form.Has("reason") {
			v.mistake, screen.Action = err.Error(), v.here("literal", "", "opened", exactly(v.Now()))
		}
	}
	for _, k := range holderKinds {
		of := k.kind.String() + ":*"
		screen.Kinds = append(screen.Kinds, choice{of, "Only " + k.noun + "s", of == v.text("of")})
	}
	if strings.Contains(screen.Key, ".") || admin.IsKeyPattern(screen.Key) {
		var err error
		if screen.LiteralRows, err = v.Admin.CountHolders(v.ctx, screen.Key); !v.correctable(blameInput(err)) {
			return err
		}
	}
	return v.render("everyone", title, screen)
}

func (v *visit) keySubject(key string) subject {
	return subject{Title: key, Link: v.to("/key", "key", key)}
}

func (v *visit) planEveryone() error {
	s, err := v.subject()
	if err != nil {
		return err
	}
	a, h := v.Admin, admin.Holders{Target: s.Target, Key: v.form.Get("key"), Literal: v.text("literal") != ""}
	p, whom := proposal{about: v.keySubject(h.Key), words: writing, form: v.showEveryone}, "every holder"
	if s.Ref != "" {
		whom = s.Title
	}
	var plan planner
	switch v.text("do") {
	case "add":
		amount, err := strconv.ParseInt(v.text("amount"), 10, 64)
		if err != nil || amount == 0 {
			return v.refuse(p.form, mistake("The amount must be a whole number other than 0, in plain digits, such as 100 or -5."))
		}
		p.adds = v.addition(h.Key)
		if err := p.adds.check(); err != nil {
			return v.refuse(p.form, err)
		}
		p.title = "Add " + strconv.FormatInt(amount, 10) + " to " + h.Key + " of " + whom
		plan = func(ctx context.Context, progress admin.Progress) (*admin.Plan, error) {
			return a.PlanAdd(ctx, h, amount, progress)
		}
	case "rename":
		to := v.text("to")
		if to == "" || to == h.Key {
			return v.refuse(p.form, mistake("Give a new key that differs from the old one."))
		}
		if err := checkNewKey(to, true); err != nil {
			return v.refuse(p.form, err)
		}
		p.title, p.words, p.about = "Rename "+h.Key+" to "+to+" for "+whom, renaming, v.keySubject(to)
		plan = func(ctx context.Context, progress admin.Progress) (*admin.Plan, error) {
			return a.PlanRenameKey(ctx, h, to, progress)
		}
	case "delete":
		p.title = "Delete " + h.Key + " of " + whom
		plan = func(ctx context.Context, progress admin.Progress) (*admin.Plan, error) {
			return a.PlanDeleteKey(ctx, h, progress)
		}
	default:
		return errNoSuchAction
	}
	p.plan = func(ctx context.Context, progress admin.Progress) (*admin.Plan, error) {
		planned, err := plan(ctx, progress)
		if errors.Is(err, admin.ErrAbsent) {
			err = mistake("None of those holders has the key “%s”.", h.Key)
		}
		return planned, err
	}
	return v.propose(p)
}
