package history

import (
	"context"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A trail is what an undo knows of the buckets that it is working on. A bucket
// shows nothing of what an expiry has wiped out, so its later records must be read.
type trail struct {
	settled map[int64]bool  // the records that it has dealt with, and not left
	made    map[int64]bool  // its own records
	lapses  map[int64]int64 // by a bucket's oldest chosen record: the newest that found it expired, or 0
}

func newTrail() trail { return trail{map[int64]bool{}, map[int64]bool{}, map[int64]int64{}} }

// takeBack is the function of that name, but it leaves a bucket whose later changes an
// expiry hides, or that has begun afresh: today's daily counter owes nothing for yesterday's.
func (u *Undo) takeBack(ctx context.Context, db sqlconn.Source, t trail, s undoStep, r Record, now State, clock time.Time) (UndoStep, error) {
	step := takeBack(r, now, clock, u.subtract)
	if !step.Outcome.Writes() && step.Outcome != NeedsSubtract && step.Outcome != BelowZero {
		return step, nil
	}
	var hidden bool
	var err error
	switch {
	case !now.Exists && r.New.Exists:
		hidden, err = u.search.changedBeforeExpiry(ctx, db, t, r)
	case now.Exists && r.New.Exists && !r.New.asOf(clock).Exists:
		hidden, err = u.search.beganAfresh(ctx, db, r)
	}
	// A later change may have given the bucket an expiry that the record did not.
	if err == nil && !hidden && step.Outcome != Reverted {
		hidden, err = u.search.lapsedSince(ctx, db, t, s.Oldest, r)
	}
	if hidden {
		step = UndoStep{Now: now, Then: now, Outcome: ChangedSince}
	}
	return step, err
}

// lapsedSince reports whether a writer has found a record's bucket expired since.
func (s search) lapsedSince(ctx context.Context, db sqlconn.Source, t trail, oldest int64, r Record) (bool, error) {
	if _, known := t.lapses[oldest]; !known {
		lapse, err := s.ofBucket(r).and(oldHadExpired).newestAfter(ctx, db, oldest, func(id int64) bool { return !t.made[id] })
		if err != nil {
			return false, err
		}
		t.lapses[oldest] = lapse
	}
	return t.lapses[oldest] > r.ID, nil
}

// changedBeforeExpiry reports whether a bucket that is gone ended otherwise than a record left it.
func (s search) changedBeforeExpiry(ctx context.Context, db sqlconn.Source, t trail, r Record) (bool, error) {
	last, err := s.ofBucket(r).and("NOT ("+isPurge+")").newestAfter(ctx, db, r.ID, func(id int64) bool { return !t.settled[id] && !t.made[id] })
	if last == 0 {
		return false, err
	}
	records, err := readExactly(ctx, db, []int64{last})
	end := records[last].New
	return !end.Exists || end.Value != r.New.Value, err
}

// newestAfter returns the id of the newest record that counts, or 0.
func (s search) newestAfter(ctx context.Context, db sqlconn.Source, after int64, counts func(id int64) bool) (int64, error) {
	from, args := s.and("id > ?", after).from("")
	ids, err := sqlconn.Select[int64](ctx, db, "SELECT id"+from+" ORDER BY id DESC", args...)
	if i := slices.IndexFunc(ids, counts); i >= 0 {
		return ids[i], nil
	}
	return 0, err
}

// beganAfresh reports whether a writer found a record's bucket absent or expired,
// at some time after the expiry that the record left. If none did, it was renewed in time.
func (s search) beganAfresh(ctx context.Context, db sqlconn.Source, r Record) (bool, error) {
	from, args := s.ofBucket(r).and("id > ? AND at > ? AND "+foundNoBucket, r.ID, sqlTime(r.New.Expires)).from(" ORDER BY id LIMIT 1")
	return one[bool](ctx, db, "SELECT TRUE"+from, args...)
}

// ofBucket returns the search for all the records of a record's bucket.
func (s search) ofBucket(r Record) search {
	b := branch{"by_owner", condition{sql: owners.Selection{Scope: r.Scope}.Where()}}
	if r.Scope == databucket.Global() {
		b = branch{"by_key_head", b.and("key_head = "+keyHeadOf, []byte(r.Key))}
	}
	s.branches, s.where = []branch{b}, condition{sql: isRecord}.and(s.asTable("`key`")+" = "+s.asTable(utf8Text), []byte(r.Key))
	return s
}
