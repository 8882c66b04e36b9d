// Package layout knows how data_buckets is laid out: its columns as the server describes
// them, a whole row, and the indexes by which its rows are read in pages.
package layout

import "context"

// ThisTable is a condition for the tables of information_schema.
const ThisTable = "table_schema = DATABASE() AND table_name = 'data_buckets'"

// A Selector is a *sqlx.DB or a *sqlconn.Client.
type Selector interface {
	SelectContext(ctx context.Context, dest any, query string, args ...any) error
}

// A Column is one column of data_buckets, as the server describes it.
type Column struct {
	Name          string `db:"name"`      // in lower case
	Type          string `db:"type"`      // as in "int"
	FullType      string `db:"full_type"` // as in "int(11) unsigned"
	Unsigned      bool   `db:"is_unsigned"`
	Nullable      bool   `db:"is_nullable"`
	AutoIncrement bool   `db:"is_auto"`
	// Charset and Collation are empty unless the column holds text.
	Charset   string `db:"charset"`
	Collation string `db:"coll"`
	Length    int64  `db:"length"` // the most characters, or 0 for a number
}

// Columns returns the table's columns by name. It returns none if there is no table.
func Columns(ctx context.Context, db Selector) (map[string]Column, error) {
	var columns []Column
	err := db.SelectContext(ctx, &columns, `SELECT LOWER(column_name) AS name, data_type AS type, column_type AS full_type,
		column_type LIKE '%unsigned%' AS is_unsigned, is_nullable = 'YES' AS is_nullable, extra LIKE '%auto_increment%' AS is_auto,
		COALESCE(character_set_name, '') AS charset, COALESCE(collation_name, '') AS coll,
		COALESCE(character_maximum_length, 0) AS length FROM information_schema.columns WHERE `+ThisTable)
	if err != nil {
		return nil, err
	}
	byName := make(map[string]Column, len(columns))
	for _, c := range columns {
		byName[c.Name] = c
	}
	return byName, nil
}

// KeyCollation returns the collation that says which keys are equal. It is
// "binary" for a column of bytes, and empty if there is no table.
func KeyCollation(ctx context.Context, db Selector) (string, error) {
	columns, err := Columns(ctx, db)
	key, exists := columns["key"]
	if exists && key.Collation == "" {
		return "binary", nil
	}
	return key.Collation, err
}
