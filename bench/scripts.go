package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/wiretap"
	"github.com/databucket/databucket/multistate"
)

// serveWorkload runs a workload as many times as each line of input says.
const serveWorkload = `local run = dofile(%q)
	for n in io.lines() do
	  local result
	  for _ = 1, n do result = run() end
	  print(result) io.flush()
	end`

// realLua starts lua5.1 on a workload, and returns it with its result.
func (b *bench) realLua(path string) (contender, string) {
	cmd := exec.CommandContext(b.ctx, cmp.Or(os.Getenv("DATABUCKET_TEST_LUA"), "lua5.1"), "-e", fmt.Sprintf(serveWorkload, path))
	in, err := cmd.StdinPipe()
	check(err)
	out, err := cmd.StdoutPipe()
	check(err)
	check(cmd.Start())
	b.cleanups = append(b.cleanups, cmd.Wait, in.Close)
	replies := bufio.NewReader(out)
	ask := func(n int) string {
		_, err := fmt.Fprintln(in, n)
		check(err)
		reply, err := replies.ReadString('\n')
		check(err)
		return strings.TrimSpace(reply)
	}
	return func(n int) { ask(n) }, ask(1)
}

// scripts times the Lua runtime, with the 64 MB of other heap that a server has.
func (b *bench) scripts() {
	s, gameData := b.open(b.small()), make([]byte, 64<<20)
	defer runtime.KeepAlive(gameData)
	limits := map[string]float64{"string": 5, "constructed_ids": 20, "assigned_ids": 20}
	for _, name := range []string{"loop", "json", "string", "list", "constructed_ids", "assigned_ids"} {
		path := "workloads/" + name + ".lua"
		theirs, result := b.realLua(path)
		w := b.worldWith(s, multistate.Compatibility, "run = dofile"+strconv.Quote(path))
		t := b.race(repeat(func() {
			check(w.Call(b.ctx, nil, func(L *lua.LState) {
				L.Push(L.GetGlobal("run"))
				L.Call(0, 1)
				expect(L.Get(-1).String() == result, name)
			}))
		}), theirs)
		limit, limited := limits[name]
		if !limited {
			limit = noTarget
		}
		b.atMost(limit, "Lua: "+name+" workload", "lua5.1", t[0], t[1])
		w.close()
	}
	b.tableMemory(s)

	const messenger = `RegisterStateMessage("hello", function() end)
		RegisterServerEvent(23, function(_, map) for _ = 1, 20 do assert(SendStateMessage("hello", 1, map:GetMapId())) end end)`
	many, few := b.worldWith(s, multistate.Multistate, messenger).populate(400), b.worldWith(s, multistate.Multistate, messenger).populate(20)
	t := b.race(repeat(many.tick), repeat(few.tick))
	b.atMost(30, "directed messages, 400 maps", "itself with 20", t[0], t[1])
	many.close()
	few.close()

	crowd := func(npcs int) contender {
		w := b.worldWith(s, multistate.Compatibility, `RegisterServerEvent(23, function(_, map) for _, npc in ipairs(map:GetNPCs()) do npc:GetEntry() end end)`)
		m := crowdedMap{npcs: make([]multistate.Object, npcs)}
		for i := range m.npcs {
			m.npcs[i] = &npc{uint32(i + 1)}
		}
		check(w.CreateMap(b.ctx, m))
		b.cleanups = append(b.cleanups, func() error { return w.Close(b.ctx) })
		return repeat(w.tick)
	}
	t = b.race(crowd(4000), crowd(500))
	b.atMost(12, "a loop over 4,000 NPCs", "itself over 500", t[0], t[1])
	b.scriptedTrade(s)
	b.queuedTick()
}

// tableMemory measures what tables keep: those keyed by item ids, and one that was emptied.
func (b *bench) tableMemory(s *databucket.Store) {
	w := b.worldWith(s, multistate.Compatibility, `kept = {}
		function constructed() for i = 1, 1000 do kept[i] = {[13005] = 2, [199999] = 1} end end
		function assigned() for i = 1001, 2000 do kept[i] = {}; kept[i][13005], kept[i][199999] = 2, 1 end end
		function emptied()
			for i = 1, 200000 do kept["key" .. i] = true end
			for i = 1, 200000 do kept["key" .. i] = nil end
		end`)
	defer w.close()
	growth := func(function string) float64 {
		before := liveBytes()
		check(w.Call(b.ctx, nil, func(L *lua.LState) {
			L.Push(L.GetGlobal(function))
			L.Call(0, 0)
		}))
		return liveBytes() - before
	}
	b.amount(2000, "Lua: a table of two item ids, by constructor", growth("constructed")/1000, "bytes")
	b.amount(2000, "Lua: a table of two item ids, by assignment", growth("assigned")/1000, "bytes")
	b.amount(100_000, "Lua: a table emptied of 200,000 keys", max(0, growth("emptied")), "bytes")
}

// scriptedTrade is a transaction between players of two maps, beside the same in Go.
func (b *bench) scriptedTrade(s *databucket.Store) {
	w := b.worldWith(s, multistate.Multistate, fmt.Sprintf(`function trade()
		eq.transact(function()
			GetPlayerByGUIDLow(%d):IncrBucket("tokens", -1)
			GetPlayerByGUIDLow(%d):IncrBucket("tokens", 1)
		end)
	end`, allClients+1, allClients+2)).populate(2)
	defer w.close()
	giver, taker := databucket.Client(allClients+3), databucket.Client(allClients+4)
	check(s.Load(b.ctx, giver, taker))
	t := b.race(repeat(func() {
		check(w.Call(b.ctx, gameMap(0), func(L *lua.LState) {
			L.Push(L.GetGlobal("trade"))
			L.Call(0, 0)
		}))
	}), repeat(func() {
		check(s.Transact(b.ctx, func(tx *databucket.Tx) error {
			_, giveErr := tx.Incr(giver, "tokens", -1)
			_, takeErr := tx.Incr(taker, "tokens", 1)
			return errors.Join(giveErr, takeErr)
		}))
	}))
	b.atMost(noTarget, "Lua: a trade between two maps", "Transact in Go", t[0], t[1])
}

// queuedTick has eight maps that each write five buckets in a tick, with the database 5 ms away.
func (b *bench) queuedTick() {
	far, err := wiretap.NewDelay(b.small(), 5*time.Millisecond)
	check(err)
	b.cleanups = append(b.cleanups, far.Close)
	s := b.open(far.DSN)
	tick := func(call string) *world {
		return b.worldWith(s, multistate.Multistate, `RegisterServerEvent(23, function(_, map)
			local player = map:GetPlayers()[1]
			for i = 1, 5 do player:`+call+`("progress" .. i, GetCurrTime()) end
		end)`).populate(8)
	}
	// Both have the same players, so the one that writes must be the last to acquire them.
	reading, queued := tick("GetBucket"), tick("QueueSetBucket")
	t := b.race(repeat(queued.tick), repeat(reading.tick))
	b.atMost(2, "Lua: a tick of 40 queued writes, at 5 ms", "40 cached reads", t[0], t[1])
	queued.close()
	reading.close()
}

type crowdedMap struct {
	gameMap
	npcs []multistate.Object
}

func (m crowdedMap) NPCs() []multistate.Object { return m.npcs }

type npc struct{ id uint32 }

func (n *npc) ID() uint32 { return n.id }
func (*npc) Name() string { return "a_rat" }
