package history

import (
	"fmt"
	"slices"
	"strings"
)

// An Outcome is what an undo does about one record.
type Outcome uint8

// The first four write. Those from ChangedSince to Gone, Partly and Restored leave
// something for a person to settle. History stores these numbers.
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
	HalfOfRename                     // it is half of a rename, and the other half is not undone
	Gone                             // history no longer has the record, so only its ID is known
	MadeByUndo                       // an undo made it, and it was chosen only by its time
	Restored                         // a restore has set the bucket since, so there may be no difference left to take off
)

var outcomeTexts = [...]string{
	"invalid", "put back", "paths put back", "difference subtracted", "some paths changed again", "already undone", "nothing to undo",
	"changed again", "changed again, and subtracting was not asked for", "would fall below zero", "would be too large", "the row has no single owner, or no key",
	"half of a rename, whose other half is not undone", "its record has been erased or pruned", "made by an undo",
	"changed again by a restore",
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
func (o Outcome) Left() bool { return o == Partly || o == Restored || o >= ChangedSince && o <= Gone }

// An UndoStep is what an undo does about one record.
type UndoStep struct {
	Record    Record
	Now, Then State // the bucket before and after this step; one that has expired does not exist
	Outcome   Outcome
	LeftPaths []string // the record's JSON paths that have changed again
}

func (s *UndoStep) texts() []*string {
	texts := []*string{&s.Record.Key, &s.Record.Old.Value, &s.Record.New.Value, &s.Now.Value, &s.Then.Value}
	for i := range s.LeftPaths {
		texts = append(texts, &s.LeftPaths[i])
	}
	return texts
}

// Why says the outcome in plain words, with its debts and the paths that are left.
func (s UndoStep) Why() string {
	details := slices.Clone(s.LeftPaths)
	for _, d := range s.Debts() {
		if i := slices.Index(details, d.Path); i >= 0 {
			details[i] += " " + d.String()
		} else {
			details = append(details, d.String())
		}
	}
	if len(details) == 0 {
		return s.Outcome.String()
	}
	return s.Outcome.String() + ": " + strings.Join(details, "; ")
}

// A Debt is an amount that an undo cannot take off, because too little is there.
type Debt struct {
	Path string // within a JSON object, or ""
	Has  int64
	Owes uint64 // all that the record added
}

func (d Debt) String() string { return fmt.Sprintf("has %d, owes %d", d.Has, d.Owes) }

// Debts returns what the step leaves because it would fall below zero.
func (s UndoStep) Debts() (debts []Debt) {
	if s.Outcome != BelowZero && s.Outcome != Partly {
		return nil
	}
	add := func(path string, old, new, now State) {
		before, wasAmount := old.amount()
		after, isAmount := new.amount()
		has, hasAmount := now.amount()
		owes := uint64(after) - uint64(before)
		if wasAmount && isAmount && hasAmount && now.Exists && after > before && (has < 0 || uint64(has) < owes) {
			debts = append(debts, Debt{path, has, owes})
		}
	}
	old := s.Record.Old.asOf(s.Record.At)
	add("", old, s.Record.New, s.Now)
	now := s.Now.tree()
	for _, c := range Diff(old, s.Record.New) {
		if value, ok := now.Get("." + c.Path); slices.Contains(s.LeftPaths, c.Path) {
			add(c.Path, c.Old, c.New, State{Exists: ok, Value: value})
		}
	}
	return debts
}

// UndoTotals count the records of an undo. One that is [Partly] undone is in both Undone and Left.
type UndoTotals struct {
	Undone, Left int64
	Skipped      int64 // [AlreadyUndone], [NoEffect] and [MadeByUndo]
	Owners       int64 // whose buckets are written
}

func (t *UndoTotals) add(o Outcome) {
	if o.Writes() {
		t.Undone++
	}
	if o.Left() {
		t.Left++
	}
	if !o.Writes() && !o.Left() {
		t.Skipped++
	}
}
