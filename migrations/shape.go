package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/databucket/databucket/internal/layout"
)

// A shape is the table as the server describes it.
type shape struct {
	engine  string
	columns map[string]layout.Column // empty if there is no table
	indexes map[string]index
}

type index struct {
	columns string // joined by ", ", with the key column quoted
	unique  bool
}

func (s *shape) has(column string) bool { _, ok := s.columns[column]; return ok }

// idIsWide reports whether the id column will never run out.
func (s *shape) idIsWide() bool { return s.columns["id"].Type == "bigint" }

func (s *shape) idIsPrimary() bool {
	return slices.Contains(strings.Split(s.indexes["PRIMARY"].columns, ", "), "id")
}

func readShape(ctx context.Context, db *sql.DB) (*shape, error) {
	x := sqlx.NewDb(db, "mysql")
	columns, err := layout.Columns(ctx, x)
	s := &shape{columns: columns, indexes: map[string]index{}}
	if err != nil || len(columns) == 0 {
		return s, err
	}
	var parts []struct {
		Name, Col string
		Unique    bool `db:"is_unique"`
	}
	err = x.SelectContext(ctx, &parts, `SELECT index_name AS name, non_unique = 0 AS is_unique,
		CONCAT(LOWER(COALESCE(column_name, '')), IF(sub_part IS NULL, '', '(part)')) AS col
		FROM information_schema.statistics WHERE `+layout.ThisTable+" ORDER BY index_name, seq_in_index")
	if err != nil {
		return nil, err
	}
	for _, p := range parts {
		if p.Col == "key" {
			p.Col = "`key`"
		}
		s.indexes[p.Name] = index{strings.TrimPrefix(s.indexes[p.Name].columns+", "+p.Col, ", "), p.Unique}
	}
	if err := x.GetContext(ctx, &s.engine, "SELECT COALESCE(engine, '') FROM information_schema.tables WHERE "+layout.ThisTable); err != nil {
		return nil, err
	}
	for _, name := range []string{"id", "key", "value", "expires"} {
		if !s.has(name) {
			return nil, fmt.Errorf("data_buckets has no %s column, so it is of no era of EQEmu", name)
		}
	}
	return s, nil
}

func tableExists(ctx context.Context, db *sql.DB, name string) (exists bool, err error) {
	err = db.QueryRowContext(ctx, "SELECT COUNT(*) > 0 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '"+name+"'").Scan(&exists)
	return exists, err
}

// dropIfExists looks first, so that an account needs DROP only when there is such a table.
func dropIfExists(ctx context.Context, db *sql.DB, name string) error {
	if exists, err := tableExists(ctx, db, name); err != nil || !exists {
		return err
	}
	_, err := db.ExecContext(ctx, "DROP TABLE "+name)
	return err
}

func needDatabase(ctx context.Context, db *sql.DB) error {
	var name sql.NullString
	err := db.QueryRowContext(ctx, "SELECT DATABASE()").Scan(&name)
	if err == nil && !name.Valid {
		return errors.New("the DSN names no database")
	}
	return err
}

// The shape that adoption aims at: version 1, the same as 00001_data_buckets.sql.

type numberColumn struct {
	name, kind string
	nullable   bool
	max        uint64
}

var numberColumns = []numberColumn{
	{"expires", "int", true, 1<<32 - 1},
	{"account_id", "bigint", true, 1<<64 - 1},
	{"character_id", "bigint", false, 1<<64 - 1},
	{"npc_id", "int", false, 1<<32 - 1},
	{"bot_id", "int", false, 1<<32 - 1},
	{"zone_id", "smallint", false, 1<<16 - 1},
	{"instance_id", "smallint", false, 1<<16 - 1},
}

func (c numberColumn) definition() string {
	if c.nullable {
		return c.name + " " + c.kind + " unsigned DEFAULT 0"
	}
	return c.name + " " + c.kind + " unsigned NOT NULL DEFAULT 0"
}

func (c numberColumn) is(have layout.Column) bool {
	return have.Type == c.kind && have.Unsigned && (c.nullable || !have.Nullable)
}

var uniqueKeys = index{"`key`, character_id, npc_id, bot_id, account_id, zone_id, instance_id", true}

var currentIndexes = []struct {
	name string
	index
}{
	{"keys", uniqueKeys},
	{"idx_account_id_key", index{columns: "account_id, `key`"}},
	{"idx_instance_id", index{columns: "instance_id"}},
	{"idx_zone_instance_expires", index{columns: "zone_id, instance_id, expires"}},
	{"idx_character_expires", index{columns: "character_id, expires"}},
	{"idx_bot_expires", index{columns: "bot_id, expires"}},
	{"idx_expires", index{columns: "expires"}},
}

// retiredIndexes are EQEmu's own that the current table lacks. An operator's stay.
var retiredIndexes = []string{"key_index", "idx_npc_expires"}
