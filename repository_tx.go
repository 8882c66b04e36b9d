package databucket

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A transaction locks rows, lets its caller change their drafts, and writes
// back those that differ.
type transaction struct {
	ctx  context.Context
	repo *repository
	conn *sqlconn.Tx
	rows []*lockedRow
	byID map[uint64]*lockedRow // two keys may be one row
	// foreign says that the caller's own SQL has failed, so that the server's
	// error is not about our table.
	foreign bool
}

// A lockedRow is a row that a transaction holds.
type lockedRow struct {
	key    rowKey
	id     uint64 // 0 for a row that the commit will insert
	before row
	draft  draft
	exists bool // if only as a placeholder
	lossy  bool // the connection's character set could not spell its value
}

func (r *lockedRow) changed() bool { return r.draft.row() != r.before }

// transact runs body in a transaction, and again while it loses conflicts.
// Unless body calls finish, the transaction is rolled back.
func (r *repository) transact(ctx context.Context, body func(*transaction) error) error {
	var t *transaction
	var statementErr error
	err := r.client.Transact(ctx, func(tx *sqlconn.Tx) error {
		t = &transaction{ctx: ctx, repo: r, conn: tx, byID: map[uint64]*lockedRow{}}
		defer func() { statementErr = tx.Err() }()
		return body(t)
	})
	switch {
	case t != nil && statementErr == nil:
		return err // body's own
	case t != nil && t.foreign:
		r.failures.Add(1)
		return err
	}
	return r.failed(err)
}

// lock takes rows for the rest of the transaction, and returns one for each key.
//
// FOR UPDATE cannot hold a row that is absent. With reserve, such a row gets a
// placeholder that expired long ago. Without, the caller must store a value in
// it, and the transaction runs again if its INSERT then meets a duplicate.
func (t *transaction) lock(keys []rowKey, reserve bool, now int64) ([]*lockedRow, error) {
	rows, all := make([]*lockedRow, len(keys)), make([]int, len(keys))
	for i := range all {
		all[i] = i
	}
	isAbsent := func(i int) bool { return rows[i] == nil }
	existing := all
	if !t.repo.db.table.server.ReadCommitted {
		// Here FOR UPDATE on an absent row would lock its gap, and deadlock.
		if err := t.selectRows(keys, all, "", rows); err != nil {
			return nil, err
		}
		existing = slices.DeleteFunc(slices.Clone(all), isAbsent)
	}
	if err := t.selectRows(keys, existing, " FOR UPDATE", rows); err != nil {
		return nil, err
	}
	missing := slices.DeleteFunc(all, func(i int) bool { return !isAbsent(i) })
	// Only the server can tell whether two new keys are one, unless both are ASCII.
	match := t.repo.db.table.match
	if reserve || slices.ContainsFunc(missing, func(i int) bool { return !match.isASCII(keys[i].key) }) {
		if err := t.reserve(keys, missing, rows); err != nil {
			return nil, err
		}
	}
	fresh := map[rowKey]*lockedRow{}
	for i, r := range rows {
		if r == nil {
			rows[i] = remember(t, fresh, match.canonical(keys[i]), &lockedRow{key: keys[i], before: row{state: absent}}, now)
		} else {
			r.key = keys[i]
			rows[i] = remember(t, t.byID, r.id, r, now)
		}
	}
	return rows, nil
}

// remember adds r to the transaction, unless known has that row already.
func remember[K comparable](t *transaction, known map[K]*lockedRow, name K, r *lockedRow, now int64) *lockedRow {
	if known[name] == nil {
		r.draft = draft{base: r.before, now: now}
		known[name], t.rows = r, append(t.rows, r)
	}
	return known[name]
}

// reserve gives placeholders to the keys at some places. An upsert, unlike a
// refused INSERT, locks a row that has appeared meanwhile for writing.
func (t *transaction) reserve(keys []rowKey, places []int, rows []*lockedRow) error {
	size := func(i int) int { return rowOverhead + escapedSize(keys[i].key) }
	for part := range thatFit(places, maxRowsPerStatement, t.repo.db.table.server.MaxPacket, size) {
		var args []any
		for _, i := range part {
			args = append(keys[i].appendArgs(args), nil, 1)
		}
		t.exec(insertInto+placeholders(rowValues, len(part))+" ON DUPLICATE KEY UPDATE expires = expires", args...)
	}
	if err := t.selectRows(keys, places, " FOR UPDATE", rows); err != nil {
		return err
	}
	if slices.ContainsFunc(places, func(i int) bool { return rows[i] == nil }) {
		return t.conn.Fail(needsMigration("a new row gets the id of another"))
	}
	return nil
}

// selectRows reads the keys at some places into the same places of rows.
func (t *transaction) selectRows(keys []rowKey, places []int, lock string, rows []*lockedRow) error {
	db, wanted := t.repo.db, make([]rowKey, len(places))
	for n, i := range places {
		wanted[n] = keys[i]
	}
	columns := "id, value, expires, FALSE"
	if text := db.table.text; text.bytewise() && text.valueCharset != text.connCharset {
		columns = "id, value, expires, NOT (CAST(CONVERT(value USING utf8mb4) AS BINARY) <=> CAST(CONVERT(CONVERT(value USING " +
			text.connCharset + ") USING utf8mb4) AS BINARY))"
	}
	for part := range db.keysThatFit(wanted) {
		found, err := sqlconn.Read(t.ctx, t.conn, func(q sqlconn.Reader) ([]*lockedRow, error) {
			var r lockedRow
			var s stored
			return selectByKey(db, q, part, columns, lock, []any{&r.id, &s.Value, &s.Expires, &r.lossy}, nil, func() *lockedRow {
				locked := &lockedRow{id: r.id, before: s.row(), exists: true, lossy: r.lossy}
				if s == (stored{Expires: sql.NullInt64{Int64: 1, Valid: true}}) {
					locked.before = row{state: absent}
				}
				return locked
			})
		})
		if err != nil {
			return err
		}
		for n, r := range found {
			rows[places[n]] = r
		}
		places = places[len(part):]
	}
	return t.conn.Err()
}

