package jsontree

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// Merge applies a program's change to stored JSON, of which the program's type may
// know only a part. before and after are that type's JSON. Whatever it has not
// changed stays as it is stored. If any of the three is not JSON, the result is after.
func Merge(stored, before, after string) (string, error) {
	s, b, a := parseNode(stored), parseNode(before), parseNode(after)
	if s == nil || b == nil || a == nil {
		return after, nil
	}
	m := merger{removed: map[string][]*node{}}
	merged := m.merge(s, b, a)
	m.followMoves()
	return merged.render(), m.err
}

// ErrUntraceable is Merge's only error.
var ErrUntraceable = errors.New("a list's items have members that the type lacks, and the change does not show which item is which")

// A merger follows values that move, as from one list to another.
type merger struct {
	removed map[string][]*node // stored values that have unknown members, by the type's JSON
	added   []*node
	err     error
}

func (m *merger) remove(stored, before *node) {
	if hasUnknown(stored, before) {
		m.removed[before.render()] = append(m.removed[before.render()], stored)
	}
}

func (m *merger) add(after *node) *node {
	m.added = append(m.added, after)
	return after
}

// followMoves gives each new value the members of a removed one that it equals.
func (m *merger) followMoves() {
	for _, n := range m.added {
		text := n.render()
		if from := m.removed[text]; len(from) > 0 {
			*n, m.removed[text] = *from[0], from[1:]
		}
	}
}

func (m *merger) merge(stored, before, after *node) *node {
	switch {
	case equal(before, after):
		return stored
	case before == nil && stored.kind == objectNode && after.kind == objectNode:
		return m.mergeMembers(stored, newObject(), after) // the type omits it while it is zero
	case before == nil:
		return after
	case stored.kind == stringNode && before.kind >= arrayNode:
		// It was written by its path, and so as a string.
		if inner := parseNode(stored.text); inner != nil {
			return m.merge(inner, before, after)
		}
	case stored.kind != before.kind || before.kind != after.kind:
	case stored.kind == objectNode:
		return m.mergeMembers(stored, before, after)
	case stored.kind == arrayNode && len(stored.items) == len(before.items):
		return &node{kind: arrayNode, items: m.mergeItems(stored.items, before.items, after.items)}
	}
	for _, item := range after.items { // of a list that was null
		m.add(item)
	}
	return after
}

func (m *merger) mergeMembers(stored, before, after *node) *node {
	// encoding/json gives a field every member that differs from its name only in
	// case. A map has each stored name in before, and so is not affected.
	otherCases := map[string][]string{}
	for name := range stored.members {
		if before.members[name] == nil {
			otherCases[strings.ToLower(name)] = append(otherCases[strings.ToLower(name)], name)
		}
	}
	names := maps.Clone(before.members)
	maps.Copy(names, after.members)
	for name := range names {
		spellings := slices.Clone(otherCases[strings.ToLower(name)])
		if stored.members[name] != nil {
			spellings = append(spellings, name)
		}
		next := after.members[name]
		if len(spellings) == 0 && next != nil {
			stored.members[name] = m.add(next)
		}
		for _, spelling := range spellings {
			if next == nil {
				m.remove(stored.members[spelling], before.members[name])
				delete(stored.members, spelling)
			} else {
				stored.members[spelling] = m.merge(stored.members[spelling], before.members[name], next)
			}
		}
	}
	return stored
}

// hasUnknown reports whether stored has a member, at any depth, that known lacks. One
// that is zero does not count: the type may merely omit it, and nothing is lost with it.
func hasUnknown(stored, known *node) bool {
	if known == nil {
		return !slices.Contains([]string{"0", `""`, "false", "null", "[]", "{}"}, stored.render())
	}
	folded := make(map[string]*node, len(known.members))
	for name, member := range known.members {
		folded[strings.ToLower(name)] = member
	}
	for name, member := range stored.members {
		if hasUnknown(member, folded[strings.ToLower(name)]) {
			return true
		}
	}
	for i, item := range stored.items {
		if i >= len(known.items) || hasUnknown(item, known.items[i]) {
			return true
		}
	}
	return false
}
