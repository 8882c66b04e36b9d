// Command host is the least that a game must do to run Lua scripts: it has one
// map and one player, and ticks three times. DATABUCKET_DSN names its database,
// which `databucket migrate` has prepared.
package main

import (
	"context"
	"embed"
	"errors"
	"io"
	"log"
	"os"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/multistate"
)

//go:embed *.lua
var scripts embed.FS

type gameMap struct{ zone uint16 }

func (m gameMap) ID() uint32                    { return uint32(m.zone) }
func (gameMap) InstanceID() uint32              { return 0 }
func (gameMap) Kind() multistate.MapKind        { return multistate.Outdoors }
func (m gameMap) Zone() databucket.Scope        { return databucket.Zone(m.zone, 0) }
func (gameMap) Transports() []multistate.Object { return nil }
func (gameMap) NPCs() []multistate.Object       { return nil }

type player struct {
	id    uint64
	name  string
	title string
}

func (p *player) ID() uint64              { return p.id }
func (p *player) AccountID() uint64       { return p.id }
func (p *player) Name() string            { return p.name }
func (*player) Level() int                { return 1 }
func (*player) Bots() []multistate.Object { return nil }

// getTitle is one of the game's own methods: player:GetTitle().
func getTitle(L *lua.LState, p multistate.Player) int {
	L.Push(lua.LString(p.(*player).title))
	return 1
}

func main() {
	if err := run(context.Background(), os.Getenv("DATABUCKET_DSN"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dsn string, out io.Writer) (err error) {
	store, err := databucket.Open(ctx, dsn)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	engine, err := multistate.New(ctx, multistate.Config{
		Store:         store,
		Scripts:       scripts,
		Mode:          multistate.Multistate,
		Print:         out,
		PlayerMethods: map[string]func(*lua.LState, multistate.Player) int{"GetTitle": getTitle},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close(ctx)) }()

	town := gameMap{zone: 1}
	if err := engine.CreateMap(ctx, town); err != nil {
		return err
	}
	// No real character has so high an id.
	if err := engine.Login(ctx, &player{id: 2_000_000_001, name: "Soandso", title: "Sir"}, town); err != nil {
		return err
	}
	for range 3 {
		if err := engine.Tick(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
