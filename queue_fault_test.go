package databucket_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/migrations"
)

// incrEach queues one increment of n for each of the clients from 1 on.
func (q *queue) incrEach(clients int) (scopes []databucket.Scope) {
	q.t.Helper()
	for id := range uint64(clients) {
		scopes = append(scopes, databucket.Client(id+1))
		q.incr(scopes[id], "n", 1)
	}
	return scopes
}

// flushForReuse makes the next batch use this one's receipt. Flush alone can
// return before the receipt is free.
func (q *queue) flushForReuse() {
	q.t.Helper()
	q.flush()
	testkit.Await(q.t, "the receipt to be free", func() bool { return q.BatchesUnderWay() == 0 })
}

func TestQueueCommitsOnceWhicheverReplyIsLost(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	must(t, z.Acquire(t.Context(), alice))
	z.set(alice, "n", "0")
	q := z.newQueue()
	for i, lost := range [][]string{
		{"START"}, {"databucket_receipts"}, {"FROM data_buckets"}, {"UPDATE data_buckets"}, {"databucket_holds"}, {"COMMIT"},
		{"COMMIT", "COMMIT"}, {"COMMIT", "checks"}, {"COMMIT", "SELECT batch"},
	} {
		for _, text := range lost {
			z.tap.LoseReply(text, 0)
		}
		q.incr(alice, "n", 1)
		q.incr(global, "n", 1)
		q.flush()
		want := strconv.Itoa(i + 1)
		testkit.Equal(t, fmt.Sprint("after ", lost), z.table(), "n|"+want+"\nn|"+want)
		z.wantAt(0, alice, "n", want)
	}
}

func TestQueueSendsAgainACommitThatNeverArrived(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithTimeout(2*time.Second))
	z.load(alice)
	q := z.newQueue()
	z.tap.HoldRequest("COMMIT") // until the store gives up, and closes the connection
	q.incr(alice, "n", 1)
	q.flush()
	testkit.Equal(t, "table", z.table(), "n|1")
	q.want(alice, "n", "1")
}

func TestQueueGetAtTheInstantOfCommit(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "n", "10")
	z.load(alice)
	q := z.newQueue()
	q.incr(alice, "n", 1)
	reply := z.tap.HoldReply("COMMIT")
	finish := held(t, z.tap.HoldRequest("UPDATE data_buckets"), func() error { return q.tryFlush() })
	q.want(alice, "n", "11")
	q.incr(alice, "n", 100)
	z.refresh()
	q.want(alice, "n", "111")
	finish = held(t, reply, finish)
	q.want(alice, "n", "111")
	z.refresh() // the cache has the commit before the queue has its reply
	z.want(alice, "n", "11", databucket.CachedOnly())
	q.want(alice, "n", "111")
	z.outside(alice, "n", "50")
	z.refresh()
	is(t, errOf2(q.Get(alice, "n")), databucket.ErrNotCached)
	must(t, finish())
	testkit.Await(t, "an answer", func() bool { return errOf2(q.Get(alice, "n")) == nil })
	q.want(alice, "n", "150")
}

// The batch leaves the very value that a stale cache had before it.
func TestQueueGetWhenTheCommitMatchesTheStaleCache(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "n", "10")
	z.load(alice)
	z.outside(alice, "n", "9")
	q := z.newQueue()
	q.incr(alice, "n", 1)
	q.want(alice, "n", "11")
	finish := held(t, z.tap.HoldReply("COMMIT"), func() error { return q.tryFlush() })
	q.want(alice, "n", "10")
	must(t, finish())
	q.want(alice, "n", "10")
}

