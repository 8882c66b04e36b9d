package admin

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/jsontree"
)

// Holders are all those in a target who have a live bucket with a key.
type Holders struct {
	Target Target // the zero Target has every kind
	// Key may be nested. If the target has the global scope, it may also be a pattern: see [IsKeyPattern].
	Key     string
	Literal bool // Key is that of a whole row, whatever it has in it
}

func (h Holders) split(key string) (row, path string) {
	if h.Literal {
		return key, ""
	}
	return splitPath(key)
}

// IsPattern reports whether Key stands for one global key of each character.
func (h Holders) IsPattern() bool {
	return !h.Literal && IsKeyPattern(h.Key) && h.Target.Player == nil && h.Target.Has(databucket.Global(), "")
}

// rows returns a query that has all the holders' rows with a key or a pattern.
func (h Holders) rows(key string) Query {
	if h.IsPattern() {
		return Query{Target: One(databucket.Global())}
	}
	return Query{Target: h.Target, Key: key}
}

// planHolders proposes the step that change makes of one that names a holder's bucket.
func (a *Admin) planHolders(ctx context.Context, h Holders, progress Progress, change func(*planner, Holder, *step) error) (*Plan, error) {
	return a.plan(ctx, h.Target, func(p *planner) error {
		row, path := h.split(h.Key)
		if err := a.checkStep(step{Scope: storedScope{databucket.Global()}, Key: row, Path: path}); err != nil {
			return keyError{err}
		}
		holders := a.rowHolders(ctx, h.rows(row))
		if h.IsPattern() {
			holders = a.PatternHolders(ctx, row)
		}
		if path != "" { // the rest of each value is written back
			if err := a.checkCharset(ctx, h.rows(row), "value"); err != nil {
				return err
			}
		}
		var seen int64
		for holder, err := range holders {
			if err != nil {
				return err
			}
			if _, has := pathOf(holder.Value, path); !has {
				continue
			}
			s := step{Scope: storedScope{holder.Scope}, Key: holder.Key, Path: path}
			if h.IsPattern() && holder.Client == (databucket.Scope{}) {
				s.Left = nobodysKey
			} else if err := change(p, holder, &s); err != nil {
				return err
			}
			if err := p.propose(ctx, s); err != nil {
				return err
			}
			seen++
			progress.report("checking", seen)
		}
		if seen == 0 {
			return fmt.Errorf("%w: %q in %s", ErrAbsent, h.Key, h.Target)
		}
		return nil
	})
}

// pathOf returns what a value has at a path, which may be empty.
func pathOf(value, path string) (string, bool) {
	if path == "" {
		return value, true
	}
	return jsontree.Parse(value).Get(path)
}

// PlanAdd plans to add to each holder's integer as it is when the plan is applied,
// so that play causes no conflict. It makes no bucket, and keeps each expiry.
func (a *Admin) PlanAdd(ctx context.Context, h Holders, amount int64, progress Progress) (*Plan, error) {
	return a.planHolders(ctx, h, progress, func(p *planner, _ Holder, s *step) error {
		p.Cumulative = true
		s.Adds, s.Delta, s.IfLive, s.New.Exists = true, amount, true, true
		return nil
	})
}

// PlanDeleteKey plans to take a key from each holder, whatever it holds by then.
func (a *Admin) PlanDeleteKey(ctx context.Context, h Holders, progress Progress) (*Plan, error) {
	return a.planHolders(ctx, h, progress, func(_ *planner, _ Holder, s *step) error {
		s.Force, s.IfLive = true, true
		return nil
	})
}

// PlanRenameKey plans to move what each holder has by then to another key, which
// is a pattern if h's is. A holder that has the new key is left.
func (a *Admin) PlanRenameKey(ctx context.Context, h Holders, to string, progress Progress) (*Plan, error) {
	row, path := h.split(to)
	if h.IsPattern() != (Holders{h.Target, to, h.Literal}).IsPattern() {
		return nil, refusal(fmt.Errorf("only one of %q and %q has {id} or {name}; both must, or neither", h.Key, to))
	}
	if h.IsPattern() {
		if _, err := a.parsePattern(row); err != nil {
			return nil, refusal(err)
		}
	}
	if path != "" { // the rest of each value is written back
		if err := a.checkCharset(ctx, h.rows(row), "value"); err != nil {
			return nil, refusal(err)
		}
	}
	return a.planHolders(ctx, h, progress, func(p *planner, holder Holder, s *step) (err error) {
		p.rule, p.Cumulative = (*step).move, strings.HasPrefix(a.fold(to), a.fold(h.Key)+".") && !h.Literal
		switch wholeRows := s.Path == "" && path == ""; {
		case wholeRows:
			p.batch = renameSteps
		case h.IsPattern():
			// An undo knows the two records of a move because they are neighbours among their owner's.
			p.batch, p.together = renameSteps/2, 1
		}
		if s.NewKey, s.NewPath = row, path; h.IsPattern() {
			if s.NewKey, err = fillPattern(row, holder.Client, holder.Name); err != nil {
				s.NewPath, s.Left = "", err.Error()
				return nil
			}
		}
		return a.checkStep(step{Scope: s.Scope, Key: s.NewKey, Path: path})
	})
}

// rowHolders is [Admin.Buckets] as holders.
func (a *Admin) rowHolders(ctx context.Context, q Query) iter.Seq2[Holder, error] {
	return func(yield func(Holder, error) bool) {
		for b, err := range a.Buckets(ctx, q, nil) {
			if !yield(Holder{Bucket: b}, err) {
				return
			}
		}
	}
}
