package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
)

const (
	allClients  = 10_000
	zoneClients = 100
	buckets     = 100 // of each client
	globals     = 10_000
	poolSize    = 4
)

type bench struct {
	ctx     context.Context
	rounds  int
	version string
	server  string // its DSN
	// These return the DSN of a table with every client, and of one with a single
	// zone's. A table is filled when a group first wants it.
	large, small func() string
	cleanups     []func() error
	results      []result
}

func bucketKey(i int) string { return fmt.Sprintf("quest_flag_%d", i) }

func globalKey(i int) string { return fmt.Sprintf("world_state_%d", i) }

func (b *bench) startServer() {
	server, err := dbserver.Start(b.ctx, "--innodb-buffer-pool-size=2G")
	check(err)
	b.cleanups = append(b.cleanups, server.Stop)
	b.server = server.DSN()
	check(b.bare(b.server).QueryRowContext(b.ctx, "SELECT @@version").Scan(&b.version))
	b.large = sync.OnceValue(func() string {
		fmt.Fprintln(os.Stderr, "bench: filling a table of 1,000,000 rows")
		return b.fill(allClients, globals)
	})
	b.small = sync.OnceValue(func() string { return b.fill(zoneClients, 0) })
}

// fill writes key by key, so that a client's rows lie scattered as after years of play.
func (b *bench) fill(clients, globals int) string {
	scratch, err := dbserver.NewMigrated(b.ctx, b.server)
	check(err)
	db := b.bare(scratch.DSN)
	insert := func(n int, row func(i int) (string, int)) {
		rows := make([]string, n)
		for i := range rows {
			key, client := row(i)
			rows[i] = fmt.Sprintf("('%s', '%d', %d)", key, 1000+i%9000, client)
		}
		_, err := db.ExecContext(b.ctx, "INSERT INTO data_buckets (`key`, value, character_id) VALUES "+strings.Join(rows, ", "))
		check(err)
	}
	for k := range buckets {
		insert(clients, func(i int) (string, int) { return bucketKey(k), i + 1 })
	}
	if globals > 0 {
		insert(globals, func(i int) (string, int) { return globalKey(i), 0 })
	}
	_, err = db.ExecContext(b.ctx, "ANALYZE TABLE data_buckets")
	check(err)
	return scratch.DSN
}

// bare is database/sql alone.
func (b *bench) bare(dsn string) *sql.DB {
	db, err := sql.Open("mysql", dsn+"?interpolateParams=true")
	check(err)
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	b.cleanups = append(b.cleanups, db.Close)
	return db
}

func (b *bench) open(dsn string, opts ...databucket.Option) *databucket.Store {
	s, err := databucket.Open(b.ctx, dsn, append([]databucket.Option{databucket.WithRefreshInterval(0), databucket.WithMaxConns(poolSize), databucket.WithLogger(nil)}, opts...)...)
	check(err)
	b.cleanups = append(b.cleanups, s.Close)
	return s
}

// load loads n clients, from an id on.
func (b *bench) load(s *databucket.Store, from, n int) *databucket.Store {
	for ; n > 0; from, n = from+1000, n-1000 {
		check(s.Load(b.ctx, clientRange(from, min(n, 1000))...))
	}
	return s
}

func clientRange(from, n int) []databucket.Scope {
	scopes := make([]databucket.Scope, n)
	for i := range scopes {
		scopes[i] = databucket.Client(uint64(from + i))
	}
	return scopes
}

// A request is one read of a client's bucket, and the key of the peers' maps.
type request struct {
	client uint64
	key    string
}

// requests is a ring of random reads, too long for a branch predictor to learn.
type requests struct {
	ring []request
	next int
}

func randomRequests(clients int, key func(int) string) *requests {
	keys := make([]string, buckets)
	for i := range keys {
		keys[i] = key(i)
	}
	random, r := rand.New(rand.NewPCG(1, 1)), &requests{ring: make([]request, 1<<20)}
	for i := range r.ring {
		r.ring[i] = request{1 + random.Uint64N(uint64(clients)), keys[random.IntN(buckets)]}
	}
	return r
}

func (r *requests) take() request {
	r.next++
	return r.ring[r.next&(1<<20-1)]
}
