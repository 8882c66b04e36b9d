package sqltable

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

// PageSize is the most rows in a page.
const PageSize = 500

const wholeColumns = "id, `key`, " + core.ScopeColumns + ", value, expires"

// A wholeRow receives wholeColumns.
type wholeRow struct {
	Stored
	core.ScopeRow
	ID  uint64
	Key sql.NullString
}

// keyed fails for a row that has no valid scope or key.
func (w *wholeRow) keyed() (core.KeyedRow, error) {
	scope, err := w.Owner()
	if err != nil {
		err = fmt.Errorf("%w: %w", core.ErrInvalidScope, err)
	} else if w.Key.String == "" {
		err = fmt.Errorf("%w: it is empty or NULL", core.ErrInvalidKey)
	}
	if err != nil {
		err = fmt.Errorf("row %d, key %s: %w", w.ID, core.Quote(w.Key.String), err)
	}
	return core.KeyedRow{RowKey: core.RowKey{Scope: scope, Key: w.Key.String}, Row: w.Row()}, err
}

// selectWhole selects wholeColumns from the rest of a query.
func selectWhole(ctx context.Context, from sqlconn.Source, rest string, args ...any) ([]core.KeyedRow, error) {
	found, err := sqlconn.Select[wholeRow](ctx, from, "SELECT "+wholeColumns+" FROM "+rest, args...)
	if err != nil {
		return nil, err
	}
	rows := make([]core.KeyedRow, len(found))
	for i := range found {
		if rows[i], err = found[i].keyed(); err != nil && !errors.Is(err, core.ErrInvalidKey) {
			return nil, err
		}
	}
	return rows, nil
}

func prefixArgs(scope core.ScopeID, prefix string) []any {
	return appendScope([]any{sqlconn.Prefix(prefix)}, scope)
}

// ListPage reads a scope's next live rows with a prefix, after a row unless that is nil.
func (c *Client) ListPage(ctx context.Context, scope core.ScopeID, prefix string, after *core.KeyedRow, now int64) ([]core.KeyedRow, error) {
	where, args := hasPrefix+" AND "+inScope+" AND "+Live, append(prefixArgs(scope, prefix), now-1)
	if after != nil {
		where, args = where+" AND `key` > ?", append(args, after.Key)
	}
	from := "data_buckets"
	if scope.Kind == core.Global || scope.Kind == core.NPC {
		from = ByKey // the other indexes would read and sort most of the table for each page
	}
	page, err := selectWhole(ctx, c.Conn, from+" WHERE "+where+" ORDER BY `key` LIMIT "+strconv.Itoa(PageSize), args...)
	if after != nil && len(page) == PageSize && page[PageSize-1].Key == after.Key {
		return nil, errors.New("the connection's character set cannot spell a stored key")
	}
	return page, c.Failed(err)
}

// All streams every live row until visit returns false. One statement is one snapshot.
func (c *Client) All(ctx context.Context, now int64, visit func(core.KeyedRow, error) bool) error {
	var w wholeRow
	dest := []any{&w.ID, &w.Key, &w.Account, &w.Character, &w.NPC, &w.Bot, &w.Zone, &w.Instance, &w.Value, &w.Expires}
	return c.Failed(c.Conn.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		if err := rows.Scan(dest...); err != nil {
			return false, err
		}
		return visit(w.keyed()), nil
	}, "SELECT "+wholeColumns+" FROM data_buckets WHERE "+Live+" ORDER BY id", now-1))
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
