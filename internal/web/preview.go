package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/staff"
)

// propose plans a change, and sends the reader to its preview.
func (v *visit) propose(p proposal) error {
	reason := v.text("reason")
	switch length := utf8.RuneCountInString(reason); {
	case length == 0:
		return v.refuse(p.form, mistake("Give a reason, such as the number of the petition."))
	case length > maxReason:
		return v.refuse(p.form, mistake("The reason has %d characters, and the limit is %d.", length, maxReason))
	case !utf8.ValidString(reason) || strings.ContainsFunc(reason, unicode.IsControl):
		return v.refuse(p.form, mistake("The reason must be one line of plain text."))
	}
	c := &change{id: rand.Text(), title: p.title, reason: reason, by: v.member, about: p.about, words: p.words, adds: p.adds, notes: p.notes, typed: v.form, now: v.Now}
	c.draft = v.here("draft", c.id)
	if v.member.Role < staff.Admin {
		c.reach = &reach{v.Admin, p.about.Target, p.path}
	}
	newest, _, err := v.listOperations(0, 1)
	if err != nil {
		return err
	}
	if len(newest) > 0 {
		c.after = newest[0].Cursor
	}
	if !v.changes.add(c, v.now) {
		return v.refuse(p.form, mistake("You have %d changes at work already. Wait for one to end.", maxPreviews))
	}
	v.linger(c.startPlanning(v.work, p.plan), patience)
	if s := c.state(); s.stage == unplanned {
		return v.refuse(p.form, v.explainPlan(s.err))
	}
	return v.redirect(v.to("/changes/" + c.id))
}

func (v *visit) explainPlan(err error) error {
	if errors.Is(err, errBeyondReach) {
		return v.require(staff.Admin)
	}
	return blameInput(v.inReadersZone(err))
}

// inReadersZone rewords an error that has a time in it.
func (v *visit) inReadersZone(err error) error {
	if uncovered, ok := errors.AsType[*history.CoverageError](err); ok {
		return mistake("History does not cover that time. It has no gaps only from %s.", v.moment(uncovered.Since).Local)
	}
	return err
}

// refuse shows a form again if the reader can correct it.
func (v *visit) refuse(form func() error, err error) error {
	if p, ok := asMistake(err); ok {
		v.mistake = p.Advice
		return form()
	}
	return err
}

// correctable reports whether a screen can still be shown. If so, it says what the mistake is, unless there is none.
func (v *visit) correctable(err error) bool {
	p, ok := asMistake(err)
	if ok {
		v.mistake = cmp.Or(v.mistake, p.Advice)
	}
	return ok || err == nil
}

var errForgotten = notFound("This preview is gone", "A preview lasts for an hour, or until a player is erased or the page's program is restarted. "+
	"If it was applied, you will find it under Operations. If not, nothing was changed: fill in the form again.")

// findChange forgets a change that is older than an erasure, since its rows may have what was erased.
func (v *visit) findChange(id string) (*change, error) {
	all := v.changes.current(v.now)
	i := slices.IndexFunc(all, func(c *change) bool { return c.id == id })
	if i < 0 {
		return nil, errForgotten
	}
	c := all[i]
	if s := c.state(); s.stage != previewing && (s.stage != applied || s.plan.Irreversible) {
		return c, nil
	}
	erased, err := v.erasedSince(c.after)
	if erased {
		v.changes.forget(func(other *change) bool { return other == c })
		return nil, errForgotten
	}
	return c, err
}

// erasedSince reports whether there has been an erasure after an operation, here or
// with the command. An erasure is listed as an operation that has no records, and left none.
func (v *visit) erasedSince(after int64) (bool, error) {
	for cursor, limit := int64(0), 2; ; limit = pageRows {
		operations, next, err := v.listOperations(cursor, limit)
		if slices.ContainsFunc(operations, func(op shownOperation) bool { return op.Cursor > after && op.Records+op.Left == 0 }) {
			return true, nil
		}
		if cursor = next; err != nil || cursor <= after {
			return false, err
		}
	}
}

