package databucket

import (
	"context"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// A transaction locks rows, lets its caller change their drafts, and writes
// back those that differ.
//
// FOR UPDATE cannot lock a row that is absent, so such a key gets a placeholder.
// When a placeholder is rolled back or deleted, those who wait for it each get a
// lock on its gap, and deadlock when they insert their own. So a placeholder
// commits and stays until Purge, wherever staying is safe: see mayStay.
type transaction struct {
	ctx  context.Context
	repo *repository
	conn *sqlconn.Tx
	rows []*lockedRow
	byID map[uint64]*lockedRow // two keys may be one row

	// mayStay, unless nil, says in which scopes a new placeholder stays.
	mayStay func(Scope) bool
	// contended has the keys whose placeholders could not be inserted. The next
	// run commits those first, in any scope, or a crowd would never get past them.
	contended []rowKey
	// raced has the keys that an earlier run could not insert or lock, and crowded ones.
	// A crowd may be waiting for their rows, so deleting one leaves a placeholder.
	raced map[rowKey]bool

	noWait bool // a row that another transaction has locked is an error at once
	trial  bool // finish writes the rows, and then rolls back

	beforeCommit func() // unless nil, finish calls it when only the COMMIT is left

	mustCommit      bool // even if no row has changed
	callerSQLFailed bool // so the server's error is not about our table

	standIn standInSession // nil but under buckettest.Mock
}

// A lockedRow is a row that a transaction holds.
type lockedRow struct {
	key      rowKey
	id       uint64 // 0 for a row that the commit will insert
	before   row
	draft    draft
	reserved bool // it was absent, and this transaction has inserted a placeholder
	lossy    bool // the connection's character set could not spell its value
}

func (r *lockedRow) changed() bool { return r.draft.row() != r.before }

// after is the row as the commit will leave it.
func (t *transaction) after(r *lockedRow) row {
	if t.keepsPlaceholder(r) {
		return placeholder
	}
	return r.draft.row()
}

// keepsPlaceholder is false under a test's clock that starts in 1970, by which the
// placeholder would be a live bucket.
func (t *transaction) keepsPlaceholder(r *lockedRow) bool {
	if r.id == 0 || r.draft.base.state != absent || placeholder.live(r.draft.now) {
		return false
	}
	return t.raced[r.key] || r.reserved && t.mayStay != nil && t.mayStay(r.key.scope)
}

// transact runs body in a transaction, and again while it loses conflicts.
// Unless body calls finish, the transaction is rolled back.
func (r *repository) transact(ctx context.Context, body func(*transaction) error) error {
	var t *transaction
	var contended []rowKey
	var statementErr error
	raced := map[rowKey]bool{}
	err := r.client.Transact(ctx, func(tx *sqlconn.Tx) error {
		t = &transaction{ctx: ctx, repo: r, conn: tx, byID: map[uint64]*lockedRow{}, raced: raced}
		defer func() { statementErr = tx.Err() }()
		if err := t.commitPlaceholders(contended); err != nil {
			return err
		}
		err := body(t)
		contended = t.contended
		for _, k := range contended {
			raced[k] = true
		}
		return err
	})
	switch {
	case t != nil && statementErr == nil:
		return err // body's own
	case t != nil && t.callerSQLFailed:
		r.failures.Add(1)
		return err
	}
	return r.failed(err)
}

// commitPlaceholders makes sure that each key has a committed row, and starts the
// transaction anew. Nothing else is in it yet, so a lost reply leaves no doubt.
func (t *transaction) commitPlaceholders(keys []rowKey) error {
	if len(keys) == 0 {
		return nil
	}
	rows := make([]*lockedRow, len(keys))
	if err := t.selectRows(keys, allPlaces(keys), "", rows); err != nil {
		return err
	}
	missing := slices.DeleteFunc(allPlaces(keys), func(i int) bool { return rows[i] != nil })
	t.insertPlaceholders(keys, missing, " ON DUPLICATE KEY UPDATE expires = expires")
	t.exec("COMMIT")
	t.exec("START TRANSACTION")
	return t.conn.Err()
}

// lock takes rows for the rest of the transaction, and returns one for each key.
//
// With reserve, an absent row gets a placeholder. Without, nothing keeps it
// absent. If the caller stores a value in it and that INSERT meets a duplicate,
// the transaction runs again.
func (t *transaction) lock(keys []rowKey, reserve bool, now int64) ([]*lockedRow, error) {
	rows, match := make([]*lockedRow, len(keys)), t.repo.db.table.match
	if t.standIn != nil {
		t.lockStandIn(keys, rows)
	} else {
		missing, err := t.lockExisting(keys, rows)
		if err != nil && len(keys) == 1 && !t.noWait {
			t.raced[keys[0]] = true
		}
		if !reserve {
			missing = match.mayCollide(keys, missing)
		}
		if err == nil {
			err = t.reserve(keys, missing, rows)
		}
		t.noteCrowds(keys, now)
		if err != nil {
			return nil, err
		}
	}
	withoutID := map[rowKey]*lockedRow{}
	for i, r := range rows {
		if r == nil {
			r = &lockedRow{before: row{state: absent}}
		}
		r.key = keys[i]
		if r.id == 0 {
			rows[i] = remember(t, withoutID, match.canonical(keys[i]), r, now)
		} else {
			rows[i] = remember(t, t.byID, r.id, r, now)
		}
	}
	return rows, nil
}

// noteCrowds shares with the store's other transactions which keys are crowded.
func (t *transaction) noteCrowds(keys []rowKey, now int64) {
	crowded := &t.repo.db.crowded
	if len(t.contended) == 1 && sqlconn.ServerError(t.conn.Err(), sqlconn.Deadlock) {
		crowded.add(t.contended[0], now)
	}
	for _, k := range keys {
		if crowded.use(k, now) {
			t.raced[k] = true
		}
	}
}

// mayCollide returns those of some places whose keys may be one bucket. Only the
// server can tell whether two keys of a scope are one, unless both are ASCII.
func (m keyMatch) mayCollide(keys []rowKey, places []int) []int {
	count, hasOther := map[Scope]int{}, map[Scope]bool{}
	for _, i := range places {
		count[keys[i].scope]++
		if !m.isASCII(keys[i].key) {
			hasOther[keys[i].scope] = true
		}
	}
	return slices.DeleteFunc(places, func(i int) bool { return count[keys[i].scope] < 2 || !hasOther[keys[i].scope] })
}

// forUpdate spells NOWAIT as comments that only MySQL 8 and MariaDB read. An
// older server waits.
func (t *transaction) forUpdate() string {
	if t.noWait {
		return " FOR UPDATE /*!80001 NOWAIT */ /*M! NOWAIT */"
	}
	return " FOR UPDATE"
}

// lockExisting puts each key's row in rows, and returns the places of those that have none.
func (t *transaction) lockExisting(keys []rowKey, rows []*lockedRow) (missing []int, err error) {
	all := allPlaces(keys)
	isAbsent := func(i int) bool { return rows[i] == nil }
	existing := all
	if !t.repo.db.table.server.ReadCommitted {
		// Here FOR UPDATE on an absent row would lock its gap, and deadlock.
		if err := t.selectRows(keys, all, "", rows); err != nil {
			return nil, err
		}
		existing = slices.DeleteFunc(slices.Clone(all), isAbsent)
	}
	if err := t.selectRows(keys, existing, t.forUpdate(), rows); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(i int) bool { return !isAbsent(i) }), nil
}

