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
	var m merger
	merged := m.merge(s, b, a).render()
	return merged, m.err
}

// ErrUntraceable is Merge's only error.
var ErrUntraceable = errors.New("an item of a list has members that the type lacks, and one change has both edited the list's items and added or removed some")

// A merger keeps the first error.
type merger struct{ err error }

func (m *merger) merge(stored, before, after *node) *node {
	switch {
	case equal(before, after):
		return stored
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
		return m.mergeItems(stored, before, after)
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
			stored.members[name] = next
		}
		for _, spelling := range spellings {
			if next == nil {
				delete(stored.members, spelling)
			} else {
				stored.members[spelling] = m.merge(stored.members[spelling], before.members[name], next)
			}
		}
	}
	return stored
}

// mergeItems follows the items that have moved. In a list that keeps its length, an item that
// differs from the one that was in its place is that one, edited. Otherwise nothing tells
// an edited item from a new one, which matters if the old one has unknown members.
func (m *merger) mergeItems(stored, before, after *node) *node {
	places := map[string][]int{}
	for i, item := range before.items {
		text := item.render()
		places[text] = append(places[text], i)
	}
	items, taken := make([]*node, len(after.items)), make([]bool, len(before.items))
	for i, item := range after.items {
		text := item.render()
		if from := places[text]; len(from) > 0 {
			n, inPlace := slices.BinarySearch(from, i)
			if !inPlace {
				n = 0
			}
			items[i], taken[from[n]] = stored.items[from[n]], true
			places[text] = slices.Delete(from, n, n+1)
		}
	}
	hasNew := false
	for i, item := range after.items {
		switch {
		case items[i] != nil:
		case len(after.items) == len(before.items) && !taken[i]:
			items[i], taken[i] = m.merge(stored.items[i], before.items[i], item), true
		default:
			items[i], hasNew = item, true
		}
	}
	for i, item := range stored.items {
		if hasNew && !taken[i] && hasUnknown(item, before.items[i]) {
			m.err = ErrUntraceable
		}
	}
	return &node{kind: arrayNode, items: items}
}

// hasUnknown reports whether stored has a member, at any depth, that known lacks.
func hasUnknown(stored, known *node) bool {
	folded := make(map[string]*node, len(known.members))
	for name, member := range known.members {
		folded[strings.ToLower(name)] = member
	}
	for name, member := range stored.members {
		if other := folded[strings.ToLower(name)]; other == nil || hasUnknown(member, other) {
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
