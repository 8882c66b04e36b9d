package multistate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A player is what the engine keeps for a Player, from login to logout.
type player struct {
	Player
	scope  databucket.Scope
	area   *area // nil after logout
	bots   []Object
	data   data
	timers playerTimers
	id     lua.LValue

	session *databucket.Session // from login to logout, over all maps
	// unsettled says that its last move failed to acquire and load it.
	unsettled bool
}

func (e *Engine) player(p Player) (*player, error) {
	if p == nil {
		return nil, errors.New("the player is nil")
	}
	if known := e.players[p.ID()]; known != nil {
		return known, nil
	}
	return nil, fmt.Errorf("player %d is not logged in", p.ID())
}

// acquire takes a player from any other process, and loads its and its bots' buckets.
// A session that lasts is kept, so that an outage does not cost the player its hold.
func (e *Engine) acquire(ctx context.Context, p *player) error {
	p.unsettled = true
	if p.session != nil && p.session.Err() == nil {
		if err := e.store.Acquire(ctx, p.scope); err != nil {
			return err
		}
	}
	if p.session == nil || p.session.Err() != nil { // Acquire may only now have found the old hold lost
		session, err := e.store.Enter(ctx, p.scope)
		if err != nil {
			return err
		}
		p.session = session
	}
	p.unsettled = false
	return e.loadBots(ctx, p)
}

func (e *Engine) load(ctx context.Context, p *player) error {
	if err := e.store.Load(ctx, p.scope); err != nil {
		return err
	}
	return e.loadBots(ctx, p)
}

func (e *Engine) loadBots(ctx context.Context, p *player) error {
	ids := make([]uint32, len(p.bots))
	for i, bot := range p.bots {
		ids[i] = bot.ID()
	}
	return e.store.LoadBots(ctx, p.scope.ID(), ids...)
}

// listBots asks a player for its bots, and unloads those that have gone.
func (e *Engine) listBots(p *player) {
	before := p.botScopes()
	p.bots = slices.Clone(p.Bots())
	now := p.botScopes()
	e.store.Unload(slices.DeleteFunc(before, func(bot databucket.Scope) bool { return slices.Contains(now, bot) })...)
}

func (p *player) botScopes() (scopes []databucket.Scope) {
	for _, bot := range p.bots {
		scopes = append(scopes, databucket.Bot(bot.ID()))
	}
	return scopes
}

// commitQueued waits for the queued writes of a player, its bots and its account. It takes up
// to the store's timeout even if ctx has ended. After an error they go on waiting.
func (e *Engine) commitQueued(ctx context.Context, p *player) error {
	ids := []core.ScopeID{owners.ID(p.scope), owners.ID(databucket.Account(p.AccountID()))}
	for _, bot := range p.botScopes() {
		ids = append(ids, owners.ID(bot))
	}
	return e.backlog.await(context.WithoutCancel(ctx), ids...)
}

// release names the bots, because after a failed load they may not be tied to the client.
func (e *Engine) release(p *player) { e.store.Unload(append(p.botScopes(), p.scope)...) }

// Login acquires a player, loads its and its bots' buckets, and fires
// the login, enter and map change events. After an error it is not logged in.
func (e *Engine) Login(ctx context.Context, p Player, m Map) error {
	return e.do("login", func() error {
		a, err := e.area(m)
		switch {
		case err != nil:
			return err
		case p == nil:
			return errors.New("the player is nil")
		case e.players[p.ID()] != nil:
			return fmt.Errorf("player %d is logged in already", p.ID())
		}
		in := &player{Player: p, scope: databucket.Client(p.ID()), area: a, bots: slices.Clone(p.Bots()), id: lua.LNumber(p.ID())}
		if err := e.acquire(ctx, in); err != nil {
			e.release(in)
			return err
		}
		e.players[p.ID()] = in
		e.world.fire(ctx, occasion{area: a}, onLogin, e.world.playerHandle(in).value)
		in.enter(ctx)
		return nil
	})
}

func (p *player) enter(ctx context.Context) {
	a, s := p.area, p.area.state
	a.players = append(a.players, p)
	s.fire(ctx, inMap(a), onEnter, s.mapHandle(a).value, s.playerHandle(p).value)
	s.fire(ctx, inMap(a), onMapChange, s.playerHandle(p).value)
}

func (p *player) leave(ctx context.Context) {
	a, s := p.area, p.area.state
	s.fire(ctx, inMap(a), onLeave, s.mapHandle(a).value, s.playerHandle(p).value)
	a.players = slices.DeleteFunc(a.players, func(other *player) bool { return other == p })
}

// Move takes a player and its bots to another map. It commits their queued writes, and
// acquires and loads them afresh. It fails only if it moved nobody: in an outage it logs a
// warning, and their buckets may be read one by one until [Engine.LoadBuckets] or the next move.
func (e *Engine) Move(ctx context.Context, p Player, to Map) error {
	return e.do("move", func() error {
		in, err := e.player(p)
		if err != nil {
			return err
		}
		a, err := e.area(to)
		if err != nil || a == in.area {
			return err
		}
		in.leave(ctx)
		err = e.commitQueued(ctx, in)
		in.area, in.unsettled = a, true
		if e.listBots(in); err == nil {
			err = e.acquire(ctx, in)
		}
		if err != nil {
			e.config.Logger.WarnContext(ctx, "multistate: a player moved without its buckets being loaded", "player", p.ID(), "error", err)
		}
		in.enter(ctx)
		return nil
	})
}

// LoadBuckets asks a player for its bots, and loads its and their buckets
// afresh. Call it when a bot spawns or goes.
func (e *Engine) LoadBuckets(ctx context.Context, p Player) error {
	return e.do("load buckets", func() error {
		in, err := e.player(p)
		if err != nil {
			return err
		}
		if e.listBots(in); in.unsettled {
			return e.acquire(ctx, in)
		}
		return e.load(ctx, in)
	})
}

// Logout fires the logout and leave events, commits the player's queued writes, and
// unloads its buckets. Its handles and its Data() end. It is logged out even if the
// error says that those writes are still waiting.
func (e *Engine) Logout(ctx context.Context, p Player) error {
	return e.do("logout", func() error {
		in, err := e.player(p)
		if err != nil {
			return err
		}
		e.logout(ctx, in)
		defer e.release(in)
		if err := e.commitQueued(ctx, in); err != nil {
			return err
		}
		return in.session.Leave(ctx) // which also waits for the bots that have gone
	})
}

func (e *Engine) logout(ctx context.Context, p *player) {
	e.world.fire(ctx, occasion{area: p.area}, onLogout, e.world.playerHandle(p).value)
	p.leave(ctx)
	p.endTimers(ctx)
	p.area = nil
	delete(e.players, p.scope.ID())
	delete(e.world.players, p)
	for _, a := range e.areas {
		delete(a.state.players, p)
	}
}

// Chat offers a player's message to the chat handlers. It returns the text to
// send, and false if any of them forbade it.
func (e *Engine) Chat(ctx context.Context, p Player, message string, chatType, language int) (text string, allowed bool, err error) {
	err = e.do("chat", func() error {
		in, err := e.player(p)
		if err != nil {
			return err
		}
		s := e.world
		text, allowed = message, true
		for h := range s.handlersOf(onChat) {
			first, second := s.call(ctx, occasion{area: in.area}, h.fn, h.event, s.playerHandle(in).value, lua.LString(message), lua.LNumber(chatType), lua.LNumber(language))
			allowed = allowed && first != lua.LFalse
			if lua.LVCanConvToString(second) {
				text = luavm.Text(second)
			}
		}
		return nil
	})
	return text, allowed, err
}
