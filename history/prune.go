package history

import (
	"context"
	"errors"
	"time"

	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// Prune deletes the records from before a time, a few at once, and returns how
// many. It tells progress, unless that is nil, the count after each step.
//
// It keeps up to a day more where the time falls within an operation, because
// to undo only the rest of that would do harm.
func (h *History) Prune(ctx context.Context, before time.Time, progress func(deleted int64)) (deleted int64, err error) {
	const grant = "SELECT, UPDATE, DELETE ON " + table
	if before, err = h.betweenOperations(ctx, before); err != nil {
		return 0, failed("prune", unlessNoTable(err), grant)
	}
	// Coverage shrinks first, so that a prune which is cut short misleads nobody.
	_, err = h.db.Exec(ctx, sqlconn.Statement{
		Query: "UPDATE " + table + " SET at = GREATEST(at, LEAST(CAST(? AS datetime(6)), UTC_TIMESTAMP(6))) WHERE id = " + markID, Args: []any{sqlTime(before)},
	})
	old := func(rows string) string {
		return " FROM " + table + " FORCE INDEX (by_time) WHERE at < ? AND " + rows + " ORDER BY at LIMIT " + itoa(pageSize)
	}
	if err == nil {
		deleted, err = h.deleteAll(ctx, progress, old(isRecord), sqlTime(before))
	}
	if err == nil { // a link or a note is younger than the record that it is about
		_, err = h.deleteAll(ctx, nil, old("id <> "+markID), sqlTime(before))
	}
	return deleted, failed("prune", unlessNoTable(err), grant)
}

// betweenOperations moves a time back to the start of the operations that were running
// then. It goes back at most a day, since another tool may keep one label for ever.
func (h *History) betweenOperations(ctx context.Context, t time.Time) (time.Time, error) {
	if err := h.checkFormat(ctx); err != nil {
		return t, err
	}
	spans, err := sqlconn.Select[struct{ Began, Ended int64 }](ctx, h.db, "SELECT "+micros("f.at")+" AS began, "+micros("l.at")+" AS ended"+
		" FROM (SELECT MIN(id) AS first_id, MAX(id) AS last_id FROM "+table+" WHERE operation > 0 GROUP BY operation) AS g"+
		" STRAIGHT_JOIN "+table+" AS f ON f.id = first_id STRAIGHT_JOIN "+table+" AS l ON l.id = last_id"+
		" WHERE f.at >= ? AND f.at < ? ORDER BY f.at DESC", sqlTime(t.Add(-24*time.Hour)), sqlTime(t))
	for _, s := range spans {
		if s.Ended >= t.UnixMicro() {
			t = time.UnixMicro(s.Began)
		}
	}
	return t, err
}

// Count returns how many records [History.Prune] would delete.
func (h *History) Count(ctx context.Context, before time.Time) (int64, error) {
	before, err := h.betweenOperations(ctx, before)
	if err != nil {
		return 0, failed("count", unlessNoTable(err), logGrant)
	}
	n, err := one[int64](ctx, h.db, "SELECT COUNT(*) FROM "+table+" WHERE at < ? AND "+isRecord, sqlTime(before))
	return n, failed("count", unlessNoTable(err), logGrant)
}

// Erase deletes every record of a player, and returns how many. That cannot be
// undone. Delete the player's buckets first, since deleting them makes records.
// It tells progress, unless that is nil, the count after each step.
//
// It leaves a note of op, so that [History.Operations] lists it. The note has
// op's texts, and nothing else about the player.
func (h *History) Erase(ctx context.Context, op Operation, p Player, progress func(deleted int64)) (deleted int64, err error) {
	s, err := h.search(ctx, Filter{Player: &p})
	page := " ORDER BY id LIMIT " + itoa(pageSize)
	if err == nil {
		from, args := s.from(page)
		deleted, err = h.deleteAll(ctx, progress, from, args...)
	}
	if err == nil { // the notes of what undos have left
		s.where = condition{sql: "id > 0 AND NOT (" + isRecord + ")"}
		from, args := s.from(page)
		_, err = h.deleteAll(ctx, nil, from, args...)
	}
	if err == nil && op.ID != 0 {
		err = h.note(ctx, op)
	}
	return deleted, failed("erase", unlessNoTable(err), "SELECT, INSERT, DELETE ON "+table)
}

// note makes sure that an operation is listed, even if it has no records.
func (h *History) note(ctx context.Context, op Operation) error {
	if _, err := h.operation(ctx, op.ID); !errors.Is(err, ErrNotFound) {
		return err
	}
	_, err := h.db.Exec(ctx, sqlconn.Statement{
		Query: "INSERT INTO " + table + " (at, who, key_head, operation, author, reason, command) VALUES (UTC_TIMESTAMP(6), USER(), NULL, ?, " +
			utf8Text + ", " + utf8Text + ", " + utf8Text + ")",
		Args: []any{op.ID, []byte(op.Author), []byte(op.Reason), []byte(op.Command)},
	})
	return err
}

// deleteAll deletes the rows that the clauses choose, until they choose none.
func (h *History) deleteAll(ctx context.Context, progress func(int64), clauses string, args ...any) (deleted int64, err error) {
	for {
		ids, err := sqlconn.Select[int64](ctx, h.db, "SELECT id"+clauses, args...)
		if len(ids) == 0 {
			return deleted, err
		}
		// By primary key, so that it locks no gap into which a trigger must insert.
		result, err := h.db.Exec(ctx, sqlconn.Statement{Query: layout.DeleteByID(table, ids)})
		if err != nil {
			return deleted, err
		}
		if deleted += result.Rows; progress != nil {
			progress(deleted)
		}
	}
}
