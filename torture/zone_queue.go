package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/databucket/databucket"
)

// queueDelay is short, so that a batch is under way when most faults strike.
const queueDelay = 8 * time.Millisecond

// A Drop is one call of a queue's Dropped.
type Drop struct {
	Scope, Key, Err string
	NotOwner        bool
}

// queues is the part of a zone process that queues.
type queues struct {
	queue *databucket.Queue
	slow  *databucket.Queue // the same one, unless the flaw is twoQueues

	mu    sync.Mutex
	drops []Drop
}

func (g *game) queueConfig(delay time.Duration) databucket.QueueConfig {
	return databucket.QueueConfig{Delay: delay, Dropped: func(scope databucket.Scope, key string, err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.flaw != silentDrops {
			g.drops = append(g.drops, Drop{scope.String(), key, err.Error(), errors.Is(err, databucket.ErrNotOwner)})
		}
	}}
}

func (g *game) openQueues() {
	g.queue = g.store.NewQueue(g.queueConfig(queueDelay))
	g.slow = g.queue
	if g.flaw == twoQueues {
		g.slow = g.store.Fork().NewQueue(g.queueConfig(time.Hour)) // the queues of one store keep their order
	}
}

func (g *game) flush(ctx context.Context) error {
	return errors.Join(g.queue.Flush(ctx), g.slow.Flush(ctx))
}

// Drops returns the writes that were dropped since its last call.
func (z *Zone) Drops(_ bool, drops *[]Drop) error {
	g := z.open.Load()
	g.mu.Lock()
	defer g.mu.Unlock()
	*drops, g.drops = g.drops, nil
	return nil
}

// DoAll makes several calls in order, as one tick does.
func (z *Zone) DoAll(requests []Request, replies *[]Reply) error {
	*replies = make([]Reply, len(requests))
	for i, q := range requests {
		if err := z.Do(q, &(*replies)[i]); err != nil {
			return err
		}
	}
	return nil
}

func (g *game) doQueued(ctx context.Context, scope databucket.Scope, q Request) (n int64, ok bool, err error) {
	q.Held = q.Held && g.flaw != queueUnheld
	queue, o := g.queue, q.options()
	if q.Key == tickKeys[0] {
		queue = g.slow
	}
	switch q.Op {
	case "queue set":
		err = queue.Set(scope, q.Key, strconv.FormatInt(q.Value, 10), o.write...)
	case "queue incr":
		if g.flaw == queueRepeats && scope == databucket.Global() && rand.IntN(10) == 0 {
			q.Value *= 2
		}
		err = queue.Incr(scope, q.Key, q.Value, o.write...)
	case "queue delete":
		err = queue.Delete(scope, q.Key, o.delete...)
	case "queue get":
		return orNotCached(number(queue.Get(scope, q.Key)))
	case "flush":
		err = g.flush(ctx)
	}
	return n, ok, err
}

// notCached is the value of a "queue get" that the zone cannot answer.
const notCached = -1

func orNotCached(n int64, ok bool, err error) (int64, bool, error) {
	if errors.Is(err, databucket.ErrNotCached) {
		return notCached, false, nil
	}
	return n, ok, err
}
