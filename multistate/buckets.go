package multistate

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/multistate/internal/luavm"
)

// A bucketCall is one call from Lua, on eq or on a handle.
type bucketCall struct {
	access
	L    *lua.LState
	key  string
	next int // the argument after the key
}

// A bucketFunction is what the calls of one name do, whoever the owner is.
type bucketFunction struct {
	global, method string // either may be missing; * stands for Bucket or AccountBucket
	run            func(bucketCall) (lua.LValue, error)
	writes         bool
	keyIsOptional  bool
	triesAgain     bool // by itself
}

var bucketFunctions = []*bucketFunction{
	{global: "get_data", method: "Get*", run: bucketCall.get},
	{global: "get_data_expires", method: "Get*Expires", run: bucketCall.expires},
	{global: "get_data_remaining", method: "Get*Remaining", run: bucketCall.remaining},
	{global: "list_data", method: "List*s", run: bucketCall.list, keyIsOptional: true},
	{global: "top_data", run: bucketCall.top},
	{method: "Get*Rank", run: bucketCall.rank},
	{global: "set_data", method: "Set*", run: bucketCall.set, writes: true},
	{global: "delete_data", method: "Delete*", run: bucketCall.delete, writes: true},
	{global: "incr_data", method: "Incr*", run: bucketCall.incr, writes: true},
	{global: "claim_data", method: "Claim*", run: bucketCall.claim, writes: true},
	{global: "swap_data", method: "Swap*", run: bucketCall.swap, writes: true},
	{global: "take_data", method: "Take*", run: bucketCall.take, writes: true},
	{global: "once_data", method: "Once*", run: bucketCall.once, writes: true, triesAgain: true},
	{global: "queue_set_data", method: "QueueSet*", run: bucketCall.queueSet, writes: true},
	{global: "queue_incr_data", method: "QueueIncr*", run: bucketCall.queueIncr, writes: true},
	{global: "queue_delete_data", method: "QueueDelete*", run: bucketCall.queueDelete, writes: true},
}

// call is for a Lua function whose key is argument n.
func (f *bucketFunction) call(L *lua.LState, a access, n int) int {
	c := bucketCall{access: a, L: L, next: n + 1}
	if !f.keyIsOptional || L.Get(n) != lua.LNil {
		c.key = checkText(L, n)
	}
	a.vm.Wait()
	if err := a.requireHold(); err != nil {
		return a.answer(L, nil, err)
	}
	if f.writes && a.scope == databucket.Global() {
		a.engine.watched.noteWrite(c.key)
	}
	value, err := f.run(c)
	for !f.triesAgain && a.shouldTryAgain(err) {
		value, err = f.run(c)
	}
	if a.tx != nil && value != nil && err == nil { // a call with no result may not have reached the database
		a.noteProgress()
	}
	return a.answer(L, value, err)
}

func bucketMethods(noun string, ownerOf func(*handle) owner) map[string]method {
	methods := map[string]method{}
	for _, f := range bucketFunctions {
		if f.method != "" {
			methods[strings.Replace(f.method, "*", noun, 1)] = func(L *lua.LState, h *handle) int {
				return f.call(L, access{h.state, ownerOf(h)}, 2)
			}
		}
	}
	return methods
}

func (s *state) eqTable(L *lua.LState) *lua.LTable {
	functions := map[string]lua.LGFunction{
		"transact":   s.transact,
		"watch_data": s.watchData,
		"character": func(L *lua.LState) int {
			id := checkInteger(L, 1, 1, luavm.MaxExact)
			return luavm.Return(L, s.newHandle(handle{kind: characterKind, character: uint64(id)}).value)
		},
		"seconds":         s.seconds,
		"time_to_seconds": s.seconds,
		"get_zone": func(L *lua.LState) int {
			a := s.at.area
			if a == nil || a.gone || !a.hasZone() {
				return luavm.Return(L, lua.LNil)
			}
			return luavm.Return(L, s.mapHandle(a).part(zoneKind, nil).value)
		},
	}
	for _, f := range bucketFunctions {
		if f.global != "" {
			functions[f.global] = func(L *lua.LState) int {
				return f.call(L, access{s, owner{scope: databucket.Global()}}, 1)
			}
		}
	}
	return L.SetFuncs(L.CreateTable(0, len(functions)), functions)
}

