package admin

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/jsontree"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/when"
)

// A batch is one transaction, and each of its statements fits the server's packet.
const (
	batchSteps = 250
	batchBytes = 256 << 10
)

// A draft is a row of the table, as the steps so far would leave it.
type draft struct {
	id      uint64 // 0 if the table has no such row
	scope   databucket.Scope
	key     string
	stored  State // which may have expired
	now     time.Time
	changed bool
	renamed bool
}

// state returns the live bucket, or a path in it. A path has no expiry of its own.
func (d *draft) state(path string) State {
	if !d.stored.Exists || hasExpired(d.stored.Expires, d.now) {
		return State{}
	}
	if path == "" {
		return d.stored
	}
	value, ok := jsontree.Parse(d.stored.Value).Get(path)
	return State{Exists: ok, Value: value}
}

func (d *draft) set(next State) { d.stored, d.changed = next, true }

type rowName struct {
	scope databucket.Scope
	key   string
}

// A rowSet has the rows of some steps. Keys that the table holds equal share a draft.
type rowSet struct {
	byName map[rowName]*draft
	drafts []*draft
}

func (s *rowSet) of(scope databucket.Scope, key string) *draft { return s.byName[rowName{scope, key}] }

// columnValues spells a scope in the order of owners.Columns.
func columnValues(scope databucket.Scope) string {
	id := func(kind databucket.Kind) uint64 {
		if scope.Kind() == kind {
			return scope.ID()
		}
		return 0
	}
	return fmt.Sprintf("%d, %d, %d, %d, %d, %d", id(databucket.KindAccount), id(databucket.KindClient), id(databucket.KindNPC),
		id(databucket.KindBot), id(databucket.KindZone), scope.InstanceID())
}

// readRows reads the rows that steps name, in one query, which ends with lock.
func (a *Admin) readRows(ctx context.Context, from sqlconn.Source, steps []step, lock string) (*rowSet, error) {
	set := &rowSet{byName: make(map[rowName]*draft, len(steps))}
	var names []rowName
	for _, s := range steps {
		names = append(names, rowName{s.Scope.Scope, s.Key})
		if s.NewKey != "" {
			names = append(names, rowName{s.Scope.Scope, s.NewKey})
		}
	}
	found, err := a.selectByName(ctx, from, names, lock)
	if err != nil {
		return nil, err
	}
	byID, absent := map[uint64]*draft{}, map[rowName]*draft{}
	for i, name := range names {
		folded := rowName{name.scope, a.fold(name.key)}
		d := absent[folded]
		if found[i] != nil {
			d = byID[found[i].id]
		}
		if d == nil {
			if d = found[i]; d != nil {
				byID[d.id] = d
			} else {
				d = &draft{scope: name.scope, key: name.key}
				absent[folded] = d
			}
			d.now = a.Now()
			set.drafts = append(set.drafts, d)
		}
		set.byName[name] = d
	}
	return set, nil
}

// selectByName returns a row or nil for each name. The server says which name a
// row answers, because only it knows which keys are equal.
func (a *Admin) selectByName(ctx context.Context, from sqlconn.Source, names []rowName, lock string) ([]*draft, error) {
	if len(names) == 0 {
		return nil, nil
	}
	var wanted strings.Builder
	args := make([]any, len(names))
	wanted.WriteString("SELECT -1 AS n, '' AS k, 0 AS " + strings.ReplaceAll(owners.Columns, ", ", ", 0 AS "))
	for i, name := range names {
		fmt.Fprintf(&wanted, " UNION ALL SELECT %d, ?, %s", i, columnValues(name.scope))
		args[i] = name.key
	}
	charset, _, _ := strings.Cut(a.collation, "_")
	query := "SELECT w.n, b.id, b.`key`, b.value, b.expires FROM (" + wanted.String() + ") AS w STRAIGHT_JOIN data_buckets AS b FORCE INDEX (`keys`)" +
		" ON b.`key` = CONVERT(w.k USING " + charset + ") COLLATE `" + a.collation + "` AND (" + owners.Of("b") + ") = (" + owners.Of("w") + ") WHERE w.n >= 0" + lock
	return sqlconn.Read(ctx, from, func(r sqlconn.Reader) ([]*draft, error) {
		found := make([]*draft, len(names))
		return found, r.Each(func(rows *sql.Rows) error {
			var n int
			var row storedRow
			if err := rows.Scan(&n, &row.ID, &row.Key, &row.Value, &row.Expires); err != nil {
				return err
			}
			found[n] = &draft{id: row.ID, scope: names[n].scope, key: row.Key.String, stored: State{Exists: true, Value: row.Value.String, Expires: when.FromUnix(row.Expires.Int64)}}
			return nil
		}, query, args...)
	})
}

