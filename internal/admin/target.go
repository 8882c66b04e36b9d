package admin

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/owners"
)

// A Target is what a SCOPE argument names: one owner, every owner of a kind, or
// a whole player. The zero Target is everything.
type Target struct {
	owners.Selection
	Player *Player // in place of the Selection

	withAccount bool
}

// One returns the target that is a single scope.
func One(scope databucket.Scope) Target { return Target{Selection: owners.Selection{Scope: scope}} }

// WithAccount adds a player's account. That is for showing: other characters
// share the account, so it is changed only under its own name.
func (t Target) WithAccount() Target {
	t.withAccount = t.Player != nil && t.Player.Account != databucket.Scope{}
	return t
}

func (t Target) everything() bool { return t == Target{} }

// playerScopes returns the scopes that a player's target has whole.
func (t Target) playerScopes() []databucket.Scope {
	scopes := append([]databucket.Scope{t.Player.Client}, t.Player.Bots...)
	if t.withAccount {
		scopes = append(scopes, t.Player.Account)
	}
	return scopes
}

// Has reports whether it includes a bucket.
func (t Target) Has(scope databucket.Scope, key string) bool {
	if t.Player == nil {
		return t.Selection.Has(scope)
	}
	return slices.Contains(t.playerScopes(), scope) || scope == databucket.Global() && t.Player.matcher.MatchString(asUTF8(key))
}

func (t Target) String() string {
	switch {
	case t.Player != nil:
		return fmt.Sprint("player:", t.Player.Client.ID())
	case t.everything():
		return "every scope"
	}
	return t.Selection.String()
}

// Filter chooses its history records.
func (t Target) Filter() history.Filter {
	if t.Player != nil {
		return history.Filter{Player: &history.Player{Scopes: t.playerScopes(), Keys: t.Player.KeyPatterns}}
	}
	return history.Filter{Scope: t.Scope, Kind: t.Kind}
}

// tidy drops the spaces around a word, and the invisible marks that come with
// text from a file or a chat, such as a byte-order mark.
func tidy(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) })
}

// tidyScope forgives letter case, stray spaces, and character for client.
func tidyScope(text string) string {
	parts := strings.Split(text, ":")
	for i := range parts {
		parts[i] = tidy(parts[i])
	}
	parts[0] = strings.ToLower(parts[0])
	if parts[0] == "character" {
		parts[0] = "client"
	}
	return strings.Join(parts, ":")
}

var numeral = regexp.MustCompile(`^[-+]?[\d.,: ]*$`)

// parseSelection also returns an owner's name, if that must be looked up.
func parseSelection(text string) (s owners.Selection, name string, err error) {
	text = tidyScope(text)
	if s.Scope, err = databucket.ParseScope(text); err == nil || text == "*" {
		return s, "", nil
	}
	if text == "global:*" {
		return owners.Selection{Scope: databucket.Global()}, "", nil
	}
	kind, owner, _ := strings.Cut(text, ":")
	example, kindErr := databucket.ParseScope(kind + ":1")
	switch {
	case kindErr == nil && owner == "*":
		return owners.Selection{Kind: example.Kind()}, "", nil
	case slices.Contains(namedKinds, example.Kind()) && !numeral.MatchString(owner):
		return owners.Selection{Kind: example.Kind()}, owner, nil
	}
	return s, "", err
}

// Resolve reads a SCOPE, such as client:Soandso, player:42, bot:* or *. Patterns
// such as {id}-* replace the usual ones for a player's global keys.
func (a *Admin) Resolve(ctx context.Context, text string, playerKeys ...string) (Target, error) {
	who, isPlayer := strings.CutPrefix(tidyScope(text), "player:")
	if isPlayer {
		text = "client:" + who
	} else if len(playerKeys) > 0 {
		return Target{}, errors.New("patterns for a player's keys need player:NAME as the scope")
	}
	s, name, err := parseSelection(text)
	if err == nil && name != "" {
		s.Scope, err = a.findOwner(ctx, s.Kind, name)
		s.Kind = 0
	}
	switch {
	case err != nil:
		return Target{}, err
	case !isPlayer:
		return Target{Selection: s}, nil
	case !s.One():
		return Target{}, errors.New("player: needs one name or id; for everyone, give '*'")
	}
	p, err := a.player(ctx, s.Scope, playerKeys)
	return Target{Player: p}, err
}

// ResolveOne is [Admin.Resolve] for a single owner.
func (a *Admin) ResolveOne(ctx context.Context, text string) (databucket.Scope, error) {
	t, err := a.Resolve(ctx, text)
	switch {
	case err != nil:
	case t.Player != nil:
		err = fmt.Errorf("%s is many owners, and this needs one, such as %s", t, t.Player.Client)
	case !t.One():
		err = fmt.Errorf("%s is many owners, and this needs one", t)
	}
	return t.Scope, err
}