func (s *state) seconds(L *lua.LState) int {
	d, _ := checkExpiry(L, 1).Duration()
	return luavm.Return(L, s.boxes.number(lua.LNumber(d.Seconds())))
}

// answer raises a failure: a script must never take an outage for an absent bucket.
func (s *state) answer(L *lua.LState, value lua.LValue, err error) int {
	if err != nil {
		// The game may have cancelled a write that was under way when another map timed out.
		if errors.Is(err, context.Canceled) && s.engine.timedOut.Load() && !errors.Is(err, databucket.ErrUnknownOutcome) {
			L.RaiseError("not tried, because the database has timed out in this tick: %v", err)
		}
		if s.tx == nil { // a transaction whose wait for a lock runs out may yet run again
			s.noteTimeout(err)
		}
		raiseOwn(L, err)
		L.RaiseError("%v", err)
	}
	if value == nil {
		return 0
	}
	return luavm.Return(L, value)
}

// reloadPlayer serves a player, and a bot for its owner.
func reloadPlayer(L *lua.LState, h *handle) int {
	s := h.state
	return s.answer(L, lua.LTrue, s.outsideTransaction(L, func() error { return s.engine.load(s.storeContext(), h.player) }))
}

func reloadBot(L *lua.LState, h *handle) int {
	s := h.state
	return s.answer(L, lua.LTrue, s.outsideTransaction(L, func() error {
		return s.engine.store.LoadBots(s.storeContext(), h.player.scope.ID(), h.object.ID())
	}))
}

func checkExpiry(L *lua.LState, n int) databucket.Expiry {
	expiry, err := databucket.ParseExpiry(checkText(L, n))
	if err != nil {
		L.ArgError(n, err.Error())
	}
	return expiry
}

func optExpiry(L *lua.LState, n int) databucket.Expiry {
	if L.Get(n) == lua.LNil {
		return databucket.Expiry{}
	}
	return checkExpiry(L, n)
}

func (c bucketCall) cannotExpire(expiry databucket.Expiry) bool {
	_, expires := expiry.Duration()
	return expires && strings.Contains(c.key, ".")
}

// expiry reads the optional argument n of a write. To go on without it would make
// a daily claim or counter last for ever.
func (c bucketCall) expiry(n int) databucket.Expiry {
	expiry := optExpiry(c.L, n)
	if c.cannotExpire(expiry) {
		c.L.RaiseError("%q: %v: a nested key shares its row's, so use a key without a dot", c.key, databucket.ErrInvalidExpiry)
	}
	return expiry
}

// expiryOfSet goes on without a nested key's, as EQEmu does and its scripts rely on.
func (c bucketCall) expiryOfSet() databucket.Expiry {
	expiry := optExpiry(c.L, c.next+1)
	if c.cannotExpire(expiry) {
		c.warn(c.L, "the expiry of "+strconv.Quote(c.key)+" is ignored, because a nested key shares its row's")
		return databucket.Expiry{}
	}
	return expiry
}

// refuseEarlyExpiry catches an expiry such as "D1" in the place of the optional
// argument before it. A plain number may well be meant as that argument.
func (c bucketCall) refuseEarlyExpiry(argument string) {
	text, isText := c.L.Get(c.next).(lua.LString)
	if _, isNumber := luavm.AsNumber(text); !isText || isNumber || c.L.Get(c.next+1) != lua.LNil {
		return
	}
	expiry, err := databucket.ParseExpiry(string(text))
	if _, expires := expiry.Duration(); err == nil && expires {
		c.L.RaiseError(`%q looks like an expiry, but stands in the place of the %s: write (%q, 1, %[1]q), or give the expiry "F" for never`, string(text), argument, c.key)
	}
}

