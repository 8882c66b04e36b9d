package multistate_test

import (
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

// addCount adds count(), which goes up where no rerun can undo it.
func addCount(L *lua.LState) {
	var n lua.LNumber
	L.Register("count", func(L *lua.LState) int {
		n++
		L.Push(n)
		return 1
	})
}

// handIn takes the items out of the trade, as quests' helpers do.
const handIn = `
	function begin() trade, began = {[13005] = 2}, count() P(1):Data():Set("quest", nil) end
	function handIn()
		if trade[13005] ~= 2 or P(1):Data():Get("quest") then return end
		trade[13005] = nil
		P(1):Data():Set("quest", "done", true)
		count()
		P(1):IncrBucket("gold", 10)
		eq.incr_data("hand_ins")
	end
	function report() print(count() - began > 2, P(1):GetBucket("gold"), trade[13005], P(1):Data():Get("quest", "done")) end`

func TestAHandInThatRunsAgainIsPaid(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		counting := func(_ *world, c *multistate.Config) { c.Setup = addCount }
		w := newWorld(t, mode, scripts{"a.lua": shorthand, "b.lua": handIn}, counting)
		m, _ := w.twoMaps()
		w.do(m, `P(1):ClaimBucket("daily", 1, "D1")`)
		w.clock.Advance(25 * time.Hour)
		w.do(m, `begin() eq.transact(function() if P(1):ClaimBucket("daily", 1, "D1") then handIn() end end) report()`, "true 10 nil true")
		w.do(m, `begin() P(1):QueueIncrBucket("kills") eq.queue_incr_data("kills")
			P(1):OnceBucket("r", handIn) print(P(1):GetBucket("gold"), trade[13005])`, "20 nil")
		w.do(m, `begin() print(pcall(eq.transact, function() handIn() error("no", 0) end)) report()`, "false no", "false 20 nil true")
	})
}

func TestAOnceThatLosesAfterARunLeavesNoTrace(t *testing.T) {
	t.Parallel()
	var lost chan error
	w := newWorld(t, 0, scripts{"a.lua": shorthand, "b.lua": handIn}, func(w *world, c *multistate.Config) {
		tap := w.tapped(c)
		c.Setup = func(L *lua.LState) {
			addCount(L)
			L.Register("rival", func(*lua.LState) int { // it comes between two runs
				renewal := tap.HoldRequest("DELETE")
				lost = make(chan error, 1)
				go func() {
					<-renewal.Caught()
					lost <- w.open(w.db.DSN).Set(w.ctx, databucket.Global(), "first", "1")
					renewal.Release()
				}()
				return 0
			})
		}
	})
	w.twoMaps()
	w.do(nil, `P(1):SetBucket("gold", 1, "S1")`)
	w.clock.Advance(time.Minute)
	w.do(nil, `begin() rival() print(eq.once_data("first", handIn), count() - began) report()`, "false 2", "true  2 nil")
	w.must(testkit.Receive(t, "the rival's write", lost))
}

func TestOtherMapsOutwaitALongPayout(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	locked := make(chan struct{})
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand + `
		local quests = {
			function()
				eq.once_data("first", function()
					P(1):IncrBucket("gold")
					payWhileOthersTimeOut(function(i) eq.character(100 + i):GetBucket("k") end)
				end)
				return eq.incr_data("afterwards")
			end,
			function() return eq.once_data("first", error) end,
			function() return P(1):IncrBucket("gold") > 1 end,
			function()
				local runs = 0
				eq.transact(function() runs = runs + 1 P(1):IncrBucket("gold") end)
				return runs
			end,
		}
		RegisterServerEvent(23, function()
			if GetStateMapId() > 1 then awaitLock() end
			print(GetStateMapId(), quests[GetStateMapId()]())
		end)`,
	}, func(w *world, c *multistate.Config) {
		store, err := databucket.Open(w.ctx, w.db.DSN, databucket.WithTimeout(timeout), databucket.WithLogger(nil))
		w.must(err)
		t.Cleanup(func() { w.must(store.Close()) })
		c.Store, c.Workers = store, 4
		c.Setup = func(L *lua.LState) {
			L.Register("awaitLock", func(*lua.LState) int { <-locked; return 0 })
			L.Register("payWhileOthersTimeOut", func(L *lua.LState) int {
				close(locked)
				for i, end := 0, time.Now().Add(timeout*3/2); time.Now().Before(end); i++ {
					w.must(L.CallByParam(lua.P{Fn: L.Get(1)}, lua.LNumber(i)))
					time.Sleep(50 * time.Millisecond)
				}
				return 0
			})
		}
	})
	w.twoMaps()
	w.create(&gameMap{id: 3})
	w.create(&gameMap{id: 4})
	w.do(nil, `P(1):SetBucket("gold", 0)`)
	w.tick(1)
	w.printedInAnyOrder("1 1", "2 false", "3 true", "4 1")
	w.do(nil, `print(P(1):GetBucket("gold"))`, "3")
}
