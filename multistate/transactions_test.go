package multistate_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
	"github.com/databucket/databucket/multistate"
)

// oneConnection makes a call that leaves its transaction wait for the timeout, and fail.
func oneConnection(w *world, c *multistate.Config) {
	c.Store = w.open(w.db.DSN, databucket.WithMaxConns(1))
}

func (w *world) tapped(c *multistate.Config) *wiretap.Tap {
	tap := wiretap.New(w.t, w.db.DSN)
	c.Store = w.open(tap.DSN)
	return tap
}

func (w *world) rows() string {
	return strings.ReplaceAll(w.db.Text("SELECT `key`, value FROM data_buckets ORDER BY `key`, value"), "\n", " ")
}

// twoMaps has player 1 with bot 7 in the first, and player 2 with bot 8 in the second.
func (w *world) twoMaps() (one, two *gameMap) {
	one, two = w.create(&gameMap{id: 1, zone: databucket.Zone(1, 0)}), w.create(&gameMap{id: 2, zone: databucket.Zone(2, 0)})
	w.login(&player{id: 1, bots: objects(7)}, one)
	w.login(&player{id: 2, bots: objects(8)}, two)
	return one, two
}

const shorthand = `P = GetPlayerByGUIDLow
	function bot(id) return P(id):GetBots()[1] end
	function sorted(t)
		local list = {}
		for k, v in pairs(t) do list[#list + 1] = k .. "=" .. v end
		table.sort(list)
		return table.concat(list, ",")
	end
	RegisterStateMessage("say", function(_, text) print(text) end)
	function say(text) assert(SendStateMessage("say", text, -1)) end`

func TestEveryCallGivesTheSameInATransaction(t *testing.T) {
	t.Parallel()
	const calls = `
		show(c, "k"); c.set("k", "7.10", "H1"); show(c, "k")
		print(c.swap("k", "7.1", "x"), c.swap("k", "7.10", 5), c.incr("k", 2), c.claim("k"), c.claim("ka", "a", 60), c.swap("kb", "b", 1), c.swap("kb", "", "b"))
		c.set("n.a", 1); c.set("n", c.get("n")); c.set("n.b.c", 2); c.set("n.b", "skipped"); show(c, "n.b.c")
		print(sorted(c.list("K")), sorted(c.list("%")), c.take("ka"), c.take("ka"), c.delete("n"), c.delete("n"), sorted(c.list()))
		print(c.once("r", function() c.incr("k"); print(c.once("r", error)) end, 60), c.once("r", error), c.get("k"), c.remaining("r"))`
	want := []string{
		`"" "" "0"`, `"7.10" "1700003600" "3600"`, "false true 7 false true false true", `"2" "0" ""`,
		"k=7,ka=a,kb=b  a  true false k=7,kb=b", "false", "true false 8 60",
	}
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": callsOn, "b.lua": shorthand}, oneConnection)
	m := w.populate()
	for _, owner := range []string{"on()", "on(player)", "on(player, 'AccountBucket')", "on(map:GetNPCs()[1])", "on(bot(42))", "on(eq.get_zone())", "on(eq.character(42))", "on(eq.character(43))"} {
		const check = `print(c.get("k"), c.get("kb"), c.delete("k"), c.delete("kb"), c.delete("r"))`
		for _, source := range []string{calls, "eq.transact(function() " + calls + " end)"} {
			w.do(m, "c = "+owner+source, want...)
			w.logged("a write was skipped")
			w.do(m, check, "8 b true true true")
		}
		testkit.Fails(t, w.try(m, "eq.transact(function() "+calls+" error('no') end)"), "no")
		w.printed(want...)
		w.logged("a write was skipped")
		testkit.Equal(t, owner+" after a rollback", w.rows(), "")
		w.do(m, check, "  false false false")
	}
}

func TestATransactionReachesPlayersInEveryMap(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		w := newWorld(t, mode, scripts{"a.lua": shorthand})
		one, two := w.twoMaps()
		for value, writer := range map[string]multistate.Map{"world": nil, "one": one, "two": two} {
			w.do(writer, `print(eq.transact(function()
				for _, o in ipairs({P(1), P(2), bot(1), bot(2)}) do o:SetBucket("k", "`+value+`") end
				eq.character(2):SetBucket("mail", "`+value+`")
				return 1, nil, 3, nil
			end))`, "1 nil 3 nil")
			mend := w.breakDatabase() // so that only the right caches can answer
			w.do(one, `print(P(1):GetBucket("k"), bot(1):GetBucket("k"), bot(2):GetBucket("k"), sorted(P(2):ListBuckets()))`,
				strings.ReplaceAll("* * * k=*,mail=*", "*", value))
			mend()
		}
	})
}

