package databucket

import (
	"fmt"
	"strings"
)

// A path is the part of a key from its first dot on, such as ".flags.air".
// Each dot starts a member's name, which may be empty. The empty path is the
// whole row.

// nextName cuts the first name off a path that is not empty.
func nextName(path string) (name, rest string) {
	if i := strings.IndexByte(path[1:], '.'); i >= 0 {
		return path[1 : i+1], path[i+1:]
	}
	return path[1:], ""
}

// document parses value for reading.
func document(value string) *node {
	doc := parseObject(value)
	doc.render()
	return doc
}

// document parses a cached row once, for all its nested reads.
func (e *entry) document() *node {
	doc := e.doc.Load()
	if doc == nil {
		doc = document(e.row().value)
		e.doc.Store(doc)
	}
	return doc
}

// find returns the node at path, or nil.
func (n *node) find(path string) *node {
	for path != "" && n != nil {
		var name string
		name, path = nextName(path)
		n = n.members[name]
	}
	return n
}

// get returns the text at path in a document.
func (n *node) get(path string) (string, bool) {
	if n = n.find(path); n == nil {
		return "", false
	}
	return n.text, true
}

// get returns the text at path, if the row is live.
func (r row) get(path string, now int64) (string, bool) {
	switch {
	case !r.live(now):
		return "", false
	case path == "":
		return r.value, true
	}
	return document(r.value).get(path)
}

// with returns the row after w.
func (r row) with(w write, now int64) (row, error) {
	next, live := w.row(), r.live(now)
	if live && (w.keep || w.nested()) {
		next.expires = r.expires
	}
	if !w.nested() {
		return next, nil
	}
	root := newObject()
	if live {
		root = parseObject(r.value)
	}
	for n, rest := root, w.path; ; {
		if n.kind != objectNode {
			return r, fmt.Errorf("%w: %s holds a value that is not a JSON object", ErrPathConflict, quote(w.key+strings.TrimSuffix(w.path, rest)))
		}
		var name string
		name, rest = nextName(rest)
		member := n.members[name]
		if rest == "" {
			if member != nil && member.kind >= arrayNode {
				return r, fmt.Errorf("%w: it holds an object or array; delete that first", ErrPathConflict)
			}
			n.members[name] = &node{kind: stringNode, text: w.value}
			next.value = root.render()
			return next, nil
		}
		if member == nil {
			member = newObject()
			n.members[name] = member
		}
		n = member
	}
}

// without returns a live row less a path that it has.
func (r row) without(path string) row {
	if path != "" {
		root, last := parseObject(r.value), strings.LastIndexByte(path, '.')
		delete(root.find(path[:last]).members, path[last+1:])
		if len(root.members) > 0 {
			return row{root.render(), r.expires, present}
		}
	}
	return row{state: absent}
}
