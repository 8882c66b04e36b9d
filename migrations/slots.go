package migrations

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"
)

// A server cannot lock a row that does not exist, so stores lock a fixed row of
// slotTable in place of an absent key. Such a row is called a slot. On a cluster,
// which takes no notice of locks, they add to its writes column.
const (
	slotTable    = "databucket_locks"
	newSlotTable = "databucket_locks_new"
	// slotCount is part of the stored format, since all stores must hash alike.
	slotCount = 1 << 16
	// slotStep keeps a statement under 32 KiB, and far below a cluster's limits.
	slotStep = 4096
)

// slotMigration only records version 4. Its work is ensureSlots, which must look
// at the database between its steps, as an SQL file cannot.
func slotMigration() *goose.Migration { return goose.NewGoMigration(4, nil, nil) }

// ensureSlots makes the table of slots, or puts back the rows that it has lost.
// A new table is filled under another name, so running zones see it whole or not at all.
func ensureSlots(ctx context.Context, db *sql.DB) error {
	exists, err := tableExists(ctx, db, slotTable)
	if err != nil {
		return err
	}
	if exists {
		if err := fillSlots(ctx, db, slotTable); err != nil {
			return err
		}
		// A run that had lost the migration lock may have begun another.
		return dropIfExists(ctx, db, newSlotTable)
	}
	_, err = db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+newSlotTable+
		" (slot smallint unsigned NOT NULL, writes bigint unsigned NOT NULL DEFAULT 0, PRIMARY KEY (slot))"+
		" ENGINE = InnoDB DEFAULT CHARSET = utf8mb4")
	if err != nil {
		return err
	}
	if err := fillSlots(ctx, db, newSlotTable); err != nil {
		return err
	}
	// The server would go on taking the table for tiny, and scan it to lock two slots.
	if _, err := db.ExecContext(ctx, "ANALYZE TABLE "+newSlotTable); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "RENAME TABLE "+newSlotTable+" TO "+slotTable)
	return err
}

// fillSlots inserts only the rows that are missing, because even an INSERT IGNORE
// of a row that exists would wait for the zone that has locked it.
func fillSlots(ctx context.Context, db *sql.DB, table string) error {
	if lost, err := countLostSlots(ctx, db, table); err != nil || lost == 0 {
		return err
	}
	missing, err := missingSlots(ctx, db, table)
	if err != nil {
		return err
	}
	for step := range slices.Chunk(missing, slotStep) {
		// A zone that looks for a lost slot locks the gap for a moment, and can deadlock with this.
		if err := execPastRaces(ctx, db, "INSERT IGNORE INTO "+table+" (slot) VALUES ("+strings.Join(step, "),(")+")"); err != nil {
			return err
		}
	}
	return nil
}

func countLostSlots(ctx context.Context, db *sql.DB, table string) (int, error) {
	var present int
	err := db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+table).Scan(&present)
	return slotCount - present, err
}

// missingSlots returns their numbers as text, in order.
func missingSlots(ctx context.Context, db *sql.DB, table string) (missing []string, err error) {
	rows, err := db.QueryContext(ctx, "SELECT slot FROM "+table)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	present := make([]bool, slotCount)
	for rows.Next() {
		var slot uint16
		if err := rows.Scan(&slot); err != nil {
			return nil, err
		}
		present[slot] = true
	}
	for slot, found := range present {
		if !found {
			missing = append(missing, strconv.Itoa(slot))
		}
	}
	return missing, rows.Err()
}