func (c bucketCall) delta() int64 {
	c.refuseEarlyExpiry("amount")
	return optInteger(c.L, c.next, 1, -luavm.MaxExact, luavm.MaxExact)
}

// absentIfInvalid is for reads: no bucket has a key that cannot be stored.
func absentIfInvalid(err error) error {
	if errors.Is(err, databucket.ErrInvalidKey) {
		return nil
	}
	return err
}

func (c bucketCall) get() (lua.LValue, error) {
	value, _, err := c.read(c.key)
	return c.boxes.text(value), absentIfInvalid(err)
}

func (c bucketCall) expires() (lua.LValue, error) {
	switch b, ok, err := c.lookup(c.key); {
	case !ok:
		return c.boxes.text(""), absentIfInvalid(err)
	case b.Expires.IsZero():
		return c.boxes.text("0"), nil
	default:
		return c.boxes.digits(b.Expires.Unix()), nil
	}
}

func (c bucketCall) remaining() (lua.LValue, error) {
	switch b, ok, err := c.lookup(c.key); {
	case !ok:
		return c.boxes.text("0"), absentIfInvalid(err)
	case b.Expires.IsZero():
		return c.boxes.text(""), nil
	default:
		return c.boxes.digits(max(0, b.Expires.Unix()-c.engine.config.Clock().Unix())), nil
	}
}

func (c bucketCall) list() (lua.LValue, error) {
	buckets, err := c.withPrefix(c.key)
	table := c.L.CreateTable(0, len(buckets))
	for _, b := range buckets {
		table.RawSetString(b.Key, lua.LString(b.Value))
	}
	return table, err
}

func (c bucketCall) top() (lua.LValue, error) {
	top, err := c.topClients(c.key, int(checkInteger(c.L, c.next, 0, math.MaxInt32)))
	list := c.L.CreateTable(len(top), 0)
	for i, b := range top {
		value, err := strconv.ParseInt(b.Value, 10, 64)
		if err != nil {
			return nil, err
		}
		entry := c.L.CreateTable(0, 2)
		entry.RawSetString("id", lua.LNumber(b.Scope.ID()))
		entry.RawSetString("value", c.boxes.integer(value))
		luavm.RawSet(c.L, list, lua.LNumber(i+1), entry)
	}
	return list, err
}

func (c bucketCall) rank() (lua.LValue, error) {
	place, ok, err := c.place(c.key)
	if !ok {
		return lua.LNil, absentIfInvalid(err)
	}
	return c.boxes.number(lua.LNumber(place)), err
}

func (c bucketCall) set() (lua.LValue, error) {
	err := c.write(c.key, checkText(c.L, c.next), c.expiryOfSet())
	// EQEmu skips a leaf written over an object or array, and scripts rely on
	// going on. That is the conflict in which the path itself exists.
	if errors.Is(err, databucket.ErrPathConflict) && c.exists(c.key) {
		c.warn(c.L, "a write was skipped: "+err.Error())
		return nil, nil
	}
	return nil, err
}

func (c bucketCall) delete() (lua.LValue, error) {
	existed, err := c.remove(c.key)
	return lua.LBool(existed), err
}

func (c bucketCall) incr() (lua.LValue, error) {
	sum, err := c.add(c.key, c.delta(), c.expiry(c.next+1))
	return c.boxes.integer(sum), err
}

func (c bucketCall) claim() (lua.LValue, error) {
	c.refuseEarlyExpiry("value")
	value := "1"
	if c.L.Get(c.next) != lua.LNil {
		value = checkText(c.L, c.next)
	}
	won, err := c.writeIfAbsent(c.key, value, c.expiry(c.next+1))
	return lua.LBool(won), err
}

func (c bucketCall) swap() (lua.LValue, error) {
	swapped, err := c.writeIfEqual(c.key, checkText(c.L, c.next), checkText(c.L, c.next+1), c.expiry(c.next+2))
	return lua.LBool(swapped), err
}

func (c bucketCall) take() (lua.LValue, error) {
	value, err := c.readAndRemove(c.key)
	return c.boxes.text(value), err
}
