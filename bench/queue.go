package main

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket"
)

const (
	queueClients = 200
	queueWrites  = 2000
	queueCallers = 50
	// queueRounds is few because one sample of direct writes takes about a second.
	queueRounds = 10
)

func (b *bench) queue() {
	s := b.open(b.large())
	defer s.Close()
	// The other groups read the clients at the start of the table.
	clients := clientRange(allClients-queueClients+1, queueClients)
	check(s.Acquire(b.ctx, clients...))
	q := s.NewQueue(databucket.QueueConfig{})
	keys := make([]string, queueWrites/queueClients)
	for i := range keys {
		keys[i] = bucketKey(i)
	}

	rounds := b.rounds
	b.rounds = min(rounds, queueRounds)
	b.queuedAgainstDirect(5, "2,000 queued Incrs of distinct rows", s, q, func(i int) (databucket.Scope, string) {
		return clients[i%queueClients], keys[i/queueClients]
	})
	b.queuedAgainstDirect(50, "2,000 queued Incrs of one counter", s, q, func(int) (databucket.Scope, string) {
		return databucket.Global(), "world_kills"
	})
	b.rounds = rounds
	b.queueCalls()
	b.sessionCalls()
}

// queuedAgainstDirect times increments until they have committed, and checks that each did so once.
func (b *bench) queuedAgainstDirect(target float64, path string, s *databucket.Store, q *databucket.Queue, bucket func(i int) (databucket.Scope, string)) {
	scope, key := bucket(0)
	sum := func() int64 {
		n, err := s.Incr(b.ctx, scope, key, 0)
		check(err)
		return n
	}
	want, share := sum(), int64(0)
	for i := range queueWrites {
		if other, otherKey := bucket(i); other == scope && otherKey == key {
			share++
		}
	}
	t := b.race(repeat(func() {
		for i := range queueWrites {
			scope, key := bucket(i)
			check(q.Incr(scope, key, 1))
		}
		check(q.Flush(b.ctx))
		want += share
	}), repeat(func() {
		var next atomic.Int64
		var wg sync.WaitGroup
		errs := make([]error, queueCallers)
		for caller := range errs {
			wg.Go(func() {
				for i := next.Add(1) - 1; i < queueWrites && errs[caller] == nil; i = next.Add(1) - 1 {
					scope, key := bucket(int(i))
					_, errs[caller] = s.Incr(b.ctx, scope, key, 1)
				}
			})
		}
		wg.Wait()
		check(errors.Join(errs...))
		want += share
	}))
	expect(sum() == want, "the sum of the increments")
	b.fasterBy(target, path, fmt.Sprintf("Incr from %d goroutines", queueCallers), t[0], t[1])
}

// queueCalls times the calls alone. Each client has ten counters waiting, and the
// reads are of its other buckets.
func (b *bench) queueCalls() {
	s := b.open(b.large())
	defer s.Close()
	check(s.Acquire(b.ctx, clientRange(1, zoneClients)...))
	q := s.NewQueue(databucket.QueueConfig{Delay: 10 * time.Second}) // so few samples meet a batch
	hits := randomRequests(zoneClients, bucketKey)
	counters := randomRequests(zoneClients, func(k int) string { return fmt.Sprintf("kill_count_%d", k%10) })
	t := b.race(b.storeReads(s, hits, true), func(n int) {
		for range n {
			r := counters.take()
			check(q.Incr(databucket.Client(r.client), r.key, 1))
		}
	}, func(n int) {
		for range n {
			r := hits.take()
			_, ok, err := q.Get(databucket.Client(r.client), r.key)
			expect(ok && err == nil, "a queue's read")
		}
	})
	b.atMost(10, "queued Incr", "our cached hit", t[1], t[0])
	b.atMost(2, "Queue.Get, nothing waiting for it", "our cached hit", t[2], t[0])
	check(q.Close(b.ctx))
	_, err := b.bare(b.large()).ExecContext(b.ctx, "DELETE FROM data_buckets WHERE `key` LIKE 'kill_count%'")
	check(err)
}

// sessionCalls times a tick's reads: of buckets with nothing waiting, and of
// counters that each have an increment waiting.
func (b *bench) sessionCalls() {
	s := b.open(b.large(), databucket.WithSessionQueue(databucket.QueueConfig{Delay: time.Hour}))
	defer s.Close()
	sessions := make([]*databucket.Session, 1+zoneClients) // by client id
	const waiting = 10
	for _, client := range clientRange(1, zoneClients) {
		session, err := s.Enter(b.ctx, client)
		check(err)
		for k := range waiting {
			check(session.Incr(bucketKey(k), 1))
		}
		sessions[client.ID()] = session
	}
	reads := func(from *requests) contender {
		return func(n int) {
			for range n {
				r := from.take()
				_, ok, err := sessions[r.client].Get(r.key)
				expect(ok && err == nil, "a session's read")
			}
		}
	}
	stored := randomRequests(zoneClients, func(k int) string { return bucketKey(max(k, waiting)) })
	counters := randomRequests(zoneClients, func(k int) string { return bucketKey(k % waiting) })
	t := b.race(b.storeReads(s, stored, true), reads(stored), reads(counters))
	b.atMost(2, "Session.Get", "our cached hit", t[1], t[0])
	b.atMost(noTarget, "Session.Get, an Incr waiting for it", "our cached hit", t[2], t[0])
}