func TestErrorsInATransaction(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": shorthand})
	w.do(nil, `local own = {}
		print(select(2, pcall(eq.transact, function() eq.set_data("k", 1); error(own) end)) == own)`, "true")
	for source, want := range map[string]string{
		`eq.incr_data("k", 0.5)`:                         "whole number",
		`eq.once_data("r", function() error("why") end)`: "why",
		`eq.transact(function() eq.set_data("inner", 1) end) eq.once_data("r", function() end) error("outer")`: "outer",
		`pcall(eq.transact, function() eq.set_data("half", 1) error("why") end)`:                               "one inside it failed: <string>:1: why",
		`pcall(eq.once_data, "r", function() eq.set_data("half", 1) error("why") end)`:                         "one inside it failed",
		`eq.set_data("p", "text") pcall(eq.once_data, "p.r", function() eq.set_data("reward", 1) end)`:         "path conflict",
		`coroutine.yield()`: "attempt to yield",
	} {
		testkit.Fails(t, w.try(nil, `coroutine.wrap(function() eq.transact(function() eq.set_data("k", 1) say("never") `+source+` end) end)()`), want)
	}
	for _, call := range []string{"transact()", "once_data('r')", "swap_data('k', 'a')", "top_data('k', -1)", "character(0)", "character(1.5)", "watch_data('k')"} {
		testkit.Fails(t, w.try(nil, "eq."+call), "bad argument")
	}
	w.tick(1)
	w.printed()
	testkit.Equal(t, "rows", w.rows(), "")
	// A coroutine of the transaction's own may yield to it, and a refused call ends nothing.
	w.do(nil, `eq.transact(function()
		coroutine.wrap(function() eq.set_data("a", "text"); coroutine.yield() end)()
		print((pcall(eq.incr_data, "a")))
	end)`, "false")
	testkit.Equal(t, "rows", w.rows(), "a|text")
}

func TestASpentBudgetRollsBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, nil, func(_ *world, c *multistate.Config) {
		c.Budget, c.WaitBudget = 100*time.Millisecond, 300*time.Millisecond
	})
	for _, spin := range []string{"while true do end", "return pcall(function() while true do end end)", `while true do eq.incr_data("k") end`} {
		testkit.Fails(t, w.try(nil, `eq.transact(function() eq.set_data("k", 1) `+spin+` end)`), "time budget")
		testkit.Fails(t, w.try(nil, `eq.once_data("r", function() eq.set_data("k", 1) `+spin+` end)`), "time budget")
	}
	testkit.Equal(t, "rows", w.rows(), "")
}

func TestARerunHasItsEffectsOnce(t *testing.T) {
	t.Parallel()
	met := make(chan struct{})
	var runs atomic.Int64
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand + `
		RegisterServerEvent(23, function()
			local me = GetStateMapId()
			eq.transact(function()
				say("message " .. me)
				CreateLuaEvent(function() print("timer " .. me) end, 1)
				RegisterServerEvent(23, function() print("handler " .. me) end)
				eq.watch_data("flag" .. me, function() print("watcher " .. me) end)
				P(me):IncrBucket("n")
				meet(me) -- each now waits for the other's row
				P(3 - me):IncrBucket("n")
			end)
		end, 1)`,
	}, func(_ *world, c *multistate.Config) {
		c.Workers = 2
		c.Setup = func(L *lua.LState) {
			L.Register("meet", func(L *lua.LState) int {
				switch {
				case runs.Add(1) > 2:
				case L.CheckInt(1) == 1:
					met <- struct{}{}
				default:
					<-met
				}
				return 0
			})
		}
	})
	w.twoMaps()
	w.tick(1)
	w.do(nil, `eq.set_data("flag1", 1) eq.set_data("flag2", 1) print(P(1):GetBucket("n"), P(2):GetBucket("n"))`, "2 2")
	testkit.Equal(t, "a function ran again", runs.Load() > 2, true)
	w.tick(1)
	w.printedInAnyOrder("message 1", "message 2", "timer 1", "timer 2", "handler 1", "handler 2", "watcher 1", "watcher 2")
}

