package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/scratch"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
)

// A State is what a bucket holds. The zero State is no bucket.
type State = history.State

// A Change is what a plan does to one bucket, or to one path in it.
type Change struct {
	Scope    databucket.Scope
	Key      string
	NewKey   string // of a rename
	Now, New State
	Writes   bool    // all or a part of it is made
	Left     string  // why all or a part of it is not, or ""
	Note     string  // how it is made, or why it needs nothing
	Undoes   *Source // in an undo
}

// A Source is the history record that a change takes back.
type Source struct {
	ID, Operation       int64
	At                  time.Time
	Who, Author, Reason string
	Old, New            State
	Outcome             history.Outcome
}

// The reasons for which a [Change] is left.
const (
	Conflict        = "it is no longer as it was when it was edited"
	ChangedSince    = "it changed after the preview"
	KeyTaken        = "it has the new key already"
	WouldLoseExpiry = "it expires, and this would make it permanent"
	rowExpired      = "the time in its expires cell has passed"
	blankExpiry     = "its expires cell is empty; write never to make it permanent, or remove the column to keep each expiry"
	blankValue      = "its value's cell is empty; type ' alone to store empty text"
	expiryInDoubt   = "its expiry stays, because with no check cell nothing shows whether you or the game changed that; take a new sheet from list"
	ownerIsBack     = "its owner is there again"
)

// A Plan is a change that has been worked out and not yet made. Its steps are in
// a temporary file, so it may be of any size, and it holds no connection. Close it.
// An undo counts history records, where the others count buckets.
type Plan struct {
	Writes, Deletes Sample // a rename is a write, and so is all that an undo or a restore does
	Left            int64  // changes that are left, wholly or in part
	Unchanged       int64  // changes that need nothing
	Owners          int64  // only if it goes owner by owner

	Existing    int64 // buckets that differ, and that it may not overwrite
	Overwritten int64 // those of Writes that replace another value, with no check of what that is
	Unedited    int64 // rows of a sheet that were not edited
	Expired     int64 // rows of a file that have expired
	Dotted      int64 // rows of a file whose key has a dot, which does not nest
	HasWas      bool  // the file is a sheet for editing

	NeedsSubtract int64 // those of Left that an undo with Subtract could take back
	Repeated      int64 // buckets of a restore that lose more than one change
	Records       int64 // that an erasure deletes from history
	Irreversible  bool
	Cumulative    bool // to run it again after a stop would change some buckets twice

	// Taken are the global keys of a player that it changes. Show them all: a match is a likelihood.
	Taken []string
	// Unchosen are the global keys that may be the player's, and that it leaves.
	Unchosen []GlobalKey
	// Playing are the owners that are in the game. See [InGameAdvice].
	Playing  []databucket.Scope
	Warnings []string

	admin   *Admin
	value   string // see Result.Value
	steps   scratch.Spool[step]
	applied atomic.Bool
	// run makes the changes. Unless a planner replaces it, it is [application.writeSteps].
	run func(*application, context.Context) error
	// free, if set, closes what run needs.
	free func() error
	// rule changes rows in memory, at the preview and again when they are locked.
	rule func(*step, *rowSet) outcome
	// batch is the most steps that a transaction takes, and together the most that share its statements.
	batch, together int
	// wholeOwners keeps each owner's steps in one transaction.
	wholeOwners bool
	// recheck, if set, may leave some steps just before they are applied.
	recheck func(context.Context, []step) error
}

// Total counts the changes that it makes.
func (p *Plan) Total() int64 { return p.Writes.N + p.Deletes.N }

// Expected is the result if nothing changes before the plan is applied.
func (p *Plan) Expected() Result {
	return Result{Written: p.Writes.N, Deleted: p.Deletes.N, Unchanged: p.Unchanged, Left: p.Left, Records: p.Records, Value: p.value}
}

// Changes yields what the plan would do, and what it leaves. It may be called
// any number of times, from any goroutine, until the plan is closed.
func (p *Plan) Changes() iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for s, err := range p.steps.All() {
			if (s.visible() || err != nil) && !yield(s.change(), err) {
				return
			}
		}
	}
}

// Close frees the plan.
func (p *Plan) Close() error {
	if p.free == nil {
		return p.steps.Close()
	}
	return errors.Join(p.steps.Close(), p.free())
}

// A Label says who makes a change and why. Each of its history records carries it.
type Label struct {
	Author, Reason string
	Action         string // what was done, in a few words; a long one is cut
}

// A Result is what [Plan.Apply] did. It counts as its plan does.
type Result struct {
	Operation        int64 // 0 if there is nothing to undo, or history is off
	Written, Deleted int64
	Unchanged, Left  int64  // the plan's, and those that came since
	Records, Holds   int64  // that an erasure deleted
	Value            string // that the last bucket to be written holds, such as an increment's sum
}

// Total counts the changes that were made.
func (r Result) Total() int64 { return r.Written + r.Deleted }

