package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// A queue sends nothing until it is flushed, unless it is given a delay. It keeps what it drops.
type queue struct {
	*databucket.Queue
	t *testing.T

	mu      sync.Mutex
	dropped []string
	causes  []error
}

func (z zone) queueWith(config databucket.QueueConfig) *queue {
	q := &queue{t: z.t}
	if config.Delay == 0 {
		config.Delay = time.Hour
	}
	config.Dropped = func(scope databucket.Scope, key string, err error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.dropped, q.causes = append(q.dropped, scope.String()+" "+key), append(q.causes, err)
	}
	q.Queue = z.NewQueue(config)
	// After a failure, the store's Close must not wait a minute for what is left.
	z.t.Cleanup(func() { _ = q.Close(z.t.Context()) })
	return q
}

func (z zone) newQueue() *queue { return z.queueWith(databucket.QueueConfig{}) }

func (q *queue) set(scope databucket.Scope, key, value string, opts ...databucket.WriteOption) {
	q.t.Helper()
	must(q.t, q.Set(scope, key, value, opts...))
}

func (q *queue) incr(scope databucket.Scope, key string, delta int64, opts ...databucket.WriteOption) {
	q.t.Helper()
	must(q.t, q.Incr(scope, key, delta, opts...))
}

func (q *queue) want(scope databucket.Scope, key, want string) {
	q.t.Helper()
	value, ok, err := q.Get(scope, key)
	must(q.t, err)
	testkit.Equal(q.t, "Queue.Get "+scope.String()+" "+key, orNone(value, ok), want)
}

// tryFlush has a deadline only so that a failing test ends.
func (q *queue) tryFlush(scopes ...databucket.Scope) error {
	ctx, cancel := context.WithTimeout(q.t.Context(), 50*time.Second)
	defer cancel()
	return q.Flush(ctx, scopes...)
}

func (q *queue) flush(scopes ...databucket.Scope) {
	q.t.Helper()
	must(q.t, q.tryFlush(scopes...))
}

// takeDropped returns the writes dropped since it was last called, sorted.
func (q *queue) takeDropped() string {
	q.mu.Lock()
	defer q.mu.Unlock()
	dropped := q.dropped
	q.dropped = nil
	slices.Sort(dropped)
	return strings.Join(dropped, ", ")
}

func endedContext(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestQueueWritesEveryScopeInOneBatch(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(t *testing.T, z zone) {
		q := z.newQueue()
		z.costs(0, func() {
			for _, scope := range everyScope {
				q.set(scope, "gone", "1")
				must(t, q.Delete(scope, "GONE"))
				q.set(scope, "quest.step", "2")
				q.set(scope, "old.style", "3", databucket.Literal())
				for range 1000 {
					q.incr(scope, "kills", 1)
				}
			}
		})
		z.clock.Advance(time.Second)
		stats := z.Stats()
		testkit.Equal(t, "waiting", fmt.Sprint(stats.QueuedWrites, stats.QueueAge), "7028 1s")
		z.want(global, "kills", none)
		z.costs(5, func() { q.flush() }) // begin, receipt, lock, insert, commit
		for _, scope := range everyScope {
			z.want(scope, "gone", none)
			z.want(scope, "quest", `{"step":"2"}`)
			z.want(scope, "old.style", "3", databucket.Literal())
			z.want(scope, "kills", "1000")
		}
		stats = z.Stats()
		testkit.Equal(t, "waiting", fmt.Sprint(stats.QueuedWrites, stats.QueueAge, stats.DroppedWrites), "0 0s 0")
		testkit.Equal(t, "rows and ids", z.sql.Text("SELECT COUNT(*), MAX(id) FROM data_buckets"), "21|21")

		q.incr(global, "kills", 1)
		q.flush()
		q.set(global, "new", "1")
		q.flush()
		testkit.Equal(t, "the next id", z.sql.Text("SELECT MAX(id) FROM data_buckets"), "22")
		z.costs(0, func() { q.flush() })
	})
}

func TestQueueSendsByItself(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.queueWith(databucket.QueueConfig{Delay: time.Millisecond})
	for i := range 3 {
		q.incr(alice, "n", 1)
		testkit.Await(t, "the commit", func() bool { return z.Stats().QueuedWrites == 0 })
		testkit.Equal(t, "table", z.table(), fmt.Sprint("n|", i+1))
	}
}

