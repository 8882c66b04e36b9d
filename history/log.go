package history

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
)

const logGrant = "SELECT ON " + table

// Log yields records, oldest first. An error ends it.
func (h *History) Log(ctx context.Context, f Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := h.scan(ctx, f, walk{size: pageSize}, func(r Record) bool { return yield(r, nil) }); err != nil {
			yield(Record{}, failed("log", err, logGrant))
		}
	}
}

// Page returns up to limit records, newest first. The cursor is 0 at first, and
// then the next that the last call returned, which is 0 at the end. limit is 1 to 1,000.
func (h *History) Page(ctx context.Context, f Filter, cursor int64, limit int) (records []Record, next int64, err error) {
	if err = checkLimit(limit); err == nil {
		err = h.scan(ctx, f, walk{newestFirst: true, past: cursor, size: limit + 1}, func(r Record) bool {
			if len(records) == limit {
				next = records[limit-1].ID
				return false
			}
			records = append(records, r)
			return true
		})
	}
	if err != nil {
		return nil, 0, failed("log", err, logGrant)
	}
	return records, next, nil
}

func checkLimit(limit int) error {
	if limit < 1 || limit > 1000 {
		return invalid("the limit is %d, and must be 1 to 1000", limit)
	}
	return nil
}

// A walk is a way through the records, in the order of their ids.
type walk struct {
	newestFirst bool
	past        int64 // the id at which it stands; 0 before it begins
	size        int   // of a page
}

// scan visits a filter's records until visit returns false.
func (h *History) scan(ctx context.Context, f Filter, w walk, visit func(Record) bool) error {
	s, err := h.search(ctx, f)
	if err != nil {
		return err
	}
	return h.walk(ctx, s, w, visit)
}

// walk is scan for a search.
func (h *History) walk(ctx context.Context, s search, w walk, visit func(Record) bool) (err error) {
	if s.branches[0].index == "" {
		if s, err = h.byPrimaryKey(ctx, s); err != nil {
			return err
		}
	}
	if s.path != "" { // most records may be of other paths
		w.size = max(w.size, pageSize)
	}
	further, order := "id > ?", fmt.Sprint(" ORDER BY id LIMIT ", w.size)
	if w.newestFirst {
		further, order = "id < ?", fmt.Sprint(" ORDER BY id DESC LIMIT ", w.size)
	}
	for {
		rest := s
		if w.past != 0 {
			rest = s.and(further, w.past)
		}
		from, args := rest.from(order)
		page, err := h.withUndone(ctx, shownColumn, from, args...)
		if err != nil {
			return err
		}
		for _, r := range page {
			if w.past = r.ID; s.has(r) && !visit(r) {
				return nil
			}
		}
		if len(page) < w.size {
			return nil
		}
	}
}

// byPrimaryKey turns the search's times into a range of ids, so that no page
// has to be sorted.
func (h *History) byPrimaryKey(ctx context.Context, s search) (search, error) {
	s = s.using("PRIMARY")
	if s.since.IsZero() && s.until.IsZero() {
		return s, nil
	}
	ids, err := one[struct{ Lowest, Highest int64 }](ctx, h.db, "SELECT COALESCE(MIN(id), 0) AS lowest, COALESCE(MAX(id), 0) AS highest FROM "+table+
		" FORCE INDEX (by_time) WHERE at > ? AND at <= ? AND id > 0", sqlTime(s.since), sqlEnd(s.until))
	return s.and("id BETWEEN ? AND ?", ids.Lowest, ids.Highest), err
}

// sqlEnd is sqlTime for the end of a window, which the zero time leaves open.
func sqlEnd(t time.Time) string {
	if t.IsZero() {
		return "9999-01-01"
	}
	return sqlTime(t)
}

// withUndone is read, and also says of each record whether it is undone.
func (h *History) withUndone(ctx context.Context, text func(string) string, clauses string, args ...any) ([]Record, error) {
	records, err := read(ctx, h.db, text, clauses, args...)
	if err != nil {
		return nil, err
	}
	ids := make([]int64, len(records))
	for i, r := range records {
		ids[i] = r.ID
	}
	chains, err := chainsOf(ctx, h.db, ids)
	for i, r := range records {
		records[i].Undone = chains[r.ID].undone
	}
	return records, err
}

// Records returns those of some records that history has, oldest first.
func (h *History) Records(ctx context.Context, ids []int64) (records []Record, err error) {
	err = h.checkFormat(ctx)
	for part := range slices.Chunk(sortedSet(ids), pageSize) {
		if err != nil {
			break
		}
		var page []Record
		page, err = h.withUndone(ctx, shownColumn, withIDs(part))
		records = append(records, page...)
	}
	if err != nil {
		return nil, failed("log", err, logGrant)
	}
	return records, nil
}

func sortedSet(ids []int64) []int64 { return slices.Compact(slices.Sorted(slices.Values(ids))) }

// CountRecords returns how many records [History.Log] would yield, or 0 if
// history has never been enabled.
func (h *History) CountRecords(ctx context.Context, f Filter) (n int64, err error) {
	s, err := h.search(ctx, f)
	switch {
	case err != nil:
	case s.path != "":
		err = h.walk(ctx, s, walk{size: pageSize}, func(Record) bool { n++; return true })
	default:
		from, args := s.from("")
		n, err = one[int64](ctx, h.db, "SELECT COUNT(*)"+from, args...)
	}
	return n, failed("count", unlessNoTable(err), logGrant)
}

// Keys returns each spelling of a key among the records that [History.Log] would
// yield, in the order of their bytes. There are none if history has never been enabled.
func (h *History) Keys(ctx context.Context, f Filter) (keys []string, err error) {
	s, err := h.search(ctx, f)
	if err == nil && f.Scope == databucket.Global() && !f.Since.IsZero() {
		s = s.using("by_time") // by_owner would read every global record
	}
	switch {
	case err != nil:
	case s.path != "":
		found := map[string]bool{}
		err = h.walk(ctx, s, walk{size: pageSize}, func(r Record) bool { found[r.Key] = true; return true })
		keys = slices.Collect(maps.Keys(found))
	default:
		from, args := s.from("")
		keys, err = sqlconn.Select[string](ctx, h.db, "SELECT MIN(`key`)"+from+" GROUP BY CAST(`key` AS BINARY)", args...)
	}
	slices.Sort(keys)
	return keys, failed("log", unlessNoTable(err), logGrant)
}