// An application is one run of [Plan.Apply].
type application struct {
	*Plan
	op       history.Operation
	progress Progress
	left     func(Change)
	result   Result
	seen     int64
}

// Apply makes the changes as one operation, in small transactions, so that zones
// never wait long. Unless the plan was forced, a bucket that has changed since the
// preview is left. It calls left, unless that is nil, on each change that it leaves
// and the preview did not. After an error the result says how far it got. A plan applies only once.
func (p *Plan) Apply(ctx context.Context, l Label, progress Progress, left func(Change)) (Result, error) {
	op, err := p.admin.begin(ctx, l)
	if err == nil && p.applied.Swap(true) {
		err = errors.New("this plan has been applied already")
	}
	if err != nil {
		return Result{}, refusal(err)
	}
	run := &application{Plan: p, op: op, progress: progress, left: left, result: Result{Unchanged: p.Unchanged, Left: p.Left, Value: p.value}}
	err = p.run(run, ctx)
	switch {
	case p.Irreversible:
	case errors.Is(err, databucket.ErrUnknownOutcome): // its records may be on their way
		run.result.Operation = op.ID
	default:
		run.result.Operation = p.admin.recorded(ctx, op)
	}
	return run.result, refusal(err)
}

// count takes a step as it turned out. leftBefore says that the preview left a part of it.
func (a *application) count(s step, leftBefore bool) {
	switch {
	case s.Writes && s.deletes():
		a.result.Deleted++
	case s.Writes:
		a.result.Written++
	case s.Left == "" && s.visible():
		a.result.Unchanged++
	}
	if s.Left == "" {
		a.result.Value = s.New.Value
	}
	if s.Left != "" && !leftBefore {
		if a.result.Left++; a.left != nil {
			a.left(s.change())
		}
	}
	a.seen++
	a.progress.report("writing", a.seen)
}

// begin starts an operation. It writes nothing.
func (a *Admin) begin(ctx context.Context, l Label) (history.Operation, error) {
	const longestAction = 200
	action := []rune(l.Action)
	if len(action) > longestAction {
		action = append(action[:longestAction-3], []rune("...")...)
	}
	h, err := a.OpenHistory(ctx)
	if err != nil {
		return history.Operation{}, err
	}
	return h.Begin(ctx, l.Author, l.Reason, string(action))
}

// recorded returns an operation's id, or 0 if it has left nothing to undo. It
// answers after ctx has ended too, because interrupted work must be undone as well.
func (a *Admin) recorded(ctx context.Context, op history.Operation) int64 {
	if op.ID == 0 {
		return 0
	}
	// An account that may not read the records cannot tell whether history is on, and cannot undo.
	_, err := a.history.Operation(context.WithoutCancel(ctx), op.ID)
	if errors.Is(err, history.ErrNotFound) || cannotRead(err) {
		return 0
	}
	return op.ID
}

// deleteWith runs one of the library's own deletions. Its store has connections
// of its own, so the operation's label cannot reach any other write.
func (a *application) deleteWith(ctx context.Context, deletion func(*databucket.Store) (int64, error)) error {
	store, err := a.admin.openStore(ctx, databucket.WithConnector(a.op.Connector))
	if err != nil {
		return err
	}
	n, err := deletion(store)
	a.result.Deleted += n
	return errors.Join(err, store.Close())
}

// writeSteps applies the plan's own steps.
func (a *application) writeSteps(ctx context.Context) error { return a.write(ctx, a.Plan) }

// write applies the steps of a plan, in batches.
func (a *application) write(ctx context.Context, p *Plan) (err error) {
	if p.steps.Len() == 0 {
		return nil
	}
	config := a.admin.poolConfig(1)
	config.Wrap = a.op.Connector
	pool, _, err := sqlconn.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Close()) }()
	db, size := pool.NewClient(), 0
	writer, err := sqltable.NewWriter(ctx, db, a.admin.server)
	if err != nil {
		return err
	}
	full := func(batch []step, next step) bool {
		last := batch[len(batch)-1]
		size += last.size()
		return (len(batch) >= p.batch || size >= batchBytes) && (!p.wholeOwners || next.Scope != last.Scope)
	}
	return p.steps.EachRun(full, func(batch []step) error {
		size = 0
		batch = slices.DeleteFunc(batch, func(s step) bool { return s.Left != "" })
		if p.recheck != nil {
			if err := p.recheck(ctx, batch); err != nil {
				return err
			}
		}
		done, err := p.commit(ctx, db, writer, batch)
		switch n, inDoubt := len(batch), errors.Is(err, databucket.ErrUnknownOutcome); {
		case inDoubt && p.Cumulative && a.hasCommitted(ctx, db, done): // to stop would cost an undo of it all
		case inDoubt && n > 1:
			return fmt.Errorf("the %d from %s %q to %s %q: %w", n, batch[0].Scope.Scope, batch[0].Key, batch[n-1].Scope.Scope, batch[n-1].Key, err)
		case err != nil:
			return err
		}
		for _, s := range done {
			a.count(s, false)
		}
		return nil
	})
}
