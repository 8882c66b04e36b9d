// Package sample fills a database with a small, believable game server: two days
// of play by invented characters, and two accidents to repair.
package sample

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket/history"
)

// The two accidents.
const (
	// A web editor deleted the global key LostFlag of the character Petitioner, LostAgo before Fill.
	Petitioner   = "Soandso"
	PetitionerID = 42
	LostFlag     = "42-god_vxed"
	LostAgo      = 5 * time.Hour

	// A script that ran as Script doubled the tokens of characters 1 to Doubled, DoubledAgo before Fill.
	Script     = "events@10.0.0.7"
	Doubled    = 220
	DoubledAgo = 10 * time.Minute
)

const (
	characters = 240
	played     = 48 * time.Hour
	turn       = 30 * time.Minute
	zone       = "zone@10.0.0.5"
)

// Directories makes those of EQEmu's tables that name owners, with the columns that we read.
var Directories = []string{
	"CREATE TABLE account (id int PRIMARY KEY, name varchar(30) NOT NULL UNIQUE)",
	"CREATE TABLE character_data (id int unsigned PRIMARY KEY, account_id int NOT NULL, name varchar(64) NOT NULL UNIQUE, " +
		"ingame tinyint unsigned NOT NULL DEFAULT 0, deleted_at datetime, KEY (account_id))",
	"CREATE TABLE bot_data (bot_id int unsigned PRIMARY KEY, owner_id int unsigned NOT NULL, name varchar(64) NOT NULL)",
}

// A game writes with plain SQL, as C++ zones do. After an error it does nothing.
type game struct {
	ctx    context.Context
	db     *sql.DB
	random *rand.Rand
	dated  int64 // the last history record that has its place in the past
	err    error
}

// Fill expects a migrated and empty database. It turns history on.
func Fill(ctx context.Context, dsn string) error {
	now := time.Now().Truncate(time.Minute)
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	g := &game{ctx: ctx, db: db, random: rand.New(rand.NewPCG(1, 2))}
	g.populate(now)
	if g.err == nil {
		g.err = enableHistory(ctx, dsn, now.Add(-played-time.Hour))
	}
	for ago := played; ago > 0; ago -= turn {
		g.play(now.Add(-ago), ago)
	}
	g.lastTurn(now)
	return g.err
}

// enableHistory sets its session's clock back, so that history covers the past that play invents.
func enableHistory(ctx context.Context, dsn string, since time.Time) error {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return err
	}
	config.Params = map[string]string{"timestamp": fmt.Sprint(since.Unix())}
	h, err := history.Open(ctx, config.FormatDSN(), time.Minute)
	if err != nil {
		return err
	}
	return errors.Join(h.Enable(ctx), h.Close())
}

func (g *game) do(query string, args ...any) {
	if g.err == nil {
		_, g.err = g.db.ExecContext(g.ctx, query, args...)
	}
}

// name is different for each id from 1 to 300.
func name(id int) string {
	if id == PetitionerID {
		return Petitioner
	}
	starts := strings.Fields("Al Bren Cael Dor El Fen Gal Hal Is Jor Kel Lor Mor Nym Or Per Quil Ros Syl Thal")
	ends := strings.Fields("adin wyn ric ara imor eth ian ora gar iel mund issa ven dra wick")
	return starts[id%len(starts)] + ends[(id/len(starts)+id%len(starts))%len(ends)]
}

