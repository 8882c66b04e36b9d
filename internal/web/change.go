package web

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/staff"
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
	// form shows the form again, with what was typed.
	form func() error
	// plan runs in the background, so it must not use the visit.
	plan func(context.Context, *change) (plan, error)
}

// A plan is a change that has been worked out.
type plan struct {
	Summary      string // "3 buckets will be written."
	Warnings     []string
	Irreversible bool
	apply        func(context.Context, admin.Label) (outcome, error)
	close        func() error
}

// An outcome is what applying a plan did, also if it failed on the way.
type outcome struct {
	Summary   string // "" if nothing is known to have changed
	Operation int64  // 0 if history has no record of it
}

// A change goes from a form to its outcome. It lives in memory: after a restart
// its preview is gone, and so it can never be applied a second time.
type change struct {
	id, title, reason string
	by                staff.Member
	about             subject
	draft             string
	typed             url.Values
	reach             *reach // nil for an admin
	now               func() time.Time

	mu sync.Mutex
	changeState
}

// changeState is the part of a change that moves. A copy is a consistent view.
type changeState struct {
	stage        stage
	since        time.Time       // in this stage
	ended        <-chan struct{} // the work of this stage
	plan         plan
	writes, left rowFile
	doing        string
	done         int64
	outcome      outcome
	err          error
}

func (c *change) state() changeState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changeState
}

// progress is an admin.Progress.
func (c *change) progress(doing string, done int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.doing, c.done = doing, done
}

// errBeyondReach is a change that takes an admin.
var errBeyondReach = errors.New("it reaches beyond one player")

// list adds a row to the preview. Every plan lists all that it would write, so
// this is where a repairer is kept to one player.
func (c *change) list(ctx context.Context, r row, writes bool) error {
	if c.reach != nil {
		ok, err := c.reach.includes(ctx, r.scope(), r.Key)
		if err != nil {
			return err
		}
		if !ok {
			return errBeyondReach
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.doing, c.done = "reading", c.writes.n+c.left.n+1
	switch {
	case c.done > maxRows:
		return mistake("That is over %s, the most that the page changes at once. Do it in parts, or ask your operator to use the command.", admin.Count(maxRows, "row"))
	case writes:
		return c.writes.add(r)
	}
	return c.left.add(r)
}

// leave notes a row that the preview had, and that could not be applied.
func (c *change) leave(r row) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.left.add(r); c.err == nil {
		c.err = err
	}
}

func (c *change) startPlanning(work *background, makePlan func(context.Context, *change) (plan, error)) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = work.start(func(ctx context.Context) {
		p, err := makePlan(ctx, c)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.stage, c.since, c.plan, c.err = previewing, c.now(), p, err
		if err != nil {
			c.stage = unplanned
			c.freeLocked()
		}
	})
	return c.ended
}

// startApplying does nothing unless the change is waiting for its answer, and
// that is why a form that is sent twice applies once.
func (c *change) startApplying(work *background, report func(outcome, error)) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stage != previewing || c.writes.n == 0 && !c.plan.Irreversible {
		return c.ended
	}
	c.stage, c.doing, c.done = applying, "", 0
	apply := c.plan.apply
	c.ended = work.start(func(ctx context.Context) {
		result, err := apply(ctx, admin.Label{Author: c.by.Name, Reason: c.reason, Action: c.title})
		report(result, err)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.stage, c.since, c.outcome, c.err = applied, c.now(), result, errors.Join(err, c.err)
		c.freeLocked()
	})
	return c.ended
}

// freeLocked removes the temporary files of the plan. Failing to changes no outcome.
func (c *change) freeLocked() {
	if c.plan.close != nil {
		_ = c.plan.close()
	}
	c.plan.close, c.plan.apply = nil, nil
	_ = c.writes.remove()
}

// forget frees a change, unless it is at work or has moved since a time.
func (c *change) forget(idleSince time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stage == planning || c.stage == applying || c.since.After(idleSince) {
		return false
	}
	c.stage, c.err = unplanned, errForgotten
	c.freeLocked()
	_ = c.left.remove()
	return true
}

// changes are those that the server remembers, oldest first.
type changes struct {
	mu  sync.Mutex
	all []*change
}

// add makes room by forgetting the member's oldest change, and fails if all of theirs are at work.
func (cs *changes) add(c *change, now time.Time) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.expireLocked(now)
	theirs := 0
	for _, other := range cs.all {
		if other.by.ID == c.by.ID {
			theirs++
		}
	}
	if theirs >= maxPreviews {
		i := slices.IndexFunc(cs.all, func(other *change) bool { return other.by.ID == c.by.ID && other.forget(never) })
		if i < 0 {
			return false
		}
		cs.all = slices.Delete(cs.all, i, i+1)
	}
	cs.all = append(cs.all, c)
	return true
}

// never is later than any change has moved.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

func (cs *changes) expireLocked(now time.Time) {
	cs.all = slices.DeleteFunc(cs.all, func(c *change) bool { return c.forget(now.Add(-changeLifetime)) })
}

// current returns those that have not expired.
func (cs *changes) current(now time.Time) []*change {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.expireLocked(now)
	return slices.Clone(cs.all)
}

func (cs *changes) forgetAll() { cs.current(never) }

// await waits for those that are being applied, and returns how many had not ended when ctx did.
func (cs *changes) await(ctx context.Context) (unfinished int) {
	for _, c := range cs.current(time.Time{}) {
		if s := c.state(); s.stage == applying {
			select {
			case <-s.ended:
			case <-ctx.Done():
				unfinished++
			}
		}
	}
	return unfinished
}
