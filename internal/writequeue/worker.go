package writequeue

import (
	"errors"
	"fmt"
	"time"

	"github.com/databucket/databucket/internal/core"
)

// A worker commits the bundles of some owners. It belongs to one goroutine.
type worker struct {
	sender  *Sender
	receipt *core.Receipt
	wait    bool  // for locked rows
	outage  error // once the database has failed, the rest is not tried
}

// A part is one owner's share of a batch.
type part struct {
	*owner
	bundle  *bundle
	refused map[*rowWrites]error // the rows that the server will not take
	failed  drops                // for what their rows contained, in the transaction's last run
}

func ownersOf(parts []*part) []*owner {
	owners := make([]*owner, len(parts))
	for i, p := range parts {
		owners[i] = p.owner
	}
	return owners
}

func (w *worker) run(owners []*owner) {
	var parts []*part
	for _, o := range owners {
		parts = append(parts, &part{owner: o, bundle: o.queue.take(o)})
	}
	w.send(parts)
}

// send ends each part's bundle, or hands its owner back to the sender.
func (w *worker) send(parts []*part) {
	s := w.sender
	for len(parts) > 0 && w.outage == nil {
		b := newBatch(parts)
		err := w.commit(b)
		shared, cached := partition(parts, func(p *part) bool { return !p.scope.CanCache() })
		switch {
		case err == nil || errors.Is(err, core.ErrUnknownOutcome):
			s.committed(ownersOf(parts), w.wait)
			b.end(err)
			return
		case errors.Is(err, errAbandoned) || b.findLostHolds(s.life, err): // the next batch leaves those writes out
		case !b.began || errors.Is(err, core.ErrSchema) || s.life.Err() != nil:
			w.outage = err
		case len(shared) > 0 && len(cached) > 0: // the fault is likelier to be a shared scope's
			w.send(cached)
			parts = shared
		case len(parts) > 1:
			parts = w.narrow(b, err)
		case !errors.Is(err, core.ErrRefused) || !w.findRefused(b):
			s.setAside(ownersOf(parts), err, w.wait)
			return
		}
	}
	if len(parts) > 0 {
		s.retryAll(ownersOf(parts), w.outage)
	}
}

// narrow takes some owners out of a batch that has failed, and returns the rest. Where the
// database cannot say who is at fault, halving finds out.
func (w *worker) narrow(b *batch, cause error) (rest []*part) {
	if errors.Is(cause, core.ErrBusy) {
		locked, err := b.backend.FindBusy(w.sender.life, b.keys())
		if w.outage = err; err != nil {
			return b.parts
		}
		if busy, free := partition(b.parts, func(p *part) bool { return locked[p.scope] }); len(busy) > 0 {
			w.sender.setAside(ownersOf(busy), cause, false)
			return free
		}
	}
	half := len(b.parts) / 2
	w.send(b.parts[:half])
	return b.parts[half:]
}

func partition(parts []*part, is func(*part) bool) (yes, no []*part) {
	for _, p := range parts {
		if is(p) {
			yes = append(yes, p)
		} else {
			no = append(no, p)
		}
	}
	return yes, no
}

// commit sends a batch, and finds out what became of it. The error is ErrUnknownOutcome
// only if that will never be known.
//
// In one transaction it writes the receipt, locks the rows, applies the writes to them in
// Go, saves those that differ, checks the holds, tells Get what is coming, and commits.
// Then the caches hear of it. Only a popular shared counter takes the shortcut AddInPlace.
func (w *worker) commit(b *batch) (err error) {
	if len(b.rows) == 0 {
		return nil
	}
	ctx := w.sender.life
	defer func() {
		if err != nil && !errors.Is(err, core.ErrUnknownOutcome) {
			b.withdraw()
		}
	}()
	if additions := b.additions(w.wait); additions != nil {
		if err := b.announce(nil); err != nil {
			return err
		}
		done, err := b.backend.AddInPlace(ctx, w.receipt, additions)
		if done || err != nil {
			b.began = true
			return w.learnOutcome(b, err)
		}
	}
	var commit *core.Commit
	err = b.backend.Batch(ctx, w.receipt, w.wait, func(tx core.Tx) error {
		b.withdraw() // what an earlier run of this transaction has announced
		b.began, commit = true, nil
		keys := b.keys()
		locked, err := core.LockRows(tx, keys, w.sender.Now(), b.cacheOf)
		if err != nil {
			return err
		}
		b.apply(locked, w.sender.Now)
		commit = core.BeginCommit(keys, locked, w.sender.Match(), b.cacheOf)
		err = tx.Commit(b.holdList(), nil, func() error { return b.announce(locked) })
		if !errors.Is(err, core.ErrUnknownOutcome) {
			commit.End(err)
		}
		return err
	})
	if errors.Is(err, core.ErrUnknownOutcome) {
		err = w.learnOutcome(b, err)
		commit.End(err)
	}
	if commit != nil {
		commit.FillGaps(ctx)
	}
	return err
}

// learnOutcome asks the receipt about a commit whose reply was lost, until it has the answer
// or the sender stops. Any other outcome it returns as it is.
func (w *worker) learnOutcome(b *batch, outcome error) error {
	if !errors.Is(outcome, core.ErrUnknownOutcome) {
		return outcome
	}
	b.doubt()
	for failures := 0; ; failures++ {
		committed, err := b.backend.Outcome(w.sender.life, w.receipt)
		switch {
		case committed:
			return nil
		case err == nil:
			b.began = false
			return errors.New("the connection failed before the commit")
		case errors.Is(err, core.ErrUnknownOutcome):
			return fmt.Errorf("%w; %w", outcome, err)
		}
		w.sender.noteFailure(err)
		select {
		case <-time.After(retryPause(failures)):
		case <-w.sender.life.Done():
			return outcome
		}
	}
}

// findRefused finds the rows of one owner that the server refuses, as a trigger or a
// constraint can, by trials that commit nothing. It reports whether it found any.
func (w *worker) findRefused(b *batch) bool {
	err := w.rehearse(b)
	switch {
	case !errors.Is(err, core.ErrRefused):
		return false
	case len(b.rows) == 1:
		b.rows[0].refuse(err)
		return true
	}
	half := len(b.rows) / 2
	first, second := w.findRefused(b.with(b.rows[:half])), w.findRefused(b.with(b.rows[half:]))
	return first || second || w.findOneTooMany(b, err)
}

// findOneTooMany is for rows that the server refuses only together, as a quota
// does. It finds the first that cannot join those before it.
func (w *worker) findOneTooMany(b *batch, cause error) bool {
	taken, tooMany := 0, len(b.rows)
	for tooMany-taken > 1 {
		n := (taken + tooMany) / 2
		switch err := w.rehearse(b.with(b.rows[:n])); {
		case errors.Is(err, core.ErrRefused):
			tooMany, cause = n, err
		case err == nil:
			taken = n
		default:
			return false
		}
	}
	b.rows[taken].refuse(cause)
	return true
}

func (w *worker) rehearse(b *batch) error {
	return b.backend.Rehearse(w.sender.life, func(tx core.Tx) error {
		locked, err := tx.Lock(b.keys(), w.sender.Now())
		if err != nil {
			return err
		}
		b.apply(locked, w.sender.Now)
		return tx.Commit(nil, nil, nil)
	})
}
