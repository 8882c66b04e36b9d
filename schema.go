package databucket

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"
)

// A table is what a store must know of data_buckets and its server.
type table struct {
	match                    keyMatch
	keyCharset, valueCharset string
	connCharset              string
	maxPacket                int
	rowAlias                 bool // the server has INSERT ... AS new, and warns of VALUES()
	galera                   bool
}

// assumedTable is what New takes on trust.
func assumedTable() *table {
	return &table{keyCharset: "utf8mb4", valueCharset: "utf8mb4", connCharset: "utf8mb4", maxPacket: 1 << 20}
}

// rowIdentity is the columns of the unique index, sorted.
var rowIdentity = []string{"account_id", "bot_id", "character_id", "instance_id", "key", "npc_id", "zone_id"}

const thisTable = "table_schema = DATABASE() AND table_name = 'data_buckets'"

func needsMigration(why string) error {
	return fmt.Errorf("%w: %s; run `databucket migrate`, or call migrations.Up", ErrSchema, why)
}

// inspect describes the table, or says why it cannot be used.
func inspect(ctx context.Context, db *sqlx.DB) (*table, error) {
	t := new(table)
	var version string
	err := db.QueryRowxContext(ctx, "SELECT @@version, @@character_set_client, @@max_allowed_packet").
		Scan(&version, &t.connCharset, &t.maxPacket)
	if err != nil {
		return nil, err
	}
	var major, minor, patch int
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); err == nil && !strings.Contains(version, "MariaDB") {
		t.rowAlias = slices.Compare([]int{major, minor, patch}, []int{8, 0, 19}) >= 0
	}
	var wsrep []struct {
		Name  string `db:"Variable_name"`
		Value string `db:"Value"`
	}
	if err := db.SelectContext(ctx, &wsrep, "SHOW VARIABLES LIKE 'wsrep_on'"); err != nil {
		return nil, err
	}
	t.galera = len(wsrep) == 1 && wsrep[0].Value == "ON"
	if err := t.inspectColumns(ctx, db); err != nil {
		return nil, err
	}
	var engine string
	if err := db.GetContext(ctx, &engine, "SELECT COALESCE(engine, 'a view') FROM information_schema.tables WHERE "+thisTable); err != nil {
		return nil, err
	}
	if engine != "InnoDB" {
		return nil, needsMigration("it is " + engine + ", not InnoDB")
	}
	return t, inspectIndexes(ctx, db)
}

func (t *table) inspectColumns(ctx context.Context, db *sqlx.DB) error {
	type column struct {
		Name, Charset, Coll string
		Length              int64
	}
	var columns []column
	err := db.SelectContext(ctx, &columns, `SELECT LOWER(column_name) AS name, COALESCE(character_set_name, '') AS charset,
		COALESCE(collation_name, '') AS coll, COALESCE(character_maximum_length, 0) AS length
		FROM information_schema.columns WHERE `+thisTable)
	if err != nil {
		return err
	}
	if len(columns) == 0 {
		return needsMigration("it does not exist")
	}
	byName := map[string]column{}
	for _, c := range columns {
		byName[c.Name] = c
	}
	for _, name := range append([]string{"id", "value", "expires"}, rowIdentity...) {
		if _, ok := byName[name]; !ok {
			return needsMigration("it has no " + name + " column")
		}
	}
	key, value := byName["key"], byName["value"]
	if key.Length < MaxKeyLength || value.Length < MaxValueSize {
		return needsMigration("its key or value column is too short")
	}
	t.match, t.keyCharset, t.valueCharset = matchOf(key.Coll), key.Charset, value.Charset
	return nil
}

// inspectIndexes guards the upserts, which find their row by whichever unique
// index they collide with.
func inspectIndexes(ctx context.Context, db *sqlx.DB) error {
	var parts []struct{ Name, Col string }
	err := db.SelectContext(ctx, &parts, `SELECT index_name AS name, IF(sub_part IS NULL, LOWER(COALESCE(column_name, '')), '') AS col
		FROM information_schema.statistics WHERE non_unique = 0 AND `+thisTable)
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
	for name, columns := range unique {
		lacksOne := slices.ContainsFunc(rowIdentity, func(c string) bool { return !slices.Contains(columns, c) })
		if lacksOne && !slices.Contains(columns, "id") {
			return fmt.Errorf("%w: its unique index %q would merge different buckets; drop it", ErrSchema, name)
		}
	}
	return nil
}