// batches splits steps into parts that each fit a statement.
func batches(steps []step, most int) (parts [][]step) {
	for len(steps) > 0 {
		n, size := 0, 0
		for ; n < min(most, len(steps)) && size < batchBytes; n++ {
			size += steps[n].size()
		}
		parts, steps = append(parts, steps[:n]), steps[n:]
	}
	return parts
}

// commit applies steps in one transaction, and returns them as they turned out.
func (p *Plan) commit(ctx context.Context, db *sqlconn.Client, planned []step) (steps []step, err error) {
	if len(planned) == 0 {
		return nil, nil
	}
	most := batchSteps
	err = db.Transact(ctx, func(tx *sqlconn.Tx) error {
		steps = slices.Clone(planned)
		for _, part := range batches(steps, most) {
			rows, err := p.admin.readRows(ctx, tx, part, " FOR UPDATE")
			if err != nil {
				return err
			}
			for i := range part {
				result := p.rule(&part[i], rows)
				part[i].Writes = result == written || result == deleted
			}
			if err = rows.save(ctx, tx); sqlconn.ServerError(err, sqlconn.Duplicate) {
				// A zone has just made one of the rows, or two new keys are equal, as
				// e and é can be. One at a time, the second step finds the first one's row.
				most = 1
				tx.Restart()
			}
			if err != nil {
				return err
			}
		}
		return tx.Commit(ctx)
	})
	if err != nil {
		return nil, err
	}
	return steps, nil
}

// save writes the drafts. A row is changed in place, because C++ zones hold on to its id.
func (s *rowSet) save(ctx context.Context, tx *sqlconn.Tx) error {
	var gone []uint64
	var updated, renamed []*draft
	var cases, inserts string
	var values, expiries, insertArgs []any
	for _, d := range s.drafts {
		switch expires := when.Unix(d.stored.Expires); {
		case d.renamed:
			renamed = append(renamed, d)
		case !d.changed || !d.stored.Exists && d.id == 0:
		case !d.stored.Exists:
			gone = append(gone, d.id)
		case d.id != 0:
			updated, cases = append(updated, d), cases+fmt.Sprintf(" WHEN %d THEN ?", d.id)
			values, expiries = append(values, d.stored.Value), append(expiries, expires)
		default:
			inserts, insertArgs = inserts+", (?, ?, ?, "+columnValues(d.scope)+")", append(insertArgs, d.key, d.stored.Value, expires)
		}
	}
	const byID = "data_buckets FORCE INDEX (PRIMARY)"
	id := func(d *draft) uint64 { return d.id }
	exec := func(query string, args ...any) { _, _ = tx.Exec(ctx, query, args...) } // tx keeps the first failure
	if len(gone) > 0 {
		exec(layout.DeleteByID("data_buckets", gone))
	}
	if len(updated) > 0 {
		exec("UPDATE "+byID+" SET value = CASE id"+cases+" END, expires = CASE id"+cases+" END WHERE id IN "+idList(updated, id), append(values, expiries...)...)
	}
	for _, d := range renamed {
		exec("UPDATE data_buckets SET `key` = ? WHERE id = ?", d.key, d.id)
	}
	if inserts != "" {
		exec("INSERT INTO data_buckets (`key`, value, expires, "+owners.Columns+") VALUES "+inserts[len(", "):], insertArgs...)
	}
	return tx.Err()
}
