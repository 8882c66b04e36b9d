package databucket

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// This file has what a store knows of its queues, and what a queue uses of the
// store's cache, holds and transactions.

// A queueSet is the open queues of one store.
type queueSet struct {
	dropped atomic.Uint64 // by closed queues too
	closing sync.Once

	mu     sync.Mutex
	open   map[*Queue]struct{}
	closed bool
}

// add fails once the store has begun to close.
func (s *queueSet) add(q *Queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	if s.open == nil {
		s.open = map[*Queue]struct{}{}
	}
	s.open[q] = struct{}{}
	return true
}

func (s *queueSet) remove(q *Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, q)
}

func (s *queueSet) all() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

// close closes all the queues at once, within one timeout. Only the first call
// reports what they left; any other waits for it.
func (s *queueSet) close(timeout time.Duration) (err error) {
	s.closing.Do(func() {
		s.mu.Lock()
		s.closed = true
		s.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		queues := s.all()
		errs := make([]error, len(queues))
		var closed sync.WaitGroup
		for i, q := range queues {
			closed.Go(func() {
				errs[i] = q.Close(ctx)
				q.stop() // in case another Close, with more patience, is under way
			})
		}
		closed.Wait()
		err = errors.Join(errs...)
	})
	return err
}

// describe adds the queues' figures to stats.
func (s *queueSet) describe(stats *Stats, now time.Time) {
	stats.DroppedWrites = s.dropped.Load()
	for _, q := range s.all() {
		q.mu.Lock()
		stats.QueuedWrites += q.backlog.calls
		for _, o := range q.backlog.owners {
			for _, b := range [...]*bundle{o.sealed, o.open} {
				if b != nil {
					stats.QueueAge = max(stats.QueueAge, now.Sub(b.since))
				}
			}
		}
		q.mu.Unlock()
	}
}

func (q *Queue) timeout() time.Duration { return q.store.repo.db.pool.Timeout() }

// takeWaitingSlot lets a batch wait for a lock. All the queues of a store and its
// forks may use half of the pool for that.
func (q *Queue) takeWaitingSlot() bool {
	if int(q.store.family.waitingBatches.Add(1)) > max(1, q.store.settings.maxConns/2) {
		q.freeWaitingSlot()
		return false
	}
	return true
}

func (q *Queue) freeWaitingSlot() { q.store.family.waitingBatches.Add(-1) }

func deletionAsWrite(o readOptions) writeOptions {
	return writeOptions{literal: o.literal, unheld: o.unheld, hasNil: o.hasNil}
}

// clientOf returns the client whose hold covers a bot, or else the zero Scope.
func (q *Queue) clientOf(scope Scope) Scope {
	if scope.kind == KindBot {
		for _, h := range q.store.cache.holdsOn(scope) {
			if h.scope != scope {
				return h.scope
			}
		}
	}
	return Scope{}
}

// cachedRow returns what CachedOnly would go by, even if it has expired.
func (q *Queue) cachedRow(k rowKey) row {
	if e, _, _ := q.store.cache.get(k.scope, k.key, true); e != nil {
		return e.row()
	}
	return row{}
}

// announceAtCommit leaves it until the COMMIT, since no earlier answer can have a batch's writes.
func (q *Queue) announceAtCommit(tx *Tx, b *batch, locked []*lockedRow) {
	tx.sql.beforeCommit = func() {
		after := make([]row, len(locked))
		for i, r := range locked {
			after[i] = tx.sql.after(r)
		}
		q.announce(b, after)
	}
}

// listen notes from now on which of a batch's rows the cache hears of.
func (q *Queue) listen(b *batch) {
	keys := make([]rowKey, len(b.rows))
	for i, r := range b.rows {
		keys[i] = r.row.rowKey
	}
	b.listener = q.store.cache.listen(keys)
}

func (q *Queue) stopListening(b *batch) {
	if b.listener != nil {
		q.store.cache.stopListening(b.listener)
		b.listener = nil
	}
}

// transact runs a transaction. lost is nil unless its outcome is unknown. It does
// not run again after a refusal or, without wait, after a wait for a gap or a hold.
func (q *Queue) transact(wait bool, body func(*Tx) error) (lost *lostCommit, err error) {
	s := q.store
	var lastRun *sqlconn.Tx
	run := func(tx *Tx) error {
		if lastRun != nil && (neverCommits(lastRun.Err()) || !wait && rowIsBusy(lastRun.Err())) {
			return lastRun.Err()
		}
		lastRun = tx.sql.conn
		return body(tx)
	}
	err = s.call(func() (err error) {
		lost, err = s.runTx(q.life, nil, run) // the writes bring their own holds
		return err
	})
	return lost, err
}

// confirm tells the cache that a lost commit has happened or never will, and reads its rows again.
func (q *Queue) confirm(lost *lostCommit) {
	q.store.fillGaps(q.life, q.store.cache.confirm(lost.request))
}

// findOtherLosses follows a batch that has found one hold lost. Where a zone has
// lost many owners, this saves a transaction for each. If it fails, those find them.
func (q *Queue) findOtherLosses(holds []*hold) {
	lost, _ := q.store.repo.findLost(q.life, holds)
	for _, h := range lost {
		q.store.lose(h)
	}
}

// lock takes a batch's rows, and makes the commit depend on its holds.
func (b *batch) lock(tx *Tx, wait bool) ([]*lockedRow, error) {
	tx.holds, tx.sql.noWait = b.holds, !wait
	return tx.lockAll(b.keys(), false)
}

// tableIsLocked tells a lock on the whole table, as a backup takes, from one on a row.
func (q *Queue) tableIsLocked() bool {
	_, err := q.transact(false, func(tx *Tx) error {
		tx.sql.noWait = true
		_, err := sqlconn.Select[uint64](q.life, tx.sql.conn, "SELECT id FROM data_buckets WHERE FALSE"+tx.sql.forUpdate())
		return err
	})
	return rowIsBusy(err)
}

var errRehearsed = errors.New("the rows were written, and rolled back")

// rehearse returns the error that writing a batch's rows would meet, or else errRehearsed.
func (q *Queue) rehearse(b *batch) error {
	_, err := q.transact(false, func(tx *Tx) error {
		locked, err := b.lock(tx, false)
		if err != nil {
			return err
		}
		b.apply(locked)
		tx.sql.trial = true
		return cmp.Or(tx.sql.finish(nil, nil), errRehearsed)
	})
	if sqlconn.ServerError(err, sqlconn.Duplicate) && q.mayBeRace(err) {
		return errors.New("another zone has just created the row")
	}
	return err
}

// mayBeRace tells a duplicate in our table, where the operator may have a second
// unique index like `keys`, from one in a table that a trigger writes to.
func (q *Queue) mayBeRace(duplicate error) bool {
	indexes, err := sqlconn.Select[string](q.life, q.store.repo.client,
		"SELECT DISTINCT index_name FROM information_schema.statistics WHERE non_unique = 0 AND index_name <> 'PRIMARY' AND "+layout.ThisTable)
	return err != nil || slices.ContainsFunc(indexes, func(name string) bool { return namesIndex(duplicate, name) })
}

// namesIndex allows for MySQL, which puts the table's name first.
func namesIndex(duplicate error, name string) bool {
	return strings.Contains(duplicate.Error(), "'"+name+"'") || strings.Contains(duplicate.Error(), "."+name+"'")
}
