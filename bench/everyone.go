package main

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/dbserver"
)

// everyone gives 100,000 holders a bonus, with history on, while a zone never stops earning.
func (b *bench) everyone() {
	const holders, bonus = 100_000, 1_000_000
	scratch, err := dbserver.NewMigrated(b.ctx, b.server)
	check(err)
	db := b.bare(scratch.DSN)
	_, large, _ := strings.Cut(b.large(), "/")
	_, err = db.ExecContext(b.ctx, "INSERT INTO data_buckets (`key`, value, character_id) SELECT 'tokens', 0, ROW_NUMBER() OVER (ORDER BY id) FROM "+
		large+".data_buckets ORDER BY id LIMIT ?", holders)
	check(err)
	a, err := admin.Dial(b.ctx, admin.Config{DSN: scratch.DSN, Timeout: time.Minute})
	check(err)
	b.cleanups = append(b.cleanups, a.Close)
	h, err := a.OpenHistory(b.ctx)
	check(err)
	check(h.Enable(b.ctx))

	zone, played := b.open(scratch.DSN), make(chan error, 1)
	playing, stop := context.WithCancel(b.ctx)
	defer stop()
	var earned int64
	go func() {
		var err error
		for ; err == nil && playing.Err() == nil; earned++ {
			_, err = zone.Incr(b.ctx, databucket.Client(1+rand.Uint64N(holders)), "tokens", 1)
		}
		played <- err
	}()

	before, peak, reports := liveBytes(), 0.0, 0
	progress := func(_ string, done int64) {
		if reports++; done%(holders/10) == 0 {
			peak = max(peak, liveBytes())
		}
	}
	plan, err := a.PlanAdd(b.ctx, admin.Holders{Key: "tokens"}, bonus, progress)
	check(err)
	b.cleanups = append(b.cleanups, plan.Close)
	done, err := plan.Apply(b.ctx, admin.Label{Author: "bench"}, progress, nil)
	check(err)
	stop()
	check(<-played)

	var paid, kept int64
	check(db.QueryRowContext(b.ctx, "SELECT SUM(value DIV ? = 1), SUM(CAST(value AS SIGNED) % ?) FROM data_buckets", bonus, bonus).Scan(&paid, &kept))
	expect(done.Written == holders && paid == holders && reports == 2*holders && earned > 0, "adding to everyone")
	// To keep a step for each holder in memory would take over 20,000 KB.
	b.amount(4096, "memory to add to 100,000 holders", (peak-before)/1024, "KB")
	b.amount(noTarget, "players' increments meanwhile", float64(earned), "increments")
	b.amount(0, "of those, lost or repeated", math.Abs(float64(earned-kept)), "increments")
}
