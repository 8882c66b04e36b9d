package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/databucket/databucket"
)

// setter writes a new value to one key of any of a zone's clients.
func (b *bench) setter(s *databucket.Store, key string) contender {
	for _, client := range clientRange(1, zoneClients) {
		check(s.Set(b.ctx, client, key, "0"))
	}
	serial := 100000
	return repeat(func() {
		serial++
		check(s.Set(b.ctx, databucket.Client(1+rand.Uint64N(zoneClients)), key, strconv.Itoa(serial)))
	})
}

// owners times nested writes, holds and leaderboards.
func (b *bench) owners() {
	loaded, holder, global := b.load(b.open(b.large()), 1, zoneClients), b.open(b.large()), b.open(b.large())
	check(holder.Acquire(b.ctx, clientRange(1, zoneClients)...))
	serial := 0
	uncached := func(key string) contender {
		return repeat(func() {
			serial++
			check(global.Set(b.ctx, databucket.Account(1+rand.Uint64N(zoneClients)), key, strconv.Itoa(serial)))
		})
	}
	heldSet := b.setter(holder, "held")
	t := b.race(b.setter(loaded, "flat"), b.setter(loaded, "pop.flags.air"), heldSet, uncached("flat"), uncached("pop.flags.air"))
	b.atMost(1.25, "nested Set, loaded owner", "our flat Set", t[1], t[0])
	b.atMost(1.6, "nested Set, uncached", "our flat Set", t[4], t[3])
	b.atMost(1.25, "Set under Acquire", "our plain Set", t[2], t[0])
	before := holder.Stats().Queries
	heldSet(100)
	b.amount(1, "a Set under Acquire", float64(holder.Stats().Queries-before)/100, "statements")

	anyClient := func() databucket.Scope { return databucket.Client(1 + zoneClients + rand.Uint64N(1000)) }
	t = b.race(repeat(func() {
		client := anyClient()
		check(holder.Acquire(b.ctx, client))
		holder.Unload(client)
	}), repeat(func() {
		client := anyClient()
		serial++
		check(loaded.Load(b.ctx, client))
		check(loaded.Set(b.ctx, client, bucketKey(0), strconv.Itoa(1000+serial%9000)))
		loaded.Unload(client)
	}))
	b.atMost(1, "Acquire", "a Load and a Set", t[0], t[1])

	top := func(dsn string) contender {
		scores := make([]string, 5000)
		for i := range scores {
			scores[i] = fmt.Sprintf("('score', '%d', %d)", i*7919%5000, 20_000+i)
		}
		_, err := b.bare(dsn).ExecContext(b.ctx, "INSERT INTO data_buckets (`key`, value, character_id) VALUES "+strings.Join(scores, ", "))
		check(err)
		s := b.open(dsn)
		return repeat(func() {
			best, err := s.Top(b.ctx, databucket.KindClient, "score", 10)
			check(err)
			expect(best[0].Value == "4999", "Top")
		})
	}
	t = b.race(top(b.large()), top(b.fill(50, 0)))
	b.atMost(1.5, "Top of 5,000 holders", "itself on 10,000 rows", t[0], t[1])

	_, err := b.bare(b.large()).ExecContext(b.ctx, "DELETE FROM data_buckets WHERE `key` IN ('flat', 'pop', 'held', 'score')")
	check(err)
}
