package multistate

import (
	"context"
	"math"
	"slices"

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
	topic := luavm.CheckText(L, 1)
	return s.register(L, event{family: topics, topic: topic}, lua.LString(topic))
}

// send takes (topic, value[, mapId[, instanceId]]). It returns true, or false and why.
func (s *state) send(L *lua.LState) int {
	m := message{topic: luavm.CheckText(L, 1), value: checkTree(L, 2), from: s.address, everyone: L.Get(3) == lua.LNil}
	m.to = address{optInteger(L, 3, -1, -1, math.MaxUint32), optInteger(L, 4, 0, 0, math.MaxUint32)}
	var refusal string
	switch {
	case !m.everyone && m.to != worldAddress && s.engine.byID[m.to] == nil:
		refusal = "no such map"
	case len(s.outbox) < maxOutbox:
		if sent := len(s.outbox); s.tx != nil {
			s.tx.onRollback(func() { s.outbox = slices.Delete(s.outbox, sent, len(s.outbox)) })
		}
		s.outbox = append(s.outbox, m)
		return luavm.Return(L, lua.LTrue)
	default:
		refusal = "too many messages in one tick"
		s.refusals++
		if s.refusals == 1 {
			s.warn(L, refusal)
		}
	}
	L.Push(lua.LFalse)
	L.Push(lua.LString(refusal))
	return 2
}

// A mailbag is one tick's messages. The lists have places in all, and so keep the order of sending.
type mailbag struct {
	all         []message
	forEveryone []int
	forOne      map[*state][]int
}

func (e *Engine) collectMail() *mailbag {
	mail := &mailbag{all: e.mail}
	collect := func(s *state) { mail.all, s.outbox, s.refusals = append(mail.all, s.outbox...), nil, 0 }
	collect(e.world)
	for _, a := range e.areas {
		collect(a.state)
	}
	e.mail = nil
	if len(mail.all) > 0 {
		mail.forOne = map[*state][]int{}
	}
	for i, m := range mail.all {
		switch to := e.byID[m.to]; {
		case m.everyone:
			mail.forEveryone = append(mail.forEveryone, i)
		case m.to == worldAddress:
			mail.forOne[e.world] = append(mail.forOne[e.world], i)
		case to != nil:
			mail.forOne[to.state] = append(mail.forOne[to.state], i)
		}
	}
	return mail
}

// deliver gives each handler (topic, value, fromMapId, fromInstanceId), with a copy of its own.
func (s *state) deliver(ctx context.Context, mail *mailbag) {
	places := slices.Concat(mail.forEveryone, mail.forOne[s])
	slices.Sort(places)
	for _, i := range places {
		m, at := &mail.all[i], s.home
		if !m.everyone {
			at = s.engine.byID[m.to]
		}
		for h := range s.handlersOf(event{family: topics, topic: m.topic}) {
			s.call(ctx, inMap(at), h.fn, h.event, m.value.toLua(s.vm.L), lua.LNumber(m.from.mapID), lua.LNumber(m.from.instanceID))
		}
	}
}
