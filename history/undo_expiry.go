package history

import (
	"context"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// takeBack is the function of that name, but it leaves a bucket whose later changes an
// expiry hides, or that has begun afresh: today's daily counter owes nothing for yesterday's.
// Nor does it subtract from what a restore has set, which may be without the difference already.
func (p *replay) takeBack(ctx context.Context, s *undoStep, r Record) (UndoStep, error) {
	now := p.now[s.Oldest]
	step := takeBack(r, now, p.clock, p.subtract)
	if !step.Outcome.Writes() && step.Outcome != NeedsSubtract && step.Outcome != BelowZero {
		return step, nil
	}
	var hidden bool
	var err error
	switch {
	case !now.Exists && r.New.Exists:
		s.Trips += 2
		hidden, err = p.search.changedBeforeExpiry(ctx, p.db, p.settled, r)
	case now.Exists && r.New.Exists && !r.New.asOf(p.clock).Exists:
		s.Trips++
		hidden, err = p.search.beganAfresh(ctx, p.db, r)
	}
	if err == nil && !hidden && step.Outcome != Reverted {
		err = p.readBreaks(ctx)
		// A later change may have given the bucket an expiry that the record did not.
		hidden = p.breaks[s.Oldest].lapse > r.ID
		if slices.ContainsFunc(p.breaks[s.Oldest].restores, func(c chain) bool { return c.last > r.ID && p.inEffect(c) }) {
			if step = takeBack(r, now, p.clock, false); step.Outcome == NeedsSubtract {
				step.Outcome = Restored
			}
		}
	}
	if hidden {
		step = UndoStep{Now: now, Then: now, Outcome: ChangedSince}
	}
	return step, err
}

// The breaks of a bucket are where its value did not grow out of the one before.
// The bucket shows nothing of them, so its later records must be read.
type breaks struct {
	lapse    int64 // the newest record that found it expired
	restores []chain
}

// readBreaks reads those of the buckets whose records are at hand, in one query.
func (p *replay) readBreaks(ctx context.Context) error {
	var queries []string
	var args []any
	for oldest, r := range p.atHand {
		if _, known := p.breaks[oldest]; !known {
			from, more := p.search.ofBucket(r).and("id > ? AND ("+oldHadExpired+" OR "+isRestore+")", oldest).from("")
			queries = append(queries, "SELECT "+itoa(oldest)+" AS oldest, id, COALESCE("+oldHadExpired+", FALSE) AS lapsed"+from)
			args, p.breaks[oldest] = append(args, more...), breaks{}
		}
	}
	if clear(p.atHand); len(queries) == 0 {
		return nil
	}
	rows, err := sqlconn.Select[struct {
		Oldest, ID int64
		Lapsed     bool
	}](ctx, p.db, strings.Join(queries, " UNION ALL "), args...)
	if err != nil {
		return err
	}
	var restores []int64
	for _, r := range rows {
		if !r.Lapsed {
			restores = append(restores, r.ID)
		}
	}
	chains, err := chainsOf(ctx, p.db, restores)
	for _, r := range rows {
		b := p.breaks[r.Oldest]
		if r.Lapsed {
			b.lapse = max(b.lapse, r.ID)
		} else {
			b.restores = append(b.restores, chains[r.ID])
		}
		p.breaks[r.Oldest] = b
	}
	return err
}

// changedBeforeExpiry reports whether a bucket that is gone ended otherwise than a record left it.
func (s search) changedBeforeExpiry(ctx context.Context, db sqlconn.Source, settled map[int64]bool, r Record) (bool, error) {
	last, err := s.ofBucket(r).and("NOT ("+isPurge+")").newestAfter(ctx, db, r.ID, func(id int64) bool { return !settled[id] })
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