func TestQueueRefusesBadInput(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.newQueue()
	is(t, q.Set(databucket.Client(0), "k", "v"), databucket.ErrInvalidScope)
	is(t, q.Set(alice, "", "v"), databucket.ErrInvalidKey, "queue set client:42")
	is(t, q.Delete(alice, strings.Repeat("k", 101)), databucket.ErrInvalidKey)
	is(t, q.Set(alice, "k", "\xff"), databucket.ErrInvalidValue)
	is(t, q.Set(alice, "a.b", strings.Repeat("v", databucket.MaxValueSize)), databucket.ErrInvalidValue)
	is(t, q.Set(alice, "a.b", strings.Repeat("\x01", databucket.MaxValueSize/6)), databucket.ErrInvalidValue)
	is(t, q.Incr(alice, "a."+strings.Repeat("k", databucket.MaxValueSize), 1), databucket.ErrInvalidValue)
	is(t, q.Incr(alice, "a.b", 1, databucket.TTL(time.Hour)), databucket.ErrInvalidExpiry)
	is(t, q.Flush(t.Context(), databucket.Scope{}), databucket.ErrInvalidScope)
	is(t, errOf2(q.Get(alice, ".")), databucket.ErrInvalidKey)
	testkit.Fails(t, q.Set(alice, "k", "v", nil), "nil")
	testkit.Fails(t, q.Delete(alice, "k", nil), "nil")
	testkit.Fails(t, z.NewQueue(databucket.QueueConfig{Limit: -1}).Set(alice, "k", "v"), "negative")
	testkit.Equal(t, "waiting", z.Stats().QueuedWrites, 0)
}

func TestQueueLogsDropsWithoutTheirValues(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	z := newZone(t, databucket.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	z.set(alice, "pin", "secret")
	q := z.NewQueue(databucket.QueueConfig{Delay: time.Hour})
	must(t, errors.Join(q.Incr(alice, "pin", 1), q.Incr(alice, "pin", 1)))
	is(t, q.Close(t.Context()), databucket.ErrNotInteger)
	testkit.Contains(t, log.String(), `scope=client:42 key=pin writes=2 error="not an integer"`)
	testkit.Equal(t, "the value is logged", strings.Contains(log.String(), "secret"), false)
}

func TestQueueGet(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "n", "10", databucket.TTL(time.Minute))
	z.set(alice, "quest.a", "1")
	z.set(alice, "cafe", "1")
	z.load(alice)
	q := z.newQueue()
	z.costs(0, func() {
		q.want(alice, "n", "10")
		q.incr(alice, "N", 5)
		q.want(alice, "n", "15")
		q.incr(alice, "n", 1)
		q.want(alice, "n", "16")
		q.incr(alice, "quest.b", 2)
		must(t, q.Delete(alice, "quest.a"))
		q.want(alice, "quest", `{"b":"2"}`)
		is(t, errOf2(q.Get(alice, "n", databucket.Fresh())), databucket.ErrNotCached)

		// Without the row, only a write that overwrites it gives an answer.
		for _, scope := range []databucket.Scope{global, bob} {
			q.incr(scope, "n", 1)
			is(t, errOf2(q.Get(scope, "n")), databucket.ErrNotCached)
			q.set(scope, "n", "7")
			q.incr(scope, "n", 1)
			q.want(scope, "n", "8")
		}

		q.set(alice, "café", "2")
		is(t, errOf2(q.Get(alice, "cafe")), databucket.ErrNotCached)
		q.want(alice, "other", none)
	})
	z.outside(alice, "n", "100")
	z.refresh()
	q.want(alice, "n", "106")
	z.clock.Advance(time.Hour)
	q.want(alice, "n", none)
}

func TestQueueIncrementsKeepTheirOwnTime(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.incr(global, "daily", 10, 10, databucket.TTL(time.Minute))
	q := z.newQueue()
	q.incr(global, "daily", 1, databucket.TTL(time.Hour))
	z.clock.Advance(61 * time.Second)
	q.incr(global, "daily", 2, databucket.TTL(time.Hour))
	z.clock.Advance(time.Second)
	q.incr(global, "daily", 3, databucket.TTL(time.Hour))
	z.clock.Advance(time.Minute)
	q.flush()
	z.want(global, "daily", "5")
	z.expires(global, "daily", 3661)
}

