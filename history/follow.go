package history

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/sqlconn"
)

// commitLag is how long after its change a transaction may commit, and still be followed.
const commitLag = time.Minute

// Follow calls visit with the records of [History.Log], and then with each new
// one, until ctx ends or something fails. Whenever it has caught up it calls
// wait, which should pause.
func (h *History) Follow(ctx context.Context, f Filter, visit func(Record) error, wait func() error) error {
	// Records commit out of the order of their ids. So each round looks again at
	// the last minute's, and remembers which of those it has seen.
	began, err := h.Now(ctx)
	if err != nil {
		return err
	}
	seen := map[int64]time.Time{}
	note := func(r Record) error {
		if r.At.After(began.Add(-commitLag)) {
			seen[r.ID] = r.At
		}
		return visit(r)
	}
	for r, err := range h.Log(ctx, f) {
		if err == nil {
			err = note(r)
		}
		if err != nil {
			return err
		}
	}
	s, err := h.search(ctx, f)
	if err != nil {
		return failed("log", err, logGrant)
	}
	for {
		if from := began.Add(-commitLag); from.After(f.Since) {
			f.Since = from
		}
		maps.DeleteFunc(seen, func(_ int64, at time.Time) bool { return !at.After(f.Since) })
		if err := wait(); err != nil {
			return err
		}
		if began, err = h.Now(ctx); err != nil {
			return err
		}
		if err := h.unseen(ctx, s.and("at > ?", sqlTime(f.Since)), seen, note); err != nil {
			return err
		}
	}
}

func (h *History) unseen(ctx context.Context, s search, seen map[int64]time.Time, visit func(Record) error) error {
	from, args := s.using("by_time").from("")
	ids, err := sqlconn.Select[int64](ctx, h.db, "SELECT id"+from+" ORDER BY id", args...)
	if err != nil {
		return failed("log", err, logGrant)
	}
	ids = slices.DeleteFunc(ids, func(id int64) bool { return !seen[id].IsZero() })
	for part := range slices.Chunk(ids, pageSize) {
		page, err := h.withUndone(ctx, shownColumn, withIDs(part))
		if err != nil {
			return failed("log", err, logGrant)
		}
		for _, r := range page {
			if !s.has(r) {
				seen[r.ID] = r.At
			} else if err := visit(r); err != nil {
				return err
			}
		}
	}
	return nil
}
