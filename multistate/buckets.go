package multistate

import (
	"context"
	"errors"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

// An owner is a scope, with the store that holds it.
type owner struct {
	store *databucket.Store
	scope databucket.Scope
}

// A player's and a bot's calls go to the store of the map that the player is
// in now, whichever state makes them. Any other store's cache would go stale.
func playerBuckets(h *handle) owner { return owner{h.player.area.store, h.player.scope} }
func botBuckets(h *handle) owner    { return owner{h.player.area.store, databucket.Bot(h.object.ID())} }
func accountBuckets(h *handle) owner {
	return owner{h.player.area.store, databucket.Account(h.player.AccountID())}
}
func npcBuckets(h *handle) owner  { return owner{h.area.store, databucket.NPC(h.object.ID())} }
func zoneBuckets(h *handle) owner { return owner{h.area.store, h.area.zone} }

// A bucketCall is one call from Lua, on eq or on a handle.
type bucketCall struct {
	*state
	owner
	L    *lua.LState
	key  string
	next int // the argument after the key
}

var bucketCalls = []struct {
	function, method string // with * for Bucket or AccountBucket
	run              func(bucketCall) (lua.LValue, error)
}{
	{"get_data", "Get*", bucketCall.get},
	{"set_data", "Set*", bucketCall.set},
	{"delete_data", "Delete*", bucketCall.delete},
	{"get_data_expires", "Get*Expires", bucketCall.expires},
	{"get_data_remaining", "Get*Remaining", bucketCall.remaining},
	{"incr_data", "Incr*", bucketCall.incr},
	{"claim_data", "Claim*", bucketCall.claim},
}

func bucketMethods(noun string, ownerOf func(*handle) owner) map[string]method {
	methods := map[string]method{}
	for _, call := range bucketCalls {
		methods[strings.Replace(call.method, "*", noun, 1)] = func(L *lua.LState, h *handle) int {
			value, err := call.run(bucketCall{h.state, ownerOf(h), L, checkText(L, 2), 3})
			return h.state.answer(L, value, err)
		}
	}
	return methods
}

func (s *state) eqTable(L *lua.LState) *lua.LTable {
	eq := L.CreateTable(0, len(bucketCalls)+2)
	for _, call := range bucketCalls {
		eq.RawSetString(call.function, L.NewFunction(func(L *lua.LState) int {
			value, err := call.run(bucketCall{s, owner{s.globalStore(), databucket.Global()}, L, checkText(L, 1), 2})
			return s.answer(L, value, err)
		}))
	}
	return L.SetFuncs(eq, map[string]lua.LGFunction{
		"seconds": func(L *lua.LState) int {
			d, _ := checkExpiry(L, 1).Duration()
			return luavm.Return(L, s.boxes.number(lua.LNumber(d.Seconds())))
		},
		"get_zone": func(L *lua.LState) int {
			if s.at == nil || s.at.gone || !s.at.hasZone() {
				return luavm.Return(L, lua.LNil)
			}
			return luavm.Return(L, s.mapHandle(s.at).part(zoneKind, nil).value)
		},
	})
}

// answer raises a failure: a script must never take an outage for an absent bucket.
func (s *state) answer(L *lua.LState, value lua.LValue, err error) int {
	if err != nil {
		if errors.Is(err, context.Canceled) && s.engine.timedOut.Load() {
			L.RaiseError("not tried, because the database has timed out in this tick: %v", err)
		}
		if errors.Is(err, context.DeadlineExceeded) && s.engine.ticking {
			s.engine.timedOut.Store(true)
		}
		L.RaiseError("%v", err)
	}
	// A handler that has won a claim from a slow database must live to give the reward.
	s.vm.Forgive()
	if value == nil {
		return 0
	}
	return luavm.Return(L, value)
}

// reloadPlayer serves a player, and a bot for its owner.
func reloadPlayer(L *lua.LState, h *handle) int {
	return h.state.answer(L, lua.LTrue, h.player.load(h.state.storeContext()))
}

func reloadBot(L *lua.LState, h *handle) int {
	return h.state.answer(L, lua.LTrue, h.player.area.store.LoadBots(h.state.storeContext(), h.player.scope.ID(), h.object.ID()))
}

// givenUp is the context of calls that must not wait. What the cache answers never looks at it.
var givenUp = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// storeContext keeps a hung database from costing a tick one timeout for each of its calls.
func (s *state) storeContext() context.Context {
	if s.engine.timedOut.Load() {
		return givenUp
	}
	return s.ctx
}

func checkExpiry(L *lua.LState, n int) databucket.Expiry {
	expiry, err := databucket.ParseExpiry(checkText(L, n))
	if err != nil {
		L.ArgError(n, err.Error())
	}
	return expiry
}

// expiry reads the optional last argument of a write.
func (c bucketCall) expiry() databucket.Expiry {
	if c.L.Get(c.next+1) == lua.LNil {
		return databucket.Expiry{}
	}
	expiry := checkExpiry(c.L, c.next+1)
	if _, expires := expiry.Duration(); expires && strings.Contains(c.key, ".") {
		c.warn(c.L, "the expiry of "+strconv.Quote(c.key)+" is ignored, because a nested key shares its row's")
		return databucket.Expiry{}
	}
	return expiry
}

func (c bucketCall) get() (lua.LValue, error) {
	value, _, err := c.store.Get(c.storeContext(), c.scope, c.key)
	return c.boxes.text(value), err
}

func (c bucketCall) expires() (lua.LValue, error) {
	switch b, ok, err := c.store.Lookup(c.storeContext(), c.scope, c.key); {
	case !ok:
		return c.boxes.text(""), err
	case b.Expires.IsZero():
		return c.boxes.text("0"), nil
	default:
		return c.boxes.digits(b.Expires.Unix()), nil
	}
}

func (c bucketCall) remaining() (lua.LValue, error) {
	switch b, ok, err := c.store.Lookup(c.storeContext(), c.scope, c.key); {
	case !ok:
		return c.boxes.text("0"), err
	case b.Expires.IsZero():
		return c.boxes.text(""), nil
	default:
		return c.boxes.digits(max(0, b.Expires.Unix()-c.engine.config.Clock().Unix())), nil
	}
}

func (c bucketCall) set() (lua.LValue, error) {
	err := c.store.Set(c.storeContext(), c.scope, c.key, checkText(c.L, c.next), c.expiry())
	if errors.Is(err, databucket.ErrPathConflict) {
		// EQEmu skips a leaf written over an object or array, and scripts rely on
		// going on. That is the conflict in which the path itself exists.
		if _, exists, _ := c.store.Get(c.storeContext(), c.scope, c.key, databucket.Fresh()); exists {
			c.warn(c.L, "a write was skipped: "+err.Error())
			return nil, nil
		}
	}
	return nil, err
}

func (c bucketCall) delete() (lua.LValue, error) {
	existed, err := c.store.Delete(c.storeContext(), c.scope, c.key)
	return lua.LBool(existed), err
}

// incr returns a sum that a Lua number would round as a string.
func (c bucketCall) incr() (lua.LValue, error) {
	sum, err := c.store.Incr(c.storeContext(), c.scope, c.key, optInteger(c.L, c.next, 1, -luavm.MaxExact, luavm.MaxExact), c.expiry())
	if sum < -luavm.MaxExact || sum > luavm.MaxExact {
		return c.boxes.digits(sum), err
	}
	return c.boxes.number(lua.LNumber(sum)), err
}

func (c bucketCall) claim() (lua.LValue, error) {
	value := "1"
	if c.L.Get(c.next) != lua.LNil {
		value = checkText(c.L, c.next)
	}
	won, err := c.store.SetIfAbsent(c.storeContext(), c.scope, c.key, value, c.expiry())
	return lua.LBool(won), err
}
