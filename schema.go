package databucket

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/databucket/databucket/internal/layout"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A table is what a store must know of data_buckets and its server.
type table struct {
	text   textRules
	match  keyMatch
	order  *keyOrder
	server sqlconn.Server
	// inspected is false for a store from New, whose sessions are the caller's.
	// There an UPDATE that matches a row and changes nothing may count as 0.
	inspected bool
	// hasReceipts says that Open saw the table that a Queue needs.
	hasReceipts bool
}

// assumedTable is what New assumes, since it does no I/O.
func assumedTable() *table {
	return &table{text: textRules{"utf8mb4", "utf8mb4", "utf8mb4"}, order: byUpperCase, server: sqlconn.Server{MaxPacket: 1 << 20}}
}

// minPacket fits the largest statement: two full values, with every byte escaped.
const minPacket = 4*MaxValueSize + 8<<10

// rowIdentity is the columns of the unique index, sorted.
var rowIdentity = []string{"account_id", "bot_id", "character_id", "instance_id", "key", "npc_id", "zone_id"}

const runMigrate = "run `databucket migrate`, or call migrations.Up"

func needsMigration(why string) error { return fmt.Errorf("%w: %s; %s", ErrSchema, why, runMigrate) }

// inspect describes the table, or says why it cannot be used.
func inspect(ctx context.Context, db *sqlconn.Client, server sqlconn.Server) (*table, error) {
	if server.MaxPacket < minPacket {
		return nil, fmt.Errorf("a statement may have only %d bytes, and large values need %d; raise max_allowed_packet, "+
			"on the server or in the DSN, to 1M or more", server.MaxPacket, minPacket)
	}
	columns, err := inspectColumns(ctx, db)
	if err != nil {
		return nil, err
	}
	engine, hasReceipts, err := inspectTables(ctx, db)
	if err != nil {
		return nil, err
	}
	if engine != "InnoDB" {
		return nil, needsMigration("it is " + engine + ", not InnoDB")
	}
	if err := inspectIndexes(ctx, db); err != nil {
		return nil, err
	}
	if err := inspectID(ctx, db, columns["id"]); err != nil {
		return nil, err
	}
	key, value := columns["key"], columns["value"]
	return &table{text: textRules{key.Charset, value.Charset, server.Charset}, match: matchOf(key.Collation), order: orderOf(key.Collation), server: server, inspected: true, hasReceipts: hasReceipts}, nil
}

// warnOfConcerns never fails Open: a proxy may refuse the questions, and the
// store works without the answers.
func warnOfConcerns(ctx context.Context, db *sqlconn.Client, server sqlconn.Server, log *slog.Logger) {
	concerns, err := db.Concerns(ctx, server)
	for _, c := range concerns {
		log.WarnContext(ctx, "databucket: "+c.Problem+"; "+c.Remedy)
	}
	if err != nil {
		log.DebugContext(ctx, "databucket: could not check the server's version and the account's privileges", "error", err)
	}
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
	if byName["key"].Length < MaxKeyLength || byName["value"].Length < MaxValueSize {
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
			return fmt.Errorf("%w: its unique index %q would merge different buckets; drop it", ErrSchema, name)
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
