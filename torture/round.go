package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket"
)

const (
	workers = 8
	// A calm zone must never time out; under faults, timeouts are the point.
	calmTimeout   = time.Minute
	faultyTimeout = 500 * time.Millisecond
)

// A tally is what a phase has done.
type tally struct {
	checked                                          int // calls that porcupine found linearizable
	invariants, handOvers, unknown, failed, compared atomic.Int64
	queued, lostByKill                               atomic.Int64 // queued writes that were stored, and those that died with their zone
	cppInserts                                       atomic.Int64
	faults                                           map[string]int
	faultCount                                       int
}

func (t *tally) String() string {
	text := fmt.Sprintf("%d operations linearizable, %d transactions and batches, %d hand-overs, %d cached values equal to the table, %d queued writes stored once, %d INSERTs of a C++ zone",
		t.checked, t.invariants.Load(), t.handOvers.Load(), t.compared.Load(), t.queued.Load(), t.cppInserts.Load())
	if t.faults == nil {
		return "no faults: " + text
	}
	return fmt.Sprintf("%d faults %v: %s, %d queued writes lost with killed zones and none out of order, %d unknown outcomes, %d plain failures",
		t.faultCount, t.faults, text, t.lostByKill.Load(), t.unknown.Load(), t.failed.Load())
}

func (w *world) checkCalm(ctx context.Context) (string, error) { return w.phase(ctx, nil) }

func (w *world) checkFaults(ctx context.Context) (string, error) { return w.phase(ctx, faults) }

// phase plays rounds until it has its faults or, with no kinds of them, its operations.
func (w *world) phase(ctx context.Context, kinds []fault) (string, error) {
	t, timeout, faulty := new(tally), calmTimeout, len(kinds) > 0
	if faulty {
		timeout, t.faults = faultyTimeout, map[string]int{}
	}
	if err := w.startZones(ctx, timeout); err != nil {
		return "", err
	}
	var deck []fault
	for start := time.Now(); w.wantsMore(t, faulty, start); {
		w.progress("%s", t)
		w.rounds++
		if w.rounds%5 == 2 {
			if err := w.toggleTriggers(ctx); err != nil {
				return "", err
			}
		}
		r := &round{world: w, tally: t, history: newHistory(), faulty: faulty, suffix: strconv.Itoa(w.rounds)}
		f := fault{name: "no fault"}
		err := r.play(ctx, func(ctx context.Context) error {
			if !faulty {
				return r.await(ctx, 2000)
			}
			if len(deck) == 0 {
				deck = w.shuffled(kinds)
			}
			f, deck = deck[0], deck[1:]
			t.faults[f.name]++
			t.faultCount++
			return errors.Join(r.await(ctx, 50), f.inject(ctx, r), r.await(ctx, 100))
		})
		if err != nil {
			return "", fmt.Errorf("round %d (%s): %w", w.rounds, f.name, err)
		}
	}
	return t.String(), nil
}

func (w *world) wantsMore(t *tally, faulty bool, start time.Time) bool {
	switch {
	case !faulty:
		return t.checked < w.operations
	case w.duration > 0:
		return time.Since(start) < w.duration
	}
	return t.faultCount < w.faults
}

// A round has buckets of its own, which keeps each history short.
type round struct {
	*world
	*tally
	history *history
	faulty  bool
	suffix  string
	tickers []*ticker

	over      atomic.Bool
	succeeded atomic.Int64
	impatient atomic.Bool // until a call has been cut short by its context
	fail      context.CancelCauseFunc
}

// resident is a client that every zone has loaded, against the rules, so that
// atomic operations meet stale caches.
func (r *round) resident() string { return databucket.Client(uint64(1000 + 2*r.rounds)).String() }

func (r *round) traveller() string { return databucket.Client(uint64(1001 + 2*r.rounds)).String() }

// hotBuckets have "fresh" for a read where a cache may lag.
func (r *round) hotBuckets() []Request {
	return []Request{
		{Op: "get", Scope: "global", Key: "a" + r.suffix}, {Op: "get", Scope: "global", Key: "b" + r.suffix},
		{Op: "get", Scope: "npc:" + r.suffix, Key: "k"}, {Op: "get", Scope: "account:" + r.suffix, Key: "k"},
		{Op: "get", Scope: "account:" + r.suffix, Key: "row.x"}, {Op: "get", Scope: "account:" + r.suffix, Key: "row.y"},
		{Op: "fresh", Scope: r.resident(), Key: "a"}, {Op: "fresh", Scope: r.resident(), Key: "b"},
	}
}

// play runs the workers for as long as during takes, and then checks.
func (r *round) play(ctx context.Context, during func(context.Context) error) error {
	ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	if err := r.everyZone(ctx, "load"); err != nil {
		return err
	}
	if err := r.addTickers(ctx); err != nil {
		return err
	}
	var wg sync.WaitGroup
	stream := func(i uint64) *rand.Rand { return rand.New(rand.NewPCG(r.seed, uint64(r.rounds)<<8|i)) }
	for i := range uint64(workers) {
		wg.Go(func() { r.work(stream(i)) })
	}
	wg.Go(func() { r.travel(stream(workers)) })
	wg.Go(func() { r.playCpp(ctx) })
	for i, t := range r.tickers {
		wg.Go(func() { r.tick(t, stream(workers+1+uint64(i))) })
	}
	err := during(ctx)
	r.over.Store(true)
	wg.Wait()
	if err != nil || ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	return errors.Join(r.verify(ctx), r.everyZone(ctx, "unload"))
}

