package databucket

import (
	"errors"
	"fmt"
	"slices"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A sender commits the sealed bundles of some owners. It belongs to one goroutine.
type sender struct {
	queue    *Queue
	receipt  *receipt
	wait     bool  // for locked rows
	outage   error // once the database has failed, the rest is not tried
	split    bool  // a batch has been cut, so the fault is taken to be one owner's
	toReport []endedBundle
}

// send ends each owner's bundle, or hands the owner back to the schedule.
func (s *sender) send(owners []*queuedOwner) {
	q := s.queue
	var refused map[*rowWrites]error
	for s.outage == nil {
		b := newBatch(owners, refused)
		err := s.commit(b)
		switch {
		case err == nil:
			s.end(owners, slices.Concat(b.doomed, b.failed))
			return
		case errors.Is(err, ErrUnknownOutcome):
			for _, r := range b.rows {
				for _, w := range r.live {
					b.doomed = append(b.doomed, droppedWrite{w, w.calls, err})
				}
			}
			s.end(owners, b.doomed)
			return
		case knownLost(b.holds) != nil: // the next batch leaves those writes out
			if len(b.holds) > 1 {
				q.findOtherLosses(b.holds)
			}
		case !b.began || errors.Is(err, ErrSchema) || q.life.Err() != nil:
			s.outage = err
		case len(owners) > 1 && !s.split && rowIsBusy(err) && q.tableIsLocked():
			s.outage = err
		case len(owners) > 1:
			s.split = true
			half := splitOwners(owners)
			s.send(owners[:half])
			s.send(owners[half:])
			return
		default:
			if refused == nil {
				refused = map[*rowWrites]error{}
			}
			if !neverCommits(err) || !s.findRefused(b, refused) {
				q.retryAlone(owners[0], err, s.wait)
				return
			}
		}
	}
	q.retryAll(owners, s.outage)
}

// splitOwners returns where to cut a batch that has failed. The scopes that
// zones share are the likeliest to be locked, so it first parts them from the rest.
func splitOwners(owners []*queuedOwner) int {
	shared := 0
	for i, o := range owners {
		if !o.scope.CanCache() {
			owners[shared], owners[i] = o, owners[shared]
			shared++
		}
	}
	if shared == 0 || shared == len(owners) {
		return len(owners) / 2
	}
	return shared
}

// neverCommits reports a failure that is about what a row would hold, and that waiting will not cure.
func neverCommits(err error) bool {
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		return !namesIndex(err, "keys") // in that index, another zone has just created the row
	}
	return errors.Is(err, ErrInvalidKey) || errors.Is(err, ErrInvalidValue) || sqlconn.RefusesData(err)
}

// findRefused finds the rows of a batch that the server refuses, as a trigger or
// a constraint can, by trials that commit nothing. It reports whether it found any.
func (s *sender) findRefused(b *batch, refused map[*rowWrites]error) bool {
	err := s.queue.rehearse(b)
	switch {
	case !neverCommits(err):
		return false
	case len(b.rows) == 1:
		refused[b.rows[0].rowWrites] = err
		return true
	}
	half := len(b.rows) / 2
	first, second := s.findRefused(&batch{rows: b.rows[:half]}, refused), s.findRefused(&batch{rows: b.rows[half:]}, refused)
	return first || second || s.findOneTooMany(b, refused, err)
}

// findOneTooMany is for rows that the server refuses only together, as a quota
// does. It finds the first that cannot join those before it.
func (s *sender) findOneTooMany(b *batch, refused map[*rowWrites]error, cause error) bool {
	taken, tooMany := 0, len(b.rows)
	for tooMany-taken > 1 {
		n := (taken + tooMany) / 2
		switch err := s.queue.rehearse(&batch{rows: b.rows[:n]}); {
		case neverCommits(err):
			tooMany, cause = n, err
		case errors.Is(err, errRehearsed):
			taken = n
		default:
			return false
		}
	}
	refused[b.rows[taken].rowWrites] = cause
	return true
}

// commit runs a batch's transaction, and resolves a lost reply. The error is
// ErrUnknownOutcome only if the outcome will never be known.
func (s *sender) commit(b *batch) error {
	if len(b.rows) == 0 {
		return nil
	}
	q := s.queue
	s.receipt.next()
	defer q.stopListening(b)
	lost, err := q.transact(s.wait, func(tx *Tx) error {
		q.withdraw(b)
		b.began = false
		if err := s.receipt.write(tx); err != nil {
			if errors.Is(err, ErrSchema) {
				q.noReceipts.Store(&err)
			}
			return err
		}
		b.began = true
		locked, err := b.lock(tx, s.wait)
		if err != nil {
			return err
		}
		b.apply(locked)
		q.announceAtCommit(tx, b, locked)
		return nil
	})
	if lost != nil {
		b.began = false
		q.doubt(b)
		err = s.learnOutcome(lost)
	}
	if err == nil {
		s.receipt.used = true
		q.noReceipts.Store(nil)
		return nil
	}
	if !errors.Is(err, ErrUnknownOutcome) {
		q.withdraw(b)
	}
	if !b.began || !rowIsBusy(err) && !errors.Is(err, ErrNotOwner) {
		s.receipt = newReceipt() // a session that we have lost may still have the old one locked
	}
	return err
}

// learnOutcome asks the receipt about a commit whose reply was lost, until it has
// the answer or the queue stops. It returns nil if the batch has committed.
func (s *sender) learnOutcome(lost *lostCommit) error {
	q := s.queue
	for failures := 0; ; failures++ {
		outcome, err := q.checkReceipt(s.receipt)
		if err == nil {
			q.confirm(lost) // Get will go by the cache again
			switch outcome {
			case batchCommitted:
				return nil
			case batchRolledBack:
				return errors.New("the connection failed before the commit")
			default:
				return fmt.Errorf("%w; its receipt has been deleted", lost.err)
			}
		}
		q.mu.Lock()
		if q.life.Err() == nil {
			q.schedule.lastFailure = err
		}
		q.mu.Unlock()
		if sqlconn.Sleep(q.life, retryPause(failures)) != nil {
			return fmt.Errorf("%w; then %w", lost.err, errQueueClosed)
		}
	}
}

// announce tells Get what a batch is about to commit.
func (q *Queue) announce(b *batch, after []row) {
	q.listen(b)
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, r := range b.rows {
		r.committing, r.after = b.listener, after[i]
	}
}

// doubt tells Get that a batch's reply is lost. Its locks may be gone, so even
// the value that it would leave may be another write's.
func (q *Queue) doubt(b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range b.rows {
		r.after = row{}
	}
}

// withdraw tells Get that what a batch has announced did not commit.
func (q *Queue) withdraw(b *batch) {
	q.mu.Lock()
	for _, r := range b.rows {
		r.committing = nil
	}
	q.mu.Unlock()
	q.stopListening(b)
}

// end takes bundles out of the backlog. All their writes have committed, but for those dropped.
func (s *sender) end(owners []*queuedOwner, dropped []droppedWrite) {
	byScope := map[Scope][]droppedWrite{}
	for _, d := range dropped {
		byScope[d.scope] = append(byScope[d.scope], d)
	}
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.schedule.failures, q.schedule.lastFailure = 0, nil
	for _, o := range owners {
		ended := q.retireLocked(o, byScope[o.scope])
		if len(ended.dropped) > 0 {
			s.toReport = append(s.toReport, ended)
		} else {
			q.accountLocked(ended)
		}
	}
	q.dispatchLocked()
}
