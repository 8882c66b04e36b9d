package web

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A branch is a value as it is shown: text, or a JSON value's members.
type branch struct {
	Name, Text string
	Members    []branch
	Edit       string // the address of its form, if a nested key reaches it
}

// A treeMaker makes the tree of one value, with at most treeNodes branches.
type treeMaker struct {
	nodes int
	edit  func(nestedKey string) string // nil if the reader may not
}

func makeTree(key, value string, edit func(nestedKey string) string) branch {
	if strings.Contains(key, ".") {
		edit = nil
	}
	maker := treeMaker{edit: edit}
	return branch{Text: clip(value, shownBytes), Members: maker.members([]byte(value), key, 0)}
}

// members returns nil for anything but an object or array. Below an array, or a
// name with a dot, key is "", because no nested key leads there.
func (m *treeMaker) members(raw json.RawMessage, key string, depth int) []branch {
	var names []string
	var values []json.RawMessage
	var object map[string]json.RawMessage
	switch {
	case depth == treeDepth:
	case json.Unmarshal(raw, &object) == nil:
		names = slices.Sorted(maps.Keys(object))
		for _, name := range names {
			values = append(values, object[name])
		}
	case json.Unmarshal(raw, &values) == nil:
		key = ""
		for i := range values {
			names = append(names, "["+strconv.Itoa(i)+"]")
		}
	}
	if len(names) == 0 || m.nodes+len(names) > treeNodes {
		return nil
	}
	m.nodes += len(names)
	members := make([]branch, len(names))
	for i, name := range names {
		var nested string
		if key != "" && !strings.Contains(name, ".") {
			nested = key + "." + name
		}
		text := string(values[i])
		b := branch{Name: clip(name, shownBytes), Members: m.members(values[i], nested, depth+1)}
		// A nested key writes a string, so it would change the type of anything else.
		if strings.HasPrefix(text, `"`) && json.Unmarshal(values[i], &text) == nil && nested != "" && m.edit != nil {
			b.Edit = m.edit(nested)
		}
		b.Text = clip(text, shownBytes)
		members[i] = b
	}
	return members
}
