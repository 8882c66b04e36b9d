package main

import (
	"database/sql"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/databucket/databucket"
)

const (
	bareGet = "SELECT value, expires FROM data_buckets WHERE `key` = ? AND account_id = 0 AND character_id = 0 " +
		"AND npc_id = 0 AND bot_id = 0 AND zone_id = 0 AND instance_id = 0"
	bareSet  = "INSERT INTO data_buckets (`key`, value, expires) VALUES (?, ?, 0) ON DUPLICATE KEY UPDATE value = ?, expires = 0"
	bareLoad = "SELECT `key`, value, expires FROM data_buckets WHERE character_id = ?"
)

func repeat(op func()) contender {
	return func(n int) {
		for range n {
			op()
		}
	}
}

// crowd shares n operations among 64 goroutines.
func crowd(op func()) contender {
	return func(n int) {
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() { repeat(op)(8 * n) })
		}
		wg.Wait()
	}
}

func (b *bench) statements() {
	s, db, global := b.open(b.large()), b.bare(b.large()), databucket.Global()
	keys := make([]string, globals)
	for i := range keys {
		keys[i] = globalKey(i)
	}
	anyKey := func() string { return keys[rand.IntN(globals)] }
	someKeys := func(n int) []string { from := rand.IntN(globals - n); return keys[from : from+n] }
	var serial atomic.Int64
	newValue := func() string { return strconv.FormatInt(100000+serial.Add(1), 10) }
	get := func(s *databucket.Store, key string) {
		_, ok, err := s.Get(b.ctx, global, key)
		check(err)
		expect(ok, "a global read")
	}
	scan := func(row *sql.Row) {
		var value string
		var expires int64
		check(row.Scan(&value, &expires))
	}
	ourGet, theirGet := func() { get(s, anyKey()) }, func() { scan(db.QueryRowContext(b.ctx, bareGet, anyKey())) }

	prepared := b.open(b.large(), databucket.WithPreparedReads())
	stmt, err := db.PrepareContext(b.ctx, bareGet)
	check(err)
	b.cleanups = append(b.cleanups, stmt.Close)
	t := b.race(repeat(ourGet), repeat(theirGet), repeat(func() { get(prepared, anyKey()) }), repeat(func() { scan(stmt.QueryRowContext(b.ctx, anyKey())) }))
	b.atMost(1.08, "global Get", "bare interpolated query", t[0], t[1])
	b.atMost(1.05, "global Get, prepared reads", "bare prepared query", t[2], t[3])

	t = b.race(repeat(func() { check(s.Set(b.ctx, global, anyKey(), newValue())) }), repeat(func() {
		_, err := s.Incr(b.ctx, global, anyKey(), 1)
		check(err)
	}), repeat(func() {
		value := newValue()
		_, err := db.ExecContext(b.ctx, bareSet, anyKey(), value, value)
		check(err)
	}))
	b.atMost(1.1, "Set", "bare upsert", t[0], t[2])
	b.atMost(1.15, "Incr", "bare upsert", t[1], t[2])

	t = b.race(repeat(func() {
		values, err := s.GetMany(b.ctx, global, someKeys(50))
		check(err)
		expect(len(values) == 50, "GetMany")
	}), repeat(func() {
		for _, key := range someKeys(50) {
			get(s, key)
		}
	}), repeat(func() {
		values := map[string]string{}
		for _, key := range someKeys(100) {
			values[key] = newValue()
		}
		check(s.SetMany(b.ctx, global, values))
	}), repeat(func() {
		for _, key := range someKeys(100) {
			check(s.Set(b.ctx, global, key, newValue()))
		}
	}))
	b.fasterBy(6, "GetMany of 50", "50 Gets", t[0], t[1])
	b.fasterBy(6, "SetMany of 100", "100 Sets", t[2], t[3])

	load := func(s *databucket.Store, clients uint64) contender {
		return repeat(func() {
			client := databucket.Client(1 + rand.Uint64N(clients))
			check(s.Load(b.ctx, client))
			s.Unload(client)
		})
	}
	t = b.race(load(s, allClients), load(b.open(b.small()), zoneClients), repeat(func() {
		rows, err := db.QueryContext(b.ctx, bareLoad, 1+rand.Uint64N(allClients))
		check(err)
		defer rows.Close()
		var key, value string
		var expires int64
		n := 0
		for ; rows.Next(); n++ {
			check(rows.Scan(&key, &value, &expires))
		}
		check(rows.Err())
		expect(n == buckets, "the bare select")
	}))
	b.atMost(1.2, "Load of 100 buckets", "bare select", t[0], t[2])
	b.atMost(1.5, "Load of 100 buckets", "itself on 10,000 rows", t[0], t[1])

	t = b.race(crowd(ourGet), crowd(theirGet))
	for i := range t {
		t[i].seconds /= 64 * 8
	}
	b.fasterBy(3, "64 goroutines, globals, 4 connections", "bare queries", t[0], t[1])
}
