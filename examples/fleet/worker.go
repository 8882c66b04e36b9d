package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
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
	Latencies     []time.Duration
	Writes, Stale int
	Ticks         tickReport
}

func (r *report) add(other report) {
	r.Latencies = append(r.Latencies, other.Latencies...)
	r.Writes += other.Writes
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
		z := &zone{plan: p, id: id, store: root.Fork(), random: rand.New(rand.NewPCG(uint64(id), 0))}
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
	id     int
	store  *databucket.Store
	random *rand.Rand
	report report
	err    error
}

func scopeOf(client int) databucket.Scope { return databucket.Client(uint64(client + 1)) }

// play is one zone's turn. In turn 0 the clients only log in.
func (z *zone) play(ctx context.Context, turn int, clients []int) {
	z.report = report{}
	for i := z.id; i < globals && turn > 0; i += z.Zones {
		z.set(ctx, databucket.Global(), globalKey(i), turn)
	}
	for _, c := range clients {
		scope := scopeOf(c)
		if turn == 0 || z.zoneOf(c, turn-1) != z.id {
			z.time(func() error { return z.store.Load(ctx, scope) })
		}
		if turn == 0 {
			continue
		}
		// The last turn's write, which another zone may have made, or any other.
		bucket := [...]int{z.bucketOf(turn - 1), z.random.IntN(z.Buckets)}[z.random.IntN(2)]
		z.get(ctx, scope, bucketKey(bucket), z.valueOf(bucket, turn-1), "")
		z.get(ctx, scope, "never_set", absent, "")
		z.set(ctx, scope, bucketKey(z.bucketOf(turn)), turn)
		for range 7 { // as in real scripts, most calls are for globals
			z.get(ctx, databucket.Global(), globalKey(z.random.IntN(globals)), strconv.Itoa(turn-1), strconv.Itoa(turn))
		}
		if z.zoneOf(c, turn+1) != z.id {
			z.store.Unload(scope)
		}
	}
}

const absent = "absent"

func (z *zone) time(call func() error) {
	start := time.Now()
	if err := call(); z.err == nil {
		z.err = err
	}
	z.report.Latencies = append(z.report.Latencies, time.Since(start))
}

func (z *zone) set(ctx context.Context, scope databucket.Scope, key string, turn int) {
	z.report.Writes++
	z.time(func() error { return z.store.Set(ctx, scope, key, strconv.Itoa(turn)) })
}

func (z *zone) get(ctx context.Context, scope databucket.Scope, key, want, orElse string) {
	z.time(func() error {
		value, ok, err := z.store.Get(ctx, scope, key)
		if !ok {
			value = absent
		}
		if value != want && (orElse == "" || value != orElse) {
			z.report.Stale++
		}
		return err
	})
}
