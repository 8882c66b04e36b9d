package sqltable

import (
	"context"
	"fmt"
	"slices"

	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// minPacket fits the largest statement: two full values, with every byte escaped.
const minPacket = 4*core.MaxValueSize + 8<<10

// rowIdentity is the columns of the unique index, sorted.
var rowIdentity = []string{"account_id", "bot_id", "character_id", "instance_id", "key", "npc_id", "zone_id"}

// inspect describes the table, or says why it cannot be used.
func inspect(ctx context.Context, db *sqlconn.Client, server sqlconn.Server) (Table, error) {
	if server.MaxPacket < minPacket {
		return Table{}, core.Mark(fmt.Errorf("a statement may have only %d bytes, and large values need %d; raise max_allowed_packet, "+
			"on the server or in the DSN, to 1M or more", server.MaxPacket, minPacket), sqlconn.ErrUnsafe)
	}
	columns, err := inspectColumns(ctx, db)
	if err != nil {
		return Table{}, err
	}
	engine, hasReceipts, err := inspectTables(ctx, db)
	if err != nil {
		return Table{}, err
	}
	if engine != "InnoDB" {
		return Table{}, needsMigration("it is " + engine + ", not InnoDB")
	}
	if err := inspectIndexes(ctx, db); err != nil {
		return Table{}, err
	}
	if err := inspectID(ctx, db, columns["id"]); err != nil {
		return Table{}, err
	}
	key, value := columns["key"], columns["value"]
	return Table{
		Charsets: core.Charsets{Key: key.Charset, Value: value.Charset, Conn: server.Charset},
		Match:    core.MatchOf(key.Collation, server.Charset), Order: core.OrderOf(key.Collation), Server: server, HasReceipts: hasReceipts, known: true,
	}, nil
}

func inspectColumns(ctx context.Context, db *sqlconn.Client) (map[string]layout.Column, error) {
	byName, err := layout.Columns(ctx, db)
	if err != nil {
		return nil, err
	}
	if len(byName) == 0 {
		return nil, needsMigration("it does not exist")
	}
	for _, name := range append([]string{"id", "value", "expires"}, rowIdentity...) {
		if _, ok := byName[name]; !ok {
			return nil, needsMigration("it has no " + name + " column")
		}
	}
	if byName["key"].Length < core.MaxKeyLength || byName["value"].Length < core.MaxValueSize {
		return nil, needsMigration("its key or value column is too short")
	}
	return byName, nil
}

// inspectTables returns the engine of data_buckets, and whether databucket_receipts exists.
func inspectTables(ctx context.Context, db *sqlconn.Client) (engine string, hasReceipts bool, err error) {
	tables, err := sqlconn.Select[struct{ Name, Engine string }](ctx, db, `SELECT LOWER(table_name) AS name, COALESCE(engine, 'a view') AS engine
		FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name IN ('data_buckets', 'databucket_receipts')`)
	for _, t := range tables {
		if t.Name == "data_buckets" {
			engine = t.Engine
		} else {
			hasReceipts = true
		}
	}
	return engine, hasReceipts, err
}

// inspectIndexes makes sure that a duplicate means that the bucket exists, and
// that an id names one row.
func inspectIndexes(ctx context.Context, db *sqlconn.Client) error {
	parts, err := sqlconn.Select[struct{ Name, Col string }](ctx, db, `SELECT index_name AS name,
		IF(sub_part IS NULL, LOWER(COALESCE(column_name, '')), '') AS col
		FROM information_schema.statistics WHERE non_unique = 0 AND `+layout.ThisTable)
	if err != nil {
		return err
	}
	unique := map[string][]string{}
	for _, p := range parts {
		unique[p.Name] = append(unique[p.Name], p.Col)
	}
	if !slices.Equal(slices.Sorted(slices.Values(unique["keys"])), rowIdentity) {
		return needsMigration("its unique index `keys` is missing or older")
	}
	if !slices.Contains(unique["PRIMARY"], "id") {
		return needsMigration("id is not its primary key")
	}
	for name, columns := range unique {
		lacksOne := slices.ContainsFunc(rowIdentity, func(c string) bool { return !slices.Contains(columns, c) })
		if lacksOne && !slices.Contains(columns, "id") {
			return fmt.Errorf("%w: its unique index %q would merge different buckets; drop it", core.ErrSchema, name)
		}
	}
	return nil
}

// integerBits has the sizes of the types that are small enough for ids to run out.
var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32}

// inspectID refuses a table in which a new row would get the id of another row.
func inspectID(ctx context.Context, db *sqlconn.Client, id layout.Column) error {
	if !id.AutoIncrement {
		return needsMigration("its id column has lost AUTO_INCREMENT")
	}
	bits, small := integerBits[id.Type]
	if !small {
		return nil
	}
	if !id.Unsigned {
		bits--
	}
	full, err := sqlconn.Select[int64](ctx, db, "SELECT id FROM data_buckets WHERE id >= ?", int64(1)<<bits-1)
	if err == nil && len(full) > 0 {
		return needsMigration("its id column is " + id.FullType + ", and full")
	}
	return err
}
