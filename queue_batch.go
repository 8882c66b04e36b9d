package databucket

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A sender commits the sealed bundles of some owners. It belongs to one goroutine.
type sender struct {
	queue    *Queue
	receipt  *receipt
	wait     bool  // for locked rows
	outage   error // once the database has failed, the rest is not tried
	toReport []endedBundle
}

// A batch is one transaction's share of the backlog.
type batch struct {
	rows   []batchRow // in the order in which all zones lock rows
	holds  []*hold
	doomed []droppedWrite // known before any SQL
	failed []droppedWrite // for what their rows held, in the transaction's last run
	began  bool           // its last run wrote the receipt, so the database is there
}

// A batchRow is a row with those of its writes that may still commit.
type batchRow struct {
	*rowWrites
	live []*queuedWrite
}

// newBatch leaves out the writes whose holds are known to be lost, and the rows
// that the server has refused.
func newBatch(owners []*queuedOwner, refused map[*rowWrites]error) *batch {
	b, seen := &batch{}, map[*hold]bool{}
	for _, o := range owners {
		for _, list := range o.sealed.rows {
			r := batchRow{rowWrites: list}
			for i := range list.writes {
				w := &list.writes[i]
				if err := cmp.Or(knownLost(w.holds), refused[list]); err != nil {
					b.doomed = append(b.doomed, droppedWrite{w, w.calls, err})
					continue
				}
				r.live = append(r.live, w)
				for _, h := range w.holds {
					if !seen[h] {
						seen[h], b.holds = true, append(b.holds, h)
					}
				}
			}
			if len(r.live) > 0 {
				b.rows = append(b.rows, r)
			}
		}
	}
	slices.SortFunc(b.rows, func(a, b batchRow) int {
		return cmp.Or(compareScopes(a.row.scope, b.row.scope), strings.Compare(a.row.key, b.row.key))
	})
	slices.SortFunc(b.holds, func(a, b *hold) int { return compareScopes(a.scope, b.scope) })
	return b
}

func (b *batch) keys() []rowKey {
	keys := make([]rowKey, len(b.rows))
	for i, r := range b.rows {
		keys[i] = r.live[0].rowKey
	}
	return keys
}

// apply makes the batch's changes to its locked rows.
func (b *batch) apply(locked []*lockedRow) {
	// Two spellings may turn out to be one row. Their writes then take turns.
	writes := make(map[*lockedRow][]*queuedWrite, len(locked))
	for i, r := range locked {
		if others := writes[r]; others == nil {
			writes[r] = b.rows[i].live
		} else {
			writes[r] = slices.SortedFunc(slices.Values(slices.Concat(others, b.rows[i].live)),
				func(a, b *queuedWrite) int { return cmp.Compare(a.place, b.place) })
		}
	}
	b.failed = nil
	for _, r := range locked {
		for _, w := range writes[r] {
			if r.draft.base.state == absent {
				r.key = w.rowKey // a new row is spelled as the call that creates it
			}
			if failed, err := w.applyTo(&r.draft); err != nil {
				b.failed = append(b.failed, droppedWrite{w, failed, err})
			}
		}
		delete(writes, r)
	}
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
		case !b.began || errors.Is(err, ErrSchema) || q.life.Err() != nil:
			s.outage = err
		case len(owners) > 1:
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
	return first || second
}

// commit runs a batch's transaction, and settles a lost reply. The error is
// ErrUnknownOutcome only if the outcome will never be known.
func (s *sender) commit(b *batch) error {
	if len(b.rows) == 0 {
		return nil
	}
	q := s.queue
	s.receipt.next()
	confirm, err := q.transact(func(tx *Tx) error {
		q.announce(b, nil)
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
		q.announce(b, locked)
		return nil
	})
	if errors.Is(err, ErrUnknownOutcome) {
		b.began = false
		err = s.settle(err, confirm)
	}
	if err == nil {
		s.receipt.used = true
		q.noReceipts.Store(nil)
		return nil
	}
	q.announce(b, nil)
	if !b.began || !rowIsBusy(err) && !errors.Is(err, ErrNotOwner) {
		s.receipt = newReceipt() // a session that we have lost may still have the old one locked
	}
	return err
}

// settle asks the receipt about a commit whose reply was lost, until it has the
// answer or the queue stops. It returns nil if the batch committed.
func (s *sender) settle(doubt error, confirm func() error) error {
	q := s.queue
	var committed bool
	err := q.keepTrying(func() (err error) {
		committed, err = q.checkReceipt(s.receipt)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w; then: %w", doubt, err)
	}
	// Get will go by the cache again, which must first learn what has happened.
	// If the queue stops meanwhile, nobody calls its Get any more.
	_ = q.keepTrying(confirm)
	if !committed {
		return errors.New("the connection failed before the commit")
	}
	return nil
}

// keepTrying repeats step until it succeeds, never can, or the queue stops.
func (q *Queue) keepTrying(step func() error) error {
	for failures := 0; ; failures++ {
		err := step()
		if err == nil || errors.Is(err, errReceiptGone) {
			return err
		}
		q.mu.Lock()
		q.schedule.lastFailure = err
		q.mu.Unlock()
		if sqlconn.Sleep(q.life, retryPause(failures)) != nil {
			return errQueueClosed
		}
	}
}

// announce tells Get what a batch is about to commit or, with nil, that it is not.
func (q *Queue) announce(b *batch, locked []*lockedRow) {
	after := make([]row, len(locked))
	for i, r := range locked {
		after[i] = r.draft.row()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, r := range b.rows {
		r.before, r.after = row{}, row{}
		if locked != nil {
			r.before, r.after = locked[i].before, after[i]
		}
	}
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
