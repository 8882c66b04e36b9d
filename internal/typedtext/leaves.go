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
	if string(raw) == `"null"` && canBeNil(t.Kind()) {
		return json.RawMessage("null")
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) == nil {
		for name, member := range members {
			memberType, quoted := typeOfMember(t, name)
			switch {
			case memberType == nil || quoted && memberType.Kind() == reflect.String:
			case quoted:
				members[name], _ = json.Marshal(string(withLeavesParsed(member, memberType))) // a string always marshals
			default:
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

// typeOfMember returns nil for a member that t lacks. quoted is the tag's option "string".
func typeOfMember(t reflect.Type, name string) (best reflect.Type, quoted bool) {
	if t.Kind() == reflect.Map {
		return t.Elem(), false
	}
	if t.Kind() != reflect.Struct {
		return nil, false
	}
	// As in encoding/json, the exact name wins, and then the field that is least deep.
	bestRank := 0
	for _, field := range reflect.VisibleFields(t) {
		tag := strings.Split(field.Tag.Get("json"), ",")
		own, rank := cmp.Or(tag[0], field.Name), -len(field.Index)
		if !field.IsExported() || !strings.EqualFold(own, name) {
			continue
		}
		if own == name {
			rank += 1000
		}
		if best == nil || rank > bestRank {
			best, quoted, bestRank = field.Type, slices.Contains(tag[1:], "string"), rank
		}
	}
	return best, quoted
}
