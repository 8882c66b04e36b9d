package databucket

import (
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/layout"
)

// finish writes the changed rows back, removes the placeholders that may not
// stay, checks the holds, and commits. It checks readHolds only if it has
// something to commit. If it has nothing, it cannot end in doubt.
func (t *transaction) finish(holds, readHolds []*hold) error {
	var inserts, updates []*lockedRow
	var gone, unchanged []uint64
	mustCommit := t.mustCommit
	for _, r := range t.rows {
		if err := t.checkEdits(r); err != nil {
			return err
		}
		mustCommit = mustCommit || r.changed()
		switch isAbsent := t.after(r).state == absent; {
		case isAbsent && r.id == 0:
		case isAbsent:
			gone = append(gone, r.id)
		case r.id == 0:
			inserts = append(inserts, r)
		case r.changed():
			updates = append(updates, r)
		default:
			unchanged = append(unchanged, r.id)
		}
	}
	if t.standIn != nil {
		return t.finishStandIn(mustCommit, holds, readHolds)
	}
	if !mustCommit {
		return t.finishUnchanged(holds, gone)
	}
	t.update(updates)
	t.insert(inserts)
	t.delete(gone)
	if t.trial {
		return t.conn.Rollback(t.ctx)
	}
	if t.repo.db.table.server.Cluster {
		// A cluster certifies writes only, so two nodes could each change what the
		// other had read. Changing a row and changing it back makes the read a
		// write. (NULL comes back as 0, which means the same.)
		for range 2 {
			for part := range slices.Chunk(unchanged, maxRowsPerStatement) {
				t.exec("UPDATE " + byID + " SET expires = COALESCE(expires, 0) ^ (" + layout.TouchBit + ") WHERE id IN " + idList(part))
			}
		}
	}
	// The holds come last, so that a zone which stalls earlier cannot delay an Acquire.
	if err := t.repo.lockHolds(t.ctx, t.conn, slices.Concat(holds, readHolds)); err != nil {
		return err
	}
	if t.beforeCommit != nil && t.conn.Err() == nil {
		t.beforeCommit()
	}
	return t.conn.Commit(t.ctx)
}

// finishUnchanged ends a transaction that has changed no bucket.
func (t *transaction) finishUnchanged(holds []*hold, gone []uint64) error {
	if err := lostError(selectLost(t.ctx, t.conn, holds, shareLock)); err != nil {
		return err
	}
	if !slices.ContainsFunc(t.rows, t.keepsPlaceholder) {
		return t.conn.Rollback(t.ctx)
	}
	t.delete(gone)
	t.exec("COMMIT") // of placeholders only, so the caller need not know whether it arrives
	return t.conn.Err()
}

func (t *transaction) delete(ids []uint64) {
	for part := range slices.Chunk(ids, maxRowsPerUpdate) {
		t.exec(layout.DeleteByID("data_buckets", part))
	}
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
			if t.keepsPlaceholder(r) {
				args[i], args[len(part)+i] = nil, int64(placeholder.expires)
			}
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
		t.execInsert(insertInto+placeholders(rowValues, len(part)), args)
	}
}

func idList(ids []uint64) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = itoa(id)
	}
	return "(" + strings.Join(texts, ", ") + ")"
}