// everyZone loads or unloads the resident and the traders.
func (r *round) everyZone(ctx context.Context, op string) error {
	for i := range r.zones {
		for _, scope := range r.residents() {
			if _, err := r.zones[i].insist(ctx, Request{Op: op, Scope: scope}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *round) residents() []string {
	scopes := []string{r.resident()}
	for i := range traders {
		scopes = append(scopes, trader(i).String())
	}
	return scopes
}

// await returns after n more calls have succeeded. A slow machine may take as long
// as it needs, if the calls keep coming.
func (r *round) await(ctx context.Context, n int64) error {
	for goal := r.succeeded.Load() + n; r.succeeded.Load() < goal; {
		step := min(goal, r.succeeded.Load()+50)
		err := eventually(ctx, func() error {
			if r.succeeded.Load() < step {
				return errors.New("the zones make no progress")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// note counts a reply, and reports whether its call succeeded.
func (r *round) note(reply Reply) bool {
	switch {
	case reply.Err == "":
		r.succeeded.Add(1)
		return true
	case !r.faulty:
		r.fail(errors.New("with no fault: " + reply.Err))
	case reply.Unknown:
		r.unknown.Add(1)
	default:
		r.failed.Add(1)
	}
	time.Sleep(20 * time.Millisecond)
	return false
}

// mixed turns a read into a random operation on its bucket.
func mixed(random *rand.Rand, q Request, seen int64) Request {
	ops := [...]string{q.Op, q.Op, q.Op, q.Op, q.Op, "set", "incr", "incr", "claim", "swap", "take", "delete"}
	// Values are all but unique, so that a repeated or lost write shows.
	q.Op, q.Value, q.Old = ops[random.IntN(len(ops))], 1+random.Int64N(1e9), seen
	return q
}

func (r *round) work(random *rand.Rand) {
	buckets := r.hotBuckets()
	seen := make([]int64, len(buckets))
	for !r.over.Load() {
		p := r.zones[random.IntN(zoneCount)].process.Load()
		var deadline time.Duration
		if r.impatient.Load() {
			// A cluster's write is in doubt only once it reaches COMMIT, which on
			// a busy machine takes far longer than one statement.
			longest := 3 * time.Millisecond << random.IntN(7)
			deadline = 1 + time.Duration(random.Int64N(int64(longest)))
		}
		var reply Reply
		if i := random.IntN(len(buckets) + 1); i < len(buckets) {
			q := mixed(random, buckets[i], seen[i])
			q.Deadline = deadline
			reply = r.history.call(p, q)
			seen[i] = reply.Value
		} else {
			reply = r.invariant(p, random, deadline)
		}
		if !r.note(reply) && deadline > 0 && reply.Unknown {
			r.impatient.Store(false)
		}
	}
}

// invariant makes one of the calls that a sum or an equality checks.
func (r *round) invariant(p *process, random *rand.Rand, deadline time.Duration) Reply {
	q := Request{Scope: "global", Value: 1 + random.Int64N(40), Deadline: deadline}
	q.Op = [...]string{"incr", "transfer", "transfer", "audit", "set pair", "get pair"}[random.IntN(6)]
	if random.IntN(20) == 0 {
		q.Op = "purge"
	}
	switch q.Op {
	case "incr":
		q.Key = "counter"
	case "transfer":
		from := random.IntN(traders)
		q.Scope, q.Other = trader(from).String(), trader((from+1+random.IntN(traders-1))%traders).String()
	default:
		q.Key, q.Other = "left", "right"
	}
	reply := p.do(q)
	switch {
	case q.Op == "incr" && reply.Unknown:
		r.maybeCounted.Add(q.Value)
	case reply.Err != "":
	case q.Op == "incr":
		r.counted.Add(q.Value)
	case q.Op == "audit" && reply.Value != allGold:
		r.fail(fmt.Errorf("a transaction saw %d gold of %d", reply.Value, allGold))
	case q.Op == "get pair" && !reply.OK:
		r.fail(errors.New("GetMany saw half of a SetMany"))
	default:
		r.invariants.Add(1)
	}
	return reply
}

// travel hands a client from zone to zone, each time once its calls have
// returned. In each, two goroutines use it at once, reading from the cache.
func (r *round) travel(random *rand.Rand) {
	// A write of unknown outcome may land after the next zone's Load. The
	// guarantee excepts that, so from then on its row is read fresh.
	var inDoubt [2]atomic.Bool
	keys := [...]string{"k", "row.x"}
	for !r.over.Load() {
		p := r.zones[random.IntN(zoneCount)].process.Load()
		reads := [...]string{"get", "get"}
		for i := range reads {
			if inDoubt[i].Load() {
				reads[i] = "fresh"
			}
		}
		if r.note(p.do(Request{Op: "load", Scope: r.traveller()})) {
			var wg sync.WaitGroup
			for range 2 {
				own := rand.New(rand.NewPCG(random.Uint64(), 0))
				wg.Go(func() {
					var reply Reply
					for n, ok := 0, true; n < 10 && ok; n++ {
						i := own.IntN(len(keys))
						reply = r.history.call(p, mixed(own, Request{Op: reads[i], Scope: r.traveller(), Key: keys[i]}, reply.Value))
						if ok = r.note(reply); reply.Unknown {
							inDoubt[i].Store(true)
						}
					}
				})
			}
			wg.Wait()
			r.handOvers.Add(1)
		}
		p.do(Request{Op: "unload", Scope: r.traveller()})
	}
}