func (g *game) populate(now time.Time) {
	for _, create := range Directories {
		g.do(create)
	}
	g.do("ALTER TABLE character_data ADD last_login int unsigned NOT NULL DEFAULT 0")
	g.do("CREATE TABLE quest_globals (charid int NOT NULL DEFAULT 0, npcid int NOT NULL DEFAULT 0, zoneid int NOT NULL DEFAULT 0, " +
		"name varchar(65) NOT NULL, value varchar(128) NOT NULL, expdate int, PRIMARY KEY (charid, npcid, zoneid, name))")
	var accounts, players, bots []string
	for id := 1; id <= characters; id++ {
		if id%2 == 0 {
			accounts = append(accounts, fmt.Sprintf("(%d, '%s%d')", id/2, strings.ToLower(name(id)), 70+id%29))
		}
		players = append(players, fmt.Sprintf("(%d, %d, '%s', %d)", id, (id+1)/2, name(id), now.Add(-time.Duration(id%7)*time.Hour).Unix()))
		if id%6 == 0 {
			bots = append(bots, fmt.Sprintf("(%d, %d, '%sheals')", id/6, id, name(id)[:3]))
		}
	}
	g.do("INSERT INTO account VALUES " + strings.Join(accounts, ", "))
	g.do("INSERT INTO character_data (id, account_id, name, last_login) VALUES " + strings.Join(players, ", "))
	g.do("INSERT INTO bot_data VALUES " + strings.Join(bots, ", "))

	g.do("INSERT INTO quest_globals (charid, name, value) SELECT id, 'pop_poj_tribunal', '1' FROM character_data WHERE id % 3 = 0")
	g.do("INSERT INTO quest_globals SELECT id, 0, 201, 'pop_poj_trial', 'flame', ? FROM character_data WHERE id % 21 = 0", now.Add(50*time.Hour).Unix())

	const each, global = "INSERT INTO data_buckets (character_id, `key`, value, expires) SELECT id, ", "INSERT INTO data_buckets (`key`, value, expires) SELECT "
	g.do(each + "'tokens', 20 + id * 37 % 380, 0 FROM character_data")
	g.do(each + "'epic_stage', 1 + id % 5, 0 FROM character_data WHERE id % 3 = 0")
	g.do(each + `'pop', '{"flags":{"air":"1","earth":"1","fire":"0"},"mavuin":"2"}', 0 FROM character_data WHERE id % 2 = 0`)
	g.do(each+"'daily_reward', 'claimed', ? + id * 300 FROM character_data WHERE id % 6 < 2", now.Add(4*time.Hour).Unix())
	g.do(global + "CONCAT(id, '-god_vxed'), '1', 0 FROM character_data WHERE id % 6 = 0")
	g.do(global + "CONCAT(name, '-zimloro'), 'hailed', 0 FROM character_data WHERE id % 14 = 0")
	g.do(global+"CONCAT('lockout_', id), 'Plane of Time', ? FROM character_data WHERE id % 21 = 0", now.Add(80*time.Hour).Unix())
	g.do(global + "'first_kill_nagafen', 'Brenwyn', 0 UNION SELECT 'winter_event', 'on', 0")
	g.do("INSERT INTO data_buckets (bot_id, `key`, value) SELECT bot_id, 'spell_tier', 1 + bot_id % 3 FROM bot_data")
	g.do("INSERT INTO data_buckets (account_id, `key`, value) SELECT id, 'veteran_rewards', id % 9 FROM account")
	g.do("INSERT INTO data_buckets (zone_id, `key`, value) VALUES (32, 'nagafen_spawns', '118')")
}

// play is the turn that begins at a time, which is ago before now.
func (g *game) play(at time.Time, ago time.Duration) {
	g.earn(12 + g.random.IntN(8) + 3*max(0, 7-int((ago%(24*time.Hour)-8*time.Hour).Abs().Hours()))) // busier in the evening
	petitioner := func(set string) { g.do("UPDATE data_buckets SET value = "+set+" AND character_id = ?", PetitionerID) }
	switch ago {
	case 30 * time.Hour:
		petitioner("'4' WHERE `key` = 'epic_stage'")
	case 9 * time.Hour:
		petitioner(`'{"flags":{"air":"1","earth":"1","fire":"1","water":"1"},"mavuin":"2"}' WHERE ` + "`key` = 'pop'")
	}
	g.date(zone, at.Add(-turn+2*time.Second), turn-3*time.Second)
	if ago == LostAgo {
		g.do("DELETE FROM data_buckets WHERE `key` = ?", LostFlag)
		g.date("editor@10.0.0.9", at, time.Second)
	}
}

// lastTurn has the doubling, and some earnings on either side of it.
func (g *game) lastTurn(now time.Time) {
	doubled := now.Add(-DoubledAgo)
	g.earn(10)
	g.date(zone, now.Add(-turn), turn-DoubledAgo-2*time.Minute)
	g.do("UPDATE data_buckets SET value = value * 2 WHERE `key` = 'tokens' AND character_id <= ?", Doubled)
	g.date(Script, doubled, time.Second)
	g.earn(5)
	g.do("UPDATE data_buckets SET value = value + 5 WHERE `key` = 'tokens' AND character_id = ?", PetitionerID)
	g.date(zone, doubled.Add(2*time.Minute), DoubledAgo-3*time.Minute)
}

func (g *game) earn(players int) {
	g.do("UPDATE data_buckets SET value = value + 1 + id % 7 WHERE `key` = 'tokens' AND character_id % ? = ?", characters/players, g.random.IntN(characters/players))
}

// date spreads the newest history records over a span of the past, and says who made them.
func (g *game) date(who string, from time.Time, span time.Duration) {
	var last int64
	if g.err == nil {
		g.err = g.db.QueryRowContext(g.ctx, "SELECT MAX(id) FROM databucket_history").Scan(&last)
	}
	g.do("UPDATE databucket_history SET who = ?, at = CAST(? AS DATETIME(6)) + INTERVAL (id - ?) * ? MICROSECOND WHERE id > ?",
		who, from.UTC().Format(time.DateTime), g.dated, span.Microseconds()/max(1, last-g.dated), g.dated)
	g.dated = last
}

// Earn gives a few tokens to one of the characters who are in the game, at each
// tick, until ctx ends.
func Earn(ctx context.Context, dsn string, tick time.Duration) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tick):
		}
		_, err := db.ExecContext(ctx, "UPDATE data_buckets SET value = value + ? WHERE `key` = 'tokens' AND value REGEXP '^[0-9]{1,9}$' AND character_id = ?",
			1+rand.IntN(5), 7*(1+rand.IntN(characters/7)))
		if err == nil { // as a zone does whenever it saves a character
			_, err = db.ExecContext(ctx, "UPDATE character_data SET last_login = UNIX_TIMESTAMP() WHERE id % 7 = 0")
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
}