// keysOf lists the keys that a scope has now.
func (t *transaction) keysOf(scope Scope) ([]rowKey, error) {
	query := "SELECT `key` FROM data_buckets WHERE `key` <> '' AND " + inScope
	if !t.repo.db.table.server.ReadCommitted {
		query += " FOR UPDATE" // or else it would read an old snapshot
	}
	names, err := sqlconn.Select[string](t.ctx, t.conn, query, scope.appendArgs(nil)...)
	keys := make([]rowKey, len(names))
	for i, name := range names {
		keys[i] = rowKey{scope, name}
	}
	return keys, err
}

// exec leaves its failure for the next step to report.
func (t *transaction) exec(query string, args ...any) { _, _ = t.conn.Exec(t.ctx, query, args...) }

// finish writes the changed rows back, removes the placeholders left over,
// checks the holds, and commits. With nothing to commit it rolls back, which
// cannot end in doubt.
func (t *transaction) finish(holds []*hold, mustCommit bool) error {
	var inserts, updates []*lockedRow
	var gone, unchanged []uint64
	for _, r := range t.rows {
		if err := t.checkEdits(r); err != nil {
			return err
		}
		mustCommit = mustCommit || r.changed()
		switch isAbsent := r.draft.row().state == absent; {
		case isAbsent && !r.exists:
		case isAbsent:
			gone = append(gone, r.id)
		case !r.exists:
			inserts = append(inserts, r)
		case r.changed():
			updates = append(updates, r)
		default:
			unchanged = append(unchanged, r.id)
		}
	}
	if mustCommit {
		t.update(updates)
		t.insert(inserts)
		t.eachIDList(gone, "DELETE data_buckets FROM "+byID+" WHERE id IN ")
		if t.repo.db.table.server.Cluster {
			// A cluster certifies writes only, so two nodes could each change what the
			// other had read. Changing a row and changing it back makes the read a
			// write. It moves the expiry by 34 years, which a trigger can tell from a
			// real change. (NULL comes back as 0, which means the same.)
			for range 2 {
				t.eachIDList(unchanged, "UPDATE "+byID+" SET expires = COALESCE(expires, 0) ^ (1 << 30) WHERE id IN ")
			}
		}
	}
	// The holds come last, so that a zone which stalls earlier cannot delay an Acquire.
	if err := t.repo.lockHolds(t.ctx, t.conn, holds); err != nil {
		return err
	}
	if !mustCommit {
		return t.conn.Rollback(t.ctx)
	}
	return t.conn.Commit(t.ctx)
}

// checkEdits vets a row whose JSON has been rewritten.
func (t *transaction) checkEdits(r *lockedRow) error {
	text := t.repo.db.table.text
	switch {
	case !r.draft.edited:
		return nil
	case r.lossy:
		return fmt.Errorf("%w: %s has text that the connection's character set, %s, cannot spell", ErrInvalidValue, quote(r.key.key), text.connCharset)
	}
	return text.checkValue(r.draft.row().value)
}

// rowOverhead bounds the bytes of SQL around one row's text.
const rowOverhead = 120

func (r *lockedRow) size() int {
	return rowOverhead + escapedSize(r.key.key) + escapedSize(r.draft.row().value)
}

// maxRowsPerUpdate bounds CASE, whose work is the square of its rows.
const maxRowsPerUpdate = 200

// update changes rows in place, because C++ zones hold on to a row's id.
func (t *transaction) update(rows []*lockedRow) {
	for part := range thatFit(rows, maxRowsPerUpdate, t.repo.db.table.server.MaxPacket, (*lockedRow).size) {
		var cases strings.Builder
		ids, args := make([]uint64, len(part)), make([]any, 2*len(part))
		for i, r := range part {
			cases.WriteString(" WHEN " + itoa(r.id) + " THEN ?")
			after := r.draft.row()
			ids[i], args[i], args[len(part)+i] = r.id, after.value, int64(after.expires)
		}
		pick := "CASE id" + cases.String() + " END"
		t.exec("UPDATE "+byID+" SET value = "+pick+", expires = "+pick+" WHERE id IN "+idList(ids), args...)
	}
}

func (t *transaction) insert(rows []*lockedRow) {
	for part := range thatFit(rows, maxRowsPerStatement, t.repo.db.table.server.MaxPacket, (*lockedRow).size) {
		var args []any
		for _, r := range part {
			after := r.draft.row()
			args = append(r.key.appendArgs(args), after.value, int64(after.expires))
		}
		_, err := t.conn.Exec(t.ctx, insertInto+placeholders(rowValues, len(part)), args...)
		if sqlconn.ServerError(err, sqlconn.Duplicate) && !strings.Contains(err.Error(), "PRIMARY'") {
			t.conn.Restart() // another zone has just created one of them
			return
		}
	}
}

func (t *transaction) eachIDList(ids []uint64, query string) {
	for part := range slices.Chunk(ids, maxRowsPerStatement) {
		t.exec(query + idList(part))
	}
}

func idList(ids []uint64) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = itoa(id)
	}
	return "(" + strings.Join(texts, ", ") + ")"
}
