package admin

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
)

// An Edit adds, changes or deletes one bucket.
type Edit struct {
	Scope      databucket.Scope
	Key        string
	Nested     bool  // the dots in Key are a path
	New        State // the zero State deletes
	KeepExpiry bool  // of a bucket that is live
	// GuardExpiry leaves a bucket that expires, with [WouldLoseExpiry].
	GuardExpiry bool
	// Add, if it is set, is added to whatever number is there when the plan is
	// applied, in place of New's value. New's expiry is for a counter that it makes.
	Add *int64
	// Force also replaces a bucket that changes after the preview.
	Force bool
	// Was, if it is set, is what the editor saw. If the bucket holds another value
	// or expiry now, the change is left as a [Conflict].
	Was *State
}

// PlanEdits plans some edits.
func (a *Admin) PlanEdits(ctx context.Context, edits ...Edit) (*Plan, error) {
	return a.plan(ctx, Target{}, func(p *planner) error {
		for _, e := range edits {
			s := step{Scope: storedScope{e.Scope}, Key: e.Key, New: e.New, KeepExpiry: e.KeepExpiry, Force: e.Force}
			if e.GuardExpiry {
				s.IfExpiring = WouldLoseExpiry
			}
			if e.Add != nil {
				s.Adds, s.Delta, s.New.Exists = true, *e.Add, true
			}
			if e.Nested {
				s.Key, s.Path = splitPath(e.Key)
			}
			if e.Was != nil {
				s.Was = &prior{State: *e.Was}
			}
			if err := a.checkStep(s); err != nil {
				return err
			}
			if hasExpired(s.New.Expires, a.Now()) {
				return fmt.Errorf("%s %q: %w: it is in the past", e.Scope, e.Key, databucket.ErrInvalidExpiry)
			}
			if s.Path != "" {
				if err := a.checkCharset(ctx, Query{Target: One(e.Scope), Key: s.Key}, "value"); err != nil {
					return err
				}
			}
			if err := p.propose(ctx, s); err != nil {
				return err
			}
		}
		return nil
	})
}

// splitPath cuts a nested key before its first dot.
func splitPath(key string) (row, path string) { return core.SplitKey(key, false) }

// checkStep refuses what the library would refuse to write.
func (a *Admin) checkStep(s step) error {
	b := databucket.Bucket{Scope: s.Scope.Scope, Key: s.Key, Value: s.New.Value, Expires: s.New.Expires}
	if err := a.store.Check(b); err != nil || s.Path == "" {
		return err
	}
	switch {
	case !b.Expires.IsZero():
		return fmt.Errorf("%s %q: %w: a nested key has the expiry of its row", b.Scope, s.Key+s.Path, databucket.ErrInvalidExpiry)
	case strings.Count(s.Path, ".") > databucket.MaxPathDepth || !utf8.ValidString(s.Path):
		return fmt.Errorf("%s %.100q: %w: a path has at most %d names, in UTF-8", b.Scope, s.Key+s.Path, databucket.ErrInvalidKey, databucket.MaxPathDepth)
	}
	b.Value = s.Path // which becomes part of the value
	return a.store.Check(b)
}

// PlanCopy plans to give one owner the live buckets of another, with their
// expiries. Without overwrite, the buckets that exist are left alone.
func (a *Admin) PlanCopy(ctx context.Context, from, to databucket.Scope, overwrite bool, progress Progress) (*Plan, error) {
	if from == to {
		return nil, refusal(fmt.Errorf("FROM and TO are both %s", from))
	}
	q := Query{Target: One(from)}
	return a.plan(ctx, Target{}, func(p *planner) error {
		if err := a.checkCharset(ctx, q, "`key`", "value"); err != nil {
			return err
		}
		return a.proposeCopies(ctx, p, q, progress, "in "+from.String(), overwrite, func(b *databucket.Bucket) error {
			err := a.store.Check(*b)
			b.Scope = to
			return err
		})
	})
}

// proposeCopies proposes to store each of a query's buckets where redirect puts it.
// One that redirect refuses, or a row that is no bucket, stops the whole copy.
func (a *Admin) proposeCopies(ctx context.Context, p *planner, q Query, progress Progress, where string, overwrite bool, redirect func(*databucket.Bucket) error) error {
	var odd string
	err := a.eachBucket(ctx, q, progress, where, func(why string) { odd = why }, func(b databucket.Bucket) error {
		if err := redirect(&b); err != nil {
			return fmt.Errorf("nothing was copied: %w", err)
		}
		s := storing(b)
		s.IfAbsent, s.Force = !overwrite, true
		return p.propose(ctx, s)
	})
	if odd != "" {
		return fmt.Errorf("nothing was copied: %s; see `databucket doctor`", odd)
	}
	return err
}