func allPlaces(keys []rowKey) []int {
	all := make([]int, len(keys))
	for i := range all {
		all[i] = i
	}
	return all
}

// remember adds r to the transaction, unless known has that row already.
func remember[K comparable](t *transaction, known map[K]*lockedRow, name K, r *lockedRow, now int64) *lockedRow {
	if known[name] == nil {
		r.draft = draft{base: r.before, now: now}
		known[name], t.rows = r, append(t.rows, r)
	}
	return known[name]
}

// reserve gives placeholders to the keys at some places. If a row has appeared
// meanwhile, the transaction runs again. It could lock that row and go on, but
// it would then also have the gap beside it, and block other owners' inserts.
func (t *transaction) reserve(keys []rowKey, places []int, rows []*lockedRow) error {
	distinct, seen := make([]int, 0, len(places)), map[rowKey]bool{}
	for _, i := range places {
		if k := t.repo.db.table.match.canonical(keys[i]); !seen[k] {
			seen[k], distinct = true, append(distinct, i)
		}
	}
	t.insertPlaceholders(keys, distinct, "")
	if err := t.conn.Err(); err != nil {
		for _, i := range distinct {
			t.contended = append(t.contended, keys[i])
		}
		return err
	}
	if err := t.selectRows(keys, places, " FOR UPDATE", rows); err != nil {
		return err
	}
	for _, i := range places {
		if rows[i] == nil {
			return t.conn.Fail(needsMigration("a new row cannot be found by its key"))
		}
		rows[i].before, rows[i].reserved = row{state: absent}, true
	}
	return nil
}

func (t *transaction) insertPlaceholders(keys []rowKey, places []int, onDuplicate string) {
	size := func(i int) int { return rowOverhead + escapedSize(keys[i].key) }
	for part := range thatFit(places, maxRowsPerStatement, t.repo.db.table.server.MaxPacket, size) {
		var args []any
		for _, i := range part {
			args = append(keys[i].appendArgs(args), nil, int64(placeholder.expires))
		}
		t.execInsert(insertInto+placeholders(rowValues, len(part))+onDuplicate, args)
	}
}

// execInsert is exec that runs the transaction again if another zone has just
// created one of the rows.
func (t *transaction) execInsert(query string, args []any) {
	if t.conn.Err() != nil {
		return
	}
	_, err := t.conn.Exec(t.ctx, query, args...)
	if sqlconn.ServerError(err, sqlconn.Duplicate) && !strings.Contains(err.Error(), "PRIMARY'") {
		t.conn.Restart()
	}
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
				return &lockedRow{id: r.id, before: s.row(), lossy: r.lossy}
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

// keysOf lists the keys with a prefix that a scope has now, live or not.
func (t *transaction) keysOf(scope Scope, prefix string) ([]rowKey, error) {
	query := "SELECT `key` FROM data_buckets WHERE `key` <> '' AND " + hasPrefix + " AND " + inScope
	if !t.repo.db.table.server.ReadCommitted {
		query += " FOR UPDATE" // or else it would read an old snapshot
	}
	names, err := sqlconn.Select[string](t.ctx, t.conn, query, prefixArgs(scope, prefix)...)
	keys := make([]rowKey, len(names))
	for i, name := range names {
		keys[i] = rowKey{scope, name}
	}
	return keys, err
}

// exec leaves its failure for the next step to report.
func (t *transaction) exec(query string, args ...any) { _, _ = t.conn.Exec(t.ctx, query, args...) }
