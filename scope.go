package databucket

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
)

// Kind says what sort of owner a [Scope] has.
type Kind uint8

// The kinds of scope. The zero Kind belongs to the zero Scope, which is invalid.
const (
	KindGlobal Kind = iota + 1
	KindClient
	KindBot
	KindNPC
	KindAccount
	KindZone
)

// String returns the kind as [ParseScope] spells it.
func (k Kind) String() string { return core.Kind(k).String() }

// A Scope says whose bucket a key names. Scopes are comparable. The zero Scope
// and a scope with an owner id of 0 are invalid: they never mean global.
type Scope struct{ of core.ScopeID }

// Global is the scope shared by the whole server.
func Global() Scope { return scopeOf(core.Global, 0) }

// Client is the scope of one player character.
func Client(characterID uint64) Scope { return scopeOf(core.Client, characterID) }

// Bot is the scope of one bot.
func Bot(botID uint32) Scope { return scopeOf(core.Bot, uint64(botID)) }

// NPC is the scope shared by every spawn of one NPC type.
func NPC(npcTypeID uint32) Scope { return scopeOf(core.NPC, uint64(npcTypeID)) }

// Account is the scope shared by one account's characters.
func Account(accountID uint64) Scope { return scopeOf(core.Account, accountID) }

// Zone is the scope of one zone, or of one instance of it if instanceID is not 0.
func Zone(zoneID, instanceID uint16) Scope {
	return Scope{core.ScopeID{Kind: core.Zone, ID: uint64(zoneID), Instance: instanceID}}
}

func scopeOf(kind core.Kind, id uint64) Scope { return Scope{core.ScopeID{Kind: kind, ID: id}} }

// Kind returns the scope's kind.
func (s Scope) Kind() Kind { return Kind(s.of.Kind) }

// ID returns the character, bot, NPC type, account or zone id, and 0 for global.
func (s Scope) ID() uint64 { return s.of.ID }

// InstanceID returns a zone scope's instance, and 0 for any other scope.
func (s Scope) InstanceID() uint16 { return s.of.Instance }

// CanCache reports whether the scope's owner lives in one zone at a time:
// clients, bots and zones do. Other scopes are never cached or loaded.
func (s Scope) CanCache() bool { return s.of.CanCache() }

// String returns the scope as [ParseScope] reads it.
func (s Scope) String() string { return s.of.String() }

// ParseScope reads global, client:42, bot:7, npc:1001, account:9, zone:202 or
// zone:202:5. Anything else is [ErrInvalidScope].
func ParseScope(s string) (Scope, error) {
	scope, err := parseScope(s)
	if err != nil {
		return Scope{}, opError("parse scope "+core.Quote(s), err)
	}
	return Scope{scope}, nil
}

func parseScope(s string) (scope core.ScopeID, err error) {
	if s == "global" {
		return Global().of, nil
	}
	name, id, _ := strings.Cut(s, ":")
	for _, kind := range core.ColumnKinds {
		if kind.String() == name {
			scope.Kind = kind
		}
	}
	if scope.Kind == 0 {
		return scope, fmt.Errorf("%w: want global, client:ID, bot:ID, npc:ID, account:ID, zone:ID or zone:ID:INSTANCE", ErrInvalidScope)
	}
	if zone, instance, ok := strings.Cut(id, ":"); ok && scope.Kind == core.Zone {
		n, err := strconv.ParseUint(instance, 10, 16)
		if err != nil {
			return scope, fmt.Errorf("%w: the instance must be a number from 0 to %d", ErrInvalidScope, math.MaxUint16)
		}
		id, scope.Instance = zone, uint16(n)
	}
	if scope.ID, err = strconv.ParseUint(id, 10, 64); err != nil || scope.ID == 0 || scope.ID > scope.Kind.MaxID() {
		return scope, fmt.Errorf("%w: the %s id must be a number from 1 to %d", ErrInvalidScope, name, scope.Kind.MaxID())
	}
	return scope, nil
}

func idsOf(scopes []Scope) []core.ScopeID {
	ids := make([]core.ScopeID, len(scopes))
	for i, scope := range scopes {
		ids[i] = scope.of
	}
	return ids
}
