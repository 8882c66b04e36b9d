package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Grouping says what one [Total] counts.
type Grouping uint8

// The groupings. All but ByKind give the largest groups first.
const (
	ByKind Grouping = iota + 1
	ByKey
	ByKeyShape // keys that differ only in their numbers go together, with # for each number
	ByOwner
)

// A Total counts the rows of one kind, one key of a kind, or one owner.
type Total struct {
	Kind  string           // "none" for the rows of no scope
	Key   string           // by key
	Scope databucket.Scope // by owner

	Owners, Live, Expiring, Expired, Bytes int64
}

// hasTwoOwners matches the rows of a current table that no scope names.
const hasTwoOwners = "((COALESCE(account_id, 0) <> 0) + (character_id <> 0) + (npc_id <> 0) + (bot_id <> 0) + (zone_id <> 0) > 1 OR instance_id <> 0 AND zone_id = 0)"

// Stats reads the whole table, and calls visit on each total. Unless top is 0, it stops after so many.
func (a *Admin) Stats(ctx context.Context, by Grouping, top int, visit func(Total) error) error {
	if err := a.CheckTable(ctx); err != nil {
		return err
	}
	const distinctOwners = "COUNT(DISTINCT COALESCE(account_id, 0), character_id, npc_id, bot_id, zone_id, instance_id)"
	var t Total
	var row owners.Row
	name, columns, fields := "COALESCE(`key`, '')", "kind, name, COUNT(*)", []any{&t.Kind, &t.Key, &t.Owners}
	groups := "kind, name ORDER BY COUNT(*) DESC, 1, 2"
	switch by {
	case ByKind:
		columns, fields, groups = "kind, "+distinctOwners, []any{&t.Kind, &t.Owners}, "kind ORDER BY kind"
	case ByKey:
	case ByKeyShape:
		name, columns = "CAST(REGEXP_REPLACE(CONVERT("+name+" USING utf8mb4), '[0-9]+', '#') AS CHAR(255))", "kind, name, "+distinctOwners
	case ByOwner:
		columns, fields = owners.Columns, []any{&row.Account, &row.Character, &row.NPC, &row.Bot, &row.Zone, &row.Instance}
		groups = owners.Columns + " ORDER BY COUNT(*) DESC, " + owners.Columns
	default:
		return errors.New("there is no such grouping")
	}
	query := "SELECT " + columns + ", SUM(NOT over_), SUM(NOT over_ AND COALESCE(expires, 0) > 0), SUM(over_), SUM(size) FROM (SELECT " +
		owners.Columns + ", " + name + " AS name, expires, " + isExpired + ` AS over_, COALESCE(LENGTH(value), 0) AS size,
		CASE WHEN account_id IS NULL OR ` + hasTwoOwners + ` THEN 'none' WHEN account_id THEN 'account' WHEN character_id THEN 'client'
		WHEN npc_id THEN 'npc' WHEN bot_id THEN 'bot' WHEN zone_id THEN 'zone' ELSE 'global' END AS kind
		FROM data_buckets) AS buckets GROUP BY ` + groups
	if top > 0 {
		query += fmt.Sprint(" LIMIT ", top)
	}
	fields = append(fields, &t.Live, &t.Expiring, &t.Expired, &t.Bytes)
	return a.patiently(ctx, func(pool *sqlconn.Pool) error {
		return pool.NewClient().Stream(ctx, func(rows *sql.Rows) (bool, error) {
			if err := rows.Scan(fields...); err != nil {
				return false, err
			}
			if by == ByOwner {
				t.Scope = row.Scope()
			}
			return true, visit(t)
		}, query)
	})
}
