package history

import (
	"math/big"
	"strconv"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/jsontree"
)

// An Outcome is what an undo does about one record.
type Outcome uint8

// The first four write. Partly and the last six leave something for a person to settle.
const (
	Reverted      Outcome = iota + 1 // the bucket was as the record left it
	Merged                           // its JSON paths are undone, and the others kept
	Subtracted                       // the difference is taken off
	Partly                           // some of its JSON paths are undone, and some left
	AlreadyUndone                    // it is undone, or is an undo of another chosen record
	NoEffect                         // what it changed has expired, or was only the form of JSON
	ChangedSince                     // the bucket has changed again
	NeedsSubtract                    // an integer has changed again
	BelowZero                        // subtracting would give less than 0
	TooLarge                         // the result would not fit
	NoOwner                          // its row has two owners, a NULL account or no key
	HalfOfRename                     // it gave a bucket its key, and the old key does not come back
)

var outcomeTexts = [...]string{
	"invalid", "put back", "paths put back", "difference subtracted", "some paths changed again", "already undone", "nothing to undo",
	"changed again", "changed again, and subtracting was not asked for", "would fall below zero", "would be too large", "the row has no single owner, or no key",
	"a rename whose old key is not put back",
}

// String says the outcome in plain words.
func (o Outcome) String() string {
	if int(o) >= len(outcomeTexts) {
		return outcomeTexts[0]
	}
	return outcomeTexts[o]
}

// Writes reports whether the bucket is changed.
func (o Outcome) Writes() bool { return o >= Reverted && o <= Partly }

// Left reports whether all or part of the record stays in effect.
func (o Outcome) Left() bool { return o == Partly || o >= ChangedSince }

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
	case !now.Exists || !r.Old.asOf(r.At).Exists || !r.New.Exists:
		step.Outcome = ChangedSince
	default:
		step.merge(r, subtract)
		if step.Outcome.Writes() && now.Expires.Equal(r.New.Expires) && old.Exists {
			step.Then.Expires = old.Expires
		}
		step.settleUnchanged(r)
	}
	return step
}

// merge takes a record's change of value out of a bucket that has changed again.
func (s *UndoStep) merge(r Record, subtract bool) {
	old, new, now := r.Old.tree(), r.New.tree(), s.Now.tree()
	if !old.IsObject() || !new.IsObject() || !now.IsObject() {
		s.Then.Value, s.Outcome = takeOff(r.Old.Value, r.New.Value, s.Now.Value, subtract)
		return
	}
	reason := ChangedSince
	merged, left := jsontree.Revert(old, new, now, func(old, new, now string) (string, bool) {
		result, outcome := takeOff(old, new, now, subtract)
		if outcome.Left() {
			reason = max(reason, outcome)
		}
		return result, outcome.Writes()
	})
	for _, path := range left {
		s.LeftPaths = append(s.LeftPaths, path[1:])
	}
	switch unchanged := merged == now.String(); {
	case unchanged && len(left) > 0:
		s.Outcome = reason
	case unchanged:
		s.Outcome = Merged // there may be an expiry to put back
	case len(merged) > max(maxValue, len(s.Now.Value)):
		s.Outcome = TooLarge
	case len(left) > 0:
		s.Then.Value, s.Outcome = merged, Partly
	default:
		s.Then.Value, s.Outcome = merged, Merged
	}
}

// settleUnchanged corrects the outcome of a merge that has nothing to write.
func (s *UndoStep) settleUnchanged(r Record) {
	if !s.Outcome.Writes() || s.Then != s.Now {
		return
	}
	s.Outcome = NoEffect
	if !r.Old.Expires.Equal(r.New.Expires) {
		s.Outcome = ChangedSince
	}
}

// takeOff returns now less the difference from old to new, or else now.
func takeOff(old, new, now string, subtract bool) (string, Outcome) {
	var n [3]big.Int
	for i, text := range []string{old, new, now} {
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil || itoa(value) != text { // 007 is a name, not a number
			return now, ChangedSince
		}
		n[i].SetInt64(value)
	}
	result := n[2].Sub(&n[2], n[1].Sub(&n[1], &n[0]))
	switch {
	case !subtract:
		return now, NeedsSubtract
	case result.Sign() < 0:
		return now, BelowZero
	case !result.IsInt64():
		return now, TooLarge
	}
	return result.String(), Subtracted
}
