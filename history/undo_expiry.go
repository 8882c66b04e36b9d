package history

import (
	"context"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// takeBack is the function of that name, but it leaves a bucket that has expired
// since the record and begun afresh: today's daily counter owes nothing for yesterday's.
func (u *Undo) takeBack(ctx context.Context, db sqlconn.Source, r Record, now State, clock time.Time) (UndoStep, error) {
	step := takeBack(r, now, clock, u.subtract)
	outlived := now.Exists && r.New.Exists && !r.New.asOf(clock).Exists
	if !outlived || !step.Outcome.Writes() && step.Outcome != NeedsSubtract {
		return step, nil
	}
	afresh, err := u.search.beganAfresh(ctx, db, r)
	if afresh {
		step = UndoStep{Now: now, Then: now, Outcome: ChangedSince}
	}
	return step, err
}

// hiddenByExpiry reports whether a step would write, although its bucket has had
// changes that an expiry has since wiped out. Only the later records show those.
// settled has the records that the plan has dealt with, and not left.
func (s search) hiddenByExpiry(ctx context.Context, db sqlconn.Source, b *bucket, r Record, step UndoStep, settled map[int64]bool) (bool, error) {
	switch {
	case step.Outcome == Reverted && !step.Now.Exists && r.New.Exists:
		return s.changedBeforeExpiry(ctx, db, r, settled)
	case step.Outcome == Reverted || !step.Outcome.Writes() && step.Outcome != NeedsSubtract:
		return false, nil
	}
	// A later change may have given the bucket an expiry that the record did not.
	if b.lapse == nil {
		from, args := s.ofBucket(r).and("id > ? AND "+oldHadExpired, b.records[len(b.records)-1]).from("")
		id, err := one[int64](ctx, db, "SELECT COALESCE(MAX(id), 0)"+from, args...)
		if err != nil {
			return false, err
		}
		b.lapse = &id
	}
	return *b.lapse > r.ID, nil
}

// changedBeforeExpiry reports whether a bucket that is gone ended otherwise than a record left it.
func (s search) changedBeforeExpiry(ctx context.Context, db sqlconn.Source, r Record, settled map[int64]bool) (bool, error) {
	isPurge := "new_expires IS NULL AND " + oldHadExpired
	from, args := s.ofBucket(r).and("id > ? AND NOT ("+isPurge+")", r.ID).from("")
	later, err := sqlconn.Select[int64](ctx, db, "SELECT id"+from+" ORDER BY id DESC", args...)
	i := slices.IndexFunc(later, func(id int64) bool { return !settled[id] })
	if err != nil || i < 0 {
		return false, err
	}
	records, err := s.format.readExactly(ctx, db, later[i:i+1])
	end := records[later[i]].New
	return !end.Exists || end.Value != r.New.Value, err
}

// beganAfresh reports whether a writer found a record's bucket absent or expired,
// at some time after the expiry that the record left. If none did, it was renewed in time.
func (s search) beganAfresh(ctx context.Context, db sqlconn.Source, r Record) (bool, error) {
	from, args := s.ofBucket(r).and("id > ? AND at > ? AND (old_expires IS NULL OR "+oldHadExpired+")", r.ID, sqlTime(r.New.Expires)).from(" ORDER BY id LIMIT 1")
	return one[bool](ctx, db, "SELECT TRUE"+from, args...)
}

// oldHadExpired is true of a record whose writer found an expired row.
var oldHadExpired = "old_expires > 0 AND old_expires < " + micros("at") + " DIV 1000000"

// ofBucket returns the search for all the records of a record's bucket.
func (s search) ofBucket(r Record) search {
	b := branch{"by_owner", condition{sql: owners.Selection{Scope: r.Scope}.Where()}}
	if r.Scope == databucket.Global() && s.format.indexed {
		b = branch{"by_key_head", b.and("key_head IN (LEFT("+utf8Text+", "+itoa(keyEndLength)+") COLLATE utf8mb4_general_ci, '')", []byte(r.Key))}
	}
	s.branches, s.where = []branch{b}, condition{sql: isRecord}.and(s.asTable("`key`")+" = "+s.asTable(utf8Text), []byte(r.Key))
	return s
}