func TestARerunAfterALockWaitIsNoTimeout(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	w := newWorld(t, 0, scripts{"a.lua": `RegisterServerEvent(13, function()
		local runs
		eq.transact(function()
			runs = count()
			if runs == 2 then release() end
			eq.incr_data("k")
		end)
		print(runs, eq.incr_data("other"))
	end)`}, func(w *world, c *multistate.Config) {
		store, err := databucket.Open(w.ctx, w.db.DSN, databucket.WithLogger(nil), databucket.WithTimeout(10*time.Second)) // the first wait is 2 s
		w.must(err)
		t.Cleanup(func() { store.Close() })
		c.Store = store
		c.Setup = func(L *lua.LState) {
			addCount(L)
			L.Register("release", func(*lua.LState) int { close(release); return 0 })
		}
	})
	other, locked, ended := w.open(w.db.DSN), make(chan struct{}), make(chan error)
	w.must(other.Set(w.ctx, databucket.Global(), "k", "1"))
	go func() {
		ended <- other.Transact(w.ctx, func(tx *databucket.Tx) error {
			_, _, err := tx.Get(databucket.Global(), "k")
			close(locked)
			<-release
			return err
		})
	}()
	<-locked
	w.tick(1)
	w.must(<-ended)
	w.printed("2 1")
}

func TestAClaimThatHasExpiredIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, nil)
	for _, claim := range []string{`eq.claim_data("k", 1, -1)`, `eq.swap_data("k", "", 1, -1)`, `eq.once_data("k", function() eq.incr_data("paid") end, -1)`} {
		testkit.Fails(t, w.try(nil, claim), "would keep nobody out")
		testkit.Fails(t, w.try(nil, "eq.transact(function() "+claim+" end)"), "would keep nobody out")
	}
	testkit.Equal(t, "rows", w.rows(), "")
}

func TestReceipts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, nil)
	for _, around := range []string{"%s", "eq.transact(function() %s end)"} {
		for source, want := range map[string]string{
			`eq.once_data("daily.pelts", pay, "D1")`:                              "use a key without a dot",
			`eq.once_data("r", function() pay() eq.set_data("r", "Soandso") end)`: "wrote that receipt",
			`eq.once_data("r", function() pay() eq.once_data("R", pay) end)`:      "wrote that receipt",
			`eq.once_data("r", function() pay() eq.once_data("r ", pay) end)`:     "wrote that receipt",
			`eq.once_data("r", function() pay() eq.once_data("r.part", pay) end)`: "wrote that receipt",
		} {
			testkit.Fails(t, w.try(nil, `function pay() eq.incr_data("paid") end `+fmt.Sprintf(around, source)), want)
			testkit.Equal(t, "rows after "+source, w.rows(), "")
		}
		// The members of a row are told apart by case.
		w.do(nil, fmt.Sprintf(around, `eq.once_data("q.A", function() print(eq.once_data("q.a", pay, "F")) end)`)+
			` print(eq.take_data("paid"), eq.delete_data("q.A"), eq.delete_data("q.a"))`, "true", "1 true true")
	}
}

func TestAReceiptThatCannotDoItsJobIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": shorthand + ` function pay() eq.incr_data("paid") end`})
	w.twoMaps()
	for _, owner := range []string{"P(1)", "eq.character(3)", "eq.get_zone()"} {
		w.do(&gameMap{id: 1}, "o = "+owner+` o:SetBucket("aB3", 1) o:SetBucket("ab3x", 1) o:SetBucket("café", 1) o:SetBucket("q.a.b", 1) o:SetBucket("day", '{"done":"1"}', "D1")`)
		before := w.rows()
		for _, around := range []string{"%s", "eq.transact(function() %s end)"} {
			for call, want := range map[string]string{
				`"ab3", pay`: "more than case", `"aB3 ", pay`: "more than case", `"cafe", pay`: "more than case", `"Q.new", pay`: "more than case",
				`"q", pay`: "JSON object", `"q.a", pay`: "JSON object",
				`"day.new", pay`: "receipt would go", `"day.done", pay`: "receipt would go",
				`"q.new", function() pay() o:SetBucket("q", "{}", "D1") end`: "receipt would go",
			} {
				testkit.Fails(t, w.try(nil, fmt.Sprintf(around, "o:OnceBucket("+call+")")), want)
				testkit.Equal(t, "rows after "+call, w.rows(), before)
			}
			w.do(nil, fmt.Sprintf(around, `print(o:OnceBucket("aB3", pay), o:OnceBucket("café", pay), o:OnceBucket("q.a.b", pay))`), "false false false")
		}
	}
}

