package web

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/scratch"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/words"
)

type stage uint8

const (
	planning stage = iota
	previewing
	applying
	applied   // in whole, or with an error in part
	unplanned // planning failed, or the change was forgotten
)

// A proposal is a form that asks for a change.
type proposal struct {
	title string // what it does, as an order: "Edit tokens of Soandso"
	about subject
	path  string // of a nested key, as in ".flags.air"
	words wording
	adds  *addition // nil unless it adds to all holders
	// notes are what the form itself has to say, above the preview.
	notes []string
	// form shows the form again, with what was typed.
	form func() error
	// plan runs in the background, so it must not use the visit.
	plan planner
}

type planner func(context.Context, admin.Progress) (*admin.Plan, error)

// A change goes from a form to its outcome. It lives in memory: after a restart
// its preview is gone, and so it can never be applied a second time.
type change struct {
	id, title, reason string
	by                staff.Member
	about             subject
	words             wording
	adds              *addition
	notes             []string
	draft             string
	typed             url.Values
	reach             *reach // nil for an admin
	after             int64  // the cursor of the newest operation when it was asked for
	now               func() time.Time
	leftSince         scratch.Spool[lateRow]

	mu sync.Mutex
	changeState
}

// changeState is the part of a change that moves. A copy is a consistent view.
type changeState struct {
	stage  stage
	since  time.Time       // in this stage
	ended  <-chan struct{} // the work of this stage
	plan   *admin.Plan
	done   int64
	result admin.Result // also if it failed on the way
	err    error
}

func (c *change) state() changeState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changeState
}

// progress is an admin.Progress.
func (c *change) progress(_ string, done int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.done = done
}

var (
	// errBeyondReach is a change that takes an admin.
	errBeyondReach = errors.New("it reaches beyond one player")
	errTooManyRows = mistake("That is over %s, the most that the page changes at once. Do it in parts, or ask your operator to use the command.", words.Count(maxRows, "row"))
)

// makePlan is the only way to a plan, and so this is where a repairer is kept to one player.
func (c *change) makePlan(ctx context.Context, plan planner) (*admin.Plan, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p, err := plan(ctx, func(doing string, done int64) {
		if c.progress(doing, done); done > maxRows {
			stop(errTooManyRows)
		}
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if p.Total() > maxRows {
		return p, errTooManyRows
	}
	if c.reach == nil {
		return p, nil
	}
	for row, err := range p.Changes() {
		if err != nil {
			return p, err
		}
		if row.Scope == (databucket.Scope{}) && !row.Writes { // a record that is gone
			continue
		}
		if ok, err := c.reach.includes(ctx, row.Scope, row.Key); !ok {
			return p, cmp.Or(err, errBeyondReach)
		}
	}
	return p, nil
}

func (c *change) startPlanning(work *background, plan planner) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = work.start(func(ctx context.Context) {
		p, err := c.makePlan(ctx, plan)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.stage, c.since, c.plan = previewing, c.now(), p
		if err != nil {
			c.failLocked(err)
		}
	})
	return c.ended
}

func (s changeState) canApply() bool {
	return s.stage == previewing && (s.plan.Total() > 0 || s.plan.Irreversible)
}

// startApplying does nothing unless the change is waiting for its answer, and
// that is why a form that is sent twice applies once.
func (c *change) startApplying(work *background, report func(*admin.Plan, admin.Result, error)) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.canApply() {
		return c.ended
	}
	end, err := c.adds.begin(c.title, c.by.Name)
	if err != nil {
		c.failLocked(err)
		return c.ended
	}
	c.stage, c.done = applying, 0
	plan := c.plan
	c.ended = work.start(func(ctx context.Context) {
		var unlisted error
		result, err := plan.Apply(ctx, admin.Label{Author: c.by.Name, Reason: c.reason, Action: c.title}, c.progress,
			func(left admin.Change) { unlisted = cmp.Or(unlisted, c.leftSince.Add(late(left))) })
		end(c.now(), result, err)
		report(plan, result, err)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.stage, c.since, c.result, c.err = applied, c.now(), result, cmp.Or(err, unlisted)
		if plan.Irreversible { // its rows are what was to be erased
			c.freeLocked()
		}
	})
	return c.ended
}

// freeLocked removes the temporary files. Failing to changes no outcome.
func (c *change) freeLocked() {
	if c.plan != nil {
		_ = c.plan.Close()
	}
	_ = c.leftSince.Close()
}

func (c *change) failLocked(err error) {
	c.freeLocked()
	c.stage, c.plan, c.err = unplanned, nil, err
}

// forget frees a change, unless it is at work or has moved since a time.
func (c *change) forget(idleSince time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stage == planning || c.stage == applying || c.since.After(idleSince) {
		return false
	}
	c.failLocked(errForgotten)
	return true
}
