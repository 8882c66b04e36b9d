package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/databucket/databucket"
)

var (
	errNotOnce            = errors.New("a queued write was neither stored once nor reported dropped")
	errNoPrefix           = errors.New("an owner has no prefix of its queued writes")
	errQueuedWriteDropped = errors.New("a queued write was dropped for no good reason")
	errQueuedRead         = errors.New("a read through the queue is wrong")
)

// tickKeys are the buckets of a ticker's client.
var tickKeys = [...]string{"kills", "stage", "timer", "quest.a", "quest.b"}

const (
	// All the tickers of a round increment one global counter, each within its own
	// bits, so that every zone's share of the sum can be read back.
	laneBits = 15
	maxTicks = 1 << (laneBits - 1) // which leaves room for an increment that is repeated
)

// A ticker is a zone's game loop for one round. It writes through a client's
// session, and queues increments of the shared counter. It ends with its process.
type ticker struct {
	zone    *zone
	process *process
	client  databucket.Scope
	lane    int

	writes []Request // to the client, in order
	ticks  int       // each has one increment of the shared counter
	// These many were queued before a Flush that succeeded.
	flushedWrites, flushedTicks int
}

func (t *ticker) request(op, key string, value int64) Request {
	return Request{Op: op, Scope: t.client.String(), Key: key, Value: value, Held: true, Visit: t.client.String()}
}

// flush covers the session and the zone's own queue.
func (t *ticker) flush(deadline time.Duration) Request {
	q := t.request("flush", "", 0)
	q.Deadline = deadline
	return q
}

func (t *ticker) killed() bool { return t.zone.process.Load() != t.process }

func (r *round) sharedCounter() Request {
	return Request{Op: "get", Scope: "global", Key: "ticks" + r.suffix}
}

func (r *round) addTickers(ctx context.Context) error {
	for i := range r.zones {
		t := &ticker{zone: &r.zones[i], process: r.zones[i].process.Load(), client: r.newClient(), lane: i}
		if _, err := t.zone.insist(ctx, t.request("acquire", "", 0)); err != nil {
			return err
		}
		r.tickers = append(r.tickers, t)
	}
	return nil
}

// buckets is the model of a client.
type buckets map[string]int64

func (b buckets) apply(q Request) {
	switch q.Op {
	case "queue set":
		b[q.Key] = q.Value
	case "queue incr":
		b[q.Key] += q.Value
	case "queue delete":
		delete(b, q.Key)
	}
}

func (r *round) tick(t *ticker, random *rand.Rand) {
	ops := [...]string{"queue incr", "queue incr", "queue incr", "queue incr", "queue set", "queue delete"}
	count := r.sharedCounter()
	count.Op, count.Value = "queue incr", 1<<(t.lane*laneBits)
	model := buckets{}
	for ; !r.over.Load() && t.ticks < maxTicks; r.awaitTick() {
		calls := []Request{count}
		t.ticks++
		// The first key is only ever incremented, so that no later write hides a wrong one.
		for i := range 3 {
			q := t.request("queue incr", tickKeys[0], 1+random.Int64N(1e9))
			if i > 0 {
				q.Op, q.Key = ops[random.IntN(len(ops))], tickKeys[1+random.IntN(len(tickKeys)-1)]
			}
			model.apply(q)
			calls, t.writes = append(calls, q), append(t.writes, q)
		}
		read := t.request("queue get", tickKeys[random.IntN(len(tickKeys))], 0)
		var replies []Reply
		if t.process.client.Call("Zone.DoAll", append(calls, read), &replies) != nil {
			return // it was killed, and may have queued any of these
		}
		for _, reply := range replies {
			if reply.Err != "" {
				r.fail(errors.New("a queue refused a call: " + reply.Err))
			}
		}
		want, ok := model[read.Key]
		if got := replies[len(calls)]; got.Value != notCached && got != (Reply{Value: want, OK: ok}) {
			r.fail(fmt.Errorf("%w: %s %s is %+v, want %d", errQueuedRead, read.Scope, read.Key, got, want))
		}
		if random.IntN(20) == 0 && t.process.do(t.flush(4*queueDelay)).Err == "" {
			t.flushedWrites, t.flushedTicks = len(t.writes), t.ticks
		}
	}
}

// awaitTick keeps a ticker in step with the workers, so that on a slow machine the
// queues do not take all of its time. While the workers are stuck, it ticks slowly.
func (r *round) awaitTick() {
	goal := r.succeeded.Load() + workers
	for range 25 {
		time.Sleep(queueDelay / 2)
		if r.succeeded.Load() >= goal || r.over.Load() {
			return
		}
	}
}

// drain has a zone flush, and returns what it has dropped since the last time.
func (z *zone) drain(ctx context.Context, flush Request) (drops []Drop, err error) {
	// A Flush that reports a drop fails, and the next does not.
	if _, err := z.insist(ctx, flush); err != nil {
		return nil, err
	}
	err = z.process.Load().client.Call("Zone.Drops", true, &drops)
	return drops, err
}

// verifyQueues wants all the writes of a zone that lives, each once. No fault is a
// reason to drop one. Of a zone that was killed, it wants those up to some moment
// after the last Flush.
func (r *round) verifyQueues(ctx context.Context) error {
	for _, t := range r.tickers {
		if t.killed() {
			continue
		}
		drops, err := t.zone.drain(ctx, t.flush(10*time.Second))
		if err != nil {
			return err
		}
		if len(drops) > 0 {
			return fmt.Errorf("%w: %+v", errQueuedWriteDropped, drops)
		}
		t.flushedWrites, t.flushedTicks = len(t.writes), t.ticks
		if reply := t.process.do(t.request("unload", "", 0)); reply.Err != "" {
			return errors.New("a session with nothing queued could not leave: " + reply.Err)
		}
	}
	shared, err := r.zones[0].insist(ctx, r.sharedCounter())
	if err != nil {
		return err
	}
	for _, t := range r.tickers {
		ticks := int(shared.Value >> (t.lane * laneBits) & (1<<laneBits - 1))
		if ticks < t.flushedTicks || ticks > t.ticks {
			return fmt.Errorf("%w: zone %d made %d increments and flushed %d, and the counter has %d", errNotOnce, t.lane, t.ticks, t.flushedTicks, ticks)
		}
		stored, err := numbers(ctx, r.db, t.client)
		if err != nil {
			return err
		}
		writes, ok := t.prefixThatGives(stored)
		if !ok {
			violation := errNotOnce
			if t.killed() {
				violation = errNoPrefix
			}
			return fmt.Errorf("%w: %s has %v, after %d writes of which %d were flushed", violation, t.client, stored, len(t.writes), t.flushedWrites)
		}
		r.queued.Add(int64(ticks + writes))
		r.lostByKill.Add(int64(t.ticks + len(t.writes) - ticks - writes))
	}
	return nil
}

// prefixThatGives returns how many of the writes leave the client as it is stored.
func (t *ticker) prefixThatGives(stored buckets) (writes int, ok bool) {
	model := buckets{}
	for n := 0; ; n++ {
		if n >= t.flushedWrites && maps.Equal(model, stored) {
			return n, true
		}
		if n == len(t.writes) {
			return 0, false
		}
		model.apply(t.writes[n])
	}
}