func TestAFailureAfterTheCommitIsOnlyLogged(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, nil, func(_ *world, c *multistate.Config) {
		c.Setup = func(L *lua.LState) {
			for name, f := range map[string]func(*lua.LState, lua.LValue){
				"panic": func(*lua.LState, lua.LValue) { panic("boom") },
				"raise": func(L *lua.LState, _ lua.LValue) { L.RaiseError("late") },
				"call":  func(L *lua.LState, fn lua.LValue) { L.Push(fn); L.Call(0, 0) },
			} {
				L.Register(name, func(L *lua.LState) int {
					argument := L.Get(1)
					multistate.AfterCommit(L, func() { f(L, argument) })
					return 0
				})
			}
		}
	})
	for failure, want := range map[string]string{"panic()": "panic: boom", "raise()": "late", "call(function() error('own') end)": "own"} {
		w.do(nil, `print(eq.once_data("r", function()
				`+failure+`
				call(function() print(pcall(tostring, "next")) end)
			end))
			print(pcall(eq.delete_data, "r"))`, "true next", "true", "true true")
		w.logged("script error", "at=<string>:2", want)
	}
}

func TestASlowCommitLeavesTimeForWhatFollowsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, nil, func(w *world, c *multistate.Config) {
		tap := w.tapped(c)
		c.Budget = 500 * time.Millisecond
		c.Setup = func(L *lua.LState) {
			L.Register("afterSlowCommit", func(L *lua.LState) int {
				fn, commit := L.Get(1), tap.HoldReply("COMMIT")
				multistate.AfterCommit(L, func() { L.Push(fn); L.Call(0, 0) })
				go func() {
					<-commit.Caught()
					time.AfterFunc(c.Budget, commit.Release)
				}()
				return 0
			})
		}
	})
	w.do(nil, `print(eq.once_data("r", function() afterSlowCommit(function() print("given") end) end))`, "given", "true")
}

func TestARaidIsPaidFromADistantDatabase(t *testing.T) {
	t.Parallel()
	const pay = `function pay() for _, p in ipairs(map:GetPlayers()) do p:SetBucket("title", 1) p:IncrBucket("gold", 100) p:SetBucket("lockout", 1, "D7") end end `
	for name, script := range map[string]string{"claim": `if eq.claim_data("first") then pay() end`, "once": `eq.once_data("first", pay)`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var far *wiretap.Delay
			w := newWorld(t, multistate.Multistate, scripts{"a.lua": remember}, func(w *world, c *multistate.Config) {
				var err error
				far, err = wiretap.NewDelay(w.db.DSN, 0)
				w.must(err)
				t.Cleanup(func() { w.must(far.Close()) })
				store, err := databucket.Open(w.ctx, far.DSN, databucket.WithLogger(nil))
				w.must(err)
				t.Cleanup(func() { w.must(store.Close()) })
				c.Store, c.Budget = store, 0 // the default
			})
			m := w.create(&gameMap{})
			for id := range uint64(72) {
				w.login(&player{id: id + 1}, m)
			}
			far.SetRoundTrip(5 * time.Millisecond)
			w.do(m, pay+script)
			far.SetRoundTrip(0)
			testkit.Equal(t, "buckets", w.db.Text("SELECT COUNT(*) FROM data_buckets WHERE character_id > 0"), "216")
		})
	}
}

func TestALoopOverTheDatabaseIsStopped(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, nil, func(_ *world, c *multistate.Config) { c.WaitBudget = 50 * time.Millisecond })
	testkit.Fails(t, w.try(nil, `while true do pcall(eq.get_data, "k") end`), "waited for the database past its time budget")
}

func TestACancelledCommitIsNeverCalledUntried(t *testing.T) {
	t.Parallel()
	var tap *wiretap.Tap
	written, timedOut := make(chan struct{}), make(chan struct{})
	w := newWorld(t, multistate.Multistate, scripts{
		"1/a.lua": `RegisterServerEvent(23, function() hangNextCall() assert(not pcall(eq.get_data, "k")) reportTimeout() end)`,
		"2/a.lua": `RegisterServerEvent(23, function() eq.transact(function() eq.incr_data("n") awaitTimeout() end) end)`,
	}, func(w *world, c *multistate.Config) {
		tap = wiretap.New(t, w.db.DSN)
		store, err := databucket.Open(w.ctx, tap.DSN, databucket.WithTimeout(time.Second), databucket.WithRefreshInterval(0), databucket.WithLogger(nil))
		w.must(err)
		t.Cleanup(func() { w.must(store.Close()) })
		c.Store, c.Workers = store, 2
		c.Setup = func(L *lua.LState) {
			L.Register("hangNextCall", func(*lua.LState) int { <-written; tap.HoldRequest(""); return 0 })
			L.Register("reportTimeout", func(*lua.LState) int { close(timedOut); return 0 })
			L.Register("awaitTimeout", func(*lua.LState) int { close(written); <-timedOut; return 0 })
		}
	})
	w.twoMaps()
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	commit := tap.HoldReply("COMMIT")
	go func() { <-commit.Caught(); cancel() }()
	w.must(w.Tick(ctx, 0))
	testkit.Equal(t, "rows", w.rows(), "n|1")
	w.logged("a.lua:1: databucket: transact: outcome unknown")
}

