package admin

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/jsontree"
)

const otherExpiry = "the row of the new key has another expiry"

// move is [step.apply] for a rename that has a path on either side.
func (s *step) move(rows *rowSet) outcome {
	if s.Left != "" || s.Path == "" && s.NewPath == "" {
		return s.apply(rows)
	}
	source, target := rows.of(s.Scope.Scope, s.Key), rows.of(s.Scope.Scope, s.NewKey)
	now, from, into := source.state(s.Path), source.state(""), target.state("")
	// What is moved into itself, as a to a.b, is not in its own way.
	intoItself := source == target && strings.HasPrefix(s.NewPath, s.Path+".")
	switch {
	case !now.Exists:
		return s.refuse(now, ErrAbsent.Error())
	case !intoItself && target.state(s.NewPath).Exists:
		return s.refuse(now, KeyTaken)
	case into.Exists && !into.Expires.Equal(from.Expires):
		return s.refuse(now, otherExpiry)
	}
	var rest State
	var err error
	if s.Path != "" {
		rest, err = withPath(from, s.Key, s.Path, State{}, false)
	}
	if source == target {
		into = rest
	}
	moved := State{Exists: true, Value: now.Value, Expires: from.Expires}
	if s.NewPath != "" && err == nil {
		moved.Value, err = graft(into, s.NewKey, s.NewPath, from.Value, s.Path)
	}
	if err != nil {
		return s.refuse(now, err.Error())
	}
	source.set(rest)
	target.set(moved)
	s.New = now
	return written
}

// graft returns a row's value with, at newPath, what another value has at path.
// A number stays a number, and an object keeps all that is in it.
func graft(row State, newKey, newPath, value, path string) (string, error) {
	part := json.RawMessage(value)
	if !jsontree.Parse(value).IsObject() {
		leaf, err := withPath(row, newKey, newPath, State{Exists: true, Value: value}, false)
		return leaf.Value, err
	}
	for _, name := range strings.Split(path, ".")[1:] {
		var members map[string]json.RawMessage
		if err := json.Unmarshal(part, &members); err != nil {
			return "", err
		}
		part = members[name]
	}
	for _, name := range slices.Backward(strings.Split(newPath, ".")[1:]) {
		quoted, err := json.Marshal(name)
		if err != nil {
			return "", err
		}
		part = slices.Concat([]byte("{"), quoted, []byte(":"), part, []byte("}"))
	}
	onto := jsontree.New()
	if row.Exists {
		onto = jsontree.Parse(row.Value)
	}
	wrapped := jsontree.Parse(string(part))
	switch grafted, fits := jsontree.Graft(onto, wrapped, newPath); {
	case !fits || !wrapped.IsObject():
		return "", fmt.Errorf("%w: the new key leads through a value that is no JSON object", databucket.ErrPathConflict)
	case len(grafted) > databucket.MaxValueSize:
		return "", fmt.Errorf("%w: %w", databucket.ErrInvalidValue, jsontree.ErrTooLarge)
	default:
		return grafted, nil
	}
}
