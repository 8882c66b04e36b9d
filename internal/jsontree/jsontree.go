// Package jsontree reads and edits a JSON object by path, and writes it in one
// form: compact, with members sorted bytewise and nothing escaped that need not
// be. Numbers stay as they were written.
//
// A path is a dot before each member's name, as in ".flags.air". A name may be
// empty, and is never an array's index.
package jsontree

import (
	"cmp"
	"errors"
	"strings"
)

// A Tree is a parsed value. Until it is edited, any number of goroutines may read it.
type Tree struct {
	root *node
	size int
}

// New returns an empty object.
func New() *Tree { return Parse("{}") }

// Parse returns the tree of text. Text that is no JSON object gives a tree that
// has no path. That refuses every Set, unless it is empty or null.
func Parse(text string) *Tree {
	var root *node
	if strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), "{") {
		root = parseNode(text)
	}
	if root == nil {
		return &Tree{root: &node{text: text}, size: len(text)}
	}
	return &Tree{root: root, size: len(root.render())}
}

// Size returns the length of String, without making it.
func (t *Tree) Size() int { return t.size }

// String returns the whole object.
func (t *Tree) String() string { return t.root.value() }

// Empty reports whether the object has no members.
func (t *Tree) Empty() bool { return len(t.root.members) == 0 }

// Get returns the text of the string at path, or the JSON of any other value.
func (t *Tree) Get(path string) (string, bool) {
	n := t.root.find(path)
	if n == nil {
		return "", false
	}
	return n.value(), true
}

// HasObjectAt reports whether the value at path is an object.
func (t *Tree) HasObjectAt(path string) bool {
	n := t.root.find(path)
	return n != nil && n.kind == objectNode
}

// HasNullAt reports whether the value at path is null.
func (t *Tree) HasNullAt(path string) bool {
	n := t.root.find(path)
	return n != nil && n.isNothing()
}

// A NotObjectError reports a path through a value that is not an object.
type NotObjectError struct {
	Path string // of that value
}

func (e *NotObjectError) Error() string { return "a value on the path is not a JSON object" }

// Set's other errors.
var (
	ErrNotLeaf  = errors.New("it holds an object or array")
	ErrTooLarge = errors.New("the object would be too large")
)

// A Form says how text is stored. Text that is not JSON is always a string.
type Form uint8

// The forms.
const (
	AsString Form = iota
	AsItWas       // as JSON, if it replaces anything but a string
	AsJSON
)

// Set stores text at path, and makes the objects on the way, also in the place of null.
// If the result would be over limit bytes, or on any other error, nothing changes.
func (t *Tree) Set(path, text string, form Form, limit int) error {
	if t.root.isNothing() {
		fresh := New()
		err := fresh.Set(path, text, form, limit)
		if err == nil {
			*t = *fresh
		}
		return err
	}
	parent, rest := t.root, path
	name, below := cutName(rest)
	for parent.kind == objectNode && below != "" && !parent.members[name].isNothing() {
		parent, rest = parent.members[name], below
		name, below = cutName(rest)
	}
	if parent.kind != objectNode {
		return &NotObjectError{Path: strings.TrimSuffix(path, rest)}
	}
	old, next := parent.members[name], &node{kind: stringNode, text: text}
	if form == AsJSON || form == AsItWas && below == "" && old != nil && old.kind != stringNode {
		next = cmp.Or(parseNode(text), next)
	}
	if old != nil && old.kind >= arrayNode && (next.kind == stringNode || form != AsItWas) {
		return ErrNotLeaf
	}
	for below != "" {
		last := strings.LastIndexByte(below, '.')
		outer := newObject()
		outer.members[below[last+1:]] = next
		next, below = outer, below[:last]
	}
	size := t.size + memberSize(name, next)
	if old != nil {
		size -= memberSize(name, old)
	} else if len(parent.members) > 0 {
		size += len(",")
	}
	if size > limit {
		return ErrTooLarge
	}
	t.root.forgetText(path)
	parent.members[name], t.size = next, size
	return nil
}

// Delete removes a path that the tree has, and all below it.
func (t *Tree) Delete(path string) {
	last := strings.LastIndexByte(path, '.')
	parent, name := t.root.find(path[:last]), path[last+1:]
	t.size -= memberSize(name, parent.members[name])
	t.root.forgetText(path)
	delete(parent.members, name)
	if len(parent.members) > 0 {
		t.size -= len(",")
	}
}

// cutName takes the first name off a path that is not empty.
func cutName(path string) (name, rest string) {
	if i := strings.IndexByte(path[1:], '.'); i >= 0 {
		return path[1 : i+1], path[i+1:]
	}
	return path[1:], ""
}

func (n *node) find(path string) *node {
	for path != "" && n != nil {
		var name string
		name, path = cutName(path)
		n = n.members[name]
	}
	return n
}

// isNothing reports a value that is missing or null, or a row that is empty.
func (n *node) isNothing() bool {
	return n == nil || n.kind == scalarNode && (n.text == "" || n.text == "null")
}

func (n *node) value() string {
	if n.text == "" && n.kind >= arrayNode {
		return n.render()
	}
	return n.text
}

// forgetText marks the objects above path as changed.
func (n *node) forgetText(path string) {
	for path != "" && n != nil {
		var name string
		name, path = cutName(path)
		n.text = ""
		n = n.members[name]
	}
}

func memberSize(name string, value *node) int {
	var b strings.Builder
	writeString(&b, name)
	return b.Len() + len(":") + len(value.render())
}
