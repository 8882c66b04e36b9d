package multistate_test

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/internal/wiretap"
	"github.com/databucket/databucket/multistate"
)

// callsOn spells the calls of each owner as c.get, c.set and so on.
const callsOn = remember + `
	function on(object, noun)
		if not object then
			return {get = eq.get_data, set = eq.set_data, delete = eq.delete_data, expires = eq.get_data_expires,
				remaining = eq.get_data_remaining, incr = eq.incr_data, claim = eq.claim_data,
				swap = eq.swap_data, take = eq.take_data, once = eq.once_data, list = eq.list_data,
				qset = eq.queue_set_data, qincr = eq.queue_incr_data, qdelete = eq.queue_delete_data}
		end
		local c = {}
		for name, method in pairs({get = "Get*", set = "Set*", delete = "Delete*", expires = "Get*Expires", remaining = "Get*Remaining", incr = "Incr*", claim = "Claim*",
			swap = "Swap*", take = "Take*", once = "Once*", list = "List*s", qset = "QueueSet*", qincr = "QueueIncr*", qdelete = "QueueDelete*"}) do
			c[name] = function(...) return object[method:gsub("%*", noun or "Bucket")](object, ...) end
		end
		return c
	end
	function show(c, key) print(("%q %q %q"):format(c.get(key), c.expires(key), c.remaining(key))) end`

var owners = map[string]string{ // and their columns
	"on()": "0|0|0|0|0|0", "on(player)": "0|42|0|0|0|0", "on(player, 'AccountBucket')": "942|0|0|0|0|0",
	"on(map:GetNPCs()[1])": "0|0|1001|0|0|0", "on(player:GetBots()[1])": "0|0|0|7|0|0", "on(eq.get_zone())": "0|0|0|0|202|5",
}

func (w *world) populate() *gameMap {
	m := w.create(&gameMap{id: 1, zone: databucket.Zone(202, 5), npcs: objects(1001)})
	w.login(&player{id: 42, bots: objects(7)}, m)
	return m
}

func TestEveryCallOnEveryOwner(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		w := newWorld(t, mode, scripts{"a.lua": callsOn})
		m := w.populate()
		for owner, columns := range owners {
			w.do(m, "c = "+owner+`
				show(c, "k"); c.set("k", "7.10"); show(c, "k"); c.set("k", 12, "H1"); show(c, "k"); c.set(5, 1.5, 60); show(c, 5)
				print(c.delete(5), c.delete(5), c.incr("k"), c.incr("k", -20), c.claim("k", "x"), c.claim("new"), c.delete("new"))`,
				`"" "" "0"`, `"7.10" "0" ""`, `"12" "1700003600" "3600"`, `"1.5" "1700000060" "60"`, "true false 13 -7 false true true")
			testkit.Equal(t, owner, w.db.Text("SELECT value, account_id, character_id, npc_id, bot_id, zone_id, instance_id FROM data_buckets"), "-7|"+columns)
			w.do(m, `c.delete("k")`)
		}
		w.do(m, `c.incr("daily", 1, "D1"); c.set("big", "9007199254740992"); print(c.incr("big"), eq.seconds("1h30m"), eq.seconds(5), eq.seconds("F"))`, "9007199254740993 5400 5 0")
		w.clock.Advance(24*time.Hour + time.Second)
		w.do(m, `show(c, "daily")`, `"" "" "0"`)
		w.do(w.create(&gameMap{}), "print(eq.get_zone())", "nil")
		w.do(nil, "print(eq.get_zone())", "nil")
	})
}

func TestBadArgumentsAndNestedKeys(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, nil)
	w.do(nil, `eq.set_data("plain", "text"); eq.set_data("pop.flags.air", 1, "H1")`)
	w.logged(`the expiry of \"pop.flags.air\" is ignored`, "at=<string>:1")
	w.do(nil, `eq.set_data("pop.flags", "leaf"); print("goes on")`, "goes on")
	w.logged("a write was skipped", "path conflict")
	for call, want := range map[string]string{
		`set_data("plain.x", 1)`: "path conflict", `set_data("k")`: "string expected", `set_data("k", true)`: "string expected", `set_data("k", 0/0)`: "not finite",
		`set_data("k", "v", "soon")`: "invalid expiry", `set_data("", 1)`: "invalid key", `get_data(nil)`: "string expected",
		`incr_data("plain")`: "not an integer", `incr_data("k", 1.5)`: "whole number",
	} {
		testkit.Fails(t, w.try(nil, "eq."+call), want)
	}
	testkit.Equal(t, "rows", w.db.Text("SELECT value, expires FROM data_buckets ORDER BY id"), "text|0\n"+`{"flags":{"air":"1"}}|0`)
}

