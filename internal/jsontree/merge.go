package jsontree

import (
	"maps"
	"slices"
	"strings"
)

// Merge applies a program's change to stored JSON, of which the program's type may
// know only a part. before and after are that type's JSON. Whatever it has not
// changed stays as it is stored. If any of the three is not JSON, the result is after.
func Merge(stored, before, after string) string {
	s, b, a := parseNode(stored), parseNode(before), parseNode(after)
	if s == nil || b == nil || a == nil {
		return after
	}
	return merge(s, b, a).render()
}

func merge(stored, before, after *node) *node {
	switch {
	case equal(before, after):
		return stored
	case before == nil:
		return after
	case stored.kind == stringNode && before.kind >= arrayNode:
		// It was written by its path, and so as a string.
		if inner := parseNode(stored.text); inner != nil {
			return merge(inner, before, after)
		}
	case stored.kind != before.kind || before.kind != after.kind:
	case stored.kind == objectNode:
		return mergeMembers(stored, before, after)
	case stored.kind == arrayNode && len(stored.items) == len(before.items):
		return mergeItems(stored, before, after)
	}
	return after
}

func mergeMembers(stored, before, after *node) *node {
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
				stored.members[spelling] = merge(stored.members[spelling], before.members[name], next)
			}
		}
	}
	return stored
}

// mergeItems follows the items that have moved. It takes one that has changed for
// the item that was in its place, unless that has moved or the list has shrunk.
func mergeItems(stored, before, after *node) *node {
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
	for i, item := range after.items {
		switch {
		case items[i] != nil:
		case i < len(taken) && !taken[i] && len(after.items) >= len(before.items):
			items[i] = merge(stored.items[i], before.items[i], item)
		default:
			items[i] = item
		}
	}
	return &node{kind: arrayNode, items: items}
}