func TestQueueDropsOnlyWhatCannotCommit(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "text", "abc")
	z.set(alice, "full", fmt.Sprint(math.MaxInt64-2))
	q := z.newQueue()
	q.incr(alice, "text", 1)
	q.incr(alice, "text", 1)
	q.set(alice, "text.path", "1")
	for range 3 {
		q.incr(alice, "full", 1)
	}
	q.incr(alice, "full", -7)
	q.incr(alice, "n", 1)
	q.incr(bob, "n", 1)
	q.flush(bob)
	testkit.Equal(t, "waiting", z.Stats().QueuedWrites, 8)

	err := q.tryFlush()
	is(t, err, databucket.ErrNotInteger, "4 writes dropped", `client:42 "text"`)
	is(t, err, databucket.ErrPathConflict)
	is(t, err, databucket.ErrInvalidValue, "overflows")
	testkit.Equal(t, "dropped", q.takeDropped(), "client:42 full, client:42 text, client:42 text, client:42 text.path")
	testkit.Equal(t, "table", z.table(), "full|9223372036854775800\nn|1\nn|1\ntext|abc")
	testkit.Equal(t, "DroppedWrites", z.Stats().DroppedWrites, 4)
	q.flush()
}

func TestQueueKeepsADropForTheFlushThatCoversIt(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "text", "abc")
	q := z.queueWith(databucket.QueueConfig{Delay: time.Millisecond})
	q.incr(alice, "text", 1)
	testkit.Await(t, "the drop", func() bool { return z.Stats().DroppedWrites == 1 })
	q.flush(bob)
	is(t, q.tryFlush(alice), databucket.ErrNotInteger, "1 write dropped")
	q.flush(alice)
}

func TestQueueLimit(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.queueWith(databucket.QueueConfig{Limit: 3})
	z.tap.SetDown(true)
	fill := func() {
		q.incr(alice, "n", 1)
		q.incr(alice, "quest.a", 1)
		q.incr(global, "n", 1)
		is(t, q.Incr(alice, "quest.b", 1), databucket.ErrQueueFull)
		is(t, q.Delete(bob, "n"), databucket.ErrQueueFull)
	}
	fill()
	is(t, q.Flush(endedContext(t)), context.Canceled, "3 writes still waiting")
	for range 9999 {
		fill()
	}
	z.tap.SetDown(false)
	q.flush()
	testkit.Equal(t, "table", z.table(), "n|10000\nn|10000\n"+`quest|{"a":"10000"}`)
	fill()
}

func TestQueueTakesTheLargestLimitAndValue(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.queueWith(databucket.QueueConfig{Limit: math.MaxInt})
	q.incr(alice, "n", 1)
	z.clock.Advance(time.Second)
	q.incr(alice, "n", 1)
	largest := strings.Repeat("v", databucket.MaxValueSize-len(`{"b":""}`))
	q.set(alice, "a.b", largest)
	q.flush()
	z.want(alice, "n", "2")
	z.want(alice, "a.b", largest)
}

func TestFlushOfAClientCoversEachWriteOfItsBots(t *testing.T) {
	t.Parallel()
	z, bot := newZone(t), databucket.Bot(1)
	must(t, z.Acquire(t.Context(), alice, bob))
	must(t, z.LoadBots(t.Context(), alice.ID(), 1))
	q := z.newQueue()
	q.set(bot, "text", "abc", databucket.Unheld())
	q.flush(alice)
	testkit.Equal(t, "table", z.table(), "text|abc")

	q.incr(bot, "n", 1)
	must(t, z.LoadBots(t.Context(), bob.ID(), 1))
	q.incr(bot, "n", 1)
	q.flush(alice)
	testkit.Equal(t, "table", z.table(), "n|2\ntext|abc")

	q = z.queueWith(databucket.QueueConfig{Delay: time.Millisecond})
	q.incr(bot, "text", 1, databucket.Unheld())
	testkit.Await(t, "the drop", func() bool { return z.Stats().DroppedWrites == 1 })
	q.flush(alice)
	is(t, q.tryFlush(bob), databucket.ErrNotInteger, "1 write dropped")
}

func TestCloseDoesNotWaitForEverForDropped(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "text", "abc")
	called, proceed := make(chan string, 2), make(chan struct{})
	q := z.NewQueue(databucket.QueueConfig{Delay: time.Hour, Dropped: func(_ databucket.Scope, key string, _ error) {
		called <- key
		<-proceed
	}})
	must(t, q.Incr(alice, "text", 1))
	is(t, q.Flush(endedContext(t)), context.Canceled)
	testkit.Equal(t, "dropped", <-called, "text")
	must(t, q.Incr(alice, "n", 1))
	err := q.Close(endedContext(t))
	is(t, err, context.Canceled, "2 writes left", "Dropped has not returned")
	is(t, err, databucket.ErrClosed)
	close(proceed)
	must(t, q.Close(t.Context()))
	testkit.Equal(t, "dropped", <-called, "n")
}

