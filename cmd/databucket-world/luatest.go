package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
)

//go:embed harness.lua
var harness string

// testEpoch is where each test's clock starts, so that a test gives the same result every day.
var testEpoch = time.Date(2024, time.January, 1, 12, 0, 0, 0, time.UTC)

// A luaTest is one run of one file, in a world of its own.
type luaTest struct {
	slog.Handler // for all but scripts' errors

	file  string
	diff  time.Duration
	store *databucket.Store
	game  *game
	clock atomic.Int64 // milliseconds since testEpoch

	output strings.Builder // the engine writes a line at a time, under its own lock
	seen   int             // how much of it world.printed has returned

	mu       sync.Mutex
	failures []scriptError // less those that world.errors has returned
}

func newLuaTest(file string, diff time.Duration, warnings io.Writer) *luaTest {
	return &luaTest{Handler: slog.NewTextHandler(warnings, nil), file: file, diff: diff}
}

func (t *luaTest) Handle(ctx context.Context, r slog.Record) error {
	failure, ok := scriptErrorOf(r)
	if r.Message == droppedWrite { // flush reports it
		return nil
	}
	if !ok {
		return t.Handler.Handle(ctx, r)
	}
	t.fail(failure)
	return nil
}

func (t *luaTest) fail(failure scriptError) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures = append(t.failures, failure)
}

func (t *luaTest) now() time.Time { return time.UnixMilli(testEpoch.UnixMilli() + t.clock.Load()) }

// run leaves the test's verdict in t.failures. Its error is one that no test can pass with.
func (t *luaTest) run(ctx context.Context, o options, server string) (err error) {
	store, drop, err := openScratch(ctx, server,
		databucket.WithClock(t.now), databucket.WithRefreshInterval(0), databucket.WithWatchInterval(20*time.Millisecond))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, drop()) }()
	config := o.config
	config.Store, config.Clock, config.Print, config.Logger = store, t.now, &t.output, slog.New(t)
	t.store = store
	if t.game, err = newGame(ctx, config, o.maps); err != nil {
		return err
	}
	if err := t.drive(ctx); err != nil {
		t.fail(scriptError{message: err.Error()})
	}
	t.flush(ctx)
	if err := t.game.engine.Close(context.WithoutCancel(ctx)); err != nil { // logout handlers can queue writes too
		t.fail(scriptError{message: err.Error()})
	}
	return nil
}

// firstPlace finds the file and line that begin a message, or else the innermost in its traceback.
var firstPlace = regexp.MustCompile(`(?im)(?:\A|^\t)(.+?\.(?:lua|ext)(?: \(library\))?:\d+): `)

// harnessFrames are the lines of a traceback that say nothing to a test's author.
var harnessFrames = regexp.MustCompile(`\n\t(?:\[C\]|\(tail call\)):.*`)

// harnessPlace is a line of harness.lua that begins a message.
var harnessPlace = regexp.MustCompile(`^\[C\]:\d+: `)

// drive resumes the test until it ends, and carries out each command that it yields.
func (t *luaTest) drive(ctx context.Context) error {
	call := func(fn func(*lua.LState) lua.LValue, args ...lua.LValue) (results []lua.LValue, err error) {
		err = t.game.engine.Call(ctx, nil, func(L *lua.LState) {
			L.Push(fn(L))
			for _, arg := range args {
				L.Push(arg)
			}
			L.Call(len(args), lua.MultRet)
			for i := range L.GetTop() {
				results = append(results, L.Get(i+1))
			}
		})
		return results, err
	}
	first := func(values []lua.LValue) func(*lua.LState) lua.LValue {
		return func(*lua.LState) lua.LValue { return values[0] }
	}
	// Errors and tracebacks blame no line of a chunk named [C].
	chunk, err := call(func(L *lua.LState) lua.LValue { return L.GetGlobal("loadstring") }, lua.LString(harness), lua.LString("=[C]"))
	if err != nil {
		return err
	}
	functions, err := call(first(chunk), lua.LString(t.file))
	if err != nil {
		return errors.Unwrap(err) // the file does not compile
	}
	resume, reportStopped := first(functions), first(functions[1:])
	var reply []lua.LValue
	for {
		yielded, err := call(resume, reply...)
		if err != nil {
			yielded, err = call(reportStopped, lua.LString(errors.Unwrap(err).Error()))
		}
		if err != nil {
			return err
		}
		switch name, args := yielded[0].String(), yielded[1:]; name {
		case "passed":
			return nil
		case "failed":
			failure := scriptError{message: harnessPlace.ReplaceAllString(args[0].String(), ""), traceback: harnessFrames.ReplaceAllString(args[1].String(), "")}
			if m := firstPlace.FindStringSubmatch(failure.Error()); m != nil {
				failure.at = m[1]
			}
			return failure
		default:
			results, err := t.command(ctx, name, args)
			reply = append([]lua.LValue{lua.LNil}, results...)
			if err = errors.Join(err, ctx.Err()); err != nil {
				reply[0] = lua.LString("world." + name + ": " + err.Error())
			}
		}
	}
}