func TestAFailedMoveLeavesNothingStale(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand})
	one, _ := w.twoMaps()
	w.do(one, `local function set(value) P(2):SetBucket("k", value) bot(2):SetBucket("k", value) end
		eq.transact(function() set("old") end)
		set("new")`)
	repair := w.breakDatabase()
	w.must(w.Move(w.ctx, &player{id: 2}, one))
	w.logged("moved without its buckets")
	repair()
	w.do(one, `print(P(2):GetBucket("k"), bot(2):GetBucket("k"))`, "new new")
}

func TestALostCommitReply(t *testing.T) {
	t.Parallel()
	var tap *wiretap.Tap
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand}, func(w *world, c *multistate.Config) { tap = w.tapped(c) })
	one, _ := w.twoMaps()
	tap.LoseReply("COMMIT", 0)
	w.do(one, `print(P(1):OnceBucket("r", function() P(2):IncrBucket("n") say("paid") end))`, "true")
	mend := w.breakDatabase()
	w.do(one, `print(P(2):GetBucket("n"))`, "1")
	mend()

	tap.LoseReply("COMMIT", 0)
	testkit.Fails(t, w.try(one, `eq.transact(function() P(2):IncrBucket("n") say("unsure") end)`), databucket.ErrUnknownOutcome.Error())
	w.do(one, `print(P(2):GetBucket("n"))`, "2")

	w.do(one, `P(2):QueueIncrBucket("n")`)
	w.must(w.Flush(w.ctx))
	tap.LoseReply("COMMIT", 0)
	testkit.Fails(t, w.try(one, `eq.transact(function() P(2):IncrBucket("n") end)`), databucket.ErrUnknownOutcome.Error())
	w.do(one, `print(P(2):GetBucket("n"))`, "4")
	w.tick(1)
	w.printed("paid")
}

func TestTheGamesFunctionsJoinATransaction(t *testing.T) {
	t.Parallel()
	var inMemory int
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand}, oneConnection, func(_ *world, c *multistate.Config) {
		c.PlayerMethods = map[string]func(*lua.LState, multistate.Player) int{"Give": func(L *lua.LState, p multistate.Player) int {
			multistate.AfterCommit(L, func() { inMemory++ })
			if tx := multistate.CurrentTx(L); tx != nil {
				if _, err := tx.Exec("INSERT INTO items VALUES (?)", p.ID()); err != nil {
					L.RaiseError("%v", err)
				}
				if err := tx.Set(databucket.Client(p.ID()), "given", "yes"); err != nil {
					L.RaiseError("%v", err)
				}
			}
			return 0
		}}
	})
	w.db.Do("CREATE TABLE items (owner int) ENGINE=InnoDB")
	one, _ := w.twoMaps()
	testkit.Fails(t, w.try(one, `eq.once_data("r", function() P(2):Give() error("no") end)`), "no")
	w.do(one, `for _ = 1, 2 do eq.once_data("r", function() P(2):Give() print(P(2):ReloadDataBuckets()) end) end`, "true")
	testkit.Equal(t, "items", w.db.Text("SELECT owner FROM items"), "2")
	testkit.Equal(t, "items in memory", inMemory, 1)
	w.do(one, `P(2):Give() print(P(2):GetBucket("given"))`, "yes")
	testkit.Equal(t, "items in memory, with no transaction", inMemory, 2)
}

