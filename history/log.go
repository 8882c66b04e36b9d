package history

import (
	"context"
	"database/sql"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A State is what a bucket held. The zero State is no bucket.
type State struct {
	Exists  bool
	Value   string
	Expires time.Time // zero: never
}

func stateOf(value sql.NullString, expires sql.NullInt64) State {
	s := State{Exists: expires.Valid, Value: value.String}
	if expires.Int64 != 0 {
		s.Expires = time.Unix(expires.Int64, 0)
	}
	return s
}

// A Record is one change to one row.
type Record struct {
	At       time.Time        // by the database's clock
	Who      string           // the database account and the host it came from
	Scope    databucket.Scope // zero for a row with two owners or a NULL account
	Key      string
	Old, New State

	id int64
}

// A Filter chooses records. The zero Filter has them all.
type Filter struct {
	// Scope is one owner. Without it, Kind is every owner of a kind.
	Scope databucket.Scope
	Kind  databucket.Kind
	// Key is a whole row's, and is compared as the table compares keys.
	Key string
	// Since leaves out the records up to and at this time.
	Since time.Time
}

// A search is a Filter in SQL.
type search struct {
	from, where string
	args        []any
	// asTable makes an expression for a key compare as those of data_buckets do.
	asTable func(key string) string
}

func (h *History) search(ctx context.Context, f Filter) (search, error) {
	collation, err := one[string](ctx, h.db, "SELECT COALESCE(collation_name, 'utf8mb4_bin') FROM information_schema.columns "+
		"WHERE table_schema = DATABASE() AND table_name = 'data_buckets' AND column_name = 'key'")
	if collation == "" { // the records can outlive the table
		collation = "utf8mb4_general_ci"
	}
	charset, _, _ := strings.Cut(collation, "_")
	selection := owners.Selection{Scope: f.Scope, Kind: f.Kind}
	s := search{
		from: table, where: "id > 0 AND at > ? AND " + selection.Where(), args: []any{sqlTime(f.Since)},
		asTable: func(key string) string { return "CONVERT(" + key + " USING " + charset + ") COLLATE " + collation },
	}
	if selection.One() {
		s.from += " FORCE INDEX (by_owner)"
	}
	if f.Key != "" {
		s.where, s.args = s.where+" AND "+s.asTable("`key`")+" = "+s.asTable("?"), append(s.args, f.Key)
	}
	return s, err
}

const pageSize = 500

// page returns the first records that match a further condition.
func (h *History) page(ctx context.Context, s search, condition string) ([]Record, error) {
	rows, err := sqlconn.Select[struct {
		owners.Row
		ID, At                 int64
		Who, Key               string
		OldValue, NewValue     sql.NullString
		OldExpires, NewExpires sql.NullInt64
	}](ctx, h.db, "SELECT id, "+micros("at")+" AS at, who, `key`, "+owners.Columns+", old_value AS oldvalue, new_value AS newvalue, "+
		"old_expires AS oldexpires, new_expires AS newexpires FROM "+s.from+" WHERE "+s.where+" AND "+condition+" ORDER BY id LIMIT "+strconv.Itoa(pageSize), s.args...)
	records := make([]Record, len(rows))
	for i, r := range rows {
		records[i] = Record{time.UnixMicro(r.At), r.Who, r.Scope(), r.Key, stateOf(r.OldValue, r.OldExpires), stateOf(r.NewValue, r.NewExpires), r.ID}
	}
	return records, err
}

const logGrant = "SELECT ON " + table

// Log yields records, oldest first. An error ends it.
func (h *History) Log(ctx context.Context, f Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		s, err := h.search(ctx, f)
		var next int64
		if err == nil && s.from == table {
			s.from += " FORCE INDEX (PRIMARY)"
			if !f.Since.IsZero() {
				next, err = one[int64](ctx, h.db, "SELECT COALESCE(MIN(id), ~0 >> 1) FROM "+table+" FORCE INDEX (by_time) WHERE at > ? AND id > 0", sqlTime(f.Since))
			}
		}
		for err == nil {
			var page []Record
			page, err = h.page(ctx, s, "id >= "+strconv.FormatInt(next, 10))
			for _, r := range page {
				if !yield(r, nil) {
					return
				}
				next = r.id + 1
			}
			if err == nil && len(page) < pageSize {
				return
			}
		}
		yield(Record{}, failed("log", err, logGrant))
	}
}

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
			seen[r.id] = r.At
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
		if err := h.unseen(ctx, f, seen, note); err != nil {
			return err
		}
	}
}

func (h *History) unseen(ctx context.Context, f Filter, seen map[int64]time.Time, visit func(Record) error) error {
	s, err := h.search(ctx, f)
	if err != nil {
		return failed("log", err, logGrant)
	}
	ids, err := sqlconn.Select[int64](ctx, h.db, "SELECT id FROM "+table+" FORCE INDEX (by_time) WHERE "+s.where+" ORDER BY id", s.args...)
	if err != nil {
		return failed("log", err, logGrant)
	}
	var fresh []string
	for _, id := range ids {
		if _, ok := seen[id]; !ok {
			fresh = append(fresh, strconv.FormatInt(id, 10))
		}
	}
	s.from = table
	for part := range slices.Chunk(fresh, pageSize) {
		page, err := h.page(ctx, s, "id IN ("+strings.Join(part, ", ")+")")
		if err != nil {
			return failed("log", err, logGrant)
		}
		for _, r := range page {
			if err := visit(r); err != nil {
				return err
			}
		}
	}
	return nil
}
