package main

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/databucket/databucket"
)

// incrEach queues an increment of each scope's counter.
func incrEach(q *databucket.Queue, scopes []databucket.Scope) error {
	for _, scope := range scopes {
		if err := q.Incr(scope, counter, 1); err != nil {
			return err
		}
	}
	return nil
}

// busyForks times calls that wait, while the queues of 100 forks tick on their pool.
func (r *remote) busyForks() {
	const zones, each = 100, 5
	r.addCounters("character_id", zones*each)
	first := r.open()
	forks, queues := make([]*databucket.Store, zones), make([]*databucket.Queue, zones)
	for i := range forks {
		forks[i] = first.Fork()
		queues[i] = forks[i].NewQueue(databucket.QueueConfig{})
	}
	r.stores = append(r.stores, forks...)
	players := clientRange(1, zones*each)
	for wave := 0; wave < zones; wave += 20 { // few enough at once to end within the timeout
		check(together(20, func(i int) error { return forks[wave+i].Acquire(r.ctx, players[(wave+i)*each:][:each]...) }))
	}

	stop := r.tick(zones, func(i int) error { return incrEach(queues[i], players[i*each:][:each]) })
	r.sleep(2 * time.Second)
	gets := r.sample(4*time.Second, func(i int) error {
		_, _, err := forks[i%zones].Get(r.ctx, databucket.Global(), "event")
		return err
	})
	acquires := r.sample(6*time.Second, func(i int) error { return forks[i%zones].Acquire(r.ctx, databucket.Client(uint64(1000+i))) })
	stop()
	r.inTrips(3, "100 forks tick: global Get, 9 in 10", 90, gets)
	r.inTrips(8, "100 forks tick: Acquire, 9 in 10", 90, acquires)
}

// oneHotCounter has 100 processes queue the same global counter in every tick.
func (r *remote) oneHotCounter() {
	const processes = 100
	stores, queues := r.openMany(processes), make([]*databucket.Queue, processes)
	for i, s := range stores {
		queues[i] = s.NewQueue(databucket.QueueConfig{})
	}
	var accepted atomic.Int64
	stop := r.tick(processes, func(i int) error {
		accepted.Add(1)
		return queues[i].Incr(databucket.Global(), counter, 1)
	})
	var behind time.Duration
	r.sample(20*time.Second, func(int) error {
		for _, s := range stores {
			behind = max(behind, s.Stats().QueueAge)
		}
		return nil
	})
	stop()
	check(r.closeStores())
	r.amount(4000, "100 processes, one counter: behind", float64(behind.Milliseconds()), "ms")
	r.dropped("100 processes, one counter: dropped", int(accepted.Load()))
}

func (r *remote) dropped(path string, accepted int) {
	stored := r.stored()
	expect(stored <= accepted, "an increment was stored twice")
	r.amount(0, path, float64(accepted-stored), "increments")
}

// sharedCounters times a player's Flush, while three zones queue the same 100 NPCs' counters.
func (r *remote) sharedCounters() {
	const zones, shared = 3, 100
	r.addCounters("npc_id", shared)
	r.addCounters("character_id", zones)
	npcs := make([]databucket.Scope, shared)
	for i := range npcs {
		npcs[i] = databucket.NPC(uint32(i + 1))
	}
	var queues []*databucket.Queue
	var players []databucket.Scope
	for i, s := range r.openMany(zones) {
		queues, players = append(queues, s.NewQueue(databucket.QueueConfig{})), append(players, r.enter(s, i+1, 1)...)
	}
	stop := r.tick(zones, func(i int) error {
		return errors.Join(incrEach(queues[i], npcs), queues[i].Incr(players[i], counter, 1))
	})
	r.sleep(time.Second)
	flushes := r.sample(12*time.Second, func(i int) error {
		q, player := queues[i%zones], players[i%zones]
		return errors.Join(q.Incr(player, counter, 1), q.Flush(r.ctx, player))
	})
	stop()
	r.inTrips(30, "shared NPC counters: slowest Flush", 100, flushes)
}

