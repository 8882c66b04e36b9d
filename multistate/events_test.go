package multistate_test

import (
	"strings"
	"testing"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func TestEventsThatCanNeverFireAreLoggedOnce(t *testing.T) {
	t.Parallel()
	const both = "RegisterPlayerEvent(3, type)\nRegisterServerEvent(21, type)\nRegisterServerEvent(33, type)"
	files := scripts{"shared.lua": both, "1/map.lua": both, "world/world.lua": both, "typo.lua": "\nRegisterPlayerEvent(21, type)"}
	const typo = `player event 21 can never fire: there is no such event" state=world at=typo.lua:2`
	for mode, want := range map[multistate.Mode][]string{
		multistate.Compatibility: {typo},
		multistate.Multistate:    {typo, `world state only" state=world at=world/world.lua:2`, `map's state only" state="map 1" at=1/map.lua:1`},
	} {
		w := newWorld(t, mode, files)
		w.create(&gameMap{id: 1})
		w.create(&gameMap{id: 1, instance: 2})
		testkit.Equal(t, "warnings", strings.Count(w.log.String(), "level=WARN"), len(want))
		w.logged(want...)
	}
}

func TestAHandlersErrorHasATraceback(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": `local function pay()
		assert(false)
	end
	RegisterServerEvent(13, function()
		eq.transact(function()
			pay()
		end)
	end)`})
	w.tick(1)
	w.logged("at=a.lua:2", "stack traceback:", "a.lua:2: in function 'pay'", "a.lua:6:", "a.lua:5:")
}