// Values alone cannot tell whether the cache has a batch's commit.
func TestQueueGetAfterAWriteThatUndoesTheBatch(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		stored string
		write  func(zone)
	}{
		"a fork's Set":    {"10", func(z zone) { z.fork().set(alice, "N", "10"); z.want(alice, "n", "10", databucket.Fresh()) }},
		"a fork's Delete": {none, func(z zone) { z.fork().del(alice, "n", true); z.refresh() }},
		"another zone":    {"10", func(z zone) { z.outside(alice, "n", "10"); z.refresh() }},
		"another visit":   {"10", func(z zone) { z.Unload(alice); z.outside(alice, "n", "10"); z.load(alice) }},
	} {
		t.Run(name, func(t *testing.T) {
			z := newZone(t)
			if c.stored != none {
				z.set(alice, "n", c.stored)
			}
			z.load(alice)
			q := z.newQueue()
			q.incr(alice, "n", 1)
			finish := held(t, z.tap.HoldReply("COMMIT"), func() error { return q.tryFlush() })
			c.write(z)
			is(t, errOf2(q.Get(alice, "n")), databucket.ErrNotCached)
			must(t, finish())
			q.want(alice, "n", c.stored)
		})
	}
}

// Another write can leave the very value that a batch would have left.
func TestQueueGetTakesNoOtherWriteForItsBatch(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (zone, *queue) {
		z := newZone(t)
		z.load(alice)
		q := z.newQueue()
		q.incr(alice, "n", 1)
		return z, q
	}
	t.Run("before the batch creates the row", func(t *testing.T) {
		z, q := start(t)
		finish := held(t, z.tap.HoldRequest("INSERT INTO data_buckets"), func() error { return q.tryFlush() })
		z.fork().incr(alice, "n", 1, 1)
		z.refresh()
		q.want(alice, "n", "2")
		must(t, finish())
		q.want(alice, "n", "2")
	})
	t.Run("after a COMMIT that never arrived", func(t *testing.T) {
		z, q := start(t)
		var only []string // the pool's one connection
		must(t, z.Transact(t.Context(), func(tx *databucket.Tx) error { return tx.Select(&only, "SELECT CONNECTION_ID()") }))
		finish := held(t, z.tap.HoldRequest("COMMIT"), func() error { return q.tryFlush() })
		z.sql.Do("KILL " + only[0])
		finish = held(t, z.tap.HoldRequest("checks"), finish)
		z.fork().incr(alice, "n", 1, 1)
		z.refresh()
		is(t, errOf2(q.Get(alice, "n")), databucket.ErrNotCached)
		must(t, finish())
		q.want(alice, "n", "2")
	})
}

func TestQueueGetAnswersThroughACommitWhereItCan(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	q := z.newQueue()
	q.incr(alice, "n", 1)
	finish := held(t, z.tap.HoldReply("COMMIT"), func() error { return q.tryFlush() })
	z.want(alice, "other", none, databucket.Fresh())
	q.want(alice, "n", "1")
	must(t, finish())

	// An outage follows a lost reply.
	z.tap.LoseReply("COMMIT", 0)
	q.incr(alice, "n", 1)
	finish = held(t, z.tap.HoldRequest("checks"), func() error { return q.tryFlush() })
	z.tap.SetDown(true)
	testkit.Fails(t, z.Refresh(t.Context()))
	q.want(alice, "n", "2")
	z.tap.SetDown(false)
	must(t, finish())
	q.want(alice, "n", "2")
}

func TestQueueGetUnderLoad(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithRefreshInterval(2*time.Millisecond))
	z.load(alice)
	q := z.queueWith(databucket.QueueConfig{Delay: time.Microsecond})
	answered := 0
	for n := 1; z.Stats().Queries < 500; n++ {
		q.incr(alice, "n", 1)
		if value, _, err := q.Get(alice, "n"); !errors.Is(err, databucket.ErrNotCached) {
			testkit.Equal(t, "Get", value, strconv.Itoa(n))
			answered++
		}
	}
	if answered == 0 {
		t.Error("Get never answered")
	}
}

