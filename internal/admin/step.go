package admin

import (
	"errors"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
)

// A step is one change of a plan. It is tried on the rows as they are at the
// preview, and again on the locked rows when the plan is applied.
type step struct {
	Scope   storedScope
	Key     string // a whole row's
	Path    string // within the row, as in ".flags.air"
	New     State
	NewKey  string // renames the row, in place of New
	NewPath string // within that row
	Adds    bool   // adds Delta to whatever number is there, in place of New's value
	Delta   int64

	KeepValue, KeepExpiry bool // of a bucket that is live
	// Unless they are empty, these are the reasons to leave a bucket that expires, and one that is not empty.
	IfExpiring, IfFilled string

	IfAbsent bool   // a live bucket is left alone, and that is no conflict
	IfLive   bool   // and likewise an absent one
	Was      *prior // what the bucket must hold
	Force    bool   // the bucket need not be as it was at the preview

	Now        State
	Writes     bool
	Left, Note string
	Undoes     *Source
	FromPast   bool // it is an undo's or a restore's, which history makes

	// A sheet's row that has no check cannot prove that its was, or its expires cell, is not edited.
	unchecked  bool
	expiryCell *time.Time
}

// A prior is what an editor saw.
type prior struct {
	State
	AnyValue, AnyExpiry bool
	OrAbsent            bool
}

// holds compares a bucket, and the expiry of its row.
func (p *prior) holds(now State, expires time.Time) bool {
	if !now.Exists {
		return !p.Exists || p.OrAbsent
	}
	return p.Exists && (p.AnyValue || now.Value == p.Value) && (p.AnyExpiry || expires.Equal(p.Expires))
}

// A storedScope is a scope that a plan's file can hold.
type storedScope struct{ databucket.Scope }

func (s storedScope) GobEncode() ([]byte, error) {
	if s.Scope == (databucket.Scope{}) { // that of a record with two owners
		return nil, nil
	}
	return []byte(s.String()), nil
}

func (s *storedScope) GobDecode(text []byte) (err error) {
	if len(text) > 0 {
		s.Scope, err = databucket.ParseScope(string(text))
	}
	return err
}

// storing returns the step that stores a bucket.
func storing(b databucket.Bucket) step {
	return step{Scope: storedScope{b.Scope}, Key: b.Key, New: State{Exists: true, Value: b.Value, Expires: b.Expires}}
}

// deleting returns the step that deletes a row which has been read. An expired row goes too, unseen.
func (a *Admin) deleting(b databucket.Bucket, force bool) step {
	s := step{Scope: storedScope{b.Scope}, Key: b.Key, Force: force}
	if !hasExpired(b.Expires, a.Now()) {
		s.Now, s.Writes = storing(b).New, true
	}
	return s
}

func (s *step) size() int { return len(s.Key) + len(s.New.Value) + len(s.Now.Value) }

func (s *step) deletes() bool { return !s.New.Exists && !s.FromPast }

func (s *step) visible() bool { return s.Now.Exists || s.New.Exists || s.Left != "" || s.FromPast }

func (s *step) change() Change {
	return Change{Scope: s.Scope.Scope, Key: s.Key + s.Path, NewKey: s.NewKey + s.NewPath, Now: s.Now, New: s.New, Writes: s.Writes, Left: s.Left, Note: s.Note, Undoes: s.Undoes}
}

type outcome uint8

const (
	unchanged outcome = iota
	existing
	written
	deleted
	refused // and the step's Left says why
)

func sameState(a, b State) bool {
	return a.Exists == b.Exists && a.Value == b.Value && a.Expires.Equal(b.Expires)
}

func (s *step) refuse(now State, why string) outcome {
	s.Now, s.Left = now, why
	return refused
}

// apply makes the change in memory.
func (s *step) apply(rows *rowSet) outcome {
	if s.Left != "" {
		return refused
	}
	r := rows.of(s.Scope.Scope, s.Key)
	now := r.state(s.Path)
	if s.NewKey != "" {
		return s.rename(r, rows.of(s.Scope.Scope, s.NewKey))
	}
	if s.IfLive && !now.Exists {
		return unchanged
	}
	if err := s.resolve(now); err != nil {
		return s.refuse(now, err.Error())
	}
	switch {
	case sameState(now, s.New):
		if !now.Exists && s.Path == "" {
			r.set(State{})
		}
		return unchanged
	case s.IfAbsent && now.Exists:
		return existing
	case s.Was != nil && !s.Was.holds(now, r.state("").Expires):
		return s.refuse(now, Conflict)
	case s.IfExpiring != "" && !now.Expires.IsZero():
		return s.refuse(now, s.IfExpiring)
	case s.IfFilled != "" && now.Value != "":
		return s.refuse(now, s.IfFilled)
	case !s.Force && !s.Adds && s.changedSincePreview(now):
		return s.refuse(now, ChangedSince)
	}
	next := s.New
	if s.Path != "" {
		var err error
		if next, err = withPath(r.state(""), s.Key, s.Path, s.New, s.Adds); err != nil {
			return s.refuse(now, err.Error())
		}
	}
	r.set(next)
	if s.New.Exists {
		return written
	}
	return deleted
}

// resolve fills in the parts of the new state that come from the present one.
func (s *step) resolve(now State) error {
	if now.Exists && s.New.Exists && (s.KeepExpiry || s.Adds) {
		s.New.Expires = now.Expires
	}
	if now.Exists && s.KeepValue {
		s.New.Value = now.Value
	}
	if !s.Adds {
		return nil
	}
	counter := draftOf(now)
	if _, err := counter.Incr(core.Write{}, s.Delta); errors.Is(err, databucket.ErrNotInteger) {
		return databucket.ErrNotInteger // the change shows the value
	} else if err != nil {
		return err
	}
	s.New.Exists, s.New.Value = true, counter.Row().Value
	return nil
}

// changedSincePreview looks only at the parts that the step would replace.
func (s *step) changedSincePreview(now State) bool {
	return now.Exists != s.Now.Exists || !s.KeepValue && now.Value != s.Now.Value || !s.KeepExpiry && !now.Expires.Equal(s.Now.Expires)
}

func (s *step) rename(r, target *draft) outcome {
	now := r.state("")
	switch {
	case !now.Exists:
		return s.refuse(now, ErrAbsent.Error())
	case target != r && target.state("").Exists || r.key == s.NewKey:
		return s.refuse(now, KeyTaken)
	case target != r:
		target.set(State{}) // an expired row may be in the way
	}
	r.key, r.renamed, s.New = s.NewKey, true, now
	return written
}

// withPath returns a row with one path stored or deleted, by the library's rules.
// With keepNumber, a JSON number stays one.
func withPath(row State, key, path string, leaf State, keepNumber bool) (_ State, err error) {
	d, write := draftOf(row), core.Write{Target: core.Target{RowKey: core.RowKey{Key: key}, Path: path}, Value: leaf.Value}
	switch {
	case !leaf.Exists:
		d.Take(path)
	case keepNumber:
		err = d.Update(write)
	default:
		err = d.Set(write)
	}
	return stateAt(&d, ""), err
}
