package databucket

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A receipt is a row of databucket_receipts with a random id. A sender's
// transaction first writes its batch's number there, and so keeps the row locked.
// Whoever writes to the row next has either waited for that transaction or, on a
// cluster, made it fail. So the number that it finds is final.
type receipt struct {
	id, batch uint64
	sent      time.Time // the last batch
	used      bool      // an earlier batch has committed, so the row exists
}

// receiptLife is how long Purge leaves a receipt after its last batch.
const receiptLife = 7 * 24 * time.Hour

// lookAgainAfter spaces the queries of a queue whose table is missing.
const lookAgainAfter = 250 * time.Millisecond

// A batchOutcome is what a receipt says of its last batch.
type batchOutcome uint8

const (
	batchUnknown batchOutcome = iota // the receipt may have been deleted since
	batchCommitted
	batchRolledBack
)

const errTableDenied = 1142

func newReceipt() *receipt { return &receipt{id: rand.Uint64() >> 1} }

// next numbers a new batch.
func (r *receipt) next() {
	if r.isOld() {
		*r = *newReceipt()
	}
	r.batch++
	r.sent = time.Now().Round(0) // the wall clock goes on while a machine sleeps
}

// isOld reports that Purge may have deleted the row, even by a clock that is days ahead.
func (r *receipt) isOld() bool { return r.batch > 0 && time.Since(r.sent) > receiptLife/2 }

func (r *receipt) upsert(batch uint64, change string) string {
	return "INSERT INTO databucket_receipts (id, batch, written) VALUES (" + itoa(r.id) + ", " + itoa(batch) +
		", UNIX_TIMESTAMP()) ON DUPLICATE KEY UPDATE written = UNIX_TIMESTAMP(), " + change
}

func (r *receipt) write(tx *Tx) error {
	_, err := tx.Exec(r.upsert(r.batch, "batch = "+itoa(r.batch)))
	if missing := receiptsMissing(err); missing != nil {
		return missing
	}
	return err
}

// checkReceipt learns the outcome of a receipt's last batch, and makes it final.
// The check can be repeated.
func (q *Queue) checkReceipt(r *receipt) (batchOutcome, error) {
	var stored []uint64
	_, err := q.transact(true, func(tx *Tx) error {
		if _, err := tx.Exec(r.upsert(0, "checks = checks + 1")); err != nil {
			return err
		}
		return tx.Select(&stored, "SELECT batch FROM databucket_receipts WHERE id = "+itoa(r.id)+" FOR UPDATE")
	})
	switch {
	case err != nil:
		return batchUnknown, err
	case slices.Contains(stored, r.batch):
		return batchCommitted, nil
	case slices.Contains(stored, 0) && (r.used || r.isOld()):
		return batchUnknown, nil
	}
	return batchRolledBack, nil
}

// receiptsMissing returns ErrSchema if a statement on the receipts has found no
// table, and otherwise nil. An account with no privilege on it cannot tell.
func receiptsMissing(err error) error {
	if !sqlconn.ServerError(err, sqlconn.NoTable, errTableDenied) {
		return nil
	}
	return needsMigration("a queue needs the table databucket_receipts, and SELECT, INSERT and UPDATE on it")
}

// lookForReceipts decides whether writes are refused. A database that does not
// answer changes nothing.
func (q *Queue) lookForReceipts() {
	_, err := sqlconn.Select[uint64](q.life, q.store.repo.client, "SELECT id FROM databucket_receipts LIMIT 1")
	if missing := receiptsMissing(err); missing != nil {
		q.noReceipts.Store(&missing)
	} else if err == nil {
		q.noReceipts.Store(nil)
	}
}

// lookAgainLocked lets a queue notice a migration, without making its caller wait.
func (q *Queue) lookAgainLocked() {
	s := &q.schedule
	if s.looking || time.Since(s.lookedAt) < lookAgainAfter {
		return
	}
	s.looking = true
	q.workers.Go(func() {
		q.lookForReceipts()
		q.mu.Lock()
		defer q.mu.Unlock()
		s.looking, s.lookedAt = false, time.Now()
	})
}

// purgeReceipts goes by the server's clock alone, which also wrote them. It reads
// the ids first, since a DELETE that scans would wait for receipts in use.
// Purge has worked without this table, so a failure here is only logged.
func (s *Store) purgeReceipts(ctx context.Context) {
	old := fmt.Sprintf("written < UNIX_TIMESTAMP() - %d", int(receiptLife.Seconds()))
	for {
		ids, err := sqlconn.Select[uint64](ctx, s.repo.client, fmt.Sprintf("SELECT id FROM databucket_receipts WHERE %s LIMIT %d", old, sweepStep))
		if len(ids) > 0 {
			_, err = s.repo.client.Exec(ctx, sqlconn.Statement{
				Query: "DELETE databucket_receipts FROM databucket_receipts FORCE INDEX (PRIMARY) WHERE id IN " + idList(ids) + " AND " + old,
			})
		}
		if err != nil && (len(ids) > 0 || receiptsMissing(err) == nil) {
			s.settings.log.WarnContext(ctx, "databucket: the old receipts of queues were not purged", "error", err)
		}
		if err != nil || len(ids) < sweepStep {
			return
		}
	}
}
