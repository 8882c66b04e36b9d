package sqltable

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// holders are the live rows with one key among a kind's owners.
type holders struct {
	query string // from the table on, and ending in a condition
	args  []any
	order string // theirs in the index
}

// holdersIn takes a table and its arguments.
func holdersIn(table string, args []any, kind core.Kind, key string, now int64) holders {
	r := layout.ByOwner(kind)
	return holders{table + " WHERE `key` = ? AND " + Live + " AND " + r.Where, append(args, key, now-1), r.Order}
}

// holders also sees the drafts, which reach the table only at the commit. It leaves
// out those that are no integers, which no rank counts.
func (t *tx) holders(kind core.Kind, key string, now int64) holders {
	changed, args := []uint64{0}, []any{key}
	var drafts strings.Builder
	for _, r := range t.rows {
		if r.Key.Scope.Kind != kind || !r.Changed() {
			continue
		}
		changed = append(changed, r.ID)
		after := r.Draft.Row()
		if _, err := strconv.ParseInt(after.Value, 10, 64); err == nil {
			drafts.WriteString(" UNION ALL SELECT 0, " + marks(9))
			args = append(AppendKey(args, r.Key), after.Value, int64(after.Expires))
		}
	}
	return holdersIn("(SELECT "+layout.RowColumns+" FROM "+ByKey+" WHERE `key` = ? AND id NOT IN "+numberList(changed)+drafts.String()+") AS data_buckets",
		args, kind, key, now)
}

// HoldersPage reads the next holders of a key, after a row unless that is nil.
func (c *Client) HoldersPage(ctx context.Context, kind core.Kind, key string, after *core.KeyedRow, now int64) ([]core.KeyedRow, error) {
	return c.page(ctx, layout.ByOwner(kind).And("`key` = ?", key), after, now)
}

const (
	// isInteger is true of the values that Incr can add to: an optional sign and
	// ASCII digits, within 64 bits. The patterns use only what MySQL 5.7, later
	// MySQL and MariaDB all read alike. In particular they do not use $, which on
	// some servers also matches before a final newline. MySQL 5.7 stops reading
	// at a NUL, so that has a test of its own.
	isInteger = "value REGEXP '^[-+]?[0-9]' AND SUBSTRING(value, 2) NOT REGEXP '[^0-9]' AND " +
		"LOCATE(x'00', CAST(CONVERT(value USING utf8mb4) AS BINARY)) = 0 AND " +
		integerValue + " BETWEEN -9223372036854775808 AND 9223372036854775807"
	// integerValue is the number in a row that meets isInteger.
	integerValue = "CAST(value AS DECIMAL(65))"
)

// Top returns the n holders with the largest integers.
func (c *Client) Top(ctx context.Context, kind core.Kind, key string, n int, now int64) ([]core.KeyedRow, error) {
	top, err := holdersIn(ByKey, nil, kind, key, now).top(ctx, c.Conn, n)
	return top, c.Failed(err)
}

func (t *tx) Top(kind core.Kind, key string, n int, now int64) ([]core.KeyedRow, error) {
	return t.holders(kind, key, now).top(t.ctx, t.conn, n)
}

func (h holders) top(ctx context.Context, from sqlconn.Source, n int) ([]core.KeyedRow, error) {
	return keyed(sqlconn.Select[layout.Row](ctx, from,
		"SELECT "+layout.RowColumns+" FROM "+h.query+" AND "+isInteger+" ORDER BY "+integerValue+" DESC, "+h.order+" LIMIT "+strconv.Itoa(n), h.args...))
}

// Rank counts the rows that Top would give up to k's, and with it. It is 0 if Top
// would pass over that.
func (c *Client) Rank(ctx context.Context, k core.RowKey, now int64) (int, error) {
	place, err := holdersIn(ByKey, nil, k.Scope.Kind, k.Key, now).rank(ctx, c.Conn, k.Scope)
	return place, c.Failed(err)
}

func (t *tx) Rank(k core.RowKey, now int64) (int, error) {
	return t.holders(k.Scope.Kind, k.Key, now).rank(t.ctx, t.conn, k.Scope)
}

func (h holders) rank(ctx context.Context, from sqlconn.Source, scope core.ScopeID) (int, error) {
	// An owner with a later id comes first only with a value that is larger by 1 or
	// more. If the scope's row has no place, mine is NULL and no row is counted.
	const owner = "(account_id | character_id | npc_id | bot_id | zone_id, instance_id)"
	ranked := h.query + " AND " + isInteger
	mine := "(SELECT " + integerValue + " FROM " + ranked + " AND " + inScope + ")"
	query := "SELECT COUNT(*) FROM " + ranked + " AND " + integerValue + " >= " + mine + " + (" + owner + " > (?, ?))"
	counts, err := sqlconn.Select[int](ctx, from, query, append(appendScope(slices.Concat(h.args, h.args), scope), scope.ID, uint64(scope.Instance))...)
	if err != nil || len(counts) == 0 {
		return 0, err
	}
	return counts[0], nil
}
