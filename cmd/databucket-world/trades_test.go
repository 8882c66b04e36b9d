package main

import (
	"bufio"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
)

var trades = flag.Int("trades", 400, "how many trades TestTradesSurviveKills waits for")

// asRunner is the variable that makes the test program the runner.
const asRunner = "WORLD_TEST_AS_RUNNER"

// trader makes each map trade between any two of the four players, in every tick.
const trader = `
	local id = GetStateMapId()
	math.randomseed(id + 10 * tonumber(os.getenv("` + asRunner + `")))
	RegisterServerEvent(23, function()
		local from = math.random(4)
		local giver, taker = GetPlayerByGUIDLow(from), GetPlayerByGUIDLow((from + math.random(0, 2)) % 4 + 1)
		local amount = math.random(40)
		local traded = eq.transact(function()
			if not GiveTokens(giver, taker, amount) then return false end
			eq.get_zone():IncrBucket("trades")
			assert(tonumber(giver:GetBucket("example_tokens")) >= 0, "overdrawn")
			return true
		end)
		print(traded and "traded" or "refused")
	end)`

var storeWarnings = regexp.MustCompile(`.* WARN databucket: .*\n`)

func TestTradesSurviveKills(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("INSERT INTO data_buckets (`key`, value, character_id) SELECT 'example_tokens', 100, n FROM " + testkit.Numbers(1) + " WHERE n BETWEEN 1 AND 4")
	trade, err := os.ReadFile("scripts/trade.lua")
	testkit.Must(t, err)
	dir := writeFiles(t, map[string]string{"trade.lua": string(trade), "trader.lua": trader})
	random := rand.New(rand.NewPCG(1, 2))

	seen, kills, stored := map[string]int{}, 0, 0
	for seen["traded"] < *trades {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-scripts", dir, "-mode", "multi", "-maps", "1,2,3,4", "-character", "1", "-ticks", "1000000", "-budget", "1m")
		cmd.Env = append(os.Environ(), asRunner+"="+strconv.Itoa(kills), "DATABUCKET_DSN="+db.DSN, "GOMAXPROCS=4")
		var log strings.Builder
		cmd.Stderr = &log
		out, err := cmd.StdoutPipe()
		testkit.Must(t, err)
		testkit.Must(t, cmd.Start())
		// A runner whose every trade fails prints nothing.
		stuck := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
		left := 1 + random.IntN(300)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			seen[lines.Text()]++
			left--
			if left == 0 {
				time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
				testkit.Must(t, cmd.Process.Kill())
			}
		}
		stuck.Stop()
		testkit.Fails(t, cmd.Wait())
		kills++
		testkit.Equal(t, "log", storeWarnings.ReplaceAllString(log.String(), ""), "")
		testkit.Equal(t, "it was killed while trading", left <= 0, true)
		testkit.Equal(t, "players, sum and overdrawn", db.Text("SELECT COUNT(*), SUM(value), SUM(value < 0) FROM data_buckets WHERE `key` = 'example_tokens'"), "4|400|0")
		stored, err = strconv.Atoi(db.Text("SELECT COALESCE(SUM(value), 0) FROM data_buckets WHERE `key` = 'trades'"))
		testkit.Must(t, err)
		// Each map can die between a commit and its print.
		if stored < seen["traded"] || stored > seen["traded"]+4*kills {
			t.Fatalf("%d trades are stored, but %d were reported", stored, seen["traded"])
		}
	}
	testkit.Equal(t, "some trades were refused", seen["refused"] > 0, true)
	t.Logf("%d trades, %d refused, %d kills", stored, seen["refused"], kills)
}
