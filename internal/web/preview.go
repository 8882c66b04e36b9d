package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/databucket/databucket"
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
	c := &change{id: rand.Text(), title: p.title, reason: reason, by: v.member, about: p.about, typed: v.form, now: v.Now}
	c.draft = v.here("draft", c.id)
	if v.member.Role < staff.Admin {
		c.reach = &reach{v.Admin, p.about.Target, p.path}
	}
	if !v.changes.add(c, v.now) {
		return v.refuse(p.form, mistake("You have %d changes at work already. Wait for one to end.", maxPreviews))
	}
	v.linger(c.startPlanning(v.work, p.plan))
	if s := c.state(); s.stage == unplanned {
		return v.refuse(p.form, v.explainPlan(s.err))
	}
	return v.redirect(v.to("/changes/" + c.id))
}

func (v *visit) explainPlan(err error) error {
	if errors.Is(err, errBeyondReach) {
		return v.require(staff.Admin)
	}
	return blameInput(err)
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

var errForgotten = notFound("This preview is gone", "A preview lasts for an hour, or until the page's program is restarted. "+
	"If it was applied, you will find it under Operations. If not, nothing was changed: fill in the form again.")

func (v *visit) findChange(id string) (*change, error) {
	for _, c := range v.changes.current(v.now) {
		if c.id == id {
			return c, nil
		}
	}
	return nil, errForgotten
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
	log := v.Log
	v.linger(c.startApplying(v.work, func(o outcome, err error) {
		// With history off, this is the only trace. It names no bucket, because an erasure must leave none.
		log.Info("applied", "by", c.by.Name, "reason", c.reason, "result", o.Summary, "operation", o.Operation, "error", err)
	}))
	return v.redirect(v.to("/changes/" + c.id))
}

// A rowList is one page of a change's rows.
type rowList struct {
	Rows            []shownRow
	Total, From, To int64
	Previous, Next  string
}

type shownRow struct {
	Owner     owner
	Key, Note string
	Diff      diff
}

// rowList takes the number of the first row from a field.
func (v *visit) rowList(rows rowFile, field string) (rowList, error) {
	from, err := v.id(field)
	if err != nil {
		return rowList{}, err
	}
	from = max(1, min(from, rows.n))
	page, err := rows.page(from - 1)
	if err != nil {
		return rowList{}, err
	}
	list := rowList{Total: rows.n, From: from, To: from - 1 + int64(len(page))}
	ownerOf, err := ownersOf(v, page, row.scope)
	for _, r := range page {
		list.Rows = append(list.Rows, shownRow{ownerOf(r.scope()), r.Key, r.Note, v.diff(r.Now, r.New)})
	}
	if from > 1 {
		list.Previous = v.here(field, fmt.Sprint(max(1, from-pageRows)))
	}
	if list.To < list.Total {
		list.Next = v.here(field, fmt.Sprint(list.To+1))
	}
	return list, err
}

var ownerInText = regexp.MustCompile(`\b(client|bot|account):\d+`)

// warnings calls those who are in the game by name. After the change, only that
// warning is left, because it asks for something to be done.
func (v *visit) warnings(s changeState) (warnings []string, err error) {
	parse := func(text string) databucket.Scope { return row{Scope: text}.scope() }
	for _, text := range s.plan.Warnings {
		if strings.Contains(text, "`#reload") {
			ownerOf, err := ownersOf(v, ownerInText.FindAllString(text, -1), parse)
			if err != nil {
				return nil, err
			}
			text = ownerInText.ReplaceAllStringFunc(text, func(scope string) string { return ownerOf(parse(scope)).Name })
		} else if s.stage != previewing {
			continue
		}
		warnings = append(warnings, sentence(text))
	}
	return warnings, nil
}

func (v *visit) showChange() error {
	c, err := v.findChange(v.r.PathValue("id"))
	if err != nil {
		return err
	}
	s := c.state()
	screen := struct {
		Path, Reason, By, Doing, Failure, Draft string
		Mine, Applied                           bool
		About                                   subject
		Plan                                    plan
		Outcome                                 outcome
		Done, Total                             int64
		Writes, Left                            rowList
		History                                 historyState
	}{Path: "/changes/" + c.id, Reason: c.reason, By: c.by.Name, Mine: c.by.ID == v.member.ID, About: c.about, Plan: s.plan, Outcome: s.outcome, Doing: s.doing, Done: s.done}
	if screen.Mine {
		screen.Draft = c.draft
	}
	switch {
	case s.err == nil:
	case databaseIsAway(s.err):
		screen.Failure = sentence("The database stopped answering: " + describe(s.err))
	default:
		screen.Failure = sentence(describe(s.err))
	}
	switch s.stage {
	case planning, applying:
		if s.stage == applying {
			screen.Total = max(1, s.writes.n, s.done)
		}
		v.reloadSoon()
		return v.render("working", c.title, screen)
	case unplanned:
		if errors.Is(s.err, errBeyondReach) && screen.Mine {
			return v.explainPlan(s.err)
		}
		return v.render("outcome", c.title, screen)
	}
	if screen.Left, err = v.rowList(s.left, "left"); err != nil {
		return err
	}
	if screen.Plan.Warnings, err = v.warnings(s); err != nil {
		return err
	}
	if screen.Applied = s.stage == applied; screen.Applied {
		return v.render("outcome", c.title, screen)
	}
	if screen.Writes, err = v.rowList(s.writes, "from"); err != nil {
		if c.state().stage != previewing { // it was applied while we read its file
			return v.redirect(v.here())
		}
		return err
	}
	if screen.History, err = v.historyState(); err != nil {
		return err
	}
	return v.render("preview", c.title, screen)
}