func TestQueueSaysWhenItCannotKnow(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.newQueue()
	q.incr(alice, "n", 1)
	q.flushForReuse()
	z.tap.LoseReply("COMMIT", 0)
	q.incr(alice, "n", 1)
	finish := held(t, z.tap.HoldRequest("checks"), func() error { return q.tryFlush() })
	z.sql.Do("DELETE FROM databucket_receipts")
	is(t, finish(), databucket.ErrUnknownOutcome, "receipt")
	testkit.Equal(t, "table", z.table(), "n|2")

	// Close gives up while a commit is under way.
	q.incr(alice, "n", 1)
	ctx, cancel := context.WithCancel(t.Context())
	trap := z.tap.HoldReply("COMMIT")
	closed := make(chan error)
	go func() { closed <- q.Close(ctx) }()
	caught(t, trap)
	cancel()
	err := <-closed
	trap.Release()
	is(t, err, databucket.ErrUnknownOutcome, "1 write dropped")
	is(t, err, context.Canceled)
	testkit.Equal(t, "table", z.table(), "n|3")
}

func TestQueueUsesNoIdsForOtherOwnersAbsentKeys(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.newQueue()
	for id := range uint64(20) {
		must(t, q.Delete(databucket.Client(id+1), "buff"))
	}
	q.set(alice, "café", "1")
	q.flush()
	z.set(bob, "next", "1")
	testkit.Equal(t, "the last id", z.sql.Text("SELECT MAX(id) FROM data_buckets"), "2")
}

func TestQueueKeepsAnOwnersOrder(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.newQueue()
	for i := range 1200 {
		q.set(alice, fmt.Sprint("k", i), "1")
	}
	finish := held(t, z.tap.HoldRequest("COMMIT"), func() error { return q.tryFlush() })
	q.set(alice, "later", "1")
	q.set(bob, "other", "1")
	is(t, q.Flush(endedContext(t)), context.Canceled)
	q.flush(bob)
	testkit.Equal(t, "table", z.table(), "other|1")
	later := z.tap.HoldRequest("'later'")
	must(t, finish())
	caught(t, later)
	testkit.Equal(t, "rows", z.sql.Text("SELECT COUNT(*) FROM data_buckets"), "1201")
	later.Release()
	q.flush()
	z.want(alice, "later", "1")
}

func TestQueuedWritesKeepTheirHolds(t *testing.T) {
	t.Parallel()
	z, bot := newZone(t), databucket.Bot(1)
	must(t, z.Acquire(t.Context(), alice, bob))
	must(t, z.LoadBots(t.Context(), alice.ID(), 1))
	q := z.newQueue()
	q.set(alice, "sword", "1")
	q.set(bot, "shield", "1")
	q.set(bob, "before", "1")
	z.Unload(alice, bob)
	q.set(alice, "mail", "1", databucket.Unheld()) // it has no hold to lose
	must(t, z.fork().Acquire(t.Context(), alice))
	is(t, q.tryFlush(alice), databucket.ErrNotOwner, "2 writes dropped")
	testkit.Equal(t, "dropped", q.takeDropped(), "bot:1 shield, client:42 sword")
	q.flush()
	testkit.Equal(t, "table", z.table(), "before|1\nmail|1")

	// Acquiring the owner again does not revive a write from the visit before.
	must(t, z.Acquire(t.Context(), alice))
	q.incr(alice, "n", 1)
	must(t, z.fork().Acquire(t.Context(), alice))
	must(t, z.Acquire(t.Context(), alice))
	q.incr(alice, "n", 10)
	is(t, q.tryFlush(), databucket.ErrNotOwner, "1 write dropped")
	q.want(alice, "n", "10")

	must(t, z.fork().Acquire(t.Context(), alice))
	q.incr(alice, "n", 1)
	is(t, q.tryFlush(), databucket.ErrNotOwner)
	is(t, q.Incr(alice, "n", 1), databucket.ErrNotOwner)
}

