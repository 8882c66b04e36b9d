package history

import (
	"math"
	"math/big"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/jsontree"
)

// maxValue is the size of data_buckets' value column.
const maxValue = 65535

// takeBack works out what undoing a record does to a bucket that holds now.
// It leaves the step's Record for the caller to fill in.
func takeBack(r Record, now State, clock time.Time, subtract bool) UndoStep {
	step := UndoStep{Now: now, Then: now}
	switch old, new := r.Old.asOf(clock), r.New.asOf(clock); {
	case r.Scope == (databucket.Scope{}) || r.Key == "":
		step.Outcome = NoOwner
	case now == new && old != new:
		step.Then, step.Outcome = old, Reverted
	case old == new && (now == new || !r.Old.asOf(r.At).Exists || !r.New.Exists):
		step.Outcome = NoEffect
	case !now.Exists:
		step.Outcome = ChangedSince
	default:
		step.merge(r.Old.asOf(r.At), r.New, subtract)
		if step.Outcome.Writes() && now.Expires.Equal(r.New.Expires) && old.Exists && r.New.Exists {
			step.Then.Expires = old.Expires
		}
		step.settleUnchanged(r)
	}
	return step
}

// merge takes a change of value out of a bucket that has changed again. An absent
// bucket counts as 0, or as an object with no members.
func (s *UndoStep) merge(before, after State, subtract bool) {
	old, new, now := before.tree(), after.tree(), s.Now.tree()
	if !old.IsObject() || !new.IsObject() || !now.IsObject() {
		s.Then.Value, s.Outcome = takeOff(before, after, s.Now, subtract)
		return
	}
	zeroAbsentCounters(old, new, now, subtract)
	reason := ChangedSince
	merged, left := jsontree.Revert(old, new, now, func(old, new, now string) (string, bool) {
		result, outcome := takeOff(State{Exists: true, Value: old}, State{Exists: true, Value: new}, State{Exists: true, Value: now}, subtract)
		if outcome.Left() {
			reason = max(reason, outcome)
		}
		return result, outcome.Writes()
	})
	for _, path := range left {
		s.LeftPaths = append(s.LeftPaths, path[1:])
	}
	switch unchanged := merged == now.String(); {
	// To undo a part of a rename would lose a value, or double it.
	case len(left) > 0 && (unchanged || !before.Exists || !after.Exists || movesAPath(before, after)):
		s.Outcome = reason
	case unchanged:
		s.Outcome = Merged // there may be an expiry to put back
	case len(merged) > max(maxValue, len(s.Now.Value)):
		s.Outcome = TooLarge
	case merged == "{}" && !before.Exists:
		s.Then, s.Outcome = State{}, Merged
	case len(left) > 0:
		s.Then.Value, s.Outcome = merged, Partly
	default:
		s.Then.Value, s.Outcome = merged, Merged
	}
}

// zeroAbsentCounters stores 0 where a change has made or removed a path that has
// since become another integer, so that the change is a difference like any other.
func zeroAbsentCounters(old, new, now *jsontree.Tree, subtract bool) {
	// Unless it may subtract, a path that holds 0 must not pass for an absent one.
	counts := func(value string) bool {
		n, ok := State{Exists: true, Value: value}.amount()
		return ok && (subtract || n != 0)
	}
	for _, d := range jsontree.Diff(old, new) {
		lacking, held := old, d.New
		if d.HasOld {
			lacking, held = new, d.Old
		}
		if value, _ := now.Get(d.Path); d.HasOld == d.HasNew || !counts(held) || !counts(value) || value == d.New {
			continue
		}
		_ = lacking.Set(d.Path, "0", jsontree.AsString, math.MaxInt) // where it has no place, the path is left
	}
}

// settleUnchanged corrects the outcome of a merge that has nothing to write.
func (s *UndoStep) settleUnchanged(r Record) {
	if !s.Outcome.Writes() || s.Then != s.Now {
		return
	}
	s.Outcome = NoEffect
	if r.Old.Exists && r.New.Exists && !r.Old.Expires.Equal(r.New.Expires) {
		s.Outcome = ChangedSince
	}
}

// takeOff returns now less the difference from old to new, or else now.
func takeOff(old, new, now State, subtract bool) (string, Outcome) {
	var n [3]big.Int
	for i, state := range []State{old, new, now} {
		value, ok := state.amount()
		if !ok {
			return now.Value, ChangedSince
		}
		n[i].SetInt64(value)
	}
	result := n[2].Sub(&n[2], n[1].Sub(&n[1], &n[0]))
	switch {
	case !subtract:
		return now.Value, NeedsSubtract
	case result.Sign() < 0:
		return now.Value, BelowZero
	case !result.IsInt64():
		return now.Value, TooLarge
	}
	return result.String(), Subtracted
}