// loadDraft fills in a form with what its reader typed for an earlier change, if that is still remembered.
func (v *visit) loadDraft() {
	if v.r.Method != http.MethodGet || v.text("draft") == "" {
		return
	}
	if c, err := v.findChange(v.text("draft")); err == nil && c.by.ID == v.member.ID {
		v.form = c.typed
	}
}

func (v *visit) applyChange() error {
	c, err := v.findChange(v.r.PathValue("id"))
	if err != nil {
		return err
	}
	if c.by.ID != v.member.ID || c.by.Role > v.member.Role {
		return problem{http.StatusForbidden, "This preview is someone else's", "Only " + c.by.Name + " can apply it. To make the change under your own name, fill in the form yourself."}
	}
	s := v.Server
	v.linger(c.startApplying(s.work, func(p *admin.Plan, r admin.Result, err error) {
		// With history off, this is the only trace. It names no bucket, because an erasure must leave none.
		s.Log.Info("applied", "by", c.by.Name, "reason", c.reason, "result", c.words.outcome(p, r), "operation", r.Operation, "error", err)
		if p.Irreversible { // at once, and also with history off
			s.changes.forget(func(other *change) bool { return other != c })
		}
		for i := range s.surveys {
			s.surveys[i].expire()
		}
	}), patience)
	return v.redirect(v.here())
}

type changeScreen struct {
	Path, Reason, By, Draft string
	About                   subject
	Summary, Failure        string
	Warnings                []string
	CanApply, Applied       bool
	Irreversible, InDoubt   bool
	Adds                    bool
	Operation, Done, Total  int64
	Writes, Left, Skipped   rowList
	History                 historyState
}

func (v *visit) showChange() error {
	c, err := v.findChange(v.r.PathValue("id"))
	if err != nil {
		return err
	}
	s, mine := c.state(), c.by.ID == v.member.ID
	screen := changeScreen{Path: "/changes/" + c.id, Reason: c.reason, By: c.by.Name, About: c.about, CanApply: mine && s.canApply(), Adds: c.adds != nil, Done: s.done}
	if mine {
		screen.Draft = c.draft
	}
	if s.err != nil {
		screen.Failure, screen.InDoubt = sentence(describe(v.inReadersZone(s.err))), inDoubt(s.err)
	}
	if databaseIsAway(s.err) {
		screen.Failure = "The database stopped answering. " + screen.Failure
	}
	switch s.stage {
	case planning, applying:
		if s.stage == applying {
			screen.Total = max(1, s.plan.Total(), s.done)
		}
		v.reloadSoon()
		return v.render("working", c.title, screen)
	case unplanned:
		if errors.Is(s.err, errBeyondReach) && mine {
			return v.explainPlan(s.err)
		}
		return v.render("outcome", c.title, screen)
	}
	screen.Irreversible, screen.Applied = s.plan.Irreversible, s.stage == applied
	if screen.Warnings, err = v.warnings(c, s); err != nil {
		return err
	}
	csv := func(which string) string { return v.to(screen.Path+"/rows.csv", "rows", which) }
	if screen.Left, err = v.rowList(c.rows(s, leftRows), leftRows, csv(leftRows)); err != nil {
		return err
	}
	if screen.Applied {
		screen.Summary, screen.Operation = c.words.outcome(s.plan, s.result), s.result.Operation
		return v.render("outcome", c.title, screen)
	}
	screen.Summary = c.words.preview(s.plan)
	if screen.Writes, err = v.rowList(c.rows(s, writtenRows), writtenRows, csv(writtenRows)); err != nil {
		return err
	}
	if screen.Skipped, err = v.rowList(c.rows(s, skippedRows), skippedRows, csv(skippedRows)); err != nil {
		return err
	}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	return v.render("preview", c.title, screen)
}
