package jsontree

import (
	"maps"
	"slices"
)

// IsObject reports whether the text that was parsed is a JSON object.
func (t *Tree) IsObject() bool { return t.root.kind == objectNode }

// A Difference is a path at which two trees differ. Its values are as
// [Tree.Get] gives them, unless that would hide the difference.
type Difference struct {
	Path           string
	Old, New       string
	HasOld, HasNew bool
}

// Diff lists the deepest paths at which two objects differ, in order.
func Diff(old, new *Tree) []Difference { return diff(nil, "", old.root, new.root) }

func diff(found []Difference, path string, old, new *node) []Difference {
	if equal(old, new) {
		return found
	}
	if names := namesBelow(old, new); len(names) > 0 {
		for _, name := range names {
			found = diff(found, path+"."+name, old.member(name), new.member(name))
		}
		return found
	}
	d := Difference{Path: path, HasOld: old != nil, HasNew: new != nil}
	if d.HasOld {
		d.Old = old.value()
	}
	if d.HasNew {
		d.New = new.value()
	}
	if d.HasOld && d.HasNew && d.Old == d.New { // "1" and 1
		d.Old, d.New = old.render(), new.render()
	}
	return append(found, d)
}

// A Resolver decides a string or number that has changed again since it went
// from old to new. It returns the text to store, or false to leave it.
type Resolver func(old, new, now string) (string, bool)

// Revert takes the change from old to new out of the object now, and keeps all
// other changes. It returns the result, and the paths that it had to leave.
func Revert(old, new, now *Tree, resolve Resolver) (result string, left []string) {
	r := reverter{resolve: resolve}
	return r.revert("", old.root, new.root, now.root).render(), r.left
}

type reverter struct {
	resolve Resolver
	left    []string
}

// revert changes none of its arguments. A nil node is an absent one.
func (r *reverter) revert(path string, old, new, now *node) *node {
	switch names := namesBelow(old, new); {
	case equal(old, new):
		return now
	case equal(new, now):
		return old
	case len(names) > 0 && now.isObjectOrAbsent():
		result := now
		for _, name := range names {
			member := r.revert(path+"."+name, old.member(name), new.member(name), now.member(name))
			if member == now.member(name) {
				continue
			}
			if result == now {
				result = now.editableCopy()
			}
			result.setMember(name, member)
		}
		if old == nil && result != now && len(result.members) == 0 {
			return nil // the change had made this object, too
		}
		return result
	case old.isLeaf() && new.isLeaf() && now.isLeaf():
		if text, ok := r.resolve(old.text, new.text, now.text); ok {
			return &node{kind: now.kind, text: text}
		}
	}
	r.left = append(r.left, path)
	return now
}

// SameAt reports whether two trees have the same at path, or both nothing.
func SameAt(a, b *Tree, path string) bool { return equal(a.root.find(path), b.root.find(path)) }

// Graft returns the object onto with what from has at path, or without that path
// if from lacks it. It fails if the path leads through a value that is no object.
func Graft(onto, from *Tree, path string) (string, bool) {
	result, ok := graft(onto.root, from.root, path)
	if !ok {
		return "", false
	}
	if result == nil {
		result = newObject()
	}
	return result.render(), true
}

func graft(onto, from *node, path string) (*node, bool) {
	if path == "" {
		return from, true
	}
	if !onto.isObjectOrAbsent() {
		return nil, false
	}
	name, below := cutName(path)
	member, ok := graft(onto.member(name), from.member(name), below)
	result := onto.editableCopy()
	result.setMember(name, member)
	if from == nil && len(result.members) == 0 {
		return nil, ok
	}
	return result, ok
}

func equal(a, b *node) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.kind == b.kind && a.value() == b.value()
}

// namesBelow returns the names of both nodes' members, if each is an object or absent.
func namesBelow(a, b *node) (names []string) {
	if !a.isObjectOrAbsent() || !b.isObjectOrAbsent() {
		return nil
	}
	for _, n := range []*node{a, b} {
		if n != nil {
			names = slices.AppendSeq(names, maps.Keys(n.members))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (n *node) isObjectOrAbsent() bool { return n == nil || n.kind == objectNode }

func (n *node) isLeaf() bool { return n != nil && (n.kind == scalarNode || n.kind == stringNode) }

func (n *node) member(name string) *node {
	if n == nil {
		return nil
	}
	return n.members[name]
}

func (n *node) editableCopy() *node {
	object := newObject()
	if n != nil {
		maps.Copy(object.members, n.members)
	}
	return object
}

func (n *node) setMember(name string, member *node) {
	if member == nil {
		delete(n.members, name)
	} else {
		n.members[name] = member
	}
}
