package layout

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
)

// ScopeColumns names the six columns of a scope.
const ScopeColumns = "account_id, character_id, npc_id, bot_id, zone_id, instance_id"

// A Kind has the same number as the databucket.Kind of the same name.
type Kind uint8

// The kinds of owner.
const (
	Global Kind = iota + 1
	Client
	Bot
	NPC
	Account
	Zone
)

// An Owner has the parts of a databucket.Scope.
type Owner struct {
	Kind     Kind
	ID       uint64
	Instance uint16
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

// ownerColumns describes ScopeColumns, except for the instance.
var ownerColumns = [...]struct {
	kind  Kind
	name  string
	maxID uint64
}{
	{Account, "account", math.MaxUint64},
	{Client, "client", math.MaxUint64},
	{NPC, "npc", math.MaxUint32},
	{Bot, "bot", math.MaxUint32},
	{Zone, "zone", math.MaxUint16},
}

// Owner returns whose row it is, or says why no scope can name it.
func (r ScopeRow) Owner() (Owner, error) {
	if !r.Account.Valid {
		return Owner{}, errors.New("its account_id is NULL")
	}
	owner, ownerName := Owner{Kind: Global}, ""
	for i, id := range [...]uint64{r.Account.V, r.Character, r.NPC, r.Bot, r.Zone} {
		switch column := ownerColumns[i]; {
		case id == 0:
		case owner.Kind != Global:
			return Owner{}, fmt.Errorf("it belongs to both %s:%d and %s:%d", ownerName, owner.ID, column.name, id)
		case id > column.maxID:
			return Owner{}, fmt.Errorf("its %s id, %d, is above %d", column.name, id, column.maxID)
		default:
			owner, ownerName = Owner{Kind: column.kind, ID: id}, column.name
		}
	}
	switch {
	case r.Instance != 0 && owner.Kind != Zone:
		return Owner{}, fmt.Errorf("it has instance %d and no zone", r.Instance)
	case r.Instance > math.MaxUint16:
		return Owner{}, fmt.Errorf("its instance, %d, is above %d", r.Instance, math.MaxUint16)
	}
	owner.Instance = uint16(r.Instance)
	return owner, nil
}
