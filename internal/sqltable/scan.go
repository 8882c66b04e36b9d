package sqltable

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// PageSize is the most rows in a page.
const PageSize = 500

// keyed passes a row that has no key, and fails for one that has no valid scope.
func keyed(found []layout.Row, err error) ([]core.KeyedRow, error) {
	if err != nil {
		return nil, err
	}
	rows := make([]core.KeyedRow, len(found))
	for i := range found {
		if rows[i], err = found[i].Keyed(); err != nil && !errors.Is(err, core.ErrInvalidKey) {
			return nil, err
		}
	}
	return rows, nil
}

// page reads a range's next live rows, after a row unless that is nil.
func (c *Client) page(ctx context.Context, r layout.Range, after *core.KeyedRow, now int64) ([]core.KeyedRow, error) {
	var at *layout.Position
	if after != nil {
		at = &layout.Position{Key: []byte(after.Key), Owner: after.Scope.ID, Instance: uint64(after.Scope.Instance)}
	}
	rows, err := keyed(r.And(Live, now-1).Page(ctx, c.Conn, at, PageSize))
	return rows, c.Failed(err)
}

func prefixArgs(scope core.ScopeID, prefix string) []any {
	return appendScope([]any{sqlconn.Prefix(prefix)}, scope)
}

// ListPage reads a scope's next live rows with a prefix, after a row unless that is nil.
func (c *Client) ListPage(ctx context.Context, scope core.ScopeID, prefix string, after *core.KeyedRow, now int64) ([]core.KeyedRow, error) {
	return c.page(ctx, layout.ByKey(scope).And(hasPrefix, sqlconn.Prefix(prefix)), after, now)
}

// All streams every live row until visit returns false. One statement is one snapshot.
func (c *Client) All(ctx context.Context, now int64, visit func(core.KeyedRow, error) bool) error {
	var row layout.Row
	dest := row.Fields()
	return c.Failed(c.Conn.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		if err := rows.Scan(dest...); err != nil {
			return false, err
		}
		return visit(row.Keyed()), nil
	}, "SELECT "+layout.RowColumns+" FROM data_buckets WHERE "+Live+" ORDER BY id", now-1))
}

func (t *tx) Keys(scope core.ScopeID, prefix string) ([]core.RowKey, error) {
	t.lockSlots(t.newSlots(core.WholeOwner(scope)))
	stored := "SELECT `key` FROM data_buckets WHERE `key` <> '' AND " + hasPrefix + " AND " + inScope
	if !t.table.Server.ReadCommitted {
		stored += forUpdate // or else it would read an old snapshot
	}
	// It is left to the server to say which of the new keys have the prefix, and where they belong.
	args := prefixArgs(scope, prefix)
	var created strings.Builder
	for _, r := range t.rows {
		if r.ID == 0 && r.Key.Scope == scope && r.Changed() {
			created.WriteString(" UNION ALL SELECT ?")
			args = append(args, r.Key.Key)
		}
	}
	names, err := sqlconn.Select[string](t.ctx, t.conn,
		"SELECT `key` FROM (("+stored+")"+created.String()+") AS k WHERE "+hasPrefix+" ORDER BY `key`", append(args, sqlconn.Prefix(prefix))...)
	keys := make([]core.RowKey, len(names))
	for i, name := range names {
		keys[i] = core.RowKey{Scope: scope, Key: name}
	}
	return keys, cmp.Or(err, t.KeepAbsent())
}