func TestQueueUnderStrictHolds(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithStrictHolds())
	q := z.newQueue()
	is(t, q.Incr(alice, "n", 1), databucket.ErrNotOwner)
	is(t, q.Delete(alice, "n"), databucket.ErrNotOwner)
	must(t, q.Delete(alice, "n", databucket.Unheld()))
	must(t, z.Acquire(t.Context(), alice))
	q.incr(alice, "n", 1)
	q.incr(alice, "n", 10, databucket.Unheld())
	q.incr(alice, "n", 100)
	q.want(alice, "n", "111")
	z.Unload(alice)
	is(t, q.Set(alice, "sword", "1"), databucket.ErrNotOwner)
	must(t, z.fork().Acquire(t.Context(), alice))
	is(t, q.tryFlush(), databucket.ErrNotOwner, "2 writes dropped")
	testkit.Equal(t, "table", z.table(), "n|10")
}

func TestQueueFindsManyLostHoldsAtOnce(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	var clients []databucket.Scope
	for id := range uint64(100) {
		clients = append(clients, databucket.Client(id+1))
	}
	must(t, z.Acquire(t.Context(), clients...))
	q := z.newQueue()
	q.incrEach(100)
	must(t, z.fork().Acquire(t.Context(), clients[:60]...))
	before := z.Stats().Queries
	is(t, q.tryFlush(), databucket.ErrNotOwner, "60 writes dropped")
	if queries := z.Stats().Queries - before; queries > 15 {
		t.Errorf("it took %d queries", queries)
	}
	testkit.Equal(t, "rows", z.sql.Text("SELECT COUNT(*), MIN(character_id) FROM data_buckets"), "40|61")
}

// The store's timeout is an hour, so a batch that waited for the lock would fail the test.
func TestALockedRowHoldsUpNoOtherOwner(t *testing.T) {
	t.Parallel()
	const inIndex = " FROM data_buckets WHERE `key` = 'n' AND character_id = 7 AND npc_id = 0 AND bot_id = 0 AND account_id = 0 AND zone_id = 0 AND instance_id = 0"
	for _, conns := range []int{1, 4} {
		for _, lock := range []string{"by id", "by key"} {
			t.Run(fmt.Sprint(conns, " connections, ", lock), func(t *testing.T) {
				z := newZone(t, databucket.WithTimeout(time.Hour), databucket.WithMaxConns(conns))
				q := z.newQueue()
				clients := q.incrEach(20)
				q.flush()
				from := inIndex
				if lock == "by id" {
					from = " FROM data_buckets WHERE id = " + z.sql.Text("SELECT id"+inIndex)
				}
				unlock := z.session("START TRANSACTION", "SELECT value"+from+" FOR UPDATE")
				others := slices.Delete(slices.Clone(clients), 6, 7)
				for range 3 {
					q.incrEach(20)
					is(t, q.Flush(endedContext(t)), context.Canceled)
					q.flush(others...)
				}
				testkit.Equal(t, "sum", z.sql.Text("SELECT SUM(value) FROM data_buckets"), "77")
				testkit.Equal(t, "waiting", z.Stats().QueuedWrites, 3)
				unlock()
				q.flush()
				testkit.Equal(t, "values", z.sql.Text("SELECT DISTINCT value FROM data_buckets"), "4")
			})
		}
	}
}

// A backup locks the table. Owners that were set aside for that would each need a transaction.
func TestALockedTableSetsNoOwnerAside(t *testing.T) {
	t.Parallel()
	for _, lock := range []string{"READ", "WRITE"} {
		t.Run(lock, func(t *testing.T) {
			z := newZone(t, databucket.WithTimeout(5*time.Second))
			q := z.newQueue()
			q.incrEach(100)
			unlock := z.session("LOCK TABLES data_buckets " + lock)
			testkit.Await(t, "a failure", func() bool { return strings.Contains(fmt.Sprint(q.Flush(endedContext(t))), "last failure") })
			unlock()
			q.flush()
			testkit.Equal(t, "sum", z.sql.Text("SELECT SUM(value) FROM data_buckets"), "100")
			inserts := slices.DeleteFunc(z.tap.Sent(), func(sent string) bool { return !strings.HasPrefix(sent, "INSERT INTO data_buckets") })
			if len(inserts) > 2 { // a batch that fails just before the lock ends is halved once
				t.Errorf("%d INSERTs", len(inserts))
			}
		})
	}
}

