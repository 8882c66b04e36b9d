package admin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/words"
)

// An Undoing chooses the history records to take back.
type Undoing struct {
	Target Target
	Filter history.Filter // narrows the target's records; its own Scope, Kind and Player are not used
	// Records, unless it is nil, is in place of both.
	Records  []int64
	Except   []int64 // records to keep
	Subtract bool

	gone map[int64]bucketfile.Mention // the lines of a file whose records history no longer has
}

// PlanUndo plans to take back some changes, and keep all others.
func (a *Admin) PlanUndo(ctx context.Context, u Undoing, progress Progress) (*Plan, error) {
	return a.plan(ctx, u.Target, func(p *planner) error {
		h, err := a.OpenHistory(ctx)
		if err != nil {
			return err
		}
		partly := map[int64]bool{} // the records that are both undone and left
		options := history.UndoOptions{Subtract: u.Subtract, Except: u.Except, Show: func(planned history.UndoStep) error {
			s := undoStep(planned)
			if m, ok := u.gone[planned.Record.ID]; ok {
				s.Scope.Scope, _ = databucket.ParseScope(tidyScope(m.Scope)) // it only names the line
				s.Key, s.Left = m.Key, fmt.Sprintf("line %d: %s", m.Line, s.Left)
			}
			switch {
			case s.Writes && s.Left != "":
				partly[planned.Record.ID] = true
			case planned.Outcome == history.NeedsSubtract:
				p.NeedsSubtract++
			case !s.Writes && s.Left == "":
				p.Unchanged++
			}
			progress.report("comparing", p.steps.Len())
			return p.addFrom(ctx, s, planned.Record.At)
		}}
		var undo *history.Undo
		if u.Records != nil {
			undo, err = h.PlanUndoRecords(ctx, u.Records, options)
		} else if u.Filter, err = p.exactly(ctx, u.Filter); err == nil {
			undo, err = h.PlanUndo(ctx, u.Filter, options)
		}
		if err != nil {
			return err
		}
		p.Owners, p.free = undo.Totals().Owners, undo.Close
		p.run = func(run *application, ctx context.Context) error {
			_, err := undo.Apply(ctx, run.op, func(done history.UndoStep) { run.count(undoStep(done), partly[done.Record.ID]) })
			return err
		}
		return nil
	})
}

func undoStep(u history.UndoStep) step {
	r := u.Record
	s := step{Scope: storedScope{r.Scope}, Key: r.Key, Now: u.Now, New: u.Then, Writes: u.Outcome.Writes(), FromPast: true,
		Undoes: &Source{r.ID, r.Operation, r.At, r.Who, r.Author, r.Reason, r.Old, r.New, u.Outcome}}
	if u.Outcome.Left() {
		s.Left = u.Why()
	} else if u.Outcome != history.Reverted {
		s.Note = u.Why()
	}
	return s
}

// A Restoring chooses the buckets to put back as they were at a time.
type Restoring struct {
	Target Target
	Key    string // only this one, which may be a nested path
	At     time.Time
	Until  time.Time // unless it is zero, only the buckets that changed by then, and not again
}

// PlanRestore plans a restore.
func (a *Admin) PlanRestore(ctx context.Context, r Restoring, progress Progress) (*Plan, error) {
	return a.plan(ctx, r.Target, func(p *planner) error {
		h, err := a.OpenHistory(ctx)
		if err != nil {
			return err
		}
		f, err := p.exactly(ctx, history.Filter{Key: r.Key, Since: r.At})
		if err != nil {
			return err
		}
		restore, err := h.Preview(ctx, f, r.Until, func(c history.Change) error {
			progress.report("comparing", p.steps.Len())
			return p.addFrom(ctx, restoreStep(c), r.At)
		})
		if err != nil {
			return err
		}
		p.Repeated, p.free = restore.Repeated(), restore.Close
		if n := restore.Renewed(); n > 0 {
			p.warn("since that time %s had the expiry extended, which stays", words.Count(n, "bucket"))
		}
		p.run = func(run *application, ctx context.Context) error {
			return restore.ApplyAs(ctx, run.op, func(scope databucket.Scope, key string, restored bool) {
				s := step{Scope: storedScope{scope}, Key: key, Writes: restored, FromPast: true}
				if !restored {
					s.Left = ChangedSince
				}
				run.count(s, false)
			})
		}
		return nil
	})
}

func restoreStep(c history.Change) step {
	s := step{Scope: storedScope{c.Scope}, Key: c.Key, Now: c.Now, New: c.Then, Writes: !c.Left, FromPast: true}
	if c.Left {
		s.Left = c.Why()
	} else if c.Times > 1 {
		s.Note = fmt.Sprintf("takes back %d changes", c.Times)
	}
	return s
}

// exactly gives a filter the plan's target. Of a player's global keys it names
// each that is taken, because history's patterns ignore case and accents.
func (p *planner) exactly(ctx context.Context, f history.Filter) (history.Filter, error) {
	t := p.target
	if f.Scope, f.Kind, f.Player = t.Scope, t.Kind, nil; t.Player == nil {
		return f, nil
	}
	f.Player = &history.Player{Keys: t.Player.wildcards(Possible), Globals: t.Player.chosen}
	keys, err := p.admin.history.Keys(ctx, f)
	f.Player = &history.Player{Scopes: t.playerScopes(), Globals: p.sortOut(p.admin.classify(t, keys))}
	return f, err
}

// ReadUndoing reads a file from log --json or log --csv. Each line's scope and
// key must be those of the record with its id, so that a file from another
// database, or one whose columns were sorted apart, undoes nothing. If any line
// is bad, the error is a [*bucketfile.BadLines].
func (a *Admin) ReadUndoing(ctx context.Context, r io.Reader) (Undoing, error) {
	h, err := a.OpenHistory(ctx)
	if err != nil {
		return Undoing{}, err
	}
	ids, bad := []int64{}, &bucketfile.BadLines{Advice: bucketfile.MentionAdvice}
	gone := map[int64]bucketfile.Mention{}
	var pending []bucketfile.Mention
	verify := func() error {
		first := len(ids)
		for _, m := range pending {
			ids = append(ids, m.ID)
		}
		records, err := h.Records(ctx, ids[first:])
		for _, m := range pending {
			// A record that has been erased is no fault of the file. The undo leaves it, and names it.
			i := slices.IndexFunc(records, func(r history.Record) bool { return r.ID == m.ID })
			if i < 0 {
				gone[m.ID] = m
			} else if m.Scope != "" && tidyScope(m.Scope) != records[i].Scope.String() || m.Key != "" && words.Tidy(m.Key) != words.Tidy(records[i].Key) {
				bad.Add(m.Line, fmt.Errorf("the scope or key is not that of record %d, which is about %s %q", m.ID, records[i].Scope, records[i].Key))
			}
		}
		pending = pending[:0]
		return err
	}
	err = bucketfile.ReadMentions(r, func(m bucketfile.Mention, why error) error {
		if why != nil {
			bad.Add(m.Line, why)
		} else if pending = append(pending, m); len(pending) == pageSize {
			return verify()
		}
		return nil
	})
	if err == nil && len(pending) > 0 {
		err = verify()
	}
	if err = cmp.Or(err, bad.OrNil()); err != nil {
		return Undoing{}, refusal(err)
	}
	return Undoing{Records: ids, gone: gone}, nil
}
