package multistate_test

import (
	"testing"

	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func TestMessages(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": `RegisterStateMessage("news", function(topic, value, ...)
		print(GetStateMapId(), topic, value.text, ...); value.text = "changed" end)`})
	one, two := w.create(&gameMap{id: 1}), w.create(&gameMap{id: 2, instance: 7})
	w.do(two, `local value = {text = "all"}; print(SendStateMessage("news", value)); value.text = "later"; SendStateMessage("other", 1)`, "true")
	w.tick(1)
	w.printedInAnyOrder("-1 news all 2 7", "1 news all 2 7", "2 news all 2 7")

	w.do(one, `SendStateMessage("news", {text = "a"}, 2, 7); SendStateMessage("news", {text = "b"}, 2, 7); SendStateMessage("news", {text = "c"}, -1)
		print(SendStateMessage("news", {}, 2))`, "false no such map")
	w.must(w.DestroyMap(w.ctx, one)) // what it sent still arrives
	w.tick(1, 1)
	w.printed("-1 news c 1 0", "2 news a 1 0", "2 news b 1 0")
	testkit.Fails(t, w.try(two, `SendStateMessage("news", {GetStateMap()})`), "userdata cannot leave its state")
}

func TestMessagesAreBoundedAndComeAfterTimers(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		w := newWorld(t, mode, scripts{"1/a.lua": `got = 0
			CreateLuaEvent(function() print("timer", got) end, 0)
			RegisterStateMessage("n", function() got = got + 1 end)
			RegisterServerEvent(23, function() print("update", got) end)`})
		m := w.create(&gameMap{id: 1})
		w.do(m, `local sent = 0; while SendStateMessage("n", sent, 1) do sent = sent + 1 end; print(sent)`, "1024")
		w.logged("too many messages")
		w.tick(1)
		w.printed("timer 0", "update 1024")
		w.do(m, `print(SendStateMessage("n"))`, "true")
	})
}