func TestAnOwnerThatCannotInsertIsSetAside(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithTimeout(5*time.Second))
	z.set(alice, "n", "0")
	unlock := z.session("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION", "SELECT value FROM data_buckets FORCE INDEX (PRIMARY) WHERE id > 1 FOR UPDATE")
	q := z.newQueue()
	q.incr(alice, "n", 1)
	q.incr(bob, "n", 1)
	is(t, q.Flush(endedContext(t)), context.Canceled)
	q.flush(alice)
	testkit.Equal(t, "table", z.table(), "n|1")
	unlock()
	q.flush()
	testkit.Equal(t, "table", z.table(), "n|1\nn|1")
}

func TestQueueDropsOnlyTheRowsThatTheServerRefuses(t *testing.T) {
	t.Parallel()
	for message, refusal := range map[string]string{
		"not here":    "SIGNAL SQLSTATE 'HY000' SET MESSAGE_TEXT = 'not here'",
		"Error 30001": "SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30001",
		"Error 5001":  "SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 5001",
		"not found":   "SIGNAL SQLSTATE '02000'",
		"truncated":   "SET NEW.expires = '1x'",
		"JSON":        "SET NEW.expires = JSON_EXTRACT(NEW.value, '$.a')",
		"Duplicate":   "INSERT INTO side VALUES (1), (1)",
	} {
		t.Run(message, func(t *testing.T) {
			z := newZone(t)
			z.sql.Do("CREATE TABLE side (a int UNIQUE)")
			z.sql.Do("CREATE TRIGGER guard BEFORE INSERT ON data_buckets FOR EACH ROW IF NEW.value = 'bad' THEN " + refusal + "; END IF")
			q := z.newQueue()
			q.incrEach(5)
			for i := range 6 {
				q.set(databucket.Client(3), fmt.Sprint("k", i), []string{"good", "good", "bad"}[i%3])
			}
			testkit.Fails(t, q.tryFlush(), "2 writes dropped", message)
			testkit.Equal(t, "dropped", q.takeDropped(), "client:3 k2, client:3 k5")
			testkit.Equal(t, "rows", z.sql.Text("SELECT COUNT(*) FROM data_buckets"), "9")
		})
	}
}

func TestQueueDropsTheRowsThatPassAQuota(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.sql.Do("CREATE TRIGGER quota AFTER INSERT ON data_buckets FOR EACH ROW " +
		"IF (SELECT COUNT(*) FROM data_buckets WHERE character_id = NEW.character_id) > 4 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'too many'; END IF")
	q := z.newQueue()
	for i := range 6 {
		q.set(alice, fmt.Sprint("k", i), "1")
	}
	testkit.Fails(t, q.tryFlush(), "2 writes dropped", "too many")
	testkit.Equal(t, "table", z.table(), "k0|1\nk1|1\nk2|1\nk3|1")
}

// The server may name the operator's own index when another zone has just created the row.
func TestALostRaceForANewRowIsNoRefusal(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	const columns = " (`key`, character_id, npc_id, bot_id, account_id, zone_id, instance_id)"
	z.sql.Do("ALTER TABLE data_buckets ADD UNIQUE INDEX extra" + columns + ", DROP INDEX `keys`")
	z.sql.Do("ALTER TABLE data_buckets ADD UNIQUE INDEX `keys`" + columns)
	q := z.newQueue()
	q.incr(alice, "n", 1)
	finish := held(t, z.tap.HoldRequest("INSERT INTO data_buckets"), func() error { return q.tryFlush() })
	z.outside(alice, "n", "10")
	finish = held(t, z.tap.HoldRequest("FROM data_buckets"), finish)
	z.sql.Do("DELETE FROM data_buckets")
	finish = held(t, z.tap.HoldRequest("INSERT INTO data_buckets"), finish)
	z.outside(alice, "n", "20")
	must(t, finish())
	testkit.Equal(t, "table", z.table(), "n|21")
}

