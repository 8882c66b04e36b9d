package databucket

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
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

var kindNames = [...]string{"invalid", "global", "client", "bot", "npc", "account", "zone"}

// String returns the kind as [ParseScope] spells it.
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return kindNames[0]
	}
	return kindNames[k]
}

// A Scope says whose bucket a key names. Scopes are comparable. The zero Scope
// and a scope with an owner id of 0 are invalid: they never mean global.
type Scope struct {
	id       uint64
	instance uint16
	kind     Kind
}

// Global is the scope shared by the whole server.
func Global() Scope { return Scope{kind: KindGlobal} }

// Client is the scope of one player character.
func Client(characterID uint64) Scope { return Scope{kind: KindClient, id: characterID} }

// Bot is the scope of one bot.
func Bot(botID uint32) Scope { return Scope{kind: KindBot, id: uint64(botID)} }

// NPC is the scope shared by every spawn of one NPC type.
func NPC(npcTypeID uint32) Scope { return Scope{kind: KindNPC, id: uint64(npcTypeID)} }

// Account is the scope shared by one account's characters.
func Account(accountID uint64) Scope { return Scope{kind: KindAccount, id: accountID} }

// Zone is the scope of one zone, or of one instance of it if instanceID is not 0.
func Zone(zoneID, instanceID uint16) Scope {
	return Scope{kind: KindZone, id: uint64(zoneID), instance: instanceID}
}

// Kind returns the scope's kind.
func (s Scope) Kind() Kind { return s.kind }

// ID returns the character, bot, NPC type, account or zone id, and 0 for global.
func (s Scope) ID() uint64 { return s.id }

// InstanceID returns a zone scope's instance, and 0 for any other scope.
func (s Scope) InstanceID() uint16 { return s.instance }

// CanCache reports whether the scope's owner lives in one zone at a time:
// clients, bots and zones do. Other scopes are never cached or loaded.
func (s Scope) CanCache() bool {
	return s.kind == KindClient || s.kind == KindBot || s.kind == KindZone
}

// String returns the scope as [ParseScope] reads it.
func (s Scope) String() string {
	if s.kind <= KindGlobal {
		return s.kind.String()
	}
	text := s.kind.String() + ":" + strconv.FormatUint(s.id, 10)
	if s.instance != 0 {
		text += ":" + strconv.Itoa(int(s.instance))
	}
	return text
}

// ParseScope reads global, client:42, bot:7, npc:1001, account:9, zone:202 or
// zone:202:5. Anything else is [ErrInvalidScope].
func ParseScope(s string) (Scope, error) {
	scope, err := parseScope(s)
	if err != nil {
		return Scope{}, opError("parse scope "+quote(s), err)
	}
	return scope, nil
}

func parseScope(s string) (Scope, error) {
	if s == "global" {
		return Global(), nil
	}
	var scope Scope
	var limit uint64
	name, id, _ := strings.Cut(s, ":")
	switch name {
	case "client":
		scope.kind, limit = KindClient, math.MaxUint64
	case "account":
		scope.kind, limit = KindAccount, math.MaxUint64
	case "bot":
		scope.kind, limit = KindBot, math.MaxUint32
	case "npc":
		scope.kind, limit = KindNPC, math.MaxUint32
	case "zone":
		scope.kind, limit = KindZone, math.MaxUint16
		if zone, instance, ok := strings.Cut(id, ":"); ok {
			n, err := strconv.ParseUint(instance, 10, 16)
			if err != nil {
				return scope, fmt.Errorf("%w: the instance must be a number from 0 to %d", ErrInvalidScope, limit)
			}
			id, scope.instance = zone, uint16(n)
		}
	default:
		return scope, fmt.Errorf("%w: want global, client:ID, bot:ID, npc:ID, account:ID, zone:ID or zone:ID:INSTANCE", ErrInvalidScope)
	}
	var err error
	if scope.id, err = strconv.ParseUint(id, 10, 64); err != nil || scope.id == 0 || scope.id > limit {
		return scope, fmt.Errorf("%w: the %s id must be a number from 1 to %d", ErrInvalidScope, name, limit)
	}
	return scope, nil
}

func (s Scope) check() error {
	switch {
	case s.kind == 0:
		return fmt.Errorf("%w: the zero Scope", ErrInvalidScope)
	case s.kind != KindGlobal && s.id == 0:
		return fmt.Errorf("%w: the %s id is 0", ErrInvalidScope, s.kind)
	}
	return nil
}

// compareScopes orders scopes by kind, and then by owner.
func compareScopes(a, b Scope) int {
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.id, b.id), cmp.Compare(a.instance, b.instance))
}
