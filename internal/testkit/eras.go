package testkit

import (
	"os"
	"testing"

	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/dbserver"
)

const (
	base   = "id bigint unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY, `key` varchar(100), value text, expires int unsigned DEFAULT 0, "
	owners = "character_id bigint NOT NULL DEFAULT 0, npc_id bigint NOT NULL DEFAULT 0, bot_id bigint NOT NULL DEFAULT 0, "
	byTime = ", KEY idx_character_expires (character_id, expires), KEY idx_npc_expires (npc_id, expires), KEY idx_bot_expires (bot_id, expires)"
)

// Eras has the columns and indexes of each of EQEmu's older tables.
var Eras = map[string]string{
	"2018":      base + "KEY key_index (`key`)",
	"2023":      base + owners + "UNIQUE KEY `keys` (`key`, character_id, npc_id, bot_id)",
	"late 2024": base + owners + "UNIQUE KEY `keys` (`key`, character_id, npc_id, bot_id)" + byTime,
	"January 2025": base + "account_id bigint DEFAULT 0, " + owners +
		"UNIQUE KEY `keys` (`key`, character_id, npc_id, bot_id, account_id), KEY idx_account_id_key (account_id, `key`)" + byTime,
}

// Empty returns a database with no tables.
func Empty(tb testing.TB) DB {
	tb.Helper()
	server := os.Getenv("DATABUCKET_TEST_DSN")
	if server == "" {
		server = buckettest.DSN(tb) // the only way to learn of its private server
	}
	scratch, err := dbserver.NewScratch(tb.Context(), server)
	Must(tb, err)
	tb.Cleanup(func() { Must(tb, scratch.Drop()) })
	return Connect(tb, scratch.DSN)
}

// Old returns a database with only an empty table of an older era.
func Old(tb testing.TB, era, collation string) DB {
	tb.Helper()
	db := Empty(tb)
	db.Do("CREATE TABLE data_buckets (" + Eras[era] + ") ENGINE = InnoDB COLLATE = " + collation)
	return db
}

// Triggers are what operators add to the table: one that stamps a column, and
// some that insert into an audit table with ids of its own.
var Triggers = []string{
	"ALTER TABLE data_buckets ADD updated_at datetime(6)",
	"CREATE TABLE audit (id bigint PRIMARY KEY AUTO_INCREMENT, bucket bigint unsigned) AUTO_INCREMENT = 7000",
	"CREATE TRIGGER stamp BEFORE UPDATE ON data_buckets FOR EACH ROW SET NEW.updated_at = SYSDATE(6)",
	"CREATE TRIGGER audit_insert AFTER INSERT ON data_buckets FOR EACH ROW INSERT INTO audit (bucket) VALUES (NEW.id)",
	"CREATE TRIGGER audit_update AFTER UPDATE ON data_buckets FOR EACH ROW INSERT INTO audit (bucket) VALUES (NEW.id)",
	"CREATE TRIGGER audit_delete AFTER DELETE ON data_buckets FOR EACH ROW INSERT INTO audit (bucket) VALUES (OLD.id)",
}

// AddTriggers gives the table [Triggers].
func (db DB) AddTriggers() {
	db.tb.Helper()
	for _, statement := range Triggers {
		db.Do(statement)
	}
}
