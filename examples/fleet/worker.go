package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/databucket/databucket"
)

const (
	workerVariable = "DATABUCKET_FLEET_WORKER"
	// busyZones is how many of a process's zones play at once, however many it has.
	busyZones = 4
)

// A report is what a process did in one turn.
type report struct {
	Latencies []time.Duration
	Stale     int
	Ticks     tickReport
}

func (r *report) add(other report) {
	r.Latencies = append(r.Latencies, other.Latencies...)
	r.Stale += other.Stale
	r.Ticks.add(other.Ticks)
}

// workIfAsked turns this process into a host of zones.
func workIfAsked() {
	index, err := strconv.Atoi(os.Getenv(workerVariable))
	if err != nil {
		return
	}
	if err := work(context.Background(), index, gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)); !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, "fleet: worker:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// work reads the plan, and then plays each turn that it is told to.
func work(ctx context.Context, index int, in *gob.Decoder, out *gob.Encoder) error {
	var p plan
	if err := in.Decode(&p); err != nil {
		return err
	}
	if p.Ticks {
		return hostLoops(ctx, p, index, in, out)
	}
	root, err := databucket.Open(ctx, p.DSN, databucket.WithTimeout(time.Minute), databucket.WithLogger(nil))
	if err != nil {
		return err
	}
	defer root.Close()
	var zones []*zone
	for id := index; id < p.Zones; id += p.Processes {
		z := &zone{plan: p, id: id, store: root.Fork(), players: map[int]*databucket.Session{}, random: rand.New(rand.NewPCG(uint64(id), 0))}
		defer z.store.Close()
		zones = append(zones, z)
	}
	for {
		var turn int
		if err := in.Decode(&turn); err != nil {
			return err
		}
		clients := map[int][]int{}
		for c := range p.Clients {
			clients[p.zoneOf(c, turn)] = append(clients[p.zoneOf(c, turn)], c)
		}
		var wg sync.WaitGroup
		queue := make(chan *zone)
		for range busyZones {
			wg.Go(func() {
				for z := range queue {
					z.play(ctx, turn, clients[z.id])
				}
			})
		}
		for _, z := range zones {
			queue <- z
		}
		close(queue)
		wg.Wait()
		var total report
		for _, z := range zones {
			total.add(z.report)
			err = errors.Join(err, z.err)
		}
		if err := errors.Join(err, out.Encode(total)); err != nil {
			return err
		}
	}
}

type zone struct {
	plan
	id      int
	store   *databucket.Store
	players map[int]*databucket.Session // by client
	random  *rand.Rand
	report  report
	err     error
}

func scopeOf(client int) databucket.Scope { return databucket.Client(uint64(client + 1)) }

// play is one zone's turn. In turn 0 the clients only log in.
func (z *zone) play(ctx context.Context, turn int, clients []int) {
	z.report = report{}
	value, last := strconv.Itoa(turn), strconv.Itoa(turn-1)
	for i := z.id; i < globals && turn > 0; i += z.Zones {
		z.time(func() error { return z.store.Set(ctx, databucket.Global(), globalKey(i), value) })
	}
	for _, c := range clients {
		if z.players[c] == nil {
			z.time(func() (err error) {
				z.players[c], err = z.store.Enter(ctx, scopeOf(c))
				return err
			})
		}
		player := z.players[c]
		if player == nil {
			return // z.err says why
		}
		if turn > 0 {
			// The last turn's write, which another zone may have made, or any other.
			bucket := [...]int{z.bucketOf(turn - 1), z.random.IntN(z.Buckets)}[z.random.IntN(2)]
			z.read(func() (string, bool, error) { return z.getOwn(ctx, player, bucketKey(bucket)) }, z.valueOf(bucket, turn-1))
			z.read(func() (string, bool, error) { return z.getOwn(ctx, player, "never_set") }, absent)
			z.time(func() error { return player.Set(bucketKey(z.bucketOf(turn)), value) })
			for range 7 { // as in real scripts, most calls are for globals
				key := globalKey(z.random.IntN(globals))
				z.read(func() (string, bool, error) { return z.store.Get(ctx, databucket.Global(), key) }, last, value)
			}
		}
		if z.zoneOf(c, turn+1) != z.id {
			z.time(func() error { return player.Leave(ctx) })
			delete(z.players, c)
		}
	}
	if turn == z.Turns { // so that the cost of every write is measured
		z.err = errors.Join(z.err, flush(ctx, slices.Collect(maps.Values(z.players))))
	}
}

// flush waits for all the players at once, so that their writes share batches.
func flush(ctx context.Context, players []*databucket.Session) error {
	errs := make([]error, len(players))
	var wg sync.WaitGroup
	for i, player := range players {
		wg.Go(func() { errs[i] = player.Flush(ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// getOwn waits for the answer in the rare case that the session has none. A game loop would try again in its next tick.
func (z *zone) getOwn(ctx context.Context, player *databucket.Session, key string) (string, bool, error) {
	value, ok, err := player.Get(key)
	if !errors.Is(err, databucket.ErrNotCached) {
		return value, ok, err
	}
	if err := player.Flush(ctx); err != nil {
		return "", false, err
	}
	return z.store.Get(ctx, player.Scope(), key)
}

const absent = "absent"

func (z *zone) time(call func() error) {
	start := time.Now()
	if err := call(); z.err == nil {
		z.err = err
	}
	z.report.Latencies = append(z.report.Latencies, time.Since(start))
}

// read counts a stale read unless get gives one of the right values.
func (z *zone) read(get func() (string, bool, error), right ...string) {
	z.time(func() error {
		value, ok, err := get()
		if !ok {
			value = absent
		}
		if !slices.Contains(right, value) {
			z.report.Stale++
		}
		return err
	})
}
