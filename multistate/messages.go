package multistate

import (
	"context"
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket/multistate/internal/luavm"
)

// maxOutbox is how many messages a state may send between two ticks. The bound
// is on the sender, who can be told, so that no message is ever dropped.
const maxOutbox = 1024

// A message waits in its sender's outbox until the next tick begins. From then
// on it is only read, so states need no lock to share it.
type message struct {
	topic    string
	value    tree
	from, to address
	everyone bool
}

func (s *state) registerTopic(L *lua.LState) int {
	topic := L.CheckString(1)
	return s.register(L, event{family: topics, topic: topic}, lua.LString(topic))
}

// send takes (topic, value[, mapId[, instanceId]]). It returns true, or false and why.
func (s *state) send(L *lua.LState) int {
	m := message{topic: L.CheckString(1), value: checkTree(L, 2), from: s.address, everyone: L.Get(3) == lua.LNil}
	m.to = address{optInteger(L, 3, -1, -1, math.MaxUint32), optInteger(L, 4, 0, 0, math.MaxUint32)}
	var refusal string
	switch {
	case !m.everyone && m.to != worldAddress && s.engine.byID[m.to] == nil:
		refusal = "no such map"
	case len(s.outbox) < maxOutbox:
		s.outbox = append(s.outbox, m)
		return luavm.Return(L, lua.LTrue)
	default:
		refusal = "too many messages in one tick"
		if s.refusals++; s.refusals == 1 {
			s.warn(L, refusal)
		}
	}
	L.Push(lua.LFalse)
	L.Push(lua.LString(refusal))
	return 2
}

func (e *Engine) collectMail() []message {
	mail := e.mail
	collect := func(s *state) { mail, s.outbox, s.refusals = append(mail, s.outbox...), nil, 0 }
	collect(e.world)
	for _, a := range e.areas {
		collect(a.state)
	}
	e.mail = nil
	return mail
}

// deliver gives each handler (topic, value, fromMapId, fromInstanceId), with a copy of its own.
func (s *state) deliver(ctx context.Context, mail []message) {
	for i := range mail {
		m, at := &mail[i], s.home
		if !m.everyone && m.to != s.address {
			if at = s.engine.byID[m.to]; at == nil || at.state != s {
				continue
			}
		}
		for h := range s.handlersOf(event{family: topics, topic: m.topic}) {
			s.call(ctx, at, h.fn, h.event, m.value.toLua(s.vm.L), lua.LNumber(m.from.mapID), lua.LNumber(m.from.instanceID))
		}
	}
}
