package history

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A remainder is a step that an undo left, as a note stores it. The note has the
// owner and key of its record, so that erasing a player takes both.
type remainder struct {
	Record    int64
	Outcome   Outcome
	Now, Then State    // as UTF-8
	LeftPaths []string `json:",omitempty"`
}

func remainderOf(s UndoStep) remainder {
	return remainder{s.Record.ID, s.Outcome, s.Now, s.Then, slices.Clone(s.LeftPaths)}
}

// noteBytes keeps a statement that stores notes within the server's packet.
const noteBytes = 256 << 10

// storeRemainders passes over those whose record has been erased or pruned.
func storeRemainders(ctx context.Context, tx *sqlconn.Tx, op Operation, left []remainder) error {
	if op.ID == 0 {
		return nil
	}
	for len(left) > 0 {
		var ids []int64
		texts, size := map[int64][]byte{}, 0
		for ; len(left) > 0 && len(ids) < pageSize && size < noteBytes; left = left[1:] {
			text, err := json.Marshal(left[0])
			if err != nil {
				return err
			}
			ids, texts[left[0].Record], size = append(ids, left[0].Record), text, size+len(text)
		}
		// Not by INSERT ... SELECT, which on MariaDB would hold up every trigger's insert.
		records, err := sqlconn.Select[struct {
			owners.Row
			ID         int64
			Key        []byte
			Head, Tail []byte
		}](ctx, tx, "SELECT id, "+owners.Columns+", "+utf8Column("key")+", CAST(key_head AS BINARY) AS head, CAST(key_tail AS BINARY) AS tail"+withIDs(ids))
		if err != nil {
			return err
		}
		var rows []string
		var args []any
		for _, r := range records {
			rows = append(rows, "(UTC_TIMESTAMP(6), USER(), "+itoa(-op.ID)+", "+r.Values()+strings.Repeat(", "+utf8Text, 4)+")")
			args = append(args, r.Key, r.Head, r.Tail, texts[r.ID])
		}
		if len(rows) == 0 {
			continue
		}
		_, err = tx.Exec(ctx, "INSERT INTO "+table+" (at, who, operation, "+owners.Columns+", `key`, key_head, key_tail, new_value) VALUES "+strings.Join(rows, ", "), args...)
		if err != nil {
			return err
		}
	}
	return nil
}

// Left yields the steps that an undo left for a person to settle, with each
// bucket as it was then. operation is the undo's. An error ends it.
func (h *History) Left(ctx context.Context, operation int64) iter.Seq2[UndoStep, error] {
	return func(yield func(UndoStep, error) bool) {
		for after := int64(0); operation > 0; {
			steps, last, err := h.leftAfter(ctx, operation, after)
			if err != nil {
				yield(UndoStep{}, failed("log", err, logGrant))
				return
			}
			for _, step := range steps {
				if !yield(step, nil) {
					return
				}
			}
			if after = last; last == 0 {
				return
			}
		}
	}
}

// leftAfter reads a page of notes, and returns the id of its last, or 0 at the end.
func (h *History) leftAfter(ctx context.Context, operation, after int64) (steps []UndoStep, last int64, err error) {
	if err := h.checkFormat(ctx); err != nil {
		return nil, 0, err
	}
	notes, err := sqlconn.Select[struct {
		ID   int64
		Text []byte `db:"new_value"`
	}](ctx, h.db, "SELECT id, "+utf8Column("new_value")+" FROM "+table+" FORCE INDEX (by_operation) WHERE operation = ? AND id > ? AND NOT ("+isRecord+") ORDER BY id LIMIT ?",
		-operation, after, batchSize)
	if len(notes) == 0 {
		return nil, 0, err
	}
	left, ids := make([]remainder, len(notes)), make([]int64, len(notes))
	for i, note := range notes {
		if err := json.Unmarshal(note.Text, &left[i]); err != nil {
			return nil, 0, err
		}
		ids[i] = left[i].Record
	}
	records, err := h.withUndone(ctx, utf8Column, withIDs(ids))
	if err != nil {
		return nil, 0, err
	}
	for _, l := range left {
		step := UndoStep{Record: Record{ID: l.Record}, Outcome: Gone}
		if i := slices.IndexFunc(records, func(r Record) bool { return r.ID == l.Record }); i >= 0 {
			step = UndoStep{records[i], l.Now, l.Then, l.Outcome, l.LeftPaths}
		}
		if err := h.toShown(ctx, step.texts()...); err != nil {
			return nil, 0, err
		}
		steps = append(steps, step)
	}
	return steps, notes[len(notes)-1].ID, nil
}
