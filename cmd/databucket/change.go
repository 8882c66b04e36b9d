package main

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
)

// A change is a line of log, or of restore's preview.
type change struct {
	At    string `json:"at,omitempty"`
	Who   string `json:"who,omitempty"`
	Scope string `json:"scope"`
	Name  string `json:"name,omitempty"`
	Key   string `json:"key"`
	Old   *state `json:"old"`
	New   *state `json:"new"`
	Left  bool   `json:"left,omitempty"`
}

// printChange fills in c's owner and prints it: as JSON, or in t after the first cells.
func (a *app) printChange(ctx context.Context, t *table, scope databucket.Scope, c change, first ...string) error {
	name, err := a.nameOf(ctx, scope)
	c.Scope, c.Name = scope.String(), name
	if a.json {
		return errors.Join(err, writeJSON(os.Stdout, c))
	}
	return errors.Join(err, t.row(append(first, a.named(0, name, c.Scope, c.Key, c.Old.String(), c.New.String())...)...))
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
	return &state{s.Value, unixExpiry(s.Expires)}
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
	if s.Expires != 0 {
		text += " (until " + time.Unix(s.Expires, 0).Format(time.DateTime) + ")"
	}
	return text
}