// transactions counts the trips of a held player's transactions, with nothing else
// going on. The quickest of a few has the least noise in it.
func (r *remote) transactions() {
	const tries = 5
	r.addCounters("character_id", 1)
	s := r.open()
	player := r.enter(s, 1, 1)[0]
	r.inTrips(7, "Once that pays one Incr", 0, timeEach(tries, func(i int) {
		ran, err := s.Once(r.ctx, player, fmt.Sprint("reward_", i), func(tx *databucket.Tx) error {
			_, err := tx.Incr(player, counter, 1)
			return err
		})
		check(err)
		expect(ran, "a new reward")
	}))
	expect(r.stored() == tries, "the rewards")

	tenSets := func(from int, value string) {
		check(s.Transact(r.ctx, func(tx *databucket.Tx) (err error) {
			for k := range 10 {
				err = errors.Join(err, tx.Set(player, bucketKey(from+k), value))
			}
			return err
		}))
	}
	r.inTrips(6, "a transaction of ten Sets that create", 0, timeEach(tries, func(i int) { tenSets(10*i, "new") }))
	r.inTrips(6, "a transaction of ten Sets that rewrite", 0, timeEach(tries, func(i int) { tenSets(10*i, "changed") }))
}

// lockedOwners closes a store just after another program has let go of its players' rows.
func (r *remote) lockedOwners() {
	const owners = 600
	r.addCounters("character_id", owners)
	s := r.open()
	players, q := r.enter(s, 1, owners), s.NewQueue(databucket.QueueConfig{})
	lock, err := r.direct.BeginTx(r.ctx, nil)
	check(err)
	_, err = lock.ExecContext(r.ctx, "SELECT id FROM data_buckets FORCE INDEX (PRIMARY) FOR UPDATE")
	check(errors.Join(err, incrEach(q, players)))
	r.sleep(20 * time.Second)
	check(errors.Join(lock.Rollback(), r.closeStores()))
	r.dropped("600 owners locked for 20 s: dropped", owners)
}

// flushingCrowd has every player Flush at once, as when a zone shuts down. The
// CPU time is this process's, and so includes the proxy's.
func (r *remote) flushingCrowd() {
	const few, many = 1000, 10_000
	r.addCounters("character_id", many)
	s := r.open()
	players, q := r.enter(s, 1, many), s.NewQueue(databucket.QueueConfig{})
	var slowest time.Duration
	accepted := 0
	flush := func(n int) time.Duration {
		before := cpuTime()
		check(incrEach(q, players[:n]))
		accepted += n
		stop := r.tick(1, func(int) error {
			began := time.Now()
			err := q.Incr(players[0], counter, 1)
			slowest = max(slowest, time.Since(began))
			if err == nil {
				accepted++
			} else if !errors.Is(err, databucket.ErrQueueFull) { // the crowd is just as large as the limit
				return err
			}
			return nil
		})
		err := together(n, func(i int) error { return q.Flush(r.ctx, players[i]) })
		stop()
		check(errors.Join(err, q.Flush(r.ctx)))
		return cpuTime() - before
	}
	base := percentile(50, []time.Duration{flush(few), flush(few), flush(few)})
	// Ten times would be exactly linear.
	r.amount(15, "10,000 Flushes at once: CPU", float64(flush(many))/float64(base), "× that of 1,000")
	r.amount(float64(tickTime.Milliseconds()), "10,000 Flushes at once: slowest Incr", float64(slowest.Milliseconds()), "ms")
	expect(r.stored() == accepted, "the sum of the increments")
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// outage finds how long a queue takes increments while the database is gone, by
// a clock that skips from second to second.
func (r *remote) outage() {
	const counters, wanted = 500, 3600
	r.addCounters("character_id", counters)
	var seconds atomic.Int64
	began := time.Now()
	s := r.open(databucket.WithClock(func() time.Time { return began.Add(time.Duration(seconds.Load()) * time.Second) }))
	players, q := r.enter(s, 1, counters), s.NewQueue(databucket.QueueConfig{})
	check(r.proxy.Close())
	for ; seconds.Load() < wanted; seconds.Add(1) {
		err := incrEach(q, players)
		if errors.Is(err, databucket.ErrQueueFull) {
			break
		}
		check(err)
	}
	r.results = append(r.results, result{
		path: "500 counters in an outage: room for", value: float64(seconds.Load()), limit: wanted, unit: " s", floor: true,
	})
}
