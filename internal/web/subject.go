package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/staff"
)

// A subject is whose buckets a screen is about. The zero subject is everyone.
type subject struct {
	admin.Target
	Ref   string // as the field "of" spells it: by id, which lasts longer than a name
	Title string
	Link  string // to its buckets
}

// subject reads the field "of".
func (v *visit) subject() (subject, error) { return v.resolve(v.text("of")) }

func (v *visit) resolve(text string) (subject, error) {
	if text == "" || text == "*" {
		return subject{Title: "everyone"}, nil
	}
	target, err := v.Admin.Resolve(v.ctx, text)
	if _, refused := errors.AsType[*admin.Refusal](err); refused {
		return subject{}, notFound("Nobody was found", sentence(err.Error())+" Try a search.")
	}
	if err != nil {
		return subject{}, err
	}
	if target.Player != nil {
		return v.playerSubject(target), nil
	}
	s := subject{target, target.String(), target.String(), v.to("/scope/" + target.String())}
	if target.One() {
		names, err := v.Admin.Names(v.ctx, target.Scope)
		s.Title = cmp.Or(names[target.Scope], s.Title)
		return s, err
	}
	return s, nil
}

func (v *visit) playerSubject(target admin.Target) subject {
	id := fmt.Sprint(target.Player.Client.ID())
	return subject{target, "player:" + id, cmp.Or(target.Player.Name, "Player "+id), v.to("/player/" + id)}
}

// needs returns the role that may change a subject.
func (s subject) needs() staff.Role {
	if s.Player != nil || isPersonal(s.Scope) {
		return staff.Repairer
	}
	return staff.Admin
}

func isPersonal(scope databucket.Scope) bool {
	kind := scope.Kind()
	return kind == databucket.KindClient || kind == databucket.KindBot || kind == databucket.KindAccount
}

func (v *visit) mayChange(s subject) bool { return v.member.Role >= s.needs() }

// isPossible reports a global key that has a player's id or name, and may well be someone else's.
func (s subject) isPossible(scope databucket.Scope, key string) bool {
	return s.Player != nil && scope == databucket.Global() && !s.Has(scope, key)
}

// choose lets an admin add global keys to a player. That takes judgement which reaches beyond one player.
func (v *visit) choose(s subject, keys ...string) subject {
	if v.member.Role >= staff.Admin {
		s.Target = s.Choose(keys...)
	}
	return s
}

// A reach keeps a repairer's change to one player: the one given, or else the
// one whose bucket comes first.
type reach struct {
	admin  *admin.Admin
	target admin.Target
	path   string // that the change's keys end with; only their row says whose they are
}

func (r *reach) includes(ctx context.Context, scope databucket.Scope, key string) (bool, error) {
	key = strings.TrimSuffix(key, r.path)
	if r.target.Player == nil && !isPersonal(r.target.Scope) {
		target, ok, err := r.admin.PlayerOf(ctx, scope, key)
		if !ok {
			return false, err
		}
		r.target = target
	}
	// A number that is no character's id is surely something else: event_2026.
	if p := r.target.Player; p != nil && p.Gone && scope == databucket.Global() {
		return false, nil
	}
	return r.target.Has(scope, key), nil
}

// An owner is a scope as a list shows it.
type owner struct {
	Name  string // or the scope, if it has none
	Scope string // "" if Name says it
	Link  string
}

// ownersOf returns a function that describes the owner of any of some rows.
func ownersOf[T any](v *visit, rows []T, scopeOf func(T) databucket.Scope) (func(databucket.Scope) owner, error) {
	scopes := make([]databucket.Scope, len(rows))
	for i, row := range rows {
		scopes[i] = scopeOf(row)
	}
	names, err := v.Admin.Names(v.ctx, scopes...)
	return func(scope databucket.Scope) owner { return v.owner(scope, names[scope]) }, err
}

func (v *visit) owner(scope databucket.Scope, name string) owner {
	if scope == (databucket.Scope{}) {
		return owner{Name: "no valid owner"}
	}
	o := owner{Name: scope.String(), Link: v.to("/scope/" + scope.String())}
	if scope.Kind() == databucket.KindClient {
		o.Link = v.to(fmt.Sprint("/player/", scope.ID()))
	}
	if name != "" {
		o.Name, o.Scope = name, o.Name
	}
	return o
}
