package multistate_test

import (
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func pollEvery(d time.Duration) func(*world, *multistate.Config) {
	return func(w *world, c *multistate.Config) { c.Store = w.open(w.db.DSN, databucket.WithWatchInterval(d)) }
}

const watching = `stop = eq.watch_data("event.xp", function(key, value) print(GetStateMapId(), key, value) end)`

func TestAScriptsChangeIsSeenInTheNextTick(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": watching}, pollEvery(time.Hour))
	m := w.create(&gameMap{id: 1})
	w.tick(1)
	w.do(m, `eq.set_data("Event.xp", 2)`)
	w.tick(1, 1)
	w.printed("-1 event.xp 2", "1 event.xp 2")

	w.do(m, `eq.set_data("event.other", 1) pcall(eq.transact, function() eq.set_data("event.xp", 3) error() end)`)
	w.tick(1)
	w.do(m, `stop() stop() eq.delete_data("event")`)
	w.tick(1)
	w.printed("-1 event.xp ")

	// The new scripts start from the value as it is, and the old ones hear no more.
	w.do(m, `eq.set_data("event.xp", 4)`)
	w.must(w.Reload())
	w.tick(1, 1)
	w.do(m, `eq.set_data("event.xp", 5)`)
	w.tick(1)
	w.printed("-1 event.xp 5", "1 event.xp 5")

	testkit.Fails(t, w.try(m, `eq.watch_data("", print)`), "invalid key")
	w.tick(1)
}

func TestAnOutsideChangeIsSeenAfterAPoll(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": watching}, pollEvery(5*time.Millisecond))
	w.must(w.open(w.db.DSN).Set(w.ctx, databucket.Global(), "event.xp", "2"))
	for deadline := time.Now().Add(time.Minute); w.out.Len() == 0 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		w.tick(1)
	}
	w.printed("-1 event.xp 2")
}

func TestAWatchInATransactionStartsFromItsCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, nil, pollEvery(time.Hour))
	w.do(nil, `eq.transact(function()
		eq.set_data("before", 1) eq.watch_data("before", print)
		eq.watch_data("after", print) eq.set_data("after", 1)
	end)`)
	w.tick(1, 1)
	w.printed("after 1")
	testkit.Fails(t, w.try(nil, `eq.transact(function() eq.watch_data("", print) end)`), "invalid key")
}

func TestAWatchThatBeginsDuringAnotherMapsWrite(t *testing.T) {
	t.Parallel()
	met := make(chan struct{})
	w := newWorld(t, multistate.Multistate, scripts{
		"1/a.lua": `RegisterServerEvent(23, function() eq.transact(function() eq.set_data("k", 1) meet() meet() end) end, 1)`,
		"2/a.lua": `RegisterServerEvent(23, function() meet() eq.watch_data("k", print) meet() end, 1)`,
	}, pollEvery(time.Hour), func(_ *world, c *multistate.Config) {
		c.Workers = 2
		c.Setup = func(L *lua.LState) {
			L.Register("meet", func(*lua.LState) int {
				select {
				case met <- struct{}{}:
				case <-met:
				}
				return 0
			})
		}
	})
	w.create(&gameMap{id: 1})
	w.create(&gameMap{id: 2})
	w.tick(1, 1)
	w.printed("k 1")
}
