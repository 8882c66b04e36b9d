// Package owners spells scopes in SQL, for the packages above the root that
// query the owner columns themselves.
package owners

import (
	"database/sql"
	"fmt"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/layout"
)

// Columns names the six columns of a scope.
const Columns = layout.ScopeColumns

// kinds has the kind that each of Columns names, but for the last.
var kinds = [...]databucket.Kind{databucket.KindAccount, databucket.KindClient, databucket.KindNPC, databucket.KindBot, databucket.KindZone}

// Of returns Columns, each with a table's name before it.
func Of(table string) string { return table + "." + strings.ReplaceAll(Columns, ", ", ", "+table+".") }

// A Row receives Columns.
type Row struct {
	Account   sql.Null[uint64] `db:"account_id"`
	Character uint64           `db:"character_id"`
	NPC       uint64           `db:"npc_id"`
	Bot       uint64           `db:"bot_id"`
	Zone      uint16           `db:"zone_id"`
	Instance  uint16           `db:"instance_id"`
}

// Values returns the row in the order of Columns, as SQL.
func (r Row) Values() string {
	return fmt.Sprintf("%d, %d, %d, %d, %d, %d", r.Account.V, r.Character, r.NPC, r.Bot, r.Zone, r.Instance)
}

// Scope returns the zero Scope for a row that no scope names, such as one with two owners.
func (r Row) Scope() databucket.Scope {
	owner, err := layout.ScopeRow{Account: r.Account, Character: r.Character, NPC: r.NPC, Bot: r.Bot, Zone: uint64(r.Zone), Instance: uint64(r.Instance)}.Owner()
	if err != nil {
		return databucket.Scope{}
	}
	switch owner.Kind {
	case layout.Account:
		return databucket.Account(owner.ID)
	case layout.Client:
		return databucket.Client(owner.ID)
	case layout.NPC:
		return databucket.NPC(uint32(owner.ID))
	case layout.Bot:
		return databucket.Bot(uint32(owner.ID))
	case layout.Zone:
		return databucket.Zone(uint16(owner.ID), owner.Instance)
	default:
		return databucket.Global()
	}
}

// A Selection is one scope, or else every owner of a kind, or else everything.
type Selection struct {
	Scope databucket.Scope
	Kind  databucket.Kind
}

// One reports whether it is a single scope.
func (s Selection) One() bool { return s.Scope != databucket.Scope{} }

// Has reports whether it includes a scope.
func (s Selection) Has(scope databucket.Scope) bool {
	if s.One() {
		return scope == s.Scope
	}
	return s.Kind == 0 || scope.Kind() == s.Kind
}

func (s Selection) String() string {
	if s.One() {
		return s.Scope.String()
	}
	return s.Kind.String() + ":*"
}

// Where returns the condition for its rows.
func (s Selection) Where() string {
	if s == (Selection{}) {
		return "TRUE"
	}
	if s.One() {
		s.Kind = s.Scope.Kind()
	}
	terms := strings.Split(Columns, ", ")
	for i, kind := range kinds {
		switch {
		case kind != s.Kind:
			terms[i] += " = 0"
		case s.One():
			terms[i] += fmt.Sprint(" = ", s.Scope.ID())
		default:
			terms[i] += " > 0"
		}
	}
	if s.Kind == databucket.KindZone && !s.One() {
		return strings.Join(terms[:len(kinds)], " AND ")
	}
	return strings.Join(terms, " AND ") + fmt.Sprint(" = ", s.Scope.InstanceID())
}
