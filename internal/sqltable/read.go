package sqltable

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/sqlconn"
)

// GetMany implements [core.Backend].
func (c *Client) GetMany(ctx context.Context, keys []core.RowKey) ([]core.Row, error) {
	rows := make([]core.Row, 0, len(keys))
	for part := range c.Table().keysThatFit(keys) {
		found, err := sqlconn.Read(ctx, c.Conn, func(q sqlconn.Reader) ([]core.Row, error) { return c.SelectRows(q, part) })
		if err != nil {
			return nil, c.Failed(err)
		}
		rows = append(rows, found...)
	}
	return rows, nil
}

// SelectRows returns a row for each key, in one query.
func (db *DB) SelectRows(q sqlconn.Reader, keys []core.RowKey) ([]core.Row, error) {
	l := newLookup(keys, db.Table().Match)
	query, args := l.query("value, expires", "")
	var number int
	var s Stored
	found := make(map[int]core.Row, len(keys))
	err := q.Each(func(rows *sql.Rows) error {
		err := rows.Scan(&number, &s.Value, &s.Expires)
		found[number] = s.Row()
		return err
	}, query, args...)
	rows := make([]core.Row, len(keys))
	for i, number := range l.numbers {
		rows[i] = cmp.Or(found[number], core.NoRow)
	}
	return rows, err
}

// MaxPerSelect is below 200. From 200 values on, the servers estimate from an index's
// statistics and not from the index, and may choose to scan the table. The time of
// FIELD also grows with the square of its values.
const MaxPerSelect = 199

// A lookup is one query for rows of any scopes. Each distinct key gets a number,
// which the query returns with its row: only SQL can say which request a row
// answers, since asking for e can return a stored é.
//
// A SELECT costs far more than a row, so keys share one where they can. A zone asks
// for many keys of one owner, and a poll or a batch for one key of many owners.
type lookup struct {
	groups  [][]core.RowKey // each is one SELECT
	byOwner bool            // the keys of a group differ in their owner's id, and not in their text
	numbers []int           // for each key that was asked for
}

func newLookup(keys []core.RowKey, match core.Match) lookup {
	l := lookup{byOwner: fewerKeysThanScopes(keys), numbers: make([]int, len(keys))}
	open, numberOf := map[core.RowKey]int{}, make(map[core.RowKey]int, len(keys))
	for i, k := range keys {
		k = match.Canonical(k)
		if _, seen := numberOf[k]; !seen {
			common := k
			if l.byOwner {
				common.Scope.ID = 0
			} else if match.IsASCII(k.Key) { // distinct ASCII keys are never equal
				common.Key = ""
			}
			g, ok := open[common]
			if !ok || len(l.groups[g]) == MaxPerSelect {
				g, l.groups = len(l.groups), append(l.groups, nil)
				open[common] = g
			}
			numberOf[k], l.groups[g] = g*MaxPerSelect+len(l.groups[g]), append(l.groups[g], k)
		}
		l.numbers[i] = numberOf[k]
	}
	return l
}

func fewerKeysThanScopes(keys []core.RowKey) bool {
	if isOneScope(keys) {
		return false
	}
	texts, scopes := map[string]bool{}, map[core.ScopeID]bool{}
	for _, k := range keys {
		texts[k.Key], scopes[k.Scope] = true, true
	}
	return len(texts) < len(scopes)
}

func isOneScope(keys []core.RowKey) bool {
	return !slices.ContainsFunc(keys, func(k core.RowKey) bool { return k.Scope != keys[0].Scope })
}

// query selects each row's number, and then columns. Any SELECTs in before run first.
func (l lookup) query(columns, lock string, before ...string) (query string, args []any) {
	selects := before
	for g, group := range l.groups {
		number, where := strconv.Itoa(g*MaxPerSelect), AtRow
		switch first := group[0]; {
		case len(group) == 1:
			args = AppendKey(args, first)
		case l.byOwner:
			ids := make([]uint64, len(group))
			for i, k := range group {
				ids[i] = k.Scope.ID
			}
			column, list := first.Scope.Kind.Column(), numberList(ids)
			number += " + FIELD(" + column + ", " + list[1:] + " - 1"
			where = strings.Replace(where, column+" = ?", column+" IN "+list+" AND 0 = ?", 1)
			first.Scope.ID = 0
			args = AppendKey(args, first)
		default:
			number += " + FIELD(`key`, " + marks(len(group)) + ") - 1"
			where = "`key` IN (" + marks(len(group)) + ") AND " + inScope
			for _, k := range slices.Concat(group, group) {
				args = append(args, k.Key)
			}
			args = appendScope(args, first.Scope)
		}
		selects = append(selects, "SELECT "+number+" AS n, "+columns+" FROM "+ByKey+" WHERE "+where+lock)
	}
	if len(selects) == 1 || lock == "" {
		return strings.Join(selects, " UNION ALL "), args
	}
	return "(" + strings.Join(selects, ") UNION ALL (") + ")", args
}
