package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/databucket/databucket"
)

// numbers returns the buckets of a client or an account, nested ones too, as the
// table has them at one moment.
func numbers(ctx context.Context, db *sql.DB, scope databucket.Scope) (map[string]int64, error) {
	var found map[string]int64
	column := map[databucket.Kind]string{databucket.KindClient: "character_id", databucket.KindAccount: "account_id"}[scope.Kind()]
	err := eventually(ctx, func() error {
		rows, err := db.QueryContext(ctx, "SELECT `key`, value FROM data_buckets WHERE "+column+" = ?", scope.ID())
		if err != nil {
			return err
		}
		defer rows.Close()
		found = map[string]int64{}
		for rows.Next() {
			var key, value string
			if err := rows.Scan(&key, &value); err != nil {
				return err
			}
			members := map[string]string{}
			if json.Unmarshal([]byte(value), &members) != nil {
				found[key], _, _ = number(value, true, nil)
			}
			for name, member := range members {
				found[key+"."+name], _, _ = number(member, true, nil)
			}
		}
		return rows.Err()
	})
	return found, err
}

// idsUsed returns how many of the table's ids are used up while during runs.
func idsUsed(ctx context.Context, db *sql.DB, during func() error) (int64, error) {
	var step int64 // the nodes of a cluster take turns at the ids
	if err := db.QueryRowContext(ctx, "SELECT @@auto_increment_increment").Scan(&step); err != nil {
		return 0, err
	}
	before, err := takeID(ctx, db)
	if err == nil {
		err = during()
	}
	if err != nil {
		return 0, err
	}
	after, err := takeID(ctx, db)
	return (after-before)/step - 1, err
}

func takeID(ctx context.Context, db *sql.DB) (int64, error) {
	result, err := db.ExecContext(ctx, "INSERT INTO data_buckets (`key`, value) VALUES ('next id', '0')")
	if err != nil {
		return 0, err
	}
	id, idErr := result.LastInsertId()
	_, err = db.ExecContext(ctx, "DELETE FROM data_buckets WHERE id = ?", id)
	return id, errors.Join(idErr, err)
}
