package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/multistate"
)

// A game is what a real server would be: maps and players, around an engine.
type game struct {
	maps   []*gameMap
	engine *multistate.Engine
	log    *slog.Logger
}

// newGame starts the scripts and creates the maps. The caller must close its engine.
func newGame(ctx context.Context, config multistate.Config, maps []*gameMap) (_ *game, err error) {
	g := &game{maps: maps, log: config.Logger}
	config.PlayerMethods = map[string]func(*lua.LState, multistate.Player) int{
		"Teleport": func(L *lua.LState, p multistate.Player) int { return g.teleport(ctx, L, p) },
	}
	if g.engine, err = multistate.New(ctx, config); err != nil {
		return nil, err
	}
	for _, m := range g.maps {
		if err := g.engine.CreateMap(ctx, m); err != nil {
			return nil, errors.Join(err, g.engine.Close(context.WithoutCancel(ctx)))
		}
	}
	return g, nil
}

// findMap returns nil if there is no such map.
func (g *game) findMap(id, instance int64) *gameMap {
	for _, m := range g.maps {
		if int64(m.id) == id && int64(m.instance) == instance {
			return m
		}
	}
	return nil
}

// teleport is player:Teleport(mapId[, instanceId]). It returns whether there is such a map.
func (g *game) teleport(ctx context.Context, L *lua.LState, p multistate.Player) int {
	m := g.findMap(L.CheckInt64(2), L.OptInt64(3, 0))
	move := func() {
		if err := g.engine.Move(ctx, p, m); err != nil {
			g.log.Error("teleport", "error", err)
		}
	}
	if m != nil {
		// The script's transaction may yet roll back. And other maps are ticking
		// now, so the move must wait for them.
		multistate.AfterCommit(L, func() { g.engine.Later(move) })
	}
	L.Push(lua.LBool(m != nil))
	return 1
}

type gameMap struct {
	id, instance     uint32
	npcs, transports []multistate.Object
}

func parseMaps(list string) (maps []*gameMap, err error) {
	for text := range strings.SplitSeq(list, ",") {
		idText, instanceText, isInstance := strings.Cut(strings.TrimSpace(text), ":")
		if !isInstance {
			instanceText = "0"
		}
		id, idErr := strconv.ParseUint(idText, 10, 32)
		instance, instanceErr := strconv.ParseUint(instanceText, 10, 32)
		if idErr != nil || instanceErr != nil {
			return nil, fmt.Errorf("-maps: %q is neither a map such as 1 nor an instance such as 33:7", text)
		}
		m := &gameMap{uint32(id), uint32(instance), []multistate.Object{&object{1001, "a_dragon"}}, []multistate.Object{&object{1, "a_boat"}}}
		if slices.ContainsFunc(maps, func(other *gameMap) bool { return other.id == m.id && other.instance == m.instance }) {
			return nil, fmt.Errorf("-maps: %q is there twice", text)
		}
		maps = append(maps, m)
	}
	return maps, nil
}

func (m *gameMap) ID() uint32                      { return m.id }
func (m *gameMap) InstanceID() uint32              { return m.instance }
func (m *gameMap) NPCs() []multistate.Object       { return m.npcs }
func (m *gameMap) Transports() []multistate.Object { return m.transports }

func (m *gameMap) Kind() multistate.MapKind {
	if m.instance != 0 {
		return multistate.Dungeon
	}
	return multistate.Outdoors
}

// Zone has the map's numbers, where the table can hold them. It has no zone 0.
func (m *gameMap) Zone() databucket.Scope {
	if m.id == 0 || max(m.id, m.instance) > math.MaxUint16 {
		return databucket.Scope{}
	}
	return databucket.Zone(uint16(m.id), uint16(m.instance))
}

type player struct {
	id   uint64
	name string
	bot  *object
}

// newPlayer makes PlayerN, with its bot BotN.
func newPlayer(id uint64, n int) *player {
	return &player{id, "Player" + strconv.Itoa(n), &object{uint32(id), "Bot" + strconv.Itoa(n)}}
}

func (p *player) ID() uint64                { return p.id }
func (p *player) AccountID() uint64         { return p.id }
func (p *player) Name() string              { return p.name }
func (p *player) Level() int                { return 60 }
func (p *player) Bots() []multistate.Object { return []multistate.Object{p.bot} }

type object struct {
	id   uint32
	name string
}

func (o *object) ID() uint32   { return o.id }
func (o *object) Name() string { return o.name }
