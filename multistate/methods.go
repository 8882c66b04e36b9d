package multistate

import (
	"maps"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A method's handle, which is argument 1, has been checked.
type method func(L *lua.LState, h *handle) int

func getter(get func(h *handle) lua.LValue) method {
	return func(L *lua.LState, h *handle) int { return luavm.Return(L, get(h)) }
}

func is(k MapKind) method {
	return getter(func(h *handle) lua.LValue { return lua.LBool(h.area.kind == k) })
}

func lister(k kind) method {
	return func(L *lua.LState, h *handle) int { return h.list(L, k) }
}

// inOwnState guards a method that uses the game's Map, which is for one goroutine
// at a time. Another map's state can have its handle from player:GetMap.
func inOwnState(m method) method {
	return func(L *lua.LState, h *handle) int {
		if home := h.state.home; home != nil && home != h.area {
			L.RaiseError("%s runs in a state of its own, so %s cannot call this method; use SendStateMessage", h.area.address, home.address)
		}
		return m(L, h)
	}
}

func methodsOf(k kind) map[string]method {
	data := getter(func(h *handle) lua.LValue { return h.part(dataKind, nil).value })
	var methods map[string]method
	switch k {
	case dataKind:
		methods = maps.Clone(dataMethods)
	case zoneKind:
		methods = bucketMethods("Bucket", zoneBuckets)
	case characterKind:
		methods = bucketMethods("Bucket", characterBuckets)
		methods["GetGUIDLow"] = getter(func(h *handle) lua.LValue { return rebox(&h.number, lua.LNumber(h.character)) })
	case mapKind:
		methods = map[string]method{
			"GetMapId":       getter(func(h *handle) lua.LValue { return h.area.id }),
			"GetInstanceId":  getter(func(h *handle) lua.LValue { return h.area.instanceID }),
			"IsArena":        is(Arena),
			"IsBattleground": is(Battleground),
			"IsDungeon":      is(Dungeon),
			"GetPlayers":     getPlayers,
			"GetTransports":  inOwnState(lister(transportKind)),
			"GetNPCs":        inOwnState(lister(npcKind)),
			"Data":           data,
		}
	case playerKind:
		methods = map[string]method{
			"GetName":           getter(func(h *handle) lua.LValue { return rebox(&h.name, lua.LString(h.player.Name())) }),
			"GetLevel":          getter(func(h *handle) lua.LValue { return rebox(&h.number, lua.LNumber(h.player.Level())) }),
			"GetGUIDLow":        getter(func(h *handle) lua.LValue { return h.player.id }),
			"GetMap":            getter(func(h *handle) lua.LValue { return h.state.mapHandle(h.player.area).value }),
			"GetMapId":          getter(func(h *handle) lua.LValue { return h.player.area.id }),
			"GetInstanceId":     getter(func(h *handle) lua.LValue { return h.player.area.instanceID }),
			"RegisterEvent":     registerPlayerTimer,
			"RemoveEventById":   removePlayerTimer,
			"RemoveEvents":      removePlayerTimers,
			"GetBots":           lister(botKind),
			"Data":              data,
			"ReloadDataBuckets": reloadPlayer,
		}
		maps.Copy(methods, bucketMethods("Bucket", playerBuckets))
		maps.Copy(methods, bucketMethods("AccountBucket", accountBuckets))
	default:
		methods = map[string]method{
			"GetName":  getter(func(h *handle) lua.LValue { return rebox(&h.name, lua.LString(h.object.Name())) }),
			"GetEntry": getter(func(h *handle) lua.LValue { return rebox(&h.number, lua.LNumber(h.object.ID())) }),
		}
		switch k {
		case botKind:
			maps.Copy(methods, bucketMethods("Bucket", botBuckets))
			methods["ReloadBotDataBuckets"], methods["ReloadBotOwnerDataBuckets"] = reloadBot, reloadPlayer
		case npcKind:
			maps.Copy(methods, bucketMethods("Bucket", npcBuckets))
		}
	}
	return methods
}

// hostsMethods are those that the Config adds.
func hostsMethods(k kind, config *Config) map[string]method {
	switch k {
	case mapKind:
		methods := methodsOn(config.MapMethods, func(h *handle) Map { return h.area.Map })
		for name, m := range methods {
			methods[name] = inOwnState(m)
		}
		return methods
	case playerKind:
		return methodsOn(config.PlayerMethods, func(h *handle) Player { return h.player.Player })
	case botKind, npcKind, transportKind:
		return methodsOn(config.ObjectMethods, func(h *handle) Object { return h.object })
	}
	return nil
}

func methodsOn[T any](functions map[string]func(*lua.LState, T) int, receiver func(*handle) T) map[string]method {
	methods := make(map[string]method, len(functions))
	for name, fn := range functions {
		methods[name] = func(L *lua.LState, h *handle) int { return fn(L, receiver(h)) }
	}
	return methods
}

func getPlayers(L *lua.LState, h *handle) int {
	table := L.CreateTable(len(h.area.players), 0)
	for i, p := range h.area.players {
		table.RawSetInt(i+1, h.state.playerHandle(p).value)
	}
	return luavm.Return(L, table)
}
