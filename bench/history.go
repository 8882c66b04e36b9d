package main

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
)

// withHistory returns a table of a zone's rows, whose history is on and empty.
func (b *bench) withHistory() (string, *history.History) {
	dsn := b.fill(zoneClients, 0)
	h, err := history.Open(b.ctx, dsn, time.Minute)
	check(err)
	b.cleanups = append(b.cleanups, h.Close)
	check(h.Enable(b.ctx))
	return dsn, h
}

// recorded returns a table of a zone's rows, whose history has 100 records of
// each of so many clients. One in five is of a global key that begins or ends
// with the client's id.
func (b *bench) recorded(clients int) (string, *history.History) {
	dsn, h := b.withHistory()
	_, large, _ := strings.Cut(b.large(), "/")
	db := b.bare(dsn)
	for k := range buckets { // so that a client's records lie scattered
		key, owner, ends := "`key`", "character_id", "NULL, NULL"
		if k%10 < 2 {
			key, owner = []string{"CONCAT(character_id, '-', `key`, '_done')", "CONCAT(`key`, '_', character_id)"}[k%10], "0"
			ends = key + ", REVERSE(" + key + ")"
		}
		_, err := db.ExecContext(b.ctx, "INSERT INTO databucket_history (at, who, `key`, account_id, character_id, key_head, key_tail, old_value, old_expires, new_value, new_expires) "+
			"SELECT UTC_TIMESTAMP(6), USER(), "+key+", 0, "+owner+", "+ends+", '0', 0, value, 0 FROM "+large+".data_buckets WHERE `key` = ? AND character_id <= ?", bucketKey(k), clients)
		check(err)
	}
	return dsn, h
}

// surveyed returns a contender that surveys a history of so many records. The
// last hour has 1,000, and the others are spread over the week before it, where
// a survey looks for what is usual.
func (b *bench) surveyed(records int) contender {
	const lastHour, week = 1000, 7*24*time.Hour + 10*time.Minute
	dsn, h := b.withHistory()
	_, large, _ := strings.Cut(b.large(), "/")
	db := b.bare(dsn)
	spread := func(n int, ago, length time.Duration) {
		_, err := db.ExecContext(b.ctx, "INSERT INTO databucket_history (at, who, `key`, account_id, character_id, key_head, old_value, old_expires, new_value, new_expires) "+
			"SELECT UTC_TIMESTAMP(6) + INTERVAL n * ? - ? MICROSECOND, USER(), ELT(1 + n % 3, 'tokens', 'kills', CONCAT('stage_', n % 7)), 0, 1 + n % 199, NULL, 500, 0, 501 + n % 5, 0 "+
			"FROM (SELECT ROW_NUMBER() OVER (ORDER BY id) AS n FROM "+large+".data_buckets ORDER BY id LIMIT ?) AS numbers", length.Microseconds()/int64(n), ago.Microseconds(), n)
		check(err)
	}
	spread(records-lastHour, week+time.Hour, week)
	spread(lastHour, 30*time.Minute, 30*time.Minute) // so that they stay within the hour while it is timed
	return repeat(func() {
		survey, err := h.Survey(b.ctx, time.Time{})
		check(err)
		var changes int64
		for _, item := range survey.Items {
			changes += item.Changes
		}
		expect(survey.Days == 7 && changes == lastHour, "a survey")
	})
}

func (b *bench) history() {
	long, longHistory := b.recorded(allClients)
	_, shortHistory := b.recorded(zoneClients)
	log := func(h *history.History, clients uint64) contender {
		return repeat(func() {
			client := 1 + rand.Uint64N(clients)
			id := strconv.FormatUint(client, 10)
			player := history.Player{Scopes: []databucket.Scope{databucket.Client(client)}}
			for _, name := range []string{id, "Player" + id} {
				player.Keys = append(player.Keys, name+"-*", name+"_*", "*-"+name, "*_"+name)
			}
			n := 0
			for _, err := range h.Log(b.ctx, history.Filter{Player: &player}) {
				check(err)
				n++
			}
			expect(n == buckets, "a log")
		})
	}
	t := b.race(log(longHistory, allClients), log(shortHistory, zoneClients))
	b.atMost(3, "one player's log with global keys, 1,000,000 records", "itself on 10,000", t[0], t[1])

	t = b.race(b.surveyed(1_000_000), b.surveyed(10_000))
	b.atMost(3, "history activity, 1,000,000 records", "itself on 10,000", t[0], t[1])

	t = b.race(b.setter(b.open(long), "flat"), b.setter(b.open(b.fill(zoneClients, 0)), "flat"))
	b.atMost(1.35, "Set with history on", "our plain Set", t[0], t[1])

	b.everyone()
}