const droppedWrite = "multistate: a queued write was dropped"

// flush keeps a test's result from depending on when the queue sends its writes.
func (t *luaTest) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := t.game.engine.Flush(ctx); err != nil {
		t.fail(scriptError{message: err.Error()})
	}
}

// command takes arguments that harness.lua has checked. An optional one is false.
func (t *luaTest) command(ctx context.Context, name string, args []lua.LValue) ([]lua.LValue, error) {
	t.flush(ctx)
	engine := t.game.engine
	number := func(i int) int64 { return int64(lua.LVAsNumber(args[i])) }
	who := func() *player { return newPlayer(uint64(number(0)), int(number(0))) }
	switch name {
	case "login", "move":
		m := t.game.maps[0]
		if args[1] != lua.LFalse {
			m = t.game.findMap(number(1), number(2))
		}
		switch {
		case m == nil:
			return nil, fmt.Errorf("there is no map %d:%d; -maps chooses them", number(1), number(2))
		case name == "login":
			return nil, engine.Login(ctx, who(), m)
		}
		return nil, engine.Move(ctx, who(), m)
	case "logout":
		return nil, engine.Logout(ctx, who())
	case "chat":
		text, allowed, err := engine.Chat(ctx, who(), args[1].String(), int(number(2)), int(number(3)))
		return []lua.LValue{lua.LBool(allowed), lua.LString(text)}, err
	case "tick":
		if args[1] == lua.LFalse {
			return nil, t.tick(ctx, number(0), t.diff)
		}
		return nil, t.tick(ctx, number(0), time.Duration(number(1))*time.Millisecond)
	case "advance":
		return nil, t.advance(ctx, time.Duration(number(0))*time.Second)
	case "printed":
		text := t.output.String()[t.seen:]
		t.seen += len(text)
		return []lua.LValue{lua.LString(strings.TrimSuffix(text, "\n"))}, nil
	case "errors":
		return t.takeErrors(), nil
	}
	return nil, errors.New("there is no such command")
}

func (t *luaTest) tick(ctx context.Context, count int64, diff time.Duration) (err error) {
	for ; count > 0 && err == nil; count-- {
		err = errors.Join(t.advance(ctx, diff), t.game.engine.Tick(ctx, diff), ctx.Err())
		t.flush(ctx)
	}
	return err
}

// advance moves the clock. If a global bucket expires by that, scripts' watches
// hear of it in the next tick, however fast the test runs.
func (t *luaTest) advance(ctx context.Context, d time.Duration) error {
	expires := false
	if then := t.now().Add(d).Unix(); then != t.now().Unix() {
		for b, err := range t.store.List(ctx, databucket.Global(), "") {
			if err != nil {
				return err
			}
			expires = expires || !b.Expires.IsZero() && b.Expires.Unix() < then
		}
	}
	t.clock.Add(d.Milliseconds())
	if !expires {
		return nil
	}
	return t.awaitPoll(ctx)
}

func (t *luaTest) takeErrors() (messages []lua.LValue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, failure := range t.failures {
		messages = append(messages, lua.LString(failure.summary()))
	}
	t.failures = nil
	return messages
}

// awaitPoll returns once scripts' watches have seen the clock as it is now. All
// watches share each poll, so it waits for two polls to bring changes of a bucket
// that no script can reach: the first may have begun too early.
func (t *luaTest) awaitPoll(ctx context.Context) error {
	scope, key := databucket.NPC(math.MaxUint32), "polls"
	watch, err := t.store.Watch(ctx, scope, key)
	if err != nil {
		return err
	}
	defer watch.Stop()
	for range 2 {
		if _, err := t.store.Incr(ctx, scope, key, 1); err != nil {
			return err
		}
		select {
		case <-watch.Changed():
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Minute):
			return errors.Join(errors.New("the database has not answered for a minute"), watch.Err())
		}
	}
	return nil
}
