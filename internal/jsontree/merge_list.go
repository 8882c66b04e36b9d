package jsontree

import "slices"

// JSON does not say which item of a changed list is which. That matters only for items that
// have unknown members. A change is followed if it has one plain reading, and else refused.

func (m *merger) mergeItems(stored, before, after []*node) []*node {
	var changed []int
	if len(before) == len(after) {
		for i := range before {
			if !equal(before[i], after[i]) {
				changed = append(changed, i)
			}
		}
	}
	if slices.ContainsFunc(changed, func(i int) bool { return hasUnknown(stored[i], before[i]) }) {
		if editedInPlace(before, after, changed) {
			for _, i := range changed {
				stored[i] = m.merge(stored[i], before[i], after[i])
			}
			return stored
		}
		if slices.ContainsFunc(changed, func(i int) bool { return distance(before[i], after[i]) < 2 }) {
			m.err = ErrUntraceable // it may have moved, or been edited into another's old value
		}
	}
	return m.matchItems(stored, before, after)
}

// editedInPlace reports whether each changed item is nearer to what was in its place
// than to any other that has changed.
func editedInPlace(before, after []*node, changed []int) bool {
	for _, i := range changed {
		own := distance(before[i], after[i])
		if slices.ContainsFunc(changed, func(j int) bool { return j != i && distance(before[j], after[i]) <= own }) {
			return false
		}
	}
	return true
}

// distance counts the members in which two values differ.
func distance(a, b *node) (n int) {
	if equal(a, b) {
		return 0
	}
	for _, name := range namesBelow(a, b) {
		if !equal(a.members[name], b.members[name]) {
			n++
		}
	}
	return max(n, 1)
}

// matchItems is for a list whose items have been moved, added or removed, and not edited.
func (m *merger) matchItems(stored, before, after []*node) []*node {
	places := map[string][]int{}
	for i, item := range before {
		places[item.render()] = append(places[item.render()], i)
	}
	items, kept, hasNew := make([]*node, len(after)), make([]bool, len(before)), false
	for i, item := range after {
		if from := places[item.render()]; len(from) > 0 {
			items[i], kept[from[0]], places[item.render()] = stored[from[0]], true, from[1:]
		} else {
			items[i], hasNew = m.add(item), true
		}
	}
	for i, item := range stored {
		if kept[i] {
			continue
		}
		m.remove(item, before[i])
		if hasNew && hasUnknown(item, before[i]) { // the new one may be this one, edited
			m.err = ErrUntraceable
		}
	}
	return items
}
