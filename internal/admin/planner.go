package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/words"
)

// A planner makes a plan.
type planner struct {
	*Plan
	target  Target
	warner  *Warner
	pending []step // not yet compared with the table
	size    int
	// oddStay counts the rows that should go and will not, because no scope and key can name them.
	oddStay int64
	// doubtful has the rows of a sheet that seem unedited, have no check, and differ from their buckets.
	doubtful Sample
}

// plan calls fill to add the steps of a change to a target.
func (a *Admin) plan(ctx context.Context, t Target, fill func(*planner) error) (*Plan, error) {
	if err := a.CheckTable(ctx); err != nil {
		return nil, err
	}
	p := &planner{Plan: &Plan{admin: a, run: (*application).writeSteps, rule: (*step).apply, batch: batchSteps, together: batchSteps}, target: t, warner: a.NewWarner()}
	err := fill(p)
	if err == nil {
		err = p.comparePending(ctx)
	}
	if err != nil {
		_ = p.Close() // the first failure is the cause
		return nil, refusal(err)
	}
	if p.oddStay > 0 {
		p.warn("%s with no scope or no key will stay; see `databucket doctor`", words.Count(p.oddStay, "row"))
	}
	if p.doubtful.N > 0 {
		p.warn("in %s%s the value equals its was, so nothing is written, though the bucket differs; to add a bucket, leave was empty, and never edit was",
			words.Count(p.doubtful.N, "row"), p.doubtful.KeyList())
	}
	if t.Player != nil {
		p.Warnings = append(p.Warnings, t.Player.Doubts...)
	}
	slices.Sort(p.Taken)
	p.Taken = slices.Compact(p.Taken)
	p.Warnings = append(p.Warnings, p.warner.finish(ctx)...)
	p.Playing = p.warner.playing
	return p.Plan, nil
}

func (p *planner) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// propose takes a step whose bucket has not been read.
func (p *planner) propose(ctx context.Context, s step) error {
	p.pending, p.size = append(p.pending, s), p.size+s.size()
	if len(p.pending) < batchSteps && p.size < batchBytes {
		return nil
	}
	return p.comparePending(ctx)
}

func (p *planner) comparePending(ctx context.Context) error {
	steps := p.pending
	p.pending, p.size = p.pending[:0], 0
	rows, err := p.admin.readRows(ctx, p.admin.db, steps, "")
	for i := 0; err == nil && i < len(steps); i++ {
		err = p.compare(ctx, steps[i], rows)
	}
	return err
}

// compare tries a step on rows in memory, as Apply will on the table's.
func (p *planner) compare(ctx context.Context, s step, rows *rowSet) error {
	s.Now = rows.of(s.Scope.Scope, s.Key).state(s.Path)
	if doubt := s.expiryCell; doubt != nil && s.Now.Exists && !s.Now.Expires.Equal(*doubt) {
		wanted := State{Exists: true, Value: s.Now.Value, Expires: *doubt}
		if err := p.add(ctx, step{Scope: s.Scope, Key: s.Key, Now: s.Now, New: wanted, Left: expiryInDoubt}); err != nil {
			return err
		}
	}
	if s.KeepValue && s.KeepExpiry {
		if p.Unedited++; s.unchecked && s.Now.Value != s.New.Value {
			p.doubtful.Add(s.Key + s.Path)
		}
		return nil
	}
	switch result := p.rule(&s, rows); result {
	case unchanged:
		p.Unchanged, p.value = p.Unchanged+1, s.New.Value
		return nil
	case existing:
		p.Existing++
		return nil
	default:
		s.Writes = result != refused
	}
	if s.Writes && s.Now.Exists && s.New.Exists && s.Was == nil && s.NewKey == "" && !s.Adds {
		p.Overwritten++
	}
	return p.add(ctx, s)
}

// add takes a step that has been tried.
func (p *planner) add(ctx context.Context, s step) error { return p.addFrom(ctx, s, p.admin.Now()) }

// addFrom is add for a step that gives a bucket the state that it had at a time.
func (p *planner) addFrom(ctx context.Context, s step, from time.Time) error {
	if s.Left != "" {
		p.Left++
	} else {
		p.value = s.New.Value
	}
	if s.Writes {
		if s.deletes() {
			p.Deletes.Add(s.Key + s.Path)
		} else {
			p.Writes.Add(s.Key + s.Path)
		}
		if !s.New.Exists || s.NewKey != "" {
			from = time.Time{}
		}
		p.warner.AddFrom(ctx, s.Scope.Scope, from)
		if p.target.Player != nil && s.Scope.Scope == databucket.Global() {
			p.Taken = append(p.Taken, s.Key)
		}
	}
	return p.steps.Add(s)
}

// eachBucket visits what [Admin.Buckets] yields. If that is nothing it is [ErrAbsent], followed by which.
func (a *Admin) eachBucket(ctx context.Context, q Query, progress Progress, which string, odd func(string), visit func(databucket.Bucket) error) error {
	var seen int64
	for b, err := range a.Buckets(ctx, q, odd) {
		if err == nil {
			err = visit(b)
		}
		if err != nil {
			return err
		}
		seen++
		progress.report("checking", seen)
	}
	if seen == 0 {
		return fmt.Errorf("%w %s", ErrAbsent, which)
	}
	return nil
}
