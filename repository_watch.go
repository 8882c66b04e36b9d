package databucket

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/databucket/databucket/internal/sqlconn"
)

// getWatched is getMany for a poll. That has a SELECT for each scope, and a poll
// often wants one key of thousands of scopes, such as every player's mailbox. A
// SELECT for each key is then far cheaper.
func (r *repository) getWatched(ctx context.Context, keys []rowKey) ([]row, error) {
	groups, scopes := groupByKey(keys)
	if scopes <= len(groups) {
		return r.getMany(ctx, keys)
	}
	rows := make([]row, len(keys))
	for i := range rows {
		rows[i].state = absent
	}
	size := func(g keyGroup) int { return 300 + escapedSize(g.key) + 22*len(g.places) }
	for part := range thatFit(groups, maxRowsPerStatement, r.db.table.server.MaxPacket, size) {
		found, err := sqlconn.Read(ctx, r.client, func(q sqlconn.Reader) (map[int]row, error) { return selectGroups(q, part) })
		if err != nil {
			return nil, r.failed(err)
		}
		for place, one := range found {
			rows[place] = one
		}
	}
	return rows, nil
}

// A keyGroup is one key of scopes that differ only in their ids.
type keyGroup struct {
	rowKey                // its id is 0
	places map[uint64]int // of each id's row, among those asked for
}

// groupByKey takes distinct keys, and also counts their scopes.
func groupByKey(keys []rowKey) (groups []keyGroup, scopes int) {
	open, seen := map[rowKey]int{}, map[Scope]struct{}{}
	for place, k := range keys {
		seen[k.scope] = struct{}{}
		id := k.scope.id
		k.scope.id = 0
		g, ok := open[k]
		if !ok || len(groups[g].places) == maxOwnersPerSelect {
			g, groups = len(groups), append(groups, keyGroup{k, map[uint64]int{}})
			open[k] = g
		}
		groups[g].places[id] = place
	}
	return groups, len(seen)
}

// selectGroups returns the rows that exist, by their places.
func selectGroups(q sqlconn.Reader, groups []keyGroup) (map[int]row, error) {
	selects, args := make([]string, len(groups)), make([]any, len(groups))
	for i, g := range groups {
		ids := make([]string, 0, len(g.places))
		for id := range g.places {
			ids = append(ids, strconv.FormatUint(id, 10))
		}
		owner, where := "0", "`key` = ? AND instance_id = "+strconv.Itoa(int(g.scope.instance))
		for _, kind := range scopeColumnKinds {
			if column := ownerColumns[kind]; kind == g.scope.kind {
				owner, where = column, where+" AND "+column+" IN ("+strings.Join(ids, ", ")+")"
			} else {
				where += " AND " + column + " = 0"
			}
		}
		selects[i], args[i] = "SELECT "+strconv.Itoa(i)+", "+owner+", value, expires FROM "+byKey+" WHERE "+where, g.key
	}
	found := map[int]row{}
	err := q.Each(func(rows *sql.Rows) error {
		var group int
		var id uint64
		var s stored
		if err := rows.Scan(&group, &id, &s.Value, &s.Expires); err != nil {
			return err
		}
		found[groups[group].places[id]] = s.row()
		return nil
	}, strings.Join(selects, " UNION ALL "), args...)
	return found, err
}
