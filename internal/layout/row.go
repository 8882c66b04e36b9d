package layout

import (
	"database/sql"
	"fmt"

	"github.com/databucket/databucket/internal/core"
)

// RowColumns names every column of the table.
const RowColumns = "id, `key`, " + core.ScopeColumns + ", value, expires"

// A Row receives RowColumns.
type Row struct {
	core.ScopeRow
	ID      uint64
	Key     sql.NullString
	Value   sql.NullString
	Expires sql.NullInt64
}

// Fields returns what to scan RowColumns into.
func (r *Row) Fields() []any {
	return []any{&r.ID, &r.Key, &r.Account, &r.Character, &r.NPC, &r.Bot, &r.Zone, &r.Instance, &r.Value, &r.Expires}
}

// Contents takes a NULL value for empty, and a NULL expiry for never.
func (r *Row) Contents() core.Row { return core.Stored(r.Value.String, uint32(r.Expires.Int64)) }

// Keyed fails for a row that has no valid scope or key, and still returns the rest of it.
func (r *Row) Keyed() (core.KeyedRow, error) {
	scope, err := r.Owner()
	if err != nil {
		err = fmt.Errorf("row %d, key %s: %w: %w", r.ID, core.Quote(r.Key.String), core.ErrInvalidScope, err)
	} else if r.Key.String == "" {
		err = fmt.Errorf("row %d, of %s: %w: it is empty or NULL", r.ID, scope, core.ErrInvalidKey)
	}
	return core.KeyedRow{RowKey: core.RowKey{Scope: scope, Key: r.Key.String}, Row: r.Contents()}, err
}
