package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/sqltable"
)

// A rowName is an owner and one spelling of a key, as UTF-8.
type rowName struct {
	scope databucket.Scope
	key   string
}

// A lockedRow is a row that a transaction has locked, or found absent.
type lockedRow struct {
	rowName // as the table spells it, if it has the row
	row
	fingerprint string
	inserted    bool // by this transaction, which has not read its ID
}

// lockRows reads and locks the rows that have these names.
func (s search) lockRows(ctx context.Context, tx *sqlconn.Tx, rows []*lockedRow) error {
	for part := range slices.Chunk(rows, batchSize) {
		var wanted strings.Builder
		wanted.WriteString("SELECT -1 AS n, X'' AS k, 0 AS " + strings.ReplaceAll(owners.Columns, ", ", ", 0 AS "))
		for i, r := range part {
			fmt.Fprintf(&wanted, " UNION ALL SELECT %d, X'%x', %s", i, r.key, owners.Values(r.scope))
		}
		found, err := sqlconn.Select[struct {
			row
			N                int
			Key, Fingerprint string
		}](ctx, tx, "SELECT w.n, CAST(CONVERT(b.`key` USING utf8mb4) AS BINARY) AS `key`, "+rowState+", "+rowFingerprint+" AS fingerprint"+
			" FROM ("+wanted.String()+") AS w STRAIGHT_JOIN data_buckets AS b FORCE INDEX (`keys`) ON b.`key` = "+s.asTable("CONVERT(w.k USING utf8mb4)")+
			" AND ("+owners.Of("b")+") = ("+owners.Of("w")+") WHERE w.n >= 0 FOR UPDATE")
		if err != nil {
			return err
		}
		for _, f := range found {
			*part[f.N] = lockedRow{rowName: rowName{part[f.N].scope, f.Key}, row: f.row, fingerprint: f.Fingerprint}
		}
	}
	return nil
}

// A rowWriter is the library's writer, for keys and values that are UTF-8.
type rowWriter struct {
	sqltable.Writer
	search search
}

// writeGrant is what an undo and a restore need to change buckets.
const writeGrant = "SELECT, INSERT, UPDATE, DELETE, TRIGGER ON data_buckets, and GRANT SELECT, UPDATE ON databucket_locks"

func (h *History) newWriter(ctx context.Context, s search) (rowWriter, error) {
	w, err := sqltable.NewWriter(ctx, h.db, h.server)
	w.UTF8 = true
	return rowWriter{w, s}, err
}

// A rowWrite gives a locked row a state.
type rowWrite struct {
	row     *lockedRow
	record  Record // that it takes back
	to      State
	respell bool    // the row's key gets the record's spelling
	stored  rowName // once it is written
}

// write makes writes to different rows, in a few statements.
func (w rowWriter) write(ctx context.Context, tx *sqlconn.Tx, writes []rowWrite) error {
	var inserted []*lockedRow
	for _, write := range writes {
		if write.row.inserted {
			inserted = append(inserted, write.row)
		}
	}
	if err := w.search.lockRows(ctx, tx, inserted); err != nil {
		return err
	}
	changes := make([]sqltable.Change, len(writes))
	for i, write := range writes {
		r := write.row
		respell := write.to.Exists && (write.respell || r.ID == 0) && r.key != write.record.Key
		if respell {
			r.key = write.record.Key
		}
		changes[i] = sqltable.Change{ID: r.ID, RowKey: core.RowKey{Scope: owners.ID(r.scope), Key: r.key}, Row: write.to.row(), Respell: respell}
		if writes[i].stored, r.inserted = r.rowName, r.ID == 0 && write.to.Exists; !write.to.Exists {
			r.ID = 0
		}
	}
	err := w.Save(ctx, tx, changes)
	if sqlconn.ServerError(err, sqlconn.Duplicate) {
		tx.Restart() // a zone has just created one
	}
	return err
}
