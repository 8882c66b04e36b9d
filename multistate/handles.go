package multistate

import (
	"fmt"
	"maps"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

type kind uint8

const (
	mapKind kind = iota
	playerKind
	botKind
	npcKind
	transportKind
	zoneKind
	dataKind
	characterKind
	kinds
)

func (k kind) String() string {
	return [...]string{"map", "player", "bot", "NPC", "transport", "zone", "Data", "character"}[k]
}

// A handle stands for something of the game's within one Lua state. There is
// one for each thing, so handles compare equal and are good table keys.
type handle struct {
	kind  kind
	state *state
	value *lua.LUserData

	// Either of these is the thing itself or what it belongs to.
	area   *area
	player *player
	object Object
	// An object is in its owner's list, and was last seen at place.
	owner *handle
	place int
	// A character has only its id. It never goes, and each eq.character makes a new handle.
	character uint64

	parts        map[part]*handle // of a map or player
	lastKept     int              // how many parts were left after the last sweep
	name, number lua.LValue       // its name, and its level or entry, as last returned
}

// A part belongs to a map or a player.
type part struct {
	kind   kind
	object Object // nil for a zone or Data
}

func (s *state) newHandle(h handle) *handle {
	h.state = s
	h.value = &lua.LUserData{Value: &h, Env: s.vm.L.Env, Metatable: s.metatable(h.kind)}
	return &h
}

func (s *state) mapHandle(a *area) *handle {
	h := s.maps[a]
	if h == nil {
		h = s.newHandle(handle{kind: mapKind, area: a})
		s.maps[a] = h
	}
	return h
}

func (s *state) playerHandle(p *player) *handle {
	h := s.players[p]
	if h == nil {
		h = s.newHandle(handle{kind: playerKind, player: p})
		s.players[p] = h
	}
	return h
}

func (s *state) playerValue(id uint64) lua.LValue {
	if p := s.engine.players[id]; p != nil {
		return s.playerHandle(p).value
	}
	return lua.LNil
}

func (h *handle) part(k kind, object Object) *handle {
	p := h.parts[part{k, object}]
	if p == nil {
		p = h.state.newHandle(handle{kind: k, area: h.area, player: h.player, object: object, owner: h})
		if h.parts == nil {
			h.parts = map[part]*handle{}
		}
		h.parts[part{k, object}] = p
	}
	return p
}

// objects lists those of a kind that h's map or player has now.
func (h *handle) objects(k kind) []Object {
	switch k {
	case botKind:
		return h.player.bots
	case npcKind:
		return h.area.NPCs()
	default:
		return h.area.Transports()
	}
}

func (h *handle) gone() bool {
	if h.area != nil && h.area.gone || h.player != nil && h.player.area == nil {
		return true
	}
	if h.inPlace() {
		return false
	}
	h.owner.findParts(h.kind)
	return !h.inPlace()
}

func (h *handle) inPlace() bool {
	if h.object == nil {
		return true
	}
	objects := h.objects(h.kind)
	return h.place < len(objects) && objects[h.place] == h.object
}

// findParts notes the places of all objects of a kind at once, since when one
// has moved in its list, so have most others.
func (h *handle) findParts(k kind) {
	for i, object := range h.objects(k) {
		if p := h.parts[part{k, object}]; p != nil {
			p.place = i
		}
	}
}

// list returns a table of objects' handles. Whenever the handles kept have
// doubled, it lets go of those of this kind whose objects have gone.
func (h *handle) list(L *lua.LState, k kind) int {
	objects, kept := h.objects(k), len(h.parts)
	table := L.CreateTable(len(objects), 0)
	for i, object := range objects {
		p := h.part(k, object)
		p.place = i
		table.RawSetInt(i+1, p.value)
	}
	if len(h.parts) > kept && len(h.parts) > 2*h.lastKept+8 {
		maps.DeleteFunc(h.parts, func(_ part, p *handle) bool { return p.kind == k && !p.inPlace() })
		h.lastKept = len(h.parts)
	}
	return luavm.Return(L, table)
}

// checkHandle returns argument n, or raises an error if it is no handle of the
// kind or its object has gone.
func checkHandle(L *lua.LState, n int, k kind) *handle {
	var h *handle
	if value, ok := L.Get(n).(*lua.LUserData); ok {
		h, _ = value.Value.(*handle)
	}
	if h == nil || h.kind != k {
		L.ArgError(n, k.String()+" expected; a method is called with a colon")
	} else if h.gone() {
		h.state.endHandlerOf(L, h.area)
		L.RaiseError("this %s has gone", k)
	}
	return h
}

// metatable is made on first use, which keeps an idle state small.
func (s *state) metatable(k kind) *lua.LTable {
	if s.metatables[k] != nil {
		return s.metatables[k]
	}
	L, metatable := s.vm.L, s.vm.L.CreateTable(0, 2)
	metatable.RawSetString("__tostring", L.NewFunction(func(L *lua.LState) int {
		return luavm.Return(L, lua.LString(fmt.Sprintf("%s: %p", k, L.CheckUserData(1))))
	}))
	// The methods wait even longer: until a script calls one.
	metatable.RawSetString("__index", L.NewFunction(func(L *lua.LState) int {
		methods, hosts := methodsOf(k), hostsMethods(k, &s.engine.config)
		maps.Copy(methods, hosts)
		index := L.CreateTable(0, len(methods))
		for name, m := range methods {
			fn := func(L *lua.LState) int { return m(L, checkHandle(L, 1, k)) }
			if _, isHosts := hosts[name]; isHosts {
				fn = luavm.Hosts(fn)
			}
			index.RawSetString(name, L.NewFunction(fn))
		}
		metatable.RawSetString("__index", index)
		return luavm.Return(L, index.RawGet(L.Get(2)))
	}))
	s.metatables[k] = metatable
	return metatable
}

// PlayerValue returns a player's handle for the game's own Lua functions to
// return, or Lua's nil if it is not logged in. L must be one of an [Engine]'s.
func PlayerValue(L *lua.LState, p Player) lua.LValue {
	if p == nil {
		return lua.LNil
	}
	return stateOf(L).playerValue(p.ID())
}

// CheckPlayer returns the player that is argument n of one of the game's own
// Lua functions. It raises a Lua error for anything else, or one that has gone.
func CheckPlayer(L *lua.LState, n int) Player { return checkHandle(L, n, playerKind).player.Player }
