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
	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/when"
)

// A change is a line of log, or of a preview.
type change struct {
	*source
	Action string `json:"action,omitempty"` // of a preview
	Scope  string `json:"scope"`
	Name   string `json:"name,omitempty"`
	Key    string `json:"key"`
	Old    *state `json:"old"`
	New    *state `json:"new"`
	Left   bool   `json:"left,omitempty"`
	// Expired marks the removal of a bucket that had expired, which is nobody's deletion.
	Expired bool `json:"expired,omitempty"`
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
	return &source{when.Exact(r.At), r.Who, r.ID, r.Operation, r.Author, r.Reason, r.Undone}
}

// printChange fills in c's owner and states, and prints it: as JSON, or in t after the first cells.
func (a *app) printChange(ctx context.Context, t *table, scope databucket.Scope, old, new history.State, c change, first ...string) (err error) {
	if c.Name, err = a.nameOf(ctx, scope); err != nil {
		return err
	}
	c.Scope, c.Old, c.New = scope.String(), stateOf(old), stateOf(new)
	if a.json {
		return bucketfile.WriteJSON(cmp.Or(t.out, os.Stdout), c)
	}
	oldText, newText := describeChange(old, new)
	if c.Expired {
		newText = "(expired)"
	}
	return t.row(append(first, a.named(0, c.Name, c.Scope, c.Key, oldText, newText)...)...)
}

// printPlan prints the changes of an undo or a restore. Those that need nothing are only counted.
func (a *app) printPlan(ctx context.Context, p *admin.Plan, verb string) error {
	t := &table{header: a.named(1, "NAME", "ACTION", "SCOPE", "KEY", "NOW", "THEN"), values: 2}
	for c, err := range p.Changes() {
		if err != nil {
			return err
		}
		line := change{Action: verb, Key: c.Key, Left: c.Left != ""}
		switch {
		case !c.Writes && c.Left == "":
			continue
		case !c.Writes:
			line.Action = "leave: " + c.Left
		case c.Left != "":
			line.Action += ", but " + c.Left
		case c.Undoes != nil && c.Undoes.Outcome == history.Subtracted:
			line.Action = "subtract"
		}
		if r := c.Undoes; r != nil {
			line.source = &source{when.Exact(r.At), r.Who, r.ID, r.Operation, r.Author, r.Reason, false}
		}
		if err := a.printChange(ctx, t, c.Scope, c.Now, c.New, line, line.Action); err != nil {
			return err
		}
	}
	return t.flush()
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
	return strings.Join(olds, ", ") + until(when.Unix(old.Expires)), strings.Join(news, ", ") + until(when.Unix(new.Expires))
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
	return &state{s.Value, when.Unix(s.Expires)}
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