// An operator can repair these, so the writes must wait.
func TestQueueKeepsWritesWhileATriggerIsBroken(t *testing.T) {
	t.Parallel()
	for message, failure := range map[string]string{
		"does not exist": "CALL missing()",
		"Error 1114":     "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114", // the table is full
	} {
		t.Run(message, func(t *testing.T) {
			z := newZone(t)
			z.sql.Do("CREATE TRIGGER broken BEFORE INSERT ON data_buckets FOR EACH ROW " + failure)
			q := z.newQueue()
			q.incr(alice, "n", 1)
			testkit.Await(t, "the failure", func() bool { return strings.Contains(fmt.Sprint(q.Flush(endedContext(t))), message) })
			z.sql.Do("DROP TRIGGER broken")
			q.flush()
			testkit.Equal(t, "table", z.table(), "n|1")
		})
	}
}

func TestDroppedMayQueueAndHoldsUpNoOtherOwner(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "text", "abc")
	called, proceed := make(chan error), make(chan struct{})
	var q *databucket.Queue
	q = z.NewQueue(databucket.QueueConfig{Delay: time.Millisecond, Dropped: func(_ databucket.Scope, key string, _ error) {
		called <- q.Set(bob, "lost", key)
		<-proceed
	}})
	must(t, q.Incr(alice, "text", 1))
	must(t, <-called)
	must(t, q.Flush(t.Context(), bob))
	z.want(bob, "lost", "text")
	close(proceed)
	is(t, q.Flush(t.Context()), databucket.ErrNotInteger)
}

func TestQueuesOfManyZonesShareCounters(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.together(8, func(i int, s *databucket.Store) error {
		q := s.NewQueue(databucket.QueueConfig{})
		var errs []error
		for round := range 10 {
			for k := range 3 {
				errs = append(errs, q.Incr(global, fmt.Sprint("k", (i+k)%3), 1))
			}
			errs = append(errs, q.Incr(databucket.NPC(uint32(1+round%2)), "n", 1), q.Flush(t.Context()))
		}
		return errors.Join(errs...)
	})
	testkit.Equal(t, "table", z.table(), "k0|80\nk1|80\nk2|80\nn|40\nn|40")
}

func TestQueueIsSafeForConcurrentUse(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	q := z.queueWith(databucket.QueueConfig{Delay: time.Millisecond})
	var accepted [4]int
	var wg sync.WaitGroup
	for i := range accepted {
		wg.Go(func() {
			for q.Incr(alice, "n", 1) == nil {
				accepted[i]++
				_, _, _ = q.Get(alice, "n")
				if accepted[i]%100 == 0 {
					_ = q.tryFlush(alice) // it fails once the queue is closed
				}
			}
		})
	}
	testkit.Await(t, "some batches", func() bool { return z.Stats().Queries > 100 })
	must(t, q.Close(t.Context()))
	wg.Wait()
	z.want(alice, "n", strconv.Itoa(accepted[0]+accepted[1]+accepted[2]+accepted[3]))
}

func TestQueueAsksForTheMigration(t *testing.T) {
	t.Parallel()
	db := testkit.Connect(t, buckettest.DSN(t))
	db.Do("DROP TABLE databucket_receipts")
	z := openZone(t, db.DSN)
	q := z.newQueue()
	is(t, q.Incr(alice, "n", 1), databucket.ErrSchema, "migrate")
	borrowed, err := databucket.New(db.DB, databucket.WithRefreshInterval(0))
	must(t, err)
	is(t, borrowed.NewQueue(databucket.QueueConfig{}).Delete(alice, "n"), databucket.ErrSchema, "migrate")
	must(t, borrowed.Close())
	q.flush()

	must(t, migrations.Up(t.Context(), db.DB))
	z.newQueue().incr(bob, "n", 1)
	testkit.Await(t, "the old queue to notice", func() bool { return q.Incr(alice, "n", 1) == nil })

	// What was accepted waits for the table to come back.
	db.Do("DROP TABLE databucket_receipts")
	is(t, q.tryFlush(), databucket.ErrSchema, "1 write still waiting")
	is(t, q.Incr(alice, "n", 1), databucket.ErrSchema)
	must(t, migrations.Up(t.Context(), db.DB))
	testkit.Await(t, "the commit", func() bool { return q.tryFlush() == nil })
	must(t, z.Close())
	testkit.Equal(t, "table", z.table(), "n|1\nn|1")
}

