package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/internal/wiretap"
)

const (
	farTrip  = 20 * time.Millisecond
	nearTrip = 5 * time.Millisecond
	tickTime = 100 * time.Millisecond
	counter  = "kills"
)

// distance measures stores with default settings, whose database is across a network.
func (b *bench) distance() {
	for _, load := range []struct {
		roundTrip time.Duration
		measure   func(*remote)
	}{
		{farTrip, (*remote).busyForks},
		{farTrip, (*remote).oneHotCounter},
		{farTrip, (*remote).sharedCounters},
		{farTrip, (*remote).transactions},
		{nearTrip, (*remote).lockedOwners},
		{nearTrip, (*remote).flushingCrowd},
		{nearTrip, (*remote).outage},
	} {
		r := b.newRemote(load.roundTrip)
		load.measure(r)
		check(r.closeStores())
	}
}

// A remote is an empty database behind a proxy that delays.
type remote struct {
	*bench
	proxy  *wiretap.Delay
	direct *sql.DB       // not through the proxy
	trip   time.Duration // the quickest of some queries that do nothing
	stores []*databucket.Store
}

func (b *bench) newRemote(roundTrip time.Duration) *remote {
	scratch, err := dbserver.NewMigrated(b.ctx, b.server)
	check(err)
	r := &remote{bench: b, direct: b.bare(scratch.DSN)}
	r.proxy, err = wiretap.NewDelay(scratch.DSN, roundTrip)
	check(err)
	b.cleanups = append(b.cleanups, func() error {
		// Only a failed run leaves stores open, and one load closes its proxy itself.
		_, _ = r.closeStores(), r.proxy.Close()
		return nil
	})
	db := b.bare(r.proxy.DSN)
	r.trip = percentile(0, timeEach(15, func(int) { check(db.PingContext(b.ctx)) }))
	check(db.Close()) // while the proxy is still there
	return r
}

// open returns a store with a pool of its own, as a process has.
func (r *remote) open(opts ...databucket.Option) *databucket.Store {
	return r.openMany(1, opts...)[0]
}

func (r *remote) openMany(n int, opts ...databucket.Option) []*databucket.Store {
	stores := make([]*databucket.Store, n)
	err := together(n, func(i int) (err error) {
		stores[i], err = databucket.Open(r.ctx, r.proxy.DSN, append([]databucket.Option{databucket.WithLogger(nil)}, opts...)...)
		return err
	})
	r.stores = append(r.stores, slices.DeleteFunc(stores, func(s *databucket.Store) bool { return s == nil })...)
	check(err)
	return stores
}

// closeStores closes them all at once, as a shutdown does. What their queues drop
// is no failure of the run: a load that cares counts what was stored.
func (r *remote) closeStores() error {
	_ = together(len(r.stores), func(i int) error { return r.stores[i].Close() })
	r.stores = nil
	return r.ctx.Err()
}

// addCounters gives a counter of 0 to the owners whose ids in column are 1 to n.
func (r *remote) addCounters(column string, n int) {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf("('%s', '0', %d)", counter, i+1)
	}
	_, err := r.direct.ExecContext(r.ctx, "INSERT INTO data_buckets (`key`, value, "+column+") VALUES "+strings.Join(rows, ", "))
	check(err)
}

// enter has s acquire n players, from an id on.
func (r *remote) enter(s *databucket.Store, from, n int) []databucket.Scope {
	players := clientRange(from, n)
	for some := range slices.Chunk(players, 1000) {
		check(s.Acquire(r.ctx, some...))
	}
	return players
}

// stored sums the counters.
func (r *remote) stored() (sum int) {
	check(r.direct.QueryRowContext(r.ctx, "SELECT COALESCE(SUM(value), 0) FROM data_buckets WHERE `key` = ?", counter).Scan(&sum))
	return sum
}

// tick calls each of n zones in every tick, spread evenly over it, until stop.
func (r *remote) tick(n int, zone func(i int) error) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan error, 1)
	go func() {
		done <- together(n, func(i int) error {
			for next := time.Now().Add(tickTime * time.Duration(i) / time.Duration(n)); ; next = next.Add(tickTime) {
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(time.Until(next)):
				}
				if err := zone(i); err != nil {
					return err
				}
			}
		})
	}()
	return func() {
		cancel()
		check(<-done)
	}
}

func (r *remote) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
		check(r.ctx.Err())
	}
}

// sample times a call again and again for a while, at every phase of a tick. A
// call that runs out of time counts with the time that it took.
func (r *remote) sample(during time.Duration, call func(i int) error) (times []time.Duration) {
	for i, end := 0, time.Now().Add(during); time.Now().Before(end); i++ {
		r.sleep(tickTime * time.Duration(i*7%10) / 10)
		began := time.Now()
		if err := call(i); !errors.Is(err, context.DeadlineExceeded) {
			check(err)
		}
		times = append(times, time.Since(began))
	}
	return times
}

// inTrips records a percentile of some times, in whole round trips.
func (r *remote) inTrips(limit float64, path string, percent int, times []time.Duration) {
	r.amount(limit, path, math.Round(float64(percentile(percent, times))/float64(r.trip)), "round trips")
}

func percentile(percent int, times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[(len(times)-1)*percent/100]
}

func timeEach(n int, call func(i int)) []time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		began := time.Now()
		call(i)
		times[i] = time.Since(began)
	}
	return times
}

// together makes n calls at once.
func together(n int, call func(i int) error) error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = call(i) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