func TestQueueClose(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.newQueue()
	q.incr(alice, "n", 1)
	must(t, q.Close(t.Context()))
	must(t, q.Close(endedContext(t)))
	testkit.Equal(t, "table", z.table(), "n|1")
	is(t, q.Incr(alice, "n", 1), databucket.ErrClosed)
	is(t, errOf2(q.Get(alice, "n")), databucket.ErrClosed)
	is(t, q.Flush(t.Context()), databucket.ErrClosed)

	q = z.newQueue()
	z.tap.SetDown(true)
	q.incr(alice, "n", 1)
	is(t, q.Flush(endedContext(t)), context.Canceled)
	q.incr(alice, "n", 1)
	err := q.Close(endedContext(t))
	is(t, err, context.Canceled, "2 writes dropped")
	is(t, err, databucket.ErrClosed)
	testkit.Equal(t, "dropped", q.takeDropped(), "client:42 n, client:42 n")
	z.tap.SetDown(false)
	testkit.Equal(t, "table", z.table(), "n|1")
}

func TestClosingTheStoreFlushesItsQueues(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	first, second := z.newQueue(), z.newQueue()
	first.incr(alice, "n", 1)
	second.incr(alice, "n", 2)
	must(t, z.Close())
	testkit.Equal(t, "table", z.table(), "n|3")
	is(t, first.Incr(alice, "n", 1), databucket.ErrClosed)
	is(t, z.newQueue().Incr(alice, "n", 1), databucket.ErrClosed)

	z = openZone(t, z.sql.DSN, databucket.WithTimeout(2*time.Second))
	z.newQueue().incr(alice, "n", 1)
	z.tap.SetDown(true)
	is(t, z.Close(), context.DeadlineExceeded, "1 write dropped", "the last failure was")
}

func TestDirectCallsComeAfterWhatIsQueued(t *testing.T) {
	t.Parallel()
	for _, conns := range []int{1, 4} {
		z, ctx := newZone(t, databucket.WithMaxConns(conns)), t.Context()
		q := z.newQueue()
		turnIn := func(tx *databucket.Tx, scope databucket.Scope) error {
			had, err := tx.Delete(scope, "k")
			if err == nil && !had {
				err = errors.New("the queued write is not there")
			}
			return err
		}
		for _, scope := range []databucket.Scope{global, alice} {
			for i, c := range []struct {
				call func() error
				want string
			}{
				{func() error { return z.Set(ctx, scope, "k", "2") }, "2"},
				{func() error { return errOf(z.Incr(ctx, scope, "k", 5)) }, "6"},
				{func() error { return errOf(z.SetIfAbsent(ctx, scope, "k", "2")) }, "1"},
				{func() error { return errOf(z.CompareAndSwap(ctx, scope, "k", "1", "2")) }, "2"},
				{func() error { return z.SetMany(ctx, scope, map[string]string{"k": "2"}) }, "2"},
				{func() error {
					return databucket.Key[int]("k").Update(ctx, z.Store, scope, func(n *int) error { *n *= 3; return nil })
				}, "3"},
				{func() error {
					return errOf(z.Restore(ctx, []databucket.Bucket{{Scope: scope, Key: "k", Value: "2"}}, true))
				}, "2"},
				{func() error { return errOf(z.Delete(ctx, scope, "k")) }, none},
				{func() error { return errOf2(z.Take(ctx, scope, "k")) }, none},
				{func() error { return errOf(z.DeletePrefix(ctx, scope, "k")) }, none},
				{func() error { return z.Replace(ctx, scope, nil) }, none},
				{func() error { return z.Transact(ctx, func(tx *databucket.Tx) error { return turnIn(tx, scope) }) }, none},
				{func() error {
					return errOf(z.Once(ctx, bob, "done"+scope.String(), func(tx *databucket.Tx) error { return turnIn(tx, scope) }))
				}, none},
			} {
				must(t, errOf(z.Delete(ctx, scope, "k")))
				q.set(scope, "k", "1")
				must(t, c.call())
				q.flush()
				value, ok, err := z.Get(ctx, scope, "k", databucket.Fresh())
				must(t, err)
				testkit.Equal(t, fmt.Sprint(scope, " after call ", i), orNone(value, ok), c.want)
			}
		}
	}
}

func TestFlushOfAClientCoversItsBotsWithoutAcquire(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	must(t, z.LoadBots(t.Context(), alice.ID(), 1))
	q := z.newQueue()
	q.set(databucket.Bot(1), "before", "1")
	q.flush(alice)
	testkit.Equal(t, "table", z.table(), "before|1")
	q.set(databucket.Bot(1), "later", "1")
	z.Unload(alice)
	q.flush(alice)
	testkit.Equal(t, "table", z.table(), "before|1\nlater|1")
}

