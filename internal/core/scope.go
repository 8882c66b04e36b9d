// Package core has what the root package and its three engines share: whose row
// a key names, what a row contains, how a call changes it, holds, errors, and the
// interface of a database. It does no I/O.
package core

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"
)

// A Kind has the same number as the databucket.Kind of the same name.
type Kind uint8

// The kinds of owner. The zero Kind is invalid.
const (
	Global Kind = iota + 1
	Client
	Bot
	NPC
	Account
	Zone
)

var kinds = [...]struct {
	name, column string
	maxID        uint64
}{
	0:       {name: "invalid"},
	Global:  {name: "global"},
	Client:  {"client", "character_id", math.MaxUint64},
	Bot:     {"bot", "bot_id", math.MaxUint32},
	NPC:     {"npc", "npc_id", math.MaxUint32},
	Account: {"account", "account_id", math.MaxUint64},
	Zone:    {"zone", "zone_id", math.MaxUint16},
}

func (k Kind) String() string {
	if k > Zone {
		k = 0
	}
	return kinds[k].name
}

// Column names the column with the id of a kind's owner. Global has none.
func (k Kind) Column() string { return kinds[k].column }

// MaxID is the largest id that an owner of this kind can have.
func (k Kind) MaxID() uint64 { return kinds[k].maxID }

// A ScopeID is the inside of a databucket.Scope.
type ScopeID struct {
	ID       uint64
	Instance uint16
	Kind     Kind
}

// CanCache reports whether the owner lives in one zone at a time.
func (s ScopeID) CanCache() bool { return s.Kind == Client || s.Kind == Bot || s.Kind == Zone }

func (s ScopeID) String() string {
	if s.Kind <= Global {
		return s.Kind.String()
	}
	text := s.Kind.String() + ":" + strconv.FormatUint(s.ID, 10)
	if s.Instance != 0 {
		text += ":" + strconv.Itoa(int(s.Instance))
	}
	return text
}

// Check refuses the zero scope, and an owner id of 0.
func (s ScopeID) Check() error {
	switch {
	case s.Kind == 0:
		return fmt.Errorf("%w: the zero Scope", ErrInvalidScope)
	case s.Kind != Global && s.ID == 0:
		return fmt.Errorf("%w: the %s id is 0", ErrInvalidScope, s.Kind)
	}
	return nil
}

// Compare orders scopes by kind, and then by owner.
func (s ScopeID) Compare(other ScopeID) int {
	return cmp.Or(cmp.Compare(s.Kind, other.Kind), cmp.Compare(s.ID, other.ID), cmp.Compare(s.Instance, other.Instance))
}

// Number is different for each scope of one kind.
func (s ScopeID) Number() uint64 {
	if s.Kind == Zone {
		return s.ID<<16 | uint64(s.Instance)
	}
	return s.ID
}

// Hash spreads neighbouring ids, which are the rule, evenly.
func (s ScopeID) Hash() uint64 {
	return (s.ID + bits.RotateLeft64(uint64(s.Instance)<<8|uint64(s.Kind), 32)) * 0x9E3779B97F4A7C15
}

// ScopeColumns names the six columns of a scope.
const ScopeColumns = "account_id, character_id, npc_id, bot_id, zone_id, instance_id"

// ColumnKinds has the kind that each of ScopeColumns names, except for the instance.
var ColumnKinds = [...]Kind{Account, Client, NPC, Bot, Zone}

// Columns returns the scope's values, in the order of ScopeColumns.
func (s ScopeID) Columns() (values [6]uint64) {
	for i, kind := range ColumnKinds {
		if kind == s.Kind {
			values[i] = s.ID
		}
	}
	values[5] = uint64(s.Instance)
	return values
}

// A ScopeRow receives ScopeColumns. Its numbers are wide, because an operator's
// columns may be.
type ScopeRow struct {
	Account   sql.Null[uint64] `db:"account_id"`
	Character uint64           `db:"character_id"`
	NPC       uint64           `db:"npc_id"`
	Bot       uint64           `db:"bot_id"`
	Zone      uint64           `db:"zone_id"`
	Instance  uint64           `db:"instance_id"`
}

// Owner is the inverse of [ScopeID.Columns]. Its error says why no scope can name the row.
func (r ScopeRow) Owner() (ScopeID, error) {
	if !r.Account.Valid {
		return ScopeID{}, errors.New("its account_id is NULL")
	}
	owner := ScopeID{Kind: Global}
	for i, id := range [...]uint64{r.Account.V, r.Character, r.NPC, r.Bot, r.Zone} {
		switch kind := ColumnKinds[i]; {
		case id == 0:
		case owner.Kind != Global:
			return ScopeID{}, fmt.Errorf("it belongs to both %s and %s:%d", owner, kind, id)
		case id > kind.MaxID():
			return ScopeID{}, fmt.Errorf("its %s id, %d, is above %d", kind, id, kind.MaxID())
		default:
			owner = ScopeID{Kind: kind, ID: id}
		}
	}
	switch {
	case r.Instance != 0 && owner.Kind != Zone:
		return ScopeID{}, fmt.Errorf("it has instance %d and no zone", r.Instance)
	case r.Instance > math.MaxUint16:
		return ScopeID{}, fmt.Errorf("its instance, %d, is above %d", r.Instance, math.MaxUint16)
	}
	owner.Instance = uint16(r.Instance)
	return owner, nil
}
