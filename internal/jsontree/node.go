package jsontree

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A node is one JSON value. encoding/json reads it, but does not write it,
// because that escapes more than it must.
type node struct {
	kind    nodeKind
	text    string // a string's text, or else the node's JSON: empty for an object that has changed
	members map[string]*node
	items   []*node
}

type nodeKind uint8

const (
	scalarNode nodeKind = iota // a number, true, false or null, kept as it was written
	stringNode
	arrayNode
	objectNode
)

func newObject() *node { return &node{kind: objectNode, members: map[string]*node{}} }

// parseNode returns nil unless text is JSON.
func parseNode(text string) *node {
	// The decoder would turn bad UTF-8 and lone surrogates into U+FFFD, and a
	// rewrite would make that permanent.
	if !utf8.ValidString(text) || !json.Valid([]byte(text)) || hasLoneSurrogate(text) {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var decoded any
	if decoder.Decode(&decoded) != nil {
		return nil
	}
	return nodeOf(decoded)
}

// escapes matches a surrogate pair, or captures a lone half, or passes over any other escape.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f])|\\.`)

func hasLoneSurrogate(value string) bool {
	return strings.Contains(value, `\u`) &&
		slices.ContainsFunc(escapes.FindAllStringSubmatch(value, -1), func(m []string) bool { return m[1] != "" })
}

func nodeOf(decoded any) *node {
	switch v := decoded.(type) {
	case map[string]any:
		n := newObject()
		for name, member := range v {
			n.members[name] = nodeOf(member)
		}
		return n
	case []any:
		n := &node{kind: arrayNode}
		for _, item := range v {
			n.items = append(n.items, nodeOf(item))
		}
		return n
	case string:
		return &node{kind: stringNode, text: v}
	case nil:
		return &node{text: "null"}
	default:
		return &node{text: fmt.Sprint(v)}
	}
}

// render returns n as compact JSON with its members sorted, and leaves each
// object's and array's part of that in its text.
func (n *node) render() string {
	var b strings.Builder
	n.write(&b)
	return b.String()
}

func (n *node) write(b *strings.Builder) {
	start := b.Len()
	switch n.kind {
	case scalarNode:
		b.WriteString(n.text)
		return
	case stringNode:
		writeString(b, n.text)
		return
	case arrayNode:
		b.WriteByte('[')
		for i, item := range n.items {
			if i > 0 {
				b.WriteByte(',')
			}
			item.write(b)
		}
		b.WriteByte(']')
	case objectNode:
		b.WriteByte('{')
		for i, name := range slices.Sorted(maps.Keys(n.members)) {
			if i > 0 {
				b.WriteByte(',')
			}
			writeString(b, name)
			b.WriteByte(':')
			n.members[name].write(b)
		}
		b.WriteByte('}')
	}
	n.text = b.String()[start:]
}

func writeString(b *strings.Builder, s string) {
	const special, short = "\"\\\b\f\n\r\t", `"\bfnrt`
	b.WriteByte('"')
	for i := range len(s) {
		c := s[i]
		if c >= 0x20 && c != '"' && c != '\\' {
			b.WriteByte(c)
		} else if at := strings.IndexByte(special, c); at >= 0 {
			b.WriteByte('\\')
			b.WriteByte(short[at])
		} else {
			fmt.Fprintf(b, `\u%04x`, c)
		}
	}
	b.WriteByte('"')
}