func TestPurgeRemovesOldReceipts(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.newQueue()
	for range 3 {
		q.incr(alice, "n", 1)
		q.flushForReuse()
	}
	inUse := z.sql.Text("SELECT id FROM databucket_receipts")
	if n := strings.Count(inUse, "\n") + 1; n > 1 {
		t.Errorf("three batches left %d receipts", n)
	}
	z.sql.Do("INSERT INTO databucket_receipts (id, batch, written) SELECT n, 1, UNIX_TIMESTAMP() - 8 * 86400 FROM " + testkit.Numbers(3))
	z.clock.Advance(50 * 365 * 24 * time.Hour)
	purged, err := z.Purge(t.Context())
	must(t, err)
	testkit.Equal(t, "rows purged", purged, 0)
	testkit.Equal(t, "receipts", z.sql.Text("SELECT id FROM databucket_receipts"), inUse)
}

func TestAnOutageAtACommitLeavesEveryPlayerReadable(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	q := z.newQueue()
	clients := q.incrEach(5)
	q.flush()
	z.load(clients...)
	q.incrEach(5)
	z.tap.LoseReply("COMMIT", 0)
	finish := held(t, z.tap.HoldRequest("checks"), func() error { return q.tryFlush() })
	z.tap.SetDown(true)
	for _, client := range clients {
		z.wantAt(0, client, "n", "1")
		z.wantAt(0, client, "other", none)
		q.want(client, "n", "2")
	}
	z.tap.SetDown(false)
	must(t, finish())
	z.wantAt(0, clients[0], "n", "2")
}

func TestAPopularCounterIsAddedToOnce(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(global, "kills", "0")
	q := z.newQueue()
	unlock := z.lockRows()
	q.incr(global, "kills", 1)
	const add = "UPDATE databucket_receipts AS r"
	flushed := z.startBlocked(add, func() error { return q.tryFlush() })
	unlock()
	must(t, testkit.Receive(t, "Flush", flushed))
	testkit.Await(t, "the receipt to be free", func() bool { return q.BatchesUnderWay() == 0 })

	q.incr(global, "kills", 1)
	z.costs(1, func() { q.flushForReuse() })
	z.tap.LoseReply(add, 0)
	q.incr(global, "kills", 1)
	q.flush()
	z.want(global, "kills", "3")

	// What the one statement cannot do, a transaction does.
	z.set(global, "kills", "7", databucket.TTL(-time.Second))
	q.incr(global, "kills", 1)
	q.flush()
	z.want(global, "kills", "1")
	z.set(global, "kills", "text")
	q.incr(global, "kills", 1)
	is(t, q.tryFlush(), databucket.ErrNotInteger)
}

func TestADroppedWriteLeavesNoExpiryBehind(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	closing, other := z.newQueue(), z.newQueue()
	closing.set(alice, "k", "100", databucket.TTL(time.Second))
	finish := held(t, z.tap.HoldRequest("START"), func() error { return closing.tryFlush() })
	other.incr(alice, "k", 1)
	is(t, closing.Close(endedContext(t)), databucket.ErrClosed)
	z.clock.Advance(time.Minute)
	is(t, finish(), databucket.ErrClosed)
	other.flush()
	z.expires(alice, "k", 0)
	z.want(alice, "k", "1")
}
