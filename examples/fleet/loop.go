package main

import (
	"context"
	"encoding/gob"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/databucket/databucket"
)

const (
	tickLength = 50 * time.Millisecond
	// eventKey is the global that every zone watches. It holds the number of the last event.
	eventKey = "world_event"
	// counters is how many of a client's buckets its writes increment.
	counters = 3
)

// A phase is a turn of a plan with Ticks.
type phase int

const (
	loggingIn phase = iota
	idle            // ticks with no writes, to learn what the refresh and the polls cost
	direct
	queued
)

func (p plan) lengthOf(ph phase) time.Duration {
	if ph == idle {
		return p.Duration / 2
	}
	return p.Duration
}

// eventsOf returns the numbers of a phase's events: one in about every two watch intervals.
func (p plan) eventsOf(ph phase) (first, n int) {
	n = 1 + int(p.Duration/(2*p.WatchInterval))
	if ph == idle {
		return 1, 0
	}
	return 1 + n*int(ph-direct), n
}

// A tickReport is what some zones did in one phase.
type tickReport struct {
	Ticks, Late, Writes int
	Busy                time.Duration    // within ticks
	Backlog             [2]time.Duration // the greatest age of a waiting write, in each half of the phase
	Reached             []time.Time      // for each event, when the last of the zones saw it
}

func (r *tickReport) add(other tickReport) {
	r.Ticks, r.Late, r.Writes, r.Busy = r.Ticks+other.Ticks, r.Late+other.Late, r.Writes+other.Writes, r.Busy+other.Busy
	for half, age := range other.Backlog {
		r.Backlog[half] = max(r.Backlog[half], age)
	}
	for i, at := range other.Reached {
		if i == len(r.Reached) {
			r.Reached = append(r.Reached, at)
		} else if at.After(r.Reached[i]) {
			r.Reached[i] = at
		}
	}
}

// hostLoops runs this process's zones through each phase that it is told to.
func hostLoops(ctx context.Context, p plan, index int, in *gob.Decoder, out *gob.Encoder) error {
	root, err := databucket.Open(ctx, p.DSN, databucket.WithSessionQueue(databucket.QueueConfig{Delay: p.Delay}), databucket.WithWatchInterval(p.WatchInterval),
		databucket.WithTimeout(time.Minute), databucket.WithLogger(nil))
	if err != nil {
		return err
	}
	defer root.Close()
	var loops []*loop
	for id := index; id < p.Zones; id += p.Processes {
		l := &loop{plan: p, id: id, store: root.Fork()}
		defer l.store.Close()
		loops = append(loops, l)
	}
	for {
		var ph phase
		if err := in.Decode(&ph); err != nil {
			return err
		}
		reports, errs := make([]tickReport, len(loops)), make([]error, len(loops))
		var wg sync.WaitGroup
		for i, l := range loops {
			wg.Go(func() { reports[i], errs[i] = l.play(ctx, ph) })
		}
		wg.Wait()
		var total report
		for _, r := range reports {
			total.Ticks.add(r)
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		if err := out.Encode(total); err != nil {
			return err
		}
	}
}

// A loop is one zone's game loop.
type loop struct {
	plan
	id      int
	store   *databucket.Store
	event   *databucket.Watch
	players []*databucket.Session
}

func (l *loop) logIn(ctx context.Context) (err error) {
	for c := l.id; c < l.Clients; c += l.Zones {
		player, err := l.store.Enter(ctx, scopeOf(c))
		if err != nil {
			return err
		}
		l.players = append(l.players, player)
	}
	l.event, err = l.store.Watch(ctx, databucket.Global(), eventKey)
	return err
}

// play ticks through a phase, and on without writes until it has seen the last
// event. A tick is late if it ends after the next is due. None is skipped, so
// both ways of writing make the same writes.
func (l *loop) play(ctx context.Context, ph phase) (r tickReport, err error) {
	if ph == loggingIn {
		return r, l.logIn(ctx)
	}
	random := rand.New(rand.NewPCG(uint64(l.id), 0))
	ticks := int(l.lengthOf(ph) / tickLength)
	firstEvent, events := l.eventsOf(ph)
	// Zones are not in step with each other, neither in their ticks nor in their writes.
	due := time.Now().Add(time.Duration(random.Int64N(int64(tickLength))))
	writesPerTick, owed := l.Rate*float64(len(l.players))*tickLength.Seconds(), random.Float64()
	for tick := 0; tick < ticks || len(r.Reached) < events; tick++ {
		time.Sleep(time.Until(due))
		began := time.Now()
		due = due.Add(tickLength)
		value, _ := l.event.Value()
		for last, _ := strconv.Atoi(value); firstEvent+len(r.Reached) <= last && len(r.Reached) < events; {
			r.Reached = append(r.Reached, began)
		}
		if err := l.event.Err(); err != nil {
			return r, err
		}
		if tick >= ticks {
			continue
		}
		for owed += writesPerTick; owed >= 1 && ph != idle; owed-- {
			if err := l.write(ctx, ph, random); err != nil {
				return r, err
			}
			r.Writes++
		}
		r.Ticks++
		r.Busy += time.Since(began)
		if time.Now().After(due) {
			r.Late++
		}
		if random.IntN(20) == 0 { // Stats walks the cache, so not in every tick
			half := 2 * tick / ticks
			r.Backlog[half] = max(r.Backlog[half], l.store.Stats().QueueAge)
		}
	}
	return r, flush(ctx, l.players)
}

func (l *loop) write(ctx context.Context, ph phase, random *rand.Rand) error {
	player, key := l.players[random.IntN(len(l.players))], bucketKey(random.IntN(min(counters, l.Buckets)))
	if ph == queued {
		return player.Incr(key, 1)
	}
	_, err := l.store.Incr(ctx, player.Scope(), key, 1)
	return err
}
