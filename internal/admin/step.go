package admin

import (
	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/jsontree"
)

// A step is one change of a plan. It is tried on the rows as they are at the
// preview, and again on the locked rows when the plan is applied.
type step struct {
	Scope  storedScope
	Key    string // a whole row's
	Path   string // within the row, as in ".flags.air"
	New    State
	NewKey string // renames the row, in place of New

	KeepExpiry bool   // of a bucket that is live
	IfAbsent   bool   // a live bucket is left alone, and that is no conflict
	Was        *prior // what the bucket must hold
	Force      bool   // the bucket need not be as it was at the preview

	Now  State // at the preview
	Left string

	unedited bool // a row of a file that is only compared, and never written
}

// A prior is the value that an editor saw.
type prior struct {
	Value  string
	Absent bool // there may be no bucket
	Live   bool // there may be a bucket with Value
}

// A storedScope is a scope that a plan's file can hold.
type storedScope struct{ databucket.Scope }

func (s storedScope) GobEncode() ([]byte, error) { return []byte(s.String()), nil }

func (s *storedScope) GobDecode(text []byte) (err error) {
	s.Scope, err = databucket.ParseScope(string(text))
	return err
}

// storing returns the step that stores a bucket.
func storing(b databucket.Bucket) step {
	return step{Scope: storedScope{b.Scope}, Key: b.Key, New: State{Exists: true, Value: b.Value, Expires: b.Expires}}
}

// deleting returns the step that deletes a row which has been read. An expired row goes too, unseen.
func deleting(b databucket.Bucket, force bool) step {
	s := step{Scope: storedScope{b.Scope}, Key: b.Key, Force: force}
	if !hasExpired(b.Expires) {
		s.Now = storing(b).New
	}
	return s
}

func (s *step) size() int { return len(s.Key) + len(s.New.Value) + len(s.Now.Value) }

func (s *step) change() Change {
	return Change{Scope: s.Scope.Scope, Key: s.Key + s.Path, Now: s.Now, New: s.New, NewKey: s.NewKey, Left: s.Left}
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

// apply makes the change in memory.
func (s *step) apply(rows *rowSet) outcome {
	if s.Left != "" {
		return refused
	}
	r := rows.of(s.Scope.Scope, s.Key)
	now := r.state(s.Path)
	refuse := func(why string) outcome {
		s.Now, s.Left = now, why
		return refused
	}
	if s.NewKey != "" {
		target := rows.of(s.Scope.Scope, s.NewKey)
		switch {
		case !now.Exists:
			return refuse(ErrAbsent.Error())
		case target != r && target.state("").Exists || r.key == s.NewKey:
			return refuse(KeyTaken)
		case target != r:
			target.set(State{}) // an expired row may be in the way
		}
		r.key, r.renamed, s.New = s.NewKey, true, now
		return written
	}
	if s.KeepExpiry && s.New.Exists && now.Exists {
		s.New.Expires = now.Expires
	}
	switch {
	case sameState(now, s.New):
		if !now.Exists && s.Path == "" {
			r.set(State{})
		}
		return unchanged
	case s.IfAbsent && now.Exists:
		return existing
	case s.Was != nil && (now.Exists && (!s.Was.Live || now.Value != s.Was.Value) || !now.Exists && !s.Was.Absent):
		return refuse(Conflict)
	case !s.Force && (now.Exists != s.Now.Exists || now.Value != s.Now.Value || !s.KeepExpiry && !now.Expires.Equal(s.Now.Expires)):
		return refuse(ChangedSince)
	}
	next := s.New
	if s.Path != "" {
		var err error
		if next, err = withPath(r.state(""), s.Path, s.New); err != nil {
			return refuse(err.Error())
		}
	}
	r.set(next)
	if s.New.Exists {
		return written
	}
	return deleted
}

// withPath returns a row with one path stored or deleted, by the library's rules.
func withPath(row State, path string, leaf State) (State, error) {
	tree := jsontree.New()
	if row.Exists {
		tree = jsontree.Parse(row.Value)
	}
	if !leaf.Exists {
		if tree.Delete(path); tree.Empty() {
			return State{}, nil
		}
	} else if err := tree.Set(path, leaf.Value, false, databucket.MaxValueSize); err != nil {
		return row, err
	}
	return State{Exists: true, Value: tree.String(), Expires: row.Expires}, nil
}
