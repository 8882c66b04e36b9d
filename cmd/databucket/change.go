package main

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/admin"
)

// A change is a line of log, or of a preview.
type change struct {
	*source
	Action string `json:"action,omitempty"` // of an undo
	Scope  string `json:"scope"`
	Name   string `json:"name,omitempty"`
	Key    string `json:"key"`
	Old    *state `json:"old"`
	New    *state `json:"new"`
	Left   bool   `json:"left,omitempty"`
}

// A source says where a record came from.
type source struct {
	At        string `json:"at"`
	Who       string `json:"who"`
	ID        int64  `json:"id"`
	Operation int64  `json:"operation"`
	Author    string `json:"author"`
	Reason    string `json:"reason"`
	Undone    bool   `json:"undone,omitempty"`
}

func sourceOf(r history.Record) *source {
	return &source{admin.ExactTime(r.At), r.Who, r.ID, r.Operation, r.Author, r.Reason, r.Undone}
}

// printChange fills in c's owner and states, and prints it: as JSON, or in t after the first cells.
func (a *app) printChange(ctx context.Context, t *table, scope databucket.Scope, old, new history.State, c change, first ...string) (err error) {
	if c.Name, err = a.nameOf(ctx, scope); err != nil {
		return err
	}
	c.Scope, c.Old, c.New = scope.String(), stateOf(old), stateOf(new)
	if a.json {
		return writeJSON(cmp.Or(t.out, os.Stdout), c)
	}
	oldText, newText := describeChange(old, new)
	return t.row(append(first, a.named(0, c.Name, c.Scope, c.Key, oldText, newText)...)...)
}

// describeChange shows a change from one JSON object to another as the paths that differ.
func describeChange(old, new history.State) (oldText, newText string) {
	paths := history.Diff(old, new)
	if len(paths) == 0 || !old.Exists || !new.Exists {
		return stateOf(old).String(), stateOf(new).String()
	}
	var olds, news []string
	for _, p := range paths {
		olds, news = append(olds, p.Path+": "+stateOf(p.Old).String()), append(news, p.Path+": "+stateOf(p.New).String())
	}
	return strings.Join(olds, ", ") + until(admin.UnixExpiry(old.Expires)), strings.Join(news, ", ") + until(admin.UnixExpiry(new.Expires))
}

func until(expires int64) string {
	if expires == 0 {
		return ""
	}
	return " (until " + time.Unix(expires, 0).Format(time.DateTime) + ")"
}

// A state is a history.State in JSON, where nil is no bucket.
type state struct {
	Value   string `json:"value"`
	Expires int64  `json:"expires"`
}

func stateOf(s history.State) *state {
	if !s.Exists {
		return nil
	}
	return &state{s.Value, admin.UnixExpiry(s.Expires)}
}

// String quotes a value that could pass for no bucket, or hide a space.
func (s *state) String() string {
	if s == nil {
		return "(absent)"
	}
	text := s.Value
	if text == "" || strings.TrimSpace(text) != text || strings.ContainsAny(text[:1], `("`) {
		text = strconv.Quote(text)
	}
	return text + until(s.Expires)
}
