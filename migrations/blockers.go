package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxNamed is how many blockers of one sort are listed.
const maxNamed = 50

// blockers names the rows that the current table could not hold as they are.
func blockers(ctx context.Context, db *sql.DB, s *shape, prefixes bool) (found []string, err error) {
	list := func(why, query string) error {
		rows, err := db.QueryContext(ctx, fmt.Sprintf("%s LIMIT %d", query, maxNamed+1))
		if err != nil {
			return err
		}
		defer rows.Close()
		for n := 1; rows.Next(); n++ {
			var ids string
			var key sql.NullString
			if err := rows.Scan(&ids, &key); err != nil {
				return err
			}
			if n > maxNamed {
				found = append(found, "and more: "+why)
			} else {
				found = append(found, fmt.Sprintf("id %s, key %q: %s", ids, key.String, why))
			}
		}
		return rows.Err()
	}

	if !s.idIsWide() || !s.columns["id"].AutoIncrement || !s.idIsPrimary() {
		err := errors.Join(
			list("its id is NULL or negative", "SELECT COALESCE(id, 'NULL'), `key` FROM data_buckets WHERE id IS NULL OR id < 0 ORDER BY id"),
			list("several rows have this id", "SELECT id, MIN(`key`) FROM data_buckets WHERE id >= 0 GROUP BY id HAVING COUNT(*) > 1 ORDER BY id"))
		if err != nil {
			return nil, err
		}
	}

	// The rows as they will be: first the owners, then the key.
	var future []string
	key := "`key`"
	for _, c := range numberColumns {
		now, misfit := "0", []string{}
		if s.has(c.name) {
			now = c.name
			if !c.is(s.columns[c.name]) {
				misfit = append(misfit, fmt.Sprintf("%s NOT BETWEEN 0 AND %d", c.name, c.max))
				if !c.nullable {
					misfit = append(misfit, c.name+" IS NULL")
				}
			}
		}
		if prefixes && slices.Contains(prefixColumns, c.name) {
			moves := hasPrefix(c.name, s)
			misfit = append(misfit, fmt.Sprintf("%s AND %s > %d", moves, prefixID, c.max))
			now, key = "IF("+moves+", "+prefixID+", "+now+")", "IF("+moves+", "+afterPrefix+", "+key+")"
		}
		if c.name != "expires" {
			future = append(future, now+" AS new_"+c.name)
		}
		if len(misfit) > 0 {
			why := fmt.Sprintf("its %s is not a number from 0 to %d", c.name, c.max)
			if err := list(why, "SELECT id, `key` FROM data_buckets WHERE "+strings.Join(misfit, " OR ")+" ORDER BY id"); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.indexes)) {
		// Without their prefixes, two owners' keys would collide in it.
		if i := s.indexes[name]; prefixes && i.unique && !slices.Contains(strings.Split(i.columns, ", "), "id") {
			found = append(found, fmt.Sprintf("the unique index %q is not EQEmu's, and must be dropped", name))
		}
	}
	if s.indexes["keys"] == uniqueKeys {
		return found, nil
	}
	// NULLs escape a unique index, so they cannot collide.
	err = list("these rows are one bucket", "SELECT GROUP_CONCAT(id ORDER BY id SEPARATOR ' and '), MIN(`key`) FROM "+
		"(SELECT id, `key`, "+key+" AS new_key, "+strings.Join(future, ", ")+" FROM data_buckets) AS future "+
		"WHERE new_key IS NOT NULL AND new_account_id IS NOT NULL "+
		"GROUP BY new_key, new_account_id, new_character_id, new_npc_id, new_bot_id, new_zone_id, new_instance_id "+
		"HAVING COUNT(*) > 1 ORDER BY MIN(id)")
	return found, err
}
