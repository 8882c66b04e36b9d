package typedtext

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// withLeavesParsed rewrites valid JSON for a type. A write to a nested key stores a
// string, whatever type the member has in its parent, because EQEmu does. So each
// such member is read here as its own path would be. What cannot be read stays as
// it is, for encoding/json to refuse.
func withLeavesParsed(raw json.RawMessage, t reflect.Type) json.RawMessage {
	if json.Unmarshal(raw, reflect.New(t).Interface()) == nil {
		return raw
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) == nil {
		for name, member := range members {
			if memberType := typeOfMember(t, name); memberType != nil {
				members[name] = withLeavesParsed(member, memberType)
			}
		}
		rewritten, _ := json.Marshal(members) // of valid JSON
		return rewritten
	}
	text := string(raw)
	if json.Unmarshal(raw, &text) != nil && !isPlain(t.Kind()) || raw[0] == '[' {
		return raw // no path leads into an array, and only a string can hide JSON
	}
	v := reflect.New(t).Elem()
	if parse(text, v) != nil {
		return raw
	}
	rewritten, err := marshal(v)
	if err != nil {
		return raw
	}
	return json.RawMessage(rewritten)
}

// typeOfMember returns nil for a member that needs no rewriting.
func typeOfMember(t reflect.Type, name string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	// As in encoding/json, the exact name wins, and then the field that is least deep.
	var best reflect.Type
	bestRank := 0
	for _, field := range reflect.VisibleFields(t) {
		tag := strings.Split(field.Tag.Get("json"), ",")
		own, rank := cmp.Or(tag[0], field.Name), -len(field.Index)
		if !field.IsExported() || !strings.EqualFold(own, name) || slices.Contains(tag[1:], "string") {
			continue
		}
		if own == name {
			rank += 1000
		}
		if best == nil || rank > bestRank {
			best, bestRank = field.Type, rank
		}
	}
	return best
}
