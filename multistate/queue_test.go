package multistate_test

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
	"github.com/databucket/databucket/multistate"
)

var everyOwner = []string{
	"on()", "on(player)", "on(player, 'AccountBucket')", "on(map:GetNPCs()[1])", "on(bot(42))", "on(eq.get_zone())", "on(eq.character(42))", "on(eq.character(43))",
}

func TestReadsAndDirectCallsComeAfterQueuedOnes(t *testing.T) {
	t.Parallel()
	const calls = `
		print(select("#", c.qset("k", "7", "H1")), select("#", c.qincr("k")), c.get("K"))
		c.qincr("k", 2); show(c, "k")
		c.qset("kb", "b"); print(sorted(c.list("k")))
		c.qincr("k"); print(c.incr("k"))
		c.qset("k", "queued"); c.set("k", "direct"); print(c.get("k"))
		c.qset("k", "old"); print(c.swap("k", "old", "new"))
		c.qdelete("k"); print(c.claim("k"))
		c.qset("r", 1); print(c.once("r", error))
		c.qset("n.a", 1); c.qincr("n.b", 2); print(eq.transact(function() return c.take("n") end))
		print(select("#", c.qdelete("k"), c.qdelete("kb"), c.qdelete("r")), c.get("k"))`
	want := []string{"0 0 8", `"10" "1700003600" "3600"`, "k=10,kb=b", "12", "direct", "true", "true", "false", `{"a":"1","b":"2"}`, "2 "}
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": callsOn, "b.lua": shorthand})
	m := w.populate()
	for _, owner := range everyOwner {
		for _, source := range []string{calls, "eq.transact(function() " + calls + " end)"} {
			w.do(m, "c = "+owner+source, want...)
			w.must(w.Flush(w.ctx))
			testkit.Equal(t, "rows of "+owner, w.rows(), "")
		}
		testkit.Fails(t, w.try(m, `eq.transact(function() c.qset("a", 1) c.qincr("b") error("no") end)`), "no")
		w.must(w.Flush(w.ctx))
		testkit.Equal(t, "rows after a rollback", w.rows(), "")
	}
}

func TestEveryStateSeesWhatAnyHasQueued(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand, "world/a.lua": `eq.watch_data("k", print)`})
	one, two := w.twoMaps()
	w.tick(1)
	const read = `print(eq.get_data("k"), P(1):GetBucket("k"), P(1):GetAccountBucket("k"), bot(1):GetBucket("k"), eq.character(1):GetBucket("k"), eq.character(3):GetBucket("k"))`
	for i, reader := range []multistate.Map{nil, one, two} {
		w.do(two, `eq.queue_incr_data("k") P(1):QueueIncrBucket("k") P(1):QueueIncrAccountBucket("k") bot(1):QueueIncrBucket("k") eq.character(3):QueueIncrBucket("k")`)
		w.do(reader, read, fmt.Sprint(i+1, i+1, i+1, i+1, i+1, i+1))
	}
	w.do(two, `eq.queue_set_data("k", "seen") P(2):QueueSetBucket("k", 9)`)
	w.do(one, `print(eq.top_data("k", 1)[1].id) P(1):QueueSetBucket("k", 10) print(P(2):GetBucketRank("k"))`, "2", "2")
	w.do(one, `P(2):QueueSetBucket("k", 11)
		eq.once_data("r", function() eq.incr_data("runs") local _, top = pcall(eq.top_data, "K", 1) say(top[1].id) end)
		P(1):QueueSetBucket("k", 12)
		print(eq.transact(function() return P(2):GetBucketRank("k") end), eq.get_data("runs"))`, "2 1")
	w.do(two, `eq.queue_set_data("k", "last")`)
	w.tick(1)
	w.printed("2", "k last")
}

func TestAReadSeesAQueuedWriteUnderAnySpelling(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": callsOn, "b.lua": shorthand})
	m := w.populate()
	for _, owner := range []string{"on()", "on(player)"} {
		w.do(m, "c = "+owner+` for _, keys in ipairs({{"k", "K "}, {"é", "e"}, {"a", "Á"}, {"n.a", "N.a"}}) do
			c.qincr(keys[1]) local seen = c.get(keys[2])
			c.delete(keys[1]) c.qincr(keys[1]) seen = seen .. c.expires(keys[2])
			c.delete(keys[1]) c.qincr(keys[1]) print(seen, next(c.list(keys[2]:match("^[^. ]*"))) ~= nil)
		end`, "10 true", "10 true", "10 true", "10 true")
	}
}

