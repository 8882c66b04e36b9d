package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/go-sql-driver/mysql"
	"github.com/rs/zerolog"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
)

const (
	zoneCount = 4
	traders   = 4
	allGold   = 100
)

func trader(i int) databucket.Scope { return databucket.Client(uint64(1 + i)) }

// A world is the servers, and the zones that each reach one through a proxy.
type world struct {
	config
	random   *rand.Rand
	version  string
	database string
	dsn      string // straight to the first node
	nodes    []*dbserver.Server
	db       *sql.DB // plain SQL, straight to the first node
	zones    [zoneCount]zone
	rounds   int
	clients  uint64 // made so far by newClient
	toggles  int    // of the triggers

	saying   sync.Mutex
	out      io.Writer
	lastSaid time.Time

	// The one counter that lasts the whole run must end between these.
	counted, maybeCounted atomic.Int64
}

type zone struct {
	proxy    *toxiproxy.Proxy
	settings Settings
	process  atomic.Pointer[process]
}

func newWorld(ctx context.Context, cfg config, out io.Writer) (_ *world, err error) {
	w := &world{config: cfg, out: out, random: rand.New(rand.NewPCG(cfg.seed, 0))}
	defer func() {
		if err != nil {
			err = errors.Join(err, w.close())
		}
	}()
	if err := mysql.SetLogger(&mysql.NopLogger{}); err != nil {
		return nil, err
	}
	if cfg.nodes > 1 {
		w.nodes, err = dbserver.StartCluster(ctx, cfg.nodes)
	} else if server, startErr := dbserver.Start(ctx, "--max-connections=400"); startErr == nil {
		w.nodes = []*dbserver.Server{server}
	} else {
		err = startErr
	}
	if err != nil {
		return nil, err
	}
	scratch, err := dbserver.NewMigrated(ctx, w.nodes[0].DSN())
	if err != nil {
		return nil, err
	}
	w.dsn = scratch.DSN
	if err := w.connect(ctx, scratch.DSN+"?interpolateParams=true&readTimeout=30s"); err != nil {
		return nil, err
	}
	if _, err := w.db.ExecContext(ctx, "INSERT INTO data_buckets (`key`, value, character_id) VALUES ('gold', ?, 1)", allGold); err != nil {
		return nil, err
	}
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	for i := range w.zones {
		// A fixed address, because the proxy is stopped and started again.
		addr, err := dbserver.FreeAddr()
		if err != nil {
			return nil, err
		}
		z := &w.zones[i]
		z.proxy = toxiproxy.NewProxy(api, fmt.Sprint("zone", i), addr, w.nodes[i%cfg.nodes].Addr)
		z.settings = Settings{DSN: strings.Replace(scratch.DSN, w.nodes[0].Addr, addr, 1)}
		if err := z.proxy.Start(); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// connect opens w.db, which on a cluster waits for the other nodes' writes.
func (w *world) connect(ctx context.Context, dsn string) (err error) {
	if w.db, err = sql.Open("mysql", dsn); err != nil {
		return err
	}
	if err := w.db.QueryRowContext(ctx, "SELECT @@version, DATABASE()").Scan(&w.version, &w.database); err != nil || len(w.nodes) == 1 {
		return err
	}
	wait := "&group_replication_consistency=%27BEFORE%27"
	if strings.Contains(w.version, "MariaDB") {
		wait = "&wsrep_sync_wait=7"
	}
	closeErr := w.db.Close()
	w.db, err = sql.Open("mysql", dsn+wait)
	return errors.Join(closeErr, err)
}

func (w *world) say(format string, args ...any) {
	w.saying.Lock()
	defer w.saying.Unlock()
	w.lastSaid = time.Now()
	_, _ = fmt.Fprintf(w.out, format+"\n", args...)
}

// progress says something twice a minute.
func (w *world) progress(format string, args ...any) {
	w.saying.Lock()
	silent := time.Since(w.lastSaid)
	w.saying.Unlock()
	if silent > 30*time.Second {
		w.say("  so far: "+format, args...)
	}
}

// newClient returns a client that the run has not used.
func (w *world) newClient() databucket.Scope {
	w.clients++
	return databucket.Client(1e6 + w.clients)
}

// startZones gives every zone a new process.
func (w *world) startZones(ctx context.Context, timeout time.Duration) error {
	for i := range w.zones {
		w.zones[i].settings.Timeout, w.zones[i].settings.Flaw = timeout, w.flaw
		if err := w.zones[i].restart(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (z *zone) restart(ctx context.Context) error {
	if old := z.process.Load(); old != nil {
		if err := old.kill(); err != nil {
			return err
		}
	}
	p, err := startProcess(ctx, z.settings)
	if err == nil {
		z.process.Store(p)
	}
	return err
}

// insist repeats a call that is safe to repeat, until the zone manages it.
func (z *zone) insist(ctx context.Context, q Request) (Reply, error) {
	return z.insistThrough(ctx, (*process).do, q)
}

func (z *zone) insistThrough(ctx context.Context, call func(*process, Request) Reply, q Request) (reply Reply, err error) {
	err = eventually(ctx, func() error {
		reply = call(z.process.Load(), q)
		if reply.Err != "" {
			return errors.New("a store did not recover: " + reply.Err)
		}
		return nil
	})
	return reply, err
}

func (w *world) close() (err error) {
	for i := range w.zones {
		if p := w.zones[i].process.Load(); p != nil {
			err = errors.Join(err, p.kill())
		}
		if proxy := w.zones[i].proxy; proxy != nil {
			proxy.Stop()
		}
	}
	if w.db != nil {
		err = errors.Join(err, w.db.Close())
	}
	for _, node := range w.nodes {
		err = errors.Join(err, node.Stop())
	}
	return err
}
