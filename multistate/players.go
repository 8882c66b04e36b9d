package multistate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A player is what the engine keeps for a Player, from login to logout.
type player struct {
	Player
	scope  databucket.Scope
	area   *area // whose store holds it; nil after logout
	bots   []Object
	data   data
	timers playerTimers
	id     lua.LValue
	// unheld says that its map has failed to acquire it.
	unheld bool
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

// arrive loads the buckets of a player that logs in or moves.
func (e *Engine) arrive(ctx context.Context, p *player) error {
	if !e.config.Acquire {
		return p.load(ctx)
	}
	p.unheld = true
	if err := p.area.store.Acquire(ctx, p.scope); err != nil {
		return err
	}
	p.unheld = false
	return p.loadBots(ctx)
}

// reload keeps a player's hold, and takes the one that a move failed to.
func (e *Engine) reload(ctx context.Context, p *player) error {
	if p.unheld {
		return e.arrive(ctx, p)
	}
	return p.load(ctx)
}

func (p *player) load(ctx context.Context) error {
	if err := p.area.store.Load(ctx, p.scope); err != nil {
		return err
	}
	return p.loadBots(ctx)
}

func (p *player) loadBots(ctx context.Context) error {
	ids := make([]uint32, len(p.bots))
	for i, bot := range p.bots {
		ids[i] = bot.ID()
	}
	return p.area.store.LoadBots(ctx, p.scope.ID(), ids...)
}

// unload names the bots, because after a failed load they are not tied to the client.
func (p *player) unload() {
	p.area.store.Unload(append([]databucket.Scope{p.scope}, p.botScopes()...)...)
}

func (p *player) botScopes() (scopes []databucket.Scope) {
	for _, bot := range p.bots {
		scopes = append(scopes, databucket.Bot(bot.ID()))
	}
	return scopes
}

// Login loads the buckets of a player and its bots into a map's store, and fires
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
		if err := e.arrive(ctx, in); err != nil {
			in.unload()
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

// leave returns once the handlers' writes have, so the next store loads them.
func (p *player) leave(ctx context.Context) {
	a, s := p.area, p.area.state
	s.fire(ctx, inMap(a), onLeave, s.mapHandle(a).value, s.playerHandle(p).value)
	a.players = slices.DeleteFunc(a.players, func(other *player) bool { return other == p })
	p.unload()
}

// Move takes a player, its bots and their buckets to another map. It fails only
// if it moved nobody. If the buckets cannot be loaded it logs a warning: they
// are then read one by one until [Engine.LoadBuckets] or the next move. With
// Config.Acquire, scripts' writes to them are refused until then.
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
		in.area, in.bots = a, slices.Clone(in.Bots())
		// A transaction that ran in this map may have cached keys of the player's while
		// it was elsewhere. They would be read if the load failed.
		in.unload()
		if err := e.arrive(ctx, in); err != nil {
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
		in.area.store.Unload(in.botScopes()...)
		in.bots = slices.Clone(in.Bots())
		return e.reload(ctx, in)
	})
}

// Logout fires the logout and leave events, and unloads the player's buckets.
// Its handles and its Data() end.
func (e *Engine) Logout(ctx context.Context, p Player) error {
	return e.do("logout", func() error {
		in, err := e.player(p)
		if err == nil {
			e.logout(ctx, in)
		}
		return err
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
