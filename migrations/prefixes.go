package migrations

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// In 2018 a scope was a key prefix, as in character-42-flag.

// marker is a table that exists from before the first change to a 2018 table
// until after the last. Its existence is the record, so making it is atomic.
const marker = "databucket_upgrade_from_2018"

func beganIn2018(ctx context.Context, db *sql.DB) (bool, error) { return tableExists(ctx, db, marker) }

func record2018(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+marker+" (id int PRIMARY KEY) ENGINE = InnoDB")
	return err
}

func forget2018(ctx context.Context, db *sql.DB) error { return dropIfExists(ctx, db, marker) }

var prefixColumns = []string{"character_id", "npc_id", "bot_id"}

const (
	prefixLength = "CHAR_LENGTH(SUBSTRING_INDEX(`key`, '-', 2)) + 1"
	afterPrefix  = "SUBSTRING(`key`, " + prefixLength + " + 1)"
	prefixDigits = "SUBSTRING_INDEX(SUBSTRING_INDEX(`key`, '-', 2), '-', -1)"
	prefixID     = "CAST(" + prefixDigits + " AS DECIMAL(65))"
)

// hasPrefix is true of a row that has yet to move into column. The collation
// decides about case, as it did for the zones. An id of 0 or with a leading
// zero, or nothing after it, was never written by a zone: such a key stays global.
func hasPrefix(column string, s *shape) string {
	test := "`key` LIKE '" + strings.TrimSuffix(column, "_id") + "-%' AND `key` REGEXP '^[^-]+-[1-9][0-9]*-' AND CHAR_LENGTH(`key`) > " + prefixLength
	for _, owner := range prefixColumns {
		if s == nil || s.has(owner) {
			test += " AND " + owner + " = 0"
		}
	}
	return "(" + test + ")"
}

// movePrefixes works through the ids in steps that each commit. A row that has
// moved has an owner, so it never moves twice.
func movePrefixes(ctx context.Context, db *sql.DB) error {
	const step = 20000
	for from := uint64(0); ; {
		var last sql.Null[uint64]
		err := db.QueryRowContext(ctx, fmt.Sprintf(
			"SELECT MAX(id) FROM (SELECT id FROM data_buckets WHERE id >= %d ORDER BY id LIMIT %d) AS step", from, step)).Scan(&last)
		if err != nil || !last.Valid {
			return err
		}
		for _, column := range prefixColumns {
			// The key is assigned last, since the id is read from it.
			_, err := db.ExecContext(ctx, fmt.Sprintf("UPDATE data_buckets FORCE INDEX (PRIMARY) SET %s = %s, `key` = %s WHERE id BETWEEN %d AND %d AND %s",
				column, prefixID, afterPrefix, from, last.V, hasPrefix(column, nil)))
			if err != nil {
				return fmt.Errorf("moving key prefixes into %s: %w", column, err)
			}
		}
		from = last.V + 1
		if from == 0 {
			return nil
		}
	}
}
