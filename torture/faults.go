package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// A fault breaks something while a round's workers run, and repairs it.
type fault struct {
	name   string
	weight int
	inject func(context.Context, *round) error
}

var faults = []fault{
	{"cut", 5, cut},
	{"lost-reply", 7, loseReplies},
	{"stall", 3, stall},
	{"cancel", 5, cancel},
	{"lock-table", 2, lockTable},
	{"kill-zone", 4, killZone},
	{"kill-database", 1, killDatabase},
}

// shuffled starts with one of each, so that a short run meets them all.
func (w *world) shuffled(kinds []fault) []fault {
	deck := append([]fault(nil), kinds...)
	for _, f := range kinds {
		for range f.weight - 1 {
			deck = append(deck, f)
		}
	}
	for _, part := range [][]fault{deck[:len(kinds)], deck[len(kinds):]} {
		w.random.Shuffle(len(part), func(i, j int) { part[i], part[j] = part[j], part[i] })
	}
	return deck
}

func (r *round) anyZone() *zone { return &r.zones[r.random.IntN(zoneCount)] }

func cut(ctx context.Context, r *round) error {
	proxy := r.anyZone().proxy
	proxy.Stop()
	time.Sleep(20 * time.Millisecond)
	return eventually(ctx, proxy.Start)
}

// poison gives a zone's connections a toxic, while during runs.
func (z *zone) poison(ctx context.Context, kind, stream, attributes string, during func() error) error {
	_, err := z.proxy.Toxics.AddToxicJson(strings.NewReader(
		fmt.Sprintf(`{"name": "fault", "type": %q, "stream": %q, "attributes": {%s}}`, kind, stream, attributes)))
	if err != nil {
		return err
	}
	return errors.Join(during(), z.proxy.Toxics.RemoveToxic(ctx, "fault"))
}

func pause(d time.Duration) func() error {
	return func() error {
		time.Sleep(d)
		return nil
	}
}

// loseReplies lets statements commit, swallows their replies, and then cuts.
func loseReplies(ctx context.Context, r *round) error {
	return r.anyZone().poison(ctx, "timeout", "downstream", `"timeout": 0`, pause(30*time.Millisecond))
}

// stall outlasts the timeout. Upstream, the write arrives after its caller gave up.
func stall(ctx context.Context, r *round) error {
	stream := [...]string{"upstream", "downstream"}[r.random.IntN(2)]
	const delay = faultyTimeout + 100*time.Millisecond
	return r.anyZone().poison(ctx, "latency", stream, fmt.Sprintf(`"latency": %d`, delay.Milliseconds()), pause(delay+50*time.Millisecond))
}

// cancel gives calls very short deadlines, until one ends in the middle of a write.
func cancel(ctx context.Context, r *round) error {
	r.impatient.Store(true)
	return eventually(ctx, func() error {
		if r.impatient.Load() {
			return errors.New("no deadline struck a write")
		}
		return nil
	})
}

// killZone spares the first zone, whose store must outlive every fault.
func killZone(ctx context.Context, r *round) error {
	return r.zones[1+r.random.IntN(zoneCount-1)].restart(ctx)
}

// lockTable is a backup that outlasts the timeout.
func lockTable(ctx context.Context, r *round) error {
	// Not through r.db, which would wait for the very writes that it blocks.
	return eventually(ctx, func() error {
		return r.nodes[0].Exec(ctx, "LOCK TABLES "+r.database+".data_buckets READ", fmt.Sprint("DO SLEEP(", faultyTimeout.Seconds()+0.1, ")"))
	})
}

func killDatabase(ctx context.Context, r *round) (err error) {
	node := r.nodes[r.random.IntN(len(r.nodes))]
	node.Kill()
	if len(r.nodes) > 1 { // the others must carry on without it
		// A router sends nobody to a node that is outside its group.
		for i := range r.zones {
			if proxy := r.zones[i].proxy; proxy.Upstream == node.Addr {
				proxy.Stop()
				defer func() { err = errors.Join(err, eventually(ctx, proxy.Start)) }()
			}
		}
		if err := r.await(ctx, 500); err != nil {
			return err
		}
	}
	return eventually(ctx, func() error { return node.Restart(ctx) })
}
