// Package owners converts between a databucket.Scope and the columns that [core]
// defines, for the packages above the root that query the table themselves.
package owners

import (
	"fmt"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
)

// Columns names the six columns of a scope.
const Columns = core.ScopeColumns

// Of returns Columns, each with a table's name before it.
func Of(table string) string { return table + "." + strings.ReplaceAll(Columns, ", ", ", "+table+".") }

// ID returns the inside of a scope.
func ID(s databucket.Scope) core.ScopeID {
	return core.ScopeID{Kind: core.Kind(s.Kind()), ID: s.ID(), Instance: s.InstanceID()}
}

// Scope is the inverse of [ID].
func Scope(s core.ScopeID) databucket.Scope {
	switch s.Kind {
	case core.Global:
		return databucket.Global()
	case core.Account:
		return databucket.Account(s.ID)
	case core.Client:
		return databucket.Client(s.ID)
	case core.NPC:
		return databucket.NPC(uint32(s.ID))
	case core.Bot:
		return databucket.Bot(uint32(s.ID))
	case core.Zone:
		return databucket.Zone(uint16(s.ID), s.Instance)
	default:
		return databucket.Scope{}
	}
}

// Values spells a scope in the order of Columns, as SQL.
func Values(s databucket.Scope) string { return list(ID(s).Columns()) }

func list(v [6]uint64) string {
	return fmt.Sprintf("%d, %d, %d, %d, %d, %d", v[0], v[1], v[2], v[3], v[4], v[5])
}

// A Row receives Columns.
type Row core.ScopeRow

// Values returns the row in the order of Columns, as SQL.
func (r Row) Values() string {
	return list([6]uint64{r.Account.V, r.Character, r.NPC, r.Bot, r.Zone, r.Instance})
}

// Scope returns the zero Scope for a row that no scope names, such as one with two owners.
func (r Row) Scope() databucket.Scope {
	owner, _ := core.ScopeRow(r).Owner()
	return Scope(owner)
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
	switch {
	case s.One():
		return layout.InScope(ID(s.Scope))
	case s.Kind != 0:
		return layout.OfKind(core.Kind(s.Kind))
	}
	return "TRUE"
}