func TestATickOfQueuedCallsNeverWaits(t *testing.T) {
	t.Parallel()
	var tap *wiretap.Tap
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": `RegisterServerEvent(23, function(_, map)
		local p = map:GetPlayers()[1]
		p:QueueIncrBucket("kills") eq.queue_incr_data("kills") p:GetBots()[1]:QueueDeleteBucket("k")
		print(p:GetBucket("kills") .. p:GetBucketExpires("other") .. tostring(next(p:ListBuckets("quest"))))
	end)`}, func(w *world, c *multistate.Config) { tap = w.tapped(c) })
	w.twoMaps()
	commit := tap.HoldRequest("COMMIT")
	w.tick(1)
	testkit.Receive(t, "the batch's commit", commit.Caught())
	w.tick(1)
	w.printed("1nil", "1nil", "2nil", "2nil")
	commit.Release()
	w.must(w.Flush(w.ctx))
	testkit.Equal(t, "rows", w.rows(), "kills|2 kills|2 kills|4")
}

func TestParallelMapsNeverMissTheirQueuedWrites(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": callsOn, "b.lua": shorthand + `
		RegisterServerEvent(23, function(_, map)
			for _, c in ipairs({on(), on(P(1))}) do
				local before, own = tonumber(c.get("n")) or 0, "map" .. map:GetMapId()
				c.qincr("n") c.qset(own, before)
				assert(tonumber(c.get("n")) > before)
				assert(c.list("map")[own] == tostring(before))
				c.qdelete(own)
				assert(eq.transact(function() return c.get(own) end) == "")
			end
		end)`}, func(_ *world, c *multistate.Config) { c.Workers = 4 })
	w.twoMaps()
	w.create(&gameMap{id: 3})
	w.create(&gameMap{id: 4})
	for range 10 {
		w.tick(1)
	}
	w.must(w.Flush(w.ctx))
	testkit.Equal(t, "rows", w.rows(), "n|40 n|40")
}

func TestAMoveOrLogoutCommitsWhatIsQueued(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		w := newWorld(t, mode, scripts{"a.lua": shorthand + `
			RegisterServerEvent(22, function(_, _, p) p:QueueIncrBucket("own") p:QueueIncrAccountBucket("account") p:GetBots()[1]:QueueIncrBucket("bot") end)`})
		one, two := w.twoMaps()
		p := &player{id: 1, bots: objects(7)}
		w.must(w.Move(w.ctx, p, two))
		testkit.Equal(t, "rows after a move", w.rows(), "account|1 bot|1 own|1")
		w.must(w.Logout(w.ctx, p))
		testkit.Equal(t, "rows after a logout", w.rows(), "account|2 bot|2 own|2")
		w.do(nil, `eq.character(1):QueueIncrBucket("own")`)
		w.login(p, one)
		w.do(one, `print(P(1):GetBucket("own")) eq.get_zone():QueueSetBucket("zone", 1) eq.queue_set_data("world", 1)`, "3")
		w.must(w.Close(w.ctx))
		testkit.Equal(t, "rows at the end", w.rows(), "account|1 account|3 bot|1 bot|3 own|1 own|4 world|1 zone|1")
	})
}

func TestWritesThatHaveCommittedAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	var tap *wiretap.Tap
	w := newWorld(t, 0, scripts{"a.lua": shorthand}, func(w *world, c *multistate.Config) { tap = w.tapped(c) })
	w.twoMaps()
	w.do(nil, `P(1):QueueSetBucket("k", 1, 60) P(1):QueueSetAccountBucket("k", 1)`)
	w.must(w.Flush(w.ctx))
	before := len(tap.Sent())
	w.do(nil, `print(P(1):GetBucketRemaining("k"), sorted(P(1):ListBuckets()))`, "60 k=1")
	w.must(w.Logout(w.ctx, &player{id: 1}))
	testkit.Equal(t, "statements", len(tap.Sent())-before, 0)
}

func TestAQueuedWriteIsNeverDroppedInSilence(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": shorthand})
	w.twoMaps()
	for call, want := range map[string]string{
		`set_data("", 1)`: "invalid key", `set_data("k")`: "string expected", `incr_data("a.b", 1, "D1")`: "without a dot", `incr_data("k", "D1")`: "looks like an expiry",
	} {
		testkit.Fails(t, w.try(nil, "eq.queue_"+call), want)
	}
	w.do(nil, `eq.set_data("k", "text") eq.queue_incr_data("k") print(eq.get_data("k"))`, "text")
	testkit.Is(t, w.Flush(w.ctx), databucket.ErrNotInteger)
	w.logged("a queued write was dropped", "scope=global key=k")
	w.do(nil, `eq.queue_incr_data("k") eq.set_data("k", "text") print(eq.get_data_expires("k"))`, "0")
	testkit.Is(t, w.Flush(w.ctx), databucket.ErrNotInteger)
	w.logged("a queued write was dropped")
	w.must(w.Flush(w.ctx))

	w.must(w.open(w.db.DSN).Acquire(w.ctx, databucket.Client(2)))
	w.do(nil, `P(2):QueueSetBucket("late", 1)`)
	testkit.Is(t, w.Flush(w.ctx), databucket.ErrNotOwner)
	w.logged("a queued write was dropped", "scope=client:2 key=late")
	testkit.Fails(t, w.try(nil, `P(2):QueueSetBucket("later", 1)`), "client:2", "acquired")
	testkit.Equal(t, "rows", w.rows(), "k|text")
}

func TestAWaitForTheQueueEndsWithTheStoresTimeout(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": shorthand}, func(w *world, c *multistate.Config) {
		store, err := databucket.Open(w.ctx, w.db.DSN, databucket.WithTimeout(time.Second), databucket.WithLogger(nil))
		w.must(err)
		t.Cleanup(func() { w.must(store.Close()) })
		c.Store = store
	})
	w.twoMaps()
	w.do(nil, `P(1):SetBucket("k", 1)`)
	unlock := w.lockRows()
	w.do(nil, `P(1):QueueSetBucket("k", 2)`)
	testkit.Fails(t, w.try(nil, `P(1):GetBucketExpires("k")`), "queued writes must commit first")
	testkit.Fails(t, w.Logout(w.ctx, &player{id: 1}), "queued writes must commit first")
	unlock()
	w.do(nil, `print(P(1), eq.character(1):IncrBucket("k"))`, "nil 3")
}

func TestALogoutWaitsThroughAnOutage(t *testing.T) {
	t.Parallel()
	var tap *wiretap.Tap
	var log output
	w := newWorld(t, 0, scripts{"a.lua": shorthand}, func(w *world, c *multistate.Config) {
		tap = wiretap.New(t, w.db.DSN)
		c.Store = w.open(tap.DSN, databucket.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	})
	w.twoMaps()
	tap.SetDown(true)
	w.do(nil, `P(1):QueueIncrBucket("own") P(1):QueueIncrAccountBucket("account") bot(1):QueueIncrBucket("bot")`)
	out := make(chan error, 1)
	go func() { out <- w.Logout(w.ctx, &player{id: 1}) }()
	testkit.Await(t, "a batch that has failed", func() bool {
		log.mu.Lock()
		defer log.mu.Unlock()
		return strings.Contains(log.String(), "will be sent again")
	})
	tap.SetDown(false)
	w.must(testkit.Receive(t, "the logout", out))
	testkit.Equal(t, "rows", w.rows(), "account|1 bot|1 own|1")
}

func TestAWaitForTheQueueSendsNoTransactionOfItsOwn(t *testing.T) {
	t.Parallel()
	var tap *wiretap.Tap
	w := newWorld(t, 0, scripts{"a.lua": shorthand}, func(w *world, c *multistate.Config) { tap = w.tapped(c) })
	w.twoMaps()
	before := len(tap.Sent())
	w.do(nil, `eq.queue_incr_data("k") print(eq.get_data("k")) P(1):QueueIncrBucket("k")`, "1")
	w.must(w.Logout(w.ctx, &player{id: 1}))
	testkit.Equal(t, "transactions", strings.Count(strings.Join(tap.Sent()[before:], "\n"), "START TRANSACTION"), 2)
}

// lockRows stalls every write to a row that exists.
func (w *world) lockRows() (unlock func()) {
	tx, err := w.db.Begin()
	w.must(err)
	_, err = tx.Exec("SELECT id FROM data_buckets FOR UPDATE")
	w.must(err)
	return func() { w.must(tx.Rollback()) }
}

// twoProcesses share one database, and have player 1 logged in to the first.
func twoProcesses(t *testing.T, files scripts) (first, second *world) {
	first = newWorld(t, 0, files)
	second = newWorld(t, 0, files, func(w *world, c *multistate.Config) { c.Store = w.open(first.db.DSN) })
	first.login(&player{id: 1}, first.create(&gameMap{}))
	return first, second
}

func TestAGuardedRewardIsPaidOnceAcrossProcesses(t *testing.T) {
	t.Parallel()
	first, second := twoProcesses(t, scripts{"a.lua": shorthand})
	second.login(&player{id: 1}, second.create(&gameMap{}))
	const reward = `if P(1):GetBucket("rewarded") == "" then P(1):SetBucket("rewarded", 1) P(1):IncrBucket("gold", 100) end`
	second.do(nil, reward)
	testkit.Fails(t, first.try(nil, reward), "another zone has acquired")
	testkit.Equal(t, "rows", first.rows(), "gold|100 rewarded|1")
}

func TestTheManualsPayoutIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/scripts.md")
	testkit.Must(t, err)
	recipe := regexp.MustCompile("(?s)```lua\n(function Pay.*?)```").FindSubmatch(page)[1]
	here, elsewhere := twoProcesses(t, scripts{"a.lua": shorthand, "recipe.lua": string(recipe)})
	const earn = `P(1):SetBucket("gold", (tonumber(P(1):GetBucket("gold")) or 0) + 1)`
	elsewhere.do(nil, "Pay(1, 100)")
	here.do(nil, earn)
	here.do(nil, `Pay(1, 1000) print(P(1):GetBucket("gold_owed"))`, "1100")
	here.do(nil, earn)
	here.do(nil, `Collect(P(1)) Collect(P(1))`)
	here.do(nil, earn)
	testkit.Equal(t, "rows", here.rows(), "gold|1103")

	// A player in this process sees any write at once.
	here.do(nil, `eq.character(1):IncrBucket("gold", 100) eq.character(1):QueueIncrBucket("gold", 100) `+earn)
	testkit.Equal(t, "rows", here.rows(), "gold|1304")
}