// writesToTwo are the ways to change player 2's buckets, or to decide a write by them.
var writesToTwo = []string{
	`eq.transact(function() P(1):SetBucket("k", 1) P(2):SetBucket("k", 1) end)`,
	`eq.transact(function() P(1):SetBucket("k", P(2):GetBucket("k")) end)`,
	`eq.transact(function() P(1):SetBucket("k", bot(2):GetBucketExpires("k")) end)`,
	`eq.transact(function() P(1):SetBucket("k", sorted(P(2):ListBuckets())) end)`,
	`eq.transact(function() eq.character(2):SetBucket("k", 1) P(2):SetBucket("k", 2) end)`,
	`P(2):OnceBucket("r", function() eq.set_data("k", 1) end)`,
	`P(2):SetBucket("k", 1)`, `P(2):IncrBucket("k")`, `P(2):ClaimBucket("k")`, `P(2):SwapBucket("k", "", 1)`, `bot(2):SetBucket("k", 1)`,
	`P(2):TakeBucket("sword")`, `P(2):DeleteBucket("sword")`,
}

const mailToTwo = `local c = eq.character(2)
	c:IncrBucket("mail")
	eq.transact(function() c:IncrBucket("mail", #c:GetBucket("sword")) end)
	c:OnceBucket("sent", function() c:IncrBucket("mail") end)
	print(c:TakeBucket("mail"), c:DeleteBucket("sent"))`

func TestNoWriteSlipsPastTheFence(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]databucket.Option{"plain store": nil, "strict store": {databucket.WithStrictHolds()}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand}, func(w *world, c *multistate.Config) { c.Store = w.open(w.db.DSN, opts...) })
			one, two := w.twoMaps()
			elsewhere, p := w.open(w.db.DSN), &player{id: 2, bots: objects(8)}
			w.do(one, `P(2):SetBucket("sword", 1)`)
			refused := func(write string) {
				t.Helper()
				testkit.Fails(t, w.try(one, write), "client:2", "acquired")
				testkit.Equal(t, "rows after "+write, w.rows(), "sword|1")
			}
			for _, write := range writesToTwo { // another process has taken the player
				w.must(elsewhere.Acquire(w.ctx, databucket.Client(2)))
				refused(write)
				w.must(w.Logout(w.ctx, p))
				w.login(p, two)
			}
			w.must(elsewhere.Acquire(w.ctx, databucket.Client(2)))
			w.do(one, mailToTwo, "3 true")

			w.db.Do("RENAME TABLE databucket_holds TO away") // the move fails to take it back
			w.must(w.Move(w.ctx, p, one))
			w.logged("moved without its buckets")
			w.db.Do("RENAME TABLE away TO databucket_holds")
			for _, write := range writesToTwo {
				refused(write)
			}
			w.do(one, mailToTwo, "3 true")
			w.must(w.LoadBuckets(w.ctx, p))
			w.do(one, `left = P(2) bot(2):SetBucket("k", 1) print(bot(2):TakeBucket("k"))`, "1")

			w.must(w.Logout(w.ctx, p))
			testkit.Fails(t, w.try(one, `left:SetBucket("k", 1)`), "has gone")
			w.do(one, mailToTwo, "3 true")
		})
	}
}

func TestACharactersReadsAreNeverStale(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": shorthand})
	const read = `local c = eq.character("5") print(c:GetGUIDLow(), c:GetBucket("k"), c:GetBucketExpires("k"), sorted(c:ListBuckets()))`
	w.do(nil, read, "5   ")
	w.must(w.open(w.db.DSN).Set(w.ctx, databucket.Client(5), "k", "v"))
	w.do(nil, read, "5 v 0 k=v")
}

func TestLeaderboards(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": shorthand + `
		function board(n)
			local list = {}
			for _, entry in ipairs(eq.top_data("kills", n)) do list[#list + 1] = entry.id .. ":" .. entry.value end
			print(table.concat(list, " "), P(1):GetBucketRank("kills"), P(2):GetBucketRank("kills"))
		end`,
	}, oneConnection)
	w.twoMaps()
	w.do(nil, `P(1):SetBucket("kills", 9) P(2):SetBucket("kills", "many") eq.set_data("kills", 99)
		eq.character(3):SetBucket("kills", "9007199254740993") eq.character(4):SetBucket("kills", 10)
		board(9) board(1) board(0) print(type(eq.top_data("kills", 2)[2].value))`,
		"3:9007199254740993 4:10 1:9 3 nil", "3:9007199254740993 3 nil", " 3 nil", "number")
	w.do(nil, `eq.transact(function()
			P(2):SetBucket("KILLS", 11) eq.character(3):DeleteBucket("kills") eq.character(5):IncrBucket("kills")
			board(9)
			P(2):SetBucket("kills", "many")
		end)
		board(9)`, "2:11 4:10 1:9 5:1 3 1", "4:10 1:9 5:1 2 nil")
}