func TestAClosedStoresForkTakesNoQueuedWrite(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.fork() // which keeps the pool open
	must(t, z.Close())
	late := z.Fork()
	is(t, late.NewQueue(databucket.QueueConfig{}).Incr(alice, "n", 1), databucket.ErrClosed)
	is(t, errOf(late.Enter(t.Context(), alice)), databucket.ErrClosed)
}

func TestAWaitingWriteKeepsItsRowsExpiryThroughAPurge(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for _, purger := range []zone{z, openZone(t, z.sql.DSN, databucket.WithClock(z.clock.Now))} {
		z.set(alice, "daily", `{"kills":"1"}`, databucket.TTL(time.Minute))
		z.load(alice)
		q := z.newQueue()
		q.incr(alice, "daily.kills", 1)
		z.clock.Advance(time.Hour)
		must(t, errOf(purger.Purge(t.Context())))
		z.refresh()
		q.want(alice, "daily.kills", none)
		q.flush()
		z.want(alice, "daily.kills", none, databucket.Fresh())
	}
}

func TestForksSendOneBatch(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	var queues []*queue
	for id := range uint64(20) {
		fork, client := z.fork(), databucket.Client(id+1)
		fork.acquire(client)
		queues = append(queues, fork.newQueue())
		queues[id].incr(client, "n", 1)
	}
	before := len(z.tap.Sent())
	z.EndDelay(time.Hour)
	testkit.Await(t, "the commit", func() bool { return z.sql.Text("SELECT COUNT(*) FROM data_buckets") == "20" })
	testkit.Equal(t, "commits", strings.Count(strings.Join(z.tap.Sent()[before:], " "), "COMMIT"), 1)
}

func TestTickingCountersOutlastAnHoursOutage(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.queueWith(databucket.QueueConfig{Limit: 200}) // the default, for each 500 counters
	z.tap.SetDown(true)
	for range 3600 {
		q.incrEach(10)
		z.clock.Advance(time.Second)
	}
	z.tap.SetDown(false)
	q.flush()
	testkit.Equal(t, "values", z.sql.Text("SELECT DISTINCT value FROM data_buckets"), "3600")
}

func TestAStoresQueuesAndSessionsKeepOneOrder(t *testing.T) {
	t.Parallel()
	z := newZone(t, unhurried)
	s, first, second := z.enter(alice), z.newQueue(), z.newQueue()
	for i, send := range []func(){
		func() { first.flush() }, func() { second.flush(alice) }, func() { must(t, s.Flush(t.Context())) }, func() { z.set(alice, "other", "1") },
	} {
		second.incr(alice, "k", 1000)
		must(t, s.Set("k", "1"))
		first.incr(alice, "k", 10)
		second.set(alice, "k", strconv.Itoa(i))
		must(t, s.Incr("k", 100))
		want := strconv.Itoa(100 + i)
		first.want(alice, "k", want)
		wantIn(t, s, "k", want)
		send()
		z.want(alice, "k", want, databucket.Fresh())
	}
}

func TestEachQueueOfAStoreHasItsOwnLimitDropsAndEnd(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "text", "abc")
	z.load(alice)
	small, other := z.queueWith(databucket.QueueConfig{Limit: 1}), z.newQueue()
	other.incr(alice, "text", 1)
	small.incr(alice, "n", 1)
	is(t, small.Incr(bob, "n", 1), databucket.ErrQueueFull)
	small.flush()
	is(t, other.tryFlush(), databucket.ErrNotInteger, "1 write dropped")
	testkit.Equal(t, "dropped", small.takeDropped()+"; "+other.takeDropped(), "; client:42 text")

	// One gives up while their common batch is on its way.
	small.incr(alice, "n", 10)
	other.incr(alice, "n", 100)
	finish := held(t, z.tap.HoldRequest("UPDATE data_buckets"), func() error { return other.tryFlush() })
	other.want(alice, "n", "111")
	is(t, small.Close(endedContext(t)), databucket.ErrClosed, "1 write dropped")
	other.want(alice, "n", "101")
	testkit.Equal(t, "waiting", z.Stats().QueuedWrites, 1)
	must(t, errors.Join(z.CheckInvariants(), finish()))
	z.want(alice, "n", "101", databucket.Fresh())
	testkit.Equal(t, "dropped", small.takeDropped()+"; "+other.takeDropped(), "client:42 n; ")
}
