package history

import (
	"context"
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

// beganAfresh reports whether a writer found a record's bucket absent or expired,
// at some time after the expiry that the record left. If none did, it was renewed in time.
func (s search) beganAfresh(ctx context.Context, db sqlconn.Source, r Record) (bool, error) {
	b := branch{"by_owner", condition{sql: owners.Selection{Scope: r.Scope}.Where()}}
	if r.Scope == databucket.Global() && s.format.indexed {
		b = branch{"by_key_head", b.and("key_head IN (LEFT("+utf8Text+", "+itoa(keyEndLength)+") COLLATE utf8mb4_general_ci, '')", []byte(r.Key))}
	}
	s.branches, s.where = []branch{b}, condition{sql: isRecord}.
		and(s.asTable("`key`")+" = "+s.asTable(utf8Text), []byte(r.Key)).
		and("id > ? AND at > ?", r.ID, sqlTime(r.New.Expires)).
		and("(old_expires IS NULL OR old_expires > 0 AND old_expires < "+micros("at")+" DIV 1000000)")
	from, args := s.from(" ORDER BY id LIMIT 1")
	return one[bool](ctx, db, "SELECT TRUE"+from, args...)
}
