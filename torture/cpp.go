package main

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// A cppZone uses globals in plain SQL, as one of EQEmu's C++ zones does. It takes
// no lock, knows none of our tables, and never tries a statement again.
type cppZone struct {
	db           *sql.DB
	foundExpired int
}

const cppGlobal = "`key` = ? AND account_id = 0 AND character_id = 0 AND npc_id = 0 AND bot_id = 0 AND zone_id = 0 AND instance_id = 0"

// find returns the id of a key's row, or 0. It deletes an expired row, and does so
// by its key, so it also deletes whatever has replaced that row meanwhile.
func (c *cppZone) find(ctx context.Context, key string) (id int64, err error) {
	var expires int64
	err = c.db.QueryRowContext(ctx, "SELECT id, expires FROM data_buckets WHERE "+cppGlobal+" LIMIT 1", key).Scan(&id, &expires)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return 0, nil
	case err != nil || expires == 0 || expires >= time.Now().Unix():
		return id, err
	}
	c.foundExpired++
	_, err = c.db.ExecContext(ctx, "DELETE FROM data_buckets WHERE "+cppGlobal, key)
	return 0, err
}

// insert is how it writes a key that it has found absent.
func (c *cppZone) insert(ctx context.Context, key string, value int64) (id int64, err error) {
	result, err := c.db.ExecContext(ctx, "INSERT INTO data_buckets (`key`, value, expires) VALUES (?, ?, 0)", key, value)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// update is how it writes a key whose id it remembers. It does not notice if the row has gone.
func (c *cppZone) update(ctx context.Context, id, value int64) error {
	_, err := c.db.ExecContext(ctx, "UPDATE data_buckets SET value = ?, expires = 0 WHERE id = ?", value, id)
	return err
}
