package sqltable

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Change is what a transaction makes of a row that it has locked, or found absent.
type Change struct {
	ID uint64 // 0 if the table has no such row
	core.RowKey
	core.Row      // absent to delete it
	Respell  bool // a row that stays gets this key
}

// A Writer stores changes. Zones, the command and history all write rows through it.
type Writer struct {
	// UTF8 says that keys and values are UTF-8, whatever the connection's character set is.
	UTF8 bool

	server   sqlconn.Server
	match    core.Match
	slotLock string // how an INSERT takes its slots; empty if it need not, or cannot
}

// NewWriter is for a tool, whose transactions lock their own rows. Of the server it
// needs MaxPacket and Cluster.
func NewWriter(ctx context.Context, db *sqlconn.Client, server sqlconn.Server) (Writer, error) {
	w := Writer{server: server, slotLock: ShareLock}
	_, err := sqlconn.Select[uint64](ctx, db, "SELECT slot FROM databucket_locks LIMIT 1")
	if sqlconn.MissingTable(err) {
		w.slotLock, err = "", nil
	}
	return w, err
}

// maxRowsPerUpdate bounds CASE, whose work is the square of its rows.
const maxRowsPerUpdate = 200

// Save changes rows in place, because C++ zones hold on to a row's id. The error is
// a duplicate if another writer has just created one of the new rows.
func (w Writer) Save(ctx context.Context, tx *sqlconn.Tx, changes []Change) error {
	var gone []uint64
	var updates, respelled, inserts []Change
	for _, c := range changes {
		switch {
		case c.State != core.Present && c.ID == 0:
		case c.State != core.Present:
			gone = append(gone, c.ID)
		case c.ID == 0:
			inserts = append(inserts, c)
		case c.Respell:
			respelled = append(respelled, c)
		default:
			updates = append(updates, c)
		}
	}
	exec := func(query string, args ...any) { _, _ = tx.Exec(ctx, query, args...) } // tx keeps the first failure
	// lockSlots returns what must follow an expiry, in a statement that gives rows their keys.
	lockSlots := func(part ...Change) string {
		if slots := w.slotsOf(part); len(slots) > 0 && w.server.Cluster {
			exec(touchSlots(slots))
		} else if len(slots) > 0 {
			return " | " + afterSlots(slots, w.slotLock)
		}
		return ""
	}
	for part := range slices.Chunk(gone, maxRowsPerUpdate) {
		exec(layout.DeleteByID("data_buckets", part))
	}
	for part := range thatFit(updates, maxRowsPerUpdate, w.server.MaxPacket, Change.size) {
		query, args := w.update(part)
		exec(query, args...)
	}
	for _, c := range respelled {
		exec("UPDATE "+byID+" SET `key` = "+w.mark()+", value = "+w.mark()+", expires = ?"+lockSlots(c)+" WHERE id = ?", w.text(c.Key), w.text(c.Value), int64(c.Expires), c.ID)
	}
	for part := range thatFit(inserts, maxRowsPerStatement, w.server.MaxPacket, Change.size) {
		query, args := w.insert(part, lockSlots(part...))
		exec(query, args...)
	}
	return tx.Err()
}

// size bounds the bytes of SQL for one row.
func (c Change) size() int { return 200 + escapedSize(c.Key) + escapedSize(c.Value) }

func (w Writer) mark() string {
	if w.UTF8 {
		return "CONVERT(? USING utf8mb4)"
	}
	return "?"
}

func (w Writer) text(s string) driver.Value {
	if w.UTF8 {
		return append([]byte{}, s...) // nil would be NULL
	}
	return s
}

func (w Writer) slotsOf(changes []Change) []uint64 {
	if w.slotLock == "" {
		return nil
	}
	keys := make([]core.RowKey, len(changes))
	for i, c := range changes {
		keys[i] = c.RowKey
	}
	return slotsOf(w.match, keys...)
}

func (w Writer) update(changes []Change) (query string, args []any) {
	var values, expiries strings.Builder
	ids := make([]uint64, len(changes))
	for i, c := range changes {
		when := " WHEN " + itoa(c.ID) + " THEN "
		values.WriteString(when + w.mark())
		expiries.WriteString(when + itoa(uint64(c.Expires)))
		ids[i], args = c.ID, append(args, w.text(c.Value))
	}
	return "UPDATE " + byID + " SET value = CASE id" + values.String() + " END, expires = CASE id" + expiries.String() +
		" END WHERE id IN " + numberList(ids), args
}

// insert puts lockSlots after the first row's expiry, so that it runs before any row is written.
func (w Writer) insert(changes []Change, lockSlots string) (query string, args []any) {
	for _, c := range changes {
		args = append(appendScope(append(args, w.text(c.Key)), c.Scope), w.text(c.Value), int64(c.Expires))
	}
	values := "(" + w.mark() + ", ?, ?, ?, ?, ?, ?, " + w.mark() + ", ?"
	return InsertInto + values + lockSlots + ")" + strings.Repeat(", "+values+")", len(changes)-1), args
}
