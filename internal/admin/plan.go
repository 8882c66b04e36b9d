package admin

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"iter"
	"sync/atomic"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/scratch"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A State is what a bucket holds. The zero State is no bucket.
type State = history.State

// A Change is what a plan does to one bucket, or to one path in it.
type Change struct {
	Scope    databucket.Scope
	Key      string
	Now, New State
	NewKey   string // of a rename
	Left     string // why it is not written, or ""
}

// The reasons for which a [Change] is left.
const (
	Conflict     = "it no longer holds the value that was edited"
	ChangedSince = "it changed after the preview"
	KeyTaken     = "it has the new key already"
	rowExpired   = "the time in its expires cell has passed"
	ownerIsBack  = "its owner is there again"
)

// A Plan is a change that has been worked out and not yet made. Its steps are in
// a temporary file, so it may be of any size, and it holds no connection. Close it.
type Plan struct {
	Writes, Deletes Sample // a rename is a write
	Unchanged       int64  // buckets that are as wanted already
	Existing        int64  // buckets that differ, and that it may not overwrite
	Overwritten     int64  // those of Writes that replace another value, with no check of what that is
	Unedited        int64  // rows of a file whose value equals their was
	HasWas          bool   // the file has a was column
	Expired         int64  // rows of a file that have expired
	Conflicts       int64  // changes that are left
	Owners          int64  // only if it goes owner by owner
	// GlobalKeys are the keys that a player's patterns matched. Show them all: a match is a likelihood.
	GlobalKeys []string
	Warnings   []string

	admin   *Admin
	file    scratch.File
	applied atomic.Bool
	// wholeOwners keeps each owner's steps in one transaction.
	wholeOwners bool
	// recheck, if set, may leave some steps just before they are applied.
	recheck func(context.Context, []step) error
	// finish, if set, deletes the rows that no step can name.
	finish func(context.Context, *databucket.Store) (int64, error)
}

// A Result is what [Plan.Apply] did.
type Result struct {
	Operation        int64 // 0 if there is nothing to undo, or history is off
	Written, Deleted int64
	Unchanged        int64 // planned, and then found to need nothing
	Left             int64 // the plan's Conflicts, and those that came since
}

// A planner makes a plan.
type planner struct {
	*Plan
	out     *bufio.Writer
	steps   *gob.Encoder
	warner  *Warner
	player  bool   // the target is a player
	pending []step // not yet compared with the table
	size    int

	// These count the unedited rows that may be edits which were made the wrong way.
	uneditedAbsent, uneditedExpiry int64
	// editedExpiry has the edited rows that change an expiry. No column says if the editor or the game changed it.
	editedExpiry int64
	// oddStay counts the rows that should go and will not, because no scope and key can name them.
	oddStay int64
}

// plan calls fill to add the steps of a change to a target.
func (a *Admin) plan(ctx context.Context, t Target, fill func(*planner) error) (*Plan, error) {
	file, err := scratch.New()
	if err != nil {
		return nil, err
	}
	p := &planner{Plan: &Plan{admin: a, file: file}, out: bufio.NewWriterSize(file, 1<<16), warner: a.NewWarner(), player: t.Player != nil}
	p.steps = gob.NewEncoder(p.out)
	if err = fill(p); err == nil {
		err = p.comparePending(ctx)
	}
	if err = errors.Join(err, p.out.Flush()); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	if p.oddStay > 0 {
		p.Warnings = append(p.Warnings, Count(p.oddStay, "row")+" with no scope or no key will stay; see `databucket doctor`")
	}
	p.Warnings = append(p.Warnings, p.warner.Warnings(ctx)...)
	return p.Plan, nil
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
	rows, err := p.admin.readRows(ctx, p.admin.DB, steps, "")
	if err != nil {
		return err
	}
	for i := range steps {
		if err := p.compare(ctx, steps[i], rows); err != nil {
			return err
		}
	}
	return nil
}

// compare tries a step on rows in memory, as Apply will on the table's.
func (p *planner) compare(ctx context.Context, s step, rows *rowSet) error {
	s.Now = rows.of(s.Scope.Scope, s.Key).state(s.Path)
	if s.unedited {
		p.Unedited++
		if !s.Now.Exists && !hasExpired(s.New.Expires) {
			p.uneditedAbsent++
		} else if s.Now.Exists && s.Now.Value == s.New.Value && !s.KeepExpiry && !sameState(s.Now, s.New) {
			p.uneditedExpiry++
		}
		return nil
	}
	switch s.apply(rows) {
	case written:
		if s.Was != nil && s.Now.Exists && !s.Now.Expires.Equal(s.New.Expires) {
			p.editedExpiry++
		}
	case unchanged:
		p.Unchanged++
		return nil
	case existing:
		p.Existing++
		return nil
	}
	if s.Left == "" && s.Now.Exists && s.New.Exists && s.Was == nil && s.NewKey == "" {
		p.Overwritten++
	}
	return p.add(ctx, s)
}