func TestAKeyThatCannotBeStoredReadsAsAbsent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": callsOn})
	m := w.populate()
	for owner := range owners {
		for _, key := range []string{`""`, `("k"):rep(101)`, `".x"`, `"\255"`} {
			read := "show(" + owner + ", " + key + ")"
			w.do(m, read+" eq.transact(function() "+read+" end)", `"" "" "0"`, `"" "" "0"`)
		}
	}
}

func TestAClaimNeverLosesItsExpiry(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": callsOn})
	m := w.populate()
	for owner := range owners {
		for call, want := range map[string]string{
			`claim("daily.pelts", 1, "D1")`: "use a key without a dot", `incr("daily.pelts", 1, 60)`: "use a key without a dot",
			`swap("daily.pelts", "", 1, "D1")`: "use a key without a dot",
			`claim("d", "D1")`:                 `write ("d", 1, "D1")`, `claim("d", "1h30m")`: "looks like an expiry", `incr("d", "H24")`: "looks like an expiry",
		} {
			testkit.Fails(t, w.try(m, owner+"."+call), want)
			testkit.Fails(t, w.try(m, "eq.transact(function() "+owner+"."+call+" end)"), want)
		}
	}
	testkit.Equal(t, "rows", w.rows(), "")
	w.do(m, `for i, value in ipairs({"Dan", "60", 60, "F", ""}) do assert(eq.claim_data(i, value)) end
		print(eq.claim_data("room", "D1", "F"), eq.claim_data("a.b", 1, "F"), eq.time_to_seconds("D1"))`, "true true 86400")
}

func (w *world) breakDatabase() (mend func()) {
	w.db.Do("RENAME TABLE data_buckets TO elsewhere")
	return func() { w.db.Do("RENAME TABLE elsewhere TO data_buckets") }
}

func TestAnOutageIsNeverAnAbsentBucket(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": callsOn})
	m, other := w.populate(), w.create(&gameMap{id: 2})
	w.do(m, `player:SetBucket("rewarded", 1)`)
	mend := w.breakDatabase()
	for owner := range owners {
		loaded := !slices.Contains([]string{"on()", "on(player, 'AccountBucket')", "on(map:GetNPCs()[1])"}, owner)
		for _, call := range []string{"get", "expires", "remaining", "set", "delete", "incr", "claim", "take"} {
			if err := w.try(m, owner+"."+call+`("k", 1)`); loaded && slices.Contains([]string{"get", "expires", "remaining"}, call) {
				w.must(err) // entering loaded it, with no script code
			} else {
				testkit.Fails(t, err, "data_buckets")
			}
		}
	}
	testkit.Fails(t, w.Login(w.ctx, &player{id: 43}, m), "data_buckets")
	w.must(w.Move(w.ctx, &player{id: 42}, other))
	w.logged("moved without its buckets")
	testkit.Fails(t, w.try(other, `player:GetBucket("rewarded")`), "data_buckets")
	testkit.Fails(t, w.try(other, `player:ReloadDataBuckets()`), "data_buckets")
	mend()
	w.do(other, `print(player:GetBucket("rewarded"), #GetStateMap():GetPlayers())`, "1 1")
}

func TestAPlayersCallsFollowIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": remember + `
		RegisterServerEvent(22, function(_, map, p) p:SetBucket("left", map:GetMapId()) end)`})
	one, two := w.create(&gameMap{id: 1}), w.create(&gameMap{id: 2})
	p := w.login(&player{id: 42, bots: objects(7)}, one)
	const read = `print(player:GetBucket("k"), player:GetBots()[1]:GetBucket("k"))`
	w.do(one, read, " ")
	w.must(w.Move(w.ctx, p, two))
	w.do(two, `print(player:GetBucket("left"))`, "1")
	for value, writer := range map[string]multistate.Map{"world": nil, "old": one, "new": two} {
		w.do(writer, `player:SetBucket("k", "`+value+`"); player:GetBots()[1]:SetBucket("k", "`+value+`")`)
		mend := w.breakDatabase() // so that only the right cache can answer
		for _, reader := range []multistate.Map{nil, one, two} {
			w.do(reader, read, value+" "+value)
		}
		mend()
	}
	w.db.Do("UPDATE data_buckets SET value = 'outside'")
	w.do(two, "player:ReloadDataBuckets()")
	mend := w.breakDatabase()
	w.do(two, read, "outside outside")
	mend()
}

func TestLeavingUnloads(t *testing.T) {
	t.Parallel()
	var debug output
	w := newWorld(t, 0, scripts{"a.lua": remember}, func(w *world, c *multistate.Config) {
		c.Store = w.open(w.db.DSN, databucket.WithLogger(slog.New(slog.NewTextHandler(&debug, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	})
	w.do(w.populate(), `player:SetBucket("a", 1); player:GetBots()[1]:SetBucket("b", 1)`)
	w.must(w.Logout(w.ctx, &player{id: 42}))
	testkit.Contains(t, debug.take(), `scopes=[client:42] entries=2`)
}

func TestAcquireShutsOutAnotherProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t, multistate.Multistate, scripts{"a.lua": remember})
	first, second, other := w.create(&gameMap{id: 1}), w.create(&gameMap{id: 2}), w.open(w.db.DSN)
	client := databucket.Client(42)
	w.must(other.Acquire(w.ctx, client))
	p := w.login(&player{id: 42, bots: objects(7)}, first)
	testkit.Is(t, other.Set(w.ctx, client, "k", "late"), databucket.ErrNotOwner)

	w.must(other.Acquire(w.ctx, client))
	w.must(w.LoadBuckets(w.ctx, p)) // which takes nothing back
	testkit.Fails(t, w.try(first, "player:GetBots()[1]:SetBucket('k', 'late')"), "another zone has acquired client:42")

	w.must(w.Move(w.ctx, p, second))
	testkit.Is(t, other.Set(w.ctx, client, "k", "late"), databucket.ErrNotOwner)
	w.do(second, "player:SetBucket('k', 'v') print(player:GetBucket('k'))", "v")

	w.must(other.Acquire(w.ctx, client)) // of which the engine has not heard when it moves the player
	w.must(w.Move(w.ctx, p, first))
	w.do(first, "print(player:IncrBucket('n'), player:GetBots()[1]:IncrBucket('n'))", "1 1")
}

func TestAnOutageDuringAMoveCostsNoHold(t *testing.T) {
	t.Parallel()
	for _, table := range []string{"data_buckets", "databucket_holds"} {
		w := newWorld(t, multistate.Multistate, scripts{"a.lua": shorthand})
		_, two := w.twoMaps()
		w.db.Do("RENAME TABLE " + table + " TO away")
		w.must(w.Move(w.ctx, &player{id: 1}, two))
		w.logged("moved without its buckets")
		w.db.Do("RENAME TABLE away TO " + table)
		w.do(two, `P(1):QueueIncrBucket("n") print(P(1):GetBucket("n"), P(1):IncrBucket("n"), bot(1):IncrBucket("n"))`, "1 2 1")
	}
}

func TestReloadsAndNumbersAsText(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, scripts{"a.lua": remember})
	m := w.populate()
	w.do(m, `bot = player:GetBots()[1]
		player:SetBucket(2^53, 0.1 + 0.2) bot:SetBucket(os.date("!%Y-%j"), 1.1 * 100) print(0.1 + 0.2)`, "0.3")
	testkit.Equal(t, "rows", w.db.Text("SELECT `key`, value FROM data_buckets ORDER BY id"), "9007199254740992|0.3\n2023-318|110")
	w.db.Do("UPDATE data_buckets SET `key` = 'k'")
	const read = `player:GetBucket("k"), bot:GetBucket("k"))`
	w.do(m, "print(bot:ReloadBotDataBuckets(), "+read, "true  110")
	w.do(m, "print(bot:ReloadBotOwnerDataBuckets(), player:ReloadDataBuckets(), "+read, "true true 0.3 110")
}

func TestAHungDatabaseCostsATickOneTimeout(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, mode multistate.Mode) {
		var tap *wiretap.Tap
		w := newWorld(t, mode, scripts{"a.lua": `RegisterServerEvent(23, function(_, map)
			local ok, why = pcall(eq.incr_data, "n")
			print(ok or why:match("not tried") or "timed out", map:GetPlayers()[1]:GetBucket("k") == "") end)`,
		}, func(w *world, c *multistate.Config) {
			tap = wiretap.New(t, w.db.DSN)
			store, err := databucket.Open(w.ctx, tap.DSN, databucket.WithTimeout(time.Second), databucket.WithRefreshInterval(0), databucket.WithLogger(nil))
			w.must(err)
			t.Cleanup(func() { w.must(store.Close()) })
			c.Store, c.Workers = store, 1
		})
		for id := range uint32(3) {
			w.login(&player{id: uint64(id + 1)}, w.create(&gameMap{id: id}))
		}
		tap.HoldRequest("UPDATE")
		before := len(tap.Sent())
		w.tick(1)
		w.printed("timed out true", "not tried true", "not tried true")
		testkit.Equal(t, "statements", len(tap.Sent())-before, 1)
		w.tick(1)
		w.printed("true true", "true true", "true true")
	})
}
