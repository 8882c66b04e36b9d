package admin

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/words"
)

// A Target is what a SCOPE argument names: one owner, every owner of a kind, or
// a whole player. The zero Target is everything.
type Target struct {
	owners.Selection
	Player *Player // in place of the Selection

	least Match // of the player's global keys that it has; see leastMatch
	// indexed, if set, has all its global keys that no index could find. See [KeyEnds].
	indexed *[]string
}

// One returns the target that is a single scope.
func One(scope databucket.Scope) Target { return Target{Selection: owners.Selection{Scope: scope}} }

// Shown adds a player's possible matches, and its account, which other characters
// share. That is for lists and logs, and never for a change.
func (t Target) Shown() Target {
	if t.Player != nil {
		t.least = Possible
	}
	return t
}

// Choose makes some of a player's global keys [Certain]. It passes over a key
// that has neither the player's id nor a name.
func (t Target) Choose(keys ...string) Target {
	if t.Player != nil {
		p := *t.Player
		p.chosen = slices.DeleteFunc(slices.Concat(p.chosen, keys), func(key string) bool { return p.ruleFor(key) == nil })
		t.Player = &p
	}
	return t
}

func (t Target) leastMatch() Match { return cmp.Or(t.least, Likely) }

func (t Target) everything() bool { return t == Target{} }

// playerScopes returns the scopes that a player's target has whole.
func (t Target) playerScopes() []databucket.Scope {
	scopes := append([]databucket.Scope{t.Player.Client}, t.Player.Bots...)
	if t.least == Possible && t.Player.Account != (databucket.Scope{}) {
		scopes = append(scopes, t.Player.Account)
	}
	return scopes
}

// Has reports whether it includes a bucket.
func (t Target) Has(scope databucket.Scope, key string) bool {
	if t.Player == nil {
		return t.Selection.Has(scope)
	}
	return slices.Contains(t.playerScopes(), scope) || scope == databucket.Global() && t.Player.Match(key) >= t.leastMatch()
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

// Filter chooses its history records, for showing. A player's global keys are
// matched there as the table compares keys, and so a few more may be among them.
func (t Target) Filter() history.Filter {
	if t.Player == nil {
		return history.Filter{Scope: t.Scope, Kind: t.Kind}
	}
	patterns, keys := t.globals()
	return history.Filter{Player: &history.Player{Scopes: t.playerScopes(), Keys: patterns, Globals: keys}}
}

// globals returns patterns and keys that between them have all of a player's global keys.
func (t Target) globals() (patterns, keys []string) {
	patterns, keys = t.Player.wildcards(t.leastMatch()), t.Player.chosen
	if t.indexed == nil {
		return patterns, keys
	}
	return slices.DeleteFunc(patterns, func(pattern string) bool { return pattern[0] == '*' }), slices.Concat(keys, *t.indexed)
}

// keyCondition is globals in SQL.
func (t Target) keyCondition() (condition string, args []any) {
	patterns, keys := t.globals()
	for _, pattern := range patterns {
		// Prefix escapes each piece, and ends it with the wildcard that stands for the next *.
		var like string
		for piece := range strings.SplitSeq(pattern, "*") {
			like += sqlconn.Prefix(piece)
		}
		condition, args = condition+" OR `key`"+sqlconn.HasPrefix, append(args, strings.TrimSuffix(like, "%"))
	}
	for _, key := range keys {
		condition, args = condition+" OR `key` = ?", append(args, key)
	}
	return "(FALSE" + condition + ")", args
}

// tidyScope forgives letter case, stray spaces, and character for client.
func tidyScope(text string) string {
	parts := strings.Split(text, ":")
	for i := range parts {
		parts[i] = words.Tidy(parts[i])
	}
	parts[0] = strings.ToLower(parts[0])
	if parts[0] == "character" {
		parts[0] = "client"
	}
	return strings.Join(parts, ":")
}

var numeral = regexp.MustCompile(`^[-+]?[\d.,: ]*$`)

// byAccountID insists on the id. See [Admin.CheckTyped].
var byAccountID = regexp.MustCompile(`^account:#(\d+)$`)

// parseSelection also returns an owner's name, if that must be looked up.
func parseSelection(text string) (s owners.Selection, name string, err error) {
	text = byAccountID.ReplaceAllString(tidyScope(text), "account:$1")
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

// Resolve reads a SCOPE, such as client:Soandso, player:42, bot:* or *. A player's
// target has the global keys that a change may take: the [Likely] and the [Certain].
func (a *Admin) Resolve(ctx context.Context, text string) (Target, error) {
	if strings.HasPrefix(tidyScope(text), "player:") {
		return a.ResolvePlayer(ctx, text)
	}
	s, name, err := parseSelection(text)
	if err == nil && name != "" {
		s.Scope, err = a.findOwner(ctx, s.Kind, name)
		s.Kind = 0
	}
	if err != nil {
		return Target{}, refusal(err)
	}
	return Target{Selection: s}, nil
}

// CheckTyped refuses a typed account:123 if 123 is also the name of another account, as
// only an account's can be. account:#123 insists on the id.
func (a *Admin) CheckTyped(ctx context.Context, text string) error {
	scope, err := databucket.ParseScope(tidyScope(text))
	if err != nil || scope.Kind() != databucket.KindAccount {
		return nil //nolint:nilerr // it is no account's id
	}
	id := fmt.Sprint(scope.ID())
	namesakes, _, err := a.named(ctx, databucket.KindAccount, id, false)
	for _, o := range namesakes {
		if o.ID != scope.ID() {
			return refusal(fmt.Errorf("account:%s could be an id or a name; give account:#%s for that id, or account:#%d for the account of that name", id, id, o.ID))
		}
	}
	return err
}

// DoubtfulAccounts returns those that [Admin.CheckTyped] refuses without a #.
func (a *Admin) DoubtfulAccounts(ctx context.Context) (map[databucket.Scope]bool, error) {
	rows, err := directories[databucket.KindAccount].owners(ctx, a.db, "name REGEXP '^[1-9]'")
	if cannotRead(err) {
		return nil, nil
	}
	doubtful := map[databucket.Scope]bool{}
	for _, o := range rows {
		if scope, err := databucket.ParseScope("account:" + strings.TrimSpace(o.Name)); err == nil && scope.ID() != o.ID {
			doubtful[scope] = true
		}
	}
	return doubtful, err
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
	return t.Scope, refusal(err)
}
