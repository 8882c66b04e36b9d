// Package migrations creates the data_buckets table, or brings one from any
// era of EQEmu to the current shape. It also makes databucket_holds,
// databucket_receipts and databucket_locks.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"fmt"

	"github.com/pressly/goose/v3"
)

//go:embed *.sql
var files embed.FS

const versionTable = "databucket_version"

// Up creates the current table, or adopts an existing one and keeps every row,
// id, character set and collation. On a current table it touches no row. Where
// rows would collide or not fit, it names them and changes nothing. It also puts
// back any of databucket's own tables, and any row of databucket_locks, that is missing.
//
// Any number of processes may call it at once, and if it is killed it can be
// run again. On a cluster, and where GET_LOCK is refused, the processes take turns
// through the table databucket_migration_lock, and one that was killed delays the
// next by about 15 seconds.
//
// It uses one connection of db and then discards it. Altering a large table takes
// minutes, so db should have no short readTimeout.
func Up(ctx context.Context, db *sql.DB) error {
	err := withLock(ctx, db, func(db *sql.DB) error {
		plan, err := inspect(ctx, db)
		if err != nil {
			return err
		}
		// Adoption goes by the table and not by the version, which is recorded
		// only afterwards. So it also repairs a table restored from an old backup.
		if err := plan.apply(ctx, db); err != nil {
			return err
		}
		if err := repairVersions(ctx, db); err != nil {
			return err
		}
		if err := ensureSlots(ctx, db); err != nil {
			return fmt.Errorf("making %s: %w", slotTable, err)
		}
		provider, err := goose.NewProvider(goose.DialectMySQL, db, files,
			goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true), goose.WithGoMigrations(slotMigration()))
		if err != nil {
			return err
		}
		_, err = provider.Up(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("migrations: %w", err)
	}
	return nil
}

// tables has the table that each migration makes, in order.
var tables = []string{"data_buckets", "databucket_holds", "databucket_receipts", slotTable}

func missingTables(ctx context.Context, db *sql.DB) (missing []string, err error) {
	for _, name := range tables[1:] {
		if exists, err := tableExists(ctx, db, name); err != nil {
			return nil, err
		} else if !exists {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// repairVersions repairs a version table that a crash left empty, which goose
// does not, or that has outlived one of the tables that it records.
func repairVersions(ctx context.Context, db *sql.DB) error {
	if exists, err := tableExists(ctx, db, versionTable); err != nil || !exists {
		return err
	}
	for i, name := range tables {
		exists, err := tableExists(ctx, db, name)
		if err == nil && !exists {
			_, err = db.ExecContext(ctx, fmt.Sprintf("DELETE FROM %s WHERE version_id > %d", versionTable, i))
		}
		if err != nil {
			return err
		}
	}
	var rows int
	if err := db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+versionTable).Scan(&rows); err != nil || rows > 0 {
		return err
	}
	_, err := db.ExecContext(ctx, "INSERT INTO "+versionTable+" (version_id, is_applied) VALUES (0, TRUE)")
	return err
}
