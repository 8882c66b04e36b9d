package admin

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
	"github.com/databucket/databucket/internal/when"
)

// A batch is one transaction, and each of its statements fits the server's packet.
const (
	batchSteps = 250
	// renameSteps are fewer, because each is a statement, for which players wait.
	renameSteps = 20
	batchBytes  = 256 << 10
)

// A draft is a row of the table, as the steps so far would leave it.
type draft struct {
	id      uint64 // 0 if the table has no such row
	scope   databucket.Scope
	key     string
	row     core.Draft
	changed bool
	renamed bool
}

func (d *draft) state(path string) State { return stateAt(&d.row, path) }

func (d *draft) set(next State) {
	d.row.Replace(rowOf(next))
	d.changed = true
}

func rowOf(s State) core.Row {
	if !s.Exists {
		return core.NoRow
	}
	return core.Stored(s.Value, uint32(when.Unix(s.Expires)))
}

// draftOf is for a bucket that is known to be live, or absent.
func draftOf(s State) core.Draft { return core.NewDraft(rowOf(s), 0) }

// stateAt returns the live bucket, or a path in it. A path has no expiry of its own.
func stateAt(row *core.Draft, path string) (s State) {
	if s.Value, s.Exists = row.Get(path); s.Exists && path == "" {
		s.Expires = when.FromUnix(int64(row.Expires()))
	}
	return s
}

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
				d = &draft{scope: name.scope, key: name.key, row: draftOf(State{})}
				absent[folded] = d
			}
			d.row.Now = a.Now().Unix()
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
		fmt.Fprintf(&wanted, " UNION ALL SELECT %d, ?, %s", i, owners.Values(name.scope))
		args[i] = name.key
	}
	charset, _, _ := strings.Cut(a.collation, "_")
	query := "SELECT w.n, b.id, b.`key`, b.value, b.expires FROM (" + wanted.String() + ") AS w STRAIGHT_JOIN data_buckets AS b FORCE INDEX (`keys`)" +
		" ON b.`key` = CONVERT(w.k USING " + charset + ") COLLATE `" + a.collation + "` AND (" + owners.Of("b") + ") = (" + owners.Of("w") + ") WHERE w.n >= 0" + lock
	return sqlconn.Read(ctx, from, func(r sqlconn.Reader) ([]*draft, error) {
		found := make([]*draft, len(names))
		return found, r.Each(func(rows *sql.Rows) error {
			var n int
			var row layout.Row
			if err := rows.Scan(&n, &row.ID, &row.Key, &row.Value, &row.Expires); err != nil {
				return err
			}
			found[n] = &draft{id: row.ID, scope: names[n].scope, key: row.Key.String, row: core.NewDraft(row.Contents(), 0)}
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
func (p *Plan) commit(ctx context.Context, db *sqlconn.Client, w sqltable.Writer, planned []step) (steps []step, err error) {
	if len(planned) == 0 {
		return nil, nil
	}
	most, absentBefore := p.together, -1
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
			if err = w.Save(ctx, tx, rows.changes()); sqlconn.ServerError(err, sqlconn.Duplicate) {
				// A zone has just made one of the rows, and the next try finds it. If it finds no more
				// than this one, two new keys are equal, as e and é can be. One at a time, the second
				// step finds the first one's row.
				if rows.absent() == absentBefore {
					most = 1
				}
				absentBefore = rows.absent()
				tx.Restart()
			}
			if err != nil {
				return err
			}
		}
		return tx.Commit(ctx)
	})
	return steps, err
}

// hasCommitted reports whether history shows that a batch whose reply was lost has committed.
// It is for a plan that writes each row once. If it shows nothing, history may be broken.
func (a *application) hasCommitted(ctx context.Context, db *sqlconn.Client, steps []step) bool {
	i := slices.IndexFunc(steps, func(s step) bool { return s.Writes })
	if i < 0 || a.op.ID == 0 {
		return false
	}
	err := db.Transact(ctx, func(tx *sqlconn.Tx) error { // which waits for the batch to end
		_, err := a.admin.readRows(ctx, tx, steps[i:i+1], " FOR UPDATE")
		return err
	})
	if err != nil {
		return false
	}
	n, err := a.admin.history.CountRecords(ctx, history.Filter{Scope: steps[i].Scope.Scope, Key: steps[i].Key, Operation: a.op.ID})
	return err == nil && n > 0
}

// absent counts the rows that the table lacks.
func (s *rowSet) absent() (n int) {
	for _, d := range s.drafts {
		if d.id == 0 {
			n++
		}
	}
	return n
}

// changes returns what the steps have made of the rows.
func (s *rowSet) changes() (changes []sqltable.Change) {
	for _, d := range s.drafts {
		if d.changed || d.renamed {
			changes = append(changes, sqltable.Change{ID: d.id, RowKey: core.RowKey{Scope: owners.ID(d.scope), Key: d.key}, Row: d.row.Row(), Respell: d.renamed})
		}
	}
	return changes
}
