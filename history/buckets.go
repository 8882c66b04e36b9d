package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/scratch"
	"github.com/databucket/databucket/internal/sqlconn"
)

var errPruned = fmt.Errorf("%w: a record has been pruned or erased meanwhile", ErrNotCovered)

// rowExpires is NULL for a row b that is absent.
const rowExpires = "IF(b.id IS NULL, NULL, COALESCE(b.expires, 0))"

// rowState selects the id and the state of a row b, as UTF-8.
const rowState = "COALESCE(b.id, 0) AS id, CAST(CONVERT(COALESCE(b.value, '') USING utf8mb4) AS BINARY) AS value, " + rowExpires + " AS expires"

// A bucket is one bucket's chosen records, and what it holds now.
type bucket struct {
	records []int64 // newest first
	now     State
	owner   int64 // grows from one owner to the next
}

// batchSize is how many records a plan reads at once. It has their values in memory.
const batchSize = 200

// eachBucket visits the buckets that have records in s, a few owners at once, and
// each with all its buckets. Of the records it keeps those that keep accepts.
func (h *History) eachBucket(ctx context.Context, s search, keep func(id int64) bool, visit func(batch []bucket, now time.Time) error) (err error) {
	type entry struct{ Owner, Bucket, Record int64 }
	// Through a file, so that no connection is held while others are needed.
	var entries scratch.Spool[entry]
	defer func() { err = errors.Join(err, entries.Close()) }()
	from, args := s.from("")
	var e entry
	var last string
	// Only the server knows which keys are one.
	err = h.db.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		var owner string
		var replayed bool
		if err := rows.Scan(&e.Bucket, &e.Record, &owner, &replayed); err != nil || !keep(e.Record) {
			return true, err
		}
		if replayed {
			return false, errReplayed
		}
		if owner != last {
			e.Owner, last = e.Owner+1, owner
		}
		return true, entries.Add(e)
	}, "SELECT DENSE_RANK() OVER (ORDER BY "+owners.Columns+", "+s.asTable("`key`")+") AS bucket, id, CONCAT_WS(',', "+owners.Columns+"), "+
		isReplayed+from+" ORDER BY bucket, id DESC", args...)
	if err != nil {
		return err
	}
	full := func(run []entry, next entry) bool {
		return len(run) >= batchSize && next.Owner != run[len(run)-1].Owner
	}
	return entries.EachRun(full, func(run []entry) error {
		var batch []bucket
		for i, e := range run {
			if i == 0 || e.Bucket != run[i-1].Bucket {
				batch = append(batch, bucket{owner: e.Owner})
			}
			b := &batch[len(batch)-1]
			b.records = append(b.records, e.Record)
		}
		var now time.Time
		for part := range slices.Chunk(batch, pageSize) {
			if now, err = h.readRows(ctx, s, part); err != nil {
				return err
			}
		}
		return visit(batch, now)
	})
}

// readRows fills in what each bucket holds, and returns the database's time.
func (h *History) readRows(ctx context.Context, s search, batch []bucket) (now time.Time, err error) {
	ids, places := make([]int64, len(batch)), map[int64]int{}
	for i, b := range batch {
		ids[i], places[b.records[0]] = b.records[0], i
	}
	rows, err := sqlconn.Select[struct {
		row
		Record, Clock int64
	}](ctx, h.db, "SELECT r.id AS record, UNIX_TIMESTAMP() AS clock, "+rowState+" FROM "+table+" AS r LEFT JOIN data_buckets AS b FORCE INDEX (`keys`)"+
		" ON b.`key` = "+s.asTable("r.`key`")+" AND ("+owners.Of("b")+") = ("+owners.Of("r")+") WHERE r."+idIn(ids))
	if err == nil && len(rows) < len(batch) {
		err = errPruned
	}
	for _, r := range rows {
		now = time.Unix(r.Clock, 0)
		batch[places[r.Record]].now = r.state().asOf(now)
	}
	return now, err
}

// A row is one of data_buckets. Its ID is 0 if it is absent.
type row struct {
	ID      uint64
	Value   sql.NullString
	Expires sql.NullInt64
}

func (r row) state() State {
	if !r.Expires.Valid {
		return State{}
	}
	return stateOf(r.Value, r.Expires)
}
