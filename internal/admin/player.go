package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/words"
)

// A Player is a client, its bots, and the global keys that seem to name it.
type Player struct {
	Client  databucket.Scope
	Name    string // without the suffix of a deletion; empty without EQEmu's tables
	InGame  bool
	Deleted bool             // it can be undeleted
	Gone    bool             // character_data has no such id
	Account databucket.Scope // zero if it is not known
	Bots    []databucket.Scope
	Doubts  []string // what could not be found out, in sentences

	rules  []keyRule // the surest first
	chosen []string
	fold   func(string) string
}

// ResolvePlayer is [Admin.Resolve] for player:NAME or player:ID, with names that it had earlier.
func (a *Admin) ResolvePlayer(ctx context.Context, text string, formerNames ...string) (Target, error) {
	who, isPlayer := strings.CutPrefix(tidyScope(text), "player:")
	if !isPlayer {
		return Target{}, refusal(fmt.Errorf("%.70q is no player; want player:NAME or player:ID", text))
	}
	s, name, err := parseSelection("client:" + who)
	switch {
	case err != nil:
	case name != "":
		s.Scope, err = a.findPlayer(ctx, name)
	case !s.One():
		err = errors.New("player: needs one name or id; for everyone, give '*'")
	}
	if err != nil {
		return Target{}, refusal(err)
	}
	p, err := a.player(ctx, s.Scope, formerNames)
	if err != nil {
		return Target{}, refusal(err)
	}
	return Target{Player: p}, nil
}

// findPlayer also finds a deleted character. A new one may have taken its name, and then it refuses to pick.
func (a *Admin) findPlayer(ctx context.Context, name string) (databucket.Scope, error) {
	rows, known, err := a.named(ctx, databucket.KindClient, name, true)
	if err != nil {
		return databucket.Scope{}, err
	}
	if len(rows) == 1 {
		return databucket.Client(rows[0].ID), nil
	}
	e := &NameError{Kind: databucket.KindClient, Name: name, NoTable: !known}
	for _, o := range rows {
		way := fmt.Sprint("player:", o.ID)
		if o.Deleted {
			way += " (deleted)"
		}
		e.Matches = append(e.Matches, way)
	}
	return databucket.Scope{}, e
}

func (a *Admin) player(ctx context.Context, client databucket.Scope, formerNames []string) (*Player, error) {
	p := &Player{Client: client, fold: a.fold}
	read := func(kind databucket.Kind, lost, where string) ([]owner, bool, error) {
		d := directories[kind]
		rows, err := d.owners(ctx, a.db, where, client.ID())
		if sqlconn.ServerError(err, sqlconn.TableDenied, errColumnDenied) {
			p.Doubts = append(p.Doubts, fmt.Sprintf("this account may not read %s, so the player's %s are not included; if the game has that table, grant SELECT on it", d.table, lost))
		}
		if cannotRead(err) {
			return nil, false, nil
		}
		return rows, true, err
	}
	characters, known, err := read(databucket.KindClient, "keys that have its name", "id = ?")
	if err != nil {
		return nil, err
	}
	p.Gone = known && len(characters) == 0
	for _, o := range characters {
		p.Name, p.InGame, p.Deleted = o.livingName(), o.playing(), o.Deleted
		if o.Parent != 0 {
			p.Account = databucket.Account(o.Parent)
		}
	}
	bots, _, err := read(databucket.KindBot, "bots", "owner_id = ? ORDER BY bot_id")
	if err != nil {
		return nil, err
	}
	for _, bot := range bots {
		p.Bots = append(p.Bots, databucket.Bot(uint32(bot.ID)))
	}
	names, err := a.namesOf(ctx, p, formerNames)
	if err != nil {
		return nil, err
	}
	return p, p.setRules(a.config.PlayerKeys, names)
}

// namesOf finds out which of a player's names another character has now.
func (a *Admin) namesOf(ctx context.Context, p *Player, formerNames []string) (names []playerName, err error) {
	for i, name := range append([]string{p.Name}, formerNames...) {
		switch name = words.Tidy(name); {
		case i > 0 && (name == "" || strings.Contains(name, "*") || numeral.MatchString(name)):
			return nil, fmt.Errorf("%.70q cannot be a character's former name", name)
		case name == "" || strings.Contains(name, "*"):
			continue
		}
		var others []owner
		if i > 0 || p.Deleted { // two living characters cannot share a name
			if others, _, err = a.named(ctx, databucket.KindClient, name, true); err != nil {
				return nil, err
			}
		}
		// A name of digits would pass for another character's id.
		shared := numeral.MatchString(name) || slices.ContainsFunc(others, func(o owner) bool { return o.ID != p.Client.ID() })
		names = append(names, playerName{name, shared})
	}
	return names, nil
}

// A GlobalKey is one that may be a player's.
type GlobalKey struct {
	Key     string
	Match   Match
	Pattern string // that it matches, such as *_{id}
}

// GlobalKeys returns all the global keys that may be a player's, in the table or in history.
func (a *Admin) GlobalKeys(ctx context.Context, t Target) ([]GlobalKey, error) {
	keys, err := a.storedKeys(ctx, Query{Target: t, expiredToo: true})
	if err != nil {
		return nil, err
	}
	h, err := a.OpenHistory(ctx)
	if err != nil {
		return nil, err
	}
	past, err := h.Keys(ctx, history.Filter{Player: &history.Player{Keys: t.Player.wildcards(Possible), Globals: t.Player.chosen}})
	if err != nil {
		return nil, err
	}
	return a.classify(t, append(keys, past...)), nil
}

// storedKeys returns the global keys in the table that a query would have, if it had every possible match.
func (a *Admin) storedKeys(ctx context.Context, q Query) ([]string, error) {
	q.Target = q.Target.Shown()
	sections := q.sections()
	s := sections[len(sections)-1]
	return sqlconn.Select[string](ctx, a.db, "SELECT `key` FROM data_buckets WHERE "+s.Where, s.Args...)
}

// classify returns those of some keys that match a player, in order. Of the spellings of one key it keeps the surest.
func (a *Admin) classify(t Target, keys []string) (found []GlobalKey) {
	for _, key := range keys {
		if k := t.Player.globalKey(key); k.Match != NoMatch {
			found = append(found, k)
		}
	}
	slices.SortFunc(found, func(x, y GlobalKey) int {
		return cmp.Or(strings.Compare(a.fold(x.Key), a.fold(y.Key)), cmp.Compare(y.Match, x.Match))
	})
	return slices.CompactFunc(found, func(x, y GlobalKey) bool { return a.fold(x.Key) == a.fold(y.Key) })
}

// sortOut returns the keys that the plan's target has, and notes the others as unchosen.
func (p *planner) sortOut(keys []GlobalKey) (taken []string) {
	for _, k := range keys {
		if k.Match >= p.target.leastMatch() {
			taken = append(taken, k.Key)
		} else {
			p.Unchosen = append(p.Unchosen, k)
		}
	}
	return taken
}

// Unchosen returns the global keys that may be the player's, and that a query passes over.
func (a *Admin) Unchosen(ctx context.Context, q Query) ([]GlobalKey, error) {
	if q.Target.Player == nil {
		return nil, nil
	}
	keys, err := a.storedKeys(ctx, q)
	return slices.DeleteFunc(a.classify(q.Target, keys), func(k GlobalKey) bool { return k.Match >= q.Target.leastMatch() }), err
}
