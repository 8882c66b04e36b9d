package main

import (
	"fmt"
	"log/slog"
	"runtime"
	"testing"
	"testing/fstest"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/multistate"
)

// handler calls each of the seven map methods a number of times, and counts what they return.
const handler = `RegisterServerEvent(23, function(_, map)
  local right = 0
  for _ = 1, %[1]d do
    if map:GetMapId() >= map:GetInstanceId() and #map:GetPlayers() == 1 and #map:GetTransports() == 0
      and not (map:IsArena() or map:IsBattleground() or map:IsDungeon()) then right = right + 1 end
  end
  assert(right == %[1]d)
end)`

type gameMap uint32

func (m gameMap) ID() uint32                    { return uint32(m) }
func (gameMap) InstanceID() uint32              { return 0 }
func (gameMap) Kind() multistate.MapKind        { return multistate.Outdoors }
func (gameMap) Zone() databucket.Scope          { return databucket.Scope{} }
func (gameMap) Transports() []multistate.Object { return nil }
func (gameMap) NPCs() []multistate.Object       { return nil }

type player uint64

func (p player) ID() uint64              { return uint64(p) }
func (p player) AccountID() uint64       { return uint64(p) }
func (player) Name() string              { return "Player" }
func (player) Level() int                { return 60 }
func (player) Bots() []multistate.Object { return nil }

// scriptErrors counts the lines logged. A handler that failed would be quick.
type scriptErrors struct{ lines int }

func (e *scriptErrors) Write(line []byte) (int, error) {
	e.lines++
	return len(line), nil
}

type world struct {
	*multistate.Engine
	b      *bench
	errors scriptErrors
}

func (b *bench) newWorld(s *databucket.Store, mode multistate.Mode, calls int) *world {
	return b.worldWith(s, mode, fmt.Sprintf(handler, calls))
}

func (b *bench) worldWith(s *databucket.Store, mode multistate.Mode, script string) *world {
	w := &world{b: b}
	var err error
	w.Engine, err = multistate.New(b.ctx, multistate.Config{
		Store: s, Mode: mode, Budget: time.Minute, Logger: slog.New(slog.NewTextHandler(&w.errors, nil)),
		Scripts: fstest.MapFS{"update.lua": {Data: []byte(script)}},
	})
	check(err)
	return w
}

// populate adds maps, each with one player who has no buckets.
func (w *world) populate(maps int) *world {
	for i := range maps {
		check(w.CreateMap(w.b.ctx, gameMap(i)))
		check(w.Login(w.b.ctx, player(allClients+1+i), gameMap(i)))
	}
	return w
}

func (w *world) tick() {
	check(w.Tick(w.b.ctx, 100*time.Millisecond))
	expect(w.errors.lines == 0, "the map handler")
}

func (w *world) close() { check(w.Close(w.b.ctx)) }

func (b *bench) lua() {
	s := b.open(b.large())
	// Go collects each time the heap doubles: in a process that holds nothing
	// else, several times in each map's tick.
	const maps = 8
	rounds := b.rounds
	for _, megabytes := range []int{0, 256} {
		gameData := make([]byte, megabytes<<20)
		b.rounds = max(8, rounds/(2*maps)) // a tick takes long
		multi, compat := b.newWorld(s, multistate.Multistate, 50_000).populate(maps), b.newWorld(s, multistate.Compatibility, 50_000).populate(maps)
		t := b.race(repeat(multi.tick), repeat(compat.tick))
		path := fmt.Sprintf("multistate, %d maps, %d MB other heap", maps, megabytes)
		limit := noTarget
		if megabytes > 0 {
			limit = 1.2 / float64(min(maps, runtime.GOMAXPROCS(0)))
		}
		b.atMost(limit, path, "compatibility mode", t[0], t[1])
		multi.close()
		compat.close()
		runtime.KeepAlive(gameData)
	}
	b.rounds = rounds

	// The tables are three allocations: an empty one, and one with its array.
	const calls = 10_000
	w := b.newWorld(s, multistate.Compatibility, calls).populate(1)
	b.amount(3, "the 7 map methods, with 2 tables", float64(int(testing.AllocsPerRun(5, w.tick))/calls), "allocations")
	w.close()

	const states = 500
	w = b.newWorld(s, multistate.Multistate, 1)
	before := liveBytes()
	w.populate(states).tick()
	b.amount(68_000, "memory of an idle state, with a player", (liveBytes()-before)/states, "bytes")
	w.close()
}