// add takes a step that has its bucket's state.
func (p *planner) add(ctx context.Context, s step) error {
	switch {
	case s.Left != "":
		p.Conflicts++
	case s.New.Exists:
		p.Writes.Add(s.Key + s.Path)
	case s.Now.Exists:
		p.Deletes.Add(s.Key + s.Path)
	}
	if s.Left == "" && (s.New.Exists || s.Now.Exists) {
		p.warner.Add(ctx, s.Scope.Scope, s.New.Exists && s.NewKey == "")
		if p.player && s.Scope.Scope == databucket.Global() {
			p.GlobalKeys = append(p.GlobalKeys, s.Key)
		}
	}
	return p.steps.Encode(&s)
}

func (p *Plan) allSteps() iter.Seq2[step, error] {
	return func(yield func(step, error) bool) {
		steps := gob.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(p.file, 0, 1<<62), 1<<16))
		for {
			var s step
			err := steps.Decode(&s)
			if errors.Is(err, io.EOF) || !yield(s, err) || err != nil {
				return
			}
		}
	}
}

// Changes yields what the plan would do, and what it leaves.
func (p *Plan) Changes() iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for s, err := range p.allSteps() {
			if visible := s.Now.Exists || s.New.Exists || s.Left != ""; (visible || err != nil) && !yield(s.change(), err) {
				return
			}
		}
	}
}

// Apply makes the changes as one operation, in small transactions, so that zones
// never wait long. Unless the plan was forced, a bucket that has changed since the
// preview is left. It calls left, unless that is nil, on each change that it
// leaves. After an error the result says how far it got. A plan applies only once.
func (p *Plan) Apply(ctx context.Context, l Label, progress Progress, left func(Change)) (Result, error) {
	op, err := p.admin.Begin(ctx, l)
	if err != nil {
		return Result{}, err
	}
	result, err := p.applyAs(ctx, op, progress, left)
	result.Operation = p.admin.Recorded(ctx, op)
	return result, err
}

func (p *Plan) applyAs(ctx context.Context, op history.Operation, progress Progress, left func(Change)) (result Result, err error) {
	if p.applied.Swap(true) {
		return result, errors.New("this plan has been applied already")
	}
	config := p.admin.poolConfig(1)
	config.Wrap = op.Connector
	pool, _, err := sqlconn.Dial(ctx, config)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, pool.Close()) }()
	db := pool.NewClient()
	var batch []step
	var size int
	flush := func() error {
		err := p.applyBatch(ctx, db, batch, &result, left)
		progress.report("writing", result.Written+result.Deleted+result.Unchanged+result.Left)
		batch, size = batch[:0], 0
		return err
	}
	for s, err := range p.allSteps() {
		if err == nil && (len(batch) >= batchSteps || size >= batchBytes) && (!p.wholeOwners || s.Scope != batch[len(batch)-1].Scope) {
			err = flush()
		}
		if err != nil {
			return result, err
		}
		batch, size = append(batch, s), size+s.size()
	}
	if err := flush(); err != nil || p.finish == nil {
		return result, err
	}
	err = p.admin.withStore(ctx, op, func(store *databucket.Store) error {
		n, err := p.finish(ctx, store)
		result.Deleted += n
		return err
	})
	return result, err
}

func (p *Plan) applyBatch(ctx context.Context, db *sqlconn.Client, steps []step, result *Result, left func(Change)) error {
	if p.recheck != nil {
		if err := p.recheck(ctx, steps); err != nil {
			return err
		}
	}
	steps, outcomes, err := p.admin.write(ctx, db, steps)
	if err != nil {
		return err
	}
	for i, s := range steps {
		switch outcomes[i] {
		case written:
			result.Written++
		case deleted:
			result.Deleted++
		case refused:
			result.Left++
			if left != nil {
				left(s.change())
			}
		default:
			if s.New.Exists {
				result.Unchanged++
			}
		}
	}
	return nil
}

// Close frees the plan.
func (p *Plan) Close() error { return p.file.Close() }
